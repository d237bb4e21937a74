//! Remembered routes in bounded space, and what of them is still to be stored.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use usher_routing::Constraints;
use usher_scheduler::Record;
use usher_targets::Owner;

use crate::route::Caller;
use crate::{Route, RouteName, RouteOutcome, Sighting};

/// Every stored route's key starts with this.
pub const ROUTES: &str = "routes/";

/// A call whose sample is larger is not remembered, so that a route fits one stored record.
const LARGEST_SAMPLE_BYTES: usize = 32 << 10;

/// How much a book holds, in bytes of samples as JSON. A usual route takes about 600.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub each_org: usize,
    pub in_all: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unsaved {
    Nothing,
    Counts,
    /// It is new, or has a new caller or outcome.
    News,
}

#[derive(Debug, Default)]
struct Shelf {
    routes: HashMap<Constraints, (Route, Unsaved)>,
    bytes: usize,
}

/// Routes by owner. One sort of book takes calls as they come, until it is full; another absorbs such books, forgets
/// to make room, and is stored.
#[derive(Debug)]
pub struct RouteBook {
    shelves: HashMap<Owner, Shelf>,
    bounds: Bounds,
    bytes: usize,
    forgotten: BTreeSet<String>,
}

fn key(constraints: &Constraints) -> String {
    format!("{ROUTES}{} {}", constraints.owner(), RouteName::of(constraints).id)
}

impl RouteBook {
    pub fn new(bounds: Bounds) -> Self {
        Self { shelves: HashMap::default(), bounds, bytes: 0, forgotten: BTreeSet::new() }
    }

    /// Counts one call. For a route and caller that are known, that is two lookups.
    pub fn note(&mut self, sighting: &Sighting<'_>) {
        let constraints = sighting.constraints;
        let shelf = self.shelves.get_mut(constraints.owner());
        let held = shelf.as_ref().map_or(0, |shelf| shelf.bytes);
        if let Some((route, _)) = shelf.and_then(|shelf| shelf.routes.get_mut(constraints))
            && let Some(caller) = route.stand_in(sighting.likeness(), sighting.decision.kind)
        {
            (caller.requests, caller.last_seen) = (caller.requests + 1, sighting.at);
            (route.last_seen, route.outcome) = (sighting.at, sighting.outcome());
            route.eliminated_by = sighting.eliminated_by.cloned();
            return;
        }
        // An org may take half of what the others leave, so there is always room for one more.
        if held < self.bounds.each_org.min(self.bounds.in_all.saturating_sub(self.bytes - held) / 2) {
            let caller = Caller::new(Arc::new(sighting.sample()), 1, sighting.at);
            if caller.bytes <= LARGEST_SAMPLE_BYTES {
                self.put(constraints.clone(), Route::new(sighting, caller), Unsaved::News);
            }
        }
    }

    fn put(&mut self, constraints: Constraints, route: Route, if_new: Unsaved) {
        let shelf = self.shelves.entry(constraints.owner().clone()).or_default();
        let growth = match shelf.routes.entry(constraints) {
            Entry::Vacant(place) => place.insert((route, if_new)).0.bytes(),
            Entry::Occupied(place) => {
                let (held, unsaved) = place.into_mut();
                let before = held.bytes();
                *unsaved = (*unsaved).max(if held.absorb(route) { Unsaved::News } else { Unsaved::Counts });
                held.bytes() - before
            }
        };
        shelf.bytes += growth;
        self.bytes += growth;
    }

    /// Takes in the routes of another book. Call [`Self::trim`] afterwards.
    pub fn absorb(&mut self, other: Self) {
        for (constraints, (route, _)) in other.shelves.into_values().flat_map(|shelf| shelf.routes) {
            self.put(constraints, route, Unsaved::News);
        }
    }

    /// Takes in a route that was read from the store, or with `is_stored` false from another replica.
    pub fn insert(&mut self, route: Route, is_stored: bool) {
        if let Some(constraints) = route.constraints() {
            self.put(constraints, route.revived(), if is_stored { Unsaved::Nothing } else { Unsaved::News });
        }
    }

    /// Forgets what was last seen before `horizon`, and then whatever is past the bounds.
    ///
    /// A full org loses its own routes: denied ones first, then those longest unused. When the whole book is full,
    /// only orgs that hold more than an equal share lose any. With room for 90, orgs that hold 10, 50 and 70 keep
    /// 10, 40 and 40.
    pub fn trim(&mut self, horizon: Timestamp) {
        for shelf in self.shelves.values_mut() {
            shelf.routes.retain(|constraints, (route, unsaved)| {
                if route.callers.iter().any(|caller| caller.last_seen < horizon) {
                    route.callers.retain(|caller| caller.last_seen >= horizon);
                    *unsaved = Unsaved::News;
                }
                self.forgotten.extend(route.callers.is_empty().then(|| key(constraints)));
                !route.callers.is_empty()
            });
            shelf.bytes = shelf.routes.values().map(|(route, _)| route.bytes()).sum();
        }
        let share = self.share();
        for shelf in self.shelves.values_mut().filter(|shelf| shelf.bytes > share) {
            let mut routes: Vec<_> = shelf.routes.drain().collect();
            routes.sort_by_key(|(_, (route, _))| (route.outcome != RouteOutcome::Denied, route.last_seen));
            for (constraints, (route, unsaved)) in routes {
                if shelf.bytes <= share {
                    shelf.routes.insert(constraints, (route, unsaved));
                } else {
                    shelf.bytes -= route.bytes();
                    self.forgotten.insert(key(&constraints));
                }
            }
        }
        self.shelves.retain(|_, shelf| !shelf.routes.is_empty());
        self.bytes = self.shelves.values().map(|shelf| shelf.bytes).sum();
    }

    /// The most that one org may hold now.
    fn share(&self) -> usize {
        let mut sizes: Vec<_> = self.shelves.values().map(|shelf| shelf.bytes.min(self.bounds.each_org)).collect();
        sizes.sort_unstable();
        let mut room = self.bounds.in_all;
        for (smaller, size) in sizes.iter().enumerate() {
            let equal_share = room / (sizes.len() - smaller);
            if *size > equal_share {
                return equal_share;
            }
            room -= size;
        }
        self.bounds.each_org
    }

    /// An org's routes, or everybody's, in no order.
    pub fn routes<'a>(&'a self, owner: Option<&'a Owner>) -> impl Iterator<Item = &'a Route> {
        let shelves = self.shelves.iter().filter(move |(held, _)| owner.is_none_or(|owner| owner == *held));
        shelves.flat_map(|(_, shelf)| shelf.routes.values()).map(|(route, _)| route)
    }

    /// The writes that bring the store up to date. Routes that have only been counted further wait for `with_counts`.
    pub fn take_writes(&mut self, with_counts: bool) -> Vec<Record> {
        let due = if with_counts { Unsaved::Counts } else { Unsaved::News };
        let mut writes: Vec<Record> = std::mem::take(&mut self.forgotten).into_iter().map(|key| (key, None)).collect();
        for (constraints, (route, unsaved)) in self.shelves.values_mut().flat_map(|shelf| &mut shelf.routes) {
            if *unsaved >= due {
                writes.push((key(constraints), serde_json::to_vec(route).ok()));
                *unsaved = Unsaved::Nothing;
            }
        }
        writes
    }

    /// Hands back writes that could not be made, so that they are taken again.
    pub fn return_writes(&mut self, keys: impl IntoIterator<Item = String>) {
        let mut keys: BTreeSet<String> = keys.into_iter().collect();
        for (constraints, (_, unsaved)) in self.shelves.values_mut().flat_map(|shelf| &mut shelf.routes) {
            if keys.remove(&key(constraints)) {
                *unsaved = Unsaved::News;
            }
        }
        self.forgotten.extend(keys);
    }
}
