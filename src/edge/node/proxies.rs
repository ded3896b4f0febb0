//! Finds a client's address behind the proxies in `trusted_proxies`.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use http::request::Parts;

use super::Node;

impl Node {
    /// The nearest hop that is not a trusted proxy. Whatever stands before it in `X-Forwarded-For` is its own claim.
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
}

/// Some proxies add the client's port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip())).ok()
}
