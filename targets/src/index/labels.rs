//! Runners by label.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::Mask;
use super::posting::{Edit, Posting, edit_keyed};
use crate::{LabelKey, LabelValue, Labels, Operator, Term};

#[derive(Debug, Clone, Default)]
pub(crate) struct LabelIndex(HashMap<LabelKey, Values>);

/// The runners that have one key.
#[derive(Debug, Clone, Default)]
pub(crate) struct Values {
    pub(crate) any: Posting,
    pub(crate) by_value: HashMap<LabelValue, Posting>,
    numeric: Posting,
    /// `bits[n]` holds the runners whose number has bit `n` set, so a comparison costs a pass for each bit
    /// however many different numbers there are.
    bits: Vec<Posting>,
}

impl LabelIndex {
    pub(crate) fn get(&self, key: &LabelKey) -> Option<&Values> {
        self.0.get(key)
    }

    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = &LabelKey> {
        self.0.keys()
    }

    pub(crate) fn edit(&mut self, labels: &Labels, edit: Edit, members: &Posting) {
        for (key, value) in labels.iter() {
            let values = self.0.entry(key.clone()).or_default();
            values.any.edit(edit, members);
            edit_keyed(&mut values.by_value, value, edit, members);
            if let Some(number) = value.as_number() {
                values.numeric.edit(edit, members);
                values.bits.resize_with(values.bits.len().max(width(number)), Posting::default);
                let set_bits = values.bits.iter_mut().enumerate().filter(|(bit, _)| number >> bit & 1 == 1);
                set_bits.for_each(|(_, posting)| posting.edit(edit, members));
            }
            if values.any.is_empty() {
                self.0.remove(key);
            }
        }
    }
}

fn width(number: u64) -> usize {
    number.bit_width() as usize
}

impl Values {
    fn with<'a>(&'a self, values: &'a [LabelValue]) -> impl Iterator<Item = &'a Posting> {
        values.iter().filter_map(|value| self.by_value.get(value))
    }

    /// From the lowest bit up, `mask` holds the runners whose bits so far are at least those of `least`.
    fn at_least<M: Mask>(&self, like: &M, least: u64) -> M {
        let mut mask = like.blank();
        if width(least) <= self.bits.len() {
            mask.add(&self.numeric);
            for (bit, posting) in self.bits.iter().enumerate().skip(least.trailing_zeros() as usize) {
                if least >> bit & 1 == 1 { mask.keep(posting) } else { mask.add(posting) }
            }
        }
        mask
    }

    fn within<M: Mask>(&self, like: &M, range: &RangeInclusive<u64>) -> M {
        let mut mask = self.at_least(like, *range.start());
        if let Some(above) = range.end().checked_add(1) {
            mask.discard_mask(&self.at_least(like, above));
        }
        mask
    }
}

/// Keeps the runners that match `term`. A runner has a key in either layer, or the same value in both.
pub(crate) fn narrow<M: Mask>(layers: [&LabelIndex; 2], mask: &mut M, term: &Term) {
    let layers = layers.into_iter().filter_map(|layer| layer.get(&term.key));
    if let Some(wanted) = term.operator.wanted() {
        mask.keep_any(layers.flat_map(|values| values.with(wanted)));
    } else if let Some(range) = term.operator.range() {
        let mut any = mask.blank();
        layers.for_each(|values| any.add_mask(&values.within(mask, &range)));
        mask.keep_mask(&any);
    } else if term.operator == Operator::Exists {
        mask.keep_any(layers.map(|values| &values.any));
    } else if term.operator == Operator::Absent {
        layers.for_each(|values| mask.discard(&values.any));
    } else {
        layers.flat_map(|values| values.with(term.operator.unwanted())).for_each(|posting| mask.discard(posting));
    }
}

impl crate::Selector {
    /// Whether one set of labels matches every term, by the same code that narrows a fleet.
    pub fn matches(&self, labels: &Labels) -> bool {
        let (mut index, mut one) = (LabelIndex::default(), super::One::new(0));
        index.edit(labels, Edit::Add, &Posting::of(0));
        self.terms().iter().for_each(|term| narrow([&index, &index], &mut one, term));
        one.is_in()
    }
}
