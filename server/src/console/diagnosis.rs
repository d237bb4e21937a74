//! Funnels, diagnoses and decisions, for the Explain and Invocation pages.

use maud::{Html, html};
use usher_input::words::count;
use usher_registry::Document;
use usher_routing::{
    ConstraintName, Decision, DecisionKind, Diagnosis, Failure, FunnelStep, NearMiss, PreferenceStep, Suggestion,
};
use usher_targets::Owner;

use super::pages::fleet::{machine_link, may_list};
use super::parts::{badge, bar, facts, number, plain, story_link, yaml};
use super::visit::Visit;

/// The cause, then whatever else the failure carries. `owner` is whose call it was.
pub(super) fn failure(visit: &Visit, owner: &Owner, failure: &Failure) -> Html {
    let code = failure.code.as_str();
    let message = failure.message.strip_prefix(code).map_or(&*failure.message, |rest| rest.trim_start_matches(": "));
    html! {
        div.notice.bad.failure {
            strong.id { (code) }
            p { (plain(message)) }
            @if let Some(code) = &failure.policy_code { p { "Policy code " code { (code) } } }
            @if let Some(id) = &failure.audit_id { p { "Audit id " (story_link(owner, id)) } }
        }
        @if let Some(found) = &failure.diagnosis { (diagnosis(visit, found)) }
    }
}

fn diagnosis(visit: &Visit, diagnosis: &Diagnosis) -> Html {
    html! {
        section.card #funnel {
            h2 { "Hard steps" }
            (funnel(&diagnosis.funnel))
            @if let Some(conflict) = diagnosis.conflict() { p.notice.warn { (conflict) } }
        }
        section.card #suggestions {
            h2 { "What to do" }
            ol.advice { @for advice in &diagnosis.suggestions { li { (suggestion(visit, advice)) } } }
            p.dim { (diagnosis.outlook()) }
        }
        @if !diagnosis.nearest.is_empty() {
            section.card #nearest {
                h2 { "Nearest runners" }
                table.rows { tbody { @for near in &diagnosis.nearest { (near_miss(visit, near)) } } }
            }
        }
    }
}

pub(super) fn funnel(rows: &[FunnelStep]) -> Html {
    let total = rows.first().map_or(0, |row| row.remaining);
    let befores = std::iter::once(total).chain(rows.iter().map(|row| row.remaining));
    let eliminating = rows.iter().position(|row| row.remaining == 0);
    html! {
        table.funnel {
            thead { tr {
                th { "Step" } td {}
                th.num title="Runners left after this step" { "Left" }
                th.num title="Available runners that pass this step by itself" { "Alone" }
            } }
            tbody {
                @for (index, (row, before)) in rows.iter().zip(befores).enumerate() {
                    @let eliminates = eliminating == Some(index);
                    tr.eliminates[eliminates].conflicts[row.in_conflict && !eliminates] {
                        th scope="row" {
                            span.id { (row.step) } " "
                            @if eliminates { (badge("bad", "left nobody")) }
                            @else if row.in_conflict { (badge("warn", "conflicts")) }
                            @if let Some(policy) = &row.step.set_by { small { "policy " (policy) } }
                        }
                        td { (bar(row.remaining as u64, before as u64, total as u64)) }
                        td.num { (number(row.remaining)) }
                        td.num.dim { (number(row.alone)) }
                    }
                }
            }
        }
    }
}

/// Both kinds of step, for a call that has no diagnosis to show them.
pub(super) fn steps(hard: &[FunnelStep], soft: &[PreferenceStep]) -> Html {
    let [first, .., last] = hard else { return html! {} };
    let befores = std::iter::once(last.remaining).chain(soft.iter().map(|step| step.remaining));
    html! {
        section.card #funnel {
            h2 { "Hard steps" }
            (funnel(hard))
            @if !soft.is_empty() {
                h2 { "Soft steps" }
                table.funnel { tbody {
                    @for (step, before) in soft.iter().zip(befores) {
                        tr {
                            th scope="row" {
                                span.id { (step) }
                                @if !step.applied { small { "skipped: it would leave nobody" } }
                            }
                            td { (bar(step.remaining as u64, before as u64, first.remaining as u64)) }
                            td.num { (number(step.remaining)) }
                            td.num {}
                        }
                    }
                } }
            }
        }
    }
}

fn near_miss(visit: &Visit, near: &NearMiss) -> Html {
    html! {
        tr {
            th scope="row" { (machine_link(visit, &near.owner, &near.target, Some(&near.runner))) }
            td.wide {
                @for miss in &near.failed {
                    div {
                        @if miss.step.constraint == ConstraintName::Available {
                            (badge("warn", "unavailable")) " " (plain(&miss.has))
                        } @else {
                            "has " (plain(&miss.has)) span.dim { " (fails " (miss.step) ")" }
                        }
                    }
                }
            }
        }
    }
}

fn suggestion(visit: &Visit, suggestion: &Suggestion) -> Html {
    let target = suggestion.new_target.clone().map(|target| Document::Target(target.into()));
    let runner = suggestion.new_runner.clone().map(|runner| Document::Runner(runner.into()));
    let documents: Vec<_> = target.into_iter().chain(runner).collect();
    html! {
        (plain(&suggestion.message)) " "
        (badge("good", format!("{} would qualify", count(suggestion.runners, "runner"))))
        @if !documents.is_empty() {
            details { summary { "Documents to apply" } pre.data tabindex="0" { (yaml(&documents)) } }
        } @else if let Some(id) = suggestion.target.as_ref().filter(|_| may_list(visit)) {
            div { "See " (machine_link(visit, &id.owner, &id.slug, None)) }
        }
    }
}

/// Rows for a `dl`.
pub(super) fn decision(decision: &Decision) -> Html {
    let tone = match decision.kind {
        DecisionKind::Allow => "good",
        DecisionKind::NeedsApproval => "warn",
        DecisionKind::Deny => "bad",
    };
    html! {
        dt { "decision" }
        dd { (badge(tone, decision.kind)) @if let Some(reason) = &decision.reason { " " (reason) } }
        (facts([("message", decision.message.clone().unwrap_or_default())]))
        (facts(decision.particulars()))
    }
}
