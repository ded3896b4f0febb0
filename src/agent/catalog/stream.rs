//! Builds a change stream's resource, and the requests that follow it.

use http::Method;

use super::calls::Prepared;
use super::known_fields::KnownFields;
use super::pipeline;
use super::repair::Repair;
use super::view::View;
use crate::agent::mcp::{Action, Call, Descriptor, McpResource, Param, ParamType, Transport};
use crate::base::error::{Error, Result};
use crate::base::urls::encode;
use crate::model::metadata::StoredPipeline;
use crate::request::http::HttpRequest;
use crate::request::route::{Route, Target};

pub(super) const SUBSCRIBE: &str = "subscribe";
const POLL: &str = "poll";
const EVENT_STREAM: &str = "text/event-stream";

pub(super) fn build(view: View<'_>, route: &Route, stored: &StoredPipeline) -> Option<McpResource> {
    let block = stored.mcp.as_ref()?;
    let resource = view.resource(route, "change-stream", block)?;
    let standing = view.gate.standing(&Method::GET, route)?;
    let mut params = pipeline::params(stored);
    if let Some(when) = &stored.notify_when {
        let declared = block.params.get(&when.parameter).and_then(|declared| declared.description.clone());
        let description =
            declared.unwrap_or_else(|| format!("Only events whose `{}` holds this value", when.field));
        params
            .entry(when.parameter.clone())
            .or_insert_with(|| Param::new(ParamType::String).with_description(description));
    }
    let path_template = format!("/_streams/{}", encode(route.segments.last()?));
    let subscribe = Action {
        path_template,
        params,
        envelope: Some("avars"),
        depends_on: standing.depends_on,
        readable: false,
        ..Action::read(SUBSCRIBE)
    };
    let poll = Action { name: POLL.into(), ..subscribe.clone() }
        .with_description("The events since `cursor`. Without a cursor it starts now, so call it once before the changes that you want to see.")
        .with_param("wait_seconds", Param::new(ParamType::Integer).with_description("How long to wait for a first event: 0 (the default) to 25"))
        .with_param("max_events", Param::new(ParamType::Integer).with_description("Default 50"));
    let subscribable = subscribe.required().next().is_none();
    let subscribe = subscribe.with_description(
        "A WebSocket or SSE connection, from how_to_call. Tools cannot run it; use `poll`.",
    );
    Some(McpResource {
        revision: stored.revision,
        subscribable,
        ..resource.with_action(subscribe).with_action(poll)
    })
}

/// `unusable` says why this cluster has no change streams.
pub(super) fn detail(
    view: View<'_>,
    route: &Route,
    stored: &StoredPipeline,
    resource: McpResource,
    unusable: Option<Error>,
) -> McpResource {
    let mut resource = pipeline::detail(stored, resource);
    let is_secure = resource.uri.starts_with("https");
    let transport = |name, action: &str, url_scheme, media_type| Transport {
        name,
        actions: vec![action.to_owned()],
        url_scheme,
        media_type,
    };
    resource.transports = Some(vec![
        transport("websocket", SUBSCRIBE, Some(if is_secure { "wss" } else { "ws" }), None),
        transport("sse", SUBSCRIBE, Some(if is_secure { "https" } else { "http" }), Some(EVENT_STREAM)),
        transport("http", POLL, None, None),
    ]);
    if withholds_deletes(view, route) {
        resource.warnings.push("You see only some rows, and this collection keeps no pre- and post-images, so deletes are withheld and events have no updateDescription.".into());
    }
    resource.warnings.extend(unusable.map(|error| error.to_string()));
    resource.details.extend(
        stored
            .mcp
            .as_ref()
            .and_then(|block| block.event_type.clone())
            .map(|text| ("event_type".to_owned(), text.into())),
    );
    resource
}

/// Whether changes at `route` reach this caller through a row filter with no images to judge a deleted row by.
pub(super) fn withholds_deletes(view: View<'_>, route: &Route) -> bool {
    matches!(&route.target, Target::Collection(ns, _) if !view.gate.snapshot.has_images(ns))
        && view.gate.standing(&Method::GET, route).is_some_and(|standing| standing.filters_rows())
}

pub(super) fn prepare(
    view: View<'_>,
    route: &Route,
    stored: &StoredPipeline,
    call: &Call,
    known: &KnownFields,
) -> Result<Prepared> {
    let mut repair = Repair::new(known);
    let mut request = pipeline::with_variables(
        view,
        HttpRequest::new(Method::GET, route.path()),
        stored,
        call,
        "fullDocument.",
        &mut repair,
    )?;
    if let Some((when, value)) =
        stored.notify_when.as_ref().and_then(|when| Some((when, call.args.get(&when.parameter)?.as_str()?)))
    {
        request = request.with_parameter(&when.parameter, value);
    }
    if call.action.name == SUBSCRIBE {
        // Either transport is judged as this one. `for_transport` prints the headers.
        request.headers.insert(http::header::ACCEPT, http::HeaderValue::from_static(EVENT_STREAM));
    } else {
        let wait = call
            .args
            .get("wait_seconds")
            .map_or(Some(0), serde_json::Value::as_u64)
            .filter(|seconds| *seconds <= 25);
        request = request.with_parameter(
            "poll",
            wait.ok_or_else(|| Error::invalid("`wait_seconds` must be from 0 to 25"))?.to_string(),
        );
        request = pipeline::with_option(request, stored, call, "max_events", "max_events");
    }
    Ok(Prepared { request, hints: repair.hints })
}

/// The descriptor of `subscribe`, for the transport that the call asks for.
pub(super) fn for_transport(mut descriptor: Descriptor, call: &Call) -> Result<Descriptor> {
    match call.transport.as_deref().map(str::to_lowercase).as_deref() {
        None | Some("websocket") => Ok(Descriptor {
            transport: "websocket",
            url: descriptor.url.replacen("http", "ws", 1),
            ..descriptor
        }),
        Some("sse") => {
            descriptor.headers.insert("Accept", EVENT_STREAM);
            Ok(Descriptor { transport: "sse", ..descriptor })
        }
        Some(other) => Err(Error::invalid(format!("`subscribe` has no transport `{other}`"))
            .suggesting(other, ["websocket", "sse"])),
    }
}
