//! Clients' own sessions and transactions. A transaction is the driver's state in this process, so both stay on the
//! node that began them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bson::Uuid;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::{Engine, Job, Progress, Session, transaction};
use crate::access::acl::Authorized;
use crate::access::auth::Principal;
use crate::base::crypto::random_bytes;
use crate::base::error::{Error, ErrorCase, ErrorCode, Result};
use crate::base::quota::{Claim, Quota};
use crate::config::settings::Limits;
use crate::request::session::{Joining, SessionReply, SessionRequest, TransactionState, TransactionStatus};

/// How many of the first bytes of a session's id name its node.
const NODE_BYTES: usize = 4;
/// How long a failed request's answer waits for its transaction to be aborted.
const ABORT_PATIENCE: Duration = Duration::from_secs(1);

/// A session's transactions. One request at a time holds this.
#[derive(Default)]
struct Transactions {
    latest: Option<TransactionState>,
    /// Set while the latest is in progress, with the timer that ends it.
    open: Option<(Session, AbortOnDropHandle<()>)>,
}

impl Transactions {
    fn in_progress(&self, number: u64) -> Result<Session> {
        match (&self.open, self.latest) {
            (Some((session, _)), Some(latest)) if latest.id == number => Ok(session.clone()),
            // RESTHeart's words, which clients compare.
            _ => Err(Error::invalid("The given transaction is not in-progress")),
        }
    }

    /// The driver aborts the transaction of a session that is dropped.
    fn end(&mut self, status: TransactionStatus) {
        if let (Some(_), Some(latest)) = (self.open.take(), &mut self.latest) {
            latest.status = status;
        }
    }

    /// Returns once other writers are no longer held up.
    async fn abort(&mut self) {
        if let Some((session, _)) = &self.open {
            transaction::abort(&mut session.lock().await.mongo).await;
        }
        self.end(TransactionStatus::Aborted);
    }
}

struct ClientSession {
    user: String,
    /// Tells its user from a later one of the same name.
    password_hash: Option<String>,
    last_used: Instant,
    transactions: Arc<tokio::sync::Mutex<Transactions>>,
    _claim: Claim,
}

impl ClientSession {
    fn is_idle(&self) -> bool {
        self.transactions.try_lock().is_ok_and(|transactions| transactions.open.is_none())
    }
}

/// The sessions of this node.
pub(crate) struct ClientSessions {
    node: [u8; NODE_BYTES],
    lifetime: Duration,
    quota: Arc<Quota>,
    open: Mutex<HashMap<Uuid, ClientSession>>,
}

impl ClientSessions {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            node: random_bytes(),
            lifetime: Duration::from_secs(limits.client_session_seconds.into()),
            quota: Quota::new(
                "client_sessions",
                limits.max_client_sessions,
                limits.max_client_sessions_per_user,
            ),
            open: Mutex::default(),
        }
    }

    /// RESTHeart's clients need not close their sessions, so at the cap a user's oldest idle one makes room.
    pub fn open(&self, principal: &Principal) -> Result<Uuid> {
        let (user, mut open) = (principal.name(), self.open.lock());
        let claim = self.quota.claim(user).or_else(|_| {
            open.retain(|_, session| session.last_used.elapsed() < self.lifetime);
            self.quota.claim(user)
        });
        let claim = claim.or_else(|full| {
            let idle = open.iter().filter(|(_, session)| session.user == user && session.is_idle());
            let oldest = *idle.min_by_key(|(_, session)| session.last_used).ok_or(full)?.0;
            open.remove(&oldest);
            self.quota.claim(user)
        })?;
        let mut id = Uuid::new().bytes();
        id[..NODE_BYTES].copy_from_slice(&self.node);
        let session = ClientSession {
            user: user.to_owned(),
            password_hash: principal.user.password_hash.clone(),
            last_used: Instant::now(),
            transactions: Arc::default(),
            _claim: claim,
        };
        open.insert(Uuid::from_bytes(id), session);
        Ok(Uuid::from_bytes(id))
    }

    /// Any transaction of it is aborted.
    pub fn close(&self, id: Uuid) {
        self.open.lock().remove(&id);
    }

    /// Another user's session is the same as none.
    fn find(&self, user: &Principal, id: Uuid) -> Result<Arc<tokio::sync::Mutex<Transactions>>> {
        if !id.bytes().starts_with(&self.node) {
            return Err(Error::invalid(
                "This session was begun on another node, or before this one restarted",
            )
            .with_hint("Send every request of a session to the node that opened it."));
        }
        match self.open.lock().get_mut(&id) {
            Some(session)
                if session.user == user.name()
                    && session.password_hash == user.user.password_hash
                    && session.last_used.elapsed() < self.lifetime =>
            {
                session.last_used = Instant::now();
                Ok(session.transactions.clone())
            }
            _ => Err(Error::invalid("You have no such session; it may have expired")
                .with_hint("POST /_sessions opens one.")),
        }
    }

    /// Waits for the transaction that a request names, if it names one.
    pub async fn join(&self, user: &Principal, joining: Joining) -> Result<Option<Joined>> {
        let transactions = self.find(user, joining.session)?;
        let Some(number) = joining.transaction else { return Ok(None) };
        let transactions = transactions.lock_owned().await;
        Ok(Some(Joined { session: transactions.in_progress(number)?, transactions }))
    }
}

/// One request's turn in a transaction.
pub(crate) struct Joined {
    pub session: Session,
    transactions: OwnedMutexGuard<Transactions>,
}

impl Joined {
    /// Aborts the transaction unless the request is known to have done all of its work, or none.
    pub async fn settle<T>(mut self, outcome: Result<T>, progress: &Progress) -> Result<T> {
        // A caller who was told that the request timed out must not be able to commit what it did.
        let outcome = outcome.and_then(|done| progress.commit().map(|()| done));
        let Err(error) = outcome else {
            progress.settle(true);
            return outcome;
        };
        if found_nothing_to_do(&error) {
            return Err(error);
        }
        self.transactions.abort().await;
        Err(as_aborted(error))
    }
}

fn found_nothing_to_do(error: &Error) -> bool {
    error.code() == ErrorCode::NotFound
        || matches!(error.case, Some(ErrorCase::StaleVersion(_) | ErrorCase::VersionNeeded(_)))
}

fn as_aborted(error: Error) -> Error {
    if error.transient && error.code() == ErrorCode::Conflict {
        // RESTHeart's words, which clients compare.
        let mut conflict = Error::conflict("Write conflict inside transaction");
        conflict.transient = true;
        return conflict;
    }
    let hint = error.hint().map_or(String::new(), |hint| format!("{hint} "));
    error.with_hint(format!("{hint}The transaction is aborted."))
}

impl Engine {
    pub async fn session(&self, job: &Job<'_>, request: &Authorized<SessionRequest>) -> Result<SessionReply> {
        let user = job.principal;
        let transactions_of = async |id| Ok::<_, Error>(self.sessions.find(user, id)?.lock_owned().await);
        if !matches!(**request, SessionRequest::Open | SessionRequest::Close(_)) {
            let replicated = self.cluster.require_replica_set("A transaction needs a replica set");
            replicated.map_err(|error| error.in_case(ErrorCase::WrongMethod))?;
        }
        Ok(match **request {
            SessionRequest::Open => SessionReply::Opened(self.sessions.open(user)?),
            SessionRequest::Close(id) => {
                transactions_of(id).await?.abort().await;
                self.sessions.close(id);
                SessionReply::Closed
            }
            SessionRequest::Begin(id) => match self.begin(user, id).await? {
                Some(number) => SessionReply::Begun(id, number),
                None => SessionReply::AlreadyBegun,
            },
            SessionRequest::Current(id) => SessionReply::Current(transactions_of(id).await?.latest),
            SessionRequest::Commit(id, number) => {
                self.commit(job, id, number).await?;
                SessionReply::Committed
            }
            SessionRequest::Abort(id, number) => {
                let mut transactions = transactions_of(id).await?;
                transactions.in_progress(number)?;
                transactions.abort().await;
                SessionReply::Aborted
            }
        })
    }

    /// The number of the session's new transaction. `None` if it has one in progress.
    pub async fn begin(&self, user: &Principal, id: Uuid) -> Result<Option<u64>> {
        let shared = self.sessions.find(user, id)?;
        let mut transactions = shared.lock().await;
        if transactions.open.is_some() {
            return Ok(None);
        }
        let session = self.new_session().await?;
        transaction::begin(&mut session.lock().await.mongo, None).await?;
        // No longer than other nodes wait before they take a transaction for a dead node's.
        let (lifetime, watched) = (self.settings.limits.longest_transaction(), Arc::downgrade(&shared));
        let timer = tokio::spawn(async move {
            tokio::time::sleep(lifetime).await;
            if let Some(transactions) = watched.upgrade() {
                transactions.lock().await.end(TransactionStatus::Aborted);
            }
        });
        let number = transactions.latest.map_or(1, |latest| latest.id + 1);
        transactions.latest = Some(TransactionState { id: number, status: TransactionStatus::In });
        transactions.open = Some((session, AbortOnDropHandle::new(timer)));
        Ok(Some(number))
    }

    /// Aborts the transaction that a failed request names, since the request may have been refused before it joined.
    pub async fn abort_after(self: &Arc<Self>, user: Principal, joining: Joining, error: Error) -> Error {
        if found_nothing_to_do(&error) {
            return error;
        }
        let engine = self.clone();
        let aborting = tokio::spawn(async move {
            let mut joined = engine.sessions.join(&user, joining).await.ok()??;
            joined.transactions.abort().await;
            Some(())
        });
        // If another request has the transaction for longer, the abort still comes before any later commit.
        match tokio::time::timeout(ABORT_PATIENCE, aborting).await {
            Ok(Ok(Some(()))) => as_aborted(error),
            _ => error,
        }
    }

    /// Checks the constraints of all that the transaction wrote, and commits it.
    pub async fn commit(&self, job: &Job<'_>, id: Uuid, number: u64) -> Result<()> {
        let mut transactions = self.sessions.find(job.principal, id)?.lock_owned().await;
        let session = transactions.in_progress(number)?;
        match self.commit_joined(job, &session).await {
            Ok(()) => transactions.end(TransactionStatus::Committed),
            Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                transactions.end(TransactionStatus::Unknown);
                return Err(error);
            }
            Err(error) => {
                transactions.abort().await;
                return Err(as_aborted(error));
            }
        }
        Ok(())
    }
}
