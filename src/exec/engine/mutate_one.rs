//! The MongoDB commands behind a write of one document.

use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use mongodb::ClientSession;
use mongodb::options::{ReturnDocument, UpdateModifications};

use super::keyset::key_of;
use super::page_window::keys_of;
use super::safeguards::id_of;
use super::version;
use super::write::CheckedWrite;
use crate::base::document::{ETAG, all_of, by_id, etag_at, path};
use crate::base::error::{Error, ErrorCase, Result};
use crate::base::lossy;
use crate::request::operation::{Modification, Precondition, WriteMode};
use crate::request::outcome::Written;
use crate::store::server_error::{ServerCode, refusal};

/// What becomes of the document.
#[derive(Clone, Copy)]
enum Change<'a> {
    Replace(&'a Document),
    Modify(&'a Modification),
    Delete,
}

/// The filter of one attempt, and what it means if that matches nothing.
struct Target {
    filter: Document,
    on_miss: Miss,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Miss {
    Absent,
    Insert,
    /// The version that met the precondition is gone.
    Stale,
    /// The shard key that was read may have changed since.
    Retry,
}

fn absent() -> Error {
    Error::not_found("No document has this id").in_case(ErrorCase::NothingToChange)
}

impl CheckedWrite<'_> {
    pub async fn store_one(
        &self,
        session: &mut ClientSession,
        document: &Document,
        mode: WriteMode,
    ) -> Result<Written> {
        let id = document.get("_id").unwrap_or(&Bson::Null);
        let existed = if mode == WriteMode::Insert {
            let collection = self.collection::<Document>();
            collection.insert_one(document).session(session).await.map_err(|error| self.refused(error))?;
            false
        } else {
            self.change_one(session, id, Change::Replace(document), mode).await?.is_some()
        };
        let stored = if self.etag.is_none() { Some(RawDocumentBuf::try_from(document)?) } else { None };
        self.written(id, existed, stored.as_deref())
    }

    pub async fn update_one(
        &self,
        session: &mut ClientSession,
        id: &Bson,
        modification: &Modification,
        mode: WriteMode,
    ) -> Result<Written> {
        let found = self.change_one(session, id, Change::Modify(modification), mode).await?;
        self.check_stored(session, by_id(id)).await?;
        self.written(id, found.is_some(), found.as_deref().filter(|_| self.needs_result(mode)))
    }

    pub async fn delete_one(&self, session: &mut ClientSession, id: &Bson) -> Result<Written> {
        let id = match self.change_one(session, id, Change::Delete, WriteMode::Update).await? {
            // Under a collation, `id` may be another spelling than the one that the file's chunks have.
            Some(file) if self.is_on_bucket() => id_of(&file)?,
            _ => id.clone(),
        };
        Ok(Written::Deleted { id })
    }

    /// `stored` is the document as it is now, which gives the version where no `_etag` does.
    fn written(&self, id: &Bson, existed: bool, stored: Option<&RawDocument>) -> Result<Written> {
        let version = match self.etag {
            Some(etag) => Some(etag.to_hex()),
            None => stored.map(|stored| version::of_content(stored, &self.mask)).transpose()?,
        };
        let id = id.clone();
        Ok(if existed { Written::Changed { id, version } } else { Written::Inserted { id, version } })
    }

    /// Whether an update fetches its result for the version. An upsert's would not say whether it inserted.
    fn needs_result(&self, mode: WriteMode) -> bool {
        self.etag.is_none() && mode == WriteMode::Update && self.job.profile.results.versions
    }

    /// Returns what MongoDB gave back, which is nothing if it inserted.
    async fn change_one(
        &self,
        session: &mut ClientSession,
        id: &Bson,
        change: Change<'_>,
        mode: WriteMode,
    ) -> Result<Option<RawDocumentBuf>> {
        let collection = self.collection::<RawDocumentBuf>();
        loop {
            let Target { filter, on_miss } = self.target(session, id, change, mode).await?;
            let (upserts, time, only_id) =
                (on_miss == Miss::Insert, self.job.time_left()?, doc! { "_id": 1 });
            let found = match change {
                Change::Replace(document) => {
                    let replace =
                        collection.find_one_and_replace(filter, RawDocumentBuf::try_from(document)?);
                    replace.upsert(upserts).projection(only_id).max_time(time).session(&mut *session).await
                }
                Change::Modify(modification) => {
                    let modifications =
                        modifications(modification.clone(), if upserts { Some(id) } else { None });
                    let update =
                        collection.find_one_and_update(filter, modifications).upsert(upserts).max_time(time);
                    let update = if self.needs_result(mode) {
                        update.return_document(ReturnDocument::After)
                    } else {
                        update.projection(only_id)
                    };
                    update.session(&mut *session).await
                }
                Change::Delete => {
                    collection
                        .find_one_and_delete(filter)
                        .projection(only_id)
                        .max_time(time)
                        .session(&mut *session)
                        .await
                }
            };
            match (found.map_err(|error| self.refused(error))?, on_miss) {
                (None, Miss::Absent) => return Err(absent()),
                (None, Miss::Stale) => return Err(Precondition::stale(None)),
                (None, Miss::Retry) => {}
                (found, _) => return Ok(found),
            }
        }
    }

    /// Reads the document first where the write has a precondition, or must name its shard key.
    async fn target(
        &self,
        session: &mut ClientSession,
        id: &Bson,
        change: Change<'_>,
        mode: WriteMode,
    ) -> Result<Target> {
        let (precondition, needs_shard_key) =
            (&self.write.precondition, self.engine.cluster.needs_shard_keys);
        let is_conditional = precondition.if_match.is_some() || precondition.demanded;
        // With `Insert`, no stored document matches, so the upsert inserts or fails on the duplicate id.
        let filter = match mode {
            WriteMode::Insert => all_of([by_id(id), doc! { ETAG: { "$in": [] } }]),
            _ => self.filter_for(id),
        };
        let stored =
            if is_conditional || needs_shard_key { self.read(session, filter.clone()).await? } else { None };
        let Some(stored) = stored else {
            return match mode {
                WriteMode::Update if needs_shard_key => Err(absent()),
                WriteMode::Update => Ok(Target { filter, on_miss: Miss::Absent }),
                _ if needs_shard_key => {
                    let shard_key = self.shard_key_of_new(session, id, change).await?;
                    Ok(Target { filter: all_of([filter, shard_key]), on_miss: Miss::Insert })
                }
                _ => Ok(Target { filter, on_miss: Miss::Insert }),
            };
        };
        let shard_key =
            if needs_shard_key { self.indexed_values(&stored, |_| true).await? } else { Document::new() };
        if !is_conditional {
            return Ok(Target { filter: all_of([filter, shard_key]), on_miss: Miss::Retry });
        }
        let document = lossy::document(&stored)?;
        let unchanged = if self.etag.is_some() {
            precondition.check(etag_at(&document, self.etag_field))?;
            doc! { self.etag_field: { "$eq": path::get(&document, self.etag_field) } }
        } else {
            precondition.check(Some(version::of_content(&stored, &self.mask)?))?;
            doc! { "$expr": { "$eq": ["$$ROOT", { "$literal": document }] } }
        };
        Ok(Target { filter: all_of([filter, shard_key, unchanged]), on_miss: Miss::Stale })
    }

    async fn read(&self, session: &mut ClientSession, filter: Document) -> Result<Option<RawDocumentBuf>> {
        Ok(self.collection().find_one(filter).max_time(self.job.time_left()?).session(session).await?)
    }

    /// Equalities that name the shard key of the document that `change` would insert.
    async fn shard_key_of_new(
        &self,
        session: &mut ClientSession,
        id: &Bson,
        change: Change<'_>,
    ) -> Result<Document> {
        // Another shard would take a second document with this id.
        if self.read(session, by_id(id)).await?.is_some() {
            return Err(refusal(ServerCode::DuplicateKey as i32, "the id is taken"));
        }
        let mut new = Document::new();
        match change {
            Change::Replace(document) => new.clone_from(document),
            Change::Modify(Modification::Operators(update)) => {
                for edit in update.edits.iter().filter(|edit| edit.assigns()) {
                    path::set(&mut new, &edit.path, edit.value.clone())?;
                }
            }
            Change::Modify(Modification::Pipeline(_)) | Change::Delete => {}
        }
        // An upsert stores its filter's equalities, so they must be just what it sets anyway.
        let is_set = |value: &Bson| !matches!(value, Bson::Null | Bson::Document(_));
        self.indexed_values(&RawDocumentBuf::try_from(&new)?, is_set).await
    }

    /// Equalities on each indexed field of `document`. The shard key is among them, since it has an index, and to
    /// read the key itself would take rights on the `config` database.
    async fn indexed_values(
        &self,
        document: &RawDocument,
        wanted: impl Fn(&Bson) -> bool,
    ) -> Result<Document> {
        let mut equalities = Document::new();
        let indexes = self.engine.known_indexes(self.job, &self.write.ns).await;
        for field in keys_of(&indexes).flat_map(Document::keys) {
            let is_plain = !field.contains('$') && !["_id", "_fts", "_ftsx"].contains(&path::root(field));
            if is_plain && let Some(value) = key_of(document, field) {
                let value = Bson::try_from(value)?;
                if value != Bson::Undefined && wanted(&value) {
                    equalities.insert(field, doc! { "$eq": value });
                }
            }
        }
        Ok(equalities)
    }
}

/// An upsert takes its `_id` from its filter, unless MongoDB sees that the filter can match nothing, and drops it.
/// So the update sets `upserted_id` too.
fn modifications(modification: Modification, upserted_id: Option<&Bson>) -> UpdateModifications {
    match modification {
        Modification::Operators(mut update) => {
            if let Some(id) = upserted_id
                && !update.touches("_id")
            {
                update.set_on_insert("_id", id);
            }
            update.to_operators().into()
        }
        Modification::Pipeline(mut stages) => {
            // A stored id may be the same number in another type, and must then stay as it is.
            if let Some(id) = upserted_id.map(|id| doc! { "$literal": id }) {
                stages.push(doc! { "$set": { "_id": { "$cond": [{ "$eq": ["$_id", &id] }, "$_id", &id] } } });
            }
            stages.into()
        }
    }
}
