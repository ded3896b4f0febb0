//! Converts a value to its field's type, where that type leaves no doubt, and says so.

use bson::{Bson, Document};

use super::known_fields::KnownFields;
use crate::base::document::{Projection, Update, path};
use crate::base::ejson::{self, dates};
use crate::model::pipeline::{FieldEffect, Position, Stage};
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
    /// The top-level fields that a pipeline has computed so far, of which nothing is known.
    computed: Vec<String>,
    pub hints: Vec<String>,
}

impl<'a> Repair<'a> {
    pub fn new(known: &'a KnownFields) -> Self {
        Self { known, computed: Vec::new(), hints: Vec::new() }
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

    fn is_stored(&self, path: &str) -> bool {
        !self.computed.iter().any(|computed| computed == path::root(path))
    }

    /// The one type that values are compared with at `path`. A field that the sample shows to hold text has none.
    pub fn compared_type(&self, path: &str) -> Option<FieldType> {
        if !self.is_stored(path) {
            return None;
        }
        let sampled = self.known.sampled(path);
        let kind = self.known.declared(path).or(sampled)?.only_type()?;
        let holds_text =
            sampled.is_some_and(|field| field.value_types().any(|seen| seen == FieldType::String));
        if holds_text && kind != FieldType::String { None } else { Some(kind) }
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
            (value, None) => self.warn_of_mixed_types(path, value),
        }
    }

    /// Text is left alone where the field holds some, and then misses the rows that hold another type.
    fn warn_of_mixed_types(&mut self, path: &str, value: &Bson) {
        if !self.is_stored(path) || value.as_str().is_none() {
            return;
        }
        if let Some(kind) = self
            .known
            .sampled(path)
            .into_iter()
            .flat_map(Field::value_types)
            .find(|kind| convert(value, *kind).is_some())
        {
            let spelling =
                kind.wrapper().map_or_else(String::new, |key| format!(", written {{\"{key}\": …}}"));
            self.hint(format!(
                "`{path}` holds several types, so this value was compared as text. It matches no {}{spelling}.",
                kind.name()
            ));
        }
    }

    fn check_spelling(&mut self, path: &str) {
        if self.is_stored(path) && self.known.meant_by(path).is_some() {
            self.note_if_unknown(path);
        }
    }

    /// The `$field`s of an expression. A misspelt one is no error to MongoDB: its sum is just 0.
    fn references(&mut self, expression: &Bson) {
        match expression {
            Bson::String(text) => {
                if let Some(path) = text.strip_prefix('$').filter(|path| !path.starts_with('$')) {
                    self.check_spelling(path);
                }
            }
            Bson::Array(items) => items.iter().for_each(|item| self.references(item)),
            Bson::Document(fields) if !fields.contains_key("$literal") => {
                fields.values().for_each(|field| self.references(field))
            }
            _ => {}
        }
    }

    /// The literals that an aggregation expression compares with a field.
    fn expression(&mut self, expression: &mut Bson) {
        for (operator, operands) in expression.as_document_mut().into_iter().flat_map(Document::iter_mut) {
            match (operator.as_str(), operands.as_array_mut().map(Vec::as_mut_slice)) {
                ("$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte" | "$in", Some([left, right])) => {
                    self.operand(left, right);
                    self.operand(right, left);
                }
                ("$and" | "$or" | "$not", Some(clauses)) => {
                    clauses.iter_mut().for_each(|clause| self.expression(clause))
                }
                ("$not", None) => self.expression(operands),
                _ => {}
            }
        }
    }

    fn operand(&mut self, field: &Bson, literal: &mut Bson) {
        if let Some(path) = field.as_str().and_then(|text| text.strip_prefix('$'))
            && let Some(kind) = self.compared_type(path)
        {
            self.coerce(path, literal, kind);
        }
    }

    /// A filter on the documents, or the array elements, at `parent`.
    pub fn filter(&mut self, parent: &str, filter: &mut Document) {
        self.conditions(parent, filter, Position::ElementMatch);
    }

    fn conditions(&mut self, parent: &str, conditions: &mut Document, position: Position) {
        for (key, value) in conditions.iter_mut() {
            if key.starts_with('$') {
                self.operand_in_filter(parent, value, position.under(key));
                continue;
            }
            let path = path::join(parent, key);
            // Said whatever is found: under `$ne`, a misspelt field matches every row.
            self.check_spelling(&path);
            self.operand_in_filter(&path, value, position.under(key));
        }
    }

    fn operand_in_filter(&mut self, path: &str, value: &mut Bson, position: Position) {
        if position == Position::Expression {
            self.references(value);
            return self.expression(value);
        }
        match (position.holds_conditions(value), value) {
            (true, Bson::Document(conditions)) => self.conditions(path, conditions, position),
            (true, Bson::Array(items)) => {
                items.iter_mut().for_each(|item| self.operand_in_filter(path, item, position.of_element()))
            }
            (false, value) if position.is_in_filter() => self.compared(path, value),
            _ => {}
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

    /// The filters of a pipeline, as far as its documents still have their stored fields.
    pub fn pipeline(&mut self, stages: &mut [Bson]) {
        let before = self.computed.len();
        for (name, body) in stages.iter_mut().filter_map(Bson::as_document_mut).flat_map(Document::iter_mut) {
            let Some(stage) = Stage::named(name) else { break };
            if !matches!(stage.body, Position::Filter | Position::Pipelines) {
                self.references(body);
            }
            match (stage.fields, body) {
                (_, Bson::Document(filter)) if stage.body == Position::Filter => self.filter("", filter),
                (FieldEffect::Keeps | FieldEffect::Drops, _) => {}
                (FieldEffect::Unwinds, body) => {
                    let index =
                        body.as_document().and_then(|options| options.get_str("includeArrayIndex").ok());
                    self.computed.extend(index.map(|field| path::root(field).to_owned()));
                }
                (effect @ (FieldEffect::Sets | FieldEffect::Projects), Bson::Document(fields)) => {
                    let computed = fields.iter().filter(|(_, value)| {
                        effect == FieldEffect::Sets || Projection::flag(value).is_none()
                    });
                    self.computed.extend(computed.map(|(field, _)| path::root(field).to_owned()));
                }
                (FieldEffect::Facets, Bson::Document(facets)) => {
                    for facet in facets.iter_mut().filter_map(|(_, facet)| facet.as_array_mut()) {
                        self.pipeline(facet);
                    }
                    break;
                }
                _ => break,
            }
        }
        self.computed.truncate(before);
    }
}
