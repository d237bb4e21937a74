//! A request to edit, and every step of routing it.

use std::sync::Arc;

use maud::{Html, html};
use usher_input::words::{count, join};
use usher_input::{Invalid, Source};
use usher_proto::calls::{Explain, Why};
use usher_routing::{Explanation, Failure, Outcome, Request, RunnerReport};
use usher_scheduler::Basis;
use usher_targets::Owner;

use super::fleet::machine_link;
use crate::console::diagnosis::{decision, failure, steps};
use crate::console::layout::{Answer, Section};
use crate::console::parts::{badge, empty, facts, plain, yaml};
use crate::console::visit::Visit;

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let fields = &visit.fields;
    let text = match fields.optional("id")? {
        Some(id) => request_of(&visit, Why { id, owner: fields.optional("owner")? }).await?,
        None => fields.verbatim("request").to_owned(),
    };
    let explained = if text.trim().is_empty() { None } else { Some(explain(&visit, &text).await) };
    let body = html! {
        h1 { "Explain" }
        div.split {
            form.card.stack method="post" action={ (Section::Explain.path()) "#answer" } {
                label {
                    "Request, in YAML or JSON"
                    // A browser drops the first line break, and must not drop one of the text's.
                    textarea #request name="request" rows="20" required spellcheck="false" autocapitalize="off" {
                        "\n" @if explained.is_some() { (text) } @else { (starter(&visit)) }
                    }
                }
                label {
                    "Ask about one runner"
                    input name="runner" value=(fields.text("runner")) placeholder="NAME or TARGET/NAME (optional)";
                }
                label.check {
                    input type="checkbox" name="dispatch" checked[fields.given("dispatch").is_some()];
                    "As a dispatch: only connected runners count"
                }
                div.actions { button.primary #explain { "Explain" } span.dim { "Nothing is run or stored." } }
            }
            div #answer {
                @match &explained {
                    None => div.card { (empty("Paste a request or edit this one, to see which runners each step removes.")) },
                    Some(Ok((owner, explanation))) => (answer(&visit, owner, explanation)),
                    Some(Err(refusal)) => (failure(&visit, &visit.who.token.owner, refusal)),
                }
            }
        }
    };
    Ok(Answer::refusing(explained.as_ref().and_then(|explained| explained.as_ref().err()), "Explain", body))
}

fn starter(visit: &Visit) -> String {
    let token = &visit.who.token;
    let own = if token.owner.is_system() { "orgs/acme" } else { token.owner.as_str() };
    let space = token.context.space.as_ref().map_or(own, |space| space.as_str());
    let decision = if visit.who.is_confined() { "" } else { "decision:\n  kind: allow\n" };
    format!(
        "context:\n  space: {space}\n  capability: ml:model.train@1\n  dataClassification: internal\n\
         {decision}placement:\n  selector: accelerator=a100\n"
    )
}

/// The request behind an invocation, to be asked again of today's fleet.
async fn request_of(visit: &Visit, why: Why) -> Result<String, Failure> {
    let story = visit.call(why).await?;
    let is_decided_here = story.grounds.is_some_and(|grounds| grounds.basis != Basis::Supplied);
    let decision = story.decision.filter(|_| !is_decided_here && !visit.who.is_confined());
    Ok(yaml(&Request { context: story.context, decision, placement: story.placement }))
}

fn parse(text: &str) -> Result<Request, Failure> {
    let source = Source::new("request", text);
    let mut documents = source.documents();
    let request = match (documents.next(), documents.next()) {
        (Some(Err(invalid)), _) => Err(invalid),
        (Some(Ok(only)), None) => Request::read(&only),
        _ => Err(Invalid::new("give exactly one request")),
    };
    request.map_err(|invalid| source.locate(invalid)).map_err(|located| Failure {
        message: format!("line {}, column {}: {}", located.line, located.column, located.invalid),
        ..located.invalid.into()
    })
}

async fn explain(visit: &Visit, text: &str) -> Result<(Owner, Explanation), Failure> {
    let request = tokio::task::block_in_place(|| parse(text))?;
    let owner = request.context.space.owner();
    let (runner, dispatch) = (visit.fields.given("runner"), visit.fields.given("dispatch").is_some());
    Ok((owner, visit.call(Explain { request, runner, dispatch }).await?))
}

fn answer(visit: &Visit, owner: &Owner, explanation: &Explanation) -> Html {
    let outcome = &explanation.outcome;
    html! {
        @match outcome {
            Outcome::Routed { placement, .. } => div.notice.good {
                strong { "Routed" }
                p {
                    "To " (machine_link(visit, &placement.owner, &placement.target, Some(&placement.runner)))
                    ", out of " (count(placement.candidates, "candidate")) "."
                }
            },
            Outcome::NeedsApproval { approver_roles, .. } => div.notice.warn {
                strong { "Needs approval" }
                p { "From " (join(approver_roles, " and ")) ". The steps are as they would be if it were approved now." }
            },
            Outcome::Denied { error, .. } | Outcome::NoRunner { error, .. } | Outcome::Invalid { error } => {
                (failure(visit, owner, error))
            },
        }
        @for report in &explanation.runners { (runner(report)) }
        @if outcome.error().is_none() { (steps(&explanation.funnel, &explanation.preferences)) }
        @if let Some(made) = outcome.decision() {
            section.card {
                h2 { "Decision" }
                dl {
                    (decision(made))
                    @if let Outcome::Routed { placement, .. } = outcome { (facts([("queue", placement.queue.to_string())])) }
                }
            }
        }
    }
}

fn runner(report: &RunnerReport) -> Html {
    html! {
        section.card.runner {
            h2.id { (report.id) }
            p { (plain(&report.verdict)) }
            table.rows { tbody {
                @for check in &report.checks {
                    tr {
                        td { @match (check.passed, check.hard) {
                            (true, _) => (badge("good", "passes")),
                            (false, true) => (badge("bad", "fails")),
                            (false, false) => (badge("warn", "not preferred")),
                        } }
                        td.id { (check.step) }
                        td.dim.wide { (plain(&check.has)) }
                    }
                }
            } }
        }
    }
}
