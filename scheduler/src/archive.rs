//! What has been committed, as the scheduler reads it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;
use usher_routing::{Code, Failure};

const PAGE: usize = 4096;

/// A key, and its new value or `None` to delete it.
pub type Record = (String, Option<Vec<u8>>);

/// The store could not be read, or holds something that cannot be understood.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StorageError(pub String);

impl StorageError {
    pub fn damaged(key: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("the stored record {key:?} is damaged ({cause}); restore a backup into an empty store"))
    }
}

impl From<StorageError> for Failure {
    fn from(error: StorageError) -> Self {
        Self::new(Code::Unavailable, error.0)
    }
}

/// What has been committed. Finished invocations and policies' state live only here.
pub trait Archive: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StorageError>;

    /// Up to `limit` entries under `prefix` that sort after the key `after`. Only an empty page means the end.
    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StorageError>;
}

/// A stored record, read as a `T`.
pub fn decode<T: DeserializeOwned>(key: &str, json: &[u8]) -> Result<T, StorageError> {
    // The cause is left out: it may quote an input.
    serde_json::from_slice(json).map_err(|error| StorageError::damaged(key, format_args!("at byte {}", error.column())))
}

/// The largest whole number that JSON carries exactly.
pub(crate) const LAST_NUMBER: u64 = 1 << 53;

/// Refuses a stored count that nothing could have reached, so that counting on from it cannot overflow.
pub(crate) fn counter(key: &str, count: u64) -> Result<u64, StorageError> {
    if count <= 2 * LAST_NUMBER { Ok(count) } else { Err(StorageError::damaged(key, "a count is out of range")) }
}

impl dyn Archive + '_ {
    /// Visits every entry under `prefix`, in order.
    pub fn for_each(
        &self,
        prefix: &str,
        mut visit: impl FnMut(&str, &[u8]) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let mut page = self.scan(prefix, None, PAGE)?;
        while let Some((last, _)) = page.last() {
            page.iter().try_for_each(|(key, value)| visit(key, value))?;
            page = self.scan(prefix, Some(last), PAGE)?;
        }
        Ok(())
    }

    /// One record, read as a `T`.
    pub fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StorageError> {
        self.get(key)?.map(|json| decode(key, &json)).transpose()
    }

    /// One page of records, each read as a `T`.
    pub fn page<T: DeserializeOwned>(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, T)>, StorageError> {
        self.scan(prefix, after, limit)?
            .into_iter()
            .map(|(key, json)| decode(&key, &json).map(|value| (key, value)))
            .collect()
    }
}

/// An archive in memory, for simulations and for embedding the scheduler where nothing need last.
#[derive(Debug, Default)]
pub struct MemoryArchive(Mutex<BTreeMap<String, Vec<u8>>>);

impl MemoryArchive {
    pub fn commit(&self, writes: Vec<Record>) {
        let mut records = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (key, value) in writes {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
    }
}

impl Archive for MemoryArchive {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned())
    }

    fn scan(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StorageError> {
        let records = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let from = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        let page = records.range::<str, _>((from, Bound::Unbounded)).take_while(|(key, _)| key.starts_with(prefix));
        Ok(page.take(limit).map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}
