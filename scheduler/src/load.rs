//! From the store to a scheduler.

use std::sync::Arc;

use jiff::Timestamp;
use usher_registry::{Edit, PREFIX, Registry};
use usher_routing::{Code, Failure};
use usher_targets::RunnerId;

use crate::archive::{counter, decode};
use crate::invocation::after;
use crate::ledger::Ledger;
use crate::session::{Job, LEFTOVERS, Session};
use crate::{Archive, Ending, Invocation, Key, Limits, Place, Scheduler, SessionKey, State, StorageError, Ticket};

impl dyn Archive + '_ {
    /// The stored registry.
    pub fn registry(&self) -> Result<Registry, StorageError> {
        let mut edits = Vec::new();
        self.for_each(PREFIX, |key, value| {
            edits.push(Edit::from_record(key, Some(value)).map_err(|invalid| StorageError::damaged(key, invalid))?);
            Ok(())
        })?;
        let registry = Registry::restore(&edits).map_err(|refused| StorageError::damaged(PREFIX, refused))?;
        counter(PREFIX, registry.revision()).map(|_| registry)
    }
}

impl Scheduler {
    /// Loads what is stored. Every runner that was connected gets a whole lease in which to come back.
    /// Take a batch before serving: loading a restored backup leaves writes.
    pub fn load(archive: Arc<dyn Archive>, limits: Limits, now: Timestamp) -> Result<Self, StorageError> {
        let mut scheduler = Self {
            registry: archive.registry()?,
            ledger: Ledger::open(archive.clone())?,
            grace_until: after(now, limits.lease),
            upkeep: crate::commands::tick::Upkeep::new(now),
            limits,
            now,
            store_nearly_full: false,
            live: Default::default(),
            unfinished_bytes: 0,
            alarms: Default::default(),
            queues: Default::default(),
            sessions: Default::default(),
            runner_of: Default::default(),
            stirred: Default::default(),
            touched: Default::default(),
            unwritten: Default::default(),
            edits: Vec::new(),
            effects: Vec::new(),
            recent_refusals: Default::default(),
        };
        for (id, connected) in scheduler.registry.connected().iter().filter(|(_, connected)| !connected.is_offline()) {
            let key = SessionKey {
                owner: id.owner.clone(),
                enrollment: connected.enrollment.clone(),
                session: connected.session.clone(),
            };
            scheduler.runner_of.insert(key.clone(), id.clone());
            scheduler
                .sessions
                .insert(id.clone(), Session { lost_its_stream: true, ..Session::new(key, scheduler.grace_until) });
            scheduler.stirred.insert(id.clone());
        }
        archive.for_each(Place::Unfinished.prefix(), |key, json| {
            let invocation: Arc<Invocation> = decode(key, json)?;
            counter(key, invocation.attempts.last().map_or(0, |attempt| attempt.number))?;
            scheduler.resume(invocation);
            Ok(())
        })?;
        archive.for_each(LEFTOVERS, |key, json| {
            let (runner, ticket, job): (_, _, Job) = decode(key, json)?;
            counter(key, job.number)?;
            scheduler.resume_job(&runner, ticket, job);
            Ok(())
        })?;
        scheduler.unwritten.clear();
        if std::mem::take(&mut scheduler.ledger.head.restored) {
            scheduler.close_restored_work();
        }
        scheduler.settle();
        Ok(scheduler)
    }

    fn resume(&mut self, invocation: Arc<Invocation>) {
        let (key, state) = (invocation.key(), invocation.state);
        if let Some(attempt) = invocation.attempts.last().filter(|_| state == State::Running) {
            self.resume_job(&attempt.runner, invocation.ticket(), Job { number: attempt.number, stopped: false });
        }
        self.file(invocation);
        // Its runner may be on the way back, with the result or with a free slot.
        if state != State::AwaitingApproval {
            self.postpone(&key, self.grace_until);
        }
    }

    fn resume_job(&mut self, runner: &RunnerId, ticket: Ticket, job: Job) {
        let Some(session) = self.sessions.get_mut(runner) else { return };
        session.last_number = session.last_number.max(job.number);
        session.last_sent = session.last_number;
        session.unsent_cancels.extend(job.stopped.then(|| ticket.clone()));
        session.jobs.insert(ticket, job);
    }

    /// Work that was unfinished in a backup may have been approved, run and finished since.
    fn close_restored_work(&mut self) {
        let mut keys: Vec<Key> = self.live.keys().cloned().collect();
        keys.sort_unstable();
        for key in keys {
            let Some(mut invocation) = self.unfile(&key) else { continue };
            Arc::make_mut(&mut invocation)
                .attempts
                .iter_mut()
                .for_each(|attempt| attempt.ending = attempt.ending.or(Some(Ending::Lost)));
            let message = "it was unfinished in the backup that this server was restored from, so its outcome is unknown; \
                           check whether it ran before you dispatch it again under a new id";
            self.finish(invocation, State::Failed, Some(Failure::new(Code::RunnerLost, message)));
        }
        for runner in self.sessions.keys().cloned().collect::<Vec<RunnerId>>() {
            self.take_offline(&runner, "the server was restored from a backup");
        }
        self.ledger.put(crate::HEAD.to_owned(), &self.ledger.head.clone());
    }
}
