//! The records, and the fleet and rulebook that follow from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use usher_input::Invalid;
use usher_policy::{PolicyChange, Rulebook};
use usher_targets::{Change, Enrollment, Fleet, Name, Owner, Refused, Runner, RunnerId, Target, TargetId};

use crate::{Connected, Document, DocumentId, Edit, Hold, Machine, Quota, SigningKey, Stored, Token};

/// Everything that operators have declared, and the runners that have connected.
#[derive(Debug, Clone, Default)]
pub struct Registry {
    revision: u64,
    pub(crate) documents: BTreeMap<DocumentId, Stored>,
    pub(crate) holds: BTreeMap<Machine, Hold>,
    connected: BTreeMap<RunnerId, Arc<Connected>>,
    tokens: BTreeMap<String, Arc<Token>>,
    keys: BTreeMap<Name, SigningKey>,
    /// Follows `documents`.
    enrollments: BTreeMap<TargetId, BTreeSet<Name>>,
    fleet: Fleet,
    rulebook: Rulebook,
}

/// What a set of edits means for the fleet and the rulebook, each change with the index of its edit.
#[derive(Default)]
struct Consequences {
    fleet: (Vec<usize>, Vec<Change>),
    policy: (Vec<usize>, Vec<PolicyChange>),
}

fn set<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, key: &K, value: &Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    }
}

fn documents_of(edits: &[Edit]) -> impl Iterator<Item = &DocumentId> {
    edits.iter().filter_map(|edit| if let Edit::Document(id, _) = edit { Some(id) } else { None })
}

impl Registry {
    /// Makes all of `edits` or none. The cost is that of the edits, whatever the size of the registry.
    pub fn apply(&mut self, edits: &[Edit]) -> Result<(), Refused> {
        self.attempt(edits, true)
    }

    /// The registry that holds just these records, all of which were accepted earlier.
    pub fn restore(records: &[Edit]) -> Result<Self, Refused> {
        let mut registry = Self::default();
        records.iter().for_each(|record| drop(registry.write(record)));
        let Consequences { fleet, policy } = registry.consequences(records);
        registry.rulebook = registry.in_order(Rulebook::restore(&policy.1)?, documents_of(records));
        registry.fleet.apply(&fleet.1).map(|()| registry)
    }

    /// Whether [`Self::apply`] would accept `edits`. Leaves the registry as it was.
    pub fn check(&mut self, edits: &[Edit]) -> Result<(), Refused> {
        self.attempt(edits, false)
    }

    /// Shows `look` the registry as it would be after `edits`, and leaves it as it was. The cost is that of the edits.
    pub fn suppose<T>(&mut self, edits: &[Edit], look: impl FnOnce(&Self) -> T) -> Result<T, Refused> {
        let runners = edits.iter().filter_map(|edit| edit.subject()?.runner());
        let loads: Vec<_> = runners.filter_map(|id| Some((self.fleet.runner(&id)?.busy, id))).collect();
        let (rulebook, undo): (_, Vec<Edit>) =
            (self.rulebook.clone(), edits.iter().map(|edit| self.write(edit)).collect());
        let seen = self.derive(edits, true).map(|()| look(self));
        undo.iter().rev().for_each(|edit| drop(self.write(edit)));
        if seen.is_ok() {
            self.rulebook = rulebook;
            self.fleet.apply(&self.consequences(&undo).fleet.1)?;
            loads.iter().for_each(|(busy, id)| self.set_busy(id, *busy));
        }
        seen
    }

    fn attempt(&mut self, edits: &[Edit], keep: bool) -> Result<(), Refused> {
        let undo: Vec<Edit> = edits.iter().map(|edit| self.write(edit)).collect();
        let outcome = self.derive(edits, keep);
        if outcome.is_err() || !keep {
            undo.iter().rev().for_each(|edit| drop(self.write(edit)));
        }
        outcome
    }

    /// Changes one record, and gives the edit that would change it back.
    fn write(&mut self, edit: &Edit) -> Edit {
        match edit {
            Edit::Document(id, new) => {
                let old = set(&mut self.documents, id, new);
                self.refile_enrollment(old.as_ref(), new.as_ref());
                Edit::Document(id.clone(), old)
            }
            Edit::Hold(id, new) => Edit::Hold(id.clone(), set(&mut self.holds, id, new)),
            Edit::Connected(id, new) => Edit::Connected(id.clone(), set(&mut self.connected, id, new)),
            Edit::Token(hash, new) => Edit::Token(hash.clone(), set(&mut self.tokens, hash, new)),
            Edit::Key(id, new) => Edit::Key(id.clone(), set(&mut self.keys, id, new)),
            Edit::Revision(new) => Edit::Revision(std::mem::replace(&mut self.revision, *new)),
        }
    }

    fn refile_enrollment(&mut self, old: Option<&Stored>, new: Option<&Stored>) {
        let place = |stored: &Stored| match &stored.document {
            Document::Enrollment(one) => {
                Some((TargetId { owner: one.owner.clone(), slug: one.target.clone() }, one.name.clone()))
            }
            _ => None,
        };
        if let Some((target, name)) = old.and_then(place)
            && self.enrollments.get_mut(&target).is_some_and(|names| names.remove(&name) && names.is_empty())
        {
            self.enrollments.remove(&target);
        }
        if let Some((target, name)) = new.and_then(place) {
            self.enrollments.entry(target).or_default().insert(name);
        }
    }

    fn derive(&mut self, edits: &[Edit], keep: bool) -> Result<(), Refused> {
        let Consequences { fleet, policy } = self.consequences(edits);
        let blame = |origins: &[usize], refused: Refused| Refused {
            index: origins.get(refused.index).or(origins.first()).copied().unwrap_or_default(),
            ..refused
        };
        for (index, edit) in edits.iter().enumerate() {
            self.check_edit(edit).map_err(|invalid| Refused { index, invalid })?;
        }
        let rulebook = (!policy.1.is_empty()).then(|| self.rulebook.with(&policy.1)).transpose();
        let rulebook = rulebook.map_err(|refused| blame(&policy.0, refused))?;
        let changed = if keep { self.fleet.apply(&fleet.1) } else { self.fleet.check(&fleet.1) };
        changed.map_err(|refused| blame(&fleet.0, refused))?;
        if let Some(rulebook) = rulebook.filter(|_| keep) {
            self.rulebook = self.in_order(rulebook, documents_of(edits));
        }
        Ok(())
    }

    fn consequences(&self, edits: &[Edit]) -> Consequences {
        let (mut consequences, mut seen) = (Consequences::default(), HashSet::default());
        // From the last edit back, so that the last word on a record is the one blamed.
        for (index, edit) in edits.iter().enumerate().rev() {
            let Some(id) = edit.subject() else { continue };
            if !seen.insert(id.clone()) {
                continue;
            }
            if let Some(machine) = Machine::of(&id) {
                consequences.fleet.0.push(index);
                consequences.fleet.1.push(self.effective(&id, machine));
            } else if let Some(kind) = id.kind.of_policy() {
                consequences.policy.0.push(index);
                consequences.policy.1.push(match self.document(&id) {
                    Some(Document::Policy(document)) => PolicyChange::Put(document.clone()),
                    _ => PolicyChange::Remove { kind, owner: id.owner, name: id.name.into() },
                });
            }
        }
        let Consequences { fleet, policy } = &mut consequences;
        [&mut fleet.0, &mut policy.0].into_iter().for_each(|origins| origins.reverse());
        fleet.1.reverse();
        policy.1.reverse();
        consequences
    }

    /// The machine as routing must see it: its document or its connection, under any hold.
    fn effective(&self, id: &DocumentId, machine: Machine) -> Change {
        let hold = self.holds.get(&machine);
        match (machine, self.document(id)) {
            (Machine::Target(_), Some(Document::Target(target))) => {
                Change::PutTarget(hold.map_or_else(|| target.clone(), |hold| hold.over_target(target)))
            }
            (Machine::Target(id), _) => Change::RemoveTarget(id),
            (Machine::Runner(id), document) => {
                let runner: Option<&Arc<Runner>> = match document {
                    Some(Document::Runner(runner)) => Some(runner),
                    _ => self.connected.get(&id).map(|connected| &connected.runner),
                };
                let held = runner.and_then(|runner| hold.map_or(Some(runner.clone()), |hold| hold.over_runner(runner)));
                held.map_or(Change::RemoveRunner(id), Change::PutRunner)
            }
        }
    }

    /// The rules that neither the fleet nor the rulebook knows. The records already hold every edit.
    fn check_edit(&self, edit: &Edit) -> Result<(), Invalid> {
        let Edit::Document(id, _) = edit else { return Ok(()) };
        match (self.document(id), id.target()) {
            (Some(Document::Enrollment(enrollment)), _) => {
                let target = TargetId { owner: enrollment.owner.clone(), slug: enrollment.target.clone() };
                let missing = format!("{} has no target \"{}\"; apply the Target first", target.owner, target.slug);
                enrollment.check(self.declared_target(&target).ok_or_else(|| Invalid::field("target", missing))?)
            }
            (Some(Document::Quota(quota)), _) if quota.weight == Some(0) => {
                Err(Invalid::field("weight", "a weight is at least 1; to stop an org's work, set maxRunning to 0"))
            }
            (Some(Document::Runner(runner)), _) => match self.connected.get(&runner.id()) {
                Some(connected) => {
                    Err(Invalid::field("name", format!("the name belongs to the enrollment {}", connected.enrollment)))
                }
                None => Ok(()),
            },
            (_, Some(target)) => {
                self.enrollments_on(&target).try_for_each(|enrollment| match self.declared_target(&target) {
                    Some(target) => enrollment.check(target).map_err(|invalid| {
                        Invalid::new(format!("the enrollment {} would not fit: {}", enrollment.name, invalid.message))
                    }),
                    None => {
                        Err(Invalid::new(format!("the target {target} still has the enrollment {}", enrollment.name)))
                    }
                })
            }
            _ => Ok(()),
        }
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn rulebook(&self) -> &Rulebook {
        &self.rulebook
    }

    /// Records a runner's load. It is not stored.
    pub fn set_busy(&mut self, id: &RunnerId, busy: u32) {
        self.fleet.set_busy(id, busy);
    }

    pub fn stored(&self, id: &DocumentId) -> Option<&Stored> {
        self.documents.get(id)
    }

    pub fn document(&self, id: &DocumentId) -> Option<&Document> {
        self.stored(id).map(|stored| &stored.document)
    }

    /// The target as its document has it, whatever holds it back.
    pub fn declared_target(&self, id: &TargetId) -> Option<&Arc<Target>> {
        if let Document::Target(target) = self.document(&id.into())? { Some(target) } else { None }
    }

    pub fn enrollment(&self, owner: &Owner, name: &Name) -> Option<&Arc<Enrollment>> {
        if let Document::Enrollment(found) = self.document(&DocumentId::enrollment(owner, name))? {
            Some(found)
        } else {
            None
        }
    }

    pub fn enrollments_on<'a>(&'a self, target: &'a TargetId) -> impl Iterator<Item = &'a Arc<Enrollment>> {
        self.enrollments.get(target).into_iter().flatten().filter_map(|name| self.enrollment(&target.owner, name))
    }

    pub fn quota(&self, owner: &Owner) -> Option<&Quota> {
        if let Document::Quota(quota) = self.document(&DocumentId::quota(owner))? { Some(quota) } else { None }
    }

    pub fn hold(&self, machine: &Machine) -> Option<&Hold> {
        self.holds.get(machine)
    }

    pub fn holds(&self) -> &BTreeMap<Machine, Hold> {
        &self.holds
    }

    /// The runners that are connected, or offline and still remembered.
    pub fn connected(&self) -> &BTreeMap<RunnerId, Arc<Connected>> {
        &self.connected
    }

    /// Those of [`Self::connected`] that are on one target.
    pub fn connected_on<'a>(
        &'a self,
        target: &'a TargetId,
    ) -> impl Iterator<Item = (&'a RunnerId, &'a Arc<Connected>)> {
        // No name sorts before "0".
        let first =
            "0".parse().ok().map(|name| RunnerId { owner: target.owner.clone(), target: target.slug.clone(), name });
        let from = first.into_iter().flat_map(|first| self.connected.range(first..));
        from.take_while(|(id, _)| id.owner == target.owner && id.target == target.slug)
    }

    /// Tokens by the hash of their secret.
    pub fn tokens(&self) -> &BTreeMap<String, Arc<Token>> {
        &self.tokens
    }

    pub fn keys(&self) -> &BTreeMap<Name, SigningKey> {
        &self.keys
    }
}
