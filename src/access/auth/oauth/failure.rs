//! Failures in the words of RFC 6749 and its extensions.

use http::StatusCode;
use serde::Serialize;

use crate::base::error::Error;

/// The `error` of an OAuth reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
pub(crate) enum FailureCode {
    AccessDenied,
    InvalidClient,
    InvalidClientMetadata,
    InvalidGrant,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidTarget,
    ServerError,
    TemporarilyUnavailable,
    UnsupportedGrantType,
    UnsupportedResponseType,
    UnsupportedTokenType,
}

impl From<FailureCode> for &'static str {
    fn from(code: FailureCode) -> Self {
        match code {
            FailureCode::AccessDenied => "access_denied",
            FailureCode::InvalidClient => "invalid_client",
            FailureCode::InvalidClientMetadata => "invalid_client_metadata",
            FailureCode::InvalidGrant => "invalid_grant",
            FailureCode::InvalidRedirectUri => "invalid_redirect_uri",
            FailureCode::InvalidRequest => "invalid_request",
            FailureCode::InvalidTarget => "invalid_target",
            FailureCode::ServerError => "server_error",
            FailureCode::TemporarilyUnavailable => "temporarily_unavailable",
            FailureCode::UnsupportedGrantType => "unsupported_grant_type",
            FailureCode::UnsupportedResponseType => "unsupported_response_type",
            FailureCode::UnsupportedTokenType => "unsupported_token_type",
        }
    }
}

impl FailureCode {
    pub fn because(self, description: impl Into<String>) -> Failure {
        Failure { error: self, error_description: description.into(), status: StatusCode::BAD_REQUEST }
    }
}

/// An OAuth error reply.
#[derive(Debug, Serialize)]
pub(crate) struct Failure {
    pub error: FailureCode,
    pub error_description: String,
    #[serde(skip)]
    pub status: StatusCode,
}

impl Failure {
    pub fn foreign_resource() -> Self {
        FailureCode::InvalidTarget
            .because("resource must be this server's public URL, or that followed by /mcp")
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.status() {
            StatusCode::UNAUTHORIZED => FailureCode::InvalidClient,
            StatusCode::FORBIDDEN => FailureCode::AccessDenied,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                FailureCode::TemporarilyUnavailable
            }
            status if status.is_server_error() => FailureCode::ServerError,
            _ => FailureCode::InvalidRequest,
        };
        Self { status: error.status(), ..code.because(error.to_string()) }
    }
}
