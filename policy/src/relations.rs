//! Groups, roles and ownership, as a graph from a member to what it belongs to.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use smallvec::SmallVec;
use usher_input::words::join;
use usher_targets::Space;

use crate::documents::Relation;
use crate::layer::Layer;
use crate::{PolicyDocument, PolicyKind};

#[derive(Debug, Default)]
pub(crate) struct RelationGraph {
    /// An edge that has a space holds only within it.
    graph: DiGraph<CompactString, Option<Space>>,
    nodes: HashMap<CompactString, NodeIndex>,
}

fn relations_of(layer: &Layer) -> impl Iterator<Item = &Relation> {
    layer.shelf(PolicyKind::Relation).values().filter_map(|document| match Arc::as_ref(document) {
        PolicyDocument::Relation(relation) => Some(relation),
        _ => None,
    })
}

impl RelationGraph {
    pub fn of(layer: &Layer) -> Self {
        Self::new(relations_of(layer))
    }

    fn new<'a>(relations: impl Iterator<Item = &'a Relation>) -> Self {
        let mut built = Self::default();
        for relation in relations {
            let (member, gained) = (built.node(relation.subject.as_str()), built.node(&relation.gains()));
            built.graph.add_edge(member, gained, relation.owns.clone());
        }
        built
    }

    fn node(&mut self, name: &str) -> NodeIndex {
        *self.nodes.entry(name.into()).or_insert_with(|| self.graph.add_node(name.into()))
    }

    fn gained_by<'a>(&'a self, member: &str, space: &Space, mut visit: impl FnMut(&'a str)) {
        let Some(&node) = self.nodes.get(member) else { return };
        for edge in self.graph.edges(node) {
            if edge.weight().as_ref().is_none_or(|owned| owned.contains(space)) {
                visit(&self.graph[edge.target()]);
            }
        }
    }
}

/// Every group and role that the names `own` lead to. Costs what it finds, whatever the size of the graphs.
pub(crate) fn gained<'a>(
    own: impl Iterator<Item = &'a str>,
    layers: &[&'a Layer],
    space: &Space,
) -> Vec<CompactString> {
    const FEW: usize = 8;
    let mut found: SmallVec<&str, FEW> = SmallVec::new();
    own.for_each(|name| found.push(name));
    let (mut seen, mut next, first) = (HashSet::default(), 0, found.len());
    while let Some(&member) = found.get(next) {
        for layer in layers {
            layer.relations.gained_by(member, space, |gained| {
                // Most subjects have a few groups, which are quicker to scan than to hash.
                if !found.iter().take(FEW).any(|held| *held == gained) && (found.len() < FEW || seen.insert(gained)) {
                    found.push(gained);
                }
            });
        }
        next += 1;
    }
    found[first..].iter().copied().map(CompactString::from).collect()
}

/// The first of `added` that lies on a cycle of groups in `layers`, and the cycle in words.
pub(crate) fn find_cycle<T: Copy>(layers: &[&Layer], added: &[(T, &Relation)]) -> Option<(T, String)> {
    const SHOWN: usize = 12;
    let mut nested: Vec<_> =
        layers.iter().flat_map(|layer| relations_of(layer)).filter(|r| r.subject.is_group()).collect();
    // Sorted, so that of several cycles the same one is always shown.
    nested.sort_unstable_by_key(|relation| (&relation.subject, &relation.member_of));
    let RelationGraph { graph, nodes } = RelationGraph::new(nested.into_iter());
    let mut component = vec![0; graph.node_count()];
    for (index, members) in kosaraju_scc(&graph).iter().enumerate() {
        members.iter().for_each(|node| component[node.index()] = index);
    }
    added.iter().find_map(|(tag, relation)| {
        let (member, group) = (*nodes.get(relation.subject.as_str())?, *nodes.get(relation.gains().as_str())?);
        if component[member.index()] != component[group.index()] {
            return None;
        }
        let (_, back) = astar(&graph, group, |node| node == member, |_| 1, |_| 0)?;
        let shown = join([&member].into_iter().chain(&back).take(SHOWN).map(|&node| &graph[node]), " -> ");
        Some((*tag, if back.len() < SHOWN { shown } else { format!("{shown} -> ... -> {}", graph[member]) }))
    })
}
