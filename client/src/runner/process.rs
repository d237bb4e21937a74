//! The runner's loop: one session, kept across any number of streams.
//!
//! It has one timer, set for the earliest thing that is due. A job moves it only if its deadline comes before the
//! next heartbeat, so a stream of short jobs touches no timer.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, sleep_until};
use usher_proto::{Wire, pb};
use usher_routing::{Code, Failure};

use super::Runner;
use super::job::Handler;
use super::link::Link;
use super::verify::{Bundle, Verifier};
use super::workload::Workload;

const HEARTBEATS_A_LEASE: u32 = 5;
/// The part of a lease after which work that another runner may be given is stopped. The rest is for stopping it.
const SAFE_PART: f64 = 0.9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
/// Also the time between heartbeats until the lease is known.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// With no work in hand, a goodbye that cannot be delivered only leaves the lease to run out.
const GOODBYE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Working,
    /// It asks for nothing new. What the server sent before hearing that is still run.
    WindingDown,
    /// It holds nothing and has said goodbye, which gives back whatever else arrives.
    Leaving {
        by: Instant,
    },
    Gone,
}

pub(super) struct Process {
    runner: Runner,
    session: String,
    work: Workload,
    phase: Phase,
    link: Option<Link>,
    /// Made at the first welcome.
    verifier: Option<Arc<Verifier>>,
    received: u64,
    /// A heartbeat's id is the microseconds from here to its sending, so its echo tells what it vouches for.
    started_at: Instant,
    lease: Duration,
    safe_until: Instant,
    /// When a message had last come, as of the timer's last ring.
    heard_at: Instant,
    has_heard: bool,
    /// When to send a heartbeat or, with no link, to connect.
    next_contact: Instant,
    pause: Duration,
    last_failure: Option<Failure>,
    idle_since: Option<Instant>,
    alarm: Instant,
}

impl Process {
    pub(super) fn new(runner: Runner, handler: Handler) -> Self {
        let now = Instant::now();
        Self {
            runner,
            session: uuid::Uuid::now_v7().to_string(),
            work: Workload::new(handler),
            phase: Phase::Working,
            link: None,
            verifier: None,
            received: 0,
            started_at: now,
            lease: LONGEST_PAUSE * HEARTBEATS_A_LEASE,
            safe_until: now,
            heard_at: now,
            has_heard: false,
            next_contact: now,
            pause: SHORTEST_PAUSE,
            last_failure: None,
            idle_since: None,
            alarm: now,
        }
    }

    pub(super) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<(), Failure> {
        let ending = self.serve(shutdown).await;
        self.work.tasks.shutdown().await;
        ending
    }

    async fn serve(&mut self, shutdown: impl Future<Output = ()>) -> Result<(), Failure> {
        let over_budget = self.work.over_budget.clone();
        let (mut shutdown, mut timer) = (pin!(shutdown), pin!(sleep_until(self.alarm)));
        let mut cap_passed = pin!(over_budget.notified());
        while self.phase != Phase::Gone {
            tokio::select! {
                biased;
                () = &mut shutdown, if self.phase == Phase::Working => self.wind_down(),
                () = &mut timer => {
                    self.ring()?;
                    timer.as_mut().reset(self.alarm);
                }
                () = &mut cap_passed => {
                    cap_passed.set(over_budget.notified());
                    self.heartbeat();
                }
                Some(ended) = self.work.tasks.join_next_with_id() => {
                    let reports = self.work.collect(ended);
                    if let Some(link) = &self.link {
                        link.report(reports);
                    }
                }
                message = next_message(&mut self.link) => match message {
                    Some(Ok(message)) => self.receive(message),
                    Some(Err(failure)) => self.lose_link(failure)?,
                    None if matches!(self.phase, Phase::Leaving { .. }) => self.phase = Phase::Gone,
                    None => self.lose_link(Failure::new(Code::Unavailable, "the server ended the stream"))?,
                },
            }
            self.leave_if_done();
            if self.alarm < timer.deadline() {
                timer.as_mut().reset(self.alarm);
            }
        }
        Ok(())
    }

    fn wake_by(&mut self, time: Instant) {
        self.alarm = self.alarm.min(time);
    }

    fn send(&self, message: pb::RunnerMessage) {
        if let Some(link) = &self.link {
            link.send(message);
        }
    }

    /// Does whatever is due, and sets the alarm for what is next.
    fn ring(&mut self) -> Result<(), Failure> {
        let now = Instant::now();
        let next_stop = self.work.stop_overdue(now, self.safe_until);
        if std::mem::take(&mut self.has_heard) {
            self.heard_at = now;
        }
        // A proxy on the way can keep a connection open that leads nowhere.
        if self.link.as_ref().is_some_and(|link| now > self.heard_at.max(link.opened_at) + 2 * self.lease) {
            self.runner.client.move_on();
            self.lose_link(Failure::new(Code::Unavailable, "the server has stopped answering heartbeats"))?;
        }
        if self.next_contact <= now {
            self.next_contact = now + self.lease / HEARTBEATS_A_LEASE;
            if self.link.is_some() { self.heartbeat() } else { self.connect() }
        }
        let end = if let Phase::Leaving { by } = self.phase { Some(by) } else { self.idle_until() };
        self.alarm = next_stop.into_iter().chain(end.filter(|end| now < *end)).fold(self.next_contact, Instant::min);
        match self.phase {
            _ if end.is_none_or(|end| now < end) => {}
            Phase::Leaving { .. } => self.phase = Phase::Gone,
            // Never having reached a server is no success.
            _ if self.verifier.is_none() => return self.last_failure.take().map_or(Ok(()), Err),
            _ => self.wind_down(),
        }
        Ok(())
    }

    fn idle_until(&self) -> Option<Instant> {
        self.idle_since.filter(|_| self.phase == Phase::Working)?.checked_add(self.runner.idle_exit?)
    }

    fn connect(&mut self) {
        let link = Link::open(self.runner.client.clone());
        let hello = pb::Hello {
            name: self.runner.name.to_string(),
            session: self.session.clone(),
            claims: Some(self.runner.claims.to_wire()),
            received: self.received,
            running: self.work.tickets(),
        };
        let credits = match self.phase {
            Phase::Working if self.runner.once => 1,
            Phase::Working => u32::MAX,
            _ => 0,
        };
        let (wind_down, goodbye) = (self.phase != Phase::Working, self.goodbye());
        link.send(pb::RunnerMessage { hello: Some(hello), wind_down, credits, goodbye, ..Default::default() });
        link.report(self.work.results.values().cloned());
        self.link = Some(link);
    }

    /// Slots are the only bound that this runner needs, so each heartbeat fills its credits up again.
    fn heartbeat(&self) {
        if !matches!(self.phase, Phase::Leaving { .. }) {
            let id = u64::try_from(self.started_at.elapsed().as_micros()).unwrap_or(u64::MAX).max(1);
            let credits = if self.phase == Phase::Working && !self.runner.once { u32::MAX } else { 0 };
            let heartbeat = Some(pb::Heartbeat { id, costs: self.work.costs() });
            self.send(pb::RunnerMessage { heartbeat, credits, ..Default::default() });
        }
    }

    /// The server renewed the lease at some time after `sent`, so it cannot end sooner than a lease from then.
    fn renewed(&mut self, sent: Instant) {
        self.safe_until = self.safe_until.max(sent + self.lease.mul_f64(SAFE_PART));
    }

    fn receive(&mut self, message: pb::ServerMessage) {
        self.has_heard = true;
        if let Some(welcome) = message.welcome {
            self.welcomed(&welcome);
        }
        if message.heartbeat > 0 {
            self.pause = SHORTEST_PAUSE;
            self.renewed(self.started_at + Duration::from_micros(message.heartbeat).min(self.started_at.elapsed()));
        }
        for receipt in message.receipts {
            self.work.results.remove(&receipt.ticket);
        }
        let bundle = Arc::new(Bundle::new(message.assignments.iter().map(|one| one.job_token.clone()).collect()));
        for assignment in message.assignments {
            self.take(assignment, bundle.clone());
        }
        self.work.cancel(message.cancel);
    }

    fn welcomed(&mut self, welcome: &pb::Welcome) {
        tracing::info!(runner = welcome.runner, "connected");
        self.verifier.get_or_insert_with(|| Verifier::new(self.runner.client.clone(), &welcome.runner).into());
        self.lease = Duration::try_from_secs_f64(welcome.lease_seconds.clamp(0.01, 1e9)).unwrap_or(self.lease);
        self.last_failure = None;
        if let Some(opened_at) = self.link.as_ref().map(|link| link.opened_at) {
            self.safe_until = opened_at;
            self.renewed(opened_at);
            self.next_contact = opened_at + self.lease / HEARTBEATS_A_LEASE;
            self.wake_by(self.next_contact);
        }
    }

    fn take(&mut self, assignment: pb::Assignment, bundle: Arc<Bundle>) {
        let is_new = assignment.number > self.received && !matches!(self.phase, Phase::Leaving { .. });
        let Some(verifier) = self.verifier.clone().filter(|_| is_new) else { return };
        if assignment.may_retry {
            self.wake_by(self.safe_until);
        }
        (self.received, self.idle_since) = (assignment.number, None);
        let deadline = self.work.start(assignment, verifier, bundle, self.safe_until);
        self.wake_by(deadline);
        if self.runner.once {
            self.wind_down();
        }
    }

    fn lose_link(&mut self, failure: Failure) -> Result<(), Failure> {
        if matches!(
            failure.code,
            Code::Unauthenticated | Code::PermissionDenied | Code::Conflict | Code::InvalidRequest
        ) {
            return Err(failure);
        }
        if self.last_failure.as_ref() != Some(&failure) {
            tracing::warn!(cause = failure.message, "not connected; trying again");
        }
        (self.link, self.last_failure) = (None, Some(failure));
        self.next_contact = Instant::now() + self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        // Slow growth keeps the pause near a sixteenth of the outage so far, so a new leader is found soon.
        self.pause = (self.pause + self.pause / 16).min(LONGEST_PAUSE).min(self.lease / HEARTBEATS_A_LEASE);
        self.wake_by(self.next_contact);
        Ok(())
    }

    fn wind_down(&mut self) {
        if self.phase == Phase::Working {
            self.phase = Phase::WindingDown;
            self.send(pb::RunnerMessage { wind_down: true, ..Default::default() });
        }
    }

    fn goodbye(&self) -> Option<pb::Goodbye> {
        let forget = self.runner.once || self.runner.idle_exit.is_some();
        matches!(self.phase, Phase::Leaving { .. }).then_some(pb::Goodbye { received: self.received, forget })
    }

    fn leave_if_done(&mut self) {
        let has_been_answered = self.verifier.is_some() || self.last_failure.is_some();
        match self.phase {
            _ if !self.work.is_empty() => {}
            Phase::Working if self.idle_since.is_none() && has_been_answered => {
                self.idle_since = Some(Instant::now());
                self.idle_until().into_iter().for_each(|end| self.wake_by(end));
            }
            Phase::WindingDown if self.verifier.is_none() && self.link.is_none() => self.phase = Phase::Gone,
            Phase::WindingDown => {
                let by = Instant::now() + GOODBYE_WITHIN;
                self.phase = Phase::Leaving { by };
                self.send(pb::RunnerMessage { goodbye: self.goodbye(), ..Default::default() });
                self.wake_by(by);
            }
            _ => {}
        }
    }
}

async fn next_message(link: &mut Option<Link>) -> Option<Result<pb::ServerMessage, Failure>> {
    match link {
        Some(link) => link.incoming.next().await,
        None => std::future::pending().await,
    }
}
