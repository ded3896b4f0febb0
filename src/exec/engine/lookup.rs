//! Runs many small reads in few commands.

use std::time::Instant;

use bson::{Document, RawDocument, doc};
use futures::TryStreamExt;
use indexmap::IndexMap;

use super::find::documents_of;
use super::job::time_until;
use super::{Engine, Session};
use crate::access::acl::Authorized;
use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;
use crate::request::operation::Lookup;

/// Well under MongoDB's limit of 1,000 stages.
const LOOKUPS_PER_COMMAND: usize = 200;

impl Engine {
    /// The documents of each lookup. Those on one collection are chained with `$unionWith`, so each keeps its own
    /// index, order and limit. Fails past `max_documents` in all.
    pub async fn lookup(
        &self,
        lookups: &[Authorized<Lookup>],
        max_documents: usize,
        deadline: Instant,
    ) -> Result<Vec<Vec<Document>>> {
        let mut by_collection: IndexMap<&Namespace, Vec<(usize, &Lookup)>> = IndexMap::new();
        for (index, lookup) in lookups.iter().enumerate() {
            by_collection.entry(&lookup.ns).or_default().push((index, lookup));
        }
        let mut results = vec![Vec::new(); lookups.len()];
        let mut allowance = self.allowance(max_documents);
        for (ns, lookups) in by_collection {
            for chunk in lookups.chunks(LOOKUPS_PER_COMMAND) {
                let collection = ns.on::<Document>(&self.cluster.client);
                let allow_disk_use = chunk.iter().any(|(_, lookup)| lookup.allow_disk_use);
                let run = collection
                    .aggregate(chain(ns, chunk))
                    .allow_disk_use(allow_disk_use)
                    .batch_size(5000)
                    .max_time(time_until(deadline)?);
                let mut batches = run.batch().await?;
                while let Some(batch) = batches.try_next().await? {
                    for tagged in documents_of(&batch)? {
                        let found = allowance.take(tagged.get_document("found")?)?;
                        let index = usize::try_from(tagged.get_i64("index")?).map_err(Error::internal)?;
                        results
                            .get_mut(index)
                            .ok_or_else(|| Error::internal("a lookup has a wrong tag"))?
                            .push(found);
                    }
                }
            }
        }
        Ok(results)
    }

    /// One lookup, inside a transaction.
    pub async fn lookup_in(
        &self,
        session: &Session,
        lookup: &Authorized<Lookup>,
        max_documents: usize,
        deadline: Instant,
    ) -> Result<Vec<Document>> {
        let Lookup { ns, stages, .. } = &**lookup;
        let (session, collection) = (&mut *session.lock().await, ns.on::<Document>(&self.cluster.client));
        let mut cursor = collection
            .aggregate(stages.clone())
            .max_time(time_until(deadline)?)
            .session(&mut *session)
            .await?;
        let (mut found, mut allowance) = (Vec::new(), self.allowance(max_documents));
        while cursor.advance(session).await? {
            found.push(allowance.take(cursor.current())?);
        }
        Ok(found)
    }

    fn allowance(&self, documents: usize) -> Allowance {
        Allowance { limit: documents, documents, bytes: self.settings.limits.max_response_bytes }
    }
}

/// How much more may be read into memory.
struct Allowance {
    limit: usize,
    documents: usize,
    bytes: usize,
}

impl Allowance {
    fn take(&mut self, document: &RawDocument) -> Result<Document> {
        let left = self.documents.checked_sub(1).zip(self.bytes.checked_sub(document.as_bytes().len()));
        (self.documents, self.bytes) = left.ok_or_else(|| {
            Error::limit(format!(
                "This would read more than {} documents, or more than limits.max_response_bytes",
                self.limit
            ))
            .with_hint("Ask for fewer documents, or for fewer related ones.")
        })?;
        Ok(document.try_into()?)
    }
}

fn chain(ns: &Namespace, lookups: &[(usize, &Lookup)]) -> Vec<Document> {
    let mut pipelines = lookups.iter().map(|(index, lookup)| {
        let tag = doc! { "index": { "$literal": *index as i64 }, "found": "$$ROOT" };
        lookup.stages.iter().cloned().chain([doc! { "$replaceRoot": { "newRoot": tag } }]).collect::<Vec<_>>()
    });
    let mut stages = pipelines.next().unwrap_or_default();
    stages
        .extend(pipelines.map(|pipeline| doc! { "$unionWith": { "coll": &ns.coll, "pipeline": pipeline } }));
    stages
}
