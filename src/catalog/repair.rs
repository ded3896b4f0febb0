//! Converts a value to its field's type, where that type leaves no doubt, and says so.

use bson::{Bson, Document};

use super::knowledge::Knowledge;
use crate::document::{LOGICAL, Update, path};
use crate::ejson::{self, dates};
use crate::schema::{Field, FieldType};

const MAX_HINTS: usize = 5;

/// `value` as `kind`, if it is another spelling of such a value.
pub(super) fn convert(value: &Bson, kind: FieldType) -> Option<Bson> {
    match (value, kind) {
        (Bson::String(text), FieldType::ObjectId) => text.trim().parse().ok().map(Bson::ObjectId),
        (Bson::String(text), FieldType::Date) => dates::parse(text).map(Bson::DateTime),
        (Bson::String(text), FieldType::Decimal) => text.trim().parse().ok().map(Bson::Decimal128),
        (Bson::String(text), FieldType::Integer | FieldType::Number) => {
            ejson::parse(text, 0).ok().filter(|number| FieldType::of(number).is_numeric())
        }
        (Bson::String(text), FieldType::Boolean) => {
            text.trim().to_lowercase().parse().ok().map(Bson::Boolean)
        }
        (Bson::String(text), FieldType::Binary) if text.len() == 36 => {
            bson::Uuid::parse_str(text).ok().map(Bson::from)
        }
        // The double nearest to 19.99 is not the decimal 19.99.
        (Bson::Double(_) | Bson::Int32(_) | Bson::Int64(_), FieldType::Decimal) => {
            value.to_string().parse().ok().map(Bson::Decimal128)
        }
        _ => None,
    }
}

/// Repairs the arguments of one call.
pub(super) struct Repair<'a> {
    knowledge: &'a Knowledge,
    pub hints: Vec<String>,
}

impl<'a> Repair<'a> {
    pub fn new(knowledge: &'a Knowledge) -> Self {
        Self { knowledge, hints: Vec::new() }
    }

    pub fn hint(&mut self, hint: String) {
        if self.hints.len() < MAX_HINTS && !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    /// The one type that values are compared with at `path`. A field that the sample shows to hold text has none.
    pub fn compared_type(&self, path: &str) -> Option<FieldType> {
        let sampled = self.knowledge.sampled(path);
        let kind = self.knowledge.declared(path).or(sampled)?.only_type()?;
        sampled
            .is_none_or(|field| field.value_types().all(|seen| seen == kind || seen != FieldType::String))
            .then_some(kind)
    }

    /// Converts `value`, or each of its elements, to `kind`.
    pub fn coerce(&mut self, name: &str, value: &mut Bson, kind: FieldType) {
        if let Bson::Array(items) = value {
            return items.iter_mut().for_each(|item| self.coerce(name, item, kind));
        }
        if let Some(converted) = convert(value, kind) {
            let zone = if kind == FieldType::Date { " (UTC, unless it has an offset)" } else { "" };
            self.hint(format!(
                "`{name}` is of type {}, so its value was converted to that{zone}.",
                kind.name()
            ));
            *value = converted;
        }
    }

    /// A value that is compared with the field at `path`.
    pub fn compared(&mut self, path: &str, value: &mut Bson) {
        match (value, self.compared_type(path)) {
            (Bson::Document(fields), _) => {
                fields.iter_mut().for_each(|(key, field)| self.compared(&path::join(path, key), field))
            }
            (Bson::Array(items), _) => items.iter_mut().for_each(|item| self.compared(path, item)),
            (value, Some(kind)) => self.coerce(path, value, kind),
            (_, None) => {}
        }
    }

    /// A filter on the documents, or the array elements, at `parent`.
    pub fn filter(&mut self, parent: &str, filter: &mut Document) {
        for (key, value) in filter.iter_mut() {
            match (key.as_str(), value) {
                (key, Bson::Array(clauses)) if LOGICAL.contains(&key) => clauses
                    .iter_mut()
                    .filter_map(Bson::as_document_mut)
                    .for_each(|clause| self.filter(parent, clause)),
                ("$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte" | "$in" | "$nin", value) => {
                    self.compared(parent, value)
                }
                ("$all", Bson::Array(conditions)) => {
                    conditions.iter_mut().for_each(|condition| self.condition(parent, condition))
                }
                ("$not" | "$elemMatch", Bson::Document(inner)) => self.filter(parent, inner),
                (operator, _) if operator.starts_with('$') => {}
                (field, value) => self.condition(&path::join(parent, field), value),
            }
        }
    }

    fn condition(&mut self, path: &str, condition: &mut Bson) {
        match condition {
            Bson::Document(tests) if tests.keys().any(|key| key.starts_with('$')) => self.filter(path, tests),
            value => self.compared(path, value),
        }
    }

    /// A value to be stored at `path`. It is converted only on a schema's word.
    pub fn stored(&mut self, path: &str, value: &mut Bson) {
        match value {
            Bson::Document(fields) => {
                fields.iter_mut().for_each(|(key, field)| self.stored(&path::join(path, key), field))
            }
            Bson::Array(items) => items.iter_mut().for_each(|item| self.stored(path, item)),
            Bson::Null => {}
            _ => match (
                self.knowledge.declared(path),
                self.knowledge.sampled(path).and_then(Field::only_type),
                FieldType::of(value),
            ) {
                (Some(declared), ..) => {
                    declared.only_type().into_iter().for_each(|kind| self.coerce(path, value, kind))
                }
                (None, Some(usual), given)
                    if usual != given && !(usual.is_numeric() && given.is_numeric()) =>
                {
                    let spelling = usual.wrapper().map_or_else(String::new, |wrapper| {
                        format!(" Write {{\"{wrapper}\": …}} for that type.")
                    });
                    self.hint(format!("`{path}` is of type {} in other documents, but this value is of type {} and is not converted.{spelling}", usual.name(), given.name()));
                }
                _ => {}
            },
        }
    }

    pub fn update(&mut self, update: &mut Update) {
        for edit in &mut update.edits {
            match (edit.operator, &mut edit.value) {
                ("$push" | "$addToSet", Bson::Document(modifiers)) if modifiers.contains_key("$each") => {
                    modifiers.get_mut("$each").into_iter().for_each(|added| self.stored(&edit.path, added));
                }
                (
                    "$set" | "$setOnInsert" | "$push" | "$addToSet" | "$min" | "$max" | "$inc" | "$mul",
                    value,
                ) => self.stored(&edit.path, value),
                ("$pull", Bson::Document(condition)) => self.filter(&edit.path, condition),
                ("$pull" | "$pullAll", value) => self.compared(&edit.path, value),
                _ => {}
            }
        }
    }

    /// The filters that run before any stage has reshaped the documents.
    pub fn pipeline(&mut self, stages: &mut [Bson]) {
        let keeps_shape = |stage: &&mut Document| {
            ["$match", "$sort", "$skip", "$limit", "$unwind", "$sample"]
                .iter()
                .any(|name| stage.contains_key(name))
        };
        for stage in stages.iter_mut().filter_map(Bson::as_document_mut).take_while(keeps_shape) {
            stage.get_document_mut("$match").into_iter().for_each(|filter| self.filter("", filter));
        }
    }
}
