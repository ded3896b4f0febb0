//! Which web pages may make a request. A browser sends its saved credentials with any site's form or WebSocket,
//! and CORS stops neither.

use http::header::{HOST, ORIGIN, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method};
use url::Url;

use super::Node;
use crate::base::error::{Error, Result};
use crate::base::urls::is_loopback;

/// The sites whose pages a route accepts, besides that of `public_url`.
#[derive(Clone, Copy)]
struct Accepted {
    /// The site that the request's own `Host` names.
    same_host: bool,
    /// Those in `allowed_origins`.
    listed: bool,
}

impl Node {
    /// For the HTTP API and sign-in. CORS keeps another site from reading what a plain GET answers.
    pub(crate) fn check_origin(&self, parts: &Parts) -> Result<()> {
        if parts.method == Method::GET && !parts.headers.contains_key(UPGRADE) {
            return Ok(());
        }
        self.check_site(parts, Accepted { same_host: true, listed: true })
    }

    /// For `/mcp`. It also refuses an unknown `Host`, to stop DNS rebinding.
    pub(crate) fn check_mcp_origin(&self, parts: &Parts) -> Result<()> {
        let authority = authority_of(parts);
        let host = match authority.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => host,
            _ => authority,
        };
        let is_this = |name: &str| name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(authority);
        let is_local = is_loopback(host);
        let is_known = is_local
            || self.settings.allowed_hosts.iter().any(|allowed| is_this(allowed))
            || self.public_url.as_ref().and_then(Url::host_str).is_some_and(is_this);
        if !is_known {
            return Err(Error::forbidden(format!("The Host `{authority}` is not allowed"))
                .with_hint("Set public_url, or add it to allowed_hosts."));
        }
        self.check_site(parts, Accepted { same_host: is_local, listed: true })
    }

    /// For the console's forms, sign-in included, which has no session to take a token from.
    pub(crate) fn check_console_origin(&self, parts: &Parts) -> Result<()> {
        let is_own = match parts.headers.get("sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => self.check_site(parts, Accepted { same_host: true, listed: false }).is_ok(),
        };
        if is_own { Ok(()) } else { Err(Error::forbidden("This form was sent from another site")) }
    }

    fn check_site(&self, parts: &Parts, accepted: Accepted) -> Result<()> {
        let Some(origin) = parts.headers.get(ORIGIN).map(text_of) else { return Ok(()) };
        let is_same_host = origin.split_once("://").is_some_and(|(_, site)| site == authority_of(parts));
        if (accepted.same_host && is_same_host)
            || (accepted.listed && self.settings.allows_origin(origin))
            || self.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
        {
            return Ok(());
        }
        Err(Error::forbidden(format!("The Origin `{origin}` is not allowed"))
            .with_hint("Add it to allowed_origins."))
    }
}

fn authority_of(parts: &Parts) -> &str {
    let in_target = || parts.uri.authority().map(http::uri::Authority::as_str);
    parts.headers.get(HOST).map(text_of).or_else(in_target).unwrap_or_default()
}

/// A header that is not text matches nothing.
fn text_of(header: &HeaderValue) -> &str {
    header.to_str().unwrap_or("?")
}
