//! Builds an aggregation's resource.

use http::Method;

use super::view::View;
use crate::agent::mcp::McpResource;
use crate::api::actions::RunAggregation;
use crate::model::metadata::StoredPipeline;
use crate::request::description::Action;
use crate::request::route::Route;

pub(super) fn build(view: View<'_>, route: &Route, stored: &StoredPipeline) -> Option<McpResource> {
    let resource = view.resource(route, "aggregation", stored.mcp.as_ref()?)?;
    let depends_on = view.gate.standing(&Method::GET, route)?.depends_on;
    let action = Action { depends_on, ..RunAggregation::describe(route.segments.last()?, stored) };
    let keywords = stored.variables.keys().cloned().collect();
    Some(McpResource {
        revision: stored.revision,
        keywords,
        subscribable: !stored.writes(),
        ..resource.with_action(action)
    })
}
