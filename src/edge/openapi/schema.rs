//! JSON Schemas, in the 2020-12 dialect that OpenAPI 3.1 uses.

use serde_json::{Map, Value, json};

use crate::request::description::Param;

pub(super) fn error() -> Value {
    json!({
        "type": "object",
        "properties": {
            "http status code": { "type": "integer" },
            "http status description": { "type": "string" },
            "message": { "type": "string" },
        },
    })
}

pub(super) fn of_param(param: &Param) -> Value {
    let keywords = [
        ("type", param.kind.map(|kind| json!(kind))),
        ("description", param.description.clone().map(Value::from)),
        ("enum", param.allowed.clone()),
        ("default", param.default.clone()),
    ];
    keywords.into_iter().filter_map(|(keyword, value)| Some((keyword, value?))).collect()
}

/// An object with these parameters as its properties.
pub(super) fn of_params<'a>(params: impl Iterator<Item = (&'a String, &'a Param)> + Clone) -> Value {
    let properties: Map<_, _> = params.clone().map(|(name, param)| (name.clone(), of_param(param))).collect();
    let required: Vec<_> = params.filter(|(_, param)| param.required).map(|(name, _)| name).collect();
    json!({ "type": "object", "properties": properties, "required": required })
}
