//! Draining and resuming, with the plan shown first.

use std::sync::Arc;

use maud::{Html, html};
use usher_diagnostics::{Affected, Impact};
use usher_input::Invalid;
use usher_input::words::{count, join};
use usher_proto::CallName;
use usher_proto::calls::{Drain, Plan, Planned, Resume};
use usher_registry::{DocumentId, Listed};
use usher_routing::{Constraint, ConstraintName, Failure};

use super::fleet::machine_path;
use crate::console::HOLD;
use crate::console::layout::Answer;
use crate::console::parts::{link, number, plain, story_link};
use crate::console::visit::Visit;

/// How many routes of each list are in plain view, and how many more can be unfolded.
const OPEN: usize = 6;
const FOLDED: usize = 200;
const INVOCATIONS: usize = 5;

struct Change {
    id: DocumentId,
    is_drain: bool,
}

impl Change {
    fn read(visit: &Visit) -> Result<Self, Failure> {
        let fields = &visit.fields;
        let is_drain = match fields.text("action") {
            "drain" => true,
            "resume" => false,
            _ => return Err(Invalid::field("action", "give drain or resume").into()),
        };
        let (kind, owner) = (fields.required("kind")?, fields.required("owner")?);
        let change = Self { id: DocumentId { kind, owner, name: fields.text("name").into() }, is_drain };
        visit.who.may_call(change.call()).map(|()| change)
    }

    fn call(&self) -> CallName {
        if self.is_drain { CallName::Drain } else { CallName::Resume }
    }

    fn verb(&self) -> &'static str {
        if self.is_drain { "Drain" } else { "Resume" }
    }

    fn fields(&self) -> [(&str, &str); 4] {
        let (action, id) = (if self.is_drain { "drain" } else { "resume" }, &self.id);
        [("action", action), ("kind", id.kind.as_str()), ("owner", id.owner.as_str()), ("name", &id.name)]
    }

    fn in_fleet(&self) -> String {
        let (target, runner) = self.id.name.split_once('/').unwrap_or((&self.id.name, ""));
        machine_path(self.id.owner.as_str(), target, runner)
    }

    async fn plan(&self, visit: &Visit) -> Result<Planned, Failure> {
        let id = Some(self.id.clone());
        let (drain, resume) = if self.is_drain { (id, None) } else { (None, id) };
        visit.call(Plan { drain, resume, ..Plan::default() }).await
    }
}

/// Drain or Resume, whichever applies, if the token may.
pub(super) fn button(visit: &Visit, listed: &Listed) -> Html {
    let change = Change { id: listed.id.clone(), is_drain: listed.hold.is_none() };
    html! {
        @if visit.may(change.call()) && visit.who.find_owner(&listed.id).is_ok() {
            a.button href=(link(HOLD, &change.fields())) aria-label={ (change.verb()) " " (listed.id) } { (change.verb()) "…" }
        }
    }
}

fn broken(impact: &Impact) -> usize {
    impact.broken.len() + impact.broken_after_approval.len()
}

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let change = Change::read(&visit)?;
    Ok(page(&visit, &change, &change.plan(&visit).await?, false))
}

pub(in crate::console) async fn change(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let change = Change::read(&visit)?;
    // The page may have been open for an hour.
    let planned = change.plan(&visit).await?;
    if broken(&planned.impact) > visit.fields.text("broken").parse().unwrap_or(0) {
        return Ok(page(&visit, &change, &planned, true));
    }
    let (id, reason) = (change.id.clone(), visit.fields.given("reason"));
    match change.is_drain {
        true => visit.call(Drain { id, reason }).await?,
        false => visit.call(Resume { id, reason }).await?,
    };
    Ok(Answer::SeeOther(change.in_fleet()))
}

fn page(visit: &Visit, change: &Change, planned: &Planned, has_worsened: bool) -> Answer {
    let (impact, verb) = (&planned.impact, change.verb());
    let stranded: Vec<_> = impact.stranded.iter().map(|stranded| stranded.affected.clone()).collect();
    let body = html! {
        h1 { (verb) " " span.id { (change.id) } }
        @if has_worsened {
            p.notice.warn #worsened role="alert" { "Nothing was changed: this now breaks more routes than the plan that you saw." }
        }
        (verdict(planned))
        div #plan {
            (routes("Would break", "Left with nobody by", &impact.broken))
            (routes("Would break once approved", "Left with nobody by", &impact.broken_after_approval))
            (routes("Queued work that would be stranded", "Left with nobody by", &stranded))
            @if !impact.stranded.is_empty() {
                p { "Stranded, for example:"
                    @for (owner, id) in impact.stranded.iter()
                        .flat_map(|each| each.invocations.iter().map(|id| (&each.affected.route.owner, id)))
                        .take(INVOCATIONS)
                    { " " (story_link(owner, id.as_str())) }
                }
            }
            (routes("Would be mended", "Stopped now by", &impact.mended))
        }
        form.card.stack method="post" action=(HOLD) {
            @for (name, value) in change.fields() { input type="hidden" name=(name) value=(value); }
            input type="hidden" name="broken" value=(broken(impact));
            label {
                "Reason, for the record"
                input #reason name="reason" maxlength="1024" value=(visit.fields.text("reason")) placeholder="optional";
            }
            div.actions {
                @if impact.breaks() { button.danger #confirm { (verb) " anyway" } } @else { button.primary #confirm { (verb) } }
                a.button href=(change.in_fleet()) { "Cancel" }
                span.dim {
                    @if change.is_drain { "It finishes the work that it has, and gets no more." }
                    @else { "This ends a drain or a revocation." }
                }
            }
        }
    };
    Answer::page(format!("{verb} {}", change.id), body)
}

fn verdict(Planned { impact, routes, .. }: &Planned) -> Html {
    let stranded: u64 = impact.stranded.iter().map(|stranded| stranded.affected.requests).sum();
    let tone = if impact.breaks() {
        "bad"
    } else if *routes == 0 {
        "warn"
    } else {
        "good"
    };
    html! {
        div.notice.(tone) #verdict {
            strong {
                @if impact.breaks() { "This would break " (count(broken(impact), "route")) }
                @else if *routes == 0 { "There is nothing to go by" }
                @else { "This would break no route" }
                @if stranded > 0 { " and strand " (count(stranded as usize, "queued invocation")) }
                @if !impact.mended.is_empty() { ", and mend " (number(impact.mended.len())) }
                "."
            }
            p {
                "Checked against " (count(*routes, "route")) " asked for lately. A plan cannot speak for calls that nobody has made."
                @if !impact.uncertain.is_empty() {
                    " The fate of " (count(impact.uncertain.len(), "route")) " depends on inputs, which are not remembered."
                }
            }
        }
    }
}

fn routes(title: &str, cause_is: &str, routes: &[Affected]) -> Html {
    let (first, rest) = routes.split_at(routes.len().min(OPEN));
    html! {
        @if !first.is_empty() {
            section.card {
                h2 { (title) }
                (table(cause_is, first))
                @if !rest.is_empty() {
                    details {
                        summary { (number(rest.len())) " more, asked for less often" }
                        (table(cause_is, &rest[..rest.len().min(FOLDED)]))
                        @if rest.len() > FOLDED { p.dim { "And " (number(rest.len() - FOLDED)) " that are not shown." } }
                    }
                }
            }
        }
    }
}

fn table(cause_is: &str, routes: &[Affected]) -> Html {
    html! {
        table.rows.routes {
            thead { tr { th { "Route" } th { (cause_is) } th.num { "Requests" } } }
            tbody { @for affected in routes {
                @let steps = || affected.route.constraints.iter();
                @let is_capability = |step: &&Constraint| step.constraint == ConstraintName::Capability;
                tr {
                    th scope="row" {
                        span.id { (join(steps().filter(is_capability).flat_map(|step| &step.value), "")) }
                        " " span.dim { (affected.route.owner) }
                        small { (join(steps().filter(|step| !is_capability(step)), ", ")) }
                    }
                    td.wide data-label=(cause_is.to_lowercase()) { span.id {
                        @if let Some(step) = &affected.eliminated_by { (step) }
                        @if let Some(reason) = &affected.denied { "policy: " (plain(reason)) }
                    } }
                    td.num data-label="requests" { (number(affected.requests)) }
                }
            } }
        }
    }
}
