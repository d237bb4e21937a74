//! How things stand, and what is wrong.

use std::sync::Arc;

use maud::{Html, html};
use usher_diagnostics::{Checkup, DemandReport, Finding, Severity};
use usher_input::words::count;
use usher_proto::calls::{Cause, Count, Demand, Doctor, Overview, Vitals};
use usher_routing::Failure;
use usher_targets::RunnerState;

use super::queues;
use crate::console::layout::{Answer, Section};
use crate::console::parts::{badge, bar, empty, link, live_switch, number, plain, span, when};
use crate::console::visit::Visit;

const QUEUES: usize = 8;
const FINDINGS_OF_A_KIND: u32 = 5;

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let owner = visit.fields.optional("owner")?;
    let vitals = visit.call(Overview { owner: owner.clone() }).await?;
    let demand = visit.call(Demand { owner: owner.clone() }).await?;
    // The doctor examines every route, which is too much to do every few seconds.
    let checkup = match visit.is_refresh {
        true => None,
        false => Some(visit.call(Doctor { owner: owner.clone(), limit: Some(FINDINGS_OF_A_KIND) }).await?),
    };
    let body = html! {
        div.heading { h1 { "Overview" @if let Some(owner) = &owner { " of " (owner) } } (live_switch()) }
        div.tiles #vitals data-live { (tiles(&vitals)) }
        div.halves {
            section.card #backlog data-live { h2 { "Queues" } (backlog(&visit, demand)) }
            section.card #causes data-live { h2 { "Why calls find no runner" } (causes(&vitals.causes)) }
        }
        @if let Some(checkup) = &checkup { section.card #doctor { (doctor(checkup)) } }
    };
    Ok(Answer::page("Overview", body))
}

/// `tone` colours the value unless it is empty.
fn tile(title: &str, tone: &str, value: String, note: String) -> Html {
    html! { div.card.(tone) { (title) strong { (value) } small { (note) } } }
}

fn tiles(vitals: &Vitals) -> Html {
    let alarm = |is_raised: bool, tone| if is_raised { tone } else { "" };
    let rate = |title: &str, counts: &[Count], name: &str, tone| {
        let found = counts.iter().find(|count| count.name == name);
        let (total, rate) = found.map_or((0, 0.0), |count| (count.total, count.per_second));
        let value = match rate {
            _ if rate >= 100.0 || rate == 0.0 => format!("{}/s", number(rate.round())),
            _ if rate >= 1.0 => format!("{rate:.1}/s"),
            _ => format!("{:.0}/min", (rate * 60.0).ceil()),
        };
        tile(title, alarm(rate > 0.0, tone), value, format!("{} in all", number(total)))
    };
    let runners = |state| vitals.runners.get(&state).copied().unwrap_or(0);
    let (draining, offline) = (runners(RunnerState::Draining), runners(RunnerState::Offline));
    let backlog = vitals.queued + vitals.waiting;
    html! {
        (rate("Routed", &vitals.outcomes, "routed", ""))
        (rate("No runner", &vitals.outcomes, "no-runner", "bad"))
        (rate("Denied", &vitals.outcomes, "denied", "warn"))
        (rate("Held for approval", &vitals.outcomes, "needs-approval", ""))
        (rate("Succeeded", &vitals.finished, "succeeded", ""))
        (rate("Failed", &vitals.finished, "failed", "bad"))
        (tile("In the queues", alarm(vitals.waiting > 0, "warn"), number(backlog), match backlog {
            0 => "nothing waits".into(),
            _ => format!("oldest {}, {} with no runner", span(vitals.oldest_wait_seconds), number(vitals.waiting)),
        }))
        (tile("Runners ready", "", number(runners(RunnerState::Ready)),
            format!("{} draining, {} offline", number(draining), number(offline))))
        small.caption { "Rates are over the last minute. Counting began " (when(vitals.since)) "." }
    }
}

fn backlog(visit: &Visit, DemandReport { mut queues, unmet, .. }: DemandReport) -> Html {
    queues.retain(|row| row.queued + row.waiting + row.busy_slots > 0);
    queues.sort_by_key(|row| std::cmp::Reverse((row.queued + row.waiting, row.busy_slots)));
    html! {
        @if !queues.is_empty() { (queues::table(visit, &queues[..queues.len().min(QUEUES)])) }
        @else if unmet.is_empty() { (empty("Nothing is queued or running.")) }
        @if queues.len() > QUEUES { p.dim { "And " (count(queues.len() - QUEUES, "shorter queue")) "." } }
        @for row in unmet.iter().take(QUEUES) {
            p.notice.warn {
                (count(row.waiting as usize, "call")) " of " (row.route.owner) " to " span.id { (row.route) }
                ", waiting for up to " (span(row.oldest_wait_seconds)) ": no runner or enrollment passes "
                span.id { (row.eliminated_by) } "."
            }
        }
        p.pager { a href=(link(Section::Invocations.path(), &[("state", "queued")])) { "Queued invocations" } }
    }
}

fn causes(causes: &[Cause]) -> Html {
    let Some(most) = causes.first() else { return empty("No call has lacked a runner lately.") };
    html! {
        table.funnel.causes.bad {
            thead { tr { th { "Step that left nobody" } td {} th.num { "Requests" } th.num { "Routes" } } }
            tbody { @for cause in causes {
                tr {
                    th scope="row" {
                        span.id { (cause.eliminated_by) }
                        @if let Some(policy) = &cause.eliminated_by.set_by { small { "policy " (policy) } }
                    }
                    td { (bar(cause.requests, 0, most.requests)) }
                    td.num { (number(cause.requests)) }
                    td.num.dim { (number(cause.routes)) }
                }
            } }
        }
        p.pager { a href=(Section::Invocations.path()) { "Latest invocations and refusals" } }
    }
}

fn doctor(checkup: &Checkup) -> Html {
    html! {
        h2 { "Doctor" small { "As of " (jiff::Timestamp::now().strftime("%T UTC")) ". Reload the page to examine again." } }
        @if checkup.findings.is_empty() { (empty("Nothing found.")) }
        table.rows.findings { tbody {
            @for kind in checkup.findings.chunk_by(|a, b| a.kind == b.kind) {
                @for found in kind { (finding(found)) }
                @if let Some((kind, more)) = kind.first().and_then(|first| checkup.omitted.get_key_value(&first.kind)) {
                    tr { td {} td.dim { (number(more)) " more of the kind " (kind) "; " code { "usher doctor" } " lists them." } }
                }
            }
        } }
    }
}

fn finding(finding: &Finding) -> Html {
    let tone = match finding.severity {
        Severity::Error => "bad",
        Severity::Warning => "warn",
        Severity::Note => "quiet",
    };
    let is_named = matches!(finding.routes.as_slice(), [only] if only.route.id == finding.subject);
    let routes = if is_named { &[] } else { finding.routes.as_slice() };
    html! {
        tr {
            td { (badge(tone, finding.kind)) small { (finding.owner) } }
            td.wide {
                @for (index, piece) in plain(&finding.message).split('`').enumerate() {
                    @if index % 2 == 1 { code { (piece) } } @else { (piece) }
                }
                @if !routes.is_empty() {
                    details {
                        summary { "Routes" }
                        @for asked in routes {
                            div { span.id { (asked.route) } " " span.dim { (count(asked.requests as usize, "request")) } }
                        }
                    }
                }
            }
        }
    }
}
