//! The answer to a request.

use usher_input::words::{count, join, printable};
use usher_routing::{Decision, Failure, Outcome};

use super::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, diagnosis, paint};

pub fn outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Routed { placement, decision } => {
            let mut text = format!(
                "{} to {} ({}) on {}/{}, out of {}\n",
                paint(GOOD.bold(), "Routed"),
                paint(BOLD, &placement.runner),
                placement.runner_kind,
                placement.owner,
                placement.target,
                count(placement.candidates, "candidate"),
            );
            let why =
                placement.queue.runner.as_ref().map(|_| " (its own: others on the target's queue do not qualify)");
            text += &detail("queue", format!("{}{}", placement.queue, why.unwrap_or_default()));
            text + &demands(decision)
        }
        Outcome::NeedsApproval { approver_roles, decision } => {
            let words = decision.message.as_ref().map_or_default(|words| format!(": {}", printable(words)));
            format!("{} from {}{words}\n", paint(WARN.bold(), "Needs approval"), join(approver_roles, " and "))
        }
        Outcome::Denied { error, .. } | Outcome::NoRunner { error, .. } | Outcome::Invalid { error } => failure(error),
    }
}

pub(super) fn detail(label: &str, value: impl std::fmt::Display) -> String {
    format!("  {} {}\n", paint(DIM, format!("{label:11}")), paint(PLAIN, value))
}

/// What the caller must still honour.
fn demands(decision: &Decision) -> String {
    let obligations =
        (!decision.obligations.is_empty()).then(|| detail("obligations", join(&decision.obligations, ", ")));
    let credential = decision.credential_binding_id.as_ref().map(|binding| detail("credential", binding));
    obligations.into_iter().chain(credential).collect()
}

/// The cause on the first line, then whatever else the failure carries.
pub fn failure(failure: &Failure) -> String {
    let code = failure.code.as_str();
    let message =
        failure.message.strip_prefix(code).map_or(failure.message.as_str(), |rest| rest.trim_start_matches([':', ' ']));
    let (cause, more) = message.split_once("; ").filter(|_| failure.diagnosis.is_some()).unzip();
    let mut text = format!("{} {}\n", paint(BAD.bold(), format!("{code}:")), paint(BOLD, cause.unwrap_or(message)));
    text.extend(more.map(|more| format!("  {}\n", paint(WARN, more))));
    text.extend(failure.policy_code.as_ref().map(|code| detail("policy code", code)));
    text.extend(failure.audit_id.as_ref().map(|id| detail("audit id", id)));
    text.extend(failure.diagnosis.as_deref().map(diagnosis::diagnosis));
    text
}

/// The line above each answer of several.
pub fn heading(position: usize, place: &str) -> String {
    let gap = if position > 1 { "\n" } else { "" };
    format!("{gap}{}\n", paint(DIM, format!("── request {position} ({place})")))
}

/// How many answers there were of each outcome, in order of first appearance.
#[derive(Default)]
pub struct Tally(Vec<(&'static str, usize)>);

impl Tally {
    pub fn count(&mut self, name: &'static str) {
        match self.0.iter_mut().find(|(counted, _)| *counted == name) {
            Some((_, times)) => *times += 1,
            None => self.0.push((name, 1)),
        }
    }

    pub fn render(&self) -> String {
        let total = count(self.0.iter().map(|(_, times)| times).sum(), "request");
        let parts = join(self.0.iter().map(|(name, times)| format!("{times} {name}")), ", ");
        format!("\n{}\n", paint(BOLD, format!("{total}: {parts}")))
    }
}
