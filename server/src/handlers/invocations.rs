use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use usher_input::Invalid;
use usher_input::words::join;
use usher_policy::Phase;
use usher_proto::calls::{
    Approve, Cancel, GetInvocation, InvocationPage, ListInvocations, Reject, WatchInvocation, Why,
};
use usher_routing::{Code, Failure, InvocationId};
use usher_scheduler::{Answer, Basis, Invocation, Key, Place, State, Story, Summary, no_such_invocation, owners_of};
use usher_targets::Owner;

use super::{Handle, Open, Replies, short, wait_for, wait_limit};
use crate::access::Principal;
use crate::app::App;
use crate::decision_service::base_verdict;
use crate::error::unavailable;
use crate::writer::{Core, Cost, Updates};

/// How many records one page looks at.
const LOOKED_AT: usize = 5000;

/// The most orgs that are asked whether they have an id.
const ORGS_ASKED: usize = 2000;

/// Another org's invocation answers exactly as a missing one does.
async fn key(app: &App, who: &Principal, owner: Option<Owner>, id: InvocationId) -> Result<Key, Failure> {
    let owner = match owner {
        Some(owner) => owner,
        None if who.is_confined() => who.space().owner(),
        None if who.token.owner.is_system() => only_owner(app, &id).await?,
        None => who.token.owner.clone(),
    };
    let key = Key { owner, id };
    if who.reaches(&key.owner) { Ok(key) } else { Err(no_such_invocation(&key)) }
}

async fn only_owner(app: &App, id: &InvocationId) -> Result<Owner, Failure> {
    let wanted = id.clone();
    let found = match app.refusals.owner_of(id) {
        Some(owner) => Some(vec![owner]),
        None => app.read(&Owner::system(), move |archive| Ok(owners_of(archive, &wanted, ORGS_ASKED)?)).await?,
    };
    let doubt = match found.as_deref() {
        Some([only]) => return Ok(only.clone()),
        Some([]) => {
            let message = format!("no org has an invocation \"{id}\"; finished ones are removed after their retention");
            return Err(Failure::new(Code::NotFound, message));
        }
        Some(several) => {
            let more = if several.len() > 5 { " and others" } else { "" };
            format!("{}{more} each have an invocation \"{id}\"", join(several.iter().take(5), ", "))
        }
        None => format!("there are more than {ORGS_ASKED} orgs to look in"),
    };
    Err(Invalid::field("owner", format!("{doubt}; give --owner, or ?owner= in a URL")).into())
}

fn shown(who: &Principal, invocation: &Invocation) -> Result<Summary, Failure> {
    who.summary(invocation).ok_or_else(|| no_such_invocation(&invocation.key()))
}

/// The invocation now, and a channel of its later `updates`.
async fn follow(
    app: &App,
    key: Key,
    updates: Option<Updates>,
) -> Result<(Arc<Invocation>, UnboundedReceiver<Arc<Invocation>>), Failure> {
    let (listener, later) = mpsc::unbounded_channel();
    let (admission, cost) =
        (app.writer.admit(&key.owner, 1)?, Cost { reads: vec![key.stored_in(Place::Finished)], invocations: 0 });
    let get = move |core: &mut Core| {
        let invocation = core.scheduler.get(&key)?;
        updates.into_iter().for_each(|updates| core.listen(&invocation, updates, &listener));
        Ok(invocation)
    };
    Ok((app.writer.run(admission, cost, get).await?, later))
}

impl Handle for GetInvocation {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Summary, Failure> {
        let (now, mut later) =
            follow(app, key(app, who, self.owner, self.id).await?, (self.wait_seconds > 0).then_some(Updates::All))
                .await?;
        let mut summary = shown(who, &now)?;
        let until_finished = async {
            while let Some(invocation) = later.recv().await {
                summary = who.summary(&invocation).unwrap_or_else(|| summary.clone());
            }
        };
        wait_for(app, who, wait_limit(self.wait_seconds), until_finished).await?;
        Ok(summary)
    }
}

impl Open for WatchInvocation {
    async fn open(self, app: &Arc<App>, who: &Principal) -> Result<Replies<Summary>, Failure> {
        let (now, mut later) = follow(app, key(app, who, self.owner, self.id).await?, Some(Updates::All)).await?;
        let (mut last, who) = (shown(who, &now)?, who.clone());
        let changes = async_stream::try_stream! {
            yield last.clone();
            while !last.state.is_finished() {
                let invocation = later.recv().await.ok_or_else(|| unavailable("the server reloaded its state; watch again"))?;
                let next = shown(&who, &invocation)?;
                if next != last {
                    last = next;
                    yield last.clone();
                }
            }
        };
        Ok(changes.boxed())
    }
}

impl Handle for ListInvocations {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<InvocationPage, Failure> {
        let mut page = InvocationPage { items: Vec::new(), next: None, last_event: *app.journal.borrow() };
        let Some(owner) = who.listing_of(self.owner) else { return Ok(page) };
        let places = [(Place::Unfinished, false), (Place::Finished, true)].into_iter();
        let places =
            places.filter(|(_, finished)| self.state.is_none_or(|state: State| state.is_finished() == *finished));
        let mut prefixes: Vec<String> = places
            .map(|(place, _)| {
                format!("{}{}", place.prefix(), owner.as_ref().map_or_default(|owner| format!("{owner} ")))
            })
            .collect();
        if let Some(after) = &self.after {
            let resumed = prefixes.iter().position(|prefix| after.starts_with(prefix) && after.len() < 512);
            prefixes.drain(..resumed.ok_or_else(|| Invalid::field("after", "give the `next` of the page before"))?);
        }
        let (limit, who, mut after) = (self.limit.unwrap_or(100).clamp(1, 1000) as usize, who.clone(), self.after);
        app.read(&who.token.owner.clone(), move |archive| {
            let mut looked_at = 0;
            for prefix in prefixes {
                loop {
                    let records = archive.page::<Invocation>(&prefix, after.take().as_deref(), 256)?;
                    for (key, invocation) in records {
                        let summary = who
                            .summary(&invocation)
                            .filter(|found| self.state.is_none_or(|state| state == found.state));
                        let is_shown = summary.is_some();
                        page.items.extend(summary.map(|found| Summary { output: None, late_result: None, ..found }));
                        looked_at += 1;
                        // A cursor names an invocation, so a caller's is only ever one of its own.
                        if page.items.len() >= limit || (looked_at >= LOOKED_AT && (is_shown || !who.is_confined())) {
                            return Ok(InvocationPage { next: Some(key), ..page });
                        }
                        after = Some(key);
                    }
                    if after.is_none() {
                        break;
                    }
                }
            }
            Ok(page)
        })
        .await
    }
}

impl Handle for Cancel {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Summary, Failure> {
        let (key, canceller) = (key(app, who, self.owner, self.id).await?, who.clone());
        let cancel = move |core: &mut Core| match canceller.owns(core.scheduler.get(&key)?.context()) {
            true => core.scheduler.cancel(&key, &canceller.token.actor()),
            false => Err(no_such_invocation(&key)),
        };
        shown(who, app.writer.call(&who.token.owner, cancel).await?.as_ref())
    }
}

async fn answer(
    app: &App,
    who: &Principal,
    key: Key,
    approve: bool,
    comment: Option<String>,
) -> Result<Summary, Failure> {
    let comment = short("comment", comment)?;
    let (invocation, _) = follow(app, key.clone(), None).await?;
    let mut base = None;
    if approve && invocation.state == State::AwaitingApproval && invocation.grounds.basis == Basis::Service {
        // The answer counts only if the writer then finds that this token may give these approvals.
        let approvals = [invocation.approved_roles(), invocation.decision.approver_roles()].concat();
        base = Some(base_verdict(app, None, Phase::Invocation, invocation.context(), &approvals).await);
    }
    let token = &who.token;
    let answer = Answer {
        approve,
        comment,
        token: token.id.clone(),
        actor: token.actor(),
        subject: token.context.subject.clone(),
        name: token.name.as_ref().map(ToString::to_string),
        roles: who.approver_roles(),
        base,
    };
    shown(who, app.writer.call(&token.owner, move |core| core.scheduler.answer(&key, answer)).await?.as_ref())
}

impl Handle for Approve {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Summary, Failure> {
        answer(app, who, key(app, who, self.owner, self.id).await?, true, self.comment).await
    }
}

impl Handle for Reject {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Summary, Failure> {
        answer(app, who, key(app, who, self.owner, self.id).await?, false, self.comment).await
    }
}

impl Handle for Why {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Story, Failure> {
        let key = key(app, who, self.owner, self.id).await?;
        let missing = no_such_invocation(&key);
        let story = match app.refusals.story(&key) {
            Some(story) => story,
            None => app.writer.call(&who.token.owner, move |core| core.scheduler.story(&key)).await?,
        };
        who.story(story).ok_or(missing)
    }
}
