//! Short forms of the definitions that many tests need.

use serde_json::{Value, json};

/// An enabled `mcp` block.
pub fn block(description: &str) -> Value {
    json!({"enabled": true, "description": description})
}

/// Metadata that holds nothing but an enabled block.
pub fn opted_in(description: &str) -> Value {
    json!({"mcp": block(description)})
}

/// A permission for `role` to read everything under `path`.
pub fn may_read(role: &str, path: &str) -> Value {
    json!({"roles": [role], "predicate": format!("method(GET) and path-prefix('{path}')")})
}

/// A permission for `role` to read and write the documents under `path`.
pub fn may_write(role: &str, path: &str) -> Value {
    json!({"roles": [role], "predicate": format!("path-prefix('{path}')")})
}

/// The keys of a JSON object, sorted.
#[track_caller]
pub fn keys_of(object: &Value) -> Vec<&str> {
    let fields = object.as_object().unwrap_or_else(|| panic!("not an object: {object}"));
    let mut keys: Vec<&str> = fields.keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys
}
