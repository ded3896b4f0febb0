//! Builds an aggregation's resource, and the request that runs it.

use http::Method;

use super::calls::Prepared;
use super::known_fields::KnownFields;
use super::pipeline;
use super::repair::Repair;
use super::view::View;
use crate::agent::mcp::{Action, Call, McpResource, Param, ParamType};
use crate::base::error::Result;
use crate::base::urls::encode;
use crate::model::metadata::StoredPipeline;
use crate::request::http::HttpRequest;
use crate::request::route::Route;

const EXECUTE: &str = "execute";
const PAGING: [&str; 2] = ["page", "pagesize"];

pub(super) fn build(view: View<'_>, route: &Route, stored: &StoredPipeline) -> Option<McpResource> {
    let resource = view.resource(route, "aggregation", stored.mcp.as_ref()?)?;
    let standing = view.gate.standing(&Method::GET, route)?;
    let mut params = pipeline::params(stored);
    for name in PAGING.into_iter().filter(|_| stored.is_paged()) {
        params.entry(name.to_owned()).or_insert_with(|| Param::new(ParamType::Integer));
    }
    let action = if stored.writes() { Action::write(EXECUTE) } else { Action::read(EXECUTE) };
    let path_template = format!("/_aggrs/{}", encode(route.segments.last()?));
    let action = Action {
        method: "GET",
        path_template,
        params,
        envelope: Some("avars"),
        depends_on: standing.depends_on,
        ..action
    };
    let keywords = stored.variables.keys().cloned().collect();
    Some(McpResource {
        revision: stored.revision,
        keywords,
        subscribable: !stored.writes(),
        ..resource.with_action(action)
    })
}

pub(super) fn prepare(
    view: View<'_>,
    route: &Route,
    stored: &StoredPipeline,
    call: &Call,
    known: &KnownFields,
) -> Result<Prepared> {
    let mut repair = Repair::new(known);
    let request = pipeline::with_variables(
        view,
        HttpRequest::new(Method::GET, route.path()),
        stored,
        call,
        "",
        &mut repair,
    )?;
    let request = PAGING
        .into_iter()
        .fold(request, |request, name| pipeline::with_option(request, stored, call, name, name));
    Ok(Prepared { request, hints: repair.hints })
}
