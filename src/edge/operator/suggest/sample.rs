//! A bounded sample of a collection's documents.

use std::time::Duration;

use bson::{Bson, Document, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::Client;

use crate::base::error::Result;
use crate::base::namespace::Namespace;
use crate::model::schema::{Fields, values_at};

const MAX_BYTES: usize = 32 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);

/// Documents, and the fields seen in them.
pub(super) struct Sample {
    pub documents: Vec<Document>,
    pub fields: Fields,
    /// Whether these are all of the collection's documents.
    pub complete: bool,
}

impl Sample {
    /// Takes up to `size` documents at random.
    pub async fn take(client: &Client, ns: &Namespace, size: u32) -> Result<Self> {
        let stages = [doc! { "$sample": { "size": i64::from(size) } }];
        let collection = ns.on::<Document>(client);
        let mut cursor =
            collection.aggregate(stages).max_time(MAX_TIME).with_type::<RawDocumentBuf>().await?;
        let (mut documents, mut bytes) = (Vec::new(), 0);
        while bytes < MAX_BYTES
            && let Some(raw) = cursor.try_next().await?
        {
            bytes += raw.as_bytes().len();
            documents.push(Document::try_from(raw)?);
        }
        // The same documents give the same draft, in whatever order they were drawn.
        documents.sort_by_cached_key(|document| document.get("_id").map(Bson::to_string));
        let complete = bytes < MAX_BYTES && documents.len() < size as usize;
        Ok(Self { fields: Fields::from_documents(&documents), documents, complete })
    }

    /// Every value at a listed path, through arrays and the keys of maps. Nulls are left out.
    pub fn values(&self, path: &str) -> Vec<&Bson> {
        values_at(&self.documents, path)
    }
}
