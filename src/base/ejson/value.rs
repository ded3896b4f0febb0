//! Conversions for the edges that hold a `serde_json::Value`: tool arguments, YAML files and schemas.

use bson::{Bson, Document};
use serde::Deserialize;
use serde_json::Value;

use super::{Cause, JsonMode, SyntaxError, parse, to_json, wrappers};

/// The BSON that a JSON value stands for.
pub(crate) fn from_value(value: &Value, max_depth: usize) -> Result<Bson, SyntaxError> {
    let mut path = Vec::new();
    convert(value, &mut path, max_depth).map_err(|cause| {
        path.truncate(8);
        let position = if path.is_empty() { "the top level".into() } else { format!("`{}`", path.join(".")) };
        SyntaxError { cause, position }
    })
}

/// On failure, `path` is left at the fault.
fn convert(value: &Value, path: &mut Vec<String>, max_depth: usize) -> Result<Bson, Cause> {
    if (value.is_array() || value.is_object()) && path.len() == max_depth {
        return Err(Cause::TooDeep(max_depth));
    }
    let mut child = |key: String, value| {
        path.push(key);
        let converted = convert(value, path, max_depth)?;
        Ok((path.pop().unwrap_or_default(), converted))
    };
    match value {
        Value::Null => Ok(Bson::Null),
        Value::Bool(flag) => Ok(Bson::Boolean(*flag)),
        Value::String(text) => Ok(Bson::String(text.clone())),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => Ok(wrappers::integer(integer)),
            (None, Some(double)) if number.is_f64() => Ok(Bson::Double(double)),
            _ => Err(Cause::Malformed(wrappers::too_large(number))),
        },
        Value::Array(items) => {
            let items = items.iter().enumerate().map(|(index, item)| Ok(child(index.to_string(), item)?.1));
            items.collect::<Result<_, _>>().map(Bson::Array)
        }
        Value::Object(fields) if fields.keys().any(|key| key.contains('\0')) => {
            Err(Cause::Malformed("a key cannot hold a NUL character".into()))
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| child(key.clone(), field));
            let document = fields.collect::<Result<Document, Cause>>()?;
            wrappers::interpret(document, path.last().map_or("", String::as_str)).map_err(Cause::Malformed)
        }
    }
}

/// The JSON value that `value` is written as in `mode`.
pub(crate) fn to_value(value: &Bson, mode: JsonMode) -> Value {
    let json = to_json(value, mode);
    let mut reader = serde_json::Deserializer::from_str(&json);
    // BSON reaches here from the capped parser or from MongoDB, which has a cap of its own.
    reader.disable_recursion_limit();
    Value::deserialize(&mut reader).unwrap_or_default()
}

/// Lenient text as strict Extended JSON.
pub(crate) fn parse_to_value(text: &str, max_depth: usize) -> Result<Value, SyntaxError> {
    parse(text, max_depth).map(|value| to_value(&value, JsonMode::Exact))
}
