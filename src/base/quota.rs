//! Counts what each user holds of something that is capped, for them and in all.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::error::{Error, ErrorCase, Result};

#[derive(Default)]
struct Counts {
    /// How many claims each thing has. A thing is counted once however many users share it.
    things: HashMap<u64, usize>,
    by_user: HashMap<String, HashMap<u64, usize>>,
}

/// A cap named by the settings `limits.max_{name}` and `limits.max_{name}_per_user`.
pub(crate) struct Quota {
    name: &'static str,
    in_all: usize,
    per_user: usize,
    counts: Mutex<Counts>,
}

/// Gives its place back when it is dropped.
pub(crate) struct Claim {
    quota: Arc<Quota>,
    user: String,
    thing: u64,
}

impl Quota {
    pub fn new(name: &'static str, in_all: usize, per_user: usize) -> Arc<Self> {
        Arc::new(Self { name, in_all, per_user, counts: Mutex::default() })
    }

    pub fn held(&self) -> usize {
        self.counts.lock().things.len()
    }

    /// Claims a thing that nobody shares.
    pub fn claim(self: &Arc<Self>, user: &str) -> Result<Claim> {
        self.claim_shared(user, fastrand::u64(..))
    }

    pub fn claim_shared(self: &Arc<Self>, user: &str, thing: u64) -> Result<Claim> {
        let (name, mut counts) = (self.name, self.counts.lock());
        let is_full = |things: Option<&HashMap<u64, usize>>, most| {
            things.is_none_or(|things| !things.contains_key(&thing)) && things.map_or(0, HashMap::len) >= most
        };
        if is_full(counts.by_user.get(user), self.per_user) {
            return Err(Error::too_many(format!(
                "You already have {} open {name} (limits.max_{name}_per_user)",
                self.per_user
            ))
            .with_hint("Close one first."));
        }
        if is_full(Some(&counts.things), self.in_all) {
            let message = format!("This server already has {} open {name} (limits.max_{name})", self.in_all);
            return Err(Error::limit(message).in_case(ErrorCase::Overloaded).with_hint("Try again later."));
        }
        *counts.things.entry(thing).or_default() += 1;
        *counts.by_user.entry(user.to_owned()).or_default().entry(thing).or_default() += 1;
        Ok(Claim { quota: self.clone(), user: user.to_owned(), thing })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let release = |things: &mut HashMap<u64, usize>| {
            if let Some(claims) = things.remove(&self.thing).filter(|claims| *claims > 1) {
                things.insert(self.thing, claims - 1);
            }
            things.is_empty()
        };
        let mut counts = self.quota.counts.lock();
        release(&mut counts.things);
        if counts.by_user.get_mut(&self.user).is_some_and(release) {
            counts.by_user.remove(&self.user);
        }
    }
}
