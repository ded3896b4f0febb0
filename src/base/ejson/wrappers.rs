//! Extended JSON's `{"$type": …}` wrappers, in their canonical, relaxed and legacy forms.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, Regex, Timestamp};

use super::dates;

/// Each wrapper's key, and what it must hold.
const WRAPPERS: [(&str, &str); 16] = [
    ("$oid", "24 hex digits"),
    ("$date", "an ISO 8601 date such as \"2025-01-31T09:30:00Z\", or milliseconds"),
    ("$numberInt", "a 32-bit integer"),
    ("$numberLong", "a 64-bit integer"),
    ("$numberDouble", "a number in quotes"),
    ("$numberDecimal", "a decimal of up to 34 digits, in quotes"),
    ("$binary", "{base64, subType}"),
    ("$uuid", "a hyphenated UUID"),
    ("$timestamp", "{t, i}"),
    ("$regularExpression", "{pattern, options}"),
    ("$code", "text"),
    ("$symbol", "text"),
    ("$dbPointer", "{$ref, $id}"),
    ("$minKey", "1"),
    ("$maxKey", "1"),
    ("$undefined", "true"),
];

/// The value that `document` stands for: a typed one if it is a wrapper, else itself.
pub(super) fn interpret(document: Document, parent_key: &str) -> Result<Bson, String> {
    if !document.keys().any(|key| key.starts_with('$')) {
        return Ok(document.into());
    }
    if let (Some(Bson::String(pattern)), Some(Bson::String(options)), 2) =
        (document.get("$regex"), document.get("$options"), document.len())
    {
        return regex(pattern, options);
    }
    let Some((key, wanted)) = WRAPPERS.into_iter().find(|(key, _)| document.contains_key(key)) else {
        return Ok(document.into());
    };
    match unwrap(key, &document) {
        Some(value) => Ok(value),
        // A JSON Schema describes a wrapper as `"properties": {"$oid": {…}}`.
        None if parent_key == "properties" && document.get_document(key).is_ok() => Ok(document.into()),
        None => Err(format!("`{key}` must be its object's only key and hold {wanted}")),
    }
}

fn unwrap(key: &str, wrapper: &Document) -> Option<Bson> {
    Some(match (key, wrapper.get(key)?, wrapper.len()) {
        ("$oid", Bson::String(hex), 1) => Bson::ObjectId(hex.parse().ok()?),
        ("$date", Bson::String(text), 1) => dates::parse(text)?.into(),
        ("$date", millis, 1) => DateTime::from_millis(whole(millis)?).into(),
        ("$numberInt", Bson::String(text), 1) => Bson::Int32(text.parse().ok()?),
        ("$numberInt", number, 1) => Bson::Int32(whole(number)?.try_into().ok()?),
        ("$numberLong", Bson::String(text), 1) => Bson::Int64(text.parse().ok()?),
        ("$numberLong", number, 1) => Bson::Int64(whole(number)?),
        ("$numberDouble", Bson::String(text), 1) => Bson::Double(text.parse().ok()?),
        // The bson crate reads "" and "e1" as zero, so the standard library checks the syntax first.
        ("$numberDecimal", Bson::String(text), 1) if text.parse::<f64>().is_ok() => {
            Bson::Decimal128(text.parse().ok()?)
        }
        ("$binary", Bson::Document(parts), 1) if parts.len() == 2 => {
            binary(parts.get_str("base64").ok()?, parts.get_str("subType").ok()?)?
        }
        ("$binary", Bson::String(data), 2) => binary(data, wrapper.get_str("$type").ok()?)?,
        ("$uuid", Bson::String(text), 1) if text.len() == 36 => bson::Uuid::parse_str(text).ok()?.into(),
        ("$timestamp", Bson::Document(parts), 1) if parts.len() == 2 => {
            let part = |name| u32::try_from(whole(parts.get(name)?)?).ok();
            Timestamp { time: part("t")?, increment: part("i")? }.into()
        }
        ("$regularExpression", Bson::Document(parts), 1) if parts.len() == 2 => {
            regex(parts.get_str("pattern").ok()?, parts.get_str("options").ok()?).ok()?
        }
        ("$code", Bson::String(code), 1) => Bson::JavaScriptCode(code.clone()),
        ("$code", Bson::String(code), 2) => JavaScriptCodeWithScope {
            code: code.clone(),
            scope: wrapper.get_document("$scope").ok()?.clone(),
        }
        .into(),
        ("$symbol", Bson::String(symbol), 1) => Bson::Symbol(symbol.clone()),
        // The bson crate builds this type only from its own JSON form.
        ("$dbPointer", Bson::Document(_), 1) => {
            Bson::from(wrapper.clone()).into_canonical_extjson().try_into().ok()?
        }
        ("$minKey", Bson::Int32(1), 1) => Bson::MinKey,
        ("$maxKey", Bson::Int32(1), 1) => Bson::MaxKey,
        ("$undefined", Bson::Boolean(true), 1) => Bson::Undefined,
        _ => return None,
    })
}

fn whole(number: &Bson) -> Option<i64> {
    match *number {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Double(number) if number.fract() == 0.0 && number.abs() <= super::MAX_SAFE_INTEGER as f64 => {
            Some(number as i64)
        }
        _ => None,
    }
}

fn binary(base64: &str, subtype: &str) -> Option<Bson> {
    let subtype = u8::from_str_radix(subtype, 16).ok()?.into();
    Some(Binary { subtype, bytes: BASE64_STANDARD.decode(base64).ok()? }.into())
}

pub(super) fn regex(pattern: &str, options: &str) -> Result<Bson, String> {
    match (pattern.try_into(), sorted_options(options).try_into()) {
        (Ok(pattern), Ok(options)) => Ok(Regex { pattern, options }.into()),
        _ => Err("a regular expression cannot hold a NUL character".into()),
    }
}

/// A regular expression's options, in the order that BSON and Extended JSON ask for.
pub(super) fn sorted_options(options: &str) -> String {
    let mut options: Vec<char> = options.chars().collect();
    options.sort_unstable();
    String::from_iter(options)
}

/// The narrowest BSON integer that holds `number`.
pub(super) fn integer(number: i64) -> Bson {
    i32::try_from(number).map_or(Bson::Int64(number), Bson::Int32)
}

pub(super) fn too_large(number: impl std::fmt::Display) -> String {
    format!("{number} does not fit 64 bits (write it as {{\"$numberDecimal\": \"…\"}})")
}
