use std::sync::Arc;

use usher_input::{Invalid, Located, Source};
use usher_proto::calls::{Apply, Delete, DocumentPage, Drain, Held, ListDocuments, Resume, Revoke};
use usher_registry::{Document, DocumentId, Documents, HoldKind, Kind, Machine};
use usher_routing::Failure;
use usher_scheduler::{Applied, json_len};
use usher_targets::Owner;

use super::{Handle, short};
use crate::access::Principal;
use crate::app::App;
use crate::capacity::UNCOUNTED_BYTES;
use crate::writer::Core;

/// How many documents one page looks at, so that a rare selector cannot hold the registry's lock for long.
const LOOKED_AT: usize = 10_000;
const PAGE_BYTES: usize = 1 << 20;

pub(super) fn in_file(located: Located) -> Failure {
    Failure { message: located.to_string(), ..located.invalid.into() }
}

/// Small files are parsed where they are; handing a thread over costs more than they do.
pub(super) fn parsing<T>(sources: &[Source], parse: impl FnOnce() -> T) -> T {
    if is_large(sources) { tokio::task::block_in_place(parse) } else { parse() }
}

fn is_large(sources: &[Source]) -> bool {
    sources.iter().map(|source| source.text().len()).sum::<usize>() > UNCOUNTED_BYTES
}

impl Handle for Apply {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Applied, Failure> {
        let sources: Vec<Source> = self.files.into_iter().map(|file| Source::new(&file.name, file.text)).collect();
        let _turn = if is_large(&sources) { app.capacity.large_jobs.take(&who.token.owner).await } else { None };
        let mut read = parsing(&sources, || Documents::read(&sources)).map_err(in_file)?;
        let documents = std::mem::take(&mut read.documents);
        if documents.is_empty() {
            return Err(Invalid::new("there are no documents to apply").into());
        }
        for id in documents.iter().map(Document::id) {
            who.may_write(id.kind)?;
            who.check_reach(&id.owner.owner())?;
        }
        let by = who.token.actor();
        let apply = move |core: &mut Core| Ok(core.scheduler.apply(&documents, self.dry_run, self.if_revision, &by));
        app.writer.call(&who.token.owner, apply).await?.map_err(|not_applied| match not_applied {
            usher_scheduler::NotApplied::Invalid(refused) => in_file(parsing(&sources, || read.locate(refused))),
            usher_scheduler::NotApplied::Other(failure) => failure,
        })
    }
}

impl Handle for Delete {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Applied, Failure> {
        self.ids.iter().try_for_each(|id| who.may_write(id.kind).and(who.find_owner(id)))?;
        let by = who.token.actor();
        app.writer
            .call(&who.token.owner, move |core| core.scheduler.delete(&self.ids, self.force, self.dry_run, &by))
            .await
    }
}

fn cursor_after(id: &DocumentId) -> String {
    format!("{} {}", id.owner, id.name)
}

/// Ends a page with the document that takes it past its size.
fn cut_to_size(mut page: DocumentPage) -> DocumentPage {
    let mut bytes = 0;
    let last = page.items.iter().position(|item| {
        bytes += json_len(item);
        bytes >= PAGE_BYTES
    });
    if let Some(last) = last.filter(|last| last + 1 < page.items.len()) {
        page.items.truncate(last + 1);
        page.next = page.items.last().map(|item| cursor_after(&item.id));
    }
    page
}

impl Handle for ListDocuments {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<DocumentPage, Failure> {
        let (reader, asker) = (app.clone(), who.clone());
        app.read(&who.token.owner, move |_| page(&self, &reader, &asker)).await
    }
}

fn page(list: &ListDocuments, app: &App, who: &Principal) -> Result<DocumentPage, Failure> {
    who.may_read(list.kind)?;
    let bad_cursor = || Invalid::field("after", "give the `next` of the page before");
    let cursor = |text: &str| {
        let (owner, name) = text.split_once(' ')?;
        Some(DocumentId { kind: list.kind, owner: owner.parse().ok()?, name: name.into() })
    };
    let after = list.after.as_deref().map(|text| cursor(text).ok_or_else(bad_cursor)).transpose()?;
    let last_event = *app.journal.borrow();
    let registry = app.registry();
    let mut page = DocumentPage { items: Vec::new(), next: None, revision: registry.revision(), last_event };
    // The shared machines are every org's to see, as its diagnoses show them anyway.
    let is_shared =
        matches!(list.kind, Kind::Target | Kind::Runner) && list.owner.as_ref().is_some_and(Owner::is_system);
    let Some(owner) = (if is_shared { Some(list.owner.clone()) } else { who.listing_of(list.owner.clone()) }) else {
        return Ok(page);
    };

    let runner = list.name.as_deref().filter(|_| list.kind == Kind::Runner);
    let pool = runner.and_then(|name| name.strip_suffix("/*"));
    let ids: Box<dyn Iterator<Item = DocumentId>> = match runner {
        Some(_) if pool.is_some() => Box::new(registry.runner_ids(owner.as_ref(), pool, after.as_ref())),
        Some(name) => Box::new(registry.runners_named(owner.as_ref(), name).into_iter()),
        _ => registry.ids(list.kind, owner.as_ref(), after.as_ref()),
    };
    let limit = list.limit.unwrap_or(500).clamp(1, 5000) as usize;
    // Who asks for a screenful asks often, and holds the lock for less each time.
    let most = (20 * limit).clamp(LOOKED_AT / 10, LOOKED_AT);
    let is_paged = runner.is_none() || pool.is_some();
    for (looked_at, id) in ids.enumerate() {
        let is_named = runner.is_some() || list.name.as_ref().is_none_or(|name| id.name == name);
        if is_named && registry.selects(&list.selector, &id) {
            page.items.extend(registry.listed(&id, list.with_status));
        }
        if is_paged && (page.items.len() >= limit || looked_at >= most) {
            page.next = Some(cursor_after(&id));
            break;
        }
    }
    drop(registry);
    Ok(if is_paged { cut_to_size(page) } else { page })
}

pub(super) fn machine(id: &DocumentId) -> Result<Machine, Invalid> {
    Machine::of(id).ok_or_else(|| Invalid::field("id", "name a Target by its slug, or a Runner as TARGET/NAME"))
}

async fn hold(
    app: &App,
    who: &Principal,
    id: DocumentId,
    kind: Option<HoldKind>,
    reason: Option<String>,
) -> Result<Held, Failure> {
    let machine = machine(&id)?;
    who.find_owner(&id)?;
    let (reason, by) = (short("reason", reason)?, who.token.actor());
    let hold = move |core: &mut Core| {
        let changed = core.scheduler.hold(&machine, kind, &by, reason)?;
        let status = match core.scheduler.registry().listed(&id, true).map(|listed| listed.document) {
            Some(Document::Target(target)) => target.status.as_str(),
            Some(Document::Runner(runner)) if kind != Some(HoldKind::Revoked) => runner.state.as_str(),
            _ if kind == Some(HoldKind::Revoked) => "revoked",
            _ => "not connected",
        };
        Ok(Held { slots_in_use: core.scheduler.slots_in_use(&machine), id, changed, status: status.into() })
    };
    app.writer.call(&who.token.owner, hold).await
}

impl Handle for Drain {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Held, Failure> {
        hold(app, who, self.id, Some(HoldKind::Drained), self.reason).await
    }
}

impl Handle for Resume {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Held, Failure> {
        hold(app, who, self.id, None, self.reason).await
    }
}

impl Handle for Revoke {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Held, Failure> {
        hold(app, who, self.id, Some(HoldKind::Revoked), self.reason).await
    }
}
