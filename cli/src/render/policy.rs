//! Decisions, stances, and what the policy commands list.

use usher_input::words::{count, join};
use usher_policy::testing::CaseReport;
use usher_policy::{Discovered, Inspected, Stance, StanceKind, Verdict};
use usher_routing::{Decision, DecisionKind};

use super::outcome::detail;
use super::table::{Cell, Table};
use super::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, column_width, pad, paint, title};

pub fn verdict(verdict: &Verdict) -> String {
    let mut text = decision(&verdict.decision);
    let reasons = verdict.reasons.iter().filter(|reason| verdict.decision.message.as_deref() != Some(reason));
    text.extend(reasons.map(|reason| detail("because", reason)));
    text.extend(verdict.expires_in.map(|period| detail("expires in", period)));
    text.extend(verdict.hidden_because.as_ref().map(|cause| detail("true cause", cause)));
    for source in &verdict.sources {
        text += &detail("constraint", format!("{source}, from {}", source.set_by.as_deref().unwrap_or_default()));
    }
    if !verdict.stances.is_empty() {
        text += &(title("Policies") + &stances(&verdict.stances));
    }
    text
}

/// The kind on the first line, then a line for each part that it has.
pub(super) fn decision(decision: &Decision) -> String {
    let style = match decision.kind {
        DecisionKind::Allow => GOOD,
        DecisionKind::NeedsApproval => WARN,
        DecisionKind::Deny => BAD,
    };
    let reason = decision.reason.as_ref().map_or_default(|reason| format!(" ({reason})"));
    let words = decision.message.as_ref().map_or_default(|words| paint(PLAIN, format!(": {words}")));
    let mut text = format!("{}{reason}{words}\n", paint(style.bold(), decision.kind));
    text.extend(
        decision.particulars().iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| detail(label, value)),
    );
    text
}

pub(super) fn stances(stances: &[Stance]) -> String {
    let width = column_width(stances.iter().map(|stance| &stance.policy));
    let kind_width = column_width(stances.iter().map(|stance| stance.stance));
    let line = |stance: &Stance| {
        let style = match stance.stance {
            StanceKind::Abstain => DIM,
            StanceKind::Allow => GOOD,
            StanceKind::RequireApproval => WARN,
            StanceKind::Hide | StanceKind::Deny | StanceKind::Failed => BAD,
        };
        let (policy, kind) = (paint(PLAIN, pad(&stance.policy, width)), paint(style, pad(stance.stance, kind_width)));
        format!("  {policy}  {kind}  {}\n", paint(DIM, stance.notes().join("  ")))
    };
    stances.iter().map(line).collect()
}

pub fn capabilities(list: &[Discovered]) -> String {
    if list.is_empty() {
        return "No registered capability may be called there.\n".to_owned();
    }
    let row = |entry: &Discovered| {
        vec![
            Cell::plain(&entry.capability),
            Cell::new(WARN, if entry.requires_approval { "needed" } else { "" }),
            Cell::maybe(entry.side_effect),
            Cell::maybe(entry.risk),
            Cell::maybe(entry.description.as_ref()),
        ]
    };
    Table::new(&["CAPABILITY", "APPROVAL", "SIDE EFFECT", "RISK", "DESCRIPTION"]).lines(list.iter().map(row))
}

pub fn inspection(policies: &[Inspected]) -> String {
    if policies.is_empty() {
        return "No policy reaches there.\n".to_owned();
    }
    let mut text = String::new();
    for policy in policies {
        let when = format!("applies: {}; phases: {}", policy.applies, join(&policy.phases, ", "));
        text += &format!("{}  {}\n", paint(BOLD, &policy.policy), paint(DIM, when));
        text.extend(policy.capabilities.iter().map(|capability| format!("  {}\n", paint(PLAIN, capability))));
        if policy.capabilities.is_empty() {
            text += &format!("  {}\n", paint(WARN, "no registered capability"));
        }
    }
    let caveat = "This is where each policy can be evaluated, not what it decides. For that, use `usher check`.";
    text + &format!("\n{}\n", paint(DIM, caveat))
}

/// A report's own text is printable already.
pub fn case(case: &CaseReport) -> String {
    let style = if case.passed { PLAIN } else { BAD };
    format!("{style}{case}{style:#}\n")
}

pub fn cases(all: usize, failed: usize) -> String {
    let style = if failed == 0 { GOOD } else { BAD };
    let tally = format!("{}: {} passed, {failed} failed", count(all, "case"), all - failed);
    format!("\n{}\n", paint(style.bold(), tally))
}
