//! Routes that compete for too few slots: a maximum flow from calls to the free slots that could take them.
//!
//! Comparing each route with its own runners is not enough. Two routes of 3 calls each fit a pool of 4 slots, and
//! together they are 2 short. The routes that the flow can still reach from the source are exactly those that are
//! short together, and what is left over is by how many.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::unionfind::UnionFind;
use petgraph::visit::{Bfs, EdgeRef, Walker};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::words::count;
use usher_routing::Constraints;
use usher_targets::{Filter, Fleet, Owner, RunnerSet, View};

use super::{Finding, FindingKind};
use crate::{Asked, RouteName};

/// Bounds time and memory. Past this many pairs of a route and a runner, the routes with the most room are left out,
/// and a shortfall may be understated.
const PAIRS: usize = 4_000_000;
const ROUTES_NAMED: usize = 20;

/// By how much some routes are short together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shortfall {
    pub routes: usize,
    pub calls: u64,
    /// On all the runners that could take any of those calls.
    pub free_slots: u64,
    pub short_by: u64,
}

/// Routes with the same runners.
struct Rivals<'a> {
    routes: Vec<&'a (Constraints, u64)>,
    calls: u64,
    runners: usize,
    free_runners: usize,
}

fn runners_for<'a>(fleet: &'a Fleet, constraints: &Constraints) -> (View<'a>, RunnerSet) {
    let view = fleet.view(constraints.owner());
    (view, constraints.candidates(&view))
}

/// Those that could be short, the tightest first.
fn contenders<'a>(fleet: &Fleet, wanted: &'a [(Constraints, u64)]) -> Vec<Rivals<'a>> {
    let (hasher, mut by_runners) = (foldhash::quality::RandomState::default(), HashMap::default());
    for route in wanted {
        let (view, runners) = runners_for(fleet, &route.0);
        let rivals = by_runners.entry((route.0.owner(), hasher.hash_one(&runners))).or_insert_with(|| {
            let free_runners = view.passing(&runners, &Filter::FreeSlot).len();
            Rivals { routes: Vec::new(), calls: 0, runners: runners.len(), free_runners }
        });
        rivals.routes.push(route);
        rivals.calls += route.1;
    }
    let mut rivals: Vec<Rivals<'a>> = by_runners.into_values().filter(|rivals| rivals.runners > 0).collect();
    // Routes with a free runner for every call that is left can yield to all the others, and are never short.
    rivals.sort_by_key(|rivals| rivals.free_runners);
    let mut calls: u64 = rivals.iter().map(|rivals| rivals.calls).sum();
    while let Some(roomy) = rivals.pop_if(|last| last.free_runners as u64 >= calls) {
        calls -= roomy.calls;
    }
    rivals.sort_by_key(|rivals| ((rivals.free_runners as u64) << 20) / rivals.calls.max(1));
    let mut room = PAIRS;
    rivals.retain(|rivals| room.checked_sub(rivals.runners).inspect(|left| room = *left).is_some());
    rivals
}

/// Runners that the same routes can use are one group. Gives each group's free slots, and the groups of each rival.
fn groups(fleet: &Fleet, rivals: &[Rivals<'_>]) -> (Vec<u64>, Vec<Vec<u32>>) {
    let (mut numbers, mut free, mut group_of) = (HashMap::default(), Vec::new(), Vec::<u32>::new());
    let (mut lists, mut last_group) = (Vec::new(), 0);
    for rival in rivals {
        let (view, runners) = runners_for(fleet, &rival.routes[0].0);
        let (mut list, mut split) = (Vec::with_capacity(rival.runners), HashMap::default());
        for member in view.members(&runners) {
            let number = *numbers.entry(Arc::as_ptr(member.runner)).or_insert_with(|| {
                free.push(u64::from(member.runner.slots.saturating_sub(member.busy)));
                group_of.push(0);
                free.len() as u32 - 1
            });
            let group = &mut group_of[number as usize];
            *group = *split.entry(*group).or_insert_with(|| {
                last_group += 1;
                last_group
            });
            list.push(number);
        }
        lists.push(list);
    }
    let (mut dense, mut slots) = (HashMap::default(), Vec::new());
    for (group, free) in group_of.iter_mut().zip(free) {
        *group = *dense.entry(*group).or_insert(slots.len() as u32);
        slots.resize(dense.len(), 0);
        slots[*group as usize] += free;
    }
    for list in &mut lists {
        list.iter_mut().for_each(|runner| *runner = group_of[*runner as usize]);
        list.sort_unstable();
        list.dedup();
    }
    (slots, lists)
}

pub(super) fn examine(fleet: &Fleet, wanted: &[(Constraints, u64)]) -> Vec<Finding> {
    let rivals = contenders(fleet, wanted);
    let (slots, usable) = groups(fleet, &rivals);
    let mut network = DiGraph::<(), u64>::new();
    let mut nodes = |count: usize| (0..count).map(|_| network.add_node(())).collect::<Vec<NodeIndex>>();
    let (rival_nodes, group_nodes) = (nodes(rivals.len()), nodes(slots.len()));
    let (source, sink) = (network.add_node(()), network.add_node(()));
    for ((rival, &node), usable) in rivals.iter().zip(&rival_nodes).zip(&usable) {
        network.add_edge(source, node, rival.calls);
        // More than can ever flow, so that no cut goes through these.
        network.extend_with_edges(usable.iter().map(|&group| (node, group_nodes[group as usize], rival.calls + 1)));
    }
    network.extend_with_edges(group_nodes.iter().zip(&slots).map(|(&node, &free)| (node, sink, free)));
    let (_, flows) = petgraph::algo::dinics(&network, source, sink);

    let ways = |edge: EdgeReference<'_, u64>| {
        let (flow, from, to) = (flows[edge.id().index()], edge.source(), edge.target());
        [(flow < *edge.weight()).then_some((from, to)), (flow > 0).then_some((to, from))]
    };
    let mut residual: DiGraph<(), ()> = network.filter_map(|_, ()| Some(()), |_, _| None);
    residual.extend_with_edges(network.edge_references().flat_map(ways).flatten());
    let reached: Vec<usize> = Bfs::new(&residual, source).iter(&residual).map(NodeIndex::index).collect();

    let mut sets = UnionFind::<usize>::new(network.node_count());
    for &rival in reached.iter().filter(|&&node| node < rivals.len()) {
        for &group in &usable[rival] {
            sets.union(rival, rivals.len() + group as usize);
        }
    }
    let mut contests: BTreeMap<usize, (Vec<_>, u64)> = BTreeMap::new();
    for node in reached.into_iter().filter(|&node| node != source.index()) {
        let (routes, free) = contests.entry(sets.find_mut(node)).or_default();
        match rivals.get(node) {
            Some(rival) => routes.extend_from_slice(&rival.routes),
            None => *free += slots.get(node - rivals.len()).copied().unwrap_or_default(),
        }
    }
    contests.into_values().filter_map(|(routes, free_slots)| finding(&routes, free_slots)).collect()
}

fn finding(routes: &[&(Constraints, u64)], free_slots: u64) -> Option<Finding> {
    let mut asked: Vec<_> =
        routes.iter().map(|(wanted, calls)| Asked { route: RouteName::of(wanted), requests: *calls }).collect();
    asked.sort_by(|a, b| (b.requests, &a.route.id).cmp(&(a.requests, &b.route.id)));
    let (first, calls) = (&asked.first()?.route, asked.iter().map(|asked| asked.requests).sum::<u64>());
    let shortfall = Shortfall { routes: asked.len(), calls, free_slots, short_by: calls.checked_sub(free_slots)? };
    let who = match asked.len() - 1 {
        0 => format!("the route {first} has"),
        others => format!("the route {first} and {} compete: they have", count(others, "other")),
    };
    let [calls, free, short] = [(calls, "call"), (free_slots, "free slot"), (shortfall.short_by, "slot")]
        .map(|(number, noun)| count(number as usize, noun));
    let message = format!("{who} {calls} for {free}; add {short}");
    let owner =
        if asked.iter().all(|other| other.route.owner == first.owner) { first.owner.clone() } else { Owner::system() };
    let finding = Finding::new(FindingKind::CapacityShortfall, &owner, &first.id, message);
    asked.truncate(ROUTES_NAMED);
    Some(Finding { routes: asked, shortfall: Some(shortfall), ..finding })
}
