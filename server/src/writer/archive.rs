use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use usher_routing::Failure;
use usher_scheduler::{Archive, Record, StorageError};
use usher_store::{Read, StoreError};

/// How a commit went, once it is over.
pub(super) type Settled = Arc<OnceLock<Result<(), Failure>>>;

/// The store as the scheduler reads it, which must show every batch that the scheduler has handed over.
pub(crate) struct StoreArchive {
    store: Arc<dyn Read>,
    /// Answers that were fetched ahead for the batch in hand. Each is used once.
    fetched: Mutex<HashMap<String, Option<Vec<u8>>>>,
    in_flight: Mutex<Option<InFlight>>,
}

/// A commit that is being made on another thread. A read that it could change waits for it.
struct InFlight {
    /// Hashes will do: a false match only waits.
    keys: HashSet<u64>,
    settled: Settled,
}

impl InFlight {
    fn may_write(&self, key: &str) -> bool {
        self.keys.contains(&self.keys.hasher().hash_one(key))
    }
}

fn storage(error: StoreError) -> StorageError {
    StorageError(error.to_string())
}

impl StoreArchive {
    pub(crate) fn new(store: Arc<dyn Read>) -> Self {
        Self { store, fetched: Mutex::default(), in_flight: Mutex::default() }
    }

    /// Notes that `writes` are on their way to the store. They have arrived once what this gives is set.
    pub(super) fn expect(&self, writes: &[Record]) -> Settled {
        let (mut keys, settled) = (HashSet::default(), Settled::default());
        let hasher = keys.hasher().clone();
        keys.extend(writes.iter().map(|(key, _)| hasher.hash_one(key.as_str())));
        *self.in_flight.lock() = Some(InFlight { keys, settled: settled.clone() });
        settled
    }

    /// Waits for the commit in flight, if there is one, and says how it went.
    pub(super) fn settle(&self) -> Result<(), Failure> {
        let in_flight = self.in_flight.lock().take();
        in_flight.map_or(Ok(()), |commit| commit.settled.wait().clone())
    }

    fn wait_if(&self, matters: impl FnOnce(&InFlight) -> bool) {
        let settled =
            self.in_flight.lock().as_ref().filter(|commit| matters(commit)).map(|commit| commit.settled.clone());
        settled.as_deref().map(OnceLock::wait);
    }

    /// Fetches `keys` in one trip, and forgets what was fetched before. A failure shows when a key is asked for.
    pub(super) fn fetch_ahead(&self, keys: Vec<String>) {
        self.wait_if(|commit| keys.iter().any(|key| commit.may_write(key)));
        let values = if keys.is_empty() { Vec::new() } else { self.store.get_many(&keys).unwrap_or_default() };
        let mut fetched = self.fetched.lock();
        fetched.clear();
        fetched.extend(keys.into_iter().zip(values));
    }
}

impl Archive for StoreArchive {
    /// Policies read their state through here on the async threads, which must be told of the wait.
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let fetched = self.fetched.lock().remove(key);
        let read = || {
            self.wait_if(|commit| commit.may_write(key));
            self.store.get(key).map_err(storage)
        };
        fetched.map_or_else(|| tokio::task::block_in_place(read), Ok)
    }

    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StorageError> {
        self.wait_if(|_| true);
        self.store.scan(prefix, after, limit).map_err(storage)
    }
}

#[cfg(test)]
mod tests {
    use usher_store::{Embedded, Store, Write};

    use super::*;

    #[test]
    fn every_sort_of_read_sees_a_commit_that_is_still_in_flight() {
        let reads: [fn(&StoreArchive) -> bool; 3] = [
            |archive| archive.get("key").unwrap().is_some(),
            |archive| !archive.scan("k", None, 1).unwrap().is_empty(),
            |archive| {
                archive.fetch_ahead(vec!["key".into()]);
                archive.get("key").unwrap().is_some()
            },
        ];
        for read in reads {
            let folder = tempfile::tempdir().unwrap();
            let store = Arc::new(Embedded::open(folder.path()).unwrap());
            let archive = StoreArchive::new(store.clone());
            let settled = archive.expect(&[("key".into(), None)]);
            assert_eq!(archive.get("another key"), Ok(None));
            std::thread::scope(|threads| {
                let reader = threads.spawn(|| read(&archive));
                std::thread::sleep(std::time::Duration::from_millis(50));
                store.commit(vec![Write::Put("key".into(), vec![1])]).unwrap();
                settled.set(Ok(())).unwrap();
                assert!(reader.join().unwrap());
            });
        }
    }
}
