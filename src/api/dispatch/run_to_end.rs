//! Work that runs to its end even if its caller hangs up, as the driver's futures must.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use tokio::runtime::Handle;

use crate::request::budget::Budget;

/// Polled in place, which spares a request two task switches. Dropped unfinished, it goes on as a task, and
/// its budget is told that nobody waits for it.
pub(super) struct RunToEnd<'a, T: Send + 'static>(Option<BoxFuture<'static, T>>, &'a Budget);

impl<'a, T: Send + 'static> RunToEnd<'a, T> {
    pub fn new(budget: &'a Budget, work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Some(Box::pin(work)), budget)
    }
}

impl<T: Send + 'static> Future for RunToEnd<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let Some(work) = &mut self.0 else { return Poll::Pending };
        let output = ready!(work.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(output)
    }
}

impl<T: Send + 'static> Drop for RunToEnd<'_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            self.1.end();
            runtime.spawn(work);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::RunToEnd;

    #[tokio::test]
    async fn work_that_is_dropped_half_way_still_finishes() {
        let ((go_on, may_go_on), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let budget = super::Budget::new(std::time::Duration::from_secs(3600), 0);
        let work = RunToEnd::new(&budget, async { finish.send(may_go_on.await) });
        assert!(work.now_or_never().is_none());
        assert!(budget.time_left().is_err());
        go_on.send(7).unwrap();
        assert_eq!(finished.await.unwrap(), Ok(7));
    }
}
