//! The distinct values that a field has at some point, and how they are put into words.

use bson::{Bson, Document, doc};

use crate::base::document::as_nearest_number;
use crate::base::ejson::{JsonMode, to_json};
use crate::base::likeness::plain_text;
use crate::model::pipeline::{VALUE, value_stages};
use crate::model::schema::{FieldType, text_format};

pub(super) const MAX_DISTINCT: usize = 5000;
/// Longer text is read only this far.
const MAX_READ_CHARS: i32 = 200;
const MAX_QUOTED_CHARS: usize = 80;

/// The values of a field. An object counts as `{}`.
pub(super) struct Profile {
    /// The commonest first, without null.
    pub values: Vec<Bson>,
    pub has_nulls: bool,
    /// Whether there are rows or values that were not looked at.
    pub is_partial: bool,
}

impl Profile {
    /// The stages whose rows [`Profile::new`] takes.
    pub fn stages(field: &str) -> Option<Vec<Document>> {
        let value = format!("${VALUE}");
        let has_type = |names: &[&str]| doc! { "$in": [{ "$type": &value }, names] };
        let shortened = doc! { "$switch": {
            "branches": [
                { "case": has_type(&["string"]), "then": { "$substrCP": [&value, 0, MAX_READ_CHARS] } },
                { "case": has_type(&["object", "array"]), "then": { "$literal": {} } },
            ],
            "default": &value,
        } };
        let mut stages = value_stages(field).ok()?;
        stages.extend([
            doc! { "$group": { "_id": shortened, "rows": { "$sum": 1 } } },
            doc! { "$sort": { "rows": -1, "_id": 1 } },
            doc! { "$limit": MAX_DISTINCT as i64 },
        ]);
        Some(stages)
    }

    pub fn new(counts: Vec<Document>, has_more_rows: bool) -> Self {
        let distinct = counts.len();
        let values: Vec<Bson> = counts
            .into_iter()
            .filter_map(|mut count| count.remove("_id"))
            .filter(|value| *value != Bson::Null)
            .collect();
        Self {
            has_nulls: values.len() < distinct,
            is_partial: has_more_rows || distinct == MAX_DISTINCT,
            values,
        }
    }

    /// The types of its values, the commonest first.
    pub fn types(&self) -> Vec<FieldType> {
        Vec::from_iter(self.values.iter().map(FieldType::of).collect::<indexmap::IndexSet<_>>())
    }

    pub fn holds_type_of(&self, value: &Bson) -> bool {
        self.values.iter().any(|stored| is_comparable(stored, value))
    }

    /// The form of the dates or numbers that its text holds.
    pub fn format(&self) -> Option<&'static str> {
        text_format(&Vec::from_iter(self.values.iter().take(200)))
    }

    /// The least and the greatest of the values that can be compared with `other`.
    pub fn range(&self, other: &Bson) -> Option<(&Bson, &Bson)> {
        let comparable = || self.values.iter().filter(|value| is_comparable(value, other));
        Some((
            comparable().min_by(|one, other| order(one, other))?,
            comparable().max_by(|one, other| order(one, other))?,
        ))
    }

    /// What a statement about all of its values starts with.
    pub fn scope(&self) -> &'static str {
        if self.is_partial { "In the rows that were looked at, " } else { "" }
    }
}

/// [`FieldType::compares_with`], for two values.
pub(super) fn is_comparable(one: &Bson, other: &Bson) -> bool {
    FieldType::of(one).compares_with(FieldType::of(other))
}

fn order(one: &Bson, other: &Bson) -> std::cmp::Ordering {
    let number = |value: &Bson| match value {
        Bson::DateTime(date) => Some(date.timestamp_millis() as f64),
        _ => as_nearest_number(value),
    };
    match (number(one), number(other)) {
        (Some(one), Some(other)) => one.total_cmp(&other),
        _ => plain_text(one).cmp(&plain_text(other)),
    }
}

/// `value` as JSON, cut short if it is long.
pub(super) fn quote(value: &Bson) -> String {
    let json = to_json(value, JsonMode::Agent);
    match json.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &json[..end]),
        None => json,
    }
}

pub(super) fn quote_all<'a>(values: impl IntoIterator<Item = &'a Bson>) -> String {
    Vec::from_iter(values.into_iter().map(quote)).join(", ")
}
