//! A set of runner slots that is a bit set when common and a list when rare.

use std::hash::Hash;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::mask::count;

/// A list becomes a bit set once it holds one slot in this many, so a bit set costs at most 32 bytes a member and
/// a label that is unique to each runner stays linear in memory. The way back is at a quarter of that density.
const DENSE_FROM: usize = 256;
const LIST_ALWAYS: usize = 4;

#[derive(Debug, Clone)]
pub(crate) enum Posting {
    /// Sorted.
    Sparse(SmallVec<u32, LIST_ALWAYS>),
    Dense(Box<Dense>),
}

pub(crate) static NOBODY: &Posting = &Posting::Sparse(SmallVec::new());

#[derive(Debug, Clone)]
pub(crate) struct Dense {
    pub(crate) bits: FixedBitSet,
    members: usize,
}

/// Whether members are being filed under a fact or taken out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edit {
    Add,
    Remove,
}

impl Default for Posting {
    fn default() -> Self {
        Self::Sparse(SmallVec::new())
    }
}

impl Posting {
    pub(crate) fn of(slot: u32) -> Self {
        Self::Sparse([slot].into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Sparse(slots) if slots.is_empty())
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Sparse(slots) => slots.len(),
            Self::Dense(dense) => dense.members,
        }
    }

    pub(crate) fn contains(&self, slot: u32) -> bool {
        match self {
            Self::Sparse(slots) => slots.binary_search(&slot).is_ok(),
            Self::Dense(dense) => dense.bits.contains(slot as usize),
        }
    }

    /// Adds or removes all of `members`. A whole target costs a pass over words, not over runners.
    pub(crate) fn edit(&mut self, edit: Edit, members: &Posting) {
        match members {
            Self::Sparse(slots) => slots.iter().for_each(|&slot| self.edit_one(edit, slot)),
            Self::Dense(other) => {
                let mut bits = std::mem::take(self).into_bits();
                match edit {
                    Edit::Add => bits.union_with(&other.bits),
                    Edit::Remove => bits.difference_with(&other.bits),
                }
                *self = Self::Dense(Box::new(Dense { members: count(&bits), bits }));
                self.settle();
            }
        }
    }

    pub(crate) fn edit_one(&mut self, edit: Edit, slot: u32) {
        match self {
            Self::Sparse(slots) => match (edit, slots.binary_search(&slot)) {
                (Edit::Add, Err(index)) => slots.insert(index, slot),
                (Edit::Remove, Ok(index)) => drop(slots.remove(index)),
                _ => return,
            },
            Self::Dense(dense) => match (edit, dense.bits.contains(slot as usize)) {
                (Edit::Add, false) => {
                    dense.bits.grow_and_insert(slot as usize);
                    dense.members += 1;
                }
                (Edit::Remove, true) => {
                    dense.bits.remove(slot as usize);
                    dense.members -= 1;
                }
                _ => return,
            },
        }
        self.settle();
    }

    pub(crate) fn to_bits(&self) -> FixedBitSet {
        match self {
            // The highest first, so that the set grows once.
            Self::Sparse(slots) => slots.iter().rev().map(|&slot| slot as usize).collect(),
            Self::Dense(dense) => dense.bits.clone(),
        }
    }

    fn into_bits(self) -> FixedBitSet {
        match self {
            Self::Sparse(_) => self.to_bits(),
            Self::Dense(dense) => dense.bits,
        }
    }

    #[inline]
    fn settle(&mut self) {
        match self {
            Self::Sparse(slots) => {
                let (members, span) = (slots.len(), slots.last().map_or(0, |&last| last as usize));
                if members > LIST_ALWAYS && members * DENSE_FROM > span {
                    *self = Self::Dense(Box::new(Dense { bits: std::mem::take(self).into_bits(), members }));
                }
            }
            Self::Dense(dense) => {
                if dense.members * DENSE_FROM * 4 <= dense.bits.len() {
                    *self = Self::Sparse(dense.bits.ones().map(|slot| slot as u32).collect());
                }
            }
        }
    }
}

/// Edits the posting under `key`, and keeps no empty ones.
pub(crate) fn edit_keyed<K: Hash + Eq + Clone>(map: &mut HashMap<K, Posting>, key: &K, edit: Edit, members: &Posting) {
    let posting = map.entry(key.clone()).or_default();
    posting.edit(edit, members);
    if posting.is_empty() {
        map.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::index::Mask;

    #[test]
    fn a_posting_keeps_its_members_as_it_turns_from_a_list_to_a_bit_set_and_back() {
        let (mut posting, mut members, mut forms) = (Posting::default(), BTreeSet::new(), Vec::new());
        let slots = (0..150).map(|number| number * 7919 % 20_000);
        let everybody: FixedBitSet = (0..20_000).collect();
        for (edit, slot) in [Edit::Add, Edit::Remove].into_iter().flat_map(|e| slots.clone().map(move |s| (e, s))) {
            posting.edit_one(edit, slot as u32);
            assert!(if edit == Edit::Add { members.insert(slot) } else { members.remove(&slot) });
            forms.push(matches!(posting, Posting::Dense(_)));

            let (mut kept, mut rest, mut added) = (everybody.clone(), everybody.clone(), FixedBitSet::new());
            kept.keep(&posting);
            rest.discard(&posting);
            rest.toggle_range(..);
            added.add(&posting);
            for bits in [kept, rest, added, posting.to_bits()] {
                assert_eq!(bits.ones().collect::<BTreeSet<_>>(), members);
            }
            assert_eq!((posting.len(), posting.contains(slot as u32)), (members.len(), edit == Edit::Add));
        }
        forms.dedup();
        assert_eq!(forms, [false, true, false]);
    }
}
