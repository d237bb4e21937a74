//! The story of one invocation or refusal.

use std::sync::Arc;

use maud::{Html, html};
use usher_input::words::join;
use usher_policy::{Stance, StanceKind};
use usher_proto::CallName;
use usher_proto::calls::Why;
use usher_routing::Failure;
use usher_scheduler::{State, Story};

use super::fleet::machine_link;
use super::{approvals, invocations};
use crate::console::diagnosis::{decision, failure, steps};
use crate::console::layout::{Answer, Section};
use crate::console::parts::{badge, facts, json, link, live_switch, plain, span, story_link, tone, when};
use crate::console::visit::Visit;

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let fields = &visit.fields;
    let story = async { visit.call(Why { id: fields.required("id")?, owner: fields.optional("owner")? }).await };
    Ok(match story.await {
        Ok(story) => Answer::page(&story.invocation.invocation_id, page(&visit, &story)),
        Err(refusal) => {
            let body = html! {
                h1 { "Invocation" }
                p.notice.bad role="alert" { (plain(&refusal.message)) }
                (invocations::search(&visit))
            };
            Answer::refusing(Some(&refusal), "Invocation", body)
        }
    })
}

fn page(visit: &Visit, story: &Story) -> Html {
    let invocation = &story.invocation;
    let (id, owner) = (invocation.invocation_id.as_str(), &invocation.owner);
    let is_diagnosed = invocation.error.iter().chain(&story.no_runner_now).any(|error| error.diagnosis.is_some());
    html! {
        div #story data-live[!invocation.state.is_finished()] {
            div.heading {
                h1 { span.id { (id) } " " (badge(tone(invocation.state), invocation.state)) }
                @if visit.may(CallName::Explain) {
                    a.button href=(link(Section::Explain.path(), &[("id", id), ("owner", owner.as_str())])) {
                        "Explain it on today's fleet"
                    }
                }
                @if invocation.state == State::AwaitingApproval && approvals::is_for(visit, invocation) {
                    a.button.primary href=(link(Section::Approvals.path(), &[("id", id), ("owner", owner.as_str())])) {
                        "Approve or reject"
                    }
                }
                @if !invocation.state.is_finished() { (live_switch()) }
            }
            div.split {
                div {
                    section.card { h2 { "Timeline" } (timeline(visit, story)) }
                    section.card {
                        h2 { "Call" }
                        dl { (call(story)) (facts([("input hash", story.input_hash.clone())])) }
                    }
                }
                div {
                    @if let Some(error) = &invocation.error { (failure(visit, owner, error)) }
                    @if let Some(error) = &story.no_runner_now { (failure(visit, owner, error)) }
                    (data(story))
                    @if !is_diagnosed { (steps(&story.funnel, &story.preferences)) }
                    (ruling(story))
                }
            }
        }
    }
}

/// Rows for a `dl`: who asked for what.
pub(super) fn call(story: &Story) -> Html {
    let context = &story.context;
    html! {
        (facts([
            ("capability", context.capability.to_string()),
            ("subject", join(&context.subject, "")),
            ("space", context.space.to_string()),
            ("environment", context.environment().to_string()),
            ("data", context.data_classification.to_string()),
            ("surface", join(&context.surface, "")),
            ("workflow", join(context.workflow.iter().chain(&context.step), ", step ")),
            ("trace", join(&context.trace_id, "")),
            ("repeats", join(story.repeats.map(|repeats| format!("{repeats} more like it")), "")),
        ]))
        @if !story.parents.is_empty() {
            dt { "parents" }
            dd { @for parent in &story.parents { div { (story_link(&story.invocation.owner, parent.as_str())) } } }
        }
    }
}

fn timeline(visit: &Visit, story: &Story) -> Html {
    let invocation = &story.invocation;
    let start = invocation.created_at;
    let clock = |time: jiff::Timestamp| {
        html! {
            small {
                time datetime=(format!("{time:.3}")) { (time.strftime("%F %T UTC")) } " · "
                @if time == start { (when(time)) } @else { "+" (span(time.duration_since(start).as_secs_f64())) }
            }
        }
    };
    html! {
        ol.timeline {
            li { "submitted with the token " span.id { (story.submitted_by) } (clock(start)) }
            @for (time, what) in story.history() { li { (plain(what)) (clock(time)) } }
            li.(tone(invocation.state)) {
                strong {
                    @match &story.waiting_for {
                        Some(what) => { "waiting for " (what) },
                        None => (invocation.state),
                    }
                }
                @if let Some(usd) = invocation.cost_usd { ", at a cost of " (usd) " USD" }
                (clock(story.since))
            }
        }
        @if let Some((placement, why)) = invocation.placement.as_ref().zip(story.choice()) {
            dl {
                dt { "runner" }
                dd { (machine_link(visit, &placement.owner, &placement.target, Some(&placement.runner))) }
                (facts([("because", why), ("queue", placement.queue.to_string())]))
            }
        }
    }
}

fn data(story: &Story) -> Html {
    let late = story.invocation.late_result.as_deref();
    let payloads = [
        ("input", "Input", story.context.input.as_ref()),
        ("output", "Output", story.invocation.output.as_ref()),
        ("late", "Output that came too late", late.and_then(|late| late.output.as_ref())),
    ];
    html! {
        @for (id, title, payload) in payloads {
            @if let Some(payload) = payload { section.card #(id) { h2 { (title) } (json(payload)) } }
        }
        @if let Some(error) = late.and_then(|late| late.error.as_ref()) {
            p.notice.warn { "A failure was reported too late: " (plain(error)) }
        }
    }
}

fn ruling(story: &Story) -> Html {
    let Some(made) = &story.decision else { return html! {} };
    html! {
        section.card {
            h2 { "Decision" }
            dl {
                (decision(made))
                @if let Some(grounds) = &story.grounds {
                    (facts([("based on", grounds.basis.words().into()), ("true cause", join(&grounds.hidden_because, ""))]))
                }
            }
            @for hearing in story.grounds.iter().flat_map(|grounds| &grounds.hearings) {
                h2 { "Policies at the phase " (hearing.phase) }
                table.rows { tbody { @for said in &hearing.stances { (stance(said)) } } }
            }
        }
    }
}

fn stance(stance: &Stance) -> Html {
    let tone = match stance.stance {
        StanceKind::Abstain => "quiet",
        StanceKind::Allow => "good",
        StanceKind::RequireApproval => "warn",
        StanceKind::Hide | StanceKind::Deny | StanceKind::Failed => "bad",
    };
    html! {
        tr {
            td.id { (stance.policy) }
            td { (badge(tone, stance.stance)) }
            td.dim.wide { (plain(stance.notes().join(" · "))) }
        }
    }
}
