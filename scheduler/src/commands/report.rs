//! A runner's result, and the obligations that it must pass.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::words::{printable, tail};
use usher_input::{Invalid, Payload, vocabulary};
use usher_registry::{HoldKind, Machine};
use usher_routing::{Code, Failure, Obligation};
use usher_targets::{Classification, RunnerId, TargetStatus};

use crate::invocation::LateResult;
use crate::ledger::Shelf;
use crate::redact::{redact, redact_text};
use crate::size::json_len;
use crate::{Detail, Ending, EventKind, Invocation, Place, Scheduler, SessionKey, State, Ticket};

/// How much of the end of a runner's error text is kept.
const ERROR_BYTES: usize = 8 << 10;

/// The end of one attempt. It is a failure if it has an `error`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Report {
    pub ticket: Ticket,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The whole cost of this attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Of the output. By default, the context's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<Classification>,
}

vocabulary! {
    /// What became of a result. Whichever it is, the runner may forget it.
    pub enum Receipt: "receipt" {
        Accepted = "accepted",
        /// The same attempt's result was accepted before.
        Duplicate = "duplicate",
        /// The attempt had been given up. The result is kept beside the failure.
        Late = "late",
        /// The attempt is unknown or superseded, or its runner is revoked.
        Refused = "refused",
    }
}

/// Refuses a cost that is negative or no number.
pub fn check_cost(cost: Option<f64>) -> Result<(), Invalid> {
    match cost {
        Some(cost) if !(0.0..=1e12).contains(&cost) => {
            Err(Invalid::field("costUsd", "a cost is a number from 0 to 1e12"))
        }
        _ => Ok(()),
    }
}

impl Invocation {
    /// The failure for a cost past the strictest cap.
    pub(crate) fn over_budget(&self) -> Option<Failure> {
        let caps = self.decision.obligations.iter().filter_map(|obligation| match obligation {
            Obligation::MaxCostUsd { usd } => Some(*usd),
            _ => None,
        });
        let (cost, cap) = self.cost_usd().zip(caps.reduce(f64::min)).filter(|(cost, cap)| cost > cap)?;
        Some(Failure::new(
            Code::CostExceeded,
            format!("the runner reported a cost of {cost} USD, past the cap of {cap} USD"),
        ))
    }

    /// A cost can only go up, whatever order reports arrive in.
    pub(crate) fn note_cost(&mut self, cost: Option<f64>) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.cost_usd = attempt.cost_usd.into_iter().chain(cost).reduce(f64::max);
        }
    }

    pub(crate) fn is_attempt_of(&self, ticket: &Ticket, process: &SessionKey) -> bool {
        self.attempts.len() == ticket.attempt as usize
            && self.attempts.last().is_some_and(|attempt| {
                (&attempt.runner.owner, &attempt.enrollment, &attempt.session)
                    == (&process.owner, &process.enrollment, &process.session)
            })
    }
}

impl Scheduler {
    /// Takes a result. The process need not hold a lease any more; one that it holds is renewed.
    pub fn report(&mut self, process: &SessionKey, report: Report) -> Result<Receipt, Failure> {
        check_cost(report.cost_usd)?;
        // A runner stops work at the deadline by itself, and may say so before the next tick.
        if report.error.is_some()
            && self
                .running_attempt(process, &report.ticket)
                .and_then(Invocation::deadline)
                .is_some_and(|end| end <= self.now)
        {
            self.ring(&report.ticket.key, false);
        }
        let found =
            self.find(&report.ticket.key)?.filter(|invocation| invocation.is_attempt_of(&report.ticket, process));
        if let Some(runner) = self.runner_of.get(process) {
            let lease_end = self.lease_end();
            if let Some(session) = self.sessions.get_mut(runner) {
                // Its heartbeat may be behind thousands of results.
                session.expires_at = lease_end;
                session.release(&report.ticket);
            }
            self.stirred.insert(runner.clone());
        }
        let attempt = found.as_ref().and_then(|invocation| invocation.attempts.last());
        let ending = attempt.filter(|attempt| !self.is_revoked(&attempt.runner)).map(|attempt| attempt.ending);
        let receipt = match (found, ending) {
            (Some(invocation), Some(None)) => {
                drop(invocation);
                self.accept(report)
            }
            (_, Some(Some(Ending::Reported))) => Receipt::Duplicate,
            (Some(invocation), Some(_)) if invocation.state.is_finished() => self.keep_late(invocation, report),
            _ => Receipt::Refused,
        };
        self.settle();
        Ok(receipt)
    }

    /// Lines up the next attempt of work that its runner stopped for fear of its lease, which has held after all, as
    /// it does across a restart. Follow it with [`Self::report`], which frees the slot.
    pub fn abandon(&mut self, process: &SessionKey, report: &Report) {
        if self.running_attempt(process, &report.ticket).is_some_and(Invocation::may_try_again)
            && let Some(live) = self.live.get_mut(&report.ticket.key)
        {
            Arc::make_mut(&mut live.invocation).note_cost(report.cost_usd);
            self.give_up(&report.ticket, Ending::Lost, "it stopped the work");
        }
    }

    fn running_attempt(&self, process: &SessionKey, ticket: &Ticket) -> Option<&Invocation> {
        let invocation = &*self.live.get(&ticket.key)?.invocation;
        (invocation.state == State::Running && invocation.is_attempt_of(ticket, process)).then_some(invocation)
    }

    pub(crate) fn is_revoked(&self, runner: &RunnerId) -> bool {
        self.registry
            .fleet()
            .target(&runner.owner, &runner.target)
            .is_some_and(|target| target.status == TargetStatus::Revoked)
            || self.registry.hold(&Machine::Runner(runner.clone())).is_some_and(|hold| hold.kind == HoldKind::Revoked)
    }

    fn accept(&mut self, report: Report) -> Receipt {
        let Some(mut invocation) = self.unfile(&report.ticket.key) else { return Receipt::Refused };
        let record = Arc::make_mut(&mut invocation);
        record.attempts.last_mut().into_iter().for_each(|attempt| attempt.ending = Some(Ending::Reported));
        let (state, error) = match self.screen(record, report) {
            Ok(output) => {
                record.output = output;
                (State::Succeeded, None)
            }
            Err(failure) if matches!(failure.code, Code::PolicyDenied | Code::CapabilityNotFound) => {
                (State::Denied, Some(failure))
            }
            Err(failure) => (State::Failed, Some(failure)),
        };
        self.finish(invocation, state, error);
        Receipt::Accepted
    }

    fn keep_late(&mut self, mut invocation: Arc<Invocation>, report: Report) -> Receipt {
        if invocation.late_result.is_some() {
            return Receipt::Duplicate;
        }
        let (key, record) = (report.ticket.key.clone(), Arc::make_mut(&mut invocation));
        let counted = record.cost_usd();
        let screened = self.screen(record, report);
        let late = LateResult { output: screened.as_ref().ok().cloned().flatten(), error: screened.err() };
        let size = json_len(&late);
        record.late_result = Some(Box::new(late));
        self.count_cost(record, counted);
        self.ledger.put(key.stored_in(Place::Finished), record);
        // The record goes when its first entry on the shelf is due; this one only gives the added bytes back.
        self.ledger.hold_on(Shelf::Invocations, (String::new(), key.owner.clone(), size as u64));
        self.record(EventKind::LateResult, &key.owner, &key.id, Detail::default());
        Receipt::Late
    }

    /// The output that may be stored and returned, or the failure that takes its place.
    fn screen(&self, invocation: &mut Invocation, report: Report) -> Result<Option<Payload>, Failure> {
        invocation.note_cost(report.cost_usd);
        if report.error.is_none() {
            self.limits.check_payload("output", report.output.as_ref(), self.limits.payload_bytes)?;
            self.rule_on_result(invocation, report.output.as_ref())?;
        } else {
            // The result phase's obligations cover error text too. A denial hides what they would have been, so
            // it withholds the text, and the call stays a failure.
            let mut heard = invocation.clone();
            match self.rule_on_result(&mut heard, None) {
                Ok(()) => *invocation = heard,
                Err(_) => {
                    return Err(Failure::new(
                        Code::RunnerFailed,
                        "the runner failed, and policy withholds its error text",
                    ));
                }
            }
        }
        invocation.over_budget().map_or(Ok(()), Err)?;
        let obligations = &invocation.decision.obligations;
        let level = report.classification.unwrap_or(invocation.context().data_classification);
        let caps = obligations.iter().filter_map(|obligation| match obligation {
            Obligation::RestrictOutputClassification { max_classification } => Some(*max_classification),
            _ => None,
        });
        // Error text can carry the same data as output, so it is withheld too.
        if let Some(cap) = caps.min().filter(|&cap| level > cap) {
            let what = if report.error.is_some() { "the runner failed, and its error text" } else { "the output" };
            let message = format!("{what} is withheld: it is {level}, and policy allows at most {cap}");
            return Err(Failure::new(Code::OutputClassificationExceeded, message));
        }
        let redacts = obligations.contains(&Obligation::RedactSecrets);
        if let Some(error) = report.error {
            // Cut twice: first to bound the work, with room for a secret that the last cut would halve.
            let error = tail(&error, 8 * ERROR_BYTES);
            let text = if redacts { redact_text(error) } else { error.into() };
            return Err(Failure::new(Code::RunnerFailed, printable(tail(&text, ERROR_BYTES).trim())));
        }
        let output = report.output.map(|output| if redacts { redact(&output) } else { output });
        self.limits.check_payload("redacted output", output.as_ref(), self.limits.payload_bytes).map(|()| output)
    }
}
