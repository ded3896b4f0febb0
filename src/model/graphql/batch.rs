//! A per-request data loader: resolvers queue their lookups, and the queue is served when none can go on.
//!
//! The executor's own loader flushes on a timer, so a busy machine would split a batch at random.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

/// Polls `work` until it is done. Each time that it can make no more progress, `serve` must unblock it.
pub(super) async fn drive<T, E, Served>(
    work: impl Future<Output = T>,
    mut serve: impl FnMut() -> Served,
) -> Result<T, E>
where
    Served: Future<Output = Result<(), E>>,
{
    let woken = Arc::new(Woken(AtomicBool::new(false)));
    let waker = Waker::from(woken.clone());
    let mut work = pin!(work);
    loop {
        woken.0.store(false, Ordering::Relaxed);
        if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        if woken.0.load(Ordering::Relaxed) {
            tokio::task::coop::consume_budget().await;
        } else {
            serve().await?;
        }
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
