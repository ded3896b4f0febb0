//! Receipts and used confirmations in this process's memory, for a login that may not write Docent's database.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::Receipt;
use crate::base::error::{Error, ErrorCase, Result};

const CAPACITY: usize = 100_000;

/// What became of the write that used a key or a confirmation.
pub(crate) enum Remembered {
    Stored(Box<Receipt>),
    Used,
    /// MongoDB did not say whether it was stored.
    Unknown,
}

/// The place of one key or confirmation. Whoever holds it makes every other call with the same one wait.
#[derive(Default)]
pub(crate) struct Entry(Option<(Remembered, Instant)>);

impl Entry {
    pub fn get(&self) -> Option<&Remembered> {
        self.0.as_ref().filter(|(_, until)| Instant::now() < *until).map(|(remembered, _)| remembered)
    }

    pub fn set(&mut self, remembered: Remembered, lifetime: Duration) {
        self.0 = Some((remembered, Instant::now() + lifetime));
    }
}

#[derive(Default)]
pub(crate) struct MemoryLedger(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Entry>>>>);

impl MemoryLedger {
    /// Waits for the entry `id`. A full ledger refuses new ones, since forgetting one could repeat a write.
    pub async fn hold(&self, id: String) -> Result<OwnedMutexGuard<Entry>> {
        let entry = {
            let mut entries = self.0.lock();
            if entries.len() >= CAPACITY && !entries.contains_key(&id) {
                entries.retain(|_, entry| {
                    Arc::strong_count(entry) > 1 || entry.try_lock().is_ok_and(|entry| entry.get().is_some())
                });
                if entries.len() >= CAPACITY {
                    let message =
                        format!("This server already holds {CAPACITY} idempotency keys and confirmations");
                    return Err(Error::limit(message).in_case(ErrorCase::Overloaded));
                }
            }
            entries.entry(id).or_default().clone()
        };
        Ok(entry.lock_owned().await)
    }
}
