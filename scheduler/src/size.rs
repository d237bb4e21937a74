//! Bounds on the parts of a record, so that the whole stays under etcd's 1.5 MiB. One record past that would fail
//! the commit for everybody. An input and an output take 1 MiB, and `usage` and `attributes` 128 KiB.

use std::io;

use serde::Serialize;
use usher_policy::{Stance, StanceKind, Verdict};

pub(crate) const PLACEMENT_BYTES: usize = 32 << 10;
pub(crate) const DOCUMENT_BYTES: usize = 1 << 20;
const VERDICT_BYTES: usize = 96 << 10;
const STANCES_BYTES: usize = 48 << 10;

struct Counter(usize);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The size of `value` as JSON.
pub fn json_len(value: &impl Serialize) -> usize {
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

/// The verdict, or a denial if it is too large to keep.
pub(crate) fn storable(verdict: Verdict) -> Verdict {
    let size = json_len(&(&verdict.decision, &verdict.sources, &verdict.reasons, &verdict.attached, &verdict.budgets));
    if size <= VERDICT_BYTES || verdict.hidden {
        return verdict;
    }
    Verdict::failed(format!("the decision has {size} bytes and the limit is {VERDICT_BYTES}; shorten its lists"))
}

/// As many of `stances` as fit beside `held` bytes of earlier ones. The strictest are the last to go.
pub(crate) fn storable_stances(stances: &[Stance], held: usize) -> Vec<Stance> {
    let (mut stances, mut room) = (stances.to_vec(), STANCES_BYTES.saturating_sub(held));
    if json_len(&stances) > room {
        stances
            .sort_by_key(|stance| (stance.stance < StanceKind::RequireApproval, stance.stance == StanceKind::Abstain));
        stances.retain(|stance| room.checked_sub(json_len(stance) + 1).inspect(|left| room = *left).is_some());
    }
    stances
}
