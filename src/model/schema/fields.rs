//! The paths and types of a collection's fields.

use std::collections::BTreeSet;

use bson::Bson;
use bson::uuid::UuidRepresentation;
use indexmap::IndexMap;
use serde_json::Value;

use super::rewrite::one_or_many;
use crate::base::document::path;

/// The segment that stands for every key of an object that is used as a map.
pub(super) const ANY_KEY: &str = "*";

/// A BSON type, as coarse as a caller needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FieldType {
    String,
    Integer,
    Number,
    Decimal,
    Boolean,
    Date,
    ObjectId,
    Object,
    Array,
    Binary,
    Timestamp,
    Regex,
    Other,
    Null,
}

impl FieldType {
    pub fn of(value: &Bson) -> Self {
        match value {
            Bson::String(_) => Self::String,
            Bson::Int32(_) | Bson::Int64(_) => Self::Integer,
            Bson::Double(_) => Self::Number,
            Bson::Decimal128(_) => Self::Decimal,
            Bson::Boolean(_) => Self::Boolean,
            Bson::DateTime(_) => Self::Date,
            Bson::ObjectId(_) => Self::ObjectId,
            Bson::Document(_) => Self::Object,
            Bson::Array(_) => Self::Array,
            Bson::Binary(_) => Self::Binary,
            Bson::Timestamp(_) => Self::Timestamp,
            Bson::RegularExpression(_) => Self::Regex,
            Bson::Null | Bson::Undefined => Self::Null,
            _ => Self::Other,
        }
    }

    /// Reads a JSON Schema `type` or a `bsonType`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "string" => Self::String,
            "integer" | "int" | "long" => Self::Integer,
            "number" | "double" => Self::Number,
            "decimal" => Self::Decimal,
            "boolean" | "bool" => Self::Boolean,
            "date" => Self::Date,
            "objectId" => Self::ObjectId,
            "object" => Self::Object,
            "array" => Self::Array,
            "binData" => Self::Binary,
            "timestamp" => Self::Timestamp,
            "regex" => Self::Regex,
            "null" => Self::Null,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Decimal => "decimal",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::ObjectId => "objectId",
            Self::Object => "object",
            Self::Array => "array",
            Self::Binary => "binData",
            Self::Timestamp => "timestamp",
            Self::Regex => "regex",
            Self::Other => "other",
            Self::Null => "null",
        }
    }

    /// The key of the object that holds this type in Extended JSON.
    pub fn wrapper(self) -> Option<&'static str> {
        WRAPPERS.iter().find(|(kind, _)| *kind == self).map(|(_, key)| *key)
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Number | Self::Decimal)
    }

    /// Whether a filter compares the two, which it does only within a type. All numbers count as one.
    pub fn compares_with(self, other: Self) -> bool {
        self == other || (self.is_numeric() && other.is_numeric())
    }
}

const WRAPPERS: [(FieldType, &str); 6] = [
    (FieldType::ObjectId, "$oid"),
    (FieldType::Date, "$date"),
    (FieldType::Decimal, "$numberDecimal"),
    (FieldType::Binary, "$binary"),
    (FieldType::Timestamp, "$timestamp"),
    (FieldType::Regex, "$regularExpression"),
];

/// What is known of one path. Arrays add no segment: `lines.sku` is a field of each element of `lines`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Field {
    pub types: BTreeSet<FieldType>,
    /// The types of its elements, where it is an array.
    pub items: BTreeSet<FieldType>,
    /// The numeric types that a schema admits for it, or for its elements.
    pub numbers: BTreeSet<super::numbers::NumberType>,
    pub description: Option<String>,
    /// The values that a schema lists for it.
    pub listed: Vec<Value>,
    /// Its own name, where that has a dot in it and so cannot stand in a path.
    pub dotted_name: Option<String>,
    pub seen: Seen,
}

/// What a sample shows of a field's values besides their types.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Seen {
    /// Whether some date is not a midnight.
    pub has_times: bool,
    /// Whether some text has a slash.
    pub has_slashes: bool,
    /// Whether some text could be an ObjectId.
    pub has_hex_ids: bool,
    /// The byte order of its UUIDs of the legacy subtype, if it has any.
    pub legacy_uuids: Option<UuidRepresentation>,
    /// Whether a few of them would fill a result.
    pub is_bulky: bool,
}

impl Field {
    /// The types that a filter's value is compared with: its own and its elements'.
    pub fn value_types(&self) -> impl Iterator<Item = FieldType> {
        self.types
            .union(&self.items)
            .copied()
            .filter(|kind| !matches!(kind, FieldType::Null | FieldType::Array))
    }

    /// The one type of its values, if there is no doubt. Mixed numbers count as `Number`.
    pub fn only_type(&self) -> Option<FieldType> {
        let mut types = self.value_types();
        let first = types.next()?;
        types.try_fold(first, |seen, next| {
            (seen.is_numeric() && next.is_numeric()).then_some(FieldType::Number)
        })
    }

    /// For example `string`, `date|null` or `array<objectId>`.
    pub fn type_name(&self) -> String {
        let names = |types: &BTreeSet<FieldType>| {
            let distinct = types
                .iter()
                .filter(|kind| **kind != FieldType::Integer || !types.contains(&FieldType::Number));
            distinct.map(|kind| kind.name()).collect::<Vec<_>>().join("|")
        };
        if self.types.is_empty() {
            "any".into()
        } else if self.items.is_empty() {
            names(&self.types)
        } else {
            names(&self.types).replace("array", &format!("array<{}>", names(&self.items)))
        }
    }
}

/// Fields by path. A parent comes before its children.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields(pub(super) IndexMap<String, Field>);

impl Fields {
    /// The fields that a JSON Schema with no `$ref`, or a MongoDB `$jsonSchema`, declares.
    pub fn from_schema(schema: &Value) -> Self {
        let mut fields = Self::default();
        fields.declare("", schema, false);
        fields
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.0.iter().map(|(path, field)| (path.as_str(), field))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The field that `path` names, through array indexes and the keys of maps.
    pub fn get(&self, path: &str) -> Option<&Field> {
        self.0.get(path).or_else(|| self.resolve(path).ok().and_then(|known| self.0.get(&known)))
    }

    /// The listed path for `path`, or else the longest listed part of it, which may be empty.
    pub fn resolve(&self, path: &str) -> Result<String, String> {
        path.split('.').try_fold(String::new(), |known, segment| {
            let listed = |key| Some(path::join(&known, key)).filter(|child| self.0.contains_key(child));
            let is_array = self.0.get(&known).is_some_and(|field| field.types.contains(&FieldType::Array));
            match listed(segment) {
                Some(child) => Ok(child),
                None if is_array && path::is_position(segment) => Ok(known),
                None => listed(ANY_KEY).ok_or(known),
            }
        })
    }

    /// The names of the fields right under `parent`, in the order that they were seen.
    pub fn children<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = &'a str> {
        let under = self.0.keys().filter_map(move |listed| listed.strip_prefix(parent)?.strip_prefix('.'));
        under.filter(|name| !name.contains('.'))
    }

    /// Whether `path`, or a field that it is in, holds an array.
    pub fn passes_array(&self, path: &str) -> bool {
        let parents = path.match_indices('.').map(|(dot, _)| &path[..dot]);
        parents
            .chain([path])
            .any(|part| self.0.get(part).is_some_and(|field| field.types.contains(&FieldType::Array)))
    }

    /// Whether any field is listed under `parent`.
    pub fn has_children(&self, parent: &str) -> bool {
        self.0.keys().any(|listed| parent.is_empty() || (listed != parent && path::is_within(listed, parent)))
    }

    fn declare(&mut self, at: &str, schema: &Value, as_items: bool) {
        let names =
            |keyword| schema.get(keyword).map_or(&[][..], one_or_many).iter().filter_map(Value::as_str);
        let properties = schema.get("properties").and_then(Value::as_object);
        let mentions = |key: &str| {
            properties.is_some_and(|named| named.contains_key(key))
                || names("required").any(|name| name == key)
        };
        let wrapped = WRAPPERS.iter().find(|(_, key)| mentions(key)).map(|(kind, _)| *kind);
        if !at.is_empty() {
            let field = self.0.entry(at.to_owned()).or_default();
            let named = names("type").chain(names("bsonType")).filter_map(FieldType::named);
            let listed =
                schema.get("enum").map_or(&[][..], one_or_many).iter().filter(|value| value.is_string());
            let types = named.filter(|kind| wrapped.is_none() || *kind != FieldType::Object).chain(wrapped);
            let types = types.chain(listed.map(|_| FieldType::String));
            if as_items {
                field.items.extend(types)
            } else {
                field.types.extend(types)
            }
            field.listed.extend(
                ["enum", "const"]
                    .iter()
                    .filter_map(|keyword| schema.get(keyword))
                    .flat_map(one_or_many)
                    .cloned(),
            );
            field
                .numbers
                .extend(names("type").chain(names("bsonType")).flat_map(super::numbers::NumberType::named));
            if let Some(description) = schema.get("description").and_then(Value::as_str) {
                field.description.get_or_insert_with(|| description.to_owned());
            }
        }
        for (name, inner) in properties.into_iter().flatten().filter(|(name, _)| !name.starts_with('$')) {
            self.declare(&path::join(at, name), inner, false);
            if name.contains('.') {
                self.0.entry(path::join(at, name)).or_default().dotted_name = Some(name.clone());
            }
        }
        let patterned = schema
            .get("patternProperties")
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(|named| named.values());
        for inner in patterned.chain(schema.get("additionalProperties").filter(|inner| inner.is_object())) {
            self.declare(&path::join(at, ANY_KEY), inner, false);
        }
        for (keyword, as_items) in
            [("items", true), ("allOf", as_items), ("anyOf", as_items), ("oneOf", as_items)]
        {
            for inner in schema.get(keyword).map_or(&[][..], one_or_many) {
                self.declare(at, inner, as_items);
            }
        }
    }
}
