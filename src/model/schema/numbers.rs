//! JSON has one kind of number, and MongoDB's validators tell four apart.

use bson::{Bson, Document};

use super::Fields;
use crate::base::document::{Update, path};

/// Beyond this, a double cannot hold every whole number.
const MAX_EXACT_DOUBLE: u64 = 1 << 53;

/// A numeric `bsonType`, the narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NumberType {
    Int,
    Long,
    Double,
    Decimal,
}

impl NumberType {
    /// The types that a schema admits under this name.
    pub(super) fn named(name: &str) -> &'static [Self] {
        match name {
            "int" => &[Self::Int],
            "long" => &[Self::Long],
            "double" => &[Self::Double],
            "decimal" => &[Self::Decimal],
            "number" => &[Self::Int, Self::Long, Self::Double, Self::Decimal],
            _ => &[],
        }
    }

    fn of(value: &Bson) -> Option<Self> {
        match value {
            Bson::Int32(_) => Some(Self::Int),
            Bson::Int64(_) => Some(Self::Long),
            Bson::Double(_) => Some(Self::Double),
            _ => None,
        }
    }

    /// `number` as this type, if it stays the same number.
    fn convert(self, number: &Bson) -> Option<Bson> {
        let whole = match *number {
            Bson::Int32(whole) => Some(i64::from(whole)),
            Bson::Int64(whole) => Some(whole),
            Bson::Double(real) if real.fract() == 0.0 && real.abs() <= MAX_EXACT_DOUBLE as f64 => {
                Some(real as i64)
            }
            _ => None,
        };
        match self {
            Self::Int => i32::try_from(whole?).ok().map(Bson::Int32),
            Self::Long => whole.map(Bson::Int64),
            Self::Double if whole?.unsigned_abs() <= MAX_EXACT_DOUBLE => Some(Bson::Double(whole? as f64)),
            Self::Double => None,
            Self::Decimal => number.to_string().parse().ok().map(Bson::Decimal128),
        }
    }
}

impl Fields {
    /// Gives each number in `document`, which lies at `parent`, a type that its field admits.
    pub fn fit_numbers(&self, parent: &str, document: &mut Document) {
        for (key, value) in document.iter_mut() {
            self.fit_value(&path::join(parent, key), value);
        }
    }

    /// [`Fields::fit_numbers`] for what an update stores, or computes with.
    pub fn fit_numbers_of(&self, update: &mut Update) {
        for edit in &mut update.edits {
            match (&*edit.operator, &mut edit.value) {
                ("$push" | "$addToSet", Bson::Document(modifiers)) if modifiers.contains_key("$each") => {
                    if let Some(added) = modifiers.get_mut("$each") {
                        self.fit_value(&edit.path, added);
                    }
                }
                (
                    "$set" | "$setOnInsert" | "$push" | "$addToSet" | "$min" | "$max" | "$inc" | "$mul",
                    value,
                ) => {
                    self.fit_value(&edit.path, value);
                }
                _ => {}
            }
        }
    }

    fn fit_value(&self, at: &str, value: &mut Bson) {
        let Some(field) = self.get(at) else { return };
        match value {
            Bson::Document(fields) => self.fit_numbers(at, fields),
            Bson::Array(items) => items.iter_mut().for_each(|item| self.fit_value(at, item)),
            _ => {
                if NumberType::of(value).is_some_and(|given| !field.numbers.contains(&given))
                    && let Some(fitted) = field.numbers.iter().find_map(|kind| kind.convert(value))
                {
                    *value = fitted;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bson::doc;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_is_converted_only_if_it_stays_the_same() {
        let beyond_doubles = (1_i64 << 53) + 1;
        for (kind, given, expected) in [
            (json!("double"), Bson::Int32(10), Bson::Double(10.0)),
            (json!("double"), Bson::Int64(beyond_doubles), Bson::Int64(beyond_doubles)),
            (json!(["long", "null"]), Bson::Int32(5), Bson::Int64(5)),
            (json!("long"), Bson::Double(5.0), Bson::Int64(5)),
            (json!("long"), Bson::Double(5.5), Bson::Double(5.5)),
            (json!("int"), Bson::Int64(1 << 31), Bson::Int64(1 << 31)),
            (json!("number"), Bson::Int64(5), Bson::Int64(5)),
            (json!("decimal"), Bson::Double(19.99), Bson::Decimal128("19.99".parse().unwrap())),
            (json!("string"), Bson::Int32(5), Bson::Int32(5)),
        ] {
            let mut document = doc! { "n": &given };
            Fields::from_schema(&json!({"properties": {"n": {"bsonType": kind}}}))
                .fit_numbers("", &mut document);
            assert_eq!(document, doc! { "n": expected }, "{given} as {kind}");
        }
    }
}
