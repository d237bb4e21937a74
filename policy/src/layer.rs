//! The documents of one space, with their indexes.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use usher_targets::{Classification, Space};

use crate::documents::{CapabilityFacts, Credential, EnvironmentCeilings, SpaceFloor, SubjectPolicies};
use crate::grants::GrantIndex;
use crate::policies::PolicyIndex;
use crate::relations::RelationGraph;
use crate::{PolicyDocument, PolicyKind};

/// The layers that reach a space, widest first.
pub(crate) type Layers<'a> = SmallVec<&'a Layer, 4>;

/// The level of an app, the narrowest space.
pub(crate) const LOWEST: usize = 3;

type Shelf = HashMap<Box<str>, Arc<PolicyDocument>>;

/// Each kind and each index is shared by itself, so that a change copies only the kind that it touches.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    pub space: Space,
    /// 0 for `system`, 1 for an org, and so on down.
    pub level: usize,
    shelves: [Arc<Shelf>; PolicyKind::ALL.len()],
    pub relations: Arc<RelationGraph>,
    pub grants: Arc<GrantIndex>,
    pub policies: Arc<PolicyIndex>,
}

/// Declares the typed lookup of one kind by name.
macro_rules! lookup {
    ($method:ident, $kind:ident, $document:ty) => {
        pub fn $method(&self, name: &str) -> Option<&$document> {
            match &**self.get(PolicyKind::$kind, name)? {
                PolicyDocument::$kind(document) => Some(document),
                _ => None,
            }
        }
    };
}

impl Layer {
    pub fn new(space: Space) -> Self {
        Self {
            level: level_of(&space),
            space,
            shelves: Default::default(),
            relations: Arc::default(),
            grants: Arc::default(),
            policies: Arc::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shelves.iter().all(|shelf| shelf.is_empty())
    }

    pub fn shelf(&self, kind: PolicyKind) -> &Shelf {
        &self.shelves[kind as usize]
    }

    /// Leaves the kind's index to the caller.
    pub fn shelf_mut(&mut self, kind: PolicyKind) -> &mut Shelf {
        Arc::make_mut(&mut self.shelves[kind as usize])
    }

    pub fn get(&self, kind: PolicyKind, name: &str) -> Option<&Arc<PolicyDocument>> {
        self.shelf(kind).get(name)
    }

    lookup!(capability, Capability, CapabilityFacts);
    lookup!(subject, Subject, SubjectPolicies);
    lookup!(environment, Environment, EnvironmentCeilings);
    lookup!(credential, Credential, Credential);
    lookup!(space_floor, Space, SpaceFloor);

    pub fn floor(&self) -> Option<Classification> {
        self.space_floor(SpaceFloor::NAME).map(|document| document.min_classification)
    }

    pub fn capabilities(&self) -> impl Iterator<Item = &CapabilityFacts> {
        self.shelf(PolicyKind::Capability).values().filter_map(|document| match &**document {
            PolicyDocument::Capability(facts) => Some(facts),
            _ => None,
        })
    }
}

/// 0 for `system`, down to [`LOWEST`].
pub(crate) fn level_of(space: &Space) -> usize {
    space.lineage().count() - 1
}
