//! What surrounds every write: its transaction and, for an agent, the dry run, idempotency key and audit record.

use std::sync::Arc;

use async_trait::async_trait;
use bson::{DateTime, doc};
use mongodb::ClientSession;
use mongodb::options::WriteConcern;
use serde::{Deserialize, Serialize};

use super::{Engine, Job, transaction};
use crate::access::acl::Authorized;
use crate::base::crypto::digest;
use crate::base::error::{Error, ErrorCode, Result};
use crate::model::note::Note;
use crate::request::operation::{AgentCall, Annotate};
use crate::request::outcome::{Preview, Written};
use crate::store::cluster::promptly;
use crate::store::definitions::Change;
use crate::store::records::{self, AuditOutcome, AuditRecord};
use crate::store::server_error::{is_duplicate_key, unconfirmed_write};

const IDEMPOTENCY_MS: i64 = 24 * 60 * 60 * 1000;

/// Shared, because a registered function holds it while it runs.
pub(crate) type Session = Arc<tokio::sync::Mutex<ClientSession>>;

/// The part of a write that runs again when its transaction must.
#[async_trait]
pub(crate) trait Work: Sync {
    /// A result with a `preview` is rolled back.
    async fn attempt(&self, session: &Session) -> Result<Written>;
}

/// What some work needs of transactions, and what its collection allows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Atomicity {
    /// What it is that needs a transaction, if anything does.
    pub needed_for: Option<&'static str>,
    pub refused_by_collection: bool,
    pub concern: Option<WriteConcern>,
}

/// The first result of a call that had an idempotency key.
#[derive(Serialize, Deserialize)]
struct Receipt {
    #[serde(rename = "_id")]
    id: String,
    arguments: String,
    written: Written,
    expires_at: DateTime,
}

impl Engine {
    /// Runs `work` once, or in a transaction until it commits.
    pub async fn guarded(&self, job: &Job<'_>, atomicity: Atomicity, work: &dyn Work) -> Result<Written> {
        let agent = job.profile.agent();
        if agent.is_some() && !self.cluster.state_writable {
            return Err(Error::unavailable(
                "Agents cannot write, because the server's MongoDB user may not write the audit log in the `docent` database",
            ));
        }
        let needed_for = atomicity.needed_for.or(match agent {
            Some(call) if call.dry_run => Some("A dry run"),
            Some(call) if call.idempotency_key.is_some() => Some("An idempotency key"),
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
            || (agent.is_some() && self.cluster.replicated && !atomicity.refused_by_collection);
        let written = if atomic {
            self.in_transaction(job, &session, atomicity.concern, work).await?
        } else {
            once(job, &session, work).await?
        };
        let unrecorded = match &written {
            Written { replayed: true, .. } => Some(AuditOutcome::Replayed),
            Written { preview: Some(_), .. } => Some(AuditOutcome::DryRun),
            _ => (!atomic).then_some(AuditOutcome::Committed),
        };
        if let Some((call, outcome)) = agent.zip(unrecorded) {
            self.audit(self.record(job, call, outcome, &written)).await;
        }
        Ok(written)
    }

    async fn in_transaction(
        &self,
        job: &Job<'_>,
        session: &Session,
        concern: Option<WriteConcern>,
        work: &dyn Work,
    ) -> Result<Written> {
        let mut attempts = 0;
        loop {
            transaction::begin(&mut *session.lock().await, concern.clone()).await?;
            let attempted = self.attempt_guarded(job, session, work).await;
            let session = &mut *session.lock().await;
            let ended = match attempted {
                Ok(written) if written.preview.is_none() && !written.replayed => {
                    transaction::commit(session, job).await.map(|()| written)
                }
                other => {
                    transaction::abort(session).await;
                    other
                }
            };
            match ended {
                Err(error) if error.transient && transaction::pause(attempts, job.deadline).await => {
                    attempts += 1
                }
                ended => return ended,
            }
        }
    }

    async fn attempt_guarded(&self, job: &Job<'_>, session: &Session, work: &dyn Work) -> Result<Written> {
        let Some(call) = job.profile.agent() else { return work.attempt(session).await };
        let receipts = records::receipts().on::<Receipt>(&self.cluster.client);
        let receipt_id = call
            .idempotency_key
            .as_ref()
            .map(|key| hex::encode(digest(&[job.principal.name().as_bytes(), key.as_bytes()])));
        let arguments = || hex::encode(job.binding("idempotency"));
        if let Some(id) = receipt_id.as_ref().filter(|_| !call.dry_run)
            && let Some(receipt) =
                receipts.find_one(doc! { "_id": id }).session(&mut *session.lock().await).await?
        {
            if receipt.arguments != arguments() {
                return Err(Error::conflict("This idempotency_key was used for a call with other arguments")
                    .with_hint("Give each distinct write its own key."));
            }
            return Ok(Written { replayed: true, ..receipt.written });
        }
        let mut written = work.attempt(session).await?;
        if call.dry_run {
            written.preview.get_or_insert_with(Preview::default);
        }
        if written.preview.is_some() {
            return Ok(written);
        }
        let session = &mut *session.lock().await;
        if let Some(id) = receipt_id {
            let receipt = Receipt {
                id,
                arguments: arguments(),
                written: written.clone(),
                expires_at: DateTime::now().saturating_add_millis(IDEMPOTENCY_MS),
            };
            receipts.insert_one(receipt).session(&mut *session).await.map_err(|error| {
                // The same call got there first. The next attempt finds its receipt.
                let raced = is_duplicate_key(&error);
                let mut error = Error::from(error);
                error.transient |= raced;
                error
            })?;
        }
        let record = self.record(job, call, AuditOutcome::Committed, &written);
        records::audit().on::<AuditRecord>(&self.cluster.client).insert_one(record).session(session).await?;
        Ok(written)
    }

    fn record(
        &self,
        job: &Job<'_>,
        call: &AgentCall,
        outcome: AuditOutcome,
        written: &Written,
    ) -> AuditRecord {
        AuditRecord {
            ids: written.ids.clone(),
            ..AuditRecord::new(
                job.principal.name(),
                job.principal.key_id(),
                &call.resource,
                &call.action,
                outcome,
                &self.settings,
            )
        }
    }

    /// Stores a record outside any transaction. If that fails, the log has it.
    pub async fn audit(&self, record: AuditRecord) {
        let (audit, stored) = (records::audit().on::<AuditRecord>(&self.cluster.client), record.clone());
        if !self.cluster.state_writable
            || promptly(async move { audit.insert_one(stored).await }).await.is_err()
        {
            tracing::warn!(?record, "an audit record could not be stored");
        }
    }

    pub async fn annotate(&self, job: &Job<'_>, authorized: &Authorized<Annotate>) -> Result<Written> {
        let written = self
            .guarded(
                job,
                Atomicity::default(),
                &AddNote { engine: self, author: job.principal.name(), note: authorized },
            )
            .await?;
        self.publish([Change::Notes]).await;
        Ok(written)
    }
}

/// Without a transaction, a write that was cut off may have been stored, in whole or in part.
async fn once(job: &Job<'_>, session: &Session, work: &dyn Work) -> Result<Written> {
    job.progress.commit()?;
    let written = work.attempt(session).await.map_err(|error| match error.code() {
        ErrorCode::Timeout => unconfirmed_write(error),
        ErrorCode::Unavailable if !error.unsent => unconfirmed_write(error),
        _ => error,
    });
    job.progress.settle(written.is_ok());
    written
}

struct AddNote<'a> {
    engine: &'a Engine,
    author: &'a str,
    note: &'a Annotate,
}

#[async_trait]
impl Work for AddNote<'_> {
    async fn attempt(&self, session: &Session) -> Result<Written> {
        let notes = records::notes().on::<bson::Document>(&self.engine.cluster.client);
        let add = notes
            .update_one(
                doc! { "_id": self.note.ns.to_string() },
                Note::addition(self.author, &self.note.text),
            )
            .upsert(true);
        add.session(&mut *session.lock().await).await?;
        Ok(Written { inserted: 1, ..Written::default() })
    }
}
