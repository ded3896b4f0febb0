//! Converts a value to its field's type, where that type leaves no doubt, and says so.

use bson::{Bson, Document};

use super::known_fields::KnownFields;
use crate::base::document::{Update, path};
use crate::base::ejson;
use crate::base::ejson::dates;
use crate::model::pipeline::{Observer, Origin, StoredField, Tracer};
use crate::model::schema::{Field, FieldType};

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
    pub known: &'a KnownFields,

    pub hints: Vec<String>,
}

impl<'a> Repair<'a> {
    pub fn new(known: &'a KnownFields) -> Self {
        Self { known, hints: Vec::new() }
    }

    pub fn hint(&mut self, hint: String) {
        if self.hints.len() < MAX_HINTS && !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    /// Adds a hint if the collection seems to have no field `path`.
    pub fn note_if_unknown(&mut self, path: &str) {
        if let Some(hint) = self.known.unknown_field_hint(path) {
            self.hint(hint);
        }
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
        self.compares(path, &self.known.documents().get(path), value);
    }

    /// Text is left alone where the field holds some, and then misses the rows that hold another type.
    fn warn_of_mixed_types(&mut self, name: &str, subject: &Origin, value: &Bson) {
        let sampled = subject
            .stored()
            .and_then(|field| self.known.of_collection(&field.collection)?.sampled(&field.path));
        if value.as_str().is_some()
            && let Some(kind) =
                sampled.into_iter().flat_map(Field::value_types).find(|kind| convert(value, *kind).is_some())
        {
            let spelling =
                kind.wrapper().map_or_else(String::new, |key| format!(", written {{\"{key}\": …}}"));
            self.hint(format!(
                "`{name}` holds several types, so this value was compared as text. It matches no {}{spelling}.",
                kind.name()
            ));
        }
    }

    /// A filter on the documents, or the array elements, at `parent`.
    pub fn filter(&mut self, parent: &str, filter: &mut Document) {
        let rows = self.known.documents().get(parent);
        Tracer::new(self).filter(parent, filter, &rows);
    }

    pub fn pipeline(&mut self, stages: &mut Bson) {
        let rows = self.known.documents();
        Tracer::new(self).pipeline(stages, rows);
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
                self.known.declared(path),
                self.known.sampled(path).and_then(Field::only_type),
                FieldType::of(value),
            ) {
                (Some(declared), ..) => {
                    if let Some(kind) = declared.only_type() {
                        self.coerce(path, value, kind);
                    }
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
            match (&*edit.operator, &mut edit.value) {
                ("$push" | "$addToSet", Bson::Document(modifiers)) if modifiers.contains_key("$each") => {
                    if let Some(added) = modifiers.get_mut("$each") {
                        self.stored(&edit.path, added);
                    }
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
}

impl Observer for Repair<'_> {
    /// A misspelt field is no error to MongoDB: under `$ne` it matches every row, and its sum is 0.
    fn reads(&mut self, field: &Origin) {
        if let Some(hint) = field
            .stored()
            .and_then(|field| self.known.of_collection(&field.collection)?.secret_hint(&field.path))
        {
            return self.hint(hint);
        }
        if let Some(StoredField { collection, path }) = field.stored().filter(|field| !field.path.is_empty())
            && let Some(known) = self.known.of_collection(collection)
            // A stage may have gathered a field into an array, whose positions the stored field lacks.
            && known.is_unseen(&path::without_positions(path))
            && known.meant_by(path).is_some()
            && let Some(hint) = known.unknown_field_hint(path)
        {
            self.hint(hint);
        }
    }

    fn orders(&mut self, name: &str, subject: &Origin, other: &Origin, constant: Option<&Bson>) {
        let is_scalar =
            |kind: &FieldType| !matches!(kind, FieldType::Null | FieldType::Array | FieldType::Object);
        let (Some(own), Some(other)) =
            (self.known.type_of(subject).filter(is_scalar), self.known.type_of(other).filter(is_scalar))
        else {
            return;
        };
        // Empty text often stands for a missing value in a field of any type.
        if own != other && !(own.is_numeric() && other.is_numeric()) && constant != Some(&Bson::from("")) {
            let spelling =
                own.wrapper().map_or_else(String::new, |key| format!(", or write {{\"{key}\": …}}"));
            self.hint(format!(
                "`{name}` is of type {}, but an expression compares it with a value of type {}, so every row gives the same result. Convert one side with `$convert`{spelling}.",
                own.name(),
                other.name()
            ));
        } else if let Some(stored) = constant.and_then(|guess| self.known.other_spelling(subject, guess)) {
            self.hint(format!("`{name}` has {stored}, and an expression compares it with another spelling."));
        }
    }

    fn compares(&mut self, name: &str, subject: &Origin, value: &mut Bson) {
        if let Some(reference) = value.as_str().and_then(|text| text.strip_prefix('$'))
            && (reference.starts_with('$') || self.known.sampled(reference).is_some())
            && reference.contains(char::is_alphabetic)
        {
            self.hint(format!(
                "In a filter, {value} is just text. Use `$expr` to compare with a field or a variable."
            ));
        }
        match (value, self.known.type_of(subject)) {
            (Bson::Document(fields), _) => {
                fields
                    .iter_mut()
                    .for_each(|(key, field)| self.compares(&path::join(name, key), &subject.get(key), field));
            }
            (Bson::Array(items), _) => items.iter_mut().for_each(|item| self.compares(name, subject, item)),
            (value, Some(kind)) => self.coerce(name, value, kind),
            (value, None) => self.warn_of_mixed_types(name, subject, value),
        }
    }
}
