//! The elected writer: fenced commits, and staging for those that etcd cannot take at once.

use std::sync::{Mutex, PoisonError, mpsc};

use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, PutOptions, Txn, TxnOp};
use prost::Message;
use tokio::sync::watch;

use super::election::{self, Term};
use super::link::{Link, QUICK, SLOW, kv, over_quota, revision};
use super::plan::{self, MAX_OPERATIONS, MAX_VALUE_BYTES, Step};
use super::{Cluster, upkeep};
use crate::batch::prepare;
use crate::{Entry, Read, Space, Store, StoreError, Write, backup};

/// The store while this replica leads. Once the lead is lost it is lost for good: drop this and campaign again.
/// Dropping it resigns.
pub struct Leader {
    cluster: Cluster,
    term: Term,
    /// The leader key's revision, which each transaction compares; `None` after a failure. Held for the whole of a
    /// commit or a recovery.
    fence: Mutex<Option<i64>>,
    lost: watch::Sender<bool>,
    space: watch::Sender<Space>,
    /// Disconnects once the lease has been given back.
    released: Mutex<mpsc::Receiver<()>>,
    #[cfg(feature = "testing")]
    transactions_left: Mutex<Option<usize>>,
}

impl Leader {
    pub(super) fn take_office(cluster: Cluster, term: Term) -> Result<Self, StoreError> {
        let space = watch::Sender::new(Space { used: 0, quota: None });
        let (release, released) = mpsc::channel();
        let lost = watch::Sender::new(false);
        cluster.runtime.spawn({
            let (link, term, lost, measured) = (cluster.link.clone(), term.clone(), lost.clone(), space.clone());
            async move {
                let mut ended = lost.subscribe();
                tokio::select! {
                    () = election::hold(&link, &term) => {}
                    () = upkeep::run(link.clone(), measured) => {}
                    _ = ended.wait_for(|lost| *lost) => {}
                }
                lost.send_replace(true);
                election::revoke(&link, term.lease).await;
                drop(release);
            }
        });
        let leader = Self {
            cluster,
            term,
            fence: Mutex::new(None),
            lost,
            space,
            released: Mutex::new(released),
            #[cfg(feature = "testing")]
            transactions_left: Mutex::new(None),
        };
        leader.recover()?;
        backup::refuse_unfinished_restore(&leader)?;
        leader.space.send_replace(leader.cluster.runtime.block_on(upkeep::measure(leader.link()))?);
        Ok(leader)
    }

    /// Turns true when the lead is lost or given up, and no later than the lease could have run out.
    pub fn lost(&self) -> watch::Receiver<bool> {
        self.lost.subscribe()
    }

    /// Gives up the lead so that another replica can take it at once. Waits up to a second for etcd.
    pub fn resign(&self) {
        self.lost.send_replace(true);
        let _ = self.released.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(QUICK);
    }

    /// Lets `transactions` more through, and fails the one after without sending it.
    #[cfg(feature = "testing")]
    pub fn interrupt_after(&self, transactions: usize) {
        *self.transactions_left.lock().unwrap_or_else(PoisonError::into_inner) = Some(transactions);
    }

    fn link(&self) -> &Link {
        &self.cluster.link
    }

    /// Runs `work` as the only writer, and notes if it finds that the lead is gone.
    fn write(&self, work: impl AsyncFnOnce(&mut Option<i64>) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let mut fence = self.fence.lock().unwrap_or_else(PoisonError::into_inner);
        let has_lost = *self.lost.borrow();
        let outcome =
            if has_lost { Err(StoreError::NotLeader) } else { self.cluster.runtime.block_on(work(&mut fence)) };
        if outcome == Err(StoreError::NotLeader) {
            self.lost.send_replace(true);
        }
        outcome
    }

    /// Returns the transaction's revision. It is never repeated, since the first try may have landed.
    async fn transact(&self, fence: i64, operations: impl Into<Vec<TxnOp>>) -> Result<i64, StoreError> {
        #[cfg(feature = "testing")]
        {
            let mut left = self.transactions_left.lock().unwrap_or_else(PoisonError::into_inner);
            let before = *left;
            *left = before.and_then(|left| left.checked_sub(1));
            if before == Some(0) {
                return Err(StoreError::Unavailable("interrupted by a test".to_owned()));
            }
        }
        let still_leading = Compare::mod_revision(&*self.link().layout.leader, CompareOp::Equal, fence);
        let transaction = Txn::new().when([still_leading]).and_then(operations);
        let answer = self.link().once(SLOW, |client| async move { kv(&client).txn(transaction).await }).await?;
        if answer.succeeded() { revision(answer.header()) } else { Err(StoreError::NotLeader) }
    }

    async fn apply(&self, fence: i64, mut steps: Vec<Step>) -> Result<(), StoreError> {
        if steps.len() <= 1 {
            let Some(only) = steps.pop() else { return Ok(()) };
            return self.transact(fence, only.into_operations()).await.map(drop);
        }
        // Once published it has to be finished, and until then it is stored twice over, on pages that are not full.
        let needed = 3 * steps.iter().map(|step| step.encoded_len() as u64).sum::<u64>();
        let space = *self.space.borrow();
        if space.quota.is_some_and(|quota| space.used + needed > quota) {
            return Err(over_quota());
        }
        for step in plan::staging(&self.link().layout, steps) {
            self.transact(fence, step.into_operations()).await?;
        }
        self.transact(fence, [TxnOp::put(&*self.link().layout.pending, "", None)]).await?;
        self.roll_forward(fence).await
    }

    /// Applies the published commit. Each step removes itself as it lands, so anyone can carry on from there.
    async fn roll_forward(&self, fence: i64) -> Result<(), StoreError> {
        let layout = &self.link().layout;
        let first_few = |client| async move {
            kv(&client).get(&*layout.stage, Some(GetOptions::new().with_prefix().with_limit(16))).await
        };
        loop {
            let mut staged = self.link().retry(SLOW, first_few).await?;
            for (key, encoded) in staged.take_kvs().into_iter().map(|step| step.into_key_value()) {
                let step =
                    Step::decode(&*encoded).map_err(|e| StoreError::corrupt(String::from_utf8_lossy(&key), e))?;
                let mut operations = step.into_operations();
                operations.push(TxnOp::delete(key, None));
                self.transact(fence, operations).await?;
            }
            if !staged.more() {
                return self.transact(fence, [TxnOp::delete(&*layout.pending, None)]).await.map(drop);
            }
        }
    }

    /// Rewrites the leader key, after which no transaction that is still on its way can pass its comparison.
    async fn raise_fence(&self) -> Result<i64, StoreError> {
        let key = &self.link().layout.leader;
        loop {
            let fence = self.term.fence(&self.link().get(key, None).await?)?;
            let rewrite = TxnOp::put(&**key, &*self.term.url, Some(PutOptions::new().with_lease(self.term.lease)));
            match self.transact(fence, [rewrite]).await {
                // An earlier recovery's rewrite may have landed late.
                Err(StoreError::NotLeader) => {}
                raised => return raised,
            }
        }
    }
}

impl Store for Leader {
    fn commit(&self, batch: Vec<Write>) -> Result<(), StoreError> {
        let steps = plan::steps(&self.link().layout, prepare(batch, MAX_VALUE_BYTES)?);
        let bytes: u64 = steps.iter().map(|step| step.encoded_len() as u64).sum();
        self.write(async |slot| {
            let fence = slot.take().ok_or(StoreError::NeedsRecovery)?;
            self.apply(fence, steps).await?;
            self.space.send_modify(|space| space.used += bytes);
            *slot = Some(fence);
            Ok(())
        })
    }

    fn snapshot(&self) -> Result<Box<dyn Read>, StoreError> {
        self.cluster.snapshot()
    }

    fn recover(&self) -> Result<(), StoreError> {
        let link = self.link();
        self.write(async |slot| {
            if slot.is_some() {
                return Ok(());
            }
            let fence = match self.raise_fence().await {
                Err(StoreError::Full(_)) => {
                    upkeep::reclaim(link).await?;
                    self.raise_fence().await?
                }
                raised => raised?,
            };
            if link.get(&link.layout.pending, None).await?.kvs().is_empty() {
                let unpublished = TxnOp::delete(&*link.layout.stage, Some(DeleteOptions::new().with_prefix()));
                self.transact(fence, [unpublished]).await?;
            } else {
                self.roll_forward(fence).await?;
            }
            *slot = Some(fence);
            Ok(())
        })
    }

    fn check_current(&self) -> Result<(), StoreError> {
        (!*self.lost.borrow() && self.term.proof.borrow().holds()).ok_or(StoreError::NotLeader)
    }

    /// `used` is all of etcd's pages in use, with history and other prefixes, as of the last half second, and what has
    /// been committed since.
    fn space(&self) -> Result<Space, StoreError> {
        Ok(*self.space.borrow())
    }

    /// Leaves room for the seals of seven first segments.
    fn comfortable_batch(&self) -> usize {
        MAX_OPERATIONS - 7
    }
}

impl Read for Leader {
    fn get_many(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.cluster.get_many(keys)
    }

    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<Entry>, StoreError> {
        self.cluster.scan(prefix, after, limit)
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.resign();
    }
}
