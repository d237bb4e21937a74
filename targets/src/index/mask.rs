//! What a filter narrows: every runner of an owner, or just one. Both go through the same filter code.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::posting::{NOBODY, Posting};

pub(crate) trait Mask: Sized {
    /// A mask over the same runners, with none in it.
    fn blank(&self) -> Self;
    fn keep(&mut self, posting: &Posting);
    fn add(&mut self, posting: &Posting);
    fn discard(&mut self, posting: &Posting);
    fn keep_mask(&mut self, other: &Self);
    fn add_mask(&mut self, other: &Self);
    fn discard_mask(&mut self, other: &Self);

    /// Keeps the runners that are in any of `postings`.
    fn keep_any<'a>(&mut self, postings: impl IntoIterator<Item = &'a Posting>) {
        let mut postings = postings.into_iter().filter(|posting| !posting.is_empty());
        match (postings.next(), postings.next()) {
            (Some(first), Some(second)) => {
                let mut any = self.blank();
                [first, second].into_iter().chain(postings).for_each(|posting| any.add(posting));
                self.keep_mask(&any);
            }
            (only, _) => self.keep(only.unwrap_or(NOBODY)),
        }
    }
}

/// Sums whole words, which the compiler vectorises; `FixedBitSet::count_ones` masks each for a range.
pub(crate) fn count(bits: &FixedBitSet) -> usize {
    bits.as_slice().iter().map(|word| word.count_ones() as usize).sum()
}

/// Visits each set bit. A plain loop, because `FixedBitSet::ones` pays for being double-ended.
#[inline]
pub(crate) fn for_each_one(bits: &FixedBitSet, mut visit: impl FnMut(usize)) {
    for (index, &word) in bits.as_slice().iter().enumerate() {
        let mut rest = word;
        while rest != 0 {
            visit(index * usize::BITS as usize + rest.trailing_zeros() as usize);
            rest &= rest - 1;
        }
    }
}

impl Mask for FixedBitSet {
    fn blank(&self) -> Self {
        Self::with_capacity(self.len())
    }

    fn keep(&mut self, posting: &Posting) {
        match posting {
            Posting::Dense(dense) => self.intersect_with(&dense.bits),
            Posting::Sparse(slots) if slots.is_empty() => self.clear(),
            Posting::Sparse(slots) => {
                let kept: SmallVec<usize, 32> =
                    slots.iter().map(|&slot| slot as usize).filter(|&slot| self.contains(slot)).collect();
                self.clear();
                self.extend(kept);
            }
        }
    }

    fn add(&mut self, posting: &Posting) {
        match posting {
            Posting::Dense(dense) => self.union_with(&dense.bits),
            Posting::Sparse(slots) => self.extend(slots.iter().map(|&slot| slot as usize)),
        }
    }

    fn discard(&mut self, posting: &Posting) {
        match posting {
            Posting::Dense(dense) => self.difference_with(&dense.bits),
            Posting::Sparse(slots) => {
                let len = self.len();
                slots.iter().map(|&slot| slot as usize).filter(|&slot| slot < len).for_each(|slot| self.remove(slot));
            }
        }
    }

    fn keep_mask(&mut self, other: &Self) {
        self.intersect_with(other);
    }

    fn add_mask(&mut self, other: &Self) {
        self.union_with(other);
    }

    fn discard_mask(&mut self, other: &Self) {
        self.difference_with(other);
    }
}

/// A mask over one runner.
pub(crate) struct One {
    slot: u32,
    is_in: bool,
}

impl One {
    pub(crate) fn new(slot: u32) -> Self {
        Self { slot, is_in: true }
    }

    pub(crate) fn is_in(&self) -> bool {
        self.is_in
    }
}

impl Mask for One {
    fn blank(&self) -> Self {
        Self { slot: self.slot, is_in: false }
    }

    fn keep(&mut self, posting: &Posting) {
        self.is_in = self.is_in && posting.contains(self.slot);
    }

    fn add(&mut self, posting: &Posting) {
        self.is_in = self.is_in || posting.contains(self.slot);
    }

    fn discard(&mut self, posting: &Posting) {
        self.is_in = self.is_in && !posting.contains(self.slot);
    }

    fn keep_mask(&mut self, other: &Self) {
        self.is_in &= other.is_in;
    }

    fn add_mask(&mut self, other: &Self) {
        self.is_in |= other.is_in;
    }

    fn discard_mask(&mut self, other: &Self) {
        self.is_in &= !other.is_in;
    }
}
