//! The state, and the transitions that every command shares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use usher_registry::{Edit, Registry};
use usher_routing::{Code, Constraints, Diagnosis, Failure, diagnose};
use usher_targets::{Owner, Refused, RunnerId};

use crate::invocation::after;
use crate::ledger::{Ledger, Shelf};
use crate::queues::{ClassId, Queues, Rank};
use crate::session::Session;
use crate::{
    Batch, Detail, Effect, Ending, EventKind, Invocation, Key, Limits, Place, SessionKey, State, StorageError,
};

/// An unfinished invocation, and where it is filed.
#[derive(Debug)]
pub(crate) struct Live {
    pub(crate) invocation: Arc<Invocation>,
    pub(crate) class: Option<ClassId>,
    alarm: Timestamp,
    /// What was counted for it, and must be given back.
    footprint: u64,
}

/// Invocations, queues and sessions over a [`Registry`]. See the crate's docs for how to drive it.
pub struct Scheduler {
    pub(crate) limits: Limits,
    pub(crate) now: Timestamp,
    pub(crate) store_nearly_full: bool,
    pub(crate) registry: Registry,
    pub(crate) ledger: Ledger,
    pub(crate) live: HashMap<Key, Live>,
    pub(crate) unfinished_bytes: u64,
    pub(crate) alarms: BTreeSet<(Timestamp, Key)>,
    pub(crate) queues: Queues,
    pub(crate) sessions: BTreeMap<RunnerId, Session>,
    pub(crate) runner_of: HashMap<SessionKey, RunnerId>,
    /// Runners that may be free and have not been offered the waiting work.
    pub(crate) stirred: BTreeSet<RunnerId>,
    /// Runners whose load or outbox has changed in this batch.
    pub(crate) touched: BTreeSet<RunnerId>,
    pub(crate) unwritten: foldhash::HashSet<Key>,
    pub(crate) edits: Vec<Vec<Edit>>,
    pub(crate) effects: Vec<Effect>,
    /// Until then runners are still coming back from a restart, and their absence fails nothing.
    pub(crate) grace_until: Timestamp,
    pub(crate) upkeep: crate::commands::tick::Upkeep,
    pub(crate) recent_refusals: HashMap<u64, Invocation>,
}

pub(crate) fn rank(invocation: &Invocation) -> Rank {
    (std::cmp::Reverse(invocation.priority()), invocation.serial)
}

/// Also the answer for an invocation that the asker may not see.
pub fn no_such_invocation(key: &Key) -> Failure {
    let message =
        format!("{} has no invocation \"{}\"; finished ones are removed after their retention", key.owner, key.id);
    Failure::new(Code::NotFound, message)
}

impl Scheduler {
    /// Sets the time for the commands that follow. Time never goes back.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
    }

    /// While it is set, new work is refused whatever the budget says: a store takes more room than its records do.
    pub fn set_store_nearly_full(&mut self, nearly_full: bool) {
        self.store_nearly_full = nearly_full;
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The writer's own copy, which is ahead of what has been committed.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Every unfinished invocation, in no order.
    pub fn unfinished(&self) -> impl Iterator<Item = &Arc<Invocation>> {
        self.live.values().map(|live| &live.invocation)
    }

    /// An invocation, finished or not.
    pub fn find(&self, key: &Key) -> Result<Option<Arc<Invocation>>, StorageError> {
        match self.live.get(key) {
            Some(live) => Ok(Some(live.invocation.clone())),
            None => self.ledger.read(&key.stored_in(Place::Finished)),
        }
    }

    pub fn get(&self, key: &Key) -> Result<Arc<Invocation>, Failure> {
        self.find(key)?.ok_or_else(|| no_such_invocation(key))
    }

    /// Bytes that count against the store's budget.
    pub fn stored_bytes(&self) -> u64 {
        self.ledger.total_usage() + self.unfinished_bytes
    }

    /// Adds to the batch records that the scheduler never reads, and that count against no budget.
    pub fn keep(&mut self, records: Vec<crate::Record>) {
        for record in records {
            self.ledger.write(Ok(record));
        }
    }

    /// Everything that the commands since the last batch have left to do.
    pub fn take_batch(&mut self) -> Result<Batch, StorageError> {
        for key in self.unwritten.drain() {
            if let Some(live) = self.live.get(&key) {
                self.ledger.put(key.stored_in(Place::Unfinished), &live.invocation);
                self.effects.push(Effect::Updated(live.invocation.clone()));
            }
        }
        let touched = std::mem::take(&mut self.touched);
        for runner in &touched {
            self.deliver(runner);
            self.sessions.get_mut(runner).into_iter().for_each(|s| s.write_leftovers(runner, &mut self.ledger));
        }
        let load = |runner: RunnerId| {
            let busy = self.sessions.get(&runner)?.jobs.len() as u32;
            Some((runner, busy))
        };
        Ok(Batch {
            loads: touched.into_iter().filter_map(load).collect(),
            writes: self.ledger.take(self.now)?,
            edits: std::mem::take(&mut self.edits),
            effects: std::mem::take(&mut self.effects),
            last_event: self.ledger.head.last_event,
        })
    }

    /// Changes the registry, here and in the batch.
    pub(crate) fn edit(&mut self, edits: Vec<Edit>) -> Result<(), Refused> {
        self.registry.apply(&edits)?;
        for edit in &edits {
            self.ledger.write(edit.to_record());
            match edit {
                Edit::Document(id, _) => self.reconsider(id),
                Edit::Hold(machine, _) => self.reconsider(&machine.id()),
                Edit::Connected(id, _) => self.reconsider(&id.into()),
                Edit::Token(..) | Edit::Key(..) | Edit::Revision(_) => {}
            }
        }
        self.edits.push(edits);
        Ok(())
    }

    pub(crate) fn record(&mut self, kind: EventKind, owner: &Owner, subject: impl ToString, data: Detail) {
        self.ledger.record(self.now, kind, owner, subject.to_string(), data);
    }

    /// Files an unfinished invocation by its state. [`Self::unfile`] undoes exactly this.
    pub(crate) fn file(&mut self, invocation: Arc<Invocation>) {
        let key = invocation.key();
        let is_queued = invocation.state == State::Queued;
        let class = is_queued.then(|| self.queues.push(invocation.constraints(), rank(&invocation), key.clone()));
        let footprint = invocation.footprint();
        self.count(&invocation, footprint, 1);
        let patience = Some(invocation.waits_for_runner_until()).filter(|&until| is_queued && until > invocation.since);
        if let Some(class) = class.filter(|_| patience.is_none()).and_then(|id| self.queues.classes.get_mut(&id)) {
            class.is_cleared = false;
        }
        let alarm = patience.or(invocation.deadline()).unwrap_or(Timestamp::MAX);
        self.alarms.insert((alarm, key.clone()));
        self.unwritten.insert(key.clone());
        self.live.insert(key, Live { invocation, class, alarm, footprint });
    }

    /// Lets an invocation's alarm ring no sooner than `time`.
    pub(crate) fn postpone(&mut self, key: &Key, time: Timestamp) {
        if let Some(live) = self.live.get_mut(key).filter(|live| live.alarm < time) {
            self.alarms.remove(&(std::mem::replace(&mut live.alarm, time), key.clone()));
            self.alarms.insert((time, key.clone()));
        }
    }

    /// Writes the audit record of unfinished work that needs one. Its retention starts when the work ends.
    pub(crate) fn audit(&mut self, invocation: &Invocation) {
        if invocation.is_audited() && !invocation.state.is_finished() {
            self.ledger.put(audit_key(invocation), &invocation.without_data());
        }
    }

    /// Takes an invocation out of memory, for the caller to change and then file or finish.
    pub(crate) fn unfile(&mut self, key: &Key) -> Option<Arc<Invocation>> {
        let Live { invocation, class, alarm, footprint } = self.live.remove(key)?;
        self.alarms.remove(&(alarm, key.clone()));
        class.inspect(|&class| self.queues.remove(class, rank(&invocation)));
        let was_at_quota = invocation.state == State::Running && self.is_at_running_quota(&key.owner);
        self.count(&invocation, footprint, -1);
        if was_at_quota {
            self.queues.stir_org(&key.owner);
        }
        Some(invocation)
    }

    fn count(&mut self, invocation: &Invocation, footprint: u64, by: i32) {
        let org = self.queues.org(invocation.context().space.owner());
        let bytes = footprint.cast_signed() * i64::from(by);
        org.unfinished = org.unfinished.saturating_add_signed(by);
        org.bytes = org.bytes.saturating_add_signed(bytes);
        self.unfinished_bytes = self.unfinished_bytes.saturating_add_signed(bytes);
        if let Some(attempt) = invocation.attempts.last().filter(|_| invocation.state == State::Running) {
            org.running = org.running.saturating_add_signed(by);
            if attempt.runner.owner.is_system() {
                org.running_on_shared = org.running_on_shared.saturating_add_signed(by);
            }
        }
    }

    pub(crate) fn enter(&self, invocation: &mut Arc<Invocation>, state: State) {
        let invocation = Arc::make_mut(invocation);
        (invocation.state, invocation.since) = (state, self.now);
    }

    pub(crate) fn mark_queued(&mut self, invocation: &mut Arc<Invocation>) {
        self.enter(invocation, State::Queued);
        self.record(EventKind::Queued, &invocation.context().space.owner(), &invocation.id, describe(invocation));
    }

    pub(crate) fn enqueue(&mut self, mut invocation: Arc<Invocation>) -> Arc<Invocation> {
        self.mark_queued(&mut invocation);
        self.file(invocation.clone());
        invocation
    }

    /// Ends an invocation that is not filed. An attempt that is still running is told to stop.
    pub(crate) fn finish(
        &mut self,
        mut invocation: Arc<Invocation>,
        state: State,
        error: Option<Failure>,
    ) -> Arc<Invocation> {
        let (key, ticket) = (invocation.key(), invocation.ticket());
        self.enter(&mut invocation, state);
        let record = Arc::make_mut(&mut invocation);
        record.error = error.map(|error| Box::new(Failure { audit_id: Some(key.id.as_str().into()), ..error }));
        if let Some(attempt) = record.attempts.last_mut().filter(|attempt| attempt.ending.is_none()) {
            attempt.ending = Some(Ending::Stopped);
            self.sessions.get_mut(&attempt.runner).into_iter().for_each(|session| session.stop(&ticket));
            self.stirred.insert(attempt.runner.clone());
        }
        let kind = match state {
            State::Succeeded => EventKind::Succeeded,
            State::Cancelled => EventKind::Cancelled,
            State::Denied => EventKind::Denied,
            _ => EventKind::Failed,
        };
        let about = if record.attempts.is_empty() { describe(record) } else { Detail::default() };
        self.record(kind, &key.owner, &key.id, Detail { code: record.error.as_ref().map(|error| error.code), ..about });
        self.count_cost(&invocation, None);
        if invocation.is_audited() {
            self.ledger.shelve(Shelf::Audit, &key.owner, audit_key(&invocation), &invocation.without_data());
        }
        self.ledger.delete(key.stored_in(Place::Unfinished));
        self.ledger.shelve(Shelf::Invocations, &key.owner, key.stored_in(Place::Finished), &invocation);
        self.effects.push(Effect::Updated(invocation.clone()));
        invocation
    }

    pub(crate) fn fail(&mut self, key: &Key, error: Failure) {
        if let Some(invocation) = self.unfile(key) {
            self.finish(invocation, State::Failed, Some(error));
        }
    }

    /// Why nobody can take the invocation now, if nobody can.
    pub(crate) fn no_runner(&self, invocation: &Invocation) -> Option<Failure> {
        self.diagnosis(&invocation.constraints()).map(|diagnosis| invocation.grounds.no_runner(diagnosis))
    }

    pub(crate) fn diagnosis(&self, constraints: &Constraints) -> Option<Diagnosis> {
        let view = self.registry.fleet().view(constraints.owner());
        let nobody = constraints.candidates(&view).is_empty();
        nobody.then(|| diagnose(&view, constraints))
    }

    pub(crate) fn lease_end(&self) -> Timestamp {
        after(self.now, self.limits.lease)
    }
}

pub(crate) fn audit_key(invocation: &Invocation) -> String {
    format!("{}{:020}", invocation.key().stored_in(Place::Audit), invocation.serial)
}

pub(crate) fn describe(invocation: &Invocation) -> Detail {
    Detail {
        capability: Some(invocation.context().capability.clone()),
        on_behalf_of: invocation.context().subject.clone(),
        input_hash: Some(invocation.input_hash.clone()),
        ..Detail::default()
    }
}
