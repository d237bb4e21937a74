//! Finding an invocation: by its id, among the latest, or by its state.

use std::collections::HashMap;
use std::sync::Arc;

use maud::{Html, html};
use usher_proto::CallName;
use usher_proto::calls::{CloudEvent, InvocationPage, ListEvents, ListInvocations};
use usher_registry::Kind;
use usher_routing::{Code, Failure};
use usher_scheduler::{EventKind, State};
use usher_targets::Owner;

use super::fleet::{documents, may_list};
use crate::console::INVOCATION;
use crate::console::layout::{Answer, Section};
use crate::console::parts::{badge, empty, link, live_switch, story_link, tone, when};
use crate::console::visit::Visit;

const ROWS: usize = 50;
/// How far back in the journal "Latest" looks.
const EVENTS: u64 = 500;

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let fields = &visit.fields;
    let (owner, state) = (fields.optional("owner")?, fields.optional::<State>("state")?);
    let has_latest = may_list(&visit) && visit.may(CallName::ListEvents);
    let is_latest = has_latest && state.is_none();
    let here = |state: &str, after: &str| {
        link(Section::Invocations.path(), &[("owner", fields.text("owner")), ("state", state), ("after", after)])
    };
    let list = if is_latest {
        recent(&latest(&visit, owner).await?)
    } else {
        let list = ListInvocations { owner, state, after: fields.given("after"), limit: Some(ROWS as u32) };
        let page = visit.call(list).await?;
        html! {
            (listed(&page))
            @if let Some(next) = &page.next { p.pager { a.button href=(here(fields.text("state"), next)) { "Next" } } }
        }
    };
    let body = html! {
        div.heading { h1 { "Invocations" } @if is_latest { (live_switch()) } }
        (search(&visit))
        nav.tabs aria-label="States" {
            a href=(here("", "")) aria-current=[state.is_none().then_some("page")] {
                @if has_latest { "Latest" } @else { "All" }
            }
            @for each in State::ALL {
                a href=(here(each.as_str(), "")) aria-current=[(state == Some(*each)).then_some("page")] { (each) }
            }
        }
        section.card #invocations data-live[is_latest] { (list) }
    };
    Ok(Answer::page("Invocations", body))
}

pub(super) fn search(visit: &Visit) -> Html {
    html! {
        form.filters action=(INVOCATION) {
            label.grow { "Invocation or audit id" input name="id" required value=(visit.fields.text("id")); }
            @if visit.who.token.owner.is_system() {
                label { "Owner" input name="owner" value=(visit.fields.text("owner")) placeholder="any"; }
            }
            button.primary { "Find" }
        }
    }
}

/// The journal's last entries. The store lists invocations by id, so only the journal knows which are new.
async fn latest(visit: &Visit, owner: Option<Owner>) -> Result<Vec<CloudEvent>, Failure> {
    let end = visit.call(documents(Kind::Quota, 1)).await?.last_event;
    let (mut events, mut after) = (Vec::new(), end.checked_sub(EVENTS));
    loop {
        let page = match visit.call(ListEvents { owner: owner.clone(), after, wait_seconds: 0 }).await {
            // Fewer than that many are kept.
            Err(gap) if gap.code == Code::Conflict && after.take().is_some() => continue,
            page => page?,
        };
        events.extend(page.events);
        if !page.more || page.cursor >= end {
            return Ok(events);
        }
        after = Some(page.cursor);
    }
}

/// The state that an event leaves its invocation in.
fn state_after(kind: EventKind) -> Option<State> {
    match kind {
        EventKind::ApprovalRequested => Some(State::AwaitingApproval),
        EventKind::Queued => Some(State::Queued),
        EventKind::Started => Some(State::Running),
        EventKind::Succeeded => Some(State::Succeeded),
        EventKind::Failed | EventKind::Refused => Some(State::Failed),
        EventKind::Cancelled => Some(State::Cancelled),
        EventKind::Denied => Some(State::Denied),
        _ => None,
    }
}

fn recent(events: &[CloudEvent]) -> Html {
    let (mut places, mut rows) = (HashMap::new(), Vec::new());
    for (event, state) in events.iter().rev().filter_map(|event| Some((event, state_after(event.kind)?))) {
        let (owner, id, data) = (&event.owner, event.subject.as_str(), &event.data);
        let place = *places.entry((owner, id)).or_insert_with(|| {
            let note = data.code.map(|code| code.to_string());
            rows.push(Row { owner, id, state, capability: "", note, time: event.time });
            rows.len() - 1
        });
        // Only its earlier events name these.
        let row = &mut rows[place];
        row.capability = data.capability.as_ref().map_or(row.capability, |capability| capability.as_str());
        row.note = row.note.take().or_else(|| data.runner.clone());
    }
    rows.truncate(ROWS);
    table("Changed", rows, "Nothing has been dispatched lately.")
}

fn listed(page: &InvocationPage) -> Html {
    let rows = page.items.iter().map(|item| Row {
        owner: &item.owner,
        id: item.invocation_id.as_str(),
        state: item.state,
        capability: item.capability.as_str(),
        note: (item.error.as_ref().map(|error| error.code.to_string()))
            .or(item.placement.as_ref().map(|placement| placement.runner_id().to_string())),
        time: item.created_at,
    });
    table("Submitted", rows.collect(), if page.next.is_some() { "None so far; Next looks further." } else { "None." })
}

struct Row<'a> {
    owner: &'a Owner,
    id: &'a str,
    state: State,
    capability: &'a str,
    note: Option<String>,
    time: jiff::Timestamp,
}

fn table(time_is: &str, rows: Vec<Row<'_>>, if_none: &str) -> Html {
    if rows.is_empty() {
        return empty(if_none);
    }
    html! {
        table.rows {
            thead { tr {
                th { "Invocation" } th { "State" } th { "Capability" } th { "Runner or error" } th.num { (time_is) }
            } }
            tbody { @for row in rows {
                tr {
                    th scope="row" { (story_link(row.owner, row.id)) small { (row.owner) } }
                    td { (badge(tone(row.state), row.state)) }
                    td.id { (row.capability) }
                    td.id.dim { (row.note.unwrap_or_default()) }
                    td.num.dim { (when(row.time)) }
                }
            } }
        }
    }
}
