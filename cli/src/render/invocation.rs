//! An invocation as its caller sees it, and the journal's lines.

use jiff::Timestamp;
use usher_input::words::join;
use usher_proto::calls::CloudEvent;
use usher_scheduler::{State, Summary};

use super::outcome::{detail, failure};
use super::table::state_style;
use super::{ACCENT, BOLD, DIM, PLAIN, pad, paint};

pub(super) fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

pub(super) fn headline(invocation: &Summary) -> String {
    let state = paint(state_style(invocation.state.as_str()).bold(), invocation.state);
    let call = paint(PLAIN, format!("{} in {}", invocation.capability, invocation.owner));
    format!("{} {state}: {call}\n", paint(BOLD, &invocation.invocation_id))
}

/// What came of it, if anything has.
pub(super) fn result(invocation: &Summary) -> String {
    let mut text = String::new();
    text.extend(invocation.cost_usd.map(|usd| detail("cost", format!("{usd} USD"))));
    text.extend(invocation.output.as_ref().map(|output| detail("output", output.as_str())));
    if let Some(late) = &invocation.late_result {
        text.extend(late.output.as_ref().map(|output| detail("late output", output.as_str())));
        text.extend(late.error.as_ref().map(|error| detail("late error", error)));
    }
    text + &invocation.error.as_ref().map_or_default(failure)
}

pub fn invocation(invocation: &Summary) -> String {
    let mut text = headline(invocation);
    if invocation.state == State::AwaitingApproval {
        text += &detail("approvers", join(&invocation.approver_roles, " and "));
    }
    text.extend(invocation.placement.as_ref().map(|placement| match invocation.attempts {
        0 => detail("queue", &placement.queue),
        _ => detail("runner", placement.runner_id()),
    }));
    text + &result(invocation)
}

pub fn event(event: &CloudEvent) -> String {
    let data = &event.data;
    let notes = [
        data.capability.as_ref().map(ToString::to_string),
        data.on_behalf_of.as_ref().map(|subject| format!("for {subject}")),
        data.runner.as_ref().map(|runner| format!("on {runner}")),
        data.code
            .map(|code| code.to_string())
            .filter(|code| !data.reason.as_ref().is_some_and(|why| why.starts_with(code))),
        (!data.roles.is_empty()).then(|| format!("needs {}", join(&data.roles, " and "))),
        data.by.as_ref().map(|by| format!("by {by}")),
        data.reason.as_ref().map(|reason| format!("({reason})")),
    ];
    format!(
        "{}  {}  {}  {}\n",
        paint(DIM, format!("{:>6}  {}", event.id, time(event.time))),
        paint(ACCENT, pad(event.kind, 23)),
        paint(PLAIN, format!("{}  {}", event.owner, event.subject)),
        paint(DIM, join(notes.iter().flatten(), " ")),
    )
}
