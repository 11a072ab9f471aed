//! Work that the runtime's workers help with, and that the caller may take back to do itself.
//!
//! An offer's work lies in its slot, except while a helper polls it and once it is taken back or
//! done. A helper has a turn only while it polls, so any amount of work may be waiting for bytes.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures::future::{BoxFuture, poll_immediate};
use tokio::sync::Semaphore;

use crate::Result;
use crate::tasks::{Spawned, lock};

type Work<T> = BoxFuture<'static, Result<T>>;

/// The turns that some offers share.
pub(super) struct Helpers(Arc<Semaphore>);

/// The work stops when this is dropped.
pub(super) struct Offer<T> {
    slot: Arc<Mutex<Option<Work<T>>>>,
    helper: Spawned<T>,
}

impl Helpers {
    /// At most `count` will compute at a time.
    pub(super) fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    /// Panics outside a runtime.
    pub(super) fn offer<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Offer<T> {
        let slot = Arc::new(Mutex::new(Some(Box::pin(work) as Work<T>)));
        Offer { slot: slot.clone(), helper: Spawned::new(help(self.0.clone(), slot)) }
    }
}

impl<T: Send + 'static> Offer<T> {
    /// Whether a helper has done the work.
    pub(super) fn is_finished(&self) -> bool {
        self.helper.is_finished()
    }

    /// What is left of the work, unless a helper is at it or has done it. After that the offer
    /// never finishes.
    pub(super) fn take_back(&self) -> Option<Work<T>> {
        lock(&self.slot).take()
    }

    /// Waits for the helper.
    pub(super) async fn finish(self) -> Result<T> {
        self.helper.await
    }
}

async fn help<T>(turns: Arc<Semaphore>, slot: Arc<Mutex<Option<Work<T>>>>) -> Result<T> {
    loop {
        let turn = turns.acquire().await;
        let Some(mut work) = lock(&slot).take() else { break };
        if let Some(done) = poll_immediate(&mut work).await {
            return done;
        }
        *lock(&slot) = Some(work);
        drop(turn);
        // The work has this task's waker, and will use it.
        let mut is_woken = false;
        poll_fn(|_| {
            if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
    pending().await
}

#[cfg(test)]
mod tests {
    use std::thread;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn work_without_a_turn_falls_to_the_caller() {
        let (helpers, (started, has_started)) = (Helpers::new(1), oneshot::channel());
        let (release, released) = std::sync::mpsc::channel();
        let busy = helpers.offer(async move {
            started.send(()).unwrap();
            released.recv().unwrap();
            Ok(thread::current().id())
        });
        has_started.await.unwrap();
        let other = helpers.offer(async { Ok(thread::current().id()) });
        assert_eq!(other.take_back().unwrap().await.unwrap(), thread::current().id());
        assert!(busy.take_back().is_none() && !busy.is_finished());
        release.send(()).unwrap();
        assert_ne!(busy.finish().await.unwrap(), thread::current().id());
    }

    #[tokio::test]
    async fn work_that_waits_needs_no_turn_and_goes_on_with_either_side() {
        let helpers = Helpers::new(1);
        let start = || {
            let ((started, has_started), (send, receive)) =
                (oneshot::channel(), oneshot::channel());
            let offer = helpers.offer(async move {
                started.send(()).unwrap();
                Ok(receive.await.unwrap())
            });
            async move { has_started.await.map(|()| (offer, send)).unwrap() }
        };
        let ((left, to_left), (taken, to_taken)) = (start().await, start().await);
        let rest = taken.take_back().unwrap();
        to_left.send(1).and(to_taken.send(2)).unwrap();
        assert_eq!((left.finish().await.unwrap(), rest.await.unwrap()), (1, 2));
    }
}
