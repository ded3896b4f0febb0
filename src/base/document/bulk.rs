//! Finds the fields that take most of a document, such as an embedding or a file.

use bson::{Bson, Document};
use indexmap::IndexMap;

use super::{elements, path};

/// Less than this is never bulky.
pub(crate) const BULKY_BYTES: usize = 2000;
/// A bulky field is at least this part of its document.
const SHARE: usize = 5;

/// About how many bytes `value` takes.
pub(crate) fn size_of(value: &Bson) -> usize {
    match value {
        Bson::String(text) => text.len(),
        Bson::Binary(binary) => binary.bytes.len(),
        Bson::Array(items) => items.iter().map(size_of).sum(),
        Bson::Document(fields) => fields.iter().map(|(key, field)| key.len() + size_of(field)).sum(),
        _ => 12,
    }
}

/// The paths of the bulky fields of `document`, each as deep as it can be.
pub(crate) fn bulky_fields(document: &Document) -> Vec<String> {
    let least = BULKY_BYTES.max(document.values().map(size_of).sum::<usize>() / SHARE);
    bulky_under("", &[document], least)
}

fn bulky_under(parent: &str, objects: &[&Document], least: usize) -> Vec<String> {
    let mut fields: IndexMap<&str, Vec<&Bson>> = IndexMap::new();
    for (key, value) in objects.iter().copied().flatten() {
        fields.entry(key).or_default().push(value);
    }
    let mut bulky = Vec::new();
    for (key, values) in fields {
        if values.iter().copied().map(size_of).sum::<usize>() >= least {
            let field = path::join(parent, key);
            let inner: Vec<_> = values.into_iter().flat_map(elements).filter_map(Bson::as_document).collect();
            let deeper = bulky_under(&field, &inner, least);
            bulky.extend(if deeper.is_empty() { vec![field] } else { deeper });
        }
    }
    bulky
}
