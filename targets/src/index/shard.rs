//! One owner's targets and runners. Each runner has a slot, which is its bit in every set.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::facts::{PoolFacts, RunnerFacts};
use super::posting::{Edit, NOBODY, Posting};
use super::{Filter, Mask, labels};
use crate::{Member, Name, Runner, Slug, Target};

#[derive(Debug, Clone, Default)]
pub(crate) struct Shard {
    pools: Vec<Option<Pool>>,
    pool_of: BTreeMap<Slug, usize>,
    free_pools: Vec<usize>,
    default: Option<Slug>,
    entries: Vec<Option<Entry>>,
    free_slots: Vec<u32>,
    is_org: bool,
    pub(crate) inherited: PoolFacts,
    pub(crate) own: RunnerFacts,
}

#[derive(Debug, Clone)]
struct Pool {
    target: Arc<Target>,
    slots: BTreeMap<Name, u32>,
    members: Posting,
    on_every_queue: Posting,
}

#[derive(Debug, Clone)]
struct Entry {
    runner: Arc<Runner>,
    /// Of the runner's identity: the same in every process, whatever the order of registration.
    hash: u64,
    pool: usize,
    busy: u32,
}

/// Takes a free place in `places`, or a new one.
fn claim<T>(places: &mut Vec<Option<T>>, free: Option<usize>) -> usize {
    free.unwrap_or_else(|| {
        places.push(None);
        places.len() - 1
    })
}

impl Shard {
    /// The one definition of every filter.
    pub(crate) fn narrow<M: Mask>(&self, mask: &mut M, filter: &Filter) {
        let (own, inherited) = (&self.own, &self.inherited);
        match filter {
            Filter::Available => [&own.ready, &inherited.active].into_iter().for_each(|fact| self.keep(mask, &[fact])),
            Filter::Ready => self.keep(mask, &[&own.ready]),
            Filter::MayReturn => self.keep(mask, &[&inherited.may_return]),
            Filter::Target(slug) => self.keep(mask, self.members(slug).as_slice()),
            Filter::Queue(queue) => {
                self.keep(mask, &[&own.queues, &inherited.queues].map(|queues| queues.get(queue).unwrap_or(NOBODY)))
            }
            Filter::Capability(capability) => {
                let mut postings = SmallVec::<&Posting, 8>::new();
                own.capabilities.visit_matches(capability.as_str(), |posting| postings.push(posting));
                self.keep(mask, &postings);
            }
            Filter::Environment(name) => {
                self.keep(mask, &[&own.any_environment, own.environments.get(name).unwrap_or(NOBODY)])
            }
            Filter::MinTrustTier(tier) => self.keep(mask, &[&own.tier_at_least[*tier as usize]]),
            Filter::Classification(level) => self.keep(mask, &[&inherited.ceiling_at_least[*level as usize]]),
            Filter::EnforcesEgress => self.keep(mask, &[&own.enforces_egress]),
            Filter::Kind(kind) => self.keep(mask, &[&own.kind[*kind as usize]]),
            Filter::CustomerPrivate => self.keep(mask, &[&own.private]),
            Filter::Label(term) => labels::narrow([&own.labels, &inherited.labels], mask, term),
            Filter::Pull => self.keep(mask, &[&own.pull]),
            Filter::FreeSlot => self.keep(mask, &[&own.free]),
            Filter::OwnTarget => self.keep(mask, self.is_org.then_some(&own.all).as_slice()),
            Filter::DefaultTarget => self.keep(mask, &[&inherited.default]),
        }
    }

    /// Keeps the runners in any of `postings`. A fact that every runner has, as most defaults are, costs no pass.
    #[inline]
    fn keep<M: Mask>(&self, mask: &mut M, postings: &[&Posting]) {
        if postings.iter().all(|posting| posting.len() < self.own.all.len()) {
            mask.keep_any(postings.iter().copied());
        }
    }

    /// The runners on the same target as the one in `slot`.
    pub(crate) fn neighbours(&self, slot: u32) -> FixedBitSet {
        let entry = self.entries.get(slot as usize).and_then(Option::as_ref);
        entry.and_then(|entry| self.pools[entry.pool].as_ref()).map_or_default(|pool| pool.members.to_bits())
    }

    pub(crate) fn everybody(&self) -> FixedBitSet {
        self.own.all.to_bits()
    }

    fn pool(&self, slug: &Slug) -> Option<&Pool> {
        self.pools.get(*self.pool_of.get(slug)?)?.as_ref()
    }

    pub(crate) fn members(&self, slug: &Slug) -> Option<&Posting> {
        self.pool(slug).map(|pool| &pool.members)
    }

    pub(crate) fn slugs(&self) -> impl ExactSizeIterator<Item = &Slug> {
        self.pool_of.keys()
    }

    pub(crate) fn target(&self, slug: &Slug) -> Option<&Arc<Target>> {
        self.pool(slug).map(|pool| &pool.target)
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.pool_of.values().filter_map(|&pool| Some(&self.pools[pool].as_ref()?.target))
    }

    pub(crate) fn default_target(&self) -> Option<&Slug> {
        self.default.as_ref()
    }

    #[inline]
    pub(crate) fn hash(&self, slot: usize) -> u64 {
        self.entries.get(slot).and_then(Option::as_ref).map_or(0, |entry| entry.hash)
    }

    pub(crate) fn member(&self, slot: usize) -> Option<Member<'_>> {
        let Entry { runner, pool, busy, .. } = self.entries.get(slot)?.as_ref()?;
        let target = &self.pools[*pool].as_ref()?.target;
        Some(Member { target, runner, busy: *busy, shard: self, slot: slot as u32 })
    }

    pub(crate) fn runner(&self, slug: &Slug, name: &Name) -> Option<Member<'_>> {
        self.member(*self.pool(slug)?.slots.get(name)? as usize)
    }

    pub(crate) fn runners<'a>(
        &'a self,
        slug: &Slug,
        from: Bound<&Name>,
    ) -> Option<impl Iterator<Item = Member<'a>> + use<'a>> {
        let slots = self.pool(slug)?.slots.range::<Name, _>((from, Bound::Unbounded));
        Some(slots.filter_map(|(_, &slot)| self.member(slot as usize)))
    }

    /// The target's runners that give one of its new keys another value, or name a queue that it is losing.
    pub(crate) fn at_odds_with(&self, target: &Target) -> FixedBitSet {
        let mut suspects = FixedBitSet::new();
        let Some(pool) = self.pool(&target.slug) else { return suspects };
        for (key, value) in target.labels.iter().filter(|(key, value)| pool.target.labels.get(key) != Some(value)) {
            if let Some(values) = self.own.labels.get(key) {
                let mut others = FixedBitSet::new();
                others.add(&values.any);
                values.by_value.get(value).into_iter().for_each(|same| others.discard(same));
                suspects.add_mask(&others);
            }
        }
        let lost = pool.target.queues.iter().filter(|queue| !target.queues.contains(queue));
        lost.filter_map(|queue| self.own.queues.get(queue)).for_each(|posting| suspects.add(posting));
        suspects.keep(&pool.members);
        suspects
    }

    pub(crate) fn put_target(&mut self, target: Arc<Target>) {
        self.is_org = !target.owner.is_system();
        self.default.take_if(|slug| *slug == target.slug);
        if target.is_default {
            self.default = Some(target.slug.clone());
        }
        let index =
            *self.pool_of.entry(target.slug.clone()).or_insert_with(|| claim(&mut self.pools, self.free_pools.pop()));
        match &mut self.pools[index] {
            Some(pool) => {
                self.inherited.file(&pool.target, Edit::Remove, &pool.members, &pool.on_every_queue);
                self.inherited.file(&target, Edit::Add, &pool.members, &pool.on_every_queue);
                pool.target = target;
            }
            vacant => {
                let (members, on_every_queue) = Default::default();
                *vacant = Some(Pool { target, slots: BTreeMap::new(), members, on_every_queue });
            }
        }
    }

    /// The target has no runners left.
    pub(crate) fn remove_target(&mut self, slug: &Slug) {
        self.default.take_if(|default| default == slug);
        if let Some(index) = self.pool_of.remove(slug) {
            self.pools[index] = None;
            self.free_pools.push(index);
        }
    }

    /// The runner's target exists.
    pub(crate) fn put_runner(&mut self, runner: Arc<Runner>) {
        self.remove_runner(&runner.target, &runner.name);
        let Some(&pool) = self.pool_of.get(&runner.target) else { return };
        let identity = [runner.owner.as_str(), runner.target.as_str(), runner.name.as_str()];
        let hash = identity.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed));
        let slot = claim(&mut self.entries, self.free_slots.pop().map(|slot| slot as usize));
        let entry = Entry { busy: runner.busy, runner, hash, pool };
        self.file(&entry, Edit::Add, slot as u32);
        self.entries[slot] = Some(entry);
    }

    pub(crate) fn remove_runner(&mut self, slug: &Slug, name: &Name) {
        let Some(slot) = self.runner(slug, name).map(|member| member.slot) else { return };
        if let Some(entry) = self.entries[slot as usize].take() {
            self.file(&entry, Edit::Remove, slot);
            self.free_slots.push(slot);
        }
    }

    fn file(&mut self, entry: &Entry, edit: Edit, slot: u32) {
        let Some(pool) = &mut self.pools[entry.pool] else { return };
        match edit {
            Edit::Add => pool.slots.insert(entry.runner.name.clone(), slot),
            Edit::Remove => pool.slots.remove(&entry.runner.name),
        };
        let members = Posting::of(slot);
        let on_every_queue = if entry.runner.queues.is_none() { members.clone() } else { Posting::default() };
        pool.members.edit(edit, &members);
        pool.on_every_queue.edit(edit, &on_every_queue);
        self.inherited.file(&pool.target, edit, &members, &on_every_queue);
        self.own.file(&entry.runner, entry.hash, edit, slot);
    }

    pub(crate) fn set_busy(&mut self, slug: &Slug, name: &Name, busy: u32) {
        let Some(slot) = self.runner(slug, name).map(|member| member.slot) else { return };
        if let Some(entry) = &mut self.entries[slot as usize] {
            entry.busy = busy;
            self.own.free.edit_one(if busy < entry.runner.slots { Edit::Add } else { Edit::Remove }, slot);
        }
    }
}
