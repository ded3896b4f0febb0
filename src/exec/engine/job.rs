//! The circumstances of one operation: who, until when, and in what form.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::access::auth::Principal;
use crate::base::crypto::{Digest, digest};
use crate::base::ejson::JsonMode;
use crate::base::error::{Error, ErrorCode, Result};
use crate::model::snapshot::Snapshot;
use crate::request::operation::Profile;
use crate::store::server_error::unconfirmed_write;

/// What the engine needs besides the operation.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub snapshot: &'a Snapshot,
    pub principal: &'a Principal,
    pub profile: &'a Profile,
    pub json: JsonMode,
    pub deadline: Instant,
    pub progress: &'a Progress,
    /// The hash of the request's arguments. Few requests need it, so it is computed on demand.
    pub arguments: &'a (dyn Fn() -> Digest + Sync),
}

impl Job<'_> {
    pub fn time_left(&self) -> Result<Duration> {
        time_until(self.deadline)
    }

    /// What a token is sealed under, so that it serves one purpose, user and set of arguments.
    pub fn binding(&self, purpose: &str) -> Digest {
        digest(&[purpose.as_bytes(), self.principal.name().as_bytes(), &(self.arguments)()])
    }

    /// What a cursor that does not open becomes.
    pub fn foreign_cursor() -> Error {
        Error::invalid("This cursor is not valid for this user and these arguments")
            .with_hint("Send the same arguments as in the call that gave it, or start again without it.")
    }
}

/// MongoDB reads a limit of 0 ms as none, so less than 1 ms is a timeout.
pub(super) fn time_until(deadline: Instant) -> Result<Duration> {
    Some(deadline.saturating_duration_since(Instant::now()))
        .filter(|left| left.as_millis() > 0)
        .ok_or_else(Progress::timeout)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Harmless,
    Committing,
    Committed,
    Abandoned,
}

/// Settles the race between a write and whoever gives up waiting for it, so that "nothing changed" is always true.
#[derive(Debug, Default)]
pub(crate) struct Progress(Mutex<Stage>);

impl Progress {
    pub fn timeout() -> Error {
        Error::new(ErrorCode::Timeout, "The operation ran past limits.timeout_ms")
            .with_hint("Narrow the filter, or use an indexed field.")
    }

    /// Called before anything that cannot be taken back.
    pub(super) fn commit(&self) -> Result<()> {
        let mut stage = self.0.lock();
        if *stage == Stage::Abandoned {
            return Err(Self::timeout());
        }
        *stage = Stage::Committing;
        Ok(())
    }

    /// Whether a command that writes now is part of a transaction. Any other is preceded by [`Progress::commit`].
    pub(super) fn is_in_transaction(&self) -> bool {
        *self.0.lock() != Stage::Committing
    }

    /// Records whether the commit is known to have happened, or known not to.
    pub(super) fn settle(&self, committed: bool) {
        *self.0.lock() = if committed { Stage::Committed } else { Stage::Harmless };
    }

    /// Gives up because of `cause`, and returns what to tell the caller. `None` once the write has committed,
    /// because its result must then be waited for.
    pub fn abandon(&self, cause: impl FnOnce() -> Error) -> Option<Error> {
        let mut stage = self.0.lock();
        match *stage {
            Stage::Committed => None,
            Stage::Committing => Some(unconfirmed_write("no answer in time")),
            Stage::Harmless | Stage::Abandoned => {
                *stage = Stage::Abandoned;
                Some(cause())
            }
        }
    }
}
