//! What surrounds every write: its transaction and, for an agent, the dry run, idempotency key and audit record.

use std::sync::Arc;

use async_trait::async_trait;
use bson::doc;
use mongodb::ClientSession;
use mongodb::options::WriteConcern;

use super::{Engine, Job, transaction};
use crate::access::acl::Authorized;
use crate::base::error::{Error, Result};
use crate::model::note::Note;
use crate::request::operation::Annotate;
use crate::request::outcome::{Preview, WriteOutcome, Written};
use crate::request::profile::{AuditedCall, WritePolicy};
use crate::store::cluster::promptly;
use crate::store::definitions::Change;
use crate::store::records::{self, AuditOutcome, AuditRecord, Receipt};
use crate::store::server_error::is_duplicate_key;

/// Shared, because a registered function holds it while it runs.
pub(crate) type Session = Arc<tokio::sync::Mutex<ClientSession>>;

/// The part of a write that runs again when its transaction must.
#[async_trait]
pub(crate) trait Work: Sync {
    /// Only what is [`WriteOutcome::Stored`] is committed.
    async fn attempt(&self, session: &Session) -> Result<WriteOutcome>;
}

/// What some work needs of transactions, and what its collection allows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Atomicity {
    /// What it is that needs a transaction, if anything does.
    pub needed_for: Option<&'static str>,
    pub refused_by_collection: bool,
    pub concern: Option<WriteConcern>,
}

impl Engine {
    /// Runs `work` once, or in a transaction until it commits.
    pub async fn guarded(
        &self,
        job: &Job<'_>,
        atomicity: Atomicity,
        work: &dyn Work,
    ) -> Result<WriteOutcome> {
        let WritePolicy { dry_run, audited, .. } = &job.profile.writes;
        // The call whose receipt and audit record commit with its write.
        let recorded = audited.as_ref().filter(|_| self.memory.is_none());
        if recorded.is_some() && !self.cluster.state_writable {
            return Err(Error::unavailable(format!(
                "Agents cannot write, because the server's MongoDB user may not write the audit log in the `{}` database",
                self.settings.state_database
            )));
        }
        let needed_for = atomicity.needed_for.or(match recorded {
            _ if *dry_run => Some("A dry run"),
            Some(call) if call.idempotency.is_some() => Some("An idempotency key"),
            _ => None,
        });
        if let Some(what) = needed_for {
            self.cluster.require_replica_set(&format!("{what} needs a transaction"))?;
            if atomicity.refused_by_collection {
                return Err(Error::unsupported(format!(
                    "{what} needs a transaction, which a capped or time-series collection refuses"
                )));
            }
        }
        let session = Session::new(self.cluster.client.start_session().await?.into());
        // An agent's write and its audit record commit together wherever they can.
        let atomic = needed_for.is_some()
            || (recorded.is_some() && self.cluster.replicated && !atomicity.refused_by_collection);
        let writing = async {
            if atomic {
                self.in_transaction(job, &session, atomicity.concern, work).await
            } else {
                job.progress.without_transaction(work.attempt(&session)).await
            }
        };
        let outcome = match &self.memory {
            Some(ledger) => Box::pin(self.at_most_once(ledger, job, writing)).await?,
            None => writing.await?,
        };
        let is_recorded = atomic && recorded.is_some() && matches!(outcome, WriteOutcome::Stored(_));
        if !is_recorded && let Some(call) = audited {
            self.audit(self.record(job, call, &outcome)).await;
        }
        Ok(outcome)
    }

    async fn in_transaction(
        &self,
        job: &Job<'_>,
        session: &Session,
        concern: Option<WriteConcern>,
        work: &dyn Work,
    ) -> Result<WriteOutcome> {
        let mut attempts = 0;
        loop {
            transaction::begin(&mut *session.lock().await, concern.clone()).await?;
            let attempted = self.attempt_guarded(job, session, work).await;
            let session = &mut *session.lock().await;
            let ended = match attempted {
                Ok(stored @ WriteOutcome::Stored(_)) => {
                    transaction::commit(session, job).await.map(|()| stored)
                }
                other => {
                    transaction::abort(session).await;
                    other
                }
            };
            match ended {
                Err(error) if error.transient && transaction::pause(attempts, job.budget).await => {
                    attempts += 1
                }
                ended => return ended,
            }
        }
    }

    async fn attempt_guarded(
        &self,
        job: &Job<'_>,
        session: &Session,
        work: &dyn Work,
    ) -> Result<WriteOutcome> {
        let WritePolicy { dry_run, audited, .. } = &job.profile.writes;
        let Some(call) = audited else { return work.attempt(session).await };
        let (user, receipts) =
            (job.principal.name(), records::receipts(&self.settings).on::<Receipt>(&self.cluster.client));
        let is_recorded = self.memory.is_none();
        if is_recorded
            && !dry_run
            && let Some(idempotency) = &call.idempotency
        {
            let first = receipts.find_one(doc! { "_id": Receipt::id_of(user, idempotency) });
            if let Some(receipt) = first.session(&mut *session.lock().await).await? {
                return receipt.replay(idempotency, job.binding("idempotency")).map(WriteOutcome::Replayed);
            }
        }
        let outcome = match work.attempt(session).await? {
            WriteOutcome::Stored(written) if *dry_run => WriteOutcome::Previewed(written, Preview::default()),
            outcome => outcome,
        };
        let WriteOutcome::Stored(written) = &outcome else { return Ok(outcome) };
        if !is_recorded {
            return Ok(outcome);
        }
        let session = &mut *session.lock().await;
        if let Some(idempotency) = &call.idempotency {
            let receipt = Receipt::new(user, idempotency, job.binding("idempotency"), written);
            receipts.insert_one(receipt).session(&mut *session).await.map_err(|error| {
                // The same call got there first. The next attempt finds its receipt.
                let raced = is_duplicate_key(&error);
                let mut error = Error::from(error);
                error.transient |= raced;
                error
            })?;
        }
        let record = self.record(job, call, &outcome);
        records::audit(&self.settings)
            .on::<AuditRecord>(&self.cluster.client)
            .insert_one(record)
            .session(session)
            .await?;
        Ok(outcome)
    }

    fn record(&self, job: &Job<'_>, call: &AuditedCall, outcome: &WriteOutcome) -> AuditRecord {
        let ending = match outcome {
            WriteOutcome::Stored(_) => AuditOutcome::Committed,
            WriteOutcome::Replayed(_) => AuditOutcome::Replayed,
            WriteOutcome::Previewed(..) => AuditOutcome::DryRun,
        };
        let (user, key) = (job.principal.name(), job.principal.key_id());
        AuditRecord {
            ids: outcome.written().ids().to_vec(),
            ..AuditRecord::new(user, key, &call.resource, &call.action, ending, &self.settings)
        }
    }

    /// Stores a record outside any transaction. If that is off or fails, the log has it.
    pub async fn audit(&self, record: AuditRecord) {
        if self.memory.is_some() {
            return record.log();
        }
        let (audit, stored) =
            (records::audit(&self.settings).on::<AuditRecord>(&self.cluster.client), record.clone());
        if !self.cluster.state_writable
            || promptly(async move { audit.insert_one(stored).await }).await.is_err()
        {
            tracing::warn!(?record, "an audit record could not be stored");
        }
    }

    pub async fn annotate(&self, job: &Job<'_>, note: &Authorized<Annotate>) -> Result<WriteOutcome> {
        let work = AddNote { engine: self, author: job.principal.name(), note };
        let outcome = self.guarded(job, Atomicity::default(), &work).await?;
        self.publish([Change::Notes]).await;
        Ok(outcome)
    }
}

struct AddNote<'a> {
    engine: &'a Engine,
    author: &'a str,
    note: &'a Annotate,
}

#[async_trait]
impl Work for AddNote<'_> {
    async fn attempt(&self, session: &Session) -> Result<WriteOutcome> {
        let notes = records::notes(&self.engine.settings).on::<bson::Document>(&self.engine.cluster.client);
        let add = notes
            .update_one(
                doc! { "_id": self.note.ns.to_string() },
                Note::addition(self.author, &self.note.text),
            )
            .upsert(true);
        add.session(&mut *session.lock().await).await?;
        Ok(WriteOutcome::Stored(Written::Noted))
    }
}
