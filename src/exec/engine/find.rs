//! Finds and counts.

use std::borrow::Cow;

use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::action::Action;
use mongodb::options::Hint;
use mongodb::raw_batch_cursor::RawBatch;

use super::checks::Special;
use super::expand::Related;
use super::keyset::Keyset;
use super::{Engine, Job, Rows};
use crate::access::acl::{Authorized, BoundFind};
use crate::base::document::{ETAG, Mask, Projection, Visibility, all_of, by_id, path};
use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;
use crate::model::escape::unescape;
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
        let mut read = collection
            .find(all_of([find.filter.clone()].into_iter().chain(keyset.as_ref().map(Keyset::filter))))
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

        let (mut rows, mut hints, mut more) = (Rows::new(job), Vec::new(), false);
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
            Some(keyset) if more => Some(self.cursor(job, &keyset.next(rows.count()))?),
            _ => None,
        };
        Ok(Data { next_cursor, hints, ..rows.finish() })
    }
}

/// Newest first. A lookup by id needs no order, and without one MongoDB skips its query planner.
fn usual_order(filter: &Document) -> Document {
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

/// Turns a stored document into the one that the caller gets.
struct Shape<'a> {
    /// The projection for MongoDB: `keys`, widened by the fields that the engine itself needs.
    fetched: Option<Document>,
    /// Takes those fields out again.
    narrowing: Option<Projection>,
    /// `keys` has expressions, so fields may not come back as they are stored.
    is_computed: bool,
    is_escaped: bool,
    mask: &'a Mask,
}

impl<'a> Shape<'a> {
    fn new<'n>(engine: &Engine, bound: &'a BoundFind, needed: impl Iterator<Item = &'n str>) -> Self
    where
        'a: 'n,
    {
        let BoundFind { find, mask, expansions } = bound;
        let is_escaped = Special::of(&find.ns, &engine.settings).is_some_and(Special::is_escaped);
        let fetched = if find.keys.is_empty() { None } else { Some(find.keys.clone()) };
        let mut shape = Self { is_computed: fetched.is_some(), fetched, narrowing: None, is_escaped, mask };
        let Some(wanted) = plain_projection(&find.keys) else { return shape };
        shape.is_computed = false;
        let needed = needed.chain(expansions.iter().map(|expansion| expansion.relation.local_field()));
        let missing: Vec<&str> =
            needed.filter(|field| wanted.visibility(field) != Visibility::Whole).map(path::root).collect();
        if !missing.is_empty() {
            let mut paths = wanted.paths().to_vec();
            if wanted.keeps() {
                paths.extend(missing.into_iter().map(str::to_owned))
            } else {
                paths.retain(|dropped| !missing.contains(&path::root(dropped)))
            }
            let flags = Projection::new(wanted.keeps(), paths).to_flags("");
            shape.fetched = if flags.is_empty() { None } else { Some(flags) };
            shape.narrowing = Some(wanted);
        }
        shape
    }

    /// Adds the parent at `position` to `rows`, if it fits.
    fn push(
        &self,
        rows: &mut Rows,
        stored: &RawDocument,
        related: &Related<'_>,
        position: usize,
    ) -> Result<bool> {
        if related.size(position) > rows.room() {
            return Ok(false);
        }
        let mut document = self.mask.apply(stored)?.map_or(Cow::Borrowed(stored), Cow::Owned);
        if let Some(narrowing) = &self.narrowing {
            document = Cow::Owned(narrowing.apply(&document)?);
        }
        document = related.attach(position, document)?;
        if self.is_escaped {
            document = Cow::Owned(RawDocumentBuf::try_from(&unescape(Document::try_from(&*document)?))?);
        }
        rows.push(&document)
    }
}

/// What `keys` leaves of a document, if it only keeps or drops fields. MongoDB keeps `_id` unless told not to.
fn plain_projection(keys: &Document) -> Option<Projection> {
    if keys.is_empty() {
        return None;
    }
    let mut others = keys.clone();
    let keeps_id = others.remove("_id").map(|flag| Projection::flag(&flag)).unwrap_or(Some(true))?;
    let named =
        if others.is_empty() { Projection::new(keeps_id, Vec::new()) } else { Projection::parse(&others)? };
    let mut paths = named.paths().to_vec();
    if named.keeps() == keeps_id {
        paths.push("_id".into());
    }
    Some(Projection::new(named.keeps(), paths))
}
