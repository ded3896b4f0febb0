//! Infers the paths and types of fields from documents.

use bson::{Bson, Document};
use indexmap::IndexMap;

use super::fields::ANY_KEY;
use super::{Field, FieldType, Fields, Seen};
use crate::base::document::{self, ETAG, bulk, path};
use crate::base::ejson::dates;
use crate::base::ids;

const MAX_DEPTH: usize = 8;
const MAX_FIELDS: usize = 1000;
/// An object with more distinct keys than this is taken for a map.
const MAX_RECORD_KEYS: usize = 150;

impl Fields {
    /// The fields seen in `documents`.
    pub fn from_documents(documents: &[Document]) -> Self {
        let mut fields = Self::default();
        fields.observe("", &documents.iter().collect::<Vec<_>>(), 0);
        fields.0.shift_remove(ETAG);
        fields
    }

    /// Records the fields of `objects`, which are all the objects found at `parent`.
    fn observe(&mut self, parent: &str, objects: &[&Document], depth: usize) {
        let mut values: IndexMap<&str, Vec<&Bson>> = IndexMap::new();
        for (key, value) in objects.iter().copied().flatten() {
            values.entry(key).or_default().push(value);
        }
        if depth > 0 && is_map(objects, &values) {
            values = IndexMap::from([(ANY_KEY, values.into_values().flatten().collect())]);
        }
        for (key, values) in values {
            if self.0.len() == MAX_FIELDS {
                return;
            }
            let elements = || values.iter().filter_map(|value| value.as_array()).flatten();
            let field = Field {
                types: values.iter().map(|value| FieldType::of(value)).collect(),
                items: elements().map(FieldType::of).collect(),
                dotted_name: if key.contains('.') { Some(key.to_owned()) } else { None },
                seen: seen_in(&values),
                ..Field::default()
            };
            let at = path::join(parent, key);
            self.0.insert(at.clone(), field);
            if depth < MAX_DEPTH {
                let children: Vec<&Document> =
                    values.iter().copied().chain(elements()).filter_map(Bson::as_document).collect();
                self.observe(&at, &children, depth + 1);
            }
        }
    }
}

fn seen_in(values: &[&Bson]) -> Seen {
    let each = || values.iter().copied().flat_map(document::elements);
    let bytes: usize = values.iter().copied().map(bulk::size_of).sum();
    Seen {
        has_times: each().filter_map(Bson::as_datetime).any(|date| !dates::is_midnight(*date)),
        has_slashes: each().filter_map(Bson::as_str).any(|text| text.contains('/')),
        has_hex_ids: each().filter_map(Bson::as_str).any(|text| text.parse::<bson::oid::ObjectId>().is_ok()),
        legacy_uuids: ids::legacy_order(each()),
        is_bulky: bytes >= bulk::BULKY_BYTES * values.len(),
    }
}

/// Whether these keys are data, such as ids or dates, rather than the names of fields.
fn is_map(objects: &[&Document], values: &IndexMap<&str, Vec<&Bson>>) -> bool {
    let looks_like_data = |key: &&&str| {
        key.starts_with(|first: char| first.is_ascii_digit()) || key.contains('@') || {
            key.len() >= 16 && key.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        }
    };
    let seen_once = values.values().filter(|seen| seen.len() == 1).count();
    let most_seen = values.values().map(Vec::len).max().unwrap_or(0);
    let total: usize = values.values().map(Vec::len).sum();
    let mut types =
        values.values().flatten().map(|value| FieldType::of(value)).filter(|kind| *kind != FieldType::Null);
    let uniform = types.next().is_none_or(|first| types.all(|kind| kind.compares_with(first)));
    // Sparse: the average key is in few of the objects that have the commonest one.
    let scattered = seen_once * 2 > values.len() || total * 3 < most_seen * values.len() || values.len() > 60;
    // Nearly every key is new, and they are spread over several objects.
    let widest = objects.iter().map(|object| object.len()).max().unwrap_or(0);
    let ever_different = values.len() >= 8 && seen_once * 5 >= values.len() * 4 && widest * 3 <= values.len();
    values.len() > MAX_RECORD_KEYS
        || ever_different
        || values.keys().filter(looks_like_data).count() * 2 > values.len()
        || (values.len() > 20 && uniform && scattered)
}
