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

/// What MongoDB is asked for one page.
pub(super) struct PageQuery<'a> {
    pub filter: Document,
    pub sort: Document,
    skip: u64,
    limit: u32,
    shape: Shape<'a>,
    /// Set where the page comes with a cursor.
    keyset: Option<Keyset>,
    /// Whether rows follow those that `filter` matches.
    is_cut_short: bool,
}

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
        let filter = all_of([by_id(id), find.filter.clone()]);
        let hashes_content = job.profile.results.versions
            && job.snapshot.collection(&find.ns).is_some_and(|known| !known.stores_etags(&self.settings));
        // Before the part that `keys` asks for, so that the version is never newer than what is sent.
        let whole = if hashes_content && shape.fetched.is_some() {
            collection.find_one(filter.clone()).max_time(job.time_left()?).await?
        } else {
            None
        };
        let found = collection
            .find_one(filter)
            .max_time(job.time_left()?)
            .optional(shape.fetched.clone(), |read, keys| read.projection(keys))
            .await?;
        let document = found.ok_or_else(|| Error::not_found("No document has this id"))?;
        let (mut rows, mut hints) = (Rows::new(job), Vec::new());
        let related = self.related(job, &[&document], &bound.expansions, &mut hints).await?;
        if !shape.push(&mut rows, &document, &related, 0)? {
            return Err(rows.overflow(USE_KEYS));
        }
        let version = if hashes_content {
            Some(super::version::of_content(whole.as_ref().unwrap_or(&document), &bound.mask)?)
        } else {
            document.get_object_id(ETAG).ok().map(|etag| etag.to_hex())
        };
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

    pub(super) async fn page_query<'a>(
        &self,
        job: &Job<'_>,
        bound: &'a BoundFind,
        listing: &Listing,
    ) -> Result<PageQuery<'a>> {
        let find = &bound.find;
        let start = self.position(job, listing.cursor.as_deref(), listing.page.skip())?;
        let skip = start.skip;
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
        Ok(PageQuery { filter: all_of(conditions), sort, skip, limit, shape, keyset, is_cut_short })
    }

    async fn read_page(&self, job: &Job<'_>, bound: &BoundFind, listing: &Listing) -> Result<Data> {
        let PageQuery { filter, sort, skip, limit, shape, mut keyset, is_cut_short } =
            self.page_query(job, bound, listing).await?;
        let (size, continues) = (listing.page.size as usize, keyset.is_some());
        let collection = self.collection::<RawDocumentBuf>(&bound.find.ns, &bound.find.concerns);
        let mut read = collection
            .find(filter)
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
