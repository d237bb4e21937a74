//! Targets, queues and runners.

use std::collections::BTreeSet;
use std::sync::Arc;

use maud::{Html, html};
use usher_input::words::join;
use usher_proto::CallName;
use usher_proto::calls::ListDocuments;
use usher_registry::{Document, Kind, Listed};
use usher_routing::Failure;
use usher_targets::{Name, Owner, Runner, RunnerState, Selector, Slug, StatusNote, Target, TargetStatus, Transport};

use super::{hold, queues};
use crate::console::layout::{Answer, Section};
use crate::console::parts::{badge, bar, empty, labels, link, number, plain, when};
use crate::console::visit::Visit;

const TARGETS: usize = 20;
const RUNNERS: usize = 50;
/// How many pages of a listing one visit looks through. The registry's lock is let go between them.
const LOOKS: usize = 120;

pub(in crate::console) fn may_list(visit: &Visit) -> bool {
    visit.may(CallName::ListDocuments)
}

pub(super) fn machine_path(owner: &str, target: &str, runner: &str) -> String {
    link(Section::Fleet.path(), &[("owner", owner), ("target", target), ("runner", runner)])
}

/// Its whole name, which leads to it if the token may see the fleet.
pub(in crate::console) fn machine_link(visit: &Visit, owner: &Owner, target: &Slug, runner: Option<&Name>) -> Html {
    let path = machine_path(owner.as_str(), target.as_str(), runner.map_or("", Name::as_str));
    html! {
        a.id href=[may_list(visit).then_some(path)] { (owner) "/" (target) @if let Some(name) = runner { "/" (name) } }
    }
}

pub(super) fn documents(kind: Kind, limit: usize) -> ListDocuments {
    let (selector, limit) = (Selector::default(), Some(limit as u32));
    ListDocuments { kind, owner: None, name: None, selector, with_status: true, after: None, limit }
}

#[derive(Default)]
struct Found {
    items: Vec<Listed>,
    next: Option<String>,
}

/// One page. An org sees its own machines and then the shared ones, which the API lists apart.
async fn find(visit: &Visit, mut list: ListDocuments, rows: usize) -> Result<Found, Failure> {
    let mut then_shared = list.owner.is_none() && !visit.who.token.owner.is_system();
    if then_shared && list.after.as_ref().is_some_and(|after| after.starts_with("system ")) {
        (list.owner, then_shared) = (Some(Owner::system()), false);
    }
    let mut items = Vec::new();
    for look in 1.. {
        list.limit = Some(rows.saturating_sub(items.len()) as u32);
        let page = visit.call(list.clone()).await?;
        items.extend(page.items);
        list.after = page.next;
        match list.after {
            None if std::mem::take(&mut then_shared) => list.owner = Some(Owner::system()),
            Some(_) if items.len() < rows && look < LOOKS => tokio::task::yield_now().await,
            _ => break,
        }
    }
    Ok(Found { items, next: list.after })
}

async fn search(visit: &Visit) -> Result<(Found, Found), Failure> {
    let fields = &visit.fields;
    let (owner, selector) = (fields.optional("owner")?, fields.optional::<Selector>("selector")?.unwrap_or_default());
    let (target, runner) = (fields.optional::<Slug>("target")?, fields.optional::<Name>("runner")?);
    let list = |kind, name, cursor| ListDocuments {
        owner: owner.clone(),
        selector: selector.clone(),
        name,
        after: fields.given(cursor),
        ..documents(kind, 0)
    };
    let name = match (&target, &runner) {
        (Some(target), runner) => Some(format!("{target}/{}", runner.as_ref().map_or("*", Name::as_str))),
        (None, runner) => runner.as_ref().map(Name::to_string),
    };
    // Paging through one list leaves the other out.
    let targets = match fields.given("runners-after").is_some() || (runner.is_some() && target.is_none()) {
        true => Found::default(),
        false => {
            find(visit, list(Kind::Target, target.as_ref().map(Slug::to_string), "targets-after"), TARGETS).await?
        }
    };
    let runners = match fields.given("targets-after") {
        Some(_) => Found::default(),
        None => find(visit, list(Kind::Runner, name, "runners-after"), RUNNERS).await?,
    };
    Ok((targets, runners))
}

/// Those of these runners' targets that are not active. A runner on one says `ready`, and yet gets no work.
async fn idle_targets(visit: &Visit, runners: &Found) -> Result<Vec<Arc<Target>>, Failure> {
    let ids: BTreeSet<_> = runners.items.iter().filter_map(|listed| Some(listed.id.runner()?.target_id())).collect();
    let mut idle = Vec::new();
    for id in ids {
        let list =
            ListDocuments { owner: Some(id.owner), name: Some(id.slug.to_string()), ..documents(Kind::Target, 1) };
        idle.extend(find(visit, list, 1).await?.items.into_iter().filter_map(|listed| match listed.document {
            Document::Target(target) if target.status != TargetStatus::Active => Some(target),
            _ => None,
        }));
    }
    Ok(idle)
}

const FILTERS: [(&str, &str, &str); 4] = [
    ("selector", "Selector", "accelerator=a100, memory-gib>=64"),
    ("owner", "Owner", "any"),
    ("target", "Target", "any"),
    ("runner", "Runner", "any"),
];

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    visit.who.may_call(CallName::ListDocuments)?;
    let found = search(&visit).await;
    let is_filtered = FILTERS.iter().any(|(name, ..)| visit.fields.given(name).is_some());
    let results = match &found {
        Err(refusal) => html! { p.notice.bad role="alert" { (plain(&refusal.message)) } },
        Ok((targets, runners)) => {
            let idle = idle_targets(&visit, runners).await?;
            let shown: Vec<_> = targets.items.iter().filter_map(|listed| listed.id.target()).collect();
            html! {
                @if !targets.items.is_empty() || targets.next.is_some() {
                    section.card #targets { h2 { "Targets" } (target_table(&visit, targets)) }
                    (queues::of_targets(&visit, &shown).await?)
                }
                @if visit.fields.given("targets-after").is_none() {
                    section.card #runners { h2 { "Runners" } (runner_table(&visit, runners, &idle, is_filtered)) }
                } @else if targets.items.is_empty() {
                    div.card { (empty("There are no more targets.")) }
                }
            }
        }
    };
    let body = html! {
        h1 { "Fleet" }
        form.filters action=(Section::Fleet.path()) role="search" {
            @for (name, title, example) in FILTERS {
                label.grow[name == "selector"] {
                    (title)
                    input name=(name) value=(visit.fields.text(name)) placeholder=(example) autocapitalize="off";
                }
            }
            button.primary #search { "Search" }
            @if is_filtered { a.button href=(Section::Fleet.path()) { "Clear" } }
        }
        (results)
    };
    Ok(Answer::refusing(found.as_ref().err(), "Fleet", body))
}

fn pager(visit: &Visit, cursor: &str, found: &Found) -> Html {
    let from = |after: &str| {
        let kept = FILTERS.iter().map(|(name, ..)| (*name, visit.fields.text(name)));
        link(Section::Fleet.path(), &kept.chain([(cursor, after)]).collect::<Vec<_>>())
    };
    html! {
        p.pager {
            @if visit.fields.given(cursor).is_some() { a.button href=(from("")) { "First" } }
            @if let Some(next) = &found.next { a.button rel="next" href=(from(next)) { "Next" } }
        }
    }
}

fn with_label(term: &str) -> String {
    link(Section::Fleet.path(), &[("selector", term)])
}

fn note(note: Option<&StatusNote>) -> Html {
    html! {
        @if let Some(note) = note {
            small.note {
                (when(note.since))
                @if let Some(by) = &note.by { " by " (plain(by)) }
                @if let Some(reason) = &note.reason { ": " (plain(reason)) }
            }
        }
    }
}

fn target_table(visit: &Visit, found: &Found) -> Html {
    html! {
        table.rows {
            thead { tr { th { "Target" } th { "Status" } th { "Available" } th { "Data up to" } th { "Labels" } td {} } }
            tbody { @for listed in &found.items {
                @if let Document::Target(target) = &listed.document { (target_row(visit, listed, target)) }
            } }
        }
        (pager(visit, "targets-after", found))
    }
}

fn target_row(visit: &Visit, listed: &Listed, target: &Target) -> Html {
    let (available, all) = (listed.available.unwrap_or(0) as u64, listed.runners.unwrap_or(0) as u64);
    let tone = match target.status {
        TargetStatus::Active => "good",
        TargetStatus::Provisioning | TargetStatus::Draining => "warn",
        TargetStatus::Revoked | TargetStatus::Failed => "bad",
    };
    html! {
        tr {
            th scope="row" {
                (machine_link(visit, &target.owner, &target.slug, None))
                @if target.is_default { " " (badge("quiet", "default")) }
            }
            td { (badge(tone, target.status)) (note(target.status_note.as_deref())) }
            td.gauge data-label="available" { (bar(available, 0, all)) (number(available)) " of " (number(all)) }
            td data-label="data up to" { (target.max_data_classification.unwrap_or_default()) }
            td.wide { (labels(&target.labels, with_label)) }
            td.act { (hold::button(visit, listed)) }
        }
    }
}

fn runner_table(visit: &Visit, found: &Found, idle: &[Arc<Target>], is_filtered: bool) -> Html {
    html! {
        @if !found.items.is_empty() {
            table.rows {
                thead { tr { th { "Runner" } th { "State" } th { "Busy slots" } th { "Kind" } th { "Labels" } td {} } }
                tbody { @for listed in &found.items {
                    @if let Document::Runner(runner) = &listed.document { (runner_row(visit, listed, runner, idle)) }
                } }
            }
        } @else if found.next.is_some() {
            (empty("No match so far; Next looks further."))
        } @else if visit.fields.given("runners-after").is_some() {
            (empty("There are no more runners."))
        } @else if is_filtered {
            (empty("No runner matches."))
        } @else {
            (empty(html! {
                "No runners yet. Declare some with " code { "usher apply" } ", or connect one with " code { "usher enroll" } "."
            }))
        }
        (pager(visit, "runners-after", found))
    }
}

fn runner_row(visit: &Visit, listed: &Listed, runner: &Runner, idle: &[Arc<Target>]) -> Html {
    let idle = idle.iter().find(|target| target.owner == runner.owner && target.slug == runner.target);
    let tone = match runner.state {
        RunnerState::Ready => "good",
        RunnerState::Draining => "warn",
        RunnerState::Offline => "bad",
    };
    let fed = if runner.transport == Transport::Pull { "connects to Usher" } else { "fed externally" };
    html! {
        tr {
            th scope="row" {
                span.id title={ "Runs " (join(&runner.capabilities, ", ")) } { (runner.name) }
                small { (runner.owner) "/" (runner.target) }
            }
            td {
                @match idle.filter(|_| runner.state == RunnerState::Ready) {
                    Some(target) => (badge("warn", format!("target {}", target.status))),
                    None => (badge(tone, runner.state)),
                }
                (note(runner.status_note.as_deref()))
            }
            td.gauge data-label="busy" {
                (bar(runner.busy.into(), 0, runner.slots.into())) (number(runner.busy)) " of " (number(runner.slots))
            }
            td.kind { (runner.runner_kind) small { (runner.trust_tier) ", " (fed) } }
            td.wide { (labels(&runner.labels, with_label)) }
            td.act { (hold::button(visit, listed)) }
        }
    }
}
