//! bcrypt, kept off the async threads and bounded.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::base::crypto::{Digest, digest, random_bytes};
use crate::base::error::{Error, Result};

/// bcrypt ignores any bytes past this length.
pub(super) const MAX_PASSWORD_BYTES: usize = 72;
const MAX_WAITING: usize = 64;
const REMEMBERED: u64 = 50_000;

/// Hashes and verifies passwords.
pub(crate) struct Passwords {
    cost: u32,
    /// Half the cores at most, so that callers who are signed in keep the rest.
    hashing: Arc<Semaphore>,
    waiting: Semaphore,
    /// Salted digests of a stored hash with the password that matched it.
    verified: moka::sync::Cache<Digest, ()>,
    salt: [u8; 32],
}

impl Passwords {
    pub fn new(cost: u32) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            cost,
            hashing: Arc::new(Semaphore::new(cores.div_ceil(2))),
            waiting: Semaphore::new(MAX_WAITING),
            verified: moka::sync::Cache::builder()
                .max_capacity(REMEMBERED)
                .time_to_idle(Duration::from_secs(3600))
                .build(),
            salt: random_bytes(),
        }
    }

    /// The hash to store, in the form that RESTHeart reads.
    pub async fn hash(&self, password: &str) -> Result<String> {
        if password.is_empty() || password.len() > MAX_PASSWORD_BYTES {
            return Err(Error::invalid(format!("`password` must have from 1 to {MAX_PASSWORD_BYTES} bytes")));
        }
        let (password, cost) = (password.to_owned(), self.cost);
        let hashed = self.compute(move || bcrypt::hash_with_result(password, cost)).await?;
        Ok(hashed.map_err(Error::internal)?.format_for_version(bcrypt::Version::TwoA))
    }

    /// Whether `password` is known to match `hash`, without computing anything slow.
    pub fn is_remembered(&self, password: &str, hash: &str) -> bool {
        self.verified.get(&self.cache_key(password, hash)).is_some()
    }

    /// Whether `password` matches. A missing `hash` never matches, but takes the same time.
    pub async fn verify(&self, password: &str, hash: Option<&str>) -> Result<bool> {
        if hash.is_some_and(|hash| self.is_remembered(password, hash)) {
            return Ok(true);
        }
        let cache_key = self.cache_key(password, hash.unwrap_or_default());
        let (password, hash, cost, verified) =
            (password.to_owned(), hash.map(str::to_owned), self.cost, self.verified.clone());
        self.compute(move || {
            // A request that was ahead in the queue may have verified the same password.
            if verified.contains_key(&cache_key) {
                return true;
            }
            match hash.and_then(|hash| bcrypt::verify(&password, &hash).ok()) {
                Some(true) => verified.insert(cache_key, ()),
                Some(false) => return false,
                None => {
                    // Hash anyway, so that timing does not reveal which users exist.
                    let _ = bcrypt::hash(&password, cost);
                    return false;
                }
            }
            true
        })
        .await
    }

    /// A cache key for a password and a hash, which does not reveal the password.
    pub(super) fn cache_key(&self, password: &str, hash: &str) -> Digest {
        digest(&[&self.salt, hash.as_bytes(), password.as_bytes()])
    }

    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let _place = self.waiting.try_acquire().map_err(|_| {
            Error::too_many("Too many passwords are waiting to be checked").with_hint("Try again shortly.")
        })?;
        let turn = self.hashing.clone().acquire_owned().await.map_err(Error::internal)?;
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        })
        .await
        .map_err(Error::internal)
    }
}
