//! A database's metadata, and what it shares with a collection's.

use std::fmt;

use bson::Document;
use serde::{Deserialize, Serialize};

use crate::base::namespace::{Namespace, PROPERTIES};
use crate::config::settings::Settings;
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

/// When a write must carry `If-Match`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum EtagPolicy {
    Required,
    RequiredForDelete,
    Optional,
}

impl EtagPolicy {
    pub fn demands(self, deleting: bool) -> bool {
        self == Self::Required || (self == Self::RequiredForDelete && deleting)
    }

    pub(super) fn read(metadata: &mut Reader<'_, '_>, key: &str) -> Option<Self> {
        metadata.choice(
            key,
            &[Self::Required, Self::RequiredForDelete, Self::Optional],
            |policy| match policy {
                Self::Required => "REQUIRED",
                Self::RequiredForDelete => "REQUIRED_FOR_DELETE",
                Self::Optional => "OPTIONAL",
            },
        )
    }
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
            etag_policy: EtagPolicy::read(reader, "etagPolicy"),
            document_etag_policy: EtagPolicy::read(reader, "etagDocPolicy"),
            problems,
        }
    }
}
