//! The store as the scheduler sees it: what is committed, under what is about to be. It keeps the journal, counts
//! each org's bytes, and remembers when each record may go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use usher_targets::Owner;

use crate::archive::{counter, decode};
use crate::invocation::after;
use crate::{Archive, Detail, Event, EventKind, Record, StorageError, journal_key};

/// The key of the counters.
pub const HEAD: &str = "head";
pub(crate) const USAGE: &str = "usage/";
/// Keep a journal or expiry record far below any store's limit.
const ITEMS_PER_RECORD: usize = 256;
const JOURNAL_RECORD_BYTES: u64 = 256 << 10;
const SWEPT_AT_ONCE: usize = 4096;
/// Small, as a sweep reads one page past the last record that is due.
const EXPIRY_PAGE: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head {
    pub(crate) last_event: u64,
    pub(crate) last_serial: u64,
    /// The store came from a backup, and what was unfinished in it has not been closed yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) restored: bool,
}

/// Rewrites the [`HEAD`] record of a backup, so that the first start closes its unfinished work instead of running it.
pub fn mark_restored(head: &[u8]) -> Result<Vec<u8>, StorageError> {
    serde_json::to_vec(&Head { restored: true, ..decode(HEAD, head)? })
        .map_err(|error| StorageError::damaged(HEAD, error))
}

/// How long a record is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shelf {
    Invocations,
    Audit,
    /// Looked at daily, as each policy's state has its own expiry.
    PolicyState,
}

impl Shelf {
    pub(crate) const ALL: [Self; 3] = [Self::Invocations, Self::Audit, Self::PolicyState];

    fn prefix(self) -> &'static str {
        ["expiry/done/", "expiry/audit/", "expiry/state/"][self as usize]
    }
}

/// A key to delete, and the bytes to give back to an org when it is.
pub(crate) type Shelved = (String, Owner, u64);

#[derive(Debug, Default)]
struct ShelfState {
    new: Vec<Shelved>,
    /// Scans start here, past the tombstones of earlier sweeps.
    swept_to: Option<String>,
    oldest: Option<Timestamp>,
}

pub(crate) struct Ledger {
    archive: Arc<dyn Archive>,
    pub(crate) head: Head,
    writes: BTreeMap<String, Option<Vec<u8>>>,
    events: Vec<Event>,
    shelves: [ShelfState; 3],
    usage: HashMap<Owner, u64>,
    total_usage: u64,
    changed_usage: BTreeSet<Owner>,
    /// A record that could not be written spoils the whole batch.
    fault: Option<StorageError>,
}

impl Ledger {
    pub(crate) fn open(archive: Arc<dyn Archive>) -> Result<Self, StorageError> {
        let (mut usage, mut total_usage) = (HashMap::default(), 0);
        archive.for_each(USAGE, |key, json| {
            let owner = key[USAGE.len()..].parse().map_err(|invalid| StorageError::damaged(key, invalid))?;
            let used = counter(key, decode(key, json)?)?;
            usage.insert(owner, used);
            total_usage = counter(key, total_usage + used)?;
            Ok(())
        })?;
        let head: Head = archive.read(HEAD)?.unwrap_or_default();
        counter(HEAD, head.last_event.max(head.last_serial))?;
        Ok(Self {
            head,
            total_usage,
            archive,
            usage,
            writes: BTreeMap::new(),
            events: Vec::new(),
            shelves: Default::default(),
            changed_usage: BTreeSet::new(),
            fault: None,
        })
    }

    pub(crate) fn archive(&self) -> &dyn Archive {
        self.archive.as_ref()
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StorageError> {
        match self.writes.get(key) {
            Some(pending) => pending.as_ref().map(|json| decode(key, json)).transpose(),
            None => self.archive.read(key),
        }
    }

    /// Gives the size of the record.
    pub(crate) fn write(&mut self, record: Result<Record, serde_json::Error>) -> u64 {
        let record =
            record.map_err(|error| self.fault = Some(StorageError(format!("a record cannot be stored: {error}"))));
        let Ok((key, value)) = record else { return 0 };
        let size = value.as_ref().map_or(0, |value| key.len() + value.len());
        self.writes.insert(key, value);
        size as u64
    }

    /// Makes the batch fail, for a command that has gone too far to refuse.
    pub(crate) fn spoil(&mut self, error: StorageError) {
        self.fault = Some(error);
    }

    pub(crate) fn put(&mut self, key: String, value: &impl Serialize) -> u64 {
        let mut json = Vec::with_capacity(2048);
        self.write(serde_json::to_writer(&mut json, value).map(|()| (key, Some(json))))
    }

    pub(crate) fn delete(&mut self, key: String) {
        self.writes.insert(key, None);
    }

    /// Writes a record that counts against `owner` until its time on `shelf` is up.
    pub(crate) fn shelve(&mut self, shelf: Shelf, owner: &Owner, key: String, value: &impl Serialize) {
        let size = self.put(key.clone(), value);
        self.hold_on(shelf, (key, owner.clone(), size));
    }

    pub(crate) fn hold_on(&mut self, shelf: Shelf, entry: Shelved) {
        self.charge(&entry.1, entry.2.cast_signed());
        self.shelves[shelf as usize].new.push(entry);
    }

    pub(crate) fn charge(&mut self, owner: &Owner, bytes: i64) {
        let used = self.usage.entry(owner.clone()).or_default();
        *used = used.saturating_add_signed(bytes);
        self.total_usage = self.total_usage.saturating_add_signed(bytes);
        self.changed_usage.insert(owner.clone());
    }

    /// Bytes of history and documents.
    pub(crate) fn usage(&self, owner: &Owner) -> u64 {
        self.usage.get(owner).copied().unwrap_or_default()
    }

    pub(crate) fn total_usage(&self) -> u64 {
        self.total_usage
    }

    pub(crate) fn record(&mut self, time: Timestamp, kind: EventKind, owner: &Owner, subject: String, data: Detail) {
        self.head.last_event += 1;
        self.events.push(Event { sequence: self.head.last_event, time, kind, owner: owner.clone(), subject, data });
    }

    /// Takes off `shelf` some of the entries that have been there for `retention`, and gives their bytes back.
    pub(crate) fn sweep(
        &mut self,
        shelf: Shelf,
        retention: SignedDuration,
        now: Timestamp,
    ) -> Result<Vec<Shelved>, StorageError> {
        let state = &self.shelves[shelf as usize];
        if state.oldest.is_some_and(|oldest| after(oldest, retention) > now) {
            return Ok(Vec::new());
        }
        let (mut due, mut oldest, mut page) = (Vec::new(), now, Vec::new().into_iter());
        let (mut swept, from) = (Vec::new(), state.swept_to.clone());
        loop {
            if page.len() == 0 {
                let last = swept.last().or(from.as_ref()).map(String::as_str);
                page = self.archive.page::<(Timestamp, Vec<Shelved>)>(shelf.prefix(), last, EXPIRY_PAGE)?.into_iter();
            }
            let Some((key, (shelved_at, entries))) = page.next() else { break };
            if after(shelved_at, retention) > now || due.len() >= SWEPT_AT_ONCE {
                oldest = shelved_at;
                break;
            }
            entries.iter().try_for_each(|(.., bytes)| counter(&key, *bytes).map(drop))?;
            due.extend(entries);
            swept.push(key);
        }
        self.shelves[shelf as usize].swept_to = swept.last().cloned().or(from);
        swept.into_iter().for_each(|key| self.delete(key));
        self.shelves[shelf as usize].oldest = Some(oldest);
        due.iter().for_each(|(_, owner, bytes)| self.charge(owner, -bytes.cast_signed()));
        Ok(due)
    }

    /// Writes `events` as one record, or in halves if that would be too large.
    fn write_journal(&mut self, events: &[Event]) {
        let key = journal_key(events.last().map_or(0, |event| event.sequence));
        let size = self.put(key.clone(), &events);
        if size > JOURNAL_RECORD_BYTES && events.len() > 1 {
            // The last half has the same key, and takes the place of the whole.
            return events.chunks(events.len().div_ceil(2)).for_each(|half| self.write_journal(half));
        }
        for run in events.chunk_by(|a, b| a.owner == b.owner) {
            self.hold_on(
                Shelf::Audit,
                (key.clone(), run[0].owner.clone(), size * run.len() as u64 / events.len() as u64),
            );
        }
    }

    /// Everything written since the last call.
    pub(crate) fn take(&mut self, now: Timestamp) -> Result<Vec<Record>, StorageError> {
        std::mem::take(&mut self.events).chunks(ITEMS_PER_RECORD).for_each(|events| self.write_journal(events));
        for shelf in Shelf::ALL {
            for entries in std::mem::take(&mut self.shelves[shelf as usize].new).chunks(ITEMS_PER_RECORD) {
                // Keyed by serial and not by time, so that the order survives a clock that steps back.
                self.head.last_serial += 1;
                self.put(format!("{}{:020}", shelf.prefix(), self.head.last_serial), &(now, entries));
            }
        }
        for owner in std::mem::take(&mut self.changed_usage) {
            let key = format!("{USAGE}{owner}");
            match self.usage(&owner) {
                0 => {
                    self.usage.remove(&owner);
                    self.delete(key);
                }
                used => drop(self.put(key, &used)),
            }
        }
        if !self.writes.is_empty() {
            self.put(HEAD.to_owned(), &self.head.clone());
        }
        self.fault.take().map_or_else(|| Ok(std::mem::take(&mut self.writes).into_iter().collect()), Err)
    }
}
