//! The scalars: GraphQL's five, BSON's seven, and those that an SDL declares.

use async_graphql::Value;
use bson::oid::ObjectId;
use bson::{Bson, DateTime, Regex, Timestamp};

use crate::base::document::as_nearest_number;
use crate::base::document::as_number;
use crate::base::ejson::{self, JsonMode};

/// MongoDB stores nothing deeper.
const MAX_DEPTH: usize = 100;

/// A leaf type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Int,
    Float,
    String,
    Boolean,
    Id,
    ObjectId,
    DateTime,
    Long,
    Decimal128,
    Timestamp,
    Regex,
    BsonDocument,
    /// Declared by the SDL: any value, as Extended JSON.
    Custom,
}

impl Scalar {
    /// The scalars that every app has.
    pub(super) const DECLARED: [Self; 12] = [
        Self::Int,
        Self::Float,
        Self::String,
        Self::Boolean,
        Self::Id,
        Self::ObjectId,
        Self::DateTime,
        Self::Long,
        Self::Decimal128,
        Self::Timestamp,
        Self::Regex,
        Self::BsonDocument,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Int => "Int",
            Self::Float => "Float",
            Self::String => "String",
            Self::Boolean => "Boolean",
            Self::Id => "ID",
            Self::ObjectId => "ObjectId",
            Self::DateTime => "DateTime",
            Self::Long => "Long",
            Self::Decimal128 => "Decimal128",
            Self::Timestamp => "Timestamp",
            Self::Regex => "Regex",
            Self::BsonDocument => "BsonDocument",
            Self::Custom => "scalar",
        }
    }

    /// Whether the GraphQL specification defines it.
    pub(crate) fn is_standard(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::String | Self::Boolean | Self::Id)
    }

    /// How to write a value of a BSON scalar.
    pub(super) fn description(self) -> Option<&'static str> {
        Some(match self {
            Self::ObjectId => "24 hex digits in a string.",
            Self::DateTime => "An ISO 8601 string, or milliseconds since 1970.",
            Self::Long => "A 64-bit integer, as a number or a string.",
            Self::Decimal128 => "A decimal, as a number or a string.",
            Self::Timestamp => "{t: seconds, i: ordinal}.",
            Self::Regex => "A regular expression's pattern in a string.",
            Self::BsonDocument => "An object, in Extended JSON.",
            _ => return None,
        })
    }

    /// The BSON that an argument stands for, if it is of this type. What [`Self::output`] writes is accepted too.
    pub(super) fn input(self, value: &Value) -> Option<Bson> {
        let given = match value {
            Value::Enum(_) if self != Self::Custom => return None,
            _ => ejson::from_value(&value.clone().into_json().ok()?, MAX_DEPTH).ok()?,
        };
        match (self, given) {
            (Self::Int, given) => whole(&given).and_then(|number| number.try_into().ok()).map(Bson::Int32),
            (Self::Float, given) => as_number(&given).map(Bson::Double),
            (Self::Long, Bson::String(text)) => text.parse().ok().map(Bson::Int64),
            (Self::Long, given) => whole(&given).map(Bson::Int64),
            (Self::ObjectId, Bson::String(text)) => ObjectId::parse_str(text).ok().map(Bson::ObjectId),
            (Self::DateTime, Bson::String(text)) => ejson::dates::parse(&text)
                .or(text.parse().ok().map(DateTime::from_millis))
                .map(Bson::DateTime),
            (Self::DateTime, given @ (Bson::Int32(_) | Bson::Int64(_))) => {
                whole(&given).map(|millis| DateTime::from_millis(millis).into())
            }
            (Self::Decimal128, Bson::String(text)) => text.parse().ok().map(Bson::Decimal128),
            (Self::Decimal128, given) => decimal(&given),
            (Self::Timestamp, Bson::Document(parts)) if parts.len() == 2 => {
                let part = |key| u32::try_from(whole(parts.get(key)?)?).ok();
                Some(Timestamp { time: part("t")?, increment: part("i")? }.into())
            }
            (Self::Regex, Bson::String(pattern)) => Some(
                Regex { pattern: pattern.try_into().ok()?, options: String::new().try_into().ok()? }.into(),
            ),
            (_, given) if self.holds(&given) => Some(given),
            _ => None,
        }
    }

    /// A stored value as this type, if nothing is lost on the way.
    pub(super) fn output(self, value: &Bson, mode: JsonMode) -> Option<Value> {
        let extended = |value: &Bson| Value::from_json(ejson::to_value(value, mode)).ok();
        match (self, value) {
            (Self::Int, _) => i32::try_from(whole(value)?).ok().map(Value::from),
            (Self::Long, _) => extended(&Bson::Int64(whole(value)?)),
            (Self::Float, Bson::Double(number)) => {
                async_graphql::Number::from_f64(*number).map(Value::Number)
            }
            (Self::Float, Bson::Decimal128(_)) => self.output(&as_nearest_number(value)?.into(), mode),
            (Self::Float, _) => whole(value).map(Value::from),
            (Self::String | Self::Id, Bson::String(text) | Bson::Symbol(text)) => Some(text.as_str().into()),
            (Self::String | Self::Id, Bson::ObjectId(id)) => Some(id.to_hex().into()),
            (Self::Id, _) => whole(value).map(|number| number.to_string().into()),
            (Self::Decimal128, _) => extended(&decimal(value)?),
            _ if self.holds(value) => extended(value),
            _ => None,
        }
    }

    /// Whether `value` is of this type as it is.
    fn holds(self, value: &Bson) -> bool {
        matches!(
            (self, value),
            (Self::Custom, _)
                | (Self::String | Self::Id, Bson::String(_))
                | (Self::Id, Bson::Int32(_) | Bson::Int64(_))
                | (Self::Id | Self::ObjectId, Bson::ObjectId(_))
                | (Self::Boolean, Bson::Boolean(_))
                | (Self::DateTime, Bson::DateTime(_))
                | (Self::Timestamp, Bson::Timestamp(_))
                | (Self::Regex, Bson::RegularExpression(_))
                | (Self::BsonDocument, Bson::Document(_))
        )
    }
}

/// The value of a number that has no fraction.
pub(super) fn whole(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Double(number) if number.fract() == 0.0 && number.abs() <= ejson::MAX_SAFE_INTEGER as f64 => {
            Some(number as i64)
        }
        _ => None,
    }
}

/// Any number as a decimal. A double gives the shortest digits that stand for it.
fn decimal(value: &Bson) -> Option<Bson> {
    let digits = match value {
        Bson::Decimal128(_) => return Some(value.clone()),
        Bson::Double(number) => format!("{number:?}"),
        _ => whole(value)?.to_string(),
    };
    digits.parse().ok().map(Bson::Decimal128)
}
