//! Rewrites of JSON Schemas: making `bsonType` count, and resolving `$ref` for display.

use serde_json::{Map, Value, json};

use super::FieldType;

/// Marks, in an inlined schema, the root of another stored schema.
pub(crate) const REFERENCE: &str = "x-schema";
/// A recursive schema would inline for ever, and a wide one exponentially.
const MAX_INLINED_REFERENCES: usize = 200;
const MAX_INLINED_DEPTH: usize = 16;

/// Calls `visit` on each schema directly inside `schema`, with its name if it is a property.
pub(crate) fn for_each_subschema(schema: &mut Value, visit: &mut dyn FnMut(Option<&str>, &mut Value)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(named)) => {
                named.iter_mut().for_each(|(name, inner)| visit(Some(name), inner))
            }
            (
                "patternProperties" | "definitions" | "$defs" | "dependencies" | "dependentSchemas",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(|inner| visit(None, inner));
            }
            ("allOf" | "anyOf" | "oneOf" | "items" | "prefixItems", Value::Array(list)) => {
                list.iter_mut().for_each(|inner| visit(None, inner));
            }
            (
                "items"
                | "additionalItems"
                | "additionalProperties"
                | "not"
                | "if"
                | "then"
                | "else"
                | "contains"
                | "propertyNames"
                | "unevaluatedItems"
                | "unevaluatedProperties",
                inner,
            ) => {
                visit(None, inner);
            }
            _ => {}
        }
    }
}

/// Adds what each `bsonType` means for a document's JSON form, since validators ignore that keyword.
pub(crate) fn enforce_bson_types(schema: &mut Value) {
    for_each_subschema(schema, &mut |_, inner| enforce_bson_types(inner));
    let Some(keywords) = schema.as_object_mut() else { return };
    let Some(names) = keywords.get("bsonType") else { return };
    let forms: Vec<Value> =
        one_or_many(names).iter().map(|name| json_form(name.as_str().unwrap_or_default())).collect();
    let rule = if let [only] = forms.as_slice() { only.clone() } else { json!({ "anyOf": forms }) };
    if let Value::Array(rules) = keywords.entry("allOf").or_insert(json!([])) {
        rules.push(rule);
    }
}

fn json_form(bson_type: &str) -> Value {
    match bson_type {
        "int" | "long" => json!({ "type": "integer" }),
        "double" => json!({ "type": "number" }),
        "number" => json!({ "type": ["number", "object"], "required": ["$numberDecimal"] }),
        "bool" => json!({ "type": "boolean" }),
        name => match FieldType::named(name).and_then(FieldType::wrapper) {
            Some(wrapper) => json!({ "type": "object", "required": [wrapper] }),
            // An unknown name makes the schema invalid, rather than go unchecked.
            None => json!({ "type": name }),
        },
    }
}

pub(super) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Replaces each `$ref` with what it points at.
pub(super) struct Inliner<'a> {
    fetch: &'a dyn Fn(&str) -> Option<Value>,
    open: Vec<String>,
    budget: usize,
}

impl<'a> Inliner<'a> {
    /// `fetch` gives the schema that has a URI.
    pub fn inline(uri: &str, fetch: &'a dyn Fn(&str) -> Option<Value>) -> Value {
        let mut inliner = Self { fetch, open: vec![format!("{uri}#")], budget: MAX_INLINED_REFERENCES };
        let mut schema = fetch(uri).unwrap_or_default();
        inliner.expand(&mut schema, uri);
        schema
    }

    fn expand(&mut self, schema: &mut Value, base: &str) {
        let Some(keywords) = schema.as_object_mut() else { return };
        keywords.retain(|keyword, _| {
            !["definitions", "$defs", "id", "$id", "$schema"].contains(&keyword.as_str())
        });
        let reference = keywords.shift_remove("$ref");
        for_each_subschema(schema, &mut |_, inner| self.expand(inner, base));
        if let (Some(Value::String(reference)), Value::Object(keywords)) = (reference, schema) {
            for (keyword, value) in self.resolve(&reference, base).unwrap_or_default() {
                keywords.entry(keyword).or_insert(value);
            }
        }
    }

    fn resolve(&mut self, reference: &str, base: &str) -> Option<Map<String, Value>> {
        let url = url::Url::parse(base).ok()?.join(reference).ok()?;
        let (uri, pointer) = url.as_str().split_once('#').unwrap_or((url.as_str(), ""));
        let name = format!("{uri}#{pointer}");
        if self.budget == 0 || self.open.contains(&name) || self.open.len() >= MAX_INLINED_DEPTH {
            return None;
        }
        self.budget -= 1;
        let mut target = (self.fetch)(uri)?
            .pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy())?
            .clone();
        self.open.push(name);
        self.expand(&mut target, uri);
        self.open.pop();
        let Value::Object(mut keywords) = target else { return None };
        if pointer.is_empty() {
            keywords.insert(REFERENCE.into(), uri.into());
        }
        Some(keywords)
    }
}
