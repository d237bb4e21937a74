//! Reading, storing and expiring what policies remember.

use std::cell::RefCell;

use jiff::{SignedDuration, Timestamp};
use usher_policy::{MAX_STATE_BYTES, StateKey, StateLookup, StateUpdate};
use usher_routing::DecisionKind;

use crate::ledger::Shelf;
use crate::size::json_len;
use crate::{Archive, Invocation, Scheduler, StorageError};

fn state_key(key: &StateKey) -> String {
    format!("state/{key}")
}

/// Lends `use_state` a lookup of unexpired state. A failed read fails the whole, as it must not look like no state.
pub(crate) fn with_state<T>(
    read: impl Fn(&str) -> Result<Option<StateUpdate>, StorageError>,
    now: Timestamp,
    use_state: impl FnOnce(StateLookup<'_>) -> T,
) -> Result<T, StorageError> {
    let fault = RefCell::new(None);
    let lookup = |key: &StateKey| {
        let stored = read(&state_key(key)).map_err(|error| fault.replace(Some(error))).ok()??;
        (stored.expires_at > now).then_some(stored.value)
    };
    let value = use_state(&lookup);
    fault.into_inner().map_or(Ok(value), Err)
}

/// Lends `use_state` the committed state of policies, for questions that change nothing.
pub fn with_stored_state<T>(
    archive: &dyn Archive,
    now: Timestamp,
    use_state: impl FnOnce(StateLookup<'_>) -> T,
) -> Result<T, StorageError> {
    with_state(|key| archive.read(key), now, use_state)
}

impl Scheduler {
    /// Makes an allowed call's updates, in the same commit as the call itself.
    pub(crate) fn count_call(&mut self, invocation: &mut Invocation, updates: Vec<StateUpdate>) {
        if !updates.is_empty()
            && invocation.decision.kind == DecisionKind::Allow
            && !std::mem::replace(&mut invocation.grounds.counted, true)
        {
            updates.iter().for_each(|update| self.store_state(update));
        }
    }

    fn store_state(&mut self, update: &StateUpdate) {
        let key = state_key(&update.key);
        if !matches!(self.ledger.read::<StateUpdate>(&key), Ok(Some(_))) {
            // It is counted once, so a value with text or a list in it counts as the most that it can grow to.
            let may_grow = update.value.as_str().contains('[') || update.value.as_str().contains(":\"");
            let size = key.len() + if may_grow { MAX_STATE_BYTES } else { 0 } + json_len(update);
            self.ledger.hold_on(Shelf::PolicyState, (key.clone(), update.key.owner(), size as u64));
        }
        self.ledger.put(key, update);
    }

    /// Adds to the invocation's budgets what it has cost beyond `counted`.
    pub(crate) fn count_cost(&mut self, invocation: &Invocation, counted: Option<f64>) {
        let usd = invocation.cost_usd().unwrap_or_default() - counted.unwrap_or_default();
        for budget in &invocation.grounds.budgets {
            match with_state(|key| self.ledger.read(key), self.now, |state| budget.charge(usd, state, self.now)) {
                Ok(update) => update.iter().for_each(|update| self.store_state(update)),
                Err(error) => self.ledger.spoil(error),
            }
        }
    }

    /// Deletes expired state. What is still in use goes back on the shelf.
    pub(crate) fn sweep_state(&mut self) -> Result<(), StorageError> {
        for entry in self.ledger.sweep(Shelf::PolicyState, SignedDuration::from_hours(24), self.now)? {
            match self.ledger.read::<StateUpdate>(&entry.0) {
                Ok(stored) if stored.as_ref().is_none_or(|stored| stored.expires_at <= self.now) => {
                    self.ledger.delete(entry.0)
                }
                _ => self.ledger.hold_on(Shelf::PolicyState, entry),
            }
        }
        Ok(())
    }
}
