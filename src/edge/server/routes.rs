//! The server's own paths, and the fallback that hands every other to the API.

use std::pin::pin;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router, middleware};
use http::header::{AUTHORIZATION, UPGRADE, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};
use serde_json::json;

use super::{approvals, cors, download, file, health, operations, reply, sign_in, streams, upload};
use crate::access::auth::Principal;
use crate::api::dispatch::{Api, ApiCall, Outcome};
use crate::base::error::{Error, Result, catching_panics};
use crate::base::heavy::apart_if_large;
use crate::edge::node::Node;
use crate::request::http::{HttpForm, HttpRequest};
use crate::request::route::{Route, Target};
use crate::request::session::Joining;

pub(super) fn router(node: Arc<Node>) -> Router {
    Router::new()
        .route("/ping", get(async || Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))))
        .route("/ready", get(ready))
        .route("/metrics", get(operations::metrics))
        .route("/openapi.json", get(operations::openapi))
        .route("/mcp", any(mcp))
        .route("/mcp/", any(mcp))
        .route("/mcp/exports/{token}", any(export))
        .route("/health/db", any(health_of_database))
        .route("/token/redirect", any(token_redirect))
        .merge(sign_in::routes())
        .fallback(api)
        .layer(middleware::from_fn_with_state(node.clone(), cors::apply))
        .merge(if node.settings.console.enabled { crate::edge::console::router() } else { Router::new() })
        .layer(middleware::from_fn_with_state(node.clone(), operations::count))
        .with_state(node)
}

async fn ready(State(node): State<Arc<Node>>) -> Result<Response> {
    node.api.store.health.check()?;
    Ok(Json(json!({ "status": "ready" })).into_response())
}

async fn mcp(State(node): State<Arc<Node>>, request: Request) -> Response {
    let had_credential = request.headers().contains_key(AUTHORIZATION);
    let answering = async {
        let (parts, body) = request.into_parts();
        node.check_mcp_origin(&parts)?;
        let principal = node.authenticate(&parts).await?;
        let body = node.read_json_body(&principal, body, node.settings.limits.mcp_body_bytes()).await?;
        let request = Request::from_parts(parts, body.bytes.clone());
        apart_if_large(
            body.bytes.len(),
            pin!(async {
                if let Some(refusal) = sign_in::ask_for_write_scope(&node, &principal, &body.bytes) {
                    return Ok(refusal);
                }
                node.mcp.handle(principal, request).await
            }),
        )
        .await
    };
    challenging(catching_panics(answering).await.into_response(), || {
        Some(sign_in::mcp_challenge(&node, had_credential))
    })
}

/// Whether the path leads into a collection that exists.
fn is_in_collection(node: &Node, parts: &Parts) -> bool {
    match Route::parse(parts.uri.path(), &node.settings.mounts).map(|route| route.target) {
        Ok(Target::Collection(ns, _)) => node.api.store.latest().collection(&ns).is_some(),
        _ => false,
    }
}

/// Answers a GET with `answer`, unless stored data has the path, or the request may be about to store some there.
async fn unless_stored(
    node: Arc<Node>,
    request: Request,
    answer: impl AsyncFnOnce(&Node, Parts) -> Response,
) -> Response {
    let (parts, body) = request.into_parts();
    let is_read = matches!(parts.method, Method::GET | Method::HEAD);
    let route = Route::parse(parts.uri.path(), &node.settings.mounts);
    let may_create = !is_read && route.is_ok_and(|route| Api::is_stored(&route, &node.api.store.latest()));
    if may_create || is_in_collection(&node, &parts) {
        api(State(node), Request::from_parts(parts, body)).await
    } else if is_read {
        answer(&node, parts).await
    } else {
        StatusCode::METHOD_NOT_ALLOWED.into_response()
    }
}

async fn health_of_database(State(node): State<Arc<Node>>, request: Request) -> Response {
    unless_stored(node, request, async |node, _| health::respond(node).await).await
}

async fn token_redirect(State(node): State<Arc<Node>>, request: Request) -> Response {
    unless_stored(node, request, sign_in::redirect).await
}

/// The link to an export or a file, unless a stored collection has this path and the last segment is no link.
async fn export(State(node): State<Arc<Node>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let open = async || {
        node.check_mcp_origin(&parts)?;
        let principal = node.authenticate(&parts).await?;
        if principal.is_anonymous() && !node.settings.mcp.allow_anonymous {
            return Err(Error::unauthenticated("Sign in as the user who asked for this export"));
        }
        node.api.open_export_link(principal, parts.uri.path().rsplit('/').next().unwrap_or_default())
    };
    let opened = if parts.method == Method::GET { Some(open().await) } else { None };
    let Some(call) = opened.filter(|call| call.is_ok() || !is_in_collection(&node, &parts)) else {
        return api(State(node), Request::from_parts(parts, body)).await;
    };
    let answering = async {
        match node.api.run(call?).await? {
            Outcome::Download(file) => download::respond(file, parts.version),
            Outcome::File(open) => file::respond(*open, &parts.headers).await,
            _ => Err(Error::internal("a link gave no file")),
        }
    };
    challenging_basic(catching_panics(answering).await.into_response(), &parts)
}

async fn api(State(node): State<Arc<Node>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let challenge = basic_challenge(&parts);
    if let Some(page) = approvals::page_for_browser(&node, &parts) {
        return page;
    }
    let answering = async {
        let principal = node.authenticate(&parts).await?;
        let is_audited = principal.is_audited() && parts.method != Method::GET;
        let joining = parts.uri.query().and_then(Joining::in_query);
        if !is_audited && joining.is_none() {
            return receive(&node, principal, parts, body).await;
        }
        let tried = HttpRequest::new(parts.method.clone(), parts.uri.path().to_owned());
        let mut error = match Box::pin(receive(&node, principal.clone(), parts, body)).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        if let Some(joining) = joining {
            error = Box::pin(node.api.engine.abort_after(principal.clone(), joining, error)).await;
        }
        if is_audited {
            error = Box::pin(node.api.audit_refusal(principal, tried, error)).await;
        }
        Err(error)
    };
    let response = catching_panics(answering).await.into_response();
    challenging(response, || challenge.map(str::to_owned))
}

async fn receive(node: &Arc<Node>, principal: Principal, mut parts: Parts, body: Body) -> Result<Response> {
    principal.check_beyond_mcp()?;
    node.check_origin(&parts)?;
    if upload::is_meant_by(node, &parts) {
        return Box::pin(upload::respond(node, principal, parts, body)).await;
    }
    let upgrade = if parts.headers.contains_key(UPGRADE) {
        WebSocketUpgrade::from_request_parts(&mut parts, &()).await.ok()
    } else {
        None
    };
    let body = node.read_json_body(&principal, body, node.settings.limits.http_body_bytes()).await?;
    let (input_bytes, version) = (body.bytes.len() + parts.uri.query().map_or(0, str::len), parts.version);
    let call = node.api.call(principal, HttpRequest::from_network(parts, body.bytes.clone())?)?;
    apart_if_large(input_bytes, pin!(respond(node, call, upgrade, version))).await
}

async fn respond(
    node: &Arc<Node>,
    call: ApiCall,
    upgrade: Option<WebSocketUpgrade>,
    version: Version,
) -> Result<Response> {
    if approvals::is_meant_by(&call) {
        // A refused decision is no write.
        return approvals::respond(node, call).await.map_err(Error::audited);
    }
    if Api::is_csv_import(&call) {
        // A commit must run to its end, even if the client hangs up.
        let api = node.api.clone();
        let importing = node
            .api
            .tasks
            .spawn(async move { apart_if_large(usize::MAX, pin!(api.import_csv(&call))).await });
        let has_rows = importing.await.map_err(Error::internal)??;
        return Ok(if has_rows { StatusCode::OK } else { StatusCode::NOT_MODIFIED }.into_response());
    }
    let request = call.request.clone();
    match node.api.run(call).await? {
        Outcome::Stream(subscription) => streams::respond(node, request.http(), subscription, upgrade),
        Outcome::Download(file) => download::respond(file, version),
        Outcome::File(open) => Box::pin(file::respond(*open, &request.http().headers)).await,
        Outcome::Session(answer) => reply::session(&answer, &node.settings),
        Outcome::Data(data) => reply::data(data, request.http()),
        Outcome::Written(result) => reply::written(result.outcome.written(), &request, &node.settings),
        Outcome::App(status, json) => Ok(reply::graphql(status, json)),
        Outcome::Defined(defined) => reply::defined(&defined),
    }
}

/// A browser shows its own dialog for this challenge, so a page can ask for none.
fn basic_challenge(parts: &Parts) -> Option<&'static str> {
    let is_quiet = parts.headers.contains_key("no-auth-challenge")
        || parts
            .uri
            .query()
            .is_some_and(|query| query.split(['&', '=']).any(|name| name == "noauthchallenge"));
    if is_quiet { None } else { Some("Basic realm=\"RESTHeart Realm\"") }
}

/// Adds the Basic challenge to a 401.
pub(super) fn challenging_basic(response: Response, parts: &Parts) -> Response {
    challenging(response, || basic_challenge(parts).map(str::to_owned))
}

fn challenging(mut response: Response, challenge: impl FnOnce() -> Option<String>) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED
        && let Some(challenge) = challenge().and_then(|text| HeaderValue::try_from(text).ok())
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
