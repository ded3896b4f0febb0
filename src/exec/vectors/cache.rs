//! One task for each vector field that is searched. It holds the field's table, and brings it up to date on demand.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use mongodb::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock, watch};

use super::VectorTable;
use super::follow::{Follower, Stop};
use crate::base::namespace::Namespace;

const MAX_TABLES: usize = 64;
/// How often an unused table takes in changes, so that few are left for the next search.
const BEAT: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(3600);
/// How long a field that could not be kept is left alone.
const REST: Duration = Duration::from_secs(300);

/// What the cache has of a field.
pub(crate) enum Cached {
    Table(Arc<RwLock<VectorTable>>),
    /// It is still being loaded.
    Loading,
    /// It must be read from MongoDB.
    Nothing,
}

#[derive(Clone)]
enum State {
    Loading,
    /// It holds every change that was committed by that time.
    Current(Arc<RwLock<VectorTable>>, Instant),
    NotKept,
}

#[derive(Clone)]
struct Slot {
    state: watch::Receiver<State>,
    wanted: Arc<Notify>,
}

pub(crate) struct VectorCache {
    client: Client,
    free_bytes: Arc<AtomicUsize>,
    slots: Mutex<HashMap<(Namespace, String), Slot>>,
}

impl VectorCache {
    pub fn new(client: Client, max_bytes: usize) -> Self {
        Self { client, free_bytes: Arc::new(max_bytes.into()), slots: Mutex::default() }
    }

    /// The vectors in `field`, with every change that was committed before this call. It waits at most `time`.
    pub async fn current(&self, ns: &Namespace, field: &str, time: Duration) -> Cached {
        let Some(Slot { mut state, wanted }) = self.slot(ns, field) else { return Cached::Nothing };
        let asked = Instant::now();
        wanted.notify_one();
        let is_settled = |state: &State| match state {
            State::Loading => false,
            State::Current(_, since) => *since >= asked,
            State::NotKept => true,
        };
        let Ok(settled) = tokio::time::timeout(time, state.wait_for(is_settled)).await else {
            return Cached::Loading;
        };
        match settled.as_deref() {
            Ok(State::Current(table, _)) => Cached::Table(table.clone()),
            _ => Cached::Nothing,
        }
    }

    fn slot(&self, ns: &Namespace, field: &str) -> Option<Slot> {
        let (key, mut slots) = ((ns.clone(), field.to_owned()), self.slots.lock());
        slots.retain(|_, slot| slot.state.has_changed().is_ok());
        if !slots.contains_key(&key) && slots.len() < MAX_TABLES {
            let (state, watching) = watch::channel(State::Loading);
            let (wanted, table) = (Arc::new(Notify::new()), VectorTable::new(self.free_bytes.clone()));
            slots.insert(key.clone(), Slot { state: watching, wanted: wanted.clone() });
            tokio::spawn(Keeper { client: self.client.clone(), key: key.clone(), state, wanted }.run(table));
        }
        slots.get(&key).cloned()
    }
}

/// The task of one field. When it ends, its slot is free.
struct Keeper {
    client: Client,
    key: (Namespace, String),
    state: watch::Sender<State>,
    wanted: Arc<Notify>,
}

impl Keeper {
    async fn run(self, table: VectorTable) {
        let stop = self.keep(table).await.err();
        self.state.send_replace(State::NotKept);
        if let Some(Stop::Full) = stop {
            let (ns, field) = &self.key;
            tracing::warn!(collection = %ns, field, "the vectors do not fit limits.max_vector_bytes, so each search reads them all");
        }
        if let Some(Stop::Full | Stop::NoStream) = stop {
            let _ = tokio::time::timeout(REST, self.state.closed()).await;
        }
    }

    /// Returns if the field has no vectors, nobody has searched for a long time, or the cache is gone.
    async fn keep(&self, table: VectorTable) -> Result<(), Stop> {
        let (ns, field) = &self.key;
        let mut follower = Follower::load(&ns.on(&self.client), field, table).await?;
        // A caller may name any path, and one without vectors must not take a slot from those that have some.
        if follower.table.read().await.bytes() == 0 {
            return Ok(());
        }
        let mut last_wanted = Instant::now();
        while last_wanted.elapsed() < IDLE {
            let since = Instant::now();
            follower.catch_up().await?;
            if self.state.send(State::Current(follower.table.clone(), since)).is_err() {
                break;
            }
            if tokio::time::timeout(BEAT, self.wanted.notified()).await.is_ok() {
                last_wanted = Instant::now();
            }
        }
        Ok(())
    }
}
