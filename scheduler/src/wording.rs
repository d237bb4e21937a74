//! Sentences about a story, for the terminal and the console alike. They hold users' text as it was typed.

use jiff::Timestamp;
use usher_input::words::{count, join};

use crate::{Approval, Attempt, Basis, Ending, Story};

impl Basis {
    pub fn words(self) -> &'static str {
        match self {
            Self::Supplied => "the decision that the router supplied",
            Self::Service => "the decision service's answer",
            Self::Grants => "the grants",
        }
    }
}

impl Story {
    /// Why its runner was chosen, if it has been placed.
    pub fn choice(&self) -> Option<String> {
        let qualified = self.funnel.last()?.remaining;
        let among = count(qualified, "runner");
        let why = match (qualified, self.preferences.last()) {
            _ if self.attempts.iter().any(|attempt| attempt.moved_from.is_some()) || self.attempts.len() > 1 => {
                "it passed every hard step and had a free slot".to_owned()
            }
            (0, _) => "it was the first to qualify".to_owned(),
            (1, _) => "it alone passed every hard step".to_owned(),
            (_, None) => format!("{among} passed every hard step; free slots, then a hash, chose among them"),
            (_, Some(_)) => format!("{among} passed every hard step; free slots and the soft steps chose among them"),
        };
        Some(why)
    }

    /// Its approvals and attempts, oldest first.
    pub fn history(&self) -> Vec<(Timestamp, String)> {
        let mut lines: Vec<_> = self.approvals.iter().flat_map(approval).collect();
        lines.extend(self.attempts.iter().zip(1..).map(|(made, number)| (made.started_at, attempt(made, number))));
        lines.sort_by_key(|(when, _)| *when);
        lines
    }
}

fn approval(approval: &Approval) -> Vec<(Timestamp, String)> {
    let reasons =
        if approval.reasons.is_empty() { String::new() } else { format!(": {}", approval.reasons.join("; ")) };
    let asked = format!("approval asked of {}, until {:.3}", join(&approval.roles, " and "), approval.expires_at);
    let mut lines = vec![(approval.requested_at, asked + &reasons)];
    if let (Some(approved), Some(by), Some(when)) = (approval.approved, &approval.answered_by, approval.answered_at) {
        let comment = approval.comment.as_ref().map_or_default(|comment| format!(": {comment}"));
        lines.push((when, format!("{} by {by}{comment}", if approved { "approved" } else { "rejected" })));
    }
    lines
}

fn attempt(attempt: &Attempt, number: usize) -> String {
    let ending = match attempt.ending {
        None => "still running",
        Some(Ending::Reported) => "it reported its result",
        Some(Ending::Lost) => "the runner was lost, and what it did is unknown",
        Some(Ending::Returned) => "the runner left without having received it",
        Some(Ending::Stopped) => "it was stopped",
    };
    let moved = attempt.moved_from.as_ref().map_or_default(|queue| format!(", moved from the queue {queue}"));
    let cost = attempt.cost_usd.map_or_default(|usd| format!(" ({usd} USD)"));
    format!("attempt {number} on {}{moved}; {ending}{cost}", attempt.runner)
}
