//! The work that a runner holds: jobs that are running, and results that have had no receipt.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::Instant;
use usher_input::words::tail;
use usher_proto::calls::Assignment;
use usher_proto::{Wire, pb};

use super::job::{Handler, Job, MAX_OUTPUT_BYTES, Notes};
use super::verify::{Bundle, Verifier};

/// More than the server keeps, so that it can redact a secret that its own cut would halve.
const ERROR_BYTES: usize = 64 << 10;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(u32::MAX as u64);

/// The output as JSON, or the error's text.
type Outcome = Result<String, String>;
pub(super) type Ended = Result<(Id, Outcome), JoinError>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stop {
    Cancelled,
    Deadline,
    Lease,
}

impl Stop {
    fn text(self) -> &'static str {
        match self {
            Self::Cancelled => "the runner stopped it, as the server asked",
            Self::Deadline => "the runner stopped it at its deadline",
            Self::Lease => "the runner stopped it, as its lease was running out",
        }
    }
}

struct Attempt {
    ticket: String,
    task: AbortHandle,
    notes: Arc<Mutex<Notes>>,
    deadline: Instant,
    may_retry: bool,
    stopped: Option<Stop>,
}

impl Attempt {
    /// It is reported only once its future is gone, so its slot is never given out while it still runs.
    fn stop(&mut self, why: Stop) {
        if self.stopped.is_none() {
            tracing::info!(ticket = self.ticket, "{}", why.text());
            self.stopped = Some(why);
            self.task.abort();
        }
    }
}

pub(super) struct Workload {
    handler: Handler,
    pub(super) tasks: JoinSet<Outcome>,
    running: HashMap<Id, Attempt>,
    pub(super) results: HashMap<String, pb::Report>,
    /// Rung when a job's cost passes its cap.
    pub(super) over_budget: Arc<Notify>,
}

impl Workload {
    pub(super) fn new(handler: Handler) -> Self {
        Self {
            handler,
            tasks: JoinSet::new(),
            running: HashMap::new(),
            results: HashMap::new(),
            over_budget: Arc::default(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.results.is_empty()
    }

    pub(super) fn tickets(&self) -> Vec<String> {
        self.running.values().map(|attempt| &attempt.ticket).chain(self.results.keys()).cloned().collect()
    }

    pub(super) fn costs(&self) -> HashMap<String, f64> {
        let cost = |attempt: &Attempt| attempt.notes.lock().cost_usd.map(|usd| (attempt.ticket.clone(), usd));
        self.running.values().filter_map(cost).collect()
    }

    /// Starts a job, and gives its deadline. Parsing and verifying happen in its task, so they use every core.
    pub(super) fn start(
        &mut self,
        message: pb::Assignment,
        verifier: Arc<Verifier>,
        bundle: Arc<Bundle>,
        safe_until: Instant,
    ) -> Instant {
        let (ticket, may_retry, now) = (message.ticket.clone(), message.may_retry, Instant::now());
        let timeout = Duration::try_from_secs_f64(message.timeout_seconds).unwrap_or_default();
        let deadline = now + timeout.min(LONGEST_TIMEOUT);
        let (handler, over_budget, notes) = (self.handler.clone(), self.over_budget.clone(), Arc::default());
        let job_notes = Arc::clone(&notes);
        // A process that stood still may find assignments that have since gone to another.
        let is_stale = may_retry && safe_until <= now;
        let task = self.tasks.spawn(async move {
            if is_stale {
                return std::future::pending().await;
            }
            let assignment = Assignment::from_wire(message)
                .map_err(|invalid| format!("the runner does not understand the assignment ({invalid})"))?;
            let claims = verifier.verify(&assignment, &bundle).await.map_err(|refused| {
                tracing::warn!(ticket = %assignment.ticket, "refused a job token: {refused}");
                format!("the runner refused the job token: {refused}")
            })?;
            drop(bundle);
            handler(Job { assignment, claims, notes: job_notes, over_budget }).await.map_err(|error| error.to_string())
        });
        let mut attempt = Attempt { ticket, task, notes, deadline, may_retry, stopped: None };
        if is_stale {
            attempt.stop(Stop::Lease);
        }
        self.running.insert(attempt.task.id(), attempt);
        deadline
    }

    pub(super) fn cancel(&mut self, tickets: Vec<String>) {
        if !tickets.is_empty() {
            let tickets = HashSet::<String>::from_iter(tickets);
            let named = self.running.values_mut().filter(|attempt| tickets.contains(&attempt.ticket));
            named.for_each(|attempt| attempt.stop(Stop::Cancelled));
        }
    }

    /// Stops what is due, and says when the next will be.
    pub(super) fn stop_overdue(&mut self, now: Instant, safe_until: Instant) -> Option<Instant> {
        for attempt in self.running.values_mut() {
            if attempt.deadline <= now {
                attempt.stop(Stop::Deadline);
            } else if attempt.may_retry && safe_until <= now {
                attempt.stop(Stop::Lease);
            }
        }
        let going = self.running.values().filter(|attempt| attempt.stopped.is_none());
        going.map(|attempt| if attempt.may_retry { attempt.deadline.min(safe_until) } else { attempt.deadline }).min()
    }

    /// The results of `first` and of every other job that has ended. They are kept until their receipts come.
    pub(super) fn collect(&mut self, first: Ended) -> Vec<pb::Report> {
        let mut reports = Vec::from_iter(self.report(first));
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            reports.extend(self.report(ended));
        }
        self.results.extend(reports.iter().map(|report| (report.ticket.clone(), report.clone())));
        reports
    }

    fn report(&mut self, ended: Ended) -> Option<pb::Report> {
        let attempt = self.running.remove(&ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id))?;
        let stopped = attempt.stopped.filter(|_| ended.as_ref().is_err_and(JoinError::is_cancelled));
        let outcome = match (ended, stopped) {
            (Ok((_, outcome)), _) => outcome.and_then(within_limit),
            (Err(_), Some(why)) => Err(why.text().to_owned()),
            (Err(panic), None) => Err(format!("the handler's {panic}")),
        };
        let notes = *attempt.notes.lock();
        Some(pb::Report {
            ticket: attempt.ticket,
            error: outcome.as_ref().err().map(|text| tail(text, ERROR_BYTES).to_owned()),
            output_json: outcome.ok(),
            cost_usd: notes.cost_usd,
            classification: notes.classification.map(|level| level.to_string()),
            abandoned: stopped == Some(Stop::Lease),
        })
    }
}

fn within_limit(output: String) -> Outcome {
    match output.len() {
        size if size > MAX_OUTPUT_BYTES => {
            Err(format!("the output has {size} bytes, more than any server takes; return a reference to the data"))
        }
        _ => Ok(output),
    }
}
