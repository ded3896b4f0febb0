//! Converts a value to its field's type, where that type leaves no doubt.

use bson::Bson;

use crate::base::ejson::{self, dates};
use crate::model::schema::FieldType;

/// `value` as `kind`, if it is another spelling of such a value.
pub(crate) fn convert(value: &Bson, kind: FieldType) -> Option<Bson> {
    match (value, kind) {
        // The shell's or Extended JSON's spelling, inside quotes. With no argument, it would give a new value each time.
        (Bson::String(text), _)
            if kind.wrapper().is_some() && text.ends_with([')', '}']) && !text.ends_with("()") =>
        {
            ejson::parse(text, 3).ok().filter(|typed| FieldType::of(typed) == kind)
        }
        (Bson::String(text), FieldType::ObjectId) => text.trim().parse().ok().map(Bson::ObjectId),
        (Bson::String(text), FieldType::Date) => dates::parse(text).map(Bson::DateTime),
        (Bson::String(text), FieldType::Decimal) => text.trim().parse().ok().map(Bson::Decimal128),
        (Bson::String(text), FieldType::Integer | FieldType::Number) => {
            ejson::parse(text, 0).ok().filter(|number| FieldType::of(number).is_numeric())
        }
        (Bson::String(text), FieldType::Boolean) => {
            text.trim().to_lowercase().parse().ok().map(Bson::Boolean)
        }
        (Bson::String(text), FieldType::Binary) if text.contains('-') => {
            bson::Uuid::parse_str(text.trim()).ok().map(Bson::from)
        }
        // The double nearest to 19.99 is not the decimal 19.99.
        (Bson::Double(_) | Bson::Int32(_) | Bson::Int64(_), FieldType::Decimal) => {
            value.to_string().parse().ok().map(Bson::Decimal128)
        }
        _ => None,
    }
}
