//! The part of a fleet that one org can see, and sets of its runners.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::index::{HASH_PLANES, Mask, Shard, count, for_each_one};
use crate::{Filter, LabelKey, Member, Name, Slug, Target};

/// Up to about this many tied runners are ranked one by one; more are first halved on the index.
const RANKED: usize = 128;

/// Runners of one [`View`]: the org's own, then the shared ones. It means nothing once the fleet has changed.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct RunnerSet([FixedBitSet; 2]);

impl Clone for RunnerSet {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    fn clone_from(&mut self, source: &Self) {
        self.combine(source, FixedBitSet::clone_from);
    }
}

impl RunnerSet {
    pub fn len(&self) -> usize {
        self.0.iter().map(count).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(FixedBitSet::is_clear)
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours.is_disjoint(theirs))
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours.is_subset(theirs))
    }

    pub fn contains(&self, member: &Member<'_>) -> bool {
        self.0[usize::from(member.target.owner.is_system())].contains(member.slot as usize)
    }

    pub fn intersect(&mut self, other: &Self) {
        self.combine(other, FixedBitSet::intersect_with);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, FixedBitSet::difference_with);
    }

    /// Adds the runners of `other` that are not in the set, and removes those that are.
    pub fn toggle(&mut self, other: &Self) {
        self.combine(other, FixedBitSet::symmetric_difference_with);
    }

    pub fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.intersect(other);
        both
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(&mut FixedBitSet, &FixedBitSet)) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| operation(ours, theirs));
    }
}

/// A kind of word that a fleet has.
#[derive(Debug, Clone, Copy)]
pub enum Vocabulary<'a> {
    Slugs,
    Queues,
    LabelKeys,
    LabelValues(&'a LabelKey),
}

/// What one org can see of a fleet. No other org's runner can be reached through it.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    shards: [Option<&'a Shard>; 2],
}

impl<'a> View<'a> {
    pub(crate) fn new(own: Option<&'a Shard>, shared: Option<&'a Shard>) -> Self {
        Self { shards: [own, shared] }
    }

    fn edit(&self, set: &mut RunnerSet, edit: impl Fn(&Shard, &mut FixedBitSet)) {
        for (shard, bits) in self.shards.iter().zip(&mut set.0) {
            shard.filter(|_| !bits.is_empty()).inspect(|shard| edit(shard, bits));
        }
    }

    /// Every runner that the org can see.
    pub fn registered(&self) -> RunnerSet {
        let mut set = RunnerSet(self.shards.map(|shard| shard.map_or_default(Shard::everybody)));
        if let [Some(own), Some(shared)] = self.shards {
            let (few, many) = if own.slugs().len() < shared.slugs().len() { (own, shared) } else { (shared, own) };
            let hidden = few.slugs().filter(|slug| many.target(slug).is_some()).filter_map(|slug| shared.members(slug));
            hidden.for_each(|members| set.0[1].discard(members));
        }
        set
    }

    /// The runners on the target of `member`, which the org can see.
    pub fn neighbours(&self, member: &Member<'_>) -> RunnerSet {
        let mut set = RunnerSet::default();
        set.0[usize::from(member.target.owner.is_system())] = member.shard.neighbours(member.slot);
        set
    }

    /// The runner that the org means by `slug` and `name`.
    pub fn runner(&self, slug: &Slug, name: &Name) -> Option<Member<'a>> {
        self.shards.iter().flatten().find(|shard| shard.target(slug).is_some())?.runner(slug, name)
    }

    /// Whether `member` is in [`Self::registered`].
    pub fn sees(&self, member: &Member<'_>) -> bool {
        self.target(&member.target.slug).is_some_and(|target| target.owner == member.target.owner)
    }

    /// Keeps the runners of `set` that pass `filter`.
    pub fn narrow(&self, set: &mut RunnerSet, filter: &Filter) {
        self.edit(set, |shard, bits| shard.narrow(bits, filter));
    }

    /// The runners of `set` that pass `filter`.
    pub fn passing(&self, set: &RunnerSet, filter: &Filter) -> RunnerSet {
        let mut set = set.clone();
        self.narrow(&mut set, filter);
        set
    }

    /// The target that the org means by `slug`.
    pub fn target(&self, slug: &Slug) -> Option<&'a Arc<Target>> {
        self.shards.iter().flatten().find_map(|shard| shard.target(slug))
    }

    /// The org's own targets, then the shared ones that it can see, each in order.
    pub fn targets(&self) -> impl Iterator<Item = &'a Arc<Target>> + use<'a> {
        let view = *self;
        let is_seen =
            move |target: &&Arc<Target>| view.target(&target.slug).is_some_and(|seen| Arc::ptr_eq(seen, target));
        self.shards.into_iter().flatten().flat_map(Shard::targets).filter(is_seen)
    }

    /// The runners of `set`, in an order that depends on how they were registered.
    pub fn members<'s>(&self, set: &'s RunnerSet) -> impl Iterator<Item = Member<'a>> + use<'a, 's> {
        let sides = self.shards.into_iter().zip(&set.0).filter_map(|(shard, bits)| Some((shard?, bits)));
        sides.flat_map(|(shard, bits)| bits.ones().filter_map(move |slot| shard.member(slot)))
    }

    /// Visits each runner's hash and its place, which is its slot and then one bit for its shard.
    #[inline]
    fn for_each_hash(&self, set: &RunnerSet, mut visit: impl FnMut(u64, u64)) {
        for (side, bits) in set.0.iter().enumerate() {
            if let Some(shard) = self.shards[side] {
                for_each_one(bits, |slot| visit(shard.hash(slot), (slot << 1 | side) as u64));
            }
        }
    }

    fn member_at(&self, place: u64) -> Option<Member<'a>> {
        self.shards[(place & 1) as usize]?.member((place >> 1) as usize)
    }

    /// Keeps the runners of `set` whose hash has `bit` at `plane`, unless fewer than `least` have. Gives the count.
    fn halve(&self, set: &mut RunnerSet, plane: usize, bit: bool, least: usize) -> Option<usize> {
        let mut half = set.clone();
        self.edit(&mut half, |shard, bits| match bit {
            true => bits.keep(&shard.own.hash_planes[plane]),
            false => bits.discard(&shard.own.hash_planes[plane]),
        });
        Some(half.len()).filter(|&len| len >= least).inspect(|_| *set = half)
    }

    /// One runner of `set`, by rendezvous hashing: it depends only on `key` and on who is in the set, keys spread
    /// evenly, and a runner that comes or goes moves few other keys.
    ///
    /// A large set is first halved on hash bits that the key chooses. The key also chooses where halving stops, so
    /// that no set size is a cliff at which many keys move together.
    pub fn pick(&self, mut set: RunnerSet, key: &str) -> Option<Member<'a>> {
        let (mut len, set) = (set.len(), &mut set);
        let seed = xxh3_64(key.as_bytes());
        let enough = RANKED + (seed % RANKED as u64) as usize;
        for round in 0..2 * HASH_PLANES as u64 {
            if len <= enough {
                break;
            }
            let draw = mix(seed.wrapping_add(round));
            len = self.halve(set, (draw >> 1) as usize % HASH_PLANES, draw & 1 == 1, 1).unwrap_or(len);
        }
        // The score and the place in one number, so that keeping the best takes no branch.
        let mut best = None;
        self.for_each_hash(set, |hash, place| {
            best = best.max(Some(u128::from(mix(hash ^ seed)) << 64 | u128::from(place)))
        });
        self.member_at(best? as u64)
    }

    /// Up to `most` runners of `set` in order of identity; the same ones whatever the order of registration.
    pub fn sample(&self, mut set: RunnerSet, most: usize) -> Vec<Member<'a>> {
        let mut len = set.len();
        for plane in 0..HASH_PLANES {
            match (len > RANKED / 4).then(|| self.halve(&mut set, plane, false, most)).flatten() {
                Some(half) => len = half,
                None => break,
            }
        }
        let mut lowest = Vec::with_capacity(len);
        self.for_each_hash(&set, |hash, place| lowest.push((hash, place)));
        if lowest.len() > most {
            lowest.select_nth_unstable_by_key(most, |(hash, _)| *hash);
        }
        let mut members: Vec<_> = lowest.iter().take(most).filter_map(|(_, place)| self.member_at(*place)).collect();
        members.sort_unstable_by_key(|member| (&member.runner.owner, &member.runner.target, &member.runner.name));
        members
    }

    /// The words of one kind in the fleet, or `None` if there are more than `most`. A word may repeat, and may
    /// belong to a hidden shared target, so check it against the view before showing it.
    pub fn words(&self, vocabulary: Vocabulary<'_>, most: usize) -> Option<Vec<&'a str>> {
        let mut words = Vec::new();
        for shard in self.shards.into_iter().flatten() {
            let mut extend = |more: &mut dyn Iterator<Item = &'a str>| words.extend(more.take(most + 1));
            let labels = [&shard.own.labels, &shard.inherited.labels].into_iter();
            match vocabulary {
                Vocabulary::Slugs => extend(&mut shard.slugs().map(Slug::as_str)),
                Vocabulary::Queues => {
                    extend(
                        &mut shard.own.queues.keys().chain(shard.inherited.queues.keys()).map(|queue| queue.as_str()),
                    );
                }
                Vocabulary::LabelKeys => extend(&mut labels.flat_map(|layer| layer.keys()).map(LabelKey::as_str)),
                Vocabulary::LabelValues(key) => {
                    let values = labels.filter_map(|layer| layer.get(key)).flat_map(|values| values.by_value.keys());
                    extend(&mut values.map(|value| value.as_str()));
                }
            }
        }
        (words.len() <= most).then_some(words)
    }

    /// A test of whether a word is among the [`Self::words`], however many those are.
    pub fn dictionary<'v>(&self, vocabulary: Vocabulary<'v>) -> impl Fn(&str) -> bool + use<'a, 'v> {
        let shards = self.shards.into_iter().flatten();
        let layers = shards.clone().flat_map(|shard| [&shard.own.labels, &shard.inherited.labels]);
        let values: SmallVec<_, 4> = match vocabulary {
            Vocabulary::LabelValues(key) => layers.clone().filter_map(|layer| layer.get(key)).collect(),
            _ => SmallVec::new(),
        };
        move |word| match vocabulary {
            Vocabulary::Slugs => {
                word.parse().is_ok_and(|slug| shards.clone().any(|shard| shard.target(&slug).is_some()))
            }
            Vocabulary::Queues => shards
                .clone()
                .any(|shard| shard.own.queues.contains_key(word) || shard.inherited.queues.contains_key(word)),
            Vocabulary::LabelKeys => {
                word.parse().is_ok_and(|key| layers.clone().any(|layer| layer.get(&key).is_some()))
            }
            Vocabulary::LabelValues(_) => values.iter().any(|values| values.by_value.contains_key(word)),
        }
    }
}

/// The SplitMix64 finaliser: a bijection, so two runners never tie, that flips half the bits for any change.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
