//! Flags, counts and directions that were written in quotes. To MongoDB, `"false"` is text and so counts as true.

use bson::{Bson, Document};

use super::walk::{Position, walk_mut};

/// What a setting takes.
#[derive(Clone, Copy)]
enum Takes {
    Flag,
    Count,
    Direction,
}

/// The key that a setting is under, its own key, and what it takes. `None` is any key.
type Row = (Option<&'static str>, Option<&'static str>, Takes);

const IN_FILTERS: [Row; 3] = [
    (None, Some("$expr"), Takes::Flag),
    (None, Some("$exists"), Takes::Flag),
    (None, Some("$size"), Takes::Count),
];
const IN_STAGES: [Row; 5] = [
    (None, Some("$limit"), Takes::Count),
    (None, Some("$skip"), Takes::Count),
    (Some("$sample"), Some("size"), Takes::Count),
    (Some("$sort"), None, Takes::Direction),
    (Some("$unwind"), Some("preserveNullAndEmptyArrays"), Takes::Flag),
];

/// What a flag in quotes says.
pub(crate) fn flag_in(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// The order that a word such as `desc` stands for.
pub(crate) fn direction_in(text: &str) -> Option<i32> {
    match text.trim().to_lowercase().as_str() {
        "asc" | "ascending" | "1" => Some(1),
        "desc" | "descending" | "-1" => Some(-1),
        _ => None,
    }
}

/// Takes the quotes off each setting in `object`. Returns the key and the new value of each.
pub(crate) fn unquote(object: &mut Document, position: Position) -> Vec<(String, Bson)> {
    let mut converted = Vec::new();
    walk_mut(object, position, "", &mut |position, parent, key, value| {
        let Some(text) = value.as_str() else { return };
        let rows = if position.is_in_filter() { &IN_FILTERS[..] } else { &IN_STAGES[..] };
        let is_here = |(under, named, _): &&Row| {
            under.is_none_or(|under| under == parent) && named.is_none_or(|named| named == key)
        };
        let meant = rows.iter().find(is_here).and_then(|(_, _, takes)| match takes {
            Takes::Flag => flag_in(text).map(Bson::Boolean),
            Takes::Count => text.trim().parse().ok().map(Bson::Int32),
            Takes::Direction => direction_in(text).map(Bson::Int32),
        });
        if let Some(meant) = meant {
            converted.push((key.to_owned(), meant.clone()));
            *value = meant;
        }
    });
    converted
}

/// [`unquote`] for each stage of a pipeline.
pub(crate) fn unquote_stages(stages: &mut Bson) -> Vec<(String, Bson)> {
    let stages = stages.as_array_mut().into_iter().flatten().filter_map(Bson::as_document_mut);
    stages.flat_map(|stage| unquote(stage, Position::Stage)).collect()
}

/// [`unquote`] for the `keys` of a find, whose own values are flags.
pub(crate) fn unquote_keys(keys: &mut Document) -> Vec<(String, Bson)> {
    let mut converted = unquote(keys, Position::Projection);
    for (field, value) in keys.iter_mut().filter(|(field, _)| !field.starts_with('$')) {
        if let Some(flag) = value.as_str().and_then(flag_in) {
            *value = flag.into();
            converted.push((field.clone(), flag.into()));
        }
    }
    converted
}
