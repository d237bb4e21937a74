//! What a runner's process asks: to connect, for work, to keep its lease, and to leave.

use std::sync::Arc;

use usher_input::Invalid;
use usher_registry::{Connected, Edit};
use usher_routing::{Code, Failure};
use usher_targets::{Claims, Name, RunnerId, RunnerState, TargetId};

use super::report::check_cost;
use crate::archive::LAST_NUMBER;
use crate::scheduler::Live;
use crate::session::{Job, Link, Session};
use crate::{Detail, Effect, Ending, EventKind, Invocation, LinkId, Scheduler, SessionKey, State, Ticket};

fn check_received(received: u64) -> Result<(), Invalid> {
    match received {
        ..LAST_NUMBER => Ok(()),
        _ => Err(Invalid::field("received", "no assignment has this number; send that of the last one received")),
    }
}

/// A process introducing itself, for the first time or again.
#[derive(Debug, Clone)]
pub struct Hello {
    pub name: Name,
    pub claims: Claims,
    /// The number of the last assignment that it received.
    pub received: u64,
    /// The work that it is running, or whose result has had no receipt.
    pub running: Vec<Ticket>,
}

/// A stream or a poll that is ready for work.
#[derive(Debug, Clone)]
pub struct LinkRequest {
    pub id: LinkId,
    pub is_stream: bool,
    pub credits: u32,
    pub received: u64,
    /// The id of the token that opens it.
    pub token: Name,
}

/// A renewed lease.
#[derive(Debug, Clone, PartialEq)]
pub struct Lease {
    pub runner: RunnerId,
    /// All the work that the process should stop and then report.
    pub cancel: Vec<Ticket>,
}

impl Scheduler {
    /// Registers a process under its enrollment, or resumes its session.
    pub fn connect(&mut self, process: &SessionKey, hello: Hello) -> Result<Lease, Failure> {
        check_received(hello.received)?;
        let connected = self.admit_claims(process, &hello)?;
        let id = connected.runner.id();
        self.check_name(process, &id)?;
        let strays = self.strays(process, &id, &hello.running, connected.runner.slots)?;
        let held = self.registry.connected().get(&id).filter(|held| !held.is_offline());
        if held.is_none_or(|held| held.claims != connected.claims) {
            self.edit(vec![Edit::Connected(id.clone(), Some(connected.into()))]).map_err(|refused| refused.invalid)?;
            self.record(
                EventKind::RunnerConnected,
                &id.owner,
                &id,
                Detail { document: Some((&id).into()), ..Detail::default() },
            );
        }
        let expires_at = self.lease_end();
        let session = self.sessions.entry(id.clone()).or_insert_with(|| Session::new(process.clone(), expires_at));
        let running: foldhash::HashSet<_> = hello.running.iter().collect();
        session.release_where(|ticket, job| {
            job.is_leftover() && job.number <= hello.received && !running.contains(ticket)
        });
        strays.into_iter().for_each(|(ticket, job)| session.keep_leftover(ticket, job));
        session.catch_up(hello.received);
        session.unsent_cancels = session.stopped_jobs();
        self.runner_of.insert(process.clone(), id.clone());
        self.close_link(&id, None);
        self.heartbeat(process, &[])
    }

    /// The work that a process has and its session does not know of. It takes up slots until it is reported.
    fn strays(
        &self,
        process: &SessionKey,
        id: &RunnerId,
        running: &[Ticket],
        slots: u32,
    ) -> Result<Vec<(Ticket, Job)>, Failure> {
        let (session, mut strays) = (self.sessions.get(id), Vec::new());
        let is_known = |ticket: &Ticket| session.is_some_and(|session| session.jobs.contains_key(ticket));
        let most = (2 * slots as usize).saturating_sub(session.map_or(0, |session| session.jobs.len()));
        for ticket in running.iter().filter(|ticket| !is_known(ticket)).take(most) {
            let mine = self.find(&ticket.key)?.filter(|invocation| invocation.is_attempt_of(ticket, process));
            let is_reported = |invocation: &Arc<Invocation>| {
                let ending = invocation.attempts.last().and_then(|attempt| attempt.ending);
                ending == Some(Ending::Reported) || invocation.late_result.is_some()
            };
            // Only its receipt is on the way, and no report may follow to free the slot.
            if mine.as_ref().is_some_and(is_reported) {
                continue;
            }
            // Work given up as lost may finish, for its late result. Anything else must stop.
            let error = mine.as_ref().and_then(|invocation| invocation.error.as_ref());
            strays.push((ticket.clone(), Job { number: 0, stopped: error.is_none_or(|e| e.code != Code::RunnerLost) }));
        }
        Ok(strays)
    }

    fn admit_claims(&self, process: &SessionKey, hello: &Hello) -> Result<Connected, Failure> {
        let denied = |message: String| Failure::new(Code::PermissionDenied, message);
        let gone = || denied(format!("the enrollment {} no longer exists", process.enrollment));
        let enrollment = self.registry.enrollment(&process.owner, &process.enrollment).ok_or_else(gone)?;
        let target = TargetId { owner: enrollment.owner.clone(), slug: enrollment.target.clone() };
        let runner =
            enrollment.admit(&hello.name, &hello.claims, self.registry.declared_target(&target).ok_or_else(gone)?);
        let runner = runner.map_err(|invalid: Invalid| Failure { code: Code::PermissionDenied, ..invalid.into() })?;
        if self.is_revoked(&runner.id()) {
            return Err(denied(format!(
                "the runner {} or its target is revoked; `usher resume` lets it back",
                runner.id()
            )));
        }
        Ok(Connected {
            runner: runner.into(),
            enrollment: process.enrollment.clone(),
            claims: hello.claims.clone(),
            session: process.session.clone(),
            since: self.now,
        })
    }

    fn check_name(&self, process: &SessionKey, id: &RunnerId) -> Result<(), Failure> {
        let holder = self.registry.connected().get(id).map(|connected| &connected.enrollment);
        let (code, why) = match self.sessions.get(id).filter(|session| session.key != *process) {
            _ if self.registry.document(&id.into()).is_some() => {
                (Code::Conflict, "is a declared runner's; choose another")
            }
            _ if holder.is_some_and(|holder| *holder != process.enrollment) => {
                (Code::Conflict, "belongs to another enrollment; choose another, or delete that runner")
            }
            _ if self.runner_of.get(process).is_some_and(|named| named != id) => {
                (Code::Conflict, "is not the one that this session connected under")
            }
            Some(other) if other.lost_its_stream => {
                (Code::Unavailable, "is held by another process until its lease ends; try again then")
            }
            Some(_) => (Code::Conflict, "is in use by another live process; give each process its own"),
            None => return self.check_budget(&id.owner).or_else(|full| holder.map(drop).ok_or(full)),
        };
        Err(Failure::new(code, format!("the name {id} {why}")))
    }

    fn runner_of(&self, process: &SessionKey) -> Result<RunnerId, Failure> {
        let message = "this session is unknown, or its lease has run out; connect again";
        self.runner_of.get(process).cloned().ok_or_else(|| Failure::new(Code::NotFound, message))
    }

    /// Renews the lease, and takes the costs so far of running work. Only a cost is ever written.
    pub fn heartbeat(&mut self, process: &SessionKey, costs: &[(Ticket, f64)]) -> Result<Lease, Failure> {
        let runner = self.runner_of(process)?;
        costs.iter().try_for_each(|(_, cost)| check_cost(Some(*cost)))?;
        for (ticket, cost) in costs {
            let Some(Live { invocation, .. }) = self.live.get_mut(&ticket.key) else { continue };
            let is_news = invocation.attempts.last().is_some_and(|attempt| attempt.cost_usd < Some(*cost));
            if invocation.state == State::Running && invocation.is_attempt_of(ticket, process) && is_news {
                Arc::make_mut(invocation).note_cost(Some(*cost));
                self.unwritten.insert(ticket.key.clone());
                invocation.over_budget().into_iter().for_each(|failure| self.fail(&ticket.key, failure));
            }
        }
        self.settle();
        let expires_at = self.lease_end();
        let cancel = self.sessions.get_mut(&runner).map(|session| {
            (session.expires_at, session.lost_its_stream) = (expires_at, false);
            session.stopped_jobs()
        });
        Ok(Lease { runner, cancel: cancel.unwrap_or_default() })
    }

    /// Opens a stream or poll in place of any other, and sends again whatever the process has not received.
    pub fn attach(&mut self, process: &SessionKey, request: LinkRequest) -> Result<Lease, Failure> {
        check_received(request.received)?;
        let runner = self.runner_of(process)?;
        self.close_link(&runner, None);
        if let Some(session) = self.sessions.get_mut(&runner) {
            session.catch_up(request.received);
            if request.is_stream {
                session.unsent_cancels = session.stopped_jobs();
            }
            session.link = Some(Link {
                id: request.id,
                is_stream: request.is_stream,
                credits: request.credits,
                token: request.token,
            });
        }
        self.heartbeat(process, &[])
    }

    /// Lets an open stream carry `credits` more assignments.
    pub fn grant(&mut self, process: &SessionKey, link: LinkId, credits: u32) {
        self.on_link(process, link, |session| {
            session.link.iter_mut().for_each(|link| link.credits = link.credits.saturating_add(credits));
        });
    }

    /// Notes that a stream or poll has ended. The lease goes on.
    pub fn detach(&mut self, process: &SessionKey, link: LinkId) {
        self.on_link(process, link, |session| {
            session.lost_its_stream = session.link.take().is_some_and(|link| link.is_stream)
        });
    }

    fn on_link(&mut self, process: &SessionKey, link: LinkId, change: impl FnOnce(&mut Session)) {
        let Some(runner) = self.runner_of.get(process) else { return };
        if let Some(session) =
            self.sessions.get_mut(runner).filter(|s| s.link.as_ref().is_some_and(|open| open.id == link))
        {
            change(session);
            self.stirred.insert(runner.clone());
            self.settle();
        }
    }

    pub(crate) fn close_link(&mut self, runner: &RunnerId, error: Option<Failure>) {
        if let Some(link) = self.sessions.get_mut(runner).and_then(|session| session.link.take()) {
            self.effects.push(Effect::Close { link: link.id, error });
        }
        self.stirred.insert(runner.clone());
    }

    /// The process is shutting down: it gets nothing new, and may still report what it has.
    pub fn wind_down(&mut self, process: &SessionKey) -> Result<(), Failure> {
        let id = self.runner_of(process)?;
        if let Some(connected) =
            self.registry.connected().get(&id).filter(|held| held.runner.state == RunnerState::Ready)
        {
            let leaving = connected.in_state(RunnerState::Draining, "it is shutting down", self.now);
            self.edit(vec![Edit::Connected(id.clone(), Some(leaving))]).map_err(|refused| refused.invalid)?;
            self.record(
                EventKind::RunnerLeaving,
                &id.owner,
                &id,
                Detail { document: Some((&id).into()), ..Detail::default() },
            );
            self.settle();
        }
        Ok(())
    }

    /// The process is exiting, and will run nothing after assignment `received`; such work goes back to its queue.
    /// It stays known as offline, so that work waits for it, unless it asks to be forgotten.
    pub fn disconnect(&mut self, process: &SessionKey, received: u64, forget: bool) {
        let Ok(id) = self.runner_of(process) else { return };
        let jobs = self
            .sessions
            .get(&id)
            .into_iter()
            .flat_map(|s| s.jobs.iter().filter(|(_, job)| job.number > received.max(s.received)));
        for ticket in jobs.map(|(ticket, _)| ticket.clone()).collect::<std::collections::BTreeSet<_>>() {
            self.give_up(&ticket, Ending::Returned, "it shut down");
        }
        self.close_link(&id, None);
        self.take_offline(&id, "it shut down");
        if forget {
            self.forget_runners(vec![id], "it deregistered");
        }
        self.settle();
    }
}
