//! The keys under the configured prefix.
//!
//! | key | holds |
//! | --- | --- |
//! | `format` | the format version |
//! | `leader` | the leader's URL, on its lease; every write compares this key's revision |
//! | `data/KEY` | a record |
//! | `data/SECTION/\xff` | the section's seal, rewritten by every transaction that writes in the section |
//! | `stage/N` | one transaction of a large commit, waiting to be applied |
//! | `pending` | present from the publishing of a large commit until all of it is applied |
//!
//! A section is the keys that share their first segment. Its seal is inside a follower's watch, so it arrives in order
//! with the records: its value says whether a commit is complete, and its revision how far a fresh copy must have got.

/// UTF-8 never holds this byte, so it sorts after every key that it is appended to the prefix of.
const AFTER_TEXT: u8 = 0xff;

/// The seal's value when the commit has no more writes for the section.
pub const WHOLE: &[u8] = b"whole";
pub const PARTIAL: &[u8] = b"partial";

pub struct Layout {
    pub format: String,
    pub leader: String,
    pub pending: String,
    pub stage: String,
    data: String,
}

impl Layout {
    pub fn new(prefix: &str) -> Self {
        let key = |name| format!("{}/{name}", prefix.trim_suffix('/'));
        Self {
            format: key("format"),
            leader: key("leader"),
            pending: key("pending"),
            stage: key("stage/"),
            data: key("data/"),
        }
    }

    pub fn record(&self, key: impl AsRef<[u8]>) -> Vec<u8> {
        [self.data.as_bytes(), key.as_ref()].concat()
    }

    /// The exclusive end of the records under `prefix`. For a section, it is also the key of its seal.
    pub fn end_of(&self, prefix: &str) -> Vec<u8> {
        [self.data.as_bytes(), prefix.as_bytes(), &[AFTER_TEXT]].concat()
    }

    /// The record's own key, or `None` for a seal.
    pub fn key_of<'a>(&self, stored: &'a [u8]) -> Option<&'a str> {
        std::str::from_utf8(stored).ok()?.strip_prefix(&self.data)
    }

    pub fn staged(&self, index: usize) -> Vec<u8> {
        format!("{}{index:010}", self.stage).into_bytes()
    }
}

/// `key` up to and including its first `/`.
pub fn section(key: &str) -> Option<&str> {
    key.get(..=key.find('/')?)
}
