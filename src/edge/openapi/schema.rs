//! JSON Schemas, in the 2020-12 dialect that OpenAPI 3.1 uses.

use serde_json::{Map, Value, json};

use crate::model::schema::{enforce_bson_types, for_each_subschema};
use crate::request::description::Param;

pub(super) fn error() -> Value {
    json!({
        "type": "object",
        "properties": {
            "http status code": { "type": "integer" },
            "http status description": { "type": "string" },
            "message": { "type": "string" },
        },
    })
}

pub(super) fn of_param(param: &Param) -> Value {
    let keywords = [
        ("type", param.kind.map(|kind| json!(kind))),
        ("description", param.description.clone().map(Value::from)),
        ("enum", param.allowed.clone()),
        ("default", param.default.clone()),
    ];
    keywords.into_iter().filter_map(|(keyword, value)| Some((keyword, value?))).collect()
}

/// An object with these parameters as its properties.
pub(super) fn of_params<'a>(params: impl Iterator<Item = (&'a String, &'a Param)> + Clone) -> Value {
    let properties: Map<_, _> = params.clone().map(|(name, param)| (name.clone(), of_param(param))).collect();
    let required: Vec<_> = params.filter(|(_, param)| param.required).map(|(name, _)| name).collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

/// A stored schema, with the keywords of older drafts respelled and each `bsonType` given its JSON form.
pub(super) fn modern(mut schema: Value) -> Value {
    enforce_bson_types(&mut schema);
    modernise(&mut schema);
    schema
}

fn modernise(schema: &mut Value) {
    for_each_subschema(schema, &mut |_, inner| modernise(inner));
    let Some(keywords) = schema.as_object_mut() else { return };
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = keywords.get(exclusive).and_then(Value::as_bool) {
            keywords.shift_remove(exclusive);
            if is_exclusive {
                rename(keywords, bound, exclusive);
            }
        }
    }
    if keywords.get("items").is_some_and(Value::is_array) {
        rename(keywords, "items", "prefixItems");
        rename(keywords, "additionalItems", "items");
    }
}

fn rename(keywords: &mut Map<String, Value>, old: &str, new: &str) {
    if let Some(value) = keywords.shift_remove(old) {
        keywords.insert(new.to_owned(), value);
    }
}
