//! What the passing of time does: leases, deadlines, stranded work and retention.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use usher_routing::{Code, Failure};
use usher_targets::{Filter, RunnerId};

use crate::invocation::after;
use crate::ledger::Shelf;
use crate::{Key, Scheduler, State, StorageError};

/// How long, and how many for each enrollment, offline runners are remembered.
const OFFLINE_REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(24);
const OFFLINE_REMEMBERED: usize = 256;
/// Bounds one tick's work; the rest waits for the next.
const FAILED_AT_ONCE: usize = 1024;

#[derive(Debug)]
pub(crate) struct Upkeep {
    pub(crate) fleet_changed: bool,
    last_tick: Timestamp,
    classes_reviewed: u64,
    next_review: Timestamp,
    /// No lease ends before this, so most ticks need not look at the sessions.
    next_expiry: Timestamp,
}

impl Upkeep {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self { fleet_changed: true, last_tick: now, classes_reviewed: 0, next_review: now, next_expiry: now }
    }
}

impl Scheduler {
    /// Acts on whatever is due. Call it at least ten times a lease, and not between other commands of one batch that
    /// may write what retention is about to delete: at the start of a batch is right.
    pub fn tick(&mut self) -> Result<(), StorageError> {
        let swept = self.sweep();
        self.end_silent_sessions();
        let is_awaiting_runners = self.now < self.grace_until && self.sessions.values().any(|s| s.lost_its_stream);
        let due = self.alarms.iter().take_while(|(time, _)| *time <= self.now).take(FAILED_AT_ONCE);
        for key in due.map(|(_, key)| key.clone()).collect::<Vec<_>>() {
            self.ring(&key, is_awaiting_runners);
        }
        if self.upkeep.next_review <= self.now {
            self.upkeep.next_review = after(self.now, self.limits.lease / 10);
            self.forget_old_runners();
            self.review_classes();
            self.queues.orgs.retain(|_, org| org.unfinished > 0);
        }
        self.settle();
        swept
    }

    fn end_silent_sessions(&mut self) {
        let (lease, lease_end) = (self.limits.lease, self.lease_end());
        // A server that stood still heard no heartbeats, which is no fault of the runners. One ordinary tick's time
        // still counts, so that leases end on a server that is always slow.
        let gap = self.now.duration_since(std::mem::replace(&mut self.upkeep.last_tick, self.now));
        if gap > lease / 3 {
            for session in self.sessions.values_mut() {
                session.expires_at = after(session.expires_at, gap - lease / 10).min(lease_end);
            }
        }
        if self.upkeep.next_expiry > self.now {
            return;
        }
        let silent = self.sessions.iter().filter(|(_, session)| session.expires_at <= self.now);
        for runner in silent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.take_offline(&runner, "it missed its lease");
        }
        self.upkeep.next_expiry = self.sessions.values().map(|session| session.expires_at).min().unwrap_or(lease_end);
    }

    pub(crate) fn ring(&mut self, key: &Key, is_awaiting_runners: bool) {
        let Some(invocation) = self.live.get(key).map(|live| live.invocation.clone()) else { return };
        let deadline = invocation.deadline().unwrap_or(Timestamp::MAX);
        let failure = match invocation.state {
            State::AwaitingApproval => {
                Failure::new(Code::ApprovalExpired, format!("nobody answered before {deadline:.0}"))
            }
            State::Running => {
                let limit = usher_input::words::count(invocation.timeout_seconds() as usize, "second");
                Failure::new(Code::DeadlineExceeded, format!("it ran past its limit of {limit}, and was told to stop"))
            }
            _ if is_awaiting_runners => return self.postpone(key, self.grace_until),
            _ if deadline > self.now => return self.end_patience(key, deadline),
            _ => self.no_runner(&invocation).unwrap_or_else(|| {
                let message = if self.is_at_running_quota(&key.owner) {
                    "its org was still at its maxRunning after maxQueueSeconds; raise either"
                } else {
                    "the runners that qualify stayed busy for all of maxQueueSeconds; add slots or runners"
                };
                Failure::new(Code::QueueTimeout, message)
            }),
        };
        self.fail(key, failure);
    }

    /// `waitForRunnerSeconds` is over. A call that would have been refused without it fails if there is still
    /// nobody; any other goes on as if it had not asked to wait.
    fn end_patience(&mut self, key: &Key, deadline: Timestamp) {
        let Some(live) = self.live.get(key) else { return };
        let is_stranded = live.class.and_then(|id| self.queues.classes.get(&id)).is_some_and(|class| class.is_cleared);
        let (mut invocation, mut failure) = (live.invocation.clone(), None);
        if invocation.placement.is_none() {
            let is_new = invocation.since == invocation.created_at && invocation.approvals.is_empty();
            failure = self.place(Arc::make_mut(&mut invocation)).filter(|failure| is_new || !failure.is_retryable());
            if let Some(live) = self.live.get_mut(key).filter(|_| invocation.placement.is_some()) {
                live.invocation = invocation;
                self.unwritten.insert(key.clone());
            }
        } else if is_stranded {
            failure = self.no_runner(&invocation).filter(|failure| !failure.is_retryable());
        }
        match failure {
            Some(failure) => self.fail(key, failure),
            None => self.postpone(key, deadline),
        }
    }

    /// Fails work that for a whole lease has had no runner, not even an unavailable one, to wait for.
    fn review_classes(&mut self) {
        let from = if std::mem::take(&mut self.upkeep.fleet_changed) { 0 } else { self.upkeep.classes_reviewed + 1 };
        self.upkeep.classes_reviewed = self.queues.last_class;
        for (_, class) in self.queues.classes.range_mut(from..) {
            let view = self.registry.fleet().view(class.constraints.owner());
            let nobody = view.passing(&class.constraints.matching(&view), &Filter::MayReturn).is_empty();
            class.orphaned_at = nobody.then(|| class.orphaned_at.unwrap_or(self.now));
            class.is_cleared &= nobody;
        }
        let is_overdue = |orphaned_at: Timestamp| after(orphaned_at, self.limits.lease) <= self.now;
        let overdue =
            self.queues.classes.values_mut().filter(|c| !c.is_cleared && c.orphaned_at.is_some_and(is_overdue));
        let (mut stranded, mut room) = (Vec::new(), 16 * FAILED_AT_ONCE);
        for class in overdue.take(FAILED_AT_ONCE) {
            // Those that asked to wait for a runner are left to their own alarms.
            let has_waited = |key: &&Key| {
                self.live.get(*key).is_some_and(|live| live.invocation.waits_for_runner_until() <= self.now)
            };
            let keys: Vec<Key> = class.waiting.values().filter(has_waited).take(room).cloned().collect();
            room -= keys.len();
            class.is_cleared = room > 0;
            stranded.extend((!keys.is_empty()).then(|| (class.constraints.clone(), keys)));
        }
        for (constraints, keys) in stranded {
            let Some(diagnosis) = self.diagnosis(&constraints) else { continue };
            for key in keys {
                let failure = self.live.get(&key).map(|live| live.invocation.grounds.no_runner(diagnosis.clone()));
                failure.into_iter().for_each(|failure| self.fail(&key, failure));
            }
        }
    }

    fn forget_old_runners(&mut self) {
        let mut offline: BTreeMap<_, Vec<(Timestamp, &RunnerId)>> = BTreeMap::new();
        for (id, connected) in self.registry.connected().iter().filter(|(_, connected)| connected.is_offline()) {
            offline.entry((&id.owner, &connected.enrollment)).or_default().push((connected.since, id));
        }
        let mut old = Vec::new();
        for mut runners in offline.into_values() {
            runners.sort_unstable_by(|a, b| b.cmp(a));
            let is_old = |(newer, (since, _)): &(usize, (Timestamp, _))| {
                *newer >= OFFLINE_REMEMBERED || after(*since, OFFLINE_REMEMBERED_FOR) <= self.now
            };
            old.extend(runners.into_iter().enumerate().filter(is_old).map(|(_, (_, id))| id.clone()));
        }
        self.forget_runners(old, "it has been offline too long to remember");
    }

    fn sweep(&mut self) -> Result<(), StorageError> {
        for (shelf, retention) in
            [(Shelf::Invocations, self.limits.retention), (Shelf::Audit, self.limits.audit_retention)]
        {
            let due = self.ledger.sweep(shelf, retention, self.now)?;
            due.into_iter().filter(|(key, ..)| !key.is_empty()).for_each(|(key, ..)| self.ledger.delete(key));
        }
        self.sweep_state()
    }
}
