//! The MongoDB commands behind each kind of write.

use std::collections::HashSet;

use bson::{Bson, Document, doc};
use mongodb::error::ErrorKind;
use mongodb::options::UpdateModifications;
use mongodb::{ClientSession, Collection};

use super::write::CheckedWrite;
use crate::base::document::{ETAG, all_of, as_number, by_id, etag_of};
use crate::base::error::{Error, ErrorCase, ErrorCode, Result};
use crate::request::operation::{Concerns, Modification, Mutation, Precondition, WriteMode};
use crate::request::outcome::{Counts, FailureCause, WriteFailure, Written};
use crate::request::profile::BatchWrites;
use crate::store::server_error::{ServerCode, is_refusal, refusal, unconfirmed_write};

/// The index, code and text of a statement that failed.
type Failure = (usize, i32, String);

fn absent() -> Error {
    Error::not_found("No document has this id").in_case(ErrorCase::NothingToChange)
}

impl CheckedWrite<'_> {
    /// A transaction has its own write concern, and the driver ignores the collection's there.
    fn collection(&self) -> Collection<Document> {
        self.engine.collection(
            &self.write.ns,
            &Concerns { write: self.write.concern.clone(), ..Concerns::default() },
        )
    }

    fn one(&self, id: &Bson, existed: bool) -> Written {
        let (id, version) = (id.clone(), self.etag);
        if existed { Written::Changed { id, version } } else { Written::Inserted { id, version } }
    }

    fn filter_for(&self, id: &Bson) -> Document {
        all_of([by_id(id), self.write.filter.clone()])
    }

    /// The filter for one document, and whether it is pinned to the version that met the precondition.
    async fn target(&self, session: &mut ClientSession, id: &Bson) -> Result<(Document, bool)> {
        let (filter, precondition) = (self.filter_for(id), &self.write.precondition);
        if precondition.if_match.is_none() && !precondition.demanded {
            return Ok((filter, false));
        }
        let collection = self.collection();
        let read =
            collection.find_one(filter.clone()).projection(doc! { ETAG: 1 }).max_time(self.job.time_left()?);
        let Some(stored) = read.session(session).await? else { return Ok((filter, false)) };
        precondition.check(etag_of(&stored))?;
        Ok((all_of([filter, doc! { ETAG: { "$eq": stored.get(ETAG) } }]), true))
    }

    /// What it means that a write to one document found `before` there.
    fn found(&self, id: &Bson, before: Option<Document>, mode: WriteMode, pinned: bool) -> Result<Written> {
        match before {
            None if pinned => Err(Precondition::stale(None)),
            None if mode == WriteMode::Update => Err(absent()),
            before => Ok(self.one(id, before.is_some())),
        }
    }

    pub async fn store_one(
        &self,
        session: &mut ClientSession,
        document: &Document,
        mode: WriteMode,
    ) -> Result<Written> {
        let (collection, id) = (self.collection(), document.get("_id").unwrap_or(&Bson::Null));
        if mode == WriteMode::Insert {
            collection.insert_one(document).session(session).await?;
            return Ok(self.one(id, false));
        }
        let (filter, pinned) = self.target(session, id).await?;
        let replace =
            collection.find_one_and_replace(filter, document).upsert(mode == WriteMode::Upsert && !pinned);
        let before =
            replace.projection(doc! { "_id": 1 }).max_time(self.job.time_left()?).session(session).await?;
        self.found(id, before, mode, pinned)
    }

    pub async fn update_one(
        &self,
        session: &mut ClientSession,
        id: &Bson,
        modification: &Modification,
        mode: WriteMode,
    ) -> Result<Written> {
        let (filter, pinned) = match mode {
            // No stored document matches this, so the upsert inserts, or fails on the duplicate id.
            WriteMode::Insert => (all_of([by_id(id), doc! { ETAG: { "$in": [] } }]), false),
            _ => self.target(session, id).await?,
        };
        let upserts = mode != WriteMode::Update && !pinned;
        let collection = self.collection();
        let modifications = modifications(modification.clone(), if upserts { Some(id) } else { None });
        let update = collection.find_one_and_update(filter, modifications).upsert(upserts);
        let before = update
            .projection(doc! { "_id": 1 })
            .max_time(self.job.time_left()?)
            .session(&mut *session)
            .await?;
        let written = self.found(id, before, mode, pinned)?;
        self.check_stored(session, by_id(id)).await?;
        Ok(written)
    }

    pub async fn delete_one(&self, session: &mut ClientSession, id: &Bson) -> Result<Written> {
        let (filter, pinned) = self.target(session, id).await?;
        let collection = self.collection();
        let before = collection
            .find_one_and_delete(filter)
            .projection(doc! { "_id": 1 })
            .max_time(self.job.time_left()?)
            .session(session)
            .await?;
        self.found(id, before, WriteMode::Update, pinned)?;
        Ok(Written::Deleted { id: id.clone() })
    }

    /// Checks updated documents where they are, inside the update's transaction.
    pub async fn check_stored(&self, session: &mut ClientSession, filter: Document) -> Result<()> {
        if !self.checks.reads_back() || self.write.mutation.deletes() {
            return Ok(());
        }
        let collection = self.collection();
        let mut cursor =
            collection.find(filter).max_time(self.job.time_left()?).session(&mut *session).await?;
        while let Some(document) = cursor.next(session).await {
            self.checks.check(&document?, &self.mask)?;
        }
        Ok(())
    }

    pub async fn insert_many(&self, session: &mut ClientSession, documents: &[Document]) -> Result<Written> {
        let (collection, together) =
            (self.collection(), self.job.profile.writes.batches == BatchWrites::AllOrNothing);
        let mut failures = Vec::new();
        if let Err(error) = collection.insert_many(documents).ordered(together).session(session).await {
            let ErrorKind::InsertMany(partial) = &*error.kind else { return Err(error.into()) };
            if let Some(unconfirmed) = &partial.write_concern_error {
                return Err(unconfirmed_write(&unconfirmed.message));
            }
            failures.extend(
                partial
                    .write_errors
                    .iter()
                    .flatten()
                    .map(|failed| (failed.index, failed.code, failed.message.clone())),
            );
            if together && let Some((index, ..)) = failures.first() {
                return Err(
                    Error::from(error.clone()).within(format_args!("Nothing was stored. Element {index}"))
                );
            }
        }
        let failed: HashSet<usize> = failures.iter().map(|(index, ..)| *index).collect();
        let stored = documents.iter().enumerate().filter(|(index, _)| !failed.contains(index));
        let ids: Vec<Bson> = stored.filter_map(|(_, document)| document.get("_id").cloned()).collect();
        Ok(self.batch(Counts { inserted: ids.len() as i64, ..Counts::default() }, ids, failures))
    }

    pub async fn replace_many(
        &self,
        session: &mut ClientSession,
        documents: &[Document],
        mode: WriteMode,
    ) -> Result<Written> {
        let statement = |document: &Document| {
            doc! { "q": self.filter_for(document.get("_id").unwrap_or(&Bson::Null)), "u": document, "upsert": mode == WriteMode::Upsert }
        };
        let statements: Vec<Document> = documents.iter().map(statement).collect();
        let reply = self
            .command(session, doc! { "update": &self.write.ns.coll, "updates": statements, "ordered": false })
            .await?;
        let upserted = reply.get_array("upserted").into_iter().flatten().filter_map(Bson::as_document);
        let ids: Vec<Bson> = upserted.filter_map(|upsert| upsert.get("_id").cloned()).collect();
        let inserted = ids.len() as i64;
        let (matched, modified) = (count(&reply, "n") - inserted, count(&reply, "nModified"));
        Ok(self.batch(Counts { inserted, matched, modified, deleted: 0 }, ids, write_errors(&reply)))
    }

    fn batch(&self, counts: Counts, ids: Vec<Bson>, failures: Vec<Failure>) -> Written {
        Written::Batch {
            counts,
            ids,
            version: self.etag,
            failures: failures.into_iter().map(worded).collect(),
        }
    }

    /// `ids` are those of the documents that `filter` matches, where they have been read.
    pub async fn change_many(
        &self,
        session: &mut ClientSession,
        filter: Document,
        ids: Vec<Bson>,
    ) -> Result<Written> {
        let coll = &self.write.ns.coll;
        let command = match &self.write.mutation {
            Mutation::UpdateMany(update) => {
                doc! { "update": coll, "updates": [{ "q": filter, "u": update.to_operators(), "multi": true }] }
            }
            _ => doc! { "delete": coll, "deletes": [{ "q": filter, "limit": 0 }] },
        };
        let reply = self.command(session, command.clone()).await?;
        let (mut counts, mut failure) = (Counts::default(), None);
        if let Some(refused) = write_errors(&reply).pop() {
            failure = Some(self.interrupted(command, refused).await?);
        } else if self.write.mutation.deletes() {
            counts.deleted = count(&reply, "n");
        } else {
            counts.matched = count(&reply, "n");
            counts.modified = if self.blind { counts.matched } else { count(&reply, "nModified") };
        }
        Ok(Written::Filtered { counts, ids, failure })
    }

    /// Outside a transaction, what a bulk `command` changed before it failed stays changed. A plain error would
    /// deny that, so it is kept for a command that MongoDB cannot even checked.
    async fn interrupted(&self, command: Document, failure: Failure) -> Result<WriteFailure> {
        let error = refusal(failure.1, &failure.2);
        if self.job.progress.is_in_transaction() {
            return Err(error);
        }
        if matches!(error.code(), ErrorCode::Timeout | ErrorCode::Unavailable) {
            return Err(unconfirmed_write(error));
        }
        let database = self.engine.cluster.client.database(&self.write.ns.db);
        match database.run_command(doc! { "explain": command, "verbosity": "queryPlanner" }).await {
            Err(unplanned) if is_refusal(&unplanned) => Err(error),
            _ => Ok(worded(failure)),
        }
    }

    /// The driver's own `update_many` and `delete_many` cannot be given a time limit.
    async fn command(&self, session: &mut ClientSession, mut command: Document) -> Result<Document> {
        command.insert("maxTimeMS", self.job.time_left()?.as_millis() as i64);
        let database = self.engine.cluster.client.database(&self.write.ns.db);
        if !self.job.progress.is_in_transaction()
            && let Some(concern) = self.write.concern.as_ref().or(database.write_concern())
        {
            command.insert("writeConcern", bson::serialize_to_bson(concern)?);
        }
        let reply = database.run_command(command).session(session).await?;
        if let Some(unconfirmed) = reply.get("writeConcernError") {
            return Err(unconfirmed_write(unconfirmed));
        }
        Ok(reply)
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

fn count(reply: &Document, key: &str) -> i64 {
    reply.get(key).and_then(as_number).unwrap_or_default() as i64
}

fn worded((index, server_code, text): Failure) -> WriteFailure {
    let message = || refusal(server_code, &text).to_string();
    let cause = match ServerCode::from_repr(server_code) {
        Some(ServerCode::DuplicateKey) => FailureCause::Duplicate,
        Some(ServerCode::BadValue) => FailureCause::BadValue(message()),
        _ => FailureCause::Other { server_code, message: message() },
    };
    WriteFailure { index, cause }
}

fn write_errors(reply: &Document) -> Vec<Failure> {
    let errors = reply.get_array("writeErrors").into_iter().flatten().filter_map(Bson::as_document);
    errors
        .map(|error| {
            (
                count(error, "index") as usize,
                count(error, "code") as i32,
                error.get_str("errmsg").unwrap_or_default().to_owned(),
            )
        })
        .collect()
}
