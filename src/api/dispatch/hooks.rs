//! What hooks are told of an operation.

use super::ApiCall;
use crate::api::extend::OperationInfo;
use crate::api::operation::Operation;
use crate::base::ejson::{JsonMode, to_value};
use crate::base::error::Result;
use crate::config::settings::Settings;
use crate::request::http::HttpForm;
use crate::request::route::Target;

pub(super) fn describe(call: &ApiCall, operation: &Operation, settings: &Settings) -> Result<OperationInfo> {
    let (route, writes) = (&call.request.route, &call.profile.writes);
    let ns = if let Target::Collection(ns, _) = &route.target { Some(ns) } else { None };
    let body = match call.request.http().body(settings.limits.max_depth) {
        // A bare GraphQL query is not JSON.
        Err(_) if matches!(operation, Operation::QueryApp(_)) => None,
        _ if ns == Some(&settings.auth.users) => None,
        body => body?,
    };
    Ok(OperationInfo {
        caller: call.principal.clone(),
        kind: operation.kind(),
        path: route.path(),
        collection: ns.map(ToString::to_string),
        body: body.map(|body| to_value(body, JsonMode::Agent)),
        from_agent: call.profile.from_agent,
        dry_run: match operation {
            Operation::Write(bound) => writes.only_previews(&bound.write.mutation),
            _ => writes.dry_run,
        },
    })
}
