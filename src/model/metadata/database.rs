//! A database's metadata, and what it shares with a collection's.

use std::fmt;

use bson::Document;

use crate::base::namespace::{Namespace, PROPERTIES};
use crate::config::settings::{EtagPolicy, Settings};
use crate::model::block::{BlockKind, McpBlock};
use crate::model::escape::metadata_from_stored;
use crate::model::problem::{Problems, Reader};

/// What a metadata document describes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Database(String),
    Collection(Namespace),
}

impl Owner {
    /// The owner of the document with this `_id` in the `_properties` of `db`.
    pub fn of_properties(db: &str, id: &str) -> Option<Self> {
        match id.strip_prefix(PROPERTIES)? {
            "" => Some(Self::Database(db.to_owned())),
            rest => Some(Self::Collection(Namespace::new(db, rest.strip_prefix('.')?))),
        }
    }

    pub fn db(&self) -> &str {
        match self {
            Self::Database(db) | Self::Collection(Namespace { db, .. }) => db,
        }
    }

    /// The collection that holds its metadata document.
    pub fn properties(&self) -> Namespace {
        Namespace::new(self.db(), PROPERTIES)
    }

    /// The `_id` of its metadata document.
    pub fn properties_id(&self) -> String {
        match self {
            Self::Database(_) => PROPERTIES.to_owned(),
            Self::Collection(ns) => format!("{PROPERTIES}.{}", ns.coll),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Database(db) => write!(f, "database `{db}`"),
            Self::Collection(ns) => write!(f, "collection `{ns}`"),
        }
    }
}

pub(super) fn read_etag_policy(metadata: &mut Reader<'_, '_>, key: &str) -> Option<EtagPolicy> {
    let name = |policy| match policy {
        EtagPolicy::Required => "REQUIRED",
        EtagPolicy::RequiredForDelete => "REQUIRED_FOR_DELETE",
        EtagPolicy::Optional => "OPTIONAL",
    };
    metadata.choice(key, &[EtagPolicy::Required, EtagPolicy::RequiredForDelete, EtagPolicy::Optional], name)
}

/// A database's compiled metadata document.
#[derive(Debug)]
pub(crate) struct DatabaseMetadata {
    pub stored: Document,
    /// Its block, if that is valid and enabled.
    pub mcp: Option<McpBlock>,
    pub etag_policy: Option<EtagPolicy>,
    pub document_etag_policy: Option<EtagPolicy>,
    pub problems: Problems,
}

impl DatabaseMetadata {
    pub fn compile(stored: Document, settings: &Settings) -> Self {
        let (metadata, mut problems) = (metadata_from_stored(stored.clone()), Problems::default());
        let reader = &mut Reader::new(&metadata, &mut problems);
        Self {
            stored,
            mcp: McpBlock::read(reader, BlockKind::Database, settings).filter(|block| block.enabled),
            etag_policy: read_etag_policy(reader, "etagPolicy"),
            document_etag_policy: read_etag_policy(reader, "etagDocPolicy"),
            problems,
        }
    }
}
