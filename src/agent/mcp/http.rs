//! `/mcp` over streamable HTTP. Each POST is answered by itself, and sessions and their streams are kept here.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use http::header::ACCEPT;
use http::{Method, StatusCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Tools;
use super::direct::ToolCall;
use super::handler::{Caller, Handler};
use super::listener::Notice;
use super::sessions::{Session, Sessions};
use crate::access::auth::Principal;
use crate::base::error::{Error, ErrorCase, Result};

const SESSION_ID: &str = "mcp-session-id";
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(crate) struct Endpoint {
    tools: Arc<Tools>,
    service: StreamableHttpService<Handler, NeverSessionManager>,
    pub sessions: Sessions,
}

impl Endpoint {
    pub fn new(tools: Arc<Tools>, shutdown: &CancellationToken) -> Self {
        let sessions = Sessions::new(&tools.settings.limits, tools.sealer.clone(), shutdown.clone());
        // rmcp's own cancellation would cut off calls in flight, so only listeners hear of shutdown.
        let handler = Handler::for_http(tools.clone(), sessions.quota.clone(), shutdown.clone());
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(tools.settings.limits.mcp_body_bytes())
            .with_sse_keep_alive(Some(KEEP_ALIVE))
            .disable_allowed_hosts();
        let service = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config);
        Self { tools, service, sessions }
    }

    pub async fn handle(&self, principal: Principal, mut request: Request<Bytes>) -> Result<Response> {
        if principal.is_anonymous() && !self.tools.settings.mcp.allow_anonymous {
            return Err(Error::unauthenticated("Sign in to use MCP"));
        }
        let id = request.headers().get(SESSION_ID).map(|id| id.to_str().unwrap_or_default().to_owned());
        let session = id.as_ref().map(|id| self.sessions.resume(id, &principal)).transpose()?;
        match (request.method(), session) {
            (&Method::POST, session) => {
                if let Some(call) = ToolCall::recognise(request.headers(), request.body()) {
                    return call.answer(&self.tools, principal).await;
                }
                let caller = Arc::new(Caller {
                    principal,
                    listener: session.map(|session| session.listener.clone()),
                    initialized: false.into(),
                    listening: CancellationToken::new(),
                });
                request.extensions_mut().insert(caller.clone());
                let is_listen = request
                    .headers()
                    .get("mcp-method")
                    .is_some_and(|method| method == "subscriptions/listen");
                let mut response =
                    Box::pin(self.service.handle(request.map(Body::from))).await.map(Body::new);
                if is_listen
                    && response
                        .headers()
                        .get(http::header::CONTENT_TYPE)
                        .is_some_and(|kind| kind == "text/event-stream")
                {
                    // rmcp acknowledges first. Holding that back means that no change after it is missed.
                    let _ = tokio::time::timeout(KEEP_ALIVE, caller.listening.cancelled()).await;
                }
                if caller.initialized.load(Ordering::Relaxed) {
                    response.headers_mut().insert(
                        SESSION_ID,
                        self.sessions.start(&caller.principal)?.try_into().map_err(Error::internal)?,
                    );
                }
                Ok(response)
            }
            (&Method::GET, Some(session))
                if request
                    .headers()
                    .get(ACCEPT)
                    .and_then(|types| types.to_str().ok())
                    .is_some_and(|types| types.contains("text/event-stream")) =>
            {
                Ok(self.stream(session, principal))
            }
            (&Method::GET, Some(_)) => {
                Err(Error::invalid("Send Accept: text/event-stream").in_case(ErrorCase::NotAcceptable))
            }
            (&Method::DELETE, Some(_)) => {
                self.sessions.delete(&id.unwrap_or_default());
                Ok(StatusCode::NO_CONTENT.into_response())
            }
            _ => Ok((
                StatusCode::METHOD_NOT_ALLOWED,
                [(http::header::ALLOW, "POST")],
                "Use POST, or GET or DELETE with an Mcp-Session-Id",
            )
                .into_response()),
        }
    }

    fn stream(&self, session: Arc<Session>, principal: Principal) -> Response {
        let ended = session.take_stream().cancelled_owned();
        let events = session.listener.clone().notices(self.tools.clone(), principal).take_until(ended).map(move |notice| {
            // Holding the session here is what keeps it from being swept.
            session.touch();
            let message = match notice {
                Notice::ToolsChanged => json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" }),
                Notice::ResourcesChanged => json!({ "jsonrpc": "2.0", "method": "notifications/resources/list_changed" }),
                Notice::Updated(uri) => json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": { "uri": uri } }),
            };
            Event::default().data(message.to_string())
        });
        // Some clients and proxies pass on no headers until a first byte follows them.
        let events =
            futures::stream::iter([Event::default().comment("")]).chain(events).map(Ok::<_, Infallible>);
        Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)).into_response()
    }
}
