//! The operators of MongoDB's query language.

use bson::{Bson, Document};

/// The operators that join filters.
pub(crate) const LOGICAL: [&str; 3] = ["$and", "$or", "$nor"];

const OTHER_TOP_LEVEL: [&str; 9] = [
    "$expr",
    "$jsonSchema",
    "$text",
    "$where",
    "$comment",
    "$sampleRate",
    "$alwaysTrue",
    "$alwaysFalse",
    "$ref",
];

/// The operators that test one field.
pub(crate) const ON_FIELD: [&str; 29] = [
    "$eq",
    "$ne",
    "$gt",
    "$gte",
    "$lt",
    "$lte",
    "$in",
    "$nin",
    "$not",
    "$exists",
    "$type",
    "$regex",
    "$options",
    "$mod",
    "$all",
    "$elemMatch",
    "$size",
    "$bitsAllClear",
    "$bitsAllSet",
    "$bitsAnyClear",
    "$bitsAnySet",
    "$geoIntersects",
    "$geoWithin",
    "$within",
    "$near",
    "$nearSphere",
    "$maxDistance",
    "$minDistance",
    "$geometry",
];

/// The first operator in `filter` that MongoDB does not know in that place.
pub(crate) fn unknown_filter_operator(filter: &Document) -> Option<&str> {
    filter.iter().find_map(|(key, value)| match (key.as_str(), value) {
        (key, Bson::Array(clauses)) if LOGICAL.contains(&key) => {
            clauses.iter().filter_map(Bson::as_document).find_map(unknown_filter_operator)
        }
        (key, _) if key.starts_with('$') => {
            (!OTHER_TOP_LEVEL.contains(&key) && !LOGICAL.contains(&key)).then_some(key)
        }
        (_, Bson::Document(tests)) if !tests.contains_key("$ref") => {
            tests.keys().map(String::as_str).find(|test| test.starts_with('$') && !ON_FIELD.contains(test))
        }
        _ => None,
    })
}

/// What is wrong with the first operator in `filter` that takes an array and was given something else.
pub(crate) fn malformed_list(filter: &Document) -> Option<String> {
    filter.iter().find_map(|(key, value)| {
        if LOGICAL.contains(&key.as_str()) {
            let is_list = |clauses: &&Vec<Bson>| {
                !clauses.is_empty() && clauses.iter().all(|clause| clause.as_document().is_some())
            };
            return match value.as_array().filter(is_list) {
                Some(clauses) => clauses.iter().filter_map(Bson::as_document).find_map(malformed_list),
                None => Some(format!("`{key}` needs an array of one or more filters")),
            };
        }
        let tests = value.as_document().filter(|_| !key.starts_with('$'))?;
        let is_malformed = |name: &&str| tests.get(name).is_some_and(|list| list.as_array().is_none());
        ["$in", "$nin", "$all"]
            .into_iter()
            .find(is_malformed)
            .map(|name| format!("`{name}` of `{key}` needs an array"))
    })
}
