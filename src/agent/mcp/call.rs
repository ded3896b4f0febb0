//! A call of an action, and its two answers: a descriptor or a result.

use std::fmt::Write;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::McpResource;
use crate::request::description::{Action, FileLink};

/// An action to run or to describe.
#[derive(Clone, Debug)]
pub struct Call {
    pub(crate) resource: Arc<McpResource>,
    pub(crate) action: Arc<Action>,
    pub(crate) args: Map<String, Value>,
    pub(crate) transport: Option<String>,
    pub(crate) cursor: Option<String>,
    pub(crate) dry_run: bool,
    pub(crate) confirm: Option<String>,
    pub(crate) idempotency_key: Option<String>,
}

impl Call {
    /// The resource that is called.
    pub fn resource(&self) -> &McpResource {
        &self.resource
    }

    /// The action's name.
    pub fn action(&self) -> &str {
        &self.action.name
    }

    /// The arguments, converted to their declared types. None is null.
    pub fn args(&self) -> &Map<String, Value> {
        &self.args
    }

    /// The `next_cursor` of an earlier result.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }
}

/// A request that an agent can send by itself.
#[derive(Clone, Debug, Serialize)]
pub struct Descriptor {
    pub(crate) transport: &'static str,
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) headers: IndexMap<&'static str, &'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<Value>,
}

impl Descriptor {
    /// An HTTP request with a placeholder for the caller's token.
    pub fn http(method: impl Into<String>, url: impl Into<String>) -> Self {
        let headers = IndexMap::from([("Authorization", "Bearer <token>")]);
        Self { transport: "http", method: method.into(), url: url.into(), headers, body: None }
    }

    /// Gives it a JSON body.
    #[must_use]
    pub fn with_body(mut self, body: Value) -> Self {
        self.headers.insert("Content-Type", "application/json");
        Self { body: Some(body), ..self }
    }
}

/// What an action gave.
#[derive(Clone, Debug, Default)]
pub struct CallResult {
    pub(crate) status: u16,
    /// JSON text, so that documents are never parsed to be written again.
    pub(crate) body: String,
    pub(crate) total: Option<u64>,
    pub(crate) next_cursor: Option<String>,
    pub(crate) hints: Vec<String>,
    pub(crate) link: Option<Box<FileLink>>,
    pub(crate) dry_run: bool,
    pub(crate) confirm: Option<String>,
}

impl CallResult {
    /// A success with this body.
    pub fn new(body: &Value) -> Self {
        Self::of_json(body.to_string())
    }

    /// Says that there is more, and how to ask for it.
    #[must_use]
    pub fn with_next_cursor(self, cursor: impl Into<String>) -> Self {
        Self { next_cursor: Some(cursor.into()), ..self }
    }

    /// Adds advice for the agent.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    pub(crate) fn of_json(body: String) -> Self {
        Self { status: 200, body, ..Self::default() }
    }

    pub(super) fn into_json(self) -> String {
        let mut json = String::with_capacity(self.body.len() + 256);
        let _ = write!(
            json,
            r#"{{"status":{}{},"body":{}"#,
            self.status,
            if self.dry_run { r#","dry_run":true"# } else { "" },
            self.body
        );
        let optional = [
            ("total", self.total.map(Value::from)),
            ("next_cursor", self.next_cursor.map(Value::from)),
            ("confirm", self.confirm.map(Value::from)),
            ("hints", if self.hints.is_empty() { None } else { Some(self.hints.into()) }),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                let _ = write!(json, r#","{name}":{value}"#);
            }
        }
        json.push('}');
        json
    }
}
