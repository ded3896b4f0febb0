//! Notes that agents leave on a collection. One document holds a collection's latest.

use std::sync::Arc;

use bson::{DateTime, Document, doc};
use serde::Deserialize;

use crate::base::namespace::Namespace;

const KEPT: i32 = 5;

/// One note.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Note {
    pub author: String,
    pub at: DateTime,
    pub text: String,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(rename = "_id")]
    ns: Namespace,
    notes: Vec<Note>,
}

impl Note {
    pub const MAX_BYTES: usize = 400;

    pub fn read_all(stored: Document) -> Option<(Namespace, Arc<[Self]>)> {
        bson::deserialize_from_document(stored).ok().map(|Stored { ns, notes }| (ns, notes.into()))
    }

    /// The update that adds a note and drops the oldest.
    pub fn addition(author: &str, text: &str) -> Document {
        doc! { "$push": { "notes": { "$each": [{ "author": author, "at": DateTime::now(), "text": text }], "$slice": -KEPT } } }
    }
}
