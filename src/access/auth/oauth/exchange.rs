//! Trades a code or a refresh token for new tokens, once each, and revokes grants.

use aws_lc_rs::digest::SHA256;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bson::DateTime;
use serde::{Deserialize, Serialize};

use super::{AuthorizationServer, Failure, FailureCode, in_seconds};
use crate::access::auth::tokens::{IssuedFor, Provenance};
use crate::access::auth::{AccessToken, Principal};
use crate::base::crypto::{Digest, Sealer, digest};
use crate::base::error::{Error, ErrorCase};
use crate::store::cluster::promptly;
use crate::store::definitions::Change;
use crate::store::records::{ApiKey, Confinement, OAuthGrant};

/// A client outlives its last refresh token by this long, so that its user can sign in with it again.
const CLIENT_SPARE_SECONDS: u32 = 90 * 86_400;

/// The PKCE challenge and redirect URI that a code is bound to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Proof {
    pub redirect_uri: String,
    pub challenge: String,
}

impl Proof {
    fn is_met(&self, verifier: &str, redirect_uri: Option<&str>) -> bool {
        let challenge =
            BASE64_URL_SAFE_NO_PAD.encode(aws_lc_rs::digest::digest(&SHA256, verifier.as_bytes()));
        (43..=128).contains(&verifier.len())
            && challenge == self.challenge
            && redirect_uri.is_none_or(|given| given == self.redirect_uri)
    }
}

/// The sealed content of an authorization code or a refresh token. Only a code has a `proof`.
#[derive(Serialize, Deserialize)]
pub(super) struct Ticket {
    grant: String,
    client: String,
    generation: i64,
    mcp_only: bool,
    proof: Option<Proof>,
}

impl Ticket {
    pub fn of(grant: &OAuthGrant, proof: Option<Proof>) -> Self {
        Self {
            grant: grant.id.clone(),
            client: grant.client.clone(),
            generation: grant.generation,
            mcp_only: grant.confinement.mcp_only,
            proof,
        }
    }

    pub fn seal(&self, sealer: &Sealer) -> Result<String, Error> {
        sealer.seal(&Self::binding(), self)
    }

    fn open(sealer: &Sealer, sealed: &str) -> Option<Self> {
        sealer.open(&Self::binding(), sealed)
    }

    fn binding() -> Digest {
        digest(&[b"oauth ticket"])
    }
}

/// The code or refresh token that a client presents.
pub(crate) enum Exchange<'a> {
    Code { code: &'a str, verifier: &'a str, redirect_uri: Option<&'a str> },
    Refresh(&'a str),
}

/// The tokens that an exchange issues.
pub(crate) struct Exchanged {
    pub principal: Principal,
    pub access: AccessToken,
    pub refresh_token: String,
}

fn invalid_grant() -> Failure {
    FailureCode::InvalidGrant.because("The code or refresh token is wrong, expired, used or revoked")
}

impl AuthorizationServer {
    /// `requested` may narrow the grant. `wants_whole` says that the client named the whole server as its resource.
    pub async fn exchange(
        &self,
        exchange: Exchange<'_>,
        client: &str,
        requested: Confinement,
        wants_whole: bool,
    ) -> Result<Exchanged, Failure> {
        self.authenticator.check_current()?;
        let (Exchange::Code { code: sealed, .. } | Exchange::Refresh(sealed)) = exchange;
        let ticket = Ticket::open(&self.sealer, sealed).ok_or_else(invalid_grant)?;
        let is_proven = match exchange {
            Exchange::Code { verifier, redirect_uri, .. } => {
                ticket.proof.as_ref().is_some_and(|proof| proof.is_met(verifier, redirect_uri))
            }
            Exchange::Refresh(_) => ticket.proof.is_none(),
        };
        if !is_proven || ticket.client != client {
            return Err(invalid_grant());
        }
        if wants_whole && ticket.mcp_only {
            return Err(FailureCode::InvalidTarget.because("The user allowed access to /mcp only"));
        }
        // Whatever else can fail comes first, so that a client that gets an error can try the same ticket again.
        let stored =
            promptly(self.grants.clone().find(ticket.grant.clone())).await?.ok_or_else(invalid_grant)?;
        let principal = match self.authenticator.of_grant(&stored).await {
            Err(error) if error.is(&ErrorCase::Unauthenticated) => return Err(invalid_grant()),
            found => found?,
        };
        let client_end = in_seconds(self.settings.refresh_ttl_seconds.saturating_add(CLIENT_SPARE_SECONDS));
        promptly(self.clients.clone().keep_until(stored.client, client_end)).await?;

        let grant = self.spend(&ticket).await?;
        let principal = Principal { confinement: principal.confinement.and(requested), ..principal };
        let access = self.authenticator.tokens.issue(&principal, IssuedFor::Grant(grant.id.clone()))?;
        Ok(Exchanged { principal, access, refresh_token: Ticket::of(&grant, None).seal(&self.sealer)? })
    }

    /// Uses up a ticket. Reuse means that it may be stolen, so the grant is revoked for every holder.
    async fn spend(&self, ticket: &Ticket) -> Result<OAuthGrant, Failure> {
        let end = in_seconds(self.settings.refresh_ttl_seconds);
        if let Some(grant) =
            promptly(self.grants.clone().advance(ticket.grant.clone(), ticket.generation, end)).await?
        {
            return Ok(grant);
        }
        let grant =
            promptly(self.grants.clone().find(ticket.grant.clone())).await?.ok_or_else(invalid_grant)?;
        if grant.generation == ticket.generation {
            return Err(invalid_grant());
        }
        let since_use = DateTime::now().saturating_duration_since(grant.used_at).as_secs();
        if ticket.proof.is_none()
            && grant.generation == ticket.generation + 1
            && since_use < self.settings.reuse_grace_seconds.into()
        {
            return Ok(grant);
        }
        tracing::warn!(
            user = grant.user,
            client = grant.client,
            "a code or refresh token was used twice, so its grant is revoked"
        );
        self.end(grant.id).await?;
        Err(invalid_grant())
    }

    /// Ends the grant behind an access or refresh token. An unknown token is no error (RFC 7009).
    pub async fn revoke(&self, token: &str) -> Result<(), Failure> {
        let unsupported = || {
            FailureCode::UnsupportedTokenType.because("Only tokens from the code flow can be revoked here")
        };
        let grant = match (
            Ticket::open(&self.sealer, token),
            self.authenticator.tokens.verify(token).map(|claims| claims.docent),
        ) {
            (Some(ticket), _) => ticket.grant,
            (None, Some(Some(Provenance { source: IssuedFor::Grant(id), .. }))) => id,
            (None, None) if ApiKey::split(token).is_none() => return Ok(()),
            (None, _) => return Err(unsupported()),
        };
        Ok(self.end(grant).await?)
    }

    async fn end(&self, grant: String) -> Result<(), Error> {
        let (grants, store) = (self.grants.clone(), self.store.clone());
        promptly(async move {
            grants.delete(grant.clone()).await?;
            store.refresh([Change::Grants(Some(grant))]).await
        })
        .await
    }
}
