//! The two ends of a prepared request: printed as a descriptor, or run and reported as a result.

use std::sync::Arc;

use async_trait::async_trait;
use bson::{Bson, doc};
use http::Method;

use super::view::{Bases, Pinned};
use crate::access::auth::Principal;
use crate::agent::mcp::{Call, CallResult, Descriptor, McpContext, WriteLog};
use crate::api::dispatch::{self, Api, Outcome};
use crate::base::ejson::{JsonMode, to_json, to_value};
use crate::base::error::{Error, ErrorCode, Result};
use crate::request::http::HttpRequest;
use crate::request::operation::{AgentCall, Profile};
use crate::request::outcome::Written;
use crate::store::records::{AuditOutcome, AuditRecord};

/// Query parameters that RESTHeart lacks.
const OWN_PARAMETERS: [&str; 4] = ["pipeline", "expand", "cursor", "poll"];

/// A tool call, as the request that it stands for.
pub(super) struct Prepared {
    pub request: HttpRequest,
    /// What was repaired on the way.
    pub hints: Vec<String>,
}

pub(super) fn agent_call(call: &Call) -> AgentCall {
    AgentCall {
        resource: call.resource.uri.clone(),
        action: call.action.name.clone(),
        dry_run: call.dry_run,
        confirm: call.confirm.clone(),
        idempotency_key: call.idempotency_key.clone(),
    }
}

fn on_the_road(ctx: &McpContext, call: &Call, request: HttpRequest) -> Result<dispatch::ApiCall> {
    let snapshot = Pinned::of(&call.resource)?.snapshot.clone();
    Ok(dispatch::ApiCall {
        snapshot,
        principal: ctx.principal.clone(),
        request: Arc::new(request),
        profile: Profile::Agent(agent_call(call)),
    })
}

/// The descriptor of `request`, once it has passed every check that needs no data.
pub(super) fn describe(
    api: &Api,
    bases: &Bases,
    ctx: &McpContext,
    call: &Call,
    request: HttpRequest,
) -> Result<Descriptor> {
    let api_call = on_the_road(ctx, call, request)?;
    let plan = api.plan(&api_call)?;
    let request = &api_call.request;
    let is_own = matches!(plan, dispatch::Plan::Annotate(_) | dispatch::Plan::Invoke(_))
        || OWN_PARAMETERS.iter().any(|name| request.parameter(name).is_some());
    let descriptor = Descriptor::http(
        request.method.as_str(),
        format!("{}{}", if is_own { &bases.public } else { &bases.api }, request.path_and_query()),
    );
    let body = request.body(api.settings.limits.max_depth)?;
    Ok(body
        .into_iter()
        .fold(descriptor, |descriptor, body| descriptor.with_body(to_value(body, JsonMode::Exact))))
}

/// Refuses any transport but HTTP.
pub(super) fn require_http(call: &Call) -> Result<()> {
    match call.transport.as_deref() {
        Some(other) if !other.eq_ignore_ascii_case("http") => {
            Err(Error::invalid(format!("`{}` has no transport `{other}`", call.action.name))
                .with_hint("Use `http`."))
        }
        _ => Ok(()),
    }
}

/// Runs a prepared call. Returns its result, and whether it found nothing.
pub(super) async fn run(
    api: &Arc<Api>,
    ctx: &McpContext,
    call: &Call,
    prepared: Prepared,
) -> Result<(CallResult, bool)> {
    let Prepared { request, mut hints } = prepared;
    let method = request.method.clone();
    let (mut result, is_empty) = match api.run(on_the_road(ctx, call, request)?).await? {
        Outcome::Data(data) => (
            CallResult {
                total: data.total,
                next_cursor: data.next_cursor,
                hints: data.hints,
                ..CallResult::of_json(data.json)
            },
            data.is_empty,
        ),
        Outcome::Written(written) => {
            let is_empty = written.preview.as_ref().is_some_and(|preview| preview.matched == 0);
            (report(written, &method, api.settings.limits.max_result_bytes), is_empty)
        }
        Outcome::Defined(_) | Outcome::Stream(_) | Outcome::App(..) => {
            return Err(Error::internal("a tool call became a request that tools cannot make"));
        }
    };
    hints.append(&mut result.hints);
    Ok((CallResult { hints, ..result }, is_empty))
}

fn report(written: Written, method: &Method, budget: usize) -> CallResult {
    let json = |body: bson::Document| CallResult::of_json(to_json(&Bson::from(body), JsonMode::Agent));
    let count = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    let result = match (written.preview, written.value, method) {
        (Some(_), Some(value), _) => CallResult { dry_run: true, ..CallResult::of_json(value) },
        (None, Some(value), _) => CallResult::of_json(value),
        (Some(preview), None, _) => {
            let hints = preview.confirm.iter().map(|_| "Nothing is written yet. If these are the right documents, repeat the call with `confirm`.".into()).collect();
            CallResult {
                dry_run: true,
                confirm: preview.confirm,
                hints,
                ..json(doc! { "matched": count(preview.matched), "sample_ids": preview.sample_ids })
            }
        }
        (None, None, &Method::POST) => {
            let (mut ids, mut bytes) = (written.ids, 500);
            let all = ids.len();
            ids.retain(|id| {
                bytes += to_json(id, JsonMode::Agent).len() + 1;
                bytes < budget
            });
            let hints = Vec::from_iter((ids.len() < all).then(|| {
                format!("All were stored, but only the first {} ids fit in the result.", ids.len())
            }));
            CallResult {
                status: 201,
                hints,
                ..json(doc! { "inserted": count(written.inserted), "ids": ids })
            }
        }
        (None, None, &Method::DELETE) => json(doc! { "deleted": count(written.deleted) }),
        (None, None, _) => {
            json(doc! { "matched": count(written.matched), "modified": count(written.modified) })
        }
    };
    if written.replayed {
        result.with_hint(
            "This idempotency_key was seen before: this is the first result, and nothing was written again.",
        )
    } else {
        result
    }
}

#[async_trait]
impl WriteLog for Api {
    async fn record(&self, principal: &Principal, resource: &str, action: &str, failure: Option<&Error>) {
        let outcome = failure.map_or(AuditOutcome::Committed, |_| AuditOutcome::Failed);
        let record = AuditRecord {
            error: failure.map(|error| error.code().as_str().to_owned()),
            ..AuditRecord::new(
                principal.name(),
                principal.key_id(),
                resource,
                action,
                outcome,
                &self.settings,
            )
        };
        let engine = self.engine.clone();
        let storing = self.tasks.spawn(async move { engine.audit(record).await });
        // With MongoDB away, the caller is not kept waiting a second time.
        if !failure
            .is_some_and(|error| matches!(error.code(), ErrorCode::Unavailable | ErrorCode::OutcomeUnknown))
        {
            let _ = storing.await;
        }
    }
}
