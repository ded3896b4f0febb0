//! One subscriber's bounded queue. Filling it never waits, so a slow reader holds up nobody.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Event;

/// Why a subscription ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    DefinitionChanged,
    PermissionChanged,
    SignedOut,
    Unconfirmed,
    TooSlow,
    CollectionGone,
    HistoryLost,
    Failed,
    ShuttingDown,
}

impl Reason {
    /// A stable name, and a sentence. Together they fit a WebSocket close frame.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::DefinitionChanged => {
                ("definition_changed", "The stream's definition was changed or removed")
            }
            Self::PermissionChanged => {
                ("permission_changed", "Your permission for this stream was changed or revoked")
            }
            Self::SignedOut => ("credential_ended", "Your credential has expired or was revoked"),
            Self::Unconfirmed => ("unavailable", "The server cannot confirm permissions with MongoDB"),
            Self::TooSlow => ("too_slow", "Events came faster than you read them; resume from the last one"),
            Self::CollectionGone => ("collection_gone", "The collection was dropped or renamed"),
            Self::HistoryLost => ("history_lost", "MongoDB no longer has all that came after the position"),
            Self::Failed => ("failed", "MongoDB refused the stream's pipeline; the server's log says why"),
            Self::ShuttingDown => {
                ("shutting_down", "The server is shutting down; resume from the last event")
            }
        }
    }
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Arc<Event>>,
    bytes: usize,
    ended: Option<Reason>,
}

pub(crate) struct Inbox {
    queue: Mutex<Queue>,
    filled: Notify,
    closed: CancellationToken,
    capacity_bytes: usize,
    audience: Option<String>,
}

impl Inbox {
    pub(super) fn new(capacity_bytes: usize, audience: Option<String>) -> Self {
        Self {
            queue: Mutex::default(),
            filled: Notify::new(),
            closed: CancellationToken::new(),
            capacity_bytes,
            audience,
        }
    }

    pub(super) fn audience(&self) -> Option<&str> {
        self.audience.as_deref()
    }

    pub(super) fn deliver(&self, events: &[Arc<Event>]) {
        let mut queue = self.queue.lock();
        // Judged before adding, so that one large event does not count against a reader who keeps up.
        if queue.bytes > self.capacity_bytes {
            drop(queue);
            return self.close(Reason::TooSlow);
        }
        if queue.ended.is_none() {
            for event in events.iter().filter(|event| event.is_for(self.audience())) {
                queue.bytes += event.frame().len();
                queue.events.push_back(event.clone());
            }
            self.filled.notify_one();
        }
    }

    /// Ends the subscription at once. What is still queued is dropped.
    pub fn close(&self, reason: Reason) {
        let mut queue = self.queue.lock();
        *queue = Queue { ended: queue.ended.or(Some(reason)), ..Queue::default() };
        self.closed.cancel();
        self.filled.notify_one();
    }

    /// Ends the subscription after what is queued.
    pub(super) fn finish(&self, reason: Reason) {
        self.queue.lock().ended.get_or_insert(reason);
        self.filled.notify_one();
    }

    /// Finishes when it is closed, or its subscription is dropped.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        if self.closed.is_cancelled() { self.queue.lock().ended } else { None }
    }

    /// Whether it is open, and its reader has taken every event so far.
    pub(super) fn is_waiting(&self) -> bool {
        let queue = self.queue.lock();
        queue.ended.is_none() && queue.events.is_empty()
    }

    /// Waits until [`Inbox::take`] may have something to say.
    pub(super) async fn filled(&self) {
        if self.queue.lock().events.is_empty() {
            self.filled.notified().await;
        }
    }

    /// Waits for events, and takes about `max_bytes` of them.
    pub(super) async fn take(&self, max_bytes: usize) -> Result<Vec<Arc<Event>>, Reason> {
        loop {
            {
                let mut queue = self.queue.lock();
                let (mut events, mut bytes) = (Vec::new(), 0);
                while bytes < max_bytes
                    && let Some(event) = queue.events.pop_front()
                {
                    bytes += event.frame().len();
                    events.push(event);
                }
                queue.bytes -= bytes;
                match queue.ended {
                    _ if !events.is_empty() => return Ok(events),
                    Some(reason) => return Err(reason),
                    None => queue.events.shrink_to(16),
                }
            }
            self.filled.notified().await;
        }
    }
}
