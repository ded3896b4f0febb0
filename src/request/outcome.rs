//! What operations give back.

use bson::oid::ObjectId;
use bson::{Bson, Document};
use serde::{Deserialize, Serialize};

use crate::base::ejson::{JsonMode, to_json};
use crate::request::operation::Counting;

/// The result of a read, already in JSON.
#[derive(Debug, Default)]
pub(crate) struct Data {
    pub json: String,
    /// Whether no document matched.
    pub is_empty: bool,
    pub etag: Option<String>,
    pub total: Option<u64>,
    pub counting: Option<Counting>,
    pub next_cursor: Option<String>,
    pub hints: Vec<String>,
}

impl Data {
    pub fn of(value: impl Into<Bson>, mode: JsonMode) -> Self {
        Self { json: to_json(&value.into(), mode), ..Self::default() }
    }

    pub fn size(size: u64) -> Self {
        Self { json: format!(r#"{{"_size":{size}}}"#), is_empty: size == 0, ..Self::default() }
    }
}

/// The result of a write. It is stored with an idempotency key, so its fields are a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Written {
    pub inserted: u64,
    pub matched: u64,
    pub modified: u64,
    pub deleted: u64,
    /// The documents that were stored, or that an agent's filter matched.
    pub ids: Vec<Bson>,
    pub etag: Option<ObjectId>,
    /// The elements of a bulk write that failed, as RESTHeart reports them.
    pub failures: Vec<Document>,
    /// A function's value, in JSON.
    pub value: Option<String>,
    #[serde(skip)]
    pub preview: Option<Preview>,
    /// An idempotency key was seen again, and this is the first result.
    #[serde(skip)]
    pub replayed: bool,
}

/// What a write would have done.
#[derive(Clone, Debug, Default)]
pub(crate) struct Preview {
    pub matched: u64,
    pub sample_ids: Vec<Bson>,
    pub confirm: Option<String>,
}

/// The result of defining or dropping a database, a collection or an index.
#[derive(Debug)]
pub(crate) enum Defined {
    Created(Option<ObjectId>),
    Changed(ObjectId),
    Dropped,
}
