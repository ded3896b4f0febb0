//! Drafts a JSON Schema. It will be enforced on writes, so it says only what the sample makes likely.

use std::collections::BTreeSet;

use bson::{Bson, Document, doc};

use crate::base::document::path;
use crate::model::schema::{Field, FieldType};
use crate::store::drafts::Sample;

/// Fewer documents than this say little about what is always there.
const MIN_DOCUMENTS_FOR_REQUIRED: usize = 10;

/// The schema of `sample`, with the descriptions that `describe` gives by path. Once Docent fills one of `vectors`,
/// a row may lack it for a while, and it is stored as an array.
pub(super) fn draft(
    sample: &Sample,
    vectors: &[String],
    describe: &dyn Fn(&str) -> Option<String>,
) -> Document {
    let mut schema = doc! { "type": "object" };
    if sample.complete && sample.documents.len() >= MIN_DOCUMENTS_FOR_REQUIRED {
        let always_there = |name: &&str| {
            *name != "_id"
                && !vectors.iter().any(|vector| path::root(vector) == *name)
                && sample.documents.iter().all(|found| found.contains_key(name))
        };
        let required: Vec<&str> = children(sample, "").map(|(name, _)| name).filter(always_there).collect();
        if !required.is_empty() {
            schema.insert("required", required);
        }
    }
    schema.extend(members(sample, "", vectors, describe));
    schema
}

fn children<'a>(sample: &'a Sample, parent: &str) -> impl Iterator<Item = (&'a str, &'a Field)> {
    sample.fields.iter().filter_map(move |(listed, field)| {
        let (above, name) = listed.rsplit_once('.').unwrap_or(("", listed));
        (above == parent && !name.is_empty() && !name.starts_with('$')).then_some((name, field))
    })
}

/// The keywords that describe the fields of the objects at `parent`.
fn members(
    sample: &Sample,
    parent: &str,
    vectors: &[String],
    describe: &dyn Fn(&str) -> Option<String>,
) -> Document {
    let mut properties = Document::new();
    for (name, field) in children(sample, parent) {
        let at = path::join(parent, name);
        let of_types = |types: &BTreeSet<FieldType>| {
            let mut schema = type_keyword(types);
            if types.contains(&FieldType::Object) {
                schema.extend(members(sample, &at, vectors, describe));
            }
            schema
        };
        let mut types = field.types.clone();
        if vectors.contains(&at) {
            types.insert(FieldType::Array);
        }
        let mut schema = of_types(&types);
        if !field.items.is_empty() {
            schema.insert("items", of_types(&field.items));
        }
        if let Some(description) = describe(&at) {
            schema.insert("description", description);
        }
        properties.insert(name, schema);
    }
    match properties.remove("*") {
        Some(values) => doc! { "additionalProperties": values },
        None if properties.is_empty() => Document::new(),
        None => doc! { "properties": properties },
    }
}

fn type_keyword(types: &BTreeSet<FieldType>) -> Document {
    if types.contains(&FieldType::Other) || types.iter().all(|kind| *kind == FieldType::Null) {
        return Document::new();
    }
    let distinct =
        types.iter().filter(|kind| **kind != FieldType::Integer || !types.contains(&FieldType::Number));
    let mut names: Vec<Bson> = distinct.map(|kind| kind.name().into()).collect();
    let keyword = if types.iter().any(|kind| kind.wrapper().is_some()) { "bsonType" } else { "type" };
    doc! { keyword: if names.len() == 1 { names.remove(0) } else { names.into() } }
}
