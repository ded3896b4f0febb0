//! How far a write has got, which decides what a caller who stops waiting is told.

use parking_lot::Mutex;

use crate::base::error::{Error, ErrorCode, Result};
use crate::request::budget::Budget;
use crate::store::server_error::unconfirmed_write;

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
    /// Called before anything that cannot be taken back.
    pub(super) fn commit(&self) -> Result<()> {
        let mut stage = self.0.lock();
        if *stage == Stage::Abandoned {
            return Err(Budget::timeout());
        }
        *stage = Stage::Committing;
        Ok(())
    }

    /// Runs commands that write outside a transaction. If they are cut off, any part may be stored.
    pub(super) async fn without_transaction<T>(&self, writing: impl Future<Output = Result<T>>) -> Result<T> {
        self.commit()?;
        let written = writing.await;
        self.settle(written.is_ok());
        written.map_err(|error| if error.unsent { error } else { after_writing(error) })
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

/// `error` for when something may already be stored. `timeout` and `unavailable` would promise that nothing is.
pub(super) fn after_writing(error: impl Into<Error>) -> Error {
    let error = error.into();
    match error.code() {
        ErrorCode::Timeout | ErrorCode::Unavailable => unconfirmed_write(error),
        _ => error,
    }
}
