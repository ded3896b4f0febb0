//! Which redirect URIs a client may register, and which ones a registration covers.

use url::Url;

use crate::base::urls::{is_loopback_http, is_protected_in_transit};

const MAX_BYTES: usize = 1024;
/// Schemes that a browser handles itself, so no application can own them.
const BROWSER_SCHEMES: [&str; 12] = [
    "about",
    "blob",
    "data",
    "file",
    "filesystem",
    "ftp",
    "http",
    "javascript",
    "vbscript",
    "view-source",
    "ws",
    "wss",
];

/// HTTPS, HTTP on loopback, or an application's own scheme (RFC 8252).
pub(super) fn is_allowed(uri: &str) -> bool {
    let is_safe = |url: Url| {
        (is_protected_in_transit(&url) || !BROWSER_SCHEMES.contains(&url.scheme()))
            && url.username().is_empty()
            && url.password().or(url.fragment()).is_none()
    };
    uri.len() <= MAX_BYTES && Url::parse(uri).is_ok_and(is_safe)
}

/// Whether `given` is `registered`, letter for letter. On loopback the port may differ.
pub(super) fn covers(registered: &str, given: &str) -> bool {
    registered == given
        || around_loopback_port(registered).is_some_and(|parts| Some(parts) == around_loopback_port(given))
}

fn around_loopback_port(uri: &str) -> Option<(&str, &str)> {
    if !is_loopback_http(&Url::parse(uri).ok()?) {
        return None;
    }
    let rest = uri.strip_prefix("http://")?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    Some((host, tail))
}
