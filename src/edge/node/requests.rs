//! What every page and route needs of a network request: its sender, their address and its body.

use std::net::{IpAddr, SocketAddr};

use axum::body::Body;
use axum::extract::ConnectInfo;
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::request::Parts;

use super::Node;
use crate::access::auth::Principal;
use crate::base::error::{Error, ErrorCase, ErrorCode, Result};

impl Node {
    /// The nearest hop that is not a trusted proxy. Earlier entries of `X-Forwarded-For` could be forged.
    pub(crate) fn client_address(&self, parts: &Parts) -> Option<IpAddr> {
        let ConnectInfo(peer) = parts.extensions.get::<ConnectInfo<SocketAddr>>()?;
        let headers = parts.headers.get_all("x-forwarded-for").iter().rev();
        let mut hops = headers.flat_map(|header| header.as_bytes().rsplit(|byte| *byte == b','));
        let mut address = peer.ip().to_canonical();
        while self.settings.trusted_proxies.iter().any(|proxies| proxies.0.contains(&address))
            && let Some(earlier) = hops.next().and_then(parse_hop)
        {
            address = earlier.to_canonical();
        }
        Some(address)
    }

    /// Who sent this request.
    pub(crate) async fn authenticate(&self, parts: &Parts) -> Result<Principal> {
        self.api.authenticator.authenticate(&parts.headers, self.client_address(parts)).await
    }

    /// A whole body of at most `limit` bytes. One that says it is larger is refused unread.
    pub(crate) async fn read_body(&self, parts: &Parts, body: Body, limit: usize) -> Result<Bytes> {
        let too_large = || {
            Error::limit(format!("The body is larger than {limit} bytes (limits.max_body_bytes)"))
                .in_case(ErrorCase::BodyTooLarge)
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

/// Some proxies add the client's port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip())).ok()
}
