//! How a client that has only the URL finds out where to sign in (RFC 9728 and RFC 8414).

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use url::Url;

use crate::access::auth::SCOPES;
use crate::base::error::{Error, Result};
use crate::edge::node::Node;

const RESOURCE: &str = "oauth-protected-resource";
const SERVER: &str = "oauth-authorization-server";

#[derive(Serialize)]
struct ProtectedResource<'a> {
    resource: &'a str,
    resource_name: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    authorization_servers: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scopes_supported: Vec<&'a str>,
    bearer_methods_supported: [&'a str; 1],
}

#[derive(Serialize)]
struct ServerMetadata<'a> {
    issuer: &'a str,
    authorization_endpoint: String,
    token_endpoint: String,
    registration_endpoint: String,
    revocation_endpoint: String,
    scopes_supported: &'a [&'a str],
    response_types_supported: &'a [&'a str],
    grant_types_supported: &'a [&'a str],
    code_challenge_methods_supported: &'a [&'a str],
    token_endpoint_auth_methods_supported: &'a [&'a str],
    revocation_endpoint_auth_methods_supported: &'a [&'a str],
    authorization_response_iss_parameter_supported: bool,
}

/// The `WWW-Authenticate` of a 401 on `/mcp`.
pub(in crate::edge::server) fn mcp_challenge(node: &Node, had_credential: bool) -> String {
    let error = if had_credential { ", error=\"invalid_token\"" } else { "" };
    format!(
        "Bearer resource_metadata=\"{}/.well-known/{RESOURCE}/mcp\"{error}",
        node.api.authenticator.resources.whole
    )
}

pub(super) async fn document(State(node): State<Arc<Node>>, Path(path): Path<String>) -> Result<Response> {
    let resources = &node.api.authenticator.resources;
    let path = path.trim_end_matches('/');
    let (name, suffix) = path.split_at(path.find('/').unwrap_or(path.len()));
    // Where the public URL has a path, the RFCs put it after the document's name.
    let base = Url::parse(&resources.whole).map_err(Error::internal)?;
    let in_full = suffix.strip_prefix(base.path().trim_end_matches('/'));
    let names = |wanted| suffix == wanted || in_full == Some(wanted);
    match name {
        RESOURCE if names("/mcp") => Ok(protected_resource(&node, &resources.mcp)),
        RESOURCE if names("") => Ok(protected_resource(&node, &resources.whole)),
        SERVER if names("") => node.authorization_server().map(|_| server_metadata(&resources.whole)),
        _ => Err(Error::not_found("There is no such document")),
    }
}

/// Clients take the first server, so an outside provider goes before the built-in one.
fn protected_resource(node: &Node, resource: &str) -> Response {
    let providers = &node.settings.auth.providers;
    let own = node.oauth.as_ref().map(|_| node.api.authenticator.resources.whole.as_str());
    Json(ProtectedResource {
        resource,
        resource_name: "Docent",
        authorization_servers: providers.iter().map(|provider| provider.issuer.as_str()).chain(own).collect(),
        scopes_supported: providers
            .first()
            .map_or(SCOPES.into(), |first| first.scopes.iter().map(String::as_str).collect()),
        bearer_methods_supported: ["header"],
    })
    .into_response()
}

fn server_metadata(issuer: &str) -> Response {
    Json(ServerMetadata {
        issuer,
        authorization_endpoint: format!("{issuer}/authorize"),
        token_endpoint: format!("{issuer}/token"),
        registration_endpoint: format!("{issuer}/register"),
        revocation_endpoint: format!("{issuer}/revoke"),
        scopes_supported: &SCOPES,
        response_types_supported: &["code"],
        grant_types_supported: &["authorization_code", "refresh_token", "client_credentials", "password"],
        code_challenge_methods_supported: &["S256"],
        token_endpoint_auth_methods_supported: &["none", "client_secret_basic", "client_secret_post"],
        revocation_endpoint_auth_methods_supported: &["none"],
        authorization_response_iss_parameter_supported: true,
    })
    .into_response()
}
