//! Learns a collection's fields and indexes from what one caller may read, and remembers them for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bson::{Document, doc};
use tokio::sync::OnceCell;

use super::Engine;
use crate::access::acl::Readable;
use crate::base::document::Mask;
use crate::base::error::{Error, ErrorCode, Result};
use crate::model::metadata::Collection;
use crate::model::schema::Fields;
use crate::request::budget::Budget;

const NEWEST: u32 = 150;
const OLDEST: u32 = 50;
/// How many to read where those are too large, or too slow to find.
const FEWEST: u32 = 3;
const TIME_LIMIT: Duration = Duration::from_millis(1400);
/// In fields, over all samples.
const CAPACITY: u64 = 100_000;

/// What some documents of a collection look like.
#[derive(Debug, Default)]
pub(crate) struct Sample {
    pub fields: Fields,
    /// The `keys`, and `unique`, of each index whose keys the caller may read.
    pub indexes: Vec<Document>,
    is_outdated: AtomicBool,
}

impl Sample {
    /// Has the next caller take a new one.
    pub fn expire(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    generation: u64,
    scope: (Vec<u8>, Mask),
}

/// Callers who ask at once wait for one sample.
type Slot = Arc<OnceCell<(Result<Arc<Sample>>, Instant)>>;

pub(super) struct Samples(moka::sync::Cache<Key, Slot>);

impl Samples {
    pub fn new() -> Self {
        let weight = |_: &Key, slot: &Slot| {
            slot.get()
                .and_then(|(sample, _)| sample.as_ref().ok())
                .map_or(0, |sample| sample.fields.iter().count() as u32)
                + 10
        };
        Self(
            moka::sync::Cache::builder()
                .max_capacity(CAPACITY)
                .weigher(weight)
                .time_to_idle(Duration::from_secs(600))
                .build(),
        )
    }
}

/// An empty collection is cheap to sample and about to change, and a failure may pass.
fn lifetime(sample: &Result<Arc<Sample>>) -> Duration {
    match sample {
        Ok(sample) if sample.is_outdated.load(Ordering::Relaxed) => Duration::ZERO,
        Ok(sample) if !sample.fields.is_empty() => Duration::from_secs(60),
        Err(error) if error.code() != ErrorCode::Unavailable => Duration::from_secs(60),
        _ => Duration::ZERO,
    }
}

impl Engine {
    /// The sample of `collection` for callers who may read the same rows and fields.
    pub async fn sample(
        self: &Arc<Self>,
        collection: &Collection,
        readable: &Readable,
    ) -> Result<Arc<Sample>> {
        let key = Key { generation: collection.generation, scope: readable.cache_key()? };
        let mut slot = self.samples.0.get_with_by_ref(&key, Slot::default);
        match slot.get() {
            Some((sample, taken)) if taken.elapsed() < lifetime(sample) => return sample.clone(),
            Some(_) => {
                slot = Slot::default();
                self.samples.0.insert(key.clone(), slot.clone());
            }
            None => {}
        }
        let (engine, readable) = (self.clone(), readable.clone());
        let filled = crate::store::cluster::promptly(async move {
            let take = async || (engine.take_sample(&readable).await.map(Arc::new), Instant::now());
            let sample = slot.get_or_init(take).await.0.clone();
            // Weighed again, now that it has its fields.
            engine.samples.0.insert(key, slot);
            Ok(sample)
        });
        filled.await?
    }

    async fn sample_documents(&self, readable: &Readable) -> Result<Vec<Document>> {
        let read = async |ends: &[_]| {
            let budget = Budget::new(TIME_LIMIT, self.settings.limits.max_response_bytes);
            self.lookup(ends, (NEWEST + OLDEST) as usize, &budget).await
        };
        match read(&[readable.ends(NEWEST, true), readable.ends(OLDEST, false)]).await {
            Ok(mut found) => {
                let (oldest, mut documents) =
                    (found.pop().unwrap_or_default(), found.pop().unwrap_or_default());
                if documents.len() == NEWEST as usize {
                    documents.extend(oldest);
                }
                Ok(documents)
            }
            Err(error) if error.code() == ErrorCode::Unavailable => Err(error),
            Err(_) => Ok(read(&[readable.ends(FEWEST, false)]).await?.concat()),
        }
    }

    async fn take_sample(&self, readable: &Readable) -> Result<Sample> {
        let documents = self.sample_documents(readable).await?;
        let indexes = self.index_specifications(readable.namespace()).await.or_else(|error: Error| {
            match error.code() {
                ErrorCode::Unavailable => Err(error),
                // A view has none, and a MongoDB user may be unable to list them.
                _ => Ok(Vec::new()),
            }
        })?;
        Ok(Sample {
            fields: Fields::from_documents(&documents),
            indexes: indexes.iter().filter_map(|index| visible_index(index, readable.mask())).collect(),
            is_outdated: AtomicBool::new(false),
        })
    }
}

fn visible_index(index: &Document, mask: &Mask) -> Option<Document> {
    let mut keys = index.get_document("key").ok()?.clone();
    if keys.remove("_fts").and(keys.remove("_ftsx")).is_some() {
        keys.extend(index.get_document("weights").ok()?.keys().map(|field| (field.clone(), "text".into())));
    }
    if !keys.keys().all(|field| mask.shows(field)) {
        return None;
    }
    let mut shown = doc! { "keys": keys };
    if index.get_bool("unique").is_ok_and(|unique| unique) {
        shown.insert("unique", true);
    }
    Some(shown)
}
