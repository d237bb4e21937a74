//! What waits for this approver.

use std::sync::Arc;

use maud::{Html, html};
use usher_input::words::join;
use usher_proto::CallName;
use usher_proto::calls::{Approve, ListInvocations, Reject, Why};
use usher_routing::{Code, Failure};
use usher_scheduler::{Approval, State, Story, Summary};

use super::invocation::call;
use crate::console::layout::{Answer, Section};
use crate::console::parts::{badge, empty, facts, json, link, live_switch, plain, story_link, tone, when};
use crate::console::visit::Visit;

/// Each shows its whole input.
const CARDS: usize = 10;
/// How many pages of the listing one visit looks through for them.
const LOOKS: usize = 20;

/// Whether the token has every role that the call waits for. The scheduler has the last word.
pub(super) fn is_for(visit: &Visit, invocation: &Summary) -> bool {
    let has_all = |held: Vec<_>| invocation.approver_roles.iter().all(|role| held.contains(role));
    visit.may(CallName::Approve) && visit.who.approver_roles().is_none_or(has_all)
}

async fn waiting(visit: &Visit) -> Result<(Vec<Why>, Option<String>), Failure> {
    if let Some(id) = visit.fields.optional("id")? {
        return Ok((vec![Why { id, owner: visit.fields.optional("owner")? }], None));
    }
    let (mut found, mut after) = (Vec::new(), visit.fields.given("after"));
    for _ in 0..LOOKS {
        let (state, limit) = (Some(State::AwaitingApproval), Some((CARDS - found.len()) as u32));
        let page = visit.call(ListInvocations { owner: None, state, after, limit }).await?;
        let mine = page.items.into_iter().filter(|item| is_for(visit, item));
        found.extend(mine.map(|item| Why { id: item.invocation_id, owner: Some(item.owner) }));
        after = page.next;
        if after.is_none() || found.len() >= CARDS {
            break;
        }
    }
    Ok((found, after))
}

pub(in crate::console) async fn show(visit: Arc<Visit>) -> Result<Answer, Failure> {
    visit.who.may_call(CallName::Approve)?;
    let (found, next) = waiting(&visit).await?;
    let mut stories = Vec::new();
    for why in found {
        stories.push(visit.call(why).await?);
    }
    stories.retain(|story| story.invocation.state == State::AwaitingApproval && is_for(&visit, &story.invocation));
    let answered = match visit.fields.optional("answered")? {
        Some(id) => visit.call(Why { id, owner: visit.fields.optional("owner")? }).await.ok(),
        None => None,
    };
    // Once there are buttons the page holds still: a card must never move under a finger.
    let is_live = stories.is_empty() && next.is_none();
    let body = html! {
        div #approvals data-live[is_live] {
            div.heading { h1 { "Approvals" } @if is_live { (live_switch()) } }
            @if let Some(Story { invocation, .. }) = &answered {
                p.notice #answered role="status" {
                    (story_link(&invocation.owner, invocation.invocation_id.as_str())) " is now "
                    (badge(tone(invocation.state), invocation.state))
                }
            }
            @for story in &stories { @if let Some(approval) = story.approvals.last() { (card(&visit, story, approval)) } }
            @if let Some(next) = &next {
                p.pager { a.button href=(link(Section::Approvals.path(), &[("after", next)])) { "Look for more" } }
            } @else if stories.is_empty() {
                div.card { (empty("Nothing is waiting for you.")) }
            }
        }
    };
    Ok(Answer::page("Approvals", body))
}

fn card(visit: &Visit, story: &Story, approval: &Approval) -> Html {
    let invocation = &story.invocation;
    let is_own = story.submitted_by == visit.who.token.id;
    html! {
        article.card.approval {
            h2 { span.id { (invocation.capability) } " " (story_link(&invocation.owner, invocation.invocation_id.as_str())) }
            @for reason in &approval.reasons { p.notice.warn { (plain(reason)) } }
            div.halves {
                dl {
                    (call(story))
                    (facts([("approvers", join(&approval.roles, " and "))]))
                    dt { "asked" } dd { (when(approval.requested_at)) ", expires " (when(approval.expires_at)) }
                    dt { "routing" }
                    dd { @match &story.no_runner_now {
                        None => (badge("good", "could be routed now")),
                        Some(failure) => { (badge("bad", "no runner now")) " " (plain(&failure.message)) },
                    } }
                }
                div {
                    h3 { "Input" }
                    @match &story.context.input {
                        Some(input) => (json(input)),
                        None if story.input_hash == usher_scheduler::input_hash("null") => p.dim { "None." },
                        None => p.dim { "This token may not read it." },
                    }
                }
            }
            form.filters method="post" action=(Section::Approvals.path()) {
                input type="hidden" name="id" value=(invocation.invocation_id);
                input type="hidden" name="owner" value=(invocation.owner);
                input type="hidden" name="asked" value=(approval.requested_at);
                // Enter in a field presses a form's first button, and that must not be an answer.
                button disabled hidden {}
                label.grow { "Comment" input name="comment" maxlength="1024" placeholder="optional" autocomplete="off"; }
                @if is_own { span.dim { "You submitted it, so somebody else must approve." } }
                @else { button.primary name="answer" value="approve" { "Approve" } }
                button.danger name="answer" value="reject" { "Reject" }
            }
        }
    }
}

pub(in crate::console) async fn answer(visit: Arc<Visit>) -> Result<Answer, Failure> {
    let fields = &visit.fields;
    let why = Why { id: fields.required("id")?, owner: fields.optional("owner")? };
    let story = visit.call(why.clone()).await?;
    if story.approvals.last().is_some_and(|approval| approval.requested_at.to_string() != fields.text("asked")) {
        let message = "approval has been asked for anew since that page was shown; open Approvals and read it again";
        return Err(Failure::new(Code::Conflict, message));
    }
    let (Why { id, owner }, comment) = (why, fields.given("comment"));
    let now = match fields.text("answer") {
        "approve" => visit.call(Approve { id, owner, comment }).await?,
        "reject" => visit.call(Reject { id, owner, comment }).await?,
        _ => return Err(usher_input::Invalid::field("answer", "give approve or reject").into()),
    };
    let answered = [("answered", now.invocation_id.as_str()), ("owner", now.owner.as_str())];
    Ok(Answer::SeeOther(link(Section::Approvals.path(), &answered)))
}
