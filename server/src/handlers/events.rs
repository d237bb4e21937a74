use std::sync::Arc;

use futures_util::StreamExt;
use usher_proto::calls::{CloudEvent, EventPage, ListEvents, WatchEvents};
use usher_routing::{Code, Failure};
use usher_scheduler::{Archive, Event, EventKind, JOURNAL, StorageError, decode, journal_key};
use usher_targets::Owner;

use super::{Handle, Open, Replies, wait_for, wait_limit};
use crate::access::Principal;
use crate::app::App;

/// Each record holds the events of one commit, or up to 256 of them.
const RECORDS_A_PAGE: usize = 64;
/// A page ends with the record that takes it past this.
const EVENTS_A_PAGE: usize = 1000;

fn events_after(archive: &dyn Archive, from: u64) -> Result<Vec<Event>, StorageError> {
    let mut events = Vec::new();
    for (key, json) in archive.scan(JOURNAL, Some(&journal_key(from)), RECORDS_A_PAGE)? {
        if events.len() < EVENTS_A_PAGE {
            events.extend(decode::<Vec<Event>>(&key, &json)?);
        }
    }
    Ok(events)
}

async fn read(app: &App, who: &Principal, owner: &Option<Owner>, after: Option<u64>) -> Result<EventPage, Failure> {
    let (last, from) = (*app.journal.borrow(), after.unwrap_or_default());
    let events = app.read(&who.token.owner, move |archive| Ok(events_after(archive, from)?)).await?;
    // The store has a commit a moment before `journal` does. A cursor from that moment would look like a gap.
    let is_wanted = |event: &Event| event.sequence > from && event.sequence <= last;
    let events: Vec<Event> = events.into_iter().filter(is_wanted).collect();
    let next = events.first().map_or(last + 1, |event| event.sequence);
    if after.is_some_and(|after| after > 0 && next.checked_sub(1) != Some(after) && (after < last || events.is_empty()))
    {
        let why = if from > last {
            "is past the end of this store's journal"
        } else {
            "is older than the journal's retention"
        };
        return Err(Failure::new(
            Code::Conflict,
            format!("the cursor {from} {why}, so there would be a gap; read again without one"),
        ));
    }
    let cursor = events.last().map_or(last.max(from), |event| event.sequence);
    let listing = who.listing_of(owner.clone());
    let is_shown = |event: &Event| {
        let is_about_tokens = matches!(event.kind, EventKind::TokenCreated | EventKind::TokenRevoked);
        listing.as_ref().is_some_and(|owner| owner.as_ref().is_none_or(|owner| *owner == event.owner))
            && event.data.document.as_ref().is_none_or(|id| who.may_read(id.kind).is_ok())
            && (!is_about_tokens || who.has(&[]))
    };
    Ok(EventPage {
        events: events.into_iter().filter(is_shown).map(CloudEvent::from).collect(),
        cursor,
        more: cursor < last,
    })
}

/// Resolves once the journal goes on after `cursor`.
async fn news(app: &App, cursor: u64) {
    drop(app.journal.subscribe().wait_for(|last| *last > cursor).await);
}

impl Handle for ListEvents {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<EventPage, Failure> {
        let mut page = read(app, who, &self.owner, self.after).await?;
        let more = async {
            while page.events.is_empty() {
                news(app, page.cursor).await;
                page = read(app, who, &self.owner, Some(page.cursor)).await?;
            }
            Ok::<_, Failure>(())
        };
        wait_for(app, who, wait_limit(self.wait_seconds), more).await?.transpose()?;
        Ok(page)
    }
}

impl Open for WatchEvents {
    async fn open(self, app: &Arc<App>, who: &Principal) -> Result<Replies<CloudEvent>, Failure> {
        let mut page = read(app, who, &self.owner, self.after).await?;
        let (app, who) = (app.clone(), who.clone());
        let events = async_stream::try_stream! {
            loop {
                for event in page.events {
                    yield event;
                }
                news(&app, page.cursor).await;
                page = read(&app, &who, &self.owner, Some(page.cursor)).await?;
            }
        };
        Ok(events.boxed())
    }
}
