//! Files in GridFS buckets: what is known of one that is uploaded, and what is asked of one that is read.

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Document};

use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;

/// The drivers' own.
pub(crate) const CHUNK_BYTES: usize = 255 * 1024;
/// The field of a file's document that holds all that its uploader says of it.
pub(crate) const METADATA: &str = "metadata";
/// The fields that every file's document has, which describe its content.
const CONTENT_FIELDS: [&str; 3] = ["length", "chunkSize", "uploadDate"];

/// An upload, whose content is stored in chunks before it is a file.
#[derive(Clone, Debug)]
pub(crate) struct Upload {
    /// What its chunks are filed under. It is also the file's id, unless the uploader names another.
    pub id: ObjectId,
    pub length: u64,
    /// As its first bytes show it.
    pub content_type: &'static str,
    pub date: DateTime,
}

impl Upload {
    /// One of which nothing has arrived yet.
    pub fn announced() -> Self {
        Self {
            id: ObjectId::new(),
            length: 0,
            content_type: "application/octet-stream",
            date: DateTime::now(),
        }
    }
}

/// Reads a file's content.
#[derive(Debug)]
pub(crate) struct ReadFile {
    pub ns: Namespace,
    pub id: Bson,
    pub filter: Document,
    /// Where an agent goes on in a text.
    pub cursor: Option<String>,
}

/// A file's metadata out of the `metadata` or `properties` that a JSON body may wrap it in. What a GET gives can be
/// sent back, since its other fields, which describe the content or are a driver's own, are dropped.
pub(crate) fn unwrapped(body: &Document) -> Result<Option<Document>> {
    let wrapper = [METADATA, "properties"].into_iter().find(|key| body.get_document(key).is_ok());
    let is_of_file = |key: &str| {
        Some(key) == wrapper || ["_id", "filename", "md5"].contains(&key) || CONTENT_FIELDS.contains(&key)
    };
    let is_whole_file = CONTENT_FIELDS.iter().all(|key| body.contains_key(key));
    let is_only_wrapped = wrapper.is_some() && body.keys().all(|key| is_of_file(key));
    if !is_whole_file && !is_only_wrapped {
        return Ok(None);
    }
    let mut metadata = wrapper.and_then(|key| body.get_document(key).ok()).cloned().unwrap_or_default();
    if body.get("filename").zip(metadata.get("filename")).is_some_and(|(outer, inner)| outer != inner) {
        return Err(Error::invalid("`filename` and `metadata.filename` differ")
            .with_hint("Give the file's name in both, or in only one."));
    }
    for key in ["_id", "filename"] {
        if let Some(value) = body.get(key) {
            metadata.entry(key).or_insert_with(|| value.clone());
        }
    }
    Ok(Some(metadata))
}
