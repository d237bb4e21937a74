//! The limits on the size of one document.

use crate::{Invalid, MAX_DOCUMENT_BYTES, MAX_VALUES};

/// How much of the document in hand has been read.
#[derive(Default)]
pub(crate) struct Extent {
    start: usize,
    values: usize,
}

impl Extent {
    /// Counts the value at `offset`. One at depth 0 begins a document.
    #[inline]
    pub(crate) fn enter(&mut self, offset: usize, depth: usize) -> Result<(), Invalid> {
        if depth == 0 {
            *self = Self { start: offset, values: 0 };
        }
        if offset.saturating_sub(self.start) > MAX_DOCUMENT_BYTES {
            return Err(self.past(MAX_DOCUMENT_BYTES >> 20, "MiB"));
        }
        self.add(1)
    }

    #[inline]
    pub(crate) fn add(&mut self, values: usize) -> Result<(), Invalid> {
        self.values += values;
        if self.values > MAX_VALUES { Err(self.past(MAX_VALUES, "values")) } else { Ok(()) }
    }

    #[cold]
    fn past(&self, limit: usize, unit: &str) -> Invalid {
        Invalid::new(format!("this document is larger than the limit of {limit} {unit}")).at(self.start)
    }
}
