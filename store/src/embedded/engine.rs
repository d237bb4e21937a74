//! One opening of fjall, and how it is tuned.

use std::ops::Bound;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fjall::compaction::Leveled;
use fjall::config::{BlockSizePolicy, CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable, Snapshot};

use super::headroom::Headroom;
use crate::batch::is_storable;
use crate::{Entry, MAX_KEY_BYTES, PAGE_BYTES, Write};

const CACHE_BYTES: u64 = 8 << 20;
const MEMTABLE_BYTES: u64 = 8 << 20;
const TABLE_BYTES: u64 = 16 << 20;
const JOURNAL_BYTES_A_WRITE: usize = 24;

pub struct Engine {
    records: Keyspace,
    database: Database,
    /// Held for the whole of a commit.
    headroom: Mutex<Headroom>,
}

impl Engine {
    pub fn open(path: &Path) -> fjall::Result<Self> {
        // With one worker a flush waits behind a compaction; with two, the flusher spins while the other compacts.
        let database = Database::builder(path).cache_size(CACHE_BYTES).worker_threads(3).open()?;
        let records = database.keyspace("records", || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)))
                .data_block_size_policy(BlockSizePolicy::all(16 << 10))
                .data_block_compression_policy(CompressionPolicy::new([CompressionType::None, CompressionType::Lz4]))
                // Below the top level, filters and indexes go through the cache in small parts, so that memory does
                // not grow with the number of records.
                .filter_block_pinning_policy(PinningPolicy::new([true, false]))
                .index_block_pinning_policy(PinningPolicy::new([true, false]))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        })?;
        Ok(Self { records, database, headroom: Headroom::new(path).into() })
    }

    /// Only safe between commits: a flush that ends during one advances the engine's visible sequence number past the
    /// half-applied batch.
    pub fn snapshot(&self) -> Snapshot {
        self.database.snapshot()
    }

    pub fn commit(&self, writes: Vec<Write>) -> fjall::Result<()> {
        // The engine's own back-pressure, at four memtables, would wait forever for a flush that has failed.
        while self.records.sealed_memtable_count() >= 2 {
            self.database.persist(PersistMode::Buffer)?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut headroom = self.headroom.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = writes.iter().map(|write| write.bytes() + JOURNAL_BYTES_A_WRITE).sum();
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for write in writes {
            match write {
                Write::Put(key, value) => batch.insert(&self.records, key, value),
                Write::Delete(key) => batch.remove(&self.records, key),
            }
        }
        batch.commit().map(|()| headroom.renew(bytes))
    }

    pub fn get_many(&self, at: &Snapshot, keys: &[String]) -> fjall::Result<Vec<Option<Vec<u8>>>> {
        let get = |key: &String| if is_storable(key) { at.get(&self.records, key) } else { Ok(None) };
        keys.iter().map(|key| Ok(get(key)?.map(|value| value.to_vec()))).collect()
    }

    pub fn scan(&self, at: &Snapshot, prefix: &str, after: Option<&str>, limit: usize) -> fjall::Result<Vec<Entry>> {
        // The engine panics on very long bounds. No stored key sorts between a long one and its first bytes.
        let clip = |bound: &str| bound.bytes().take(MAX_KEY_BYTES + 1).collect::<Vec<u8>>();
        let start = match after.filter(|after| *after >= prefix) {
            Some(after) if !after.starts_with(prefix) => return Ok(Vec::new()),
            Some(after) if !after.is_empty() => Bound::Excluded(clip(after)),
            _ if prefix.is_empty() => Bound::Unbounded,
            _ => Bound::Included(clip(prefix)),
        };
        // UTF-8 never holds this byte.
        let end = Bound::Excluded([clip(prefix), vec![0xff]].concat());
        let (mut page, mut bytes) = (Vec::new(), 0);
        for item in at.range(&self.records, (start, end)).take(limit) {
            let (key, value) = item.into_inner()?;
            bytes += key.len() + value.len();
            page.push((String::from_utf8_lossy(&key).into_owned(), value.to_vec()));
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// Tables and memtables. The journal is left out: it is bounded, and its file is mostly a hole.
    pub fn used_bytes(&self) -> u64 {
        self.records.disk_space() + self.database.write_buffer_size()
    }
}
