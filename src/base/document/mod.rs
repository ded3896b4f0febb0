//! Pure helpers on BSON documents: dotted paths, projections and update operators.

pub(crate) mod bulk;
pub(crate) mod diff;
mod excerpt;
mod mask;
pub(crate) mod path;
mod projection;
mod update;

use bson::{Bson, Document, doc};

pub(crate) use excerpt::Excerpts;
pub(crate) use mask::Mask;
pub(crate) use projection::{Projection, Visibility};
pub(crate) use update::{Edit, Update};

/// The field that holds a document's version.
pub(crate) const ETAG: &str = "_etag";
/// The same for a file in a GridFS bucket.
pub(crate) const FILE_ETAG: &str = "metadata._etag";

/// The first key, at any depth, that `wanted` accepts.
pub(crate) fn find_key<'a>(document: &'a Document, wanted: &impl Fn(&str) -> bool) -> Option<&'a str> {
    document
        .iter()
        .find_map(|(key, value)| if wanted(key) { Some(key.as_str()) } else { find_key_in(value, wanted) })
}

/// [`find_key`] for any value.
pub(crate) fn find_key_in<'a>(value: &'a Bson, wanted: &impl Fn(&str) -> bool) -> Option<&'a str> {
    match value {
        Bson::Document(document) => find_key(document, wanted),
        Bson::Array(items) => items.iter().find_map(|item| find_key_in(item, wanted)),
        _ => None,
    }
}

/// Whether any value that is not a container, at any depth, passes `test`.
pub(crate) fn any_leaf(value: &Bson, test: &mut impl FnMut(&Bson) -> bool) -> bool {
    match value {
        Bson::Document(document) => document.values().any(|field| any_leaf(field, test)),
        Bson::Array(items) => items.iter().any(|item| any_leaf(item, test)),
        leaf => test(leaf),
    }
}

/// A filter that matches what all of `filters` match.
pub(crate) fn all_of(filters: impl IntoIterator<Item = Document>) -> Document {
    let mut clauses: Vec<Document> = Vec::new();
    for filter in filters {
        if !filter.is_empty() && !clauses.contains(&filter) {
            clauses.push(filter);
        }
    }
    if clauses.len() > 1 {
        doc! { "$and": clauses }
    } else {
        clauses.pop().unwrap_or_default()
    }
}

/// A filter on `_id` that treats `id` as a value, whatever it holds.
pub(crate) fn by_id(id: &Bson) -> Document {
    doc! { "_id": { "$eq": id } }
}

/// A filter for the documents that have one of `ids`.
pub(crate) fn by_ids<'a>(ids: impl IntoIterator<Item = &'a Bson>) -> Document {
    doc! { "_id": { "$in": Vec::from_iter(ids) } }
}

/// A document with one field.
pub(crate) fn single(key: impl Into<String>, value: impl Into<Bson>) -> Document {
    Document::from_iter([(key.into(), value.into())])
}

/// The key and value of a document that has exactly one field.
pub(crate) fn only_field(document: &Document) -> Option<(&str, &Bson)> {
    if document.len() != 1 {
        return None;
    }
    document.iter().next().map(|(key, value)| (key.as_str(), value))
}

/// The value of an int32, an int64 or a double.
pub(crate) fn as_number(value: &Bson) -> Option<f64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number as f64),
        Bson::Double(number) => Some(number),
        _ => None,
    }
}

/// [`as_number`], or the double that is nearest to a decimal.
pub(crate) fn as_nearest_number(value: &Bson) -> Option<f64> {
    match value {
        Bson::Decimal128(decimal) => decimal.to_string().parse().ok(),
        other => as_number(other),
    }
}

/// Whether two values are equal, numbers of different types too.
pub(crate) fn is_same_value(one: &Bson, other: &Bson) -> bool {
    match (one, other) {
        (Bson::Int64(one), Bson::Int64(other)) => one == other,
        _ => one == other || as_number(one).is_some_and(|number| as_number(other) == Some(number)),
    }
}

/// The elements of an array, or else the value alone.
pub(crate) fn elements(value: &Bson) -> &[Bson] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The document's ETag, as it appears in headers.
pub(crate) fn etag_of(document: &Document) -> Option<String> {
    etag_at(document, ETAG)
}

/// [`etag_of`] for a version that is kept in `field`.
pub(crate) fn etag_at(document: &Document, field: &str) -> Option<String> {
    match path::get(document, field)? {
        Bson::ObjectId(id) => Some(id.to_hex()),
        Bson::String(text) => Some(text.clone()),
        _ => None,
    }
}
