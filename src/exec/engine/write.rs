//! Takes a write from its checks, through its guardrails, to the snapshot that follows it.

use async_trait::async_trait;
use bson::oid::ObjectId;
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use mongodb::{ClientSession, Collection};

use super::checks::{Checks, Special, violation_error};
use super::safeguards::{Attempt, Journal};
use super::search::Versions;
use super::{Atomicity, Engine, Job, Session, Work};
use crate::access::acl::{Authorized, BoundWrite};
use crate::base::document::{ETAG, Mask, all_of, by_id, by_ids, path};
use crate::base::error::{Error, Result};
use crate::base::lossy;
use crate::model::safeguards::Safeguards;
use crate::request::operation::{Concerns, Modification, Mutation, Write, WriteMode};
use crate::request::outcome::{Preview, WriteOutcome, WriteResult, Written};
use crate::request::profile::{BatchWrites, FilteredWrites, WritePolicy};
use crate::store::definitions::Change;
use crate::store::records::Keys;
use crate::store::server_error::unconfirmed_write;
use crate::store::validator_error;

const SAMPLE_IDS: usize = 10;

/// A write whose documents are checked and in their stored form.
pub(super) struct CheckedWrite<'a> {
    pub engine: &'a Engine,
    pub job: &'a Job<'a>,
    pub write: Write,
    pub mask: Mask,
    /// See [`BoundWrite::blind`].
    pub blind: bool,
    pub checks: Checks<'a>,
    /// The `_etag` that it stores, unless the collection gets none.
    pub etag: Option<ObjectId>,
    pub etag_field: &'static str,
    /// The ids that the caller chose for new documents.
    chosen_ids: Vec<Bson>,
    generated_ids: Vec<ObjectId>,
    /// Whether it is a function's step whose filter names one `_id`.
    names_one: bool,
}

impl Engine {
    pub async fn write(&self, job: &Job<'_>, authorized: Authorized<BoundWrite>) -> Result<WriteResult> {
        let checked = self.check_write(job, authorized).await?;
        let mut result = self.guarded(job, checked.atomicity(), &checked).await?;
        let Write { ns, mutation, .. } = &checked.write;
        let mut vectors = job.snapshot.collection(ns).into_iter().flat_map(|found| &found.vectors);
        result.lacks_vectors &= vectors.all(|field| field.is_visible_through(&checked.mask));
        if checked.is_on_bucket() && mutation.deletes() && matches!(result.outcome, WriteOutcome::Stored(_)) {
            Box::pin(self.delete_chunks(ns, result.outcome.written().ids())).await;
        }
        if checked.checks.special == Some(Special::Users) && mutation.deletes() && self.cluster.state_writable
        {
            let revoked = Keys::new(&self.cluster.client, &self.settings)
                .revoke_all_of(result.outcome.written().ids())
                .await;
            if let Err(error) = revoked {
                tracing::warn!(%error, "the keys of a deleted user are still stored");
            }
            self.publish([Change::Keys(None)]).await;
        }
        self.publish(Change::of_write(ns, mutation.id().and_then(Bson::as_str), &self.settings)).await;
        Ok(result)
    }

    /// One step of a function, inside its transaction.
    pub async fn write_in(
        &self,
        job: &Job<'_>,
        session: &Session,
        authorized: Authorized<BoundWrite>,
        names_one: bool,
    ) -> Result<WriteOutcome> {
        let checked = CheckedWrite { names_one, ..self.check_write(job, authorized).await? };
        if checked.is_on_bucket() {
            return Err(Error::forbidden("A function cannot write the files of a bucket"));
        }
        checked.attempt(session).await
    }

    async fn check_write<'a>(
        &'a self,
        job: &'a Job<'a>,
        authorized: Authorized<BoundWrite>,
    ) -> Result<CheckedWrite<'a>> {
        let BoundWrite { write: Write { ns, mutation, .. }, apps_run_as_caller, .. } = &*authorized;
        let checks = Checks::of(ns, !mutation.deletes(), *apps_run_as_caller, job.snapshot, &self.settings)?;
        self.check_policy(&job.profile.writes, &authorized)?;
        let BoundWrite { mut write, mask, blind, .. } = authorized.into_inner();
        let collection = job.snapshot.collection(&write.ns);
        let stores_etags =
            collection.map_or(!self.settings.is_guest(), |known| known.stores_etags(&self.settings));
        // Without a version, whether an earlier undo still fits would tell whether this write changed the hidden value.
        if blind && !stores_etags && collection.is_some_and(|known| known.safeguards.undo) {
            return Err(Error::forbidden("A field that is hidden from you cannot be set in this collection"));
        }
        let etag = if stores_etags { Some(ObjectId::new()) } else { None };
        let etag_field = collection.map_or(ETAG, |known| known.etag_field());
        if let Some(info) = collection.and_then(|known| known.info.as_ref()) {
            for document in write.mutation.documents_mut() {
                info.typed_fields.fit_numbers("", document);
            }
            if let Some(update) = write.mutation.update_mut() {
                info.typed_fields.fit_numbers_of(update);
            }
        }
        let is_batch = matches!(write.mutation, Mutation::StoreMany(..));
        let (mut chosen_ids, mut generated_ids) = (Vec::new(), Vec::new());
        for (index, document) in write.mutation.documents_mut().iter_mut().enumerate() {
            chosen_ids.extend(document.get("_id").cloned());
            let id = ObjectId::new();
            generated_ids.push(id);
            let mut complete = doc! { "_id": id };
            complete.extend(std::mem::take(document));
            match etag {
                Some(etag) => path::set(&mut complete, etag_field, etag.into())?,
                None => drop(path::remove(&mut complete, etag_field)),
            }
            // The caller sent all of it, so no field's name is a secret.
            let stored = checks
                .check(&complete, &Mask::default())
                .and_then(|()| checks.to_stored(&write.ns.db, complete));
            *document = stored.map_err(|error| if is_batch { error.at_element(index) } else { error })?;
        }
        if checks.special == Some(Special::Users) {
            self.hash_passwords(&mut write.mutation).await?;
        }
        if checks.special == Some(Special::Apps) {
            super::apps::check_distinct(write.mutation.documents_mut())?;
            if let Some(update) = write.mutation.update_mut() {
                super::apps::update_to_stored(update);
            }
        }
        match (&mut write.mutation, etag) {
            (Mutation::Update(_, Modification::Operators(update), _), Some(etag)) => {
                update.set_within(etag_field, etag)?
            }
            (Mutation::Update(_, Modification::Pipeline(stages), _), Some(etag)) => {
                stages.push(doc! { "$set": { ETAG: etag } })
            }
            _ => {}
        }
        Ok(CheckedWrite {
            engine: self,
            job,
            write,
            mask,
            blind,
            checks,
            etag,
            etag_field,
            chosen_ids,
            generated_ids,
            names_one: false,
        })
    }

    fn check_policy(&self, policy: &WritePolicy, bound: &BoundWrite) -> Result<()> {
        let most = self.settings.limits.max_batch;
        match &bound.write.mutation {
            Mutation::StoreMany(documents, _)
                if policy.batches == BatchWrites::AllOrNothing && documents.len() > most =>
            {
                Err(Error::limit(format!("A batch may have at most {most} documents (limits.max_batch)"))
                    .with_hint("Send several smaller batches."))
            }
            filtered
                if filtered.is_filtered()
                    && matches!(
                        policy.filtered,
                        FilteredWrites::Previewed | FilteredWrites::Confirmed(_)
                    )
                    && !bound.readable =>
            {
                Err(Error::forbidden(
                    "A filtered write is previewed first, so it needs permission to read the collection",
                ))
            }
            _ => Ok(()),
        }
    }

    async fn hash_passwords(&self, mutation: &mut Mutation) -> Result<()> {
        let is_batch = matches!(mutation, Mutation::StoreMany(..));
        let passwords: Vec<Option<&mut Bson>> = match mutation {
            Mutation::Update(_, Modification::Operators(update), _) | Mutation::UpdateMany(update) => {
                let edits = update
                    .edits
                    .iter_mut()
                    .filter(|edit| edit.touches("password") && edit.operator != "$unset");
                edits.map(|edit| Some(&mut edit.value)).collect()
            }
            whole => whole.documents_mut().iter_mut().map(|user| user.get_mut("password")).collect(),
        };
        for (index, password) in passwords.into_iter().enumerate() {
            let Some(password) = password else { continue };
            let hashed = match password.as_str() {
                Some(plain) => self.passwords.hash(plain).await,
                None => Err(Error::invalid("`password` must be text")),
            };
            *password =
                hashed.map_err(|error| if is_batch { error.at_element(index) } else { error })?.into();
        }
        Ok(())
    }
}

impl CheckedWrite<'_> {
    /// A transaction has its own write concern, and the driver ignores the collection's there.
    pub fn collection<T: Send + Sync>(&self) -> Collection<T> {
        self.engine.collection(
            &self.write.ns,
            &Concerns { write: self.write.concern.clone(), ..Concerns::default() },
        )
    }

    pub fn is_on_bucket(&self) -> bool {
        self.job.snapshot.collection(&self.write.ns).is_some_and(|found| found.is_bucket())
    }

    pub fn filter_for(&self, id: &Bson) -> Document {
        all_of([by_id(id), self.write.filter.clone()])
    }

    /// The filter for the stored rows among those that the mutation names by id.
    fn named_rows(&self) -> Document {
        let ids = match &self.write.mutation {
            Mutation::StoreMany(documents, _) => documents.iter().filter_map(|row| row.get("_id")).collect(),
            one => Vec::from_iter(one.id()),
        };
        all_of([by_ids(ids), self.write.filter.clone()])
    }

    /// The error of a step that follows the change. Outside a transaction that stands, so a plain one would not be true.
    pub fn after_change(&self, error: Error) -> Error {
        if self.job.progress.is_in_transaction() { error } else { unconfirmed_write(error) }
    }

    async fn after_text_changes(
        &self,
        session: &mut ClientSession,
        journal: &mut Journal,
        before: Option<Versions<'_>>,
        written: &Written,
    ) -> Result<()> {
        let Some(before) = before else { return Ok(()) };
        let dropped = Box::pin(self.drop_stale_vectors(session, journal, &before, written.ids())).await;
        dropped.map_err(|error| self.after_change(error))
    }

    /// Checks updated documents where they are, inside the update's transaction.
    pub async fn check_stored(&self, session: &mut ClientSession, filter: Document) -> Result<()> {
        if !self.checks.reads_back() || self.write.mutation.deletes() {
            return Ok(());
        }
        self.read_each(session, filter, |row| self.checks.check(&lossy::document(row)?, &self.mask)).await
    }

    /// `error`, with the fields and rules where MongoDB's validator refused the document.
    pub fn refused(&self, error: mongodb::error::Error) -> Error {
        self.broken_rules(validator_error::report_of(&error).as_ref()).unwrap_or_else(|| error.into())
    }

    /// The error for the `errInfo` of a validator, if `report` is one.
    pub fn broken_rules(&self, report: Option<&Document>) -> Option<Error> {
        let violations = validator_error::violations(report?);
        if violations.is_empty() {
            return None;
        }
        Some(violation_error(
            "The document fails MongoDB's validator for this collection",
            violations,
            &self.mask,
        ))
    }

    fn atomicity(&self) -> Atomicity {
        let policy = &self.job.profile.writes;
        let needed_for = match &self.write.mutation {
            Mutation::Update(..) | Mutation::UpdateMany(_) if self.checks.reads_back() => {
                Some("Validating an update")
            }
            Mutation::StoreMany(documents, _)
                if policy.batches != BatchWrites::EachAlone && documents.len() > 1 =>
            {
                Some("An all-or-nothing batch")
            }
            filtered if filtered.is_filtered() && policy.filtered != FilteredWrites::AtOnce => {
                Some("A confirmed write")
            }
            _ if self.job.snapshot.constraints_on(&self.write.ns).next().is_some() => {
                Some("Checking constraints")
            }
            _ if self.engine.cluster.replicated && self.may_be_unable_to_drop_vectors() => {
                Some("Removing a validated vector")
            }
            _ => None,
        };
        let collection = self.job.snapshot.collection(&self.write.ns);
        let is_watched = |safeguards: &Safeguards| {
            safeguards.undo || safeguards.needs_approval(self.write.mutation.kind())
        };
        Atomicity {
            needed_for,
            refused_by_collection: collection
                .and_then(|found| found.info.as_ref())
                .is_some_and(|info| info.refuses_transactions),
            concern: self.write.concern.clone(),
            is_watched: collection.is_some_and(|found| is_watched(&found.safeguards)),
            previews: policy.only_previews(&self.write.mutation),
            takes_effect_later: false,
        }
    }

    /// Gives `note` each document that `filter` matches.
    pub async fn read_each(
        &self,
        session: &mut ClientSession,
        filter: Document,
        mut note: impl FnMut(&RawDocument) -> Result<()>,
    ) -> Result<()> {
        let collection = self.collection::<RawDocumentBuf>();
        let mut cursor =
            collection.find(filter).max_time(self.job.time_left()?).session(&mut *session).await?;
        while cursor.advance(session).await? {
            note(cursor.current())?;
        }
        Ok(())
    }

    /// Tells `journal` what has been written.
    async fn note_written(
        &self,
        session: &mut ClientSession,
        journal: &mut Journal,
        written: &Written,
    ) -> Result<()> {
        let (Write { ns, mutation, .. }, counts) = (&self.write, written.counts());
        if counts.inserted + counts.matched + counts.deleted == 0 {
            return Ok(());
        }
        if journal.is_detailed() && !mutation.deletes() {
            if mutation.only_inserts() {
                journal.inserted(ns, written.ids(), &self.generated_ids)?;
            }
            self.read_each(session, by_ids(written.ids()), |row| journal.after(ns, row)).await?;
        }
        let kind = if self.names_one { mutation.kind().of_one() } else { mutation.kind() };
        journal.wrote(self.job.snapshot, ns, kind);
        Ok(())
    }

    fn preview(&self, matched: usize, ids: &[Bson], confirm: Option<String>) -> Preview {
        let shown = if self.mask.shows("_id") { SAMPLE_IDS } else { 0 };
        Preview { matched, sample_ids: ids.iter().take(shown).cloned().collect(), confirm }
    }

    /// Finds the rows first wherever they must be confirmed, checked or known.
    async fn attempt_filtered(
        &self,
        session: &mut ClientSession,
        journal: &mut Journal,
    ) -> Result<WriteOutcome> {
        let (engine, job, policy) = (self.engine, self.job, &self.job.profile.writes);
        let filter = self.write.filter.clone();
        let needs_ids = if self.write.mutation.deletes() {
            self.checks.special == Some(Special::Users) || self.is_on_bucket()
        } else {
            self.checks.reads_back()
        };
        if policy.filtered == FilteredWrites::AtOnce && !needs_ids {
            let before = self.versions_before(session, || filter.clone()).await?;
            let rows = self.rows_to_audit(session, || filter.clone()).await?;
            let mut written = self.change_many(session, filter, Vec::new()).await?;
            self.after_text_changes(session, journal, before, &written).await?;
            self.note_written(session, journal, &written).await?;
            self.note_changed(session, &rows, &mut written).await?;
            // MongoDB does not say on which row it failed, so the audit record names all that matched.
            if let Written::Filtered { ids, failure: Some(_), .. } = &mut written {
                *ids = rows.ids;
            }
            return Ok(WriteOutcome::Stored(written));
        }
        let matched = engine.matching(job, session, journal, &self.write.ns, filter.clone()).await?;
        if let FilteredWrites::Confirmed(token) = &policy.filtered {
            engine.redeem_confirmation(job, session, token, &matched).await?;
        }
        let ids = &matched.rows.ids;
        let these = by_ids(ids);
        let before = self.versions_before(session, || these.clone()).await?;
        let mut written = self.change_many(session, all_of([these.clone(), filter]), ids.clone()).await?;
        self.check_stored(session, these).await?;
        self.after_text_changes(session, journal, before, &written).await?;
        self.note_written(session, journal, &written).await?;
        self.note_changed(session, &matched.rows, &mut written).await?;
        if !policy.only_previews(&self.write.mutation) {
            return Ok(WriteOutcome::Stored(written));
        }
        let token = if policy.dry_run { None } else { Some(engine.issue_confirmation(job, &matched)?) };
        Ok(WriteOutcome::Previewed(written, self.preview(ids.len(), ids, token)))
    }
}

#[async_trait]
impl Work for CheckedWrite<'_> {
    async fn attempt(&self, session: &Session) -> Result<WriteOutcome> {
        let Attempt { mongo: session, journal } = &mut *session.lock().await;
        if journal.is_detailed()
            && !self.write.mutation.only_inserts()
            && let Some(id) = self.write.mutation.id()
        {
            self.read_each(session, self.filter_for(id), |row| journal.before(&self.write.ns, row)).await?;
        }
        if self.write.mutation.is_filtered() {
            return self.attempt_filtered(session, journal).await;
        }
        let before = self.versions_before(session, || self.named_rows()).await?;
        let mut written = match &self.write.mutation {
            Mutation::Store(document, mode) => self.store_one(session, document, *mode).await?,
            Mutation::StoreMany(documents, WriteMode::Insert) => self.insert_many(session, documents).await?,
            Mutation::StoreMany(documents, mode) => {
                let rows = self.rows_to_audit(session, || self.named_rows()).await?;
                let mut written = self.replace_many(session, documents, *mode).await?;
                self.note_changed(session, &rows, &mut written).await?;
                written
            }
            Mutation::Update(id, modification, mode) => {
                self.update_one(session, id, modification, *mode).await?
            }
            Mutation::Delete(id) => self.delete_one(session, id).await?,
            Mutation::UpdateMany(_) | Mutation::DeleteMany => {
                return Err(Error::internal("a filtered write names its rows"));
            }
        };
        self.after_text_changes(session, journal, before, &written).await?;
        self.note_written(session, journal, &written).await?;
        if !self.job.profile.writes.dry_run {
            return Ok(WriteOutcome::Stored(written));
        }
        let matched = written.ids().len();
        // Generated ids would be others in the real write.
        if self.write.mutation.only_inserts() {
            let (counts, ids) = (written.counts(), self.chosen_ids.clone());
            written =
                Written::Batch { counts, ids, replaced: Vec::new(), version: None, failures: Vec::new() };
        }
        let preview = self.preview(matched, written.ids(), None);
        Ok(WriteOutcome::Previewed(written, preview))
    }
}
