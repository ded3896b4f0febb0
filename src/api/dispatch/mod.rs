//! Takes a request to its outcome: authorise it, tell the hooks, run it.

mod advice;
mod catalog_folder;
mod csv_import;
mod csv_rows;
mod drafts;
mod export;
mod export_link;
mod files;
mod hooks;
mod incoming;
mod local_file;
mod oversight;
mod read_audit;
mod run_to_end;
mod subscribe;
mod waiting;
mod write_audit;

pub(crate) use drafts::Reach;
pub(crate) use export::{Download, Exporter, Handover};
pub(crate) use oversight::{ApprovalsAnswer, ApprovalsRequest};

use std::sync::Arc;
use std::time::Duration;

use bson::Document;
use http::StatusCode;

use tokio_util::task::TaskTracker;

use super::routing;
use crate::access::acl::Gate;
use crate::access::auth::{Authenticator, Principal};
use crate::api::context::ActionContext;
use crate::api::extend::{Extensions, FunctionContext, OperationKind};
use crate::api::input::Parameters;
use crate::api::operation::Operation;
use crate::api::request::Request;
use crate::api::routing::owner_of;
use crate::base::document::etag_of;
use crate::base::error::{Error, ErrorCase, ErrorCode, Result};
use crate::base::namespace::Owner;
use crate::base::shares::{Share, Shares};
use crate::config::settings::Settings;
use crate::exec::engine::{Engine, Job, Managed, OpenFile, Progress};
use crate::exec::streams::{Hub, Subscriber, Subscription};
use crate::model::graphql::{HOW_TO_NARROW, Reply};
use crate::model::snapshot::Snapshot;
use crate::request::budget::Budget;
use crate::request::http::HttpForm;
use crate::request::memory::Memory;
use crate::request::operation::IndexRequest;
use crate::request::outcome::{Data, Defined, WriteResult};
use crate::request::profile::{GraphQlReplies, Profile};
use crate::request::route::{Place, Route, Target};
use crate::request::session::SessionReply;
use crate::store::definitions::{Change, Store};
use crate::store::drafts::Drafter;
use crate::store::stopper::Stopper;

/// A refused request has its indexes listed again, unless they are younger than this.
const INDEXES_ARE_RECENT: Duration = Duration::from_millis(250);

/// One request, its caller, and the snapshot that it is judged by.
#[derive(Clone)]
pub(crate) struct ApiCall {
    pub snapshot: Arc<Snapshot>,
    pub principal: Principal,
    pub request: Arc<Request>,
    pub profile: Profile,
}

impl ApiCall {
    /// Everything short of running it. This needs no cluster.
    pub fn authorize(&self, settings: &Settings, extensions: &Extensions) -> Result<Operation> {
        routing::authorize(&self.request, &self.principal, &self.context(settings, extensions))
    }

    fn context<'a>(&'a self, settings: &'a Settings, extensions: &'a Extensions) -> ActionContext<'a> {
        let Self { snapshot, request, profile, .. } = self;
        ActionContext { snapshot, settings, extensions, profile, route: &request.route }
    }
}

/// What a request gave.
pub(crate) enum Outcome {
    Data(Data),
    Written(Box<WriteResult>),
    Defined(Defined),
    Stream(Subscription),
    Download(Download),
    File(Box<OpenFile>),
    Session(SessionReply),
    /// A GraphQL reply in JSON, for a network request.
    App(StatusCode, String),
}

impl From<WriteResult> for Outcome {
    fn from(result: WriteResult) -> Self {
        Self::Written(Box::new(result))
    }
}

/// Everything that serving a request needs.
pub(crate) struct Api {
    pub settings: Arc<Settings>,
    pub store: Arc<Store>,
    pub authenticator: Arc<Authenticator>,
    pub engine: Arc<Engine>,
    pub hub: Arc<Hub>,
    pub extensions: Extensions,
    pub exporter: Exporter,
    /// The connections to MongoDB that requests use.
    pub turns: Arc<Shares>,
    pub memory: Memory,
    pub stopper: Arc<Stopper>,
    /// Set under `--expose`.
    pub drafter: Option<Arc<Drafter>>,
    /// Shutdown waits for these.
    pub tasks: TaskTracker,
}

impl Api {
    pub fn gate<'a>(&'a self, snapshot: &'a Snapshot, principal: &'a Principal) -> Gate<'a> {
        Gate { snapshot, settings: &self.settings, principal }
    }

    pub fn authorize(&self, call: &ApiCall) -> Result<Operation> {
        call.authorize(&self.settings, &self.extensions)
    }

    /// How the request chooses its rows, as the stages that its caller could have written.
    pub fn stages_of(&self, call: &ApiCall) -> Vec<Document> {
        let (request, context) = (&call.request, call.context(&self.settings, &self.extensions));
        let sent = || Parameters { request: request.http(), settings: &self.settings, route: &request.route };
        let arguments = request.arguments.clone().or_else(|| routing::read_arguments(sent(), &context).ok());
        arguments.map_or_else(Vec::new, |arguments| arguments.stages(&context))
    }

    async fn serve(
        self: &Arc<Self>,
        mut call: ApiCall,
        turn: Share,
        budget: &Arc<Budget>,
        progress: &Arc<Progress>,
    ) -> Result<Outcome> {
        if let Ok(Some(owner)) = owner_of(&call.request.route, &self.settings)
            && !call.snapshot.has(&owner)
        {
            call.snapshot = Box::pin(self.discover(&call, &owner)).await?;
        }
        self.refuse_what_files_hold(&call)?;
        if self.drafter.is_some() && Box::pin(self.draft_for_request(&call)).await? {
            call.snapshot = self.store.snapshot()?;
        }
        let operation = match self.authorize(&call) {
            Err(error) if error.is(&ErrorCase::IndexNeeded) => {
                Box::pin(self.with_new_indexes(&mut call)).await?
            }
            authorized => authorized?,
        };
        // Streams have connections of their own.
        let _turn = if operation.kind() == OperationKind::Watch {
            drop(turn);
            None
        } else {
            Some(turn)
        };
        if !matches!(operation.kind(), OperationKind::Read | OperationKind::Watch) {
            budget.outlive_caller();
        }
        let ApiCall { snapshot, principal, request, profile } = &call;
        let json = match profile.results.json {
            Some(json) => json,
            None => Parameters { request: request.http(), settings: &self.settings, route: &request.route }
                .json_mode()?,
        };
        let joined = match profile.joins {
            Some(joining) => Box::pin(self.engine.sessions.join(principal, joining)).await?,
            None => None,
        };
        if joined.is_some() && !operation.can_join(snapshot, &self.settings) {
            return Err(Error::invalid("This request cannot join a transaction").with_hint(
                "Reads without `expand`, aggregations, and writes of ordinary documents can. Send it without `txn`.",
            ));
        }
        let transaction = joined.as_ref().map(|joined| &joined.session);
        let job = Job {
            snapshot,
            principal,
            profile,
            json,
            budget,
            progress,
            transaction,
            arguments: &|| request.binding(),
        };
        let hooked = self.extensions.before(|| hooks::describe(&call, &operation, &self.settings)).await?;

        let carries_etag = !matches!(
            operation,
            Operation::Values(_) | Operation::Search(_) | Operation::Explain(_) | Operation::Export(..)
        );
        let audited = self.read_to_audit(&call, &operation);
        // Drafts and hooks take time, and not every command can carry a time limit.
        let mut outcome = match budget.time_left() {
            Ok(_) => self.execute(&call, &job, operation, (budget, progress)).await,
            Err(late) => Err(late),
        };
        let written = outcome.as_ref().ok().and_then(|done| self.record_of(&call, &job, done));
        if let Some(record) = written {
            Box::pin(self.audit_write(&job, *record)).await;
        }
        if let Some(joined) = joined {
            outcome = Box::pin(joined.settle(outcome, progress)).await;
        }
        if let Some(record) = audited {
            let rows = outcome
                .as_ref()
                .map(|outcome| if let Outcome::Data(data) = outcome { data.rows } else { None });
            Box::pin(self.audit_read(*record, rows)).await;
        }
        match &mut outcome {
            // A client may take the ETag of an object for that of its content, so a table gets none.
            Ok(Outcome::Data(data))
                if carries_etag && data.version.is_none() && !data.json.starts_with('{') =>
            {
                data.version = metadata_etag(snapshot, &request.route);
            }
            Err(error) if error.code() == ErrorCode::Timeout => {
                Box::pin(self.add_index_advice(&call, error)).await
            }
            _ => {}
        }
        self.extensions.after(hooked, outcome.as_ref().err()).await;
        outcome
    }

    /// Looks for a database or collection that may be newer than the snapshot, if the caller would be admitted.
    async fn discover(&self, call: &ApiCall, owner: &Owner) -> Result<Arc<Snapshot>> {
        let request = &*call.request;
        self.gate(&call.snapshot, &call.principal).admit(&request.method, &request.route, request)?;
        let database = Owner::Database(owner.db().to_owned());
        Ok(self.store.discover(if call.snapshot.has(&database) { owner } else { &database }).await?)
    }

    /// Authorises a request again, once the search indexes of what it reads have been listed anew.
    async fn with_new_indexes(&self, call: &mut ApiCall) -> Result<Operation> {
        let mut read = drafts::collections_at(&call.snapshot, &call.request.route, &self.stages_of(call));
        read.retain(|ns| {
            let age = call.snapshot.collection(ns).map(|found| found.indexes.age());
            age.is_some_and(|age| age.is_none_or(|age| age > INDEXES_ARE_RECENT))
        });
        if !read.is_empty() {
            self.store.refresh(read.into_iter().map(Change::SearchIndexes)).await?;
        }
        call.snapshot = self.store.snapshot()?;
        self.authorize(call)
    }

    /// A function keeps the job's `budget` and `progress` in its transaction, so it needs them shared.
    async fn execute(
        self: &Arc<Self>,
        call: &ApiCall,
        job: &Job<'_>,
        operation: Operation,
        (budget, progress): (&Arc<Budget>, &Arc<Progress>),
    ) -> Result<Outcome> {
        let engine = &self.engine;
        // Boxed, so that the common reads do not carry the size of the largest future.
        match operation {
            Operation::Find(find) => engine.find(job, &find).await.map(Outcome::Data),
            Operation::Count(count) => Box::pin(engine.count(job, &count)).await.map(Outcome::Data),
            Operation::Aggregate(pipeline) => {
                Box::pin(engine.aggregate(job, &pipeline)).await.map(Outcome::Data)
            }
            Operation::Values(values) => Box::pin(engine.values(job, &values)).await.map(Outcome::Data),
            Operation::Search(search) => Box::pin(engine.search(job, &search)).await.map(Outcome::Data),
            Operation::Explain(read) => Box::pin(self.explain(call, job, &read)).await.map(Outcome::Data),
            Operation::Export(read, options) => Box::pin(self.export(call, job, budget, read, options)).await,
            Operation::Write(write) => Box::pin(engine.write(job, write)).await.map(Outcome::from),
            Operation::ReadFile(read) => Box::pin(self.read_file(call, job, &read)).await,
            Operation::StoreFile(write, upload) => {
                Box::pin(engine.store_file(job, write, &upload)).await.map(Outcome::from)
            }
            Operation::Session(request) => {
                Box::pin(engine.session(job, &request)).await.map(Outcome::Session)
            }
            Operation::Annotate(note) => Box::pin(engine.annotate(job, &note)).await.map(Outcome::from),
            Operation::Invoke(invoke) => {
                let context = FunctionContext {
                    invoke,
                    engine: engine.clone(),
                    settings: self.settings.clone(),
                    snapshot: call.snapshot.clone(),
                    principal: call.principal.clone(),
                    budget: budget.clone(),
                    progress: progress.clone(),
                };
                Box::pin(self.extensions.invoke(job, Arc::new(context))).await.map(Outcome::from)
            }
            Operation::Undo(undo) => Box::pin(engine.undo(job, &undo)).await.map(Outcome::from),
            Operation::Indexes(bound) if matches!(bound.request, IndexRequest::List) => {
                Box::pin(engine.indexes_for_agent(job, &bound)).await.map(Outcome::Data)
            }
            Operation::Indexes(bound) => Box::pin(engine.change_index(job, &bound)).await.map(Outcome::from),
            Operation::QueryApp(query) => {
                let (reply, documents) = Box::pin(engine.query_app(job, &query)).await;
                self.answer_query(&reply, documents, job.profile)
            }
            Operation::Manage(manage) => Ok(match Box::pin(engine.manage(job, &manage)).await? {
                Managed::Read(data) => Outcome::Data(data),
                Managed::Defined(defined) => Outcome::Defined(defined),
            }),
            Operation::Follow { stream, audience, after } => {
                let subscriber =
                    Subscriber { user: call.principal.name().to_owned(), json: job.json, audience, after };
                Box::pin(self.subscribe(call, &stream, subscriber, Self::authorize_stream))
                    .await
                    .map(Outcome::Stream)
            }
            Operation::Poll(stream, poll) => {
                Box::pin(self.poll(call, job, &stream, poll)).await.map(Outcome::Data)
            }
        }
    }

    fn answer_query(&self, reply: &Reply, documents: u64, profile: &Profile) -> Result<Outcome> {
        let json = serde_json::to_string(reply).map_err(Error::internal)?;
        if profile.results.graphql == GraphQlReplies::Verbatim {
            return Ok(Outcome::App(reply.status, json));
        }
        if let Some(failure) = reply.failure() {
            return Err(failure);
        }
        let (bytes, most) = (json.len(), self.settings.limits.max_result_bytes);
        if bytes > most {
            let message =
                format!("The result is {bytes} bytes, but the most is {most} (limits.max_result_bytes)");
            return Err(Error::limit(message).with_hint(HOW_TO_NARROW));
        }
        Ok(Outcome::Data(Data { json, rows: Some(documents), ..Data::default() }))
    }
}

/// A listing of a database or a collection carries the ETag of its metadata.
fn metadata_etag(snapshot: &Snapshot, route: &Route) -> Option<String> {
    match &route.target {
        Target::Database(db, Place::Itself) => etag_of(&snapshot.database_metadata(db)?.stored),
        Target::Collection(ns, Place::Itself) => snapshot.collection(ns)?.etag.clone(),
        _ => None,
    }
}
