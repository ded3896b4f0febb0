//! Writes raw BSON as JSON text, with no tree in between.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::error::Result;
use bson::spec::ElementType;
use bson::{Bson, DateTime, RawBson, RawBsonRef, RawDocument};

use super::{dates, wrappers};
use crate::base::lossy;
use crate::base::raw::{self, Malformed, RawField};

/// The largest integer that JavaScript reads exactly.
pub(crate) const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
/// Room for a number, a date or an id.
const SCALAR_BYTES: usize = 48;

/// A form of Extended JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum JsonMode {
    /// RESTHeart's default: relaxed, with dates in milliseconds.
    #[default]
    Standard,
    /// Relaxed Extended JSON v2.
    Relaxed,
    /// Canonical Extended JSON v2.
    Canonical,
    /// Extended JSON v1, which RESTHeart calls `strict`.
    Legacy,
    /// Relaxed, with ISO dates before 1970 too, and `$numberLong` where JavaScript would round.
    Agent,
    /// As for agents, but every value reads back as the same BSON type.
    Exact,
}

/// `value` as JSON text.
pub(crate) fn to_json(value: &Bson, mode: JsonMode) -> String {
    let mut out = String::new();
    let written =
        RawBson::try_from(value.clone()).and_then(|raw| write_value(&mut out, raw.as_raw_bson_ref(), mode));
    // Only a NUL in a key fails, and both readers refuse one.
    if written.is_ok() { out } else { "null".into() }
}

/// Appends `document` to `out`. Fails if the bytes are not valid BSON.
pub(crate) fn write_document(out: &mut String, document: &RawDocument, mode: JsonMode) -> Result<()> {
    let stored = document.as_bytes();
    let mut json = Vec::with_capacity(stored.len() + stored.len() / 2);
    push_document(&mut json, stored, mode)?;
    // One check for UTF-8 costs far less than one for each string.
    out.push_str(&lossy::text(&json));
    Ok(())
}

/// Appends `value` to `out`.
pub(crate) fn write_value(out: &mut String, value: RawBsonRef<'_>, mode: JsonMode) -> Result<()> {
    let mut json = Vec::with_capacity(SCALAR_BYTES);
    push_value(&mut json, value, mode)?;
    out.push_str(&lossy::text(&json));
    Ok(())
}

fn push_document(out: &mut Vec<u8>, document: &[u8], mode: JsonMode) -> Result<()> {
    out.push(b'{');
    for field in raw::fields(document) {
        let field = field?;
        push_string(out, field.name);
        out.push(b':');
        push_stored_value(out, field, mode)?;
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b'}');
    Ok(())
}

fn push_array(out: &mut Vec<u8>, items: &[u8], mode: JsonMode) -> Result<()> {
    out.push(b'[');
    for item in raw::fields(items) {
        push_stored_value(out, item?, mode)?;
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
    Ok(())
}

#[inline(always)]
fn push_stored_value(out: &mut Vec<u8>, field: RawField<'_>, mode: JsonMode) -> Result<()> {
    match field.kind {
        ElementType::String => push_string(out, field.text().ok_or(Malformed)?),
        ElementType::EmbeddedDocument => push_document(out, field.value, mode)?,
        ElementType::Array => push_array(out, field.value, mode)?,
        _ => field.with_value(|value| push_value(out, value, mode))?,
    }
    Ok(())
}

fn push_value(out: &mut Vec<u8>, value: RawBsonRef<'_>, mode: JsonMode) -> Result<()> {
    match value {
        RawBsonRef::String(text) => push_string(out, text),
        RawBsonRef::Document(document) => push_document(out, document.as_bytes(), mode)?,
        RawBsonRef::Array(items) => push_array(out, items.as_bytes(), mode)?,
        RawBsonRef::Int32(number) if mode == JsonMode::Canonical => {
            wrap(out, "$numberInt", itoa::Buffer::new().format(number));
        }
        RawBsonRef::Int32(number) => push(out, itoa::Buffer::new().format(number)),
        RawBsonRef::Int64(number) => push_long(out, number, mode),
        RawBsonRef::Double(number) => push_double(out, number, mode),
        RawBsonRef::Boolean(flag) => push(out, if flag { "true" } else { "false" }),
        RawBsonRef::Null => push(out, "null"),
        RawBsonRef::ObjectId(id) => {
            let mut digits = [0; 24];
            let _ = hex::encode_to_slice(id.bytes(), &mut digits);
            wrap(out, "$oid", digits);
        }
        RawBsonRef::DateTime(date) => push_date(out, date, mode),
        RawBsonRef::Decimal128(number) => wrap(out, "$numberDecimal", number.to_string()),
        RawBsonRef::Binary(binary) => {
            let (data, subtype) = (BASE64_STANDARD.encode(binary.bytes), u8::from(binary.subtype));
            let _ = match mode {
                JsonMode::Legacy => write!(out, r#"{{"$binary":"{data}","$type":"{subtype:02X}"}}"#),
                _ => write!(out, r#"{{"$binary":{{"base64":"{data}","subType":"{subtype:02x}"}}}}"#),
            };
        }
        RawBsonRef::RegularExpression(regex) => {
            let (open, between, close) = match mode {
                JsonMode::Legacy => (r#"{"$regex":"#, r#","$options":"#, "}"),
                _ => (r#"{"$regularExpression":{"pattern":"#, r#","options":"#, "}}"),
            };
            push(out, open);
            push_string(out, regex.pattern.as_str());
            push(out, between);
            push_string(out, wrappers::sorted_options(regex.options.as_str()));
            push(out, close);
        }
        RawBsonRef::Timestamp(stamp) => {
            let _ = write!(out, r#"{{"$timestamp":{{"t":{},"i":{}}}}}"#, stamp.time, stamp.increment);
        }
        RawBsonRef::JavaScriptCodeWithScope(script) => {
            push(out, r#"{"$code":"#);
            push_string(out, script.code);
            push(out, r#","$scope":"#);
            push_document(out, script.scope.as_bytes(), mode)?;
            out.push(b'}');
        }
        // Rare types with one form in every mode.
        RawBsonRef::JavaScriptCode(_)
        | RawBsonRef::Symbol(_)
        | RawBsonRef::DbPointer(_)
        | RawBsonRef::Undefined
        | RawBsonRef::MinKey
        | RawBsonRef::MaxKey => push(out, Bson::try_from(value)?.into_canonical_extjson().to_string()),
    }
    Ok(())
}

fn push_long(out: &mut Vec<u8>, number: i64, mode: JsonMode) {
    let safe = number.unsigned_abs() <= MAX_SAFE_INTEGER;
    let bare = match mode {
        JsonMode::Standard | JsonMode::Relaxed => true,
        JsonMode::Canonical | JsonMode::Legacy => false,
        JsonMode::Agent => safe,
        JsonMode::Exact => safe && i32::try_from(number).is_err(),
    };
    let mut digits = itoa::Buffer::new();
    if bare { push(out, digits.format(number)) } else { wrap(out, "$numberLong", digits.format(number)) }
}

fn push_double(out: &mut Vec<u8>, number: f64, mode: JsonMode) {
    let mut digits = zmij::Buffer::new();
    let text = match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        // An exponent is written without a plus sign.
        _ if number.abs() >= 1e15 => &digits.format(number).replace('+', ""),
        _ => digits.format(number),
    };
    if number.is_finite() && mode != JsonMode::Canonical {
        push(out, text)
    } else {
        wrap(out, "$numberDouble", text)
    }
}

fn push_date(out: &mut Vec<u8>, date: DateTime, mode: JsonMode) {
    let millis = date.timestamp_millis();
    let iso = match mode {
        JsonMode::Agent | JsonMode::Exact => dates::format(date),
        JsonMode::Relaxed if millis >= 0 => dates::format(date),
        _ => None,
    };
    push(out, r#"{"$date":"#);
    match (iso, mode) {
        (Some(iso), _) => push_string(out, iso),
        (None, JsonMode::Standard | JsonMode::Legacy) => push_long(out, millis, JsonMode::Standard),
        (None, _) => push_long(out, millis, JsonMode::Canonical),
    }
    out.push(b'}');
}

/// Writes `{"key":"text"}`, for text that needs no escapes.
#[inline]
fn wrap(out: &mut Vec<u8>, key: &str, text: impl AsRef<[u8]>) {
    push(out, "{\"");
    push(out, key);
    push(out, "\":\"");
    push(out, text);
    push(out, "\"}");
}

/// Appends `text` as a JSON string.
#[inline(always)]
fn push_string(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    let text = text.as_ref();
    if needs_escapes(text) {
        let _ = serde_json::to_writer(out, &lossy::text(text));
    } else {
        out.push(b'"');
        push(out, text);
        out.push(b'"');
    }
}

#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    let is_escaped = |byte: u8| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    // With no early exit, the compiler tests all the bytes of a block at once.
    let in_block = |block: &[u8; 16]| block.iter().fold(false, |seen, byte| seen | is_escaped(*byte));
    let (blocks, rest) = text.as_chunks();
    let mut last = [b' '; 16];
    last[..rest.len()].copy_from_slice(rest);
    in_block(&last) || blocks.iter().any(in_block)
}

#[inline]
fn push(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    out.extend_from_slice(text.as_ref());
}

#[cfg(test)]
mod tests {
    use super::{JsonMode, to_json};

    #[test]
    fn a_double_has_its_shortest_digits_and_no_plus_sign() {
        for text in ["12.5", "3.0", "-0.0", "0.00001", "1e-6", "1000000000000000.0", "1e16", "-1.5e300"] {
            assert_eq!(to_json(&text.parse::<f64>().unwrap().into(), JsonMode::Standard), text);
        }
    }

    #[test]
    fn a_character_is_escaped_wherever_it_stands() {
        for special in ['"', '\\', '\n', '\u{1f}', ','] {
            for (before, after) in (0..35).flat_map(|before| [(before, 0), (before, 1), (before, 20)]) {
                let text = format!("{}{special}{}", "a".repeat(before), "é".repeat(after));
                let written = to_json(&bson::bson!({ &text: [&text] }), JsonMode::Standard);
                assert_eq!(written, serde_json::json!({ &text: [&text] }).to_string());
            }
        }
    }
}
