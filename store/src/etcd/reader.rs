//! Reads that never see part of a staged commit.

use std::sync::{Arc, Mutex, PoisonError};

use etcd_client::{GetOptions, GetResponse, Txn, TxnOp, TxnOpResponse, TxnResponse};

use super::link::{Link, Runtime, SLOW, kv, revision};
use super::plan::MAX_OPERATIONS;
use crate::batch::is_storable;
use crate::{Entry, MAX_KEY_BYTES, PAGE_BYTES, Read, StoreError};

/// etcd limits a range by count and not by bytes, so a scan starts small and grows with what it finds.
const FIRST_PAGE: usize = 128;
const LARGEST_PAGE: usize = 4096;
/// Seals count against a range's limit.
const ROOM_FOR_SEALS: usize = 8;

/// The latest revision that holds whole commits only. It includes every commit that has been acknowledged.
pub async fn whole_revision(link: &Link) -> Result<i64, StoreError> {
    let pending = link.get(&link.layout.pending, None).await?;
    Ok(published_at(&pending).unwrap_or(revision(pending.header())?))
}

/// Publishing changes no record, so its revision shows the data as it was before the commit.
fn published_at(pending: &GetResponse) -> Option<i64> {
    pending.kvs().first().map(|pending| pending.create_revision())
}

#[derive(Clone)]
pub struct Reader {
    runtime: Arc<Runtime>,
    link: Arc<Link>,
    /// `None` reads the latest.
    at: Option<Arc<i64>>,
    /// The key on which the last page ended, and how many entries to ask for after it.
    next_page: Arc<Mutex<(String, usize)>>,
}

impl Reader {
    pub fn latest(runtime: Arc<Runtime>, link: Arc<Link>) -> Self {
        Self { runtime, link, at: None, next_page: Arc::new(Mutex::new((String::new(), FIRST_PAGE))) }
    }

    pub fn pinned(&self) -> Result<Self, StoreError> {
        let at = Arc::new(self.revision()?);
        let mut pins = self.link.pins.lock().unwrap_or_else(PoisonError::into_inner);
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&at));
        Ok(Self { at: Some(at), ..Self::latest(self.runtime.clone(), self.link.clone()) })
    }

    pub fn revision(&self) -> Result<i64, StoreError> {
        self.at.as_deref().map_or_else(|| self.runtime.block_on(whole_revision(&self.link)), |at| Ok(*at))
    }

    /// Runs `read` again if it wanted the latest, and a compaction overtook the revision that it chose.
    fn run<T>(&self, read: impl Fn() -> Result<T, StoreError>) -> Result<T, StoreError> {
        match read() {
            Err(StoreError::SnapshotExpired) if self.at.is_none() => read(),
            answer => answer,
        }
    }

    /// One round trip for up to 127 keys, unless a staged commit is being applied.
    async fn get_together(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let mut at = self.at.as_deref().copied();
        let mut values = Vec::with_capacity(keys.len());
        while let Some(chunk) = keys[values.len()..].chunks(MAX_OPERATIONS).next() {
            let options = at.map(|at| GetOptions::new().with_revision(at));
            let ask = || {
                let records = chunk.iter().map(|key| TxnOp::get(key.clone(), options.clone()));
                Txn::new().and_then(records.chain([TxnOp::get(&*self.link.layout.pending, None)]).collect::<Vec<_>>())
            };
            let answer = self.link.retry(SLOW, |client| async move { kv(&client).txn(ask()).await }).await?;
            let mut found = ranges(&answer);
            let published = found.pop().as_ref().and_then(published_at);
            if found.len() != chunk.len() {
                return Err(StoreError::Unavailable("etcd left reads unanswered".to_owned()));
            }
            if at.is_some() || published.is_none() {
                values.extend(found.into_iter().map(value));
            }
            at = at.or(published).or(Some(revision(answer.header())?));
        }
        Ok(values)
    }

    /// Past its quota etcd refuses every transaction, even one that only reads.
    fn get_singly(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let options = GetOptions::new().with_revision(self.revision()?);
        keys.iter().map(|key| self.runtime.block_on(self.link.get(key, Some(options.clone()))).map(value)).collect()
    }

    /// Up to `count` entries from `start`; none only at the end.
    async fn range(&self, mut start: Vec<u8>, options: GetOptions, mut count: usize) -> Result<Vec<Entry>, StoreError> {
        loop {
            let (from, options) = (&start, &options.clone().with_limit((count + ROOM_FOR_SEALS) as i64));
            let ask = |client| async move {
                match kv(&client).get(from.clone(), Some(options.clone())).await {
                    Err(etcd_client::Error::GRpcStatus(status)) if status.message().contains("too large") => Ok(None),
                    answer => answer.map(Some),
                }
            };
            let Some(mut answer) = self.link.retry(SLOW, ask).await? else {
                if count <= FIRST_PAGE {
                    return Err(StoreError::corrupt(String::from_utf8_lossy(&start), "the records here are too large"));
                }
                count = FIRST_PAGE;
                continue;
            };
            let mut page = Vec::new();
            for (key, value) in answer.take_kvs().into_iter().map(|found| found.into_key_value()) {
                page.extend(self.link.layout.key_of(&key).map(|key| (key.to_owned(), value)));
                start = key;
            }
            if !page.is_empty() || !answer.more() {
                page.truncate(count);
                return Ok(page);
            }
            start.push(0);
        }
    }
}

impl Read for Reader {
    fn get_many(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        // No record has the empty key, so it stands in for any that cannot be stored.
        let stored = |key: &String| self.link.layout.record(if is_storable(key) { key } else { "" });
        let keys: Vec<_> = keys.iter().map(stored).collect();
        self.run(|| match self.runtime.block_on(self.get_together(&keys)) {
            Err(StoreError::Full(_)) => self.get_singly(&keys),
            answer => answer,
        })
    }

    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<Entry>, StoreError> {
        let layout = &self.link.layout;
        let just_after = |key: &str| layout.record(key.bytes().take(MAX_KEY_BYTES).chain([0]).collect::<Vec<_>>());
        let (start, end) = (layout.record(prefix).max(after.map_or_default(just_after)), layout.end_of(prefix));
        if limit == 0 || prefix.len() > MAX_KEY_BYTES || start >= end {
            return Ok(Vec::new());
        }
        let next_page = || self.next_page.lock().unwrap_or_else(PoisonError::into_inner);
        let (last_key, suggested) = next_page().clone();
        let count = limit.min(if after == Some(&last_key) { suggested } else { FIRST_PAGE });
        let mut page = self.run(|| {
            let options = GetOptions::new().with_range(end.clone()).with_revision(self.revision()?);
            self.runtime.block_on(self.range(start.clone(), options, count))
        })?;
        let mut bytes = 0;
        page.retain(|(key, value)| {
            let has_room = bytes < PAGE_BYTES;
            bytes += if has_room { key.len() + value.len() } else { 0 };
            has_room
        });
        if let Some((last, _)) = page.last() {
            let would_fit = PAGE_BYTES * page.len() / bytes.max(1);
            *next_page() = (last.clone(), would_fit.clamp(1, LARGEST_PAGE.min(count * 8)));
        }
        Ok(page)
    }
}

fn ranges(answer: &TxnResponse) -> Vec<GetResponse> {
    let range = |response| if let TxnOpResponse::Get(range) = response { Some(range) } else { None };
    answer.op_responses().into_iter().filter_map(range).collect()
}

fn value(mut answer: GetResponse) -> Option<Vec<u8>> {
    answer.take_kvs().pop().map(|found| found.into_key_value().1)
}
