//! The default store: fjall, in a folder.

mod engine;
mod folder;
mod headroom;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use fjall::Snapshot;

use self::engine::Engine;
use self::folder::Folder;
use crate::batch::{MAX_VALUE_BYTES, prepare};
use crate::{Entry, Read, Space, Store, StoreError, Write, backup};

/// A store in a folder that one process uses at a time. Reads never wait for a commit.
pub struct Embedded {
    shared: Arc<Shared>,
    /// Held for the whole of a commit or a recovery.
    needs_recovery: Mutex<bool>,
}

struct Shared {
    /// Empty after a reopening that failed.
    opening: RwLock<Option<Opening>>,
    folder: Folder,
}

struct Opening {
    /// Counts the reopenings, because a snapshot means nothing to a later one.
    number: u64,
    /// Taken after the last commit.
    latest: Mutex<Snapshot>,
    engine: Engine,
}

/// It keeps neither the engine nor the folder's lock alive.
struct View {
    shared: Weak<Shared>,
    opening: u64,
    at: Snapshot,
}

impl Embedded {
    /// Opens the store in `dir`, creating both if need be.
    pub fn open(dir: &Path) -> Result<Self, StoreError> {
        let folder = Folder::claim(dir)?;
        let opening = RwLock::new(Some(Opening::new(&folder)?));
        let store = Self { shared: Arc::new(Shared { opening, folder }), needs_recovery: Mutex::new(false) };
        backup::refuse_unfinished_restore(&store)?;
        Ok(store)
    }
}

impl Opening {
    fn new(folder: &Folder) -> Result<Self, StoreError> {
        static OPENINGS: AtomicU64 = AtomicU64::new(0);
        let engine = folder.open_engine()?;
        let number = OPENINGS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { number, latest: Mutex::new(engine.snapshot()), engine })
    }

    fn latest(&self) -> Snapshot {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Shared {
    fn with<T>(&self, action: impl FnOnce(&Opening) -> fjall::Result<T>) -> Result<T, StoreError> {
        let opening = self.opening.read().unwrap_or_else(PoisonError::into_inner);
        action(opening.as_ref().ok_or(StoreError::NeedsRecovery)?).map_err(|error| self.folder.explain(error))
    }
}

impl Read for Embedded {
    fn get_many(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.shared.with(|open| open.engine.get_many(&open.latest(), keys))
    }

    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<Entry>, StoreError> {
        self.shared.with(|open| open.engine.scan(&open.latest(), prefix, after, limit))
    }
}

impl Store for Embedded {
    fn commit(&self, batch: Vec<Write>) -> Result<(), StoreError> {
        let batch = prepare(batch, MAX_VALUE_BYTES)?;
        let mut needs_recovery = self.needs_recovery.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *needs_recovery, true) {
            return Err(StoreError::NeedsRecovery);
        }
        self.shared.with(|open| {
            open.engine.commit(batch)?;
            *open.latest.lock().unwrap_or_else(PoisonError::into_inner) = open.engine.snapshot();
            Ok(())
        })?;
        *needs_recovery = false;
        Ok(())
    }

    fn snapshot(&self) -> Result<Box<dyn Read>, StoreError> {
        let shared = Arc::downgrade(&self.shared);
        Ok(Box::new(self.shared.with(|open| Ok(View { shared, opening: open.number, at: open.latest() }))?))
    }

    fn recover(&self) -> Result<(), StoreError> {
        let mut needs_recovery = self.needs_recovery.lock().unwrap_or_else(PoisonError::into_inner);
        if *needs_recovery {
            // While the disk is full the old engine stays, because it can still serve reads.
            self.shared.folder.require_room()?;
            let mut opening = self.shared.opening.write().unwrap_or_else(PoisonError::into_inner);
            *opening = None;
            *opening = Some(Opening::new(&self.shared.folder)?);
            *needs_recovery = false;
        }
        Ok(())
    }

    fn space(&self) -> Result<Space, StoreError> {
        self.shared.with(|open| Ok(Space { used: open.engine.used_bytes(), quota: None }))
    }

    /// Any size is one synced write. This many keep the next waiting only briefly, and make the sync a small part.
    fn comfortable_batch(&self) -> usize {
        512
    }
}

impl View {
    fn with<T>(&self, read: impl FnOnce(&Engine) -> fjall::Result<T>) -> Result<T, StoreError> {
        let shared = self.shared.upgrade().ok_or(StoreError::SnapshotExpired)?;
        let found = shared.with(|open| (open.number == self.opening).then(|| read(&open.engine)).transpose())?;
        found.ok_or(StoreError::SnapshotExpired)
    }
}

impl Read for View {
    fn get_many(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.with(|engine| engine.get_many(&self.at, keys))
    }

    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<Entry>, StoreError> {
        self.with(|engine| engine.scan(&self.at, prefix, after, limit))
    }
}
