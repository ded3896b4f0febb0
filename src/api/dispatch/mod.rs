//! The one road: parse, authorise, run.

mod graphql;
mod run_to_end;
mod subscribe;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use self::run_to_end::RunToEnd;
use super::parameters::Parameters;
use crate::access::acl::{Authorized, BoundFind, BoundManage, BoundWrite, Gate};
use crate::access::auth::{Authenticator, Principal};
use crate::api::extend::Extensions;
use crate::api::parse::{Parser, owner_of};
use crate::base::crypto::{Digest, digest};
use crate::base::document::etag_of;
use crate::base::error::{Result, catching_panics};
use crate::config::settings::Settings;
use crate::exec::engine::{Engine, Job, Managed, Progress};
use crate::exec::streams::{Hub, Subscription};
use crate::model::metadata::Owner;
use crate::model::snapshot::Snapshot;
use crate::request::http::HttpRequest;
use crate::request::operation::{
    Annotate, BoundPipeline, BoundStream, Count, Invoke, Operation, Profile, QueryApp, Watch,
};
use crate::request::outcome::{Data, Defined, Written};
use crate::request::route::{Place, Route, Target};
use crate::store::definitions::Store;
use crate::store::server_error::unreachable;

/// How often a slow operation checks that MongoDB still answers.
const WATCHDOG: Duration = Duration::from_millis(250);
/// Lets MongoDB's own time limit, and the driver's on finding a server, speak first.
const GRACE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_millis(3500);
/// Parameters that say how much to return, so a cursor stays good when they change.
const NOT_BINDING: [&str; 7] = ["cursor", "count", "pagesize", "keys", "expand", "poll", "max_events"];

/// One request, its caller, and the snapshot that it is judged by.
#[derive(Clone)]
pub(crate) struct ApiCall {
    pub snapshot: Arc<Snapshot>,
    pub principal: Principal,
    pub request: Arc<HttpRequest>,
    pub profile: Profile,
}

/// What a request gave.
pub(crate) enum Outcome {
    Data(Data),
    Written(Written),
    Defined(Defined),
    Stream(Subscription),
    /// A GraphQL reply in JSON, for a network request.
    App(http::StatusCode, String),
}

/// An authorised operation of any kind.
pub(crate) enum Plan {
    Find(Authorized<BoundFind>),
    Count(Authorized<Count>),
    Aggregate(Authorized<BoundPipeline>),
    Write(Authorized<BoundWrite>),
    Manage(Authorized<BoundManage>),
    Watch(Authorized<BoundStream>, Watch),
    Annotate(Authorized<Annotate>),
    Invoke(Authorized<Invoke>),
    QueryApp(Box<Authorized<QueryApp>>),
}

/// Everything that serving a request needs.
pub(crate) struct Api {
    pub settings: Arc<Settings>,
    pub store: Arc<Store>,
    pub authenticator: Arc<Authenticator>,
    pub engine: Arc<Engine>,
    pub hub: Arc<Hub>,
    pub extensions: Extensions,
    /// Shutdown waits for these.
    pub tasks: TaskTracker,
}

impl Api {
    /// A network request, judged by the current snapshot.
    pub fn call(&self, principal: Principal, request: HttpRequest) -> Result<ApiCall> {
        Ok(ApiCall {
            snapshot: self.store.snapshot()?,
            principal,
            request: Arc::new(request),
            profile: Profile::Http,
        })
    }

    pub fn gate<'a>(&'a self, snapshot: &'a Snapshot, principal: &'a Principal) -> Gate<'a> {
        Gate { snapshot, settings: &self.settings, principal }
    }

    /// Runs a request to its end, and waits for it as long as its limits allow.
    pub async fn run(self: &Arc<Self>, call: ApiCall) -> Result<Outcome> {
        let limits = &self.settings.limits;
        let wait = call
            .request
            .parameter("poll")
            .and_then(|seconds| seconds.trim().parse().ok())
            .map_or(0, |seconds: u64| seconds.min(60));
        let started = Instant::now();
        let deadline = started
            + Duration::from_secs(wait)
            + if call.profile.agent().is_some() { limits.agent_timeout() } else { limits.http_timeout() };
        let progress = Arc::new(Progress::default());
        let (api, shared) = (self.clone(), progress.clone());
        let running = self.tasks.token();
        let mut work = RunToEnd::new(async move {
            let _running = running;
            catching_panics(api.serve(call, deadline, &shared)).await
        });
        loop {
            let given_up = match tokio::time::timeout(WATCHDOG, &mut work).await {
                Ok(finished) => return finished,
                Err(_) if started.elapsed() > PATIENCE && self.store.health.is_silent() => {
                    progress.abandon(|| unreachable("no answer to pings"))
                }
                Err(_) if Instant::now() > deadline + GRACE => progress.abandon(Progress::timeout),
                Err(_) => None,
            };
            given_up.map_or(Ok(()), Err)?;
        }
    }

    /// Everything short of running it. A refusal by permissions comes before any other fault.
    pub fn plan(&self, call: &ApiCall) -> Result<Plan> {
        plan(&self.settings, &self.extensions, call)
    }

    async fn serve(
        self: &Arc<Self>,
        mut call: ApiCall,
        deadline: Instant,
        progress: &Arc<Progress>,
    ) -> Result<Outcome> {
        let route = Route::parse(&call.request.path, &self.settings.mounts)?;
        if let Some(owner) = owner_of(&route).ok().flatten().filter(|owner| !call.snapshot.has(owner)) {
            // It may be newer than the snapshot. Only a caller who would be admitted makes the server look.
            self.gate(&call.snapshot, &call.principal).admit(&route, &call.request)?;
            let database = Owner::Database(owner.db().to_owned());
            call.snapshot =
                self.store.discover(if call.snapshot.has(&database) { &owner } else { &database }).await?;
        }
        let plan = plan_at(&self.settings, &self.extensions, &call, &route)?;
        let arguments = || arguments_of(&call.request);
        let json = parameters(&self.settings, &call).json_mode()?;
        let job = Job {
            snapshot: &call.snapshot,
            principal: &call.principal,
            profile: &call.profile,
            json,
            deadline,
            progress,
            arguments: &arguments,
        };
        let hooked = self.extensions.before(&call, &route, &plan, &self.settings).await?;
        let mut outcome = self.execute(&call, &job, plan, progress).await;
        if let Ok(Outcome::Data(data)) = &mut outcome {
            data.etag = data.etag.take().or_else(|| metadata_etag(&call.snapshot, &route));
        }
        self.extensions.after(hooked, outcome.as_ref().err()).await;
        outcome
    }

    async fn execute(
        self: &Arc<Self>,
        call: &ApiCall,
        job: &Job<'_>,
        plan: Plan,
        progress: &Arc<Progress>,
    ) -> Result<Outcome> {
        let engine = &self.engine;
        // Boxed, so that the common reads do not carry the size of the largest future.
        match plan {
            Plan::Find(find) => engine.find(job, &find).await.map(Outcome::Data),
            Plan::Count(count) => Box::pin(engine.count(job, &count)).await.map(Outcome::Data),
            Plan::Aggregate(pipeline) => Box::pin(engine.aggregate(job, &pipeline)).await.map(Outcome::Data),
            Plan::Write(write) => Box::pin(engine.write(job, write)).await.map(Outcome::Written),
            Plan::Annotate(annotate) => Box::pin(engine.annotate(job, &annotate)).await.map(Outcome::Written),
            Plan::Invoke(invoke) => Box::pin(self.extensions.invoke(self, call, job, progress, &invoke))
                .await
                .map(Outcome::Written),
            Plan::QueryApp(query) => Box::pin(self.query_app(call, job, &query)).await,
            Plan::Manage(manage) => Ok(match Box::pin(engine.manage(job, &manage)).await? {
                Managed::Read(data) => Outcome::Data(data),
                Managed::Defined(defined) => Outcome::Defined(defined),
            }),
            Plan::Watch(stream, watch) => Box::pin(self.watch(call, job, stream, watch)).await,
        }
    }
}

/// [`Api::plan`], which needs no cluster.
pub(crate) fn plan(settings: &Settings, extensions: &Extensions, call: &ApiCall) -> Result<Plan> {
    plan_at(settings, extensions, call, &Route::parse(&call.request.path, &settings.mounts)?)
}

fn plan_at(settings: &Settings, extensions: &Extensions, call: &ApiCall, route: &Route) -> Result<Plan> {
    if let Target::App(name) = &route.target {
        // As in RESTHeart, an unknown app is 404 whoever asks.
        graphql::find_app(&call.snapshot, name)?;
    }
    let grant = Gate { snapshot: &call.snapshot, settings, principal: &call.principal }
        .admit(route, &call.request)?;
    Ok(match (Parser { parameters: parameters(settings, call), snapshot: &call.snapshot }).parse(route)? {
        Operation::Find(find) => Plan::Find(grant.find(find)?),
        Operation::Count(count) => Plan::Count(grant.count(count)?),
        Operation::Aggregate(aggregate) => Plan::Aggregate(grant.aggregate(aggregate)?),
        Operation::Write(write) => Plan::Write(grant.write(write)?),
        Operation::Manage(manage) => Plan::Manage(grant.manage(manage)),
        Operation::Watch(watch) => Plan::Watch(grant.watch(&watch)?, watch),
        Operation::Annotate(annotate) => Plan::Annotate(grant.permit(annotate)),
        Operation::QueryApp(query) => Plan::QueryApp(Box::new(grant.permit(*query))),
        Operation::Invoke(invoke) => {
            extensions.check(&invoke).map(|()| Plan::Invoke(grant.permit(invoke)))?
        }
    })
}

fn parameters<'a>(settings: &'a Settings, call: &'a ApiCall) -> Parameters<'a> {
    Parameters { request: &call.request, settings, profile: &call.profile }
}

fn arguments_of(request: &HttpRequest) -> Digest {
    let query = request.query.iter().filter(|(name, _)| !NOT_BINDING.contains(&name.as_str()));
    let mut parts = vec![request.method.as_str().as_bytes(), request.path.as_bytes(), request.raw_body()];
    parts.extend(query.flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]));
    digest(&parts)
}

/// A listing of a database or a collection carries the ETag of its metadata.
fn metadata_etag(snapshot: &Snapshot, route: &Route) -> Option<String> {
    match &route.target {
        Target::Database(db, Place::Itself) => etag_of(&snapshot.database_metadata(db)?.stored),
        Target::Collection(ns, Place::Itself) => snapshot.collection(ns)?.etag.clone(),
        _ => None,
    }
}
