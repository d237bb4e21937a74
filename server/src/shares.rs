//! A limited resource that orgs share. An org may take half of what the others leave, so one that floods the server
//! locks nobody out.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use usher_routing::{Code, Failure};
use usher_targets::Owner;

#[derive(Clone)]
pub(crate) struct Shares(Arc<Mutex<Pool>>);

struct Pool {
    total: usize,
    /// Overdrafts can take it past the total.
    used: usize,
    by_org: HashMap<Owner, usize>,
    /// What there is too much of, for the refusal.
    what: &'static str,
}

impl Pool {
    fn add(&mut self, owner: &Owner, amount: usize) {
        self.used += amount;
        *self.by_org.entry(owner.clone()).or_default() += amount;
    }
}

/// Given back when it is dropped.
pub(crate) struct Share {
    shares: Shares,
    owner: Owner,
    amount: usize,
}

impl Shares {
    pub(crate) fn new(total: usize, what: &'static str) -> Self {
        Self(Arc::new(Mutex::new(Pool { total, used: 0, by_org: HashMap::default(), what })))
    }

    pub(crate) fn take(&self, owner: &Owner, amount: usize) -> Result<Share, Failure> {
        let mut share = self.overdraw(owner, 0);
        share.grow_to(amount).map(|()| share)
    }

    /// For what it is too late to refuse. The org's next requests are refused in its place.
    pub(crate) fn overdraw(&self, owner: &Owner, amount: usize) -> Share {
        if amount > 0 {
            self.0.lock().add(owner, amount);
        }
        Share { shares: self.clone(), owner: owner.clone(), amount }
    }
}

impl Share {
    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    pub(crate) fn grow_to(&mut self, amount: usize) -> Result<(), Failure> {
        let (mut pool, more) = (self.shares.0.lock(), amount.saturating_sub(self.amount));
        let held = pool.by_org.get(&self.owner).copied().unwrap_or_default();
        if held + more > (pool.total + held).saturating_sub(pool.used) / 2 {
            let message = format!("the server has more {} than it can take; try again in a second", pool.what);
            return Err(Failure::new(Code::ResourceExhausted, message));
        }
        pool.add(&self.owner, more);
        self.amount += more;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut pool = self.shares.0.lock();
        pool.used -= self.amount;
        match pool.by_org.get_mut(&self.owner) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => drop(pool.by_org.remove(&self.owner)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_org_that_floods_leaves_room_for_others_and_gets_its_own_back() {
        let shares = Shares::new(100, "things");
        let [flood, calm]: [Owner; 2] = ["orgs/flood", "orgs/calm"].map(|owner| owner.parse().unwrap());
        let mut held = shares.take(&flood, 40).unwrap();
        assert!(held.grow_to(50).is_ok());
        assert_eq!(shares.take(&flood, 1).err().map(|refusal| refusal.code), Some(Code::ResourceExhausted));
        assert!(shares.take(&calm, 25).is_ok() && shares.take(&calm, 26).is_err());
        drop(held);
        assert!(shares.take(&flood, 50).is_ok());
        assert!(shares.0.lock().by_org.is_empty());
    }
}
