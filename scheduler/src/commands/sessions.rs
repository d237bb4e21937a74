//! The end of a session, and what becomes of its work.

use std::sync::Arc;

use usher_registry::Edit;
use usher_routing::{Code, Failure};
use usher_targets::{RunnerId, RunnerState};

use crate::{Detail, Ending, EventKind, Scheduler, State, Ticket};

/// After this many, a return counts as an attempt. Runners that keep leaving could else keep work alive for ever.
const FREE_RETURNS: usize = 20;

impl Scheduler {
    /// Ends `ticket` if it is a running attempt. The work is tried again where that is allowed, and otherwise fails
    /// with its outcome unknown.
    pub(crate) fn give_up(&mut self, ticket: &Ticket, ending: Ending, why: &str) {
        let live = self.live.get(&ticket.key).map(|live| &live.invocation);
        let is_running = live.is_some_and(|live| live.state == State::Running && live.ticket() == *ticket);
        let Some(mut invocation) = is_running.then(|| self.unfile(&ticket.key)).flatten() else { return };
        let returns = invocation.attempts.len() - invocation.attempts_made() as usize;
        let Some(attempt) = Arc::make_mut(&mut invocation).attempts.last_mut() else { return };
        attempt.ending = Some(if returns < FREE_RETURNS { ending } else { Ending::Lost });
        let message = format!(
            "the runner {} was lost ({why}), so the outcome is unknown; it may have had effects",
            attempt.runner
        );
        match invocation.over_budget() {
            None if invocation.may_try_again() => self.enqueue(invocation),
            None => self.finish(invocation, State::Failed, Some(Failure::new(Code::RunnerLost, message))),
            over_budget => self.finish(invocation, State::Failed, over_budget),
        };
    }

    /// Drops a session, and gives up its work.
    pub(crate) fn end_session(&mut self, id: &RunnerId, code: Code, why: &str) {
        self.close_link(id, Some(Failure::new(code, format!("the session of {id} has ended: {why}"))));
        let Some(mut session) = self.sessions.remove(id) else { return };
        self.runner_of.remove(&session.key);
        session.release_where(|_, job| job.is_leftover());
        session.write_leftovers(id, &mut self.ledger);
        let mut jobs: Vec<_> = session.jobs.into_iter().collect();
        jobs.sort_unstable_by_key(|(_, job)| job.number);
        for (ticket, job) in jobs {
            self.give_up(&ticket, if job.number > session.last_sent { Ending::Returned } else { Ending::Lost }, why);
        }
    }

    /// Ends a session, and remembers the runner for diagnoses. It may connect again.
    pub(crate) fn take_offline(&mut self, id: &RunnerId, why: &str) {
        self.end_session(id, if self.is_revoked(id) { Code::PermissionDenied } else { Code::NotFound }, why);
        let Some(connected) = self.registry.connected().get(id) else { return };
        let offline = Edit::Connected(id.clone(), Some(connected.in_state(RunnerState::Offline, why, self.now)));
        if self.edit(vec![offline]).is_ok() {
            self.record_departure(EventKind::RunnerOffline, id, why);
        }
    }

    /// Removes runners that have no session.
    pub(crate) fn forget_runners(&mut self, ids: Vec<RunnerId>, why: &str) {
        if !ids.is_empty() && self.edit(ids.iter().map(|id| Edit::Connected(id.clone(), None)).collect()).is_ok() {
            ids.iter().for_each(|id| self.record_departure(EventKind::RunnerRemoved, id, why));
        }
    }

    pub(crate) fn record_departure(&mut self, kind: EventKind, id: &RunnerId, why: &str) {
        self.record(
            kind,
            &id.owner,
            id,
            Detail { document: Some(id.into()), reason: Some(why.to_owned()), ..Detail::default() },
        );
    }
}
