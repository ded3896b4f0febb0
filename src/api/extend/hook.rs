//! Hooks before and after operations.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::Extensions;
use crate::access::auth::Principal;
use crate::api::dispatch::{ApiCall, Plan};
use crate::base::ejson::{JsonMode, to_value};
use crate::base::error::{Error, Result, catching_panics};
use crate::request::operation::Mutation;
use crate::request::route::{Route, Target};

/// How long a caller is kept waiting for one `after`.
const AFTER_LIMIT: Duration = Duration::from_secs(5);

/// Code that runs around every operation that permissions allow, whether it came over HTTP or from a tool.
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Runs first. An error, or a panic, stops the operation.
    async fn before(&self, _operation: &OperationInfo) -> Result<()> {
        Ok(())
    }

    /// Runs last, with the failure if there was one. It cannot change the outcome, even by a panic, and is
    /// dropped if it takes more than five seconds.
    async fn after(&self, _operation: &OperationInfo, _failure: Option<&Error>) {}
}

/// What an operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OperationKind {
    /// Finds, counts or aggregates documents, or runs a GraphQL query.
    Read,
    /// Inserts documents.
    Create,
    /// Changes, replaces or upserts documents.
    Update,
    /// Deletes documents.
    Delete,
    /// Reads or changes databases, collections, indexes or metadata.
    Manage,
    /// Opens or polls a change stream.
    Watch,
    /// Leaves a note.
    Annotate,
    /// Calls a registered function.
    Function,
}

/// What a hook is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperationInfo {
    /// Who is calling.
    pub caller: Principal,
    /// What the operation does.
    pub kind: OperationKind,
    /// The request's path.
    pub path: String,
    /// The collection, as `database.collection`, where there is one.
    pub collection: Option<String>,
    /// The request's body. It is withheld for the users collection, where it may hold a password.
    pub body: Option<Value>,
    /// Whether it comes from a tool call.
    pub from_agent: bool,
    /// Whether it is a dry run or a preview, and so stores nothing.
    pub dry_run: bool,
}

impl Extensions {
    /// Returns what [`Extensions::after`] needs.
    pub async fn before(
        &self,
        call: &ApiCall,
        route: &Route,
        plan: &Plan,
        settings: &crate::Settings,
    ) -> Result<Option<Box<OperationInfo>>> {
        if self.hooks.is_empty() {
            return Ok(None);
        }
        let mutation = if let Plan::Write(write) = plan { Some(&write.write.mutation) } else { None };
        let ns = if let Target::Collection(ns, _) = &route.target { Some(ns) } else { None };
        let body = match call.request.body(settings.limits.max_depth) {
            // A bare GraphQL query is not JSON.
            Err(_) if matches!(plan, Plan::QueryApp(_)) => None,
            body => body?.filter(|_| ns != Some(&settings.auth.users)),
        };
        let operation = Box::new(OperationInfo {
            caller: call.principal.clone(),
            kind: kind_of(plan),
            path: route.path(),
            collection: ns.map(ToString::to_string),
            body: body.map(|body| to_value(body, JsonMode::Agent)),
            from_agent: call.profile.agent().is_some(),
            dry_run: call.profile.agent().is_some_and(|agent| {
                agent.dry_run || (agent.confirm.is_none() && mutation.is_some_and(Mutation::is_filtered))
            }),
        });
        for hook in &self.hooks {
            hook.before(&operation).await?;
        }
        Ok(Some(operation))
    }

    pub async fn after(&self, operation: Option<Box<OperationInfo>>, failure: Option<&Error>) {
        let Some(operation) = operation else { return };
        for hook in &self.hooks {
            // A write that has committed must not be reported as failed. A panic is logged where it is caught.
            let after = catching_panics(async {
                hook.after(&operation, failure).await;
                Ok(())
            });
            if tokio::time::timeout(AFTER_LIMIT, after).await.is_err() {
                tracing::warn!(path = operation.path, "an after hook took too long, and was dropped");
            }
        }
    }
}

fn kind_of(plan: &Plan) -> OperationKind {
    match plan {
        Plan::Find(_) | Plan::Count(_) | Plan::Aggregate(_) | Plan::QueryApp(_) => OperationKind::Read,
        Plan::Write(write) if write.write.mutation.only_inserts() => OperationKind::Create,
        Plan::Write(write) if write.write.mutation.deletes() => OperationKind::Delete,
        Plan::Write(_) => OperationKind::Update,
        Plan::Manage(_) => OperationKind::Manage,
        Plan::Watch(..) => OperationKind::Watch,
        Plan::Annotate(_) => OperationKind::Annotate,
        Plan::Invoke(_) => OperationKind::Function,
    }
}
