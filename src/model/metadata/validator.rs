//! What Docent needs to know of MongoDB's own validator for a collection.

use bson::{Bson, Document, doc};

use crate::base::document::{ETAG, elements, path};

/// These apply further rules to the same document.
const COMBINATORS: [&str; 7] = ["$and", "$or", "$nor", "$jsonSchema", "allOf", "anyOf", "oneOf"];

/// The types that `rules` demand, in a `$jsonSchema` or with `$type`, as one schema.
pub(super) fn demanded_types(rules: &Document) -> Document {
    let mut parts: Vec<Bson> = Vec::new();
    for (key, rule) in rules {
        match (key.as_str(), rule) {
            ("$jsonSchema", schema) => parts.push(schema.clone()),
            ("$and" | "$or", clauses) => {
                parts.extend(
                    elements(clauses)
                        .iter()
                        .filter_map(Bson::as_document)
                        .map(demanded_types)
                        .map(Bson::from),
                );
            }
            (field, Bson::Document(tests)) if let Some(kind) = tests.get("$type") => {
                let nest = |inner: Document, name: &str| doc! { "properties": { name: inner } };
                parts.push(field.rsplit('.').fold(doc! { "bsonType": kind }, nest).into());
            }
            _ => {}
        }
    }
    doc! { "allOf": parts }
}

/// Whether `rules` might refuse a document because of its `_etag`.
pub(super) fn forbids_etag(rules: &Document) -> bool {
    let declares_it = path::get(rules, &format!("properties.{ETAG}")).is_some();
    let is_closed = rules.get("additionalProperties").is_some_and(|others| *others != Bson::Boolean(true));
    let nested = COMBINATORS.iter().filter_map(|key| rules.get(key)).flat_map(elements);
    (is_closed && !declares_it)
        || rules.contains_key("maxProperties")
        || rules.contains_key(ETAG)
        || nested.filter_map(Bson::as_document).any(forbids_etag)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::metadata::CollectionInfo;

    #[test]
    fn numbers_are_fitted_to_each_form_of_rule() {
        let schema = doc! { "$jsonSchema": { "properties": { "price": { "bsonType": "double" } } } };
        let rules = doc! { "$and": [schema, { "size.bytes": { "$type": "long" } }] };
        let mut document = doc! { "price": 10, "size": { "bytes": 5 } };
        CollectionInfo::read(&doc! { "options": { "validator": rules } })
            .typed_fields
            .fit_numbers("", &mut document);
        assert_eq!(document, doc! { "price": 10.0, "size": { "bytes": 5_i64 } });
    }

    #[test]
    fn only_a_rule_on_the_whole_document_forbids_the_etag() {
        let closed = doc! { "additionalProperties": false };
        for (rules, expected) in [
            (doc! { "$jsonSchema": &closed }, true),
            (doc! { "$and": [{ "qty": { "$gt": 0 } }, { "$jsonSchema": { "oneOf": [&closed] } }] }, true),
            (doc! { "$jsonSchema": { "additionalProperties": { "bsonType": "string" } } }, true),
            (doc! { "$jsonSchema": { "maxProperties": 3 } }, true),
            (doc! { "_etag": { "$exists": false } }, true),
            (doc! { "$jsonSchema": { "properties": { "size": &closed } } }, false),
            (doc! { "$jsonSchema": { "additionalProperties": false, "properties": { "_etag": {} } } }, false),
            (doc! { "qty": { "$gt": 0 } }, false),
        ] {
            assert_eq!(forbids_etag(&rules), expected, "{rules}");
        }
    }
}
