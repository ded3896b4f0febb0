//! The server's own paths, and the fallback that hands every other to the API.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router, middleware};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, ORIGIN, UPGRADE, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde_json::json;

use super::{cors, operations, reply, sign_in, streams};
use crate::access::auth::Principal;
use crate::api::dispatch::Outcome;
use crate::base::error::{Error, ErrorCode, Result, catching_panics};
use crate::edge::node::Node;
use crate::request::http::ApiRequest;

pub(crate) fn router(node: Arc<Node>) -> Router {
    Router::new()
        .route("/ping", get(async || Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))))
        .route("/ready", get(ready))
        .route("/metrics", get(operations::metrics))
        .route("/openapi.json", get(operations::openapi))
        .route("/mcp", any(mcp))
        .route("/mcp/", any(mcp))
        .merge(sign_in::routes())
        .fallback(api)
        .layer(middleware::from_fn_with_state(node.clone(), cors::apply))
        .merge(if node.settings.console.enabled { crate::edge::console::router() } else { Router::new() })
        .layer(middleware::from_fn_with_state(node.clone(), operations::count))
        .with_state(node)
}

async fn ready(State(node): State<Arc<Node>>) -> Result<Response> {
    node.api.store.health.check().map(|()| Json(json!({ "status": "ready" })).into_response())
}

impl Node {
    /// Who sent this request.
    pub(crate) async fn authenticate(&self, parts: &Parts) -> Result<Principal> {
        self.api.authenticator.authenticate(&parts.headers, self.client_address(parts)).await
    }

    /// A whole body of at most `limit` bytes. One that says it is larger is refused unread.
    pub(crate) async fn read_body(&self, parts: &Parts, body: Body, limit: usize) -> Result<Bytes> {
        let too_large = || {
            Error::limit(format!("The body is larger than {limit} bytes (limits.max_body_bytes)"))
                .with_status(StatusCode::PAYLOAD_TOO_LARGE)
        };
        let declared =
            parts.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if declared.is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        match tokio::time::timeout(self.settings.limits.client_timeout(), axum::body::to_bytes(body, limit))
            .await
        {
            Ok(Ok(bytes)) => Ok(bytes),
            Ok(Err(error))
                if std::error::Error::source(&error)
                    .is_some_and(|cause| cause.is::<http_body_util::LengthLimitError>()) =>
            {
                Err(too_large())
            }
            Ok(Err(_)) => Err(Error::invalid("The body ended early")),
            Err(_) => {
                Err(Error::new(ErrorCode::Timeout, "The body did not arrive within limits.client_timeout_ms"))
            }
        }
    }
}

async fn mcp(State(node): State<Arc<Node>>, request: Request) -> Response {
    let had_credential = request.headers().contains_key(AUTHORIZATION);
    let answering = async {
        node.mcp.check_source(&request)?;
        let (parts, body) = request.into_parts();
        let principal = node.authenticate(&parts).await?;
        let body = node.read_body(&parts, body, node.settings.limits.mcp_body_bytes()).await?;
        node.mcp.handle(principal, Request::from_parts(parts, body)).await
    };
    challenging(catching_panics(answering).await.into_response(), || {
        Some(sign_in::mcp_challenge(&node, had_credential))
    })
}

async fn api(State(node): State<Arc<Node>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let challenge = basic_challenge(&parts);
    let answering = async {
        let principal = node.authenticate(&parts).await?;
        principal.check_beyond_mcp()?;
        check_origin(&node, &parts)?;
        let upgrade = if parts.headers.contains_key(UPGRADE) {
            WebSocketUpgrade::from_request_parts(&mut parts, &()).await.ok()
        } else {
            None
        };
        let body = node.read_body(&parts, body, node.settings.limits.http_body_bytes()).await?;
        let call = node.api.call(principal, ApiRequest::from_network(parts, body)?)?;
        let request = call.request.clone();
        match node.api.run(call).await? {
            Outcome::Stream(subscription) => streams::respond(&node, &request, subscription, upgrade),
            Outcome::Data(data) => reply::data(data, &request),
            Outcome::Written(written) => reply::written(written, &request, &node.settings),
            Outcome::App(status, json) => Ok(reply::graphql(status, json)),
            Outcome::Defined(defined) => reply::defined(&defined),
        }
    };
    let response = catching_panics(answering).await.into_response();
    challenging(response, || challenge.map(str::to_owned))
}

/// A browser sends its saved credentials with any site's form or WebSocket, and CORS stops neither.
pub(crate) fn check_origin(node: &Node, parts: &Parts) -> Result<()> {
    let is_exposed = parts.method != http::Method::GET || parts.headers.contains_key(UPGRADE);
    let Some(origin) =
        parts.headers.get(ORIGIN).filter(|_| is_exposed).map(|origin| origin.to_str().unwrap_or("?"))
    else {
        return Ok(());
    };
    let is_own = origin
        .split_once("://")
        .is_some_and(|(_, host)| parts.headers.get(http::header::HOST).is_some_and(|own| own == host))
        || url::Url::parse(&node.settings.public_base())
            .is_ok_and(|url| url.origin().ascii_serialization() == origin);
    if is_own || node.settings.allows_origin(origin) {
        return Ok(());
    }
    Err(Error::forbidden(format!("The Origin `{origin}` is not allowed"))
        .with_hint("Add it to allowed_origins."))
}

/// A browser shows its own dialog for this challenge, so a page can ask for none.
fn basic_challenge(parts: &Parts) -> Option<&'static str> {
    let is_quiet = parts.headers.contains_key("no-auth-challenge")
        || parts
            .uri
            .query()
            .is_some_and(|query| query.split(['&', '=']).any(|name| name == "noauthchallenge"));
    (!is_quiet).then_some("Basic realm=\"RESTHeart Realm\"")
}

pub(crate) fn challenging_basic(response: Response, parts: &Parts) -> Response {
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
