//! Finds and counts.

use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::action::Action;
use mongodb::options::Hint;
use mongodb::raw_batch_cursor::RawBatch;

use super::keyset::Keyset;
use super::shape::Shape;
use super::{Engine, Job, Rows};
use crate::access::acl::{Authorized, BoundFind};
use crate::base::document::{ETAG, all_of, by_id};
use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;
use crate::request::operation::{Concerns, Count, Counting, Listing, Selection};
use crate::request::outcome::Data;

const USE_KEYS: &str = "Ask for fewer fields with `keys`.";

impl Engine {
    pub async fn find(&self, job: &Job<'_>, bound: &Authorized<BoundFind>) -> Result<Data> {
        match &bound.find.selection {
            Selection::One(id) => self.find_one(job, bound, id).await,
            Selection::Many(listing) => self.find_many(job, bound, listing).await,
        }
    }

    pub async fn count(&self, job: &Job<'_>, count: &Authorized<Count>) -> Result<Data> {
        let Count { ns, filter, counting, hint, concerns } = &**count;
        let (size, counting) = self.total(job, ns, concerns, filter.clone(), hint.clone(), *counting).await?;
        Ok(Data { counting: Some(counting), ..Data::size(size) })
    }

    async fn total(
        &self,
        job: &Job<'_>,
        ns: &Namespace,
        concerns: &Concerns,
        filter: Document,
        hint: Option<Hint>,
        counting: Counting,
    ) -> Result<(u64, Counting)> {
        let collection = self.collection::<Document>(ns, concerns);
        if counting == Counting::Estimated && filter.is_empty() {
            return Ok((collection.estimated_document_count().max_time(job.time_left()?).await?, counting));
        }
        let count = collection
            .count_documents(filter)
            .max_time(job.time_left()?)
            .optional(hint, |count, hint| count.hint(hint));
        Ok((count.await?, Counting::Exact))
    }

    async fn find_one(&self, job: &Job<'_>, bound: &BoundFind, id: &Bson) -> Result<Data> {
        let (find, shape) = (&bound.find, Shape::new(self, bound, [ETAG].into_iter()));
        let collection = self.collection::<RawDocumentBuf>(&find.ns, &find.concerns);
        let found = collection
            .find_one(all_of([by_id(id), find.filter.clone()]))
            .max_time(job.time_left()?)
            .optional(shape.fetched.clone(), |read, keys| read.projection(keys))
            .await?;
        let document = found.ok_or_else(|| Error::not_found("No document has this id"))?;
        let (mut rows, mut hints) = (Rows::new(job), Vec::new());
        let related = self.related(job, &[&document], &bound.expansions, &mut hints).await?;
        if !shape.push(&mut rows, &document, &related, 0)? {
            return Err(rows.overflow(USE_KEYS));
        }
        let version = document.get_object_id(ETAG).ok().map(|etag| etag.to_hex());
        Ok(Data { version, hints, ..rows.finish_one() })
    }

    async fn find_many(&self, job: &Job<'_>, bound: &BoundFind, listing: &Listing) -> Result<Data> {
        let find = &bound.find;
        let total = match listing.counting {
            Some(counting) => Some(
                self.total(
                    job,
                    &find.ns,
                    &find.concerns,
                    find.filter.clone(),
                    listing.hint.clone(),
                    counting,
                )
                .await?,
            ),
            None => None,
        };
        let page = if listing.page.size == 0 {
            Data::default()
        } else {
            self.read_page(job, bound, listing).await?
        };
        Ok(Data {
            total: total.map(|(total, _)| total),
            counting: total.map(|(_, counting)| counting),
            ..page
        })
    }

    async fn read_page(&self, job: &Job<'_>, bound: &BoundFind, listing: &Listing) -> Result<Data> {
        let find = &bound.find;
        let start = self.position(job, listing.cursor.as_deref(), listing.page.skip())?;
        let (skip, size) = (start.skip, listing.page.size as usize);
        let mut sort = listing.sort.clone().unwrap_or_else(|| usual_order(&find.filter));
        let continues = job.profile.pages.always_continues || listing.cursor.is_some();
        let mut keyset = if continues { Some(Keyset::new(&mut sort, start)) } else { None };
        let shape = Shape::new(self, bound, keyset.iter().flat_map(Keyset::fields));
        if shape.is_computed
            && let Some(keyset) = &mut keyset
        {
            keyset.count_rows_instead();
        }

        // One row more than the page tells whether another follows.
        let limit = listing.page.size.saturating_add(continues.into());
        let collection = self.collection::<RawDocumentBuf>(&find.ns, &find.concerns);
        let mut conditions = vec![find.filter.clone()];
        conditions.extend(keyset.as_ref().map(Keyset::filter));
        let mut is_cut_short = false;
        if let Some(keyset) = &keyset
            && listing.hint.is_none()
            && listing.sort.is_some()
            && let Some(window) =
                Box::pin(self.page_window(job, find, keyset, skip + u64::from(limit))).await?
        {
            conditions.push(window.filter);
            for field in &window.constant_fields {
                sort.remove(field);
            }
            is_cut_short = window.has_more;
        }
        let mut read = collection
            .find(all_of(conditions))
            .limit(limit.into())
            .batch_size(limit.saturating_add(1))
            .max_time(job.time_left()?)
            .optional(shape.fetched.clone(), |read, keys| read.projection(keys))
            .optional(listing.hint.clone(), |read, hint| read.hint(hint));
        if !sort.is_empty() {
            read = read.sort(sort);
        }
        if skip > 0 {
            read = read.skip(skip);
        }
        let mut batches = read.batch().await?;

        let (mut rows, mut hints, mut more) = (Rows::laid_out(job, listing.layout), Vec::new(), false);
        while !more && let Some(batch) = batches.try_next().await? {
            let mut documents = documents_of(&batch)?;
            more = documents.len() > size - rows.count();
            documents.truncate(size - rows.count());
            let related = self.related(job, &documents, &bound.expansions, &mut hints).await?;
            let added =
                (0..documents.len()).map(|parent| related.size(parent)).fold(0, usize::saturating_add);
            // A page that cannot be cut short is refused before it is built.
            if !continues && added > rows.room() {
                return Err(rows.too_large("The result", USE_KEYS));
            }
            rows.expect(batch.as_raw_document().as_bytes().len().saturating_add(added));
            for (position, document) in documents.into_iter().enumerate() {
                if !shape.push(&mut rows, document, &related, position)? {
                    if rows.count() == 0 || !continues {
                        return Err(rows.overflow(USE_KEYS));
                    }
                    more = true;
                    break;
                }
                if let Some(keyset) = &mut keyset {
                    keyset.observe(document);
                }
            }
        }
        let next_cursor = match keyset {
            // Rows that were deleted since the window was found must not make a page look like the last.
            Some(keyset) if more || is_cut_short => Some(self.cursor(job, &keyset.next(rows.count()))?),
            _ => None,
        };
        Ok(Data { next_cursor, hints, ..rows.finish() })
    }
}

/// Newest first. A lookup by id needs no order, and without one MongoDB skips its query planner.
pub(super) fn usual_order(filter: &Document) -> Document {
    match filter.get("_id") {
        Some(Bson::ObjectId(_) | Bson::String(_) | Bson::Int32(_) | Bson::Int64(_)) => Document::new(),
        _ => doc! { "_id": -1 },
    }
}

pub(super) fn documents_of(batch: &RawBatch) -> Result<Vec<&RawDocument>> {
    let document = |item: bson::error::Result<_>| {
        bson::RawBsonRef::as_document(item?)
            .ok_or_else(|| Error::internal("a batch holds a value that is no document"))
    };
    batch.doc_slices()?.into_iter().map(document).collect()
}
