//! Every policy document, by the space that owns it.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use usher_input::words::printable;
use usher_input::{Invalid, Located, Source};
use usher_targets::{Owner, Refused, Space};

use crate::grants::GrantIndex;
use crate::layer::{Layer, Layers};
use crate::policies::PolicyIndex;
use crate::relations::RelationGraph;
use crate::rules::Compiled;
use crate::{Phase, PolicyDocument, PolicyKind, admission};

/// One change. Removing what is not there changes nothing.
#[derive(Debug, Clone, PartialEq)]
pub enum PolicyChange {
    Put(Arc<PolicyDocument>),
    Remove { kind: PolicyKind, owner: Space, name: String },
}

impl From<PolicyDocument> for PolicyChange {
    fn from(document: PolicyDocument) -> Self {
        Self::Put(document.into())
    }
}

/// An immutable set of documents, compiled. A clone shares everything, and a changed copy all that did not change.
#[derive(Debug, Clone, Default)]
pub struct Rulebook {
    layers: Arc<HashMap<Space, Arc<Layer>>>,
    /// The keys of `layers` in order, once they have been needed.
    spaces: Arc<OnceLock<Vec<Space>>>,
}

/// What a set of changes did to one kind in one space: the policies that it compiled, in order.
type Touched<'a> = HashMap<(&'a Space, PolicyKind), Vec<Arc<Compiled>>>;

impl Rulebook {
    /// Reads a file that holds only policy documents.
    pub fn from_yaml(text: &str) -> Result<Self, Located> {
        let source = Source::new("policy.yaml", text);
        let (mut changes, mut offsets) = (Vec::new(), Vec::new());
        for node in source.documents() {
            let document = node.inspect(|node| offsets.push(node.offset())).and_then(PolicyDocument::read);
            changes.push(document.map_err(|invalid| source.locate(invalid))?.into());
        }
        Self::default().with(&changes).map_err(|refused| source.locate_in(offsets[refused.index], refused.invalid))
    }

    /// The rulebook after all the changes, or the refusal of one. Order matters only in that a new policy is
    /// evaluated after its owner's earlier ones; a replaced policy keeps its place.
    ///
    /// A change is checked against the spaces above it and its own org, never against another org.
    pub fn with(&self, changes: &[PolicyChange]) -> Result<Self, Refused> {
        let (changed, effective) = self.apply(changes, Some(HashMap::default()))?;
        admission::check(&changed, changes, &effective)?;
        Ok(changed)
    }

    /// Loads documents that [`with`](Self::with) accepted earlier, without checking them against each other.
    ///
    /// A higher space is never held back by a lower one, so it may since have registered the same capability,
    /// lowered a ceiling or removed a policy. Decisions then follow the stricter document.
    pub fn restore(changes: &[PolicyChange]) -> Result<Self, Refused> {
        Self::default().apply(changes, None).map(|(restored, _)| restored)
    }

    /// Also gives the indexes of the changes that changed something. Patterns are limited only if they are counted.
    fn apply(
        &self,
        changes: &[PolicyChange],
        mut pattern_bytes: Option<HashMap<Owner, usize>>,
    ) -> Result<(Self, Vec<usize>), Refused> {
        let mut layers = HashMap::clone(&self.layers);
        let (mut seen, mut touched, mut effective) = (HashSet::default(), Touched::default(), Vec::new());
        for (index, change) in changes.iter().enumerate() {
            let refused = |invalid| Refused { index, invalid };
            let (kind, owner, name, document) = match change {
                PolicyChange::Put(document) => (document.kind(), document.owner(), document.name(), Some(document)),
                PolicyChange::Remove { kind, owner, name } => (*kind, owner, name.clone(), None),
            };
            if !seen.insert((kind, owner, name.clone())) {
                let advice = if kind == PolicyKind::Grant { "give each its own `name`" } else { "keep one" };
                let message = format!("the {kind} {} of {owner} is given twice; {advice}", printable(&name));
                return Err(refused(Invalid::new(message)));
            }
            if layers.get(owner).and_then(|layer| layer.get(kind, &name)) == document {
                continue;
            }
            effective.push(index);
            let compiled = touched.entry((owner, kind)).or_default();
            let layer = Arc::make_mut(layers.entry(owner.clone()).or_insert_with(|| Layer::new(owner.clone()).into()));
            let Some(document) = document else {
                layer.shelf_mut(kind).remove(name.as_str());
                continue;
            };
            document.check().map_err(refused)?;
            if let PolicyDocument::Policy(policy) = &**document {
                let spent = pattern_bytes.as_mut().map(|orgs| orgs.entry(owner.owner()).or_default());
                compiled.push(Compiled::new(policy, spent).map_err(refused)?.into());
            }
            layer.shelf_mut(kind).insert(name.into(), Arc::clone(document));
        }
        for ((owner, kind), compiled) in touched {
            let Some(layer) = layers.get_mut(owner).map(Arc::make_mut) else { continue };
            match kind {
                PolicyKind::Relation => layer.relations = RelationGraph::of(layer).into(),
                PolicyKind::Grant => layer.grants = GrantIndex::of(layer).into(),
                PolicyKind::Policy => layer.policies = reindex(layer, compiled).into(),
                _ => {}
            }
            if layer.is_empty() {
                layers.remove(owner);
            }
        }
        Ok((Self { layers: layers.into(), spaces: Arc::default() }, effective))
    }

    /// With the policies of each of `spaces` evaluated in the order of `rank`, which is given the space and a name.
    pub fn ordered<'a, K: Ord>(
        mut self,
        spaces: impl IntoIterator<Item = &'a Space>,
        rank: impl Fn(&Space, &str) -> K,
    ) -> Self {
        for space in spaces {
            let key = |policy: &Arc<Compiled>| rank(space, policy.id.name());
            if self.layers.get(space).is_some_and(|layer| !layer.policies.all.iter().map(key).is_sorted())
                && let Some(layer) = Arc::make_mut(&mut self.layers).get_mut(space).map(Arc::make_mut)
            {
                let mut all = layer.policies.all.clone();
                all.sort_by_cached_key(key);
                layer.policies = PolicyIndex::new(all).into();
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn get(&self, kind: PolicyKind, owner: &Space, name: &str) -> Option<&Arc<PolicyDocument>> {
        self.layers.get(owner)?.get(kind, name)
    }

    /// Whether a policy for `phase` reaches `space`. It knows nothing of inherited policies, and at `execution`
    /// there are ceilings and grants to check besides.
    pub fn has_phase(&self, space: &Space, phase: Phase) -> bool {
        self.layers(space).iter().any(|layer| layer.policies.has_phase(phase))
    }

    pub(crate) fn layer(&self, space: &str) -> Option<&Layer> {
        self.layers.get(space).map(Arc::as_ref)
    }

    pub(crate) fn layers(&self, space: &Space) -> Layers<'_> {
        if self.is_empty() { Layers::new() } else { space.lineage().filter_map(|above| self.layer(above)).collect() }
    }

    /// The layers of `space` and those below it, in order of their names.
    pub(crate) fn layers_from(&self, space: &Space) -> Vec<&Layer> {
        let spaces = self.spaces.get_or_init(|| {
            let mut spaces: Vec<_> = self.layers.keys().cloned().collect();
            spaces.sort_unstable();
            spaces
        });
        if space.owner().is_system() {
            return spaces.iter().filter_map(|any| self.layer(any.as_str())).collect();
        }
        let prefix = format!("{space}/");
        let from = &spaces[spaces.partition_point(|other| other.as_str() < prefix.as_str())..];
        let below = from.iter().take_while(|other| other.as_str().starts_with(&prefix));
        std::iter::once(space).chain(below).filter_map(|space| self.layer(space.as_str())).collect()
    }
}

fn reindex(layer: &Layer, compiled: Vec<Arc<Compiled>>) -> PolicyIndex {
    let mut all = layer.policies.all.clone();
    for policy in compiled {
        match layer.policies.position(policy.id.name()) {
            Some(position) => all[position] = policy,
            None => all.push(policy),
        }
    }
    all.retain(|policy| layer.get(PolicyKind::Policy, policy.id.name()).is_some());
    PolicyIndex::new(all)
}
