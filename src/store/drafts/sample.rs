//! A bounded sample of a collection's documents.

use std::time::Duration;

use bson::{Bson, Document, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::action::Find;
use mongodb::{Client, Collection, Cursor};

use crate::base::document::{Excerpts, path};
use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;
use crate::base::vector::Embedding;
use crate::model::schema::{Fields, values_at};
use crate::store::server_error::is_refusal;

const MAX_BYTES: usize = 32 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
/// For a sample that a caller waits for: the documents and bytes from each end, and the time for each.
const END_DOCUMENTS: usize = 500;
const END_BYTES: usize = 4 << 20;
const OLDEST_TIME: Duration = Duration::from_secs(8);
const NEWEST_TIME: Duration = Duration::from_secs(1);
const VECTORS_TRIED: usize = 20;
const MAX_VECTOR_FIELDS: usize = 4;

/// Documents, and the fields seen in them.
pub(crate) struct Sample {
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
        let cursor = collection.aggregate(stages).max_time(MAX_TIME).with_type::<RawDocumentBuf>().await?;
        let (mut documents, complete) = read(cursor, size as usize, MAX_BYTES).await?;
        // The same documents give the same draft, in whatever order they were drawn.
        documents.sort_by_cached_key(|document| document.get("_id").map(Bson::to_string));
        Ok(Self { fields: Fields::from_documents(&documents), documents, complete })
    }

    /// Takes the oldest and the newest documents, which needs no scan.
    pub async fn of_ends(client: &Client, ns: &Namespace) -> Result<Self> {
        let collection = ns.on::<RawDocumentBuf>(client);
        // Both ends are read at once. An unneeded read runs to its end, since aborting it can leave a cursor open.
        let newest = tokio::spawn(read_newest(collection.clone()));
        let oldest = first_of(&collection).max_time(OLDEST_TIME).await?;
        let (mut documents, complete) = read(oldest, END_DOCUMENTS, END_BYTES).await?;
        if !complete {
            documents.extend(newest.await.map_err(Error::internal)??);
        }
        Ok(Self { fields: Fields::from_documents(&documents), documents, complete })
    }

    /// The first few paths at which most values look like embeddings.
    pub fn vector_fields(&self) -> Vec<String> {
        let holds_vectors = |at: &&str| {
            let values = self.documents.iter().filter_map(|document| path::get(document, at));
            let is_filled = |value: &&Bson| {
                **value != Bson::Null && value.as_array().is_none_or(|items| !items.is_empty())
            };
            let likely: Vec<bool> =
                values.filter(is_filled).take(VECTORS_TRIED).map(Embedding::is_likely).collect();
            2 * likely.iter().filter(|is_likely| **is_likely).count() > likely.len()
        };
        let paths = self.fields.iter().map(|(at, _)| at).filter(|at| path::is_plain(at));
        paths.filter(holds_vectors).take(MAX_VECTOR_FIELDS).map(str::to_owned).collect()
    }

    /// Every value at a listed path, through arrays and the keys of maps. Nulls are left out.
    pub fn values(&self, path: &str) -> Vec<&Bson> {
        values_at(&self.documents, path)
    }
}

fn first_of(collection: &Collection<RawDocumentBuf>) -> Find<'_, RawDocumentBuf> {
    collection.find(doc! {}).limit(END_DOCUMENTS as i64).batch_size(100)
}

async fn read_newest(collection: Collection<RawDocumentBuf>) -> Result<Vec<Document>> {
    match first_of(&collection).sort(doc! { "_id": -1 }).max_time(NEWEST_TIME).await {
        Ok(newest) => Ok(read(newest, END_DOCUMENTS, END_BYTES).await?.0),
        // A view or a time series may have no index to find them by.
        Err(error) if is_refusal(&error) => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}

/// The documents of `cursor`, up to about `max_bytes`, and whether it ended before `size` of them.
async fn read(
    mut cursor: Cursor<RawDocumentBuf>,
    size: usize,
    max_bytes: usize,
) -> Result<(Vec<Document>, bool)> {
    let (mut documents, mut bytes, mut count) = (Vec::new(), 0, 0);
    let mut excerpts = Excerpts::new();
    while bytes < max_bytes
        && !excerpts.is_full()
        && let Some(raw) = cursor.try_next().await?
    {
        (bytes, count) = (bytes + raw.as_bytes().len(), count + 1);
        // One document that cannot be decoded says nothing about the others.
        documents.extend(excerpts.of(&raw).ok());
    }
    Ok((documents, bytes < max_bytes && !excerpts.is_full() && count < size))
}
