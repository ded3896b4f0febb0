//! What a token can be asked for: a resource (RFC 8707) and a scope.

use url::Url;

use crate::store::records::Confinement;

/// The scopes that Docent's own tokens can have.
pub(crate) const SCOPES: [&str; 2] = ["read", "write"];

/// The two resources that a token can be for.
#[derive(Clone, Debug)]
pub(crate) struct Resources {
    /// Every path. It is also the issuer of OAuth tokens.
    pub whole: String,
    /// `/mcp` alone.
    pub mcp: String,
}

impl Resources {
    pub fn at(base: String) -> Self {
        Self { mcp: format!("{base}/mcp"), whole: base }
    }

    /// The limits that a client asks for, or `None` if `resource` is not ours. Unknown scopes are ignored.
    pub fn requested(&self, resource: Option<&str>, scope: Option<&str>) -> Option<Confinement> {
        let normal =
            |text: &str| Url::parse(text).ok().map(|url| url.as_str().trim_end_matches('/').to_owned());
        let mcp_only = match resource.map(normal) {
            None => false,
            Some(None) => return None,
            Some(url) if url == normal(&self.mcp) => true,
            Some(url) if url == normal(&self.whole) => false,
            Some(_) => return None,
        };
        let has = |wanted| scope.unwrap_or_default().split(' ').any(|given| given == wanted);
        Some(Confinement { read_only: has("read") && !has("write"), mcp_only })
    }
}

impl Confinement {
    /// The limits of both.
    pub fn and(self, other: Self) -> Self {
        Self { read_only: self.read_only || other.read_only, mcp_only: self.mcp_only || other.mcp_only }
    }

    pub fn scope(self) -> &'static str {
        if self.read_only { "read" } else { "read write" }
    }
}
