//! The cookie session. It is sealed with the cluster's secret, so any node accepts it.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use bson::{DateTime, Document, doc};
use http::HeaderMap;
use http::header::COOKIE;
use serde::{Deserialize, Serialize};

use crate::access::auth::Principal;
use crate::base::crypto::{Digest, digest, random_text};
use crate::base::error::{Error, ErrorCode, Result};
use crate::edge::node::Node;
use crate::store::records;

const COOKIE_NAME: &str = "docent_console";
const LIFETIME_SECONDS: i64 = 8 * 60 * 60;

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    /// Random, and known only to this session's pages.
    id: String,
    user: String,
    /// A fingerprint of the password hash, so that changing the password ends every session.
    password_stamp: String,
    expires_at: DateTime,
}

impl Session {
    /// The `Set-Cookie` value that starts a session.
    pub fn start(node: &Node, operator: &Principal) -> Result<String> {
        let session = Self {
            id: random_text::<16>(),
            user: operator.name().to_owned(),
            password_stamp: password_stamp(operator),
            expires_at: DateTime::now().saturating_add_millis(LIFETIME_SECONDS * 1000),
        };
        Ok(cookie(node, &node.sealer.seal(&binding(), &session)?, LIFETIME_SECONDS))
    }

    /// The request's session, if it has not ended and its user still has the root role.
    pub async fn resume(node: &Node, headers: &HeaderMap) -> Result<Option<(Self, Principal)>> {
        let cookies = headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        let session = cookies
            .flat_map(|line| line.split(';'))
            .filter_map(|pair| pair.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
            .filter_map(|token| node.sealer.open::<Self>(&binding(), token))
            .find(|session| session.expires_at > DateTime::now());
        let Some(session) = session else { return Ok(None) };
        node.api.authenticator.check_current()?;
        let operator = match node.api.authenticator.by_name(&session.user).await {
            Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
            found => found?,
        };
        if !operator.has_role(&node.settings.auth.root_role)
            || password_stamp(&operator) != session.password_stamp
            || session.has_ended(node).await?
        {
            return Ok(None);
        }
        Ok(Some((session, operator)))
    }

    /// Ends it on every node, and gives the `Set-Cookie` value that removes it.
    pub async fn end(&self, node: &Node) -> Result<String> {
        if node.cluster.state_writable {
            let expiry = doc! { "$set": { "expires_at": self.expires_at } };
            receipts(node).update_one(self.receipt(), expiry).upsert(true).await?;
        }
        Ok(cookie(node, "", 0))
    }

    pub fn form_token(&self) -> &str {
        &self.id
    }

    pub fn check_form_token(&self, given: &str) -> Result<()> {
        verify_slices_are_equal(given.as_bytes(), self.id.as_bytes()).map_err(|_| {
            Error::forbidden("This form belongs to another session").with_hint("Load the page again.")
        })
    }

    async fn has_ended(&self, node: &Node) -> Result<bool> {
        Ok(node.cluster.state_writable && receipts(node).find_one(self.receipt()).await?.is_some())
    }

    fn receipt(&self) -> Document {
        doc! { "_id": format!("signed-out:{}", self.id) }
    }
}

fn receipts(node: &Node) -> mongodb::Collection<Document> {
    records::receipts(&node.settings).on(&node.cluster.client)
}

fn binding() -> Digest {
    digest(&[b"console session"])
}

fn password_stamp(operator: &Principal) -> String {
    hex::encode(digest(&[operator.user.password_hash.as_deref().unwrap_or_default().as_bytes()]))
}

/// With no `Path`, a browser keeps it to the console's folder, under whatever prefix a proxy adds.
fn cookie(node: &Node, value: &str, seconds: i64) -> String {
    let secure = if node.settings.public_base().starts_with("https:") { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}
