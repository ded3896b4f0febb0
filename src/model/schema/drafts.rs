//! Which draft of JSON Schema a schema is read by. One that declares none may mix old keywords with new ones.

use bson::Document;
use serde_json::{Map, Value};

use super::rewrite::{enforce_bson_types, for_each_subschema};

pub(super) const STORE: &str = "http://schema-store/";
pub(super) const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
/// The draft that takes most keywords of both the earlier and the later ones.
const MIXED: &str = "https://json-schema.org/draft/2019-09/schema";
/// A part of each draft's URI, which people write in several ways, and the whole.
const DRAFTS: [(&str, &str); 5] = [
    ("/draft-04/", DRAFT_4),
    ("/draft-06/", "http://json-schema.org/draft-06/schema#"),
    ("/draft-07/", "http://json-schema.org/draft-07/schema#"),
    ("/2019-09/", MIXED),
    ("/2020-12/", "https://json-schema.org/draft/2020-12/schema"),
];
/// They bind nothing, and draft-04 let them hold anything.
const ANNOTATIONS: [&str; 5] = ["$comment", "examples", "deprecated", "readOnly", "writeOnly"];

/// The draft that the author of `schema` declared. The store's own stamp of draft-04 and an `id` is none.
pub(super) fn declared_draft(schema: &Document) -> Option<&'static str> {
    let named = schema.get_str("$schema").ok()?;
    let is_stamp = named == DRAFT_4 && schema.get_str("id").is_ok_and(|id| id.starts_with(STORE));
    DRAFTS.into_iter().find(|(part, _)| named.contains(part) && !is_stamp).map(|(_, uri)| uri)
}

pub(crate) fn declares_draft(schema: &Document) -> bool {
    declared_draft(schema).is_some()
}

/// Rewrites `schema` so that a validator reads it by the `declared` draft, or by all of them.
pub(super) fn settle_draft(schema: &mut Value, declared: Option<&'static str>) {
    if declared != Some(DRAFT_4) {
        rewrite_keywords(schema, declared.is_none());
    }
    if let Some(keywords) = schema.as_object_mut() {
        keywords.insert("$schema".into(), declared.unwrap_or(MIXED).into());
    }
}

fn rewrite_keywords(schema: &mut Value, is_mixed: bool) {
    for_each_subschema(schema, &mut |_, inner| rewrite_keywords(inner, is_mixed));
    let Some(keywords) = schema.as_object_mut() else { return };
    respell_bounds(keywords);
    if !is_mixed {
        return;
    }
    keywords.retain(|keyword, _| keyword != "$schema" && !ANNOTATIONS.contains(&keyword.as_str()));
    if let Some(prefix) = keywords.get("prefixItems").cloned() {
        rename(keywords, "items", "additionalItems");
        keywords.insert("items".into(), prefix);
    }
    for id in ["id", "$id"] {
        if let Some(anchor) =
            keywords.get(id).and_then(|id| id.as_str()?.strip_prefix('#')).map(str::to_owned)
        {
            keywords.shift_remove(id);
            if !anchor.is_empty() && !anchor.contains('/') {
                keywords.insert("$anchor".into(), anchor.into());
            }
        }
    }
}

/// `schema` in the keywords of 2020-12, which OpenAPI uses, with each `bsonType` given its JSON form.
pub(crate) fn modern(mut schema: Value) -> Value {
    enforce_bson_types(&mut schema);
    modernise(&mut schema);
    schema
}

fn modernise(schema: &mut Value) {
    for_each_subschema(schema, &mut |_, inner| modernise(inner));
    let Some(keywords) = schema.as_object_mut() else { return };
    respell_bounds(keywords);
    if keywords.get("items").is_some_and(Value::is_array) {
        rename(keywords, "items", "prefixItems");
        rename(keywords, "additionalItems", "items");
    }
}

/// Draft-04 has a flag beside the bound, and later drafts have the bound in its place.
fn respell_bounds(keywords: &mut Map<String, Value>) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = keywords.get(exclusive).and_then(Value::as_bool) {
            keywords.shift_remove(exclusive);
            if is_exclusive {
                rename(keywords, bound, exclusive);
            }
        }
    }
}

fn rename(keywords: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = keywords.shift_remove(from) {
        keywords.insert(to.to_owned(), value);
    }
}
