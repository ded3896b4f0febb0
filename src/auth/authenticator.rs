//! Turns an `Authorization` header into a principal, and checks later that it still holds.

use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::DateTime;
use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::{Credential, Passwords, Principal};
use crate::error::{Error, Result};
use crate::metadata::{Store, User};
use crate::state::ApiKey;

/// Checks credentials against the store's cached accounts.
pub(crate) struct Authenticator {
    store: Arc<Store>,
    passwords: Arc<Passwords>,
}

/// Every wrong credential gets this one answer.
fn refused() -> Error {
    Error::unauthenticated("The credential is wrong, expired or revoked")
}

impl Authenticator {
    pub fn new(store: Arc<Store>, passwords: Arc<Passwords>) -> Self {
        Self { store, passwords }
    }

    /// No credential gives the anonymous caller. A wrong one never does.
    pub async fn authenticate(&self, headers: &HeaderMap, address: Option<IpAddr>) -> Result<Principal> {
        let Some(header) = headers.get(AUTHORIZATION) else {
            return Ok(Principal { address, ..Principal::anonymous() });
        };
        self.store.health.check()?;
        let (scheme, value) =
            header.to_str().ok().and_then(|text| text.trim().split_once(' ')).ok_or_else(refused)?;
        let principal = if scheme.eq_ignore_ascii_case("Bearer") {
            self.by_key(value.trim()).await?
        } else if scheme.eq_ignore_ascii_case("Basic") {
            let pair = BASE64_STANDARD
                .decode(value.trim())
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .ok_or_else(refused)?;
            let (name, password) = pair.split_once(':').ok_or_else(refused)?;
            self.by_password(name, password).await?
        } else {
            return Err(refused());
        };
        Ok(Principal { address, ..principal })
    }

    pub async fn by_password(&self, name: &str, password: &str) -> Result<Principal> {
        let user = self.store.users.get(name).await?;
        let hash = user.as_ref().and_then(|user| user.password_hash.as_deref());
        let matches = self.passwords.verify(password, hash).await?;
        user.filter(|_| matches).map(|user| Principal::new(user, Credential::Password)).ok_or_else(refused)
    }

    /// The user that an operator names, who needs no password.
    pub async fn by_name(&self, name: &str) -> Result<Principal> {
        let user = self.store.users.get(name).await?;
        let missing = || Error::not_found(format!("{} has no user `{name}`", self.store.users.namespace()));
        Ok(Principal::new(user.ok_or_else(missing)?, Credential::NamedUser))
    }

    async fn by_key(&self, token: &str) -> Result<Principal> {
        let (id, secret) = ApiKey::split(token).ok_or_else(refused)?;
        let key = self.store.keys.get(id).await?.filter(|key| key.has_secret(secret)).ok_or_else(refused)?;
        self.of_key(&key).await
    }

    async fn of_key(&self, key: &ApiKey) -> Result<Principal> {
        let principal = Principal::new(self.user(&key.user).await?, Credential::Key(key.id.as_str().into()));
        unexpired(Principal { confinement: key.confinement(), expires_at: key.expires_at, ..principal })
    }

    /// The same caller with their current roles, if their credential still holds.
    pub async fn renew(&self, principal: &Principal) -> Result<Principal> {
        self.store.health.check()?;
        let user = match &principal.credential {
            Credential::Anonymous | Credential::NamedRoles => principal.user.clone(),
            Credential::AnyHolder => return Err(refused()),
            Credential::NamedUser => self.user(principal.name()).await?,
            Credential::Password => Some(self.user(principal.name()).await?)
                .filter(|user| user.password_hash == principal.user.password_hash)
                .ok_or_else(refused)?,
            Credential::Key(id) => {
                self.of_key(&*self.store.keys.get(id).await?.ok_or_else(refused)?).await?.user
            }
        };
        unexpired(Principal { user, ..principal.clone() })
    }

    /// Fails while this node cannot confirm who may do what.
    pub fn check_current(&self) -> Result<()> {
        self.store.health.check()
    }

    /// Wakes whenever [`Authenticator::renew`] may give another answer, expiry aside.
    pub fn rechecks(&self) -> tokio::sync::watch::Receiver<()> {
        self.store.rechecks()
    }

    async fn user(&self, name: &str) -> Result<Arc<User>> {
        self.store.users.get(name).await?.ok_or_else(refused)
    }
}

fn unexpired(principal: Principal) -> Result<Principal> {
    if principal.expires_at.is_some_and(|end| end <= DateTime::now()) {
        Err(refused())
    } else {
        Ok(principal)
    }
}
