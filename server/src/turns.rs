//! Costly work that an org may do only so much of at once. The rest of its calls wait, and hold up no other org.

use std::hash::BuildHasher;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use usher_routing::Failure;
use usher_targets::Owner;

use crate::error::internal;

/// Orgs are spread over this many lines, which bounds the work of all of them together.
const LINES: usize = 64;

pub(crate) struct Turns {
    lines: [Arc<Semaphore>; LINES],
    hasher: foldhash::fast::RandomState,
}

/// It ends when it is dropped.
pub(crate) type Turn = Option<OwnedSemaphorePermit>;

impl Turns {
    pub(crate) fn new(at_once: usize) -> Self {
        Self { lines: std::array::from_fn(|_| Semaphore::new(at_once).into()), hasher: Default::default() }
    }

    fn line(&self, owner: &Owner) -> Arc<Semaphore> {
        self.lines[self.hasher.hash_one(owner) as usize % LINES].clone()
    }

    /// Not for use inside a stream of replies: one whose client has stopped reading is not polled, and would keep the
    /// turn that it is given.
    pub(crate) async fn take(&self, owner: &Owner) -> Turn {
        self.line(owner).acquire_owned().await.ok()
    }

    /// Runs `work` off the async threads when its turn comes, whether or not the caller is being polled. The turn lasts
    /// as long as the work; a caller that has gone by then gives up its place.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        owner: &Owner,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (line, (reply, result)) = (self.line(owner), oneshot::channel());
        tokio::spawn(async move {
            let turn = line.acquire_owned().await;
            if !reply.is_closed() {
                tokio::task::spawn_blocking(move || drop((reply.send(work()), turn)));
            }
        });
        result.await.map_err(internal)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_caller_that_is_no_longer_polled_holds_up_nobody() {
        let (turns, owner) = (Turns::new(1), Owner::system());
        let first = turns.take(&owner).await;
        let mut stalled = Box::pin(turns.run_blocking(&owner, || 1));
        assert!(stalled.as_mut().now_or_never().is_none());
        drop(first);
        assert_eq!(tokio::time::timeout(Duration::from_secs(60), turns.run_blocking(&owner, || 2)).await, Ok(Ok(2)));
    }
}
