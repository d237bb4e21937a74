//! Sending several replies of an HTTP/2 connection in one write.
//!
//! Each reply wakes its connection, and Tokio runs a task that was just woken next, so on one thread every reply would
//! have a system call of its own. Waiting for all of them is little better: the client then idles while the server works.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use futures_util::task::AtomicWaker;

const REPLIES_A_WRITE: usize = 16;

#[derive(Default)]
pub(super) struct Gatherer {
    /// Replies since the connection last ran.
    unsent: AtomicUsize,
    connection: AtomicWaker,
}

impl Gatherer {
    pub(super) fn note_reply(&self) {
        if self.unsent.fetch_add(1, Relaxed) + 1 == REPLIES_A_WRITE {
            self.connection.wake();
        }
    }

    /// Runs `connection`, which after a reply waits until there are enough, or the thread has nothing else to do.
    pub(super) async fn run<T>(&self, connection: impl Future<Output = T>) -> T {
        let (mut connection, mut has_waited) = (pin!(connection), false);
        std::future::poll_fn(|context| {
            has_waited = !has_waited && (1..REPLIES_A_WRITE).contains(&self.unsent.load(Relaxed));
            if has_waited {
                self.connection.register(context.waker());
                // Its first poll has the task woken when the thread is next idle, or within about sixty other tasks.
                let _ = pin!(tokio::task::yield_now()).poll(context);
                return Poll::Pending;
            }
            self.unsent.store(0, Relaxed);
            connection.as_mut().poll(context)
        })
        .await
    }
}
