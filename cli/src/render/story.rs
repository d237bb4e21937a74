//! What `usher why` tells, and what an approver is shown.

use usher_input::words::join;
use usher_scheduler::Story;

use super::explanation::preferences;
use super::funnel::funnel;
use super::invocation::{headline, result, time};
use super::outcome::{detail, failure};
use super::{BOLD, DIM, PLAIN, WARN, column_width, paint, policy, title};

pub fn story(story: &Story) -> String {
    let mut text = headline(&story.invocation) + &call(story);
    text += &detail("input hash", &story.input_hash);
    text.extend(story.repeats.map(|repeats| detail("repeats", format!("{repeats} more like it"))));
    [text, decision(story), placement(story), history(story), ending(story)].concat()
}

/// All that an approver needs to answer. The input is never cut short, as what is cut is what would matter.
pub fn briefing(story: &Story) -> String {
    let mut text = headline(&story.invocation) + &call(story);
    text += &detail("input", story.context.input.as_ref().map_or("none", |input| input.as_str()));
    if let Some(approval) = story.approvals.last() {
        text += &detail("approvers", join(&approval.roles, " and "));
        text.extend(approval.reasons.iter().map(|reason| detail("because", reason)));
        text += &detail("expires", time(approval.expires_at));
    }
    let routing = match &story.no_runner_now {
        None => "it could be routed now".to_owned(),
        Some(failure) => format!("it could not be routed now: {failure}"),
    };
    text + &detail("routing", routing) + "\n"
}

fn call(story: &Story) -> String {
    let context = &story.context;
    let setting =
        format!("{} (environment {}, {} data)", context.space, context.environment(), context.data_classification);
    let parts = [
        ("subject", join(&context.subject, "")),
        ("space", setting),
        ("surface", join(&context.surface, "")),
        ("workflow", join(context.workflow.iter().chain(&context.step), ", step ")),
        ("parents", join(&story.parents, " ← ")),
        ("submitted", format!("{} with the token {}", time(story.invocation.created_at), story.submitted_by)),
    ];
    parts.iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| detail(label, value)).collect()
}

fn decision(story: &Story) -> String {
    let Some(decision) = &story.decision else { return String::new() };
    let mut text = format!("\n{} {}", paint(BOLD, "Decision:"), policy::decision(decision));
    let Some(grounds) = &story.grounds else {
        return text + &format!("  {}\n", paint(DIM, "Policies' stances are shown to admin and policy-author tokens."));
    };
    text += &detail("based on", grounds.basis.words());
    text.extend(grounds.hidden_because.as_ref().map(|cause| detail("true cause", cause)));
    for hearing in &grounds.hearings {
        text += &(title(&format!("Policies at the phase {}", hearing.phase)) + &policy::stances(&hearing.stances));
    }
    text
}

/// Where there is a diagnosis, that shows the funnel instead.
fn placement(story: &Story) -> String {
    let mut failures = story.invocation.error.iter().chain(&story.no_runner_now);
    let ([first, .., last], false) = (story.funnel.as_slice(), failures.any(|error| error.diagnosis.is_some())) else {
        return String::new();
    };
    let width = column_width(story.funnel.iter().map(|row| &row.step));
    let mut text = funnel(&story.funnel) + &preferences(&story.preferences, last.remaining, first.remaining, width);
    let Some((placement, why)) = story.invocation.placement.as_ref().zip(story.choice()) else { return text };
    let verb = if story.attempts.is_empty() { "Placed with" } else { "Given to" };
    text += &format!("\n{}: {why}\n", paint(BOLD, format!("{verb} {}", placement.runner_id())));
    text + &detail("queue", &placement.queue)
}

fn history(story: &Story) -> String {
    let mut lines = story.history();
    if lines.is_empty() {
        return String::new();
    }
    if story.invocation.state.is_finished() {
        lines.push((story.since, story.invocation.state.to_string()));
    }
    let lines = lines.iter().map(|(when, what)| format!("  {}  {}\n", paint(DIM, time(*when)), paint(PLAIN, what)));
    std::iter::once(title("History")).chain(lines).collect()
}

fn ending(story: &Story) -> String {
    if let Some(what) = &story.waiting_for {
        let waiting = format!("Waiting for {what}, since {}", time(story.since));
        let nobody = story.no_runner_now.as_ref().map_or_default(failure);
        return format!("\n{}\n{nobody}", paint(WARN.bold(), waiting));
    }
    let result = result(&story.invocation);
    if result.is_empty() { result } else { title("Result") + &result }
}
