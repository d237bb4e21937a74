//! The checks of a change against other documents. They catch mistakes; no decision relies on them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use usher_input::Invalid;
use usher_input::words::likely;
use usher_targets::{Name, Refused, Space};

use crate::ceilings::{self, Ceilings};
use crate::documents::{EnvironmentCeilings, Relation};
use crate::expression::check_pattern_bytes;
use crate::layer::Layer;
use crate::{PolicyChange, PolicyDocument, PolicyKind, Rulebook, relations};

/// `rulebook` already has the changes, of which those at `effective` changed something.
pub(crate) fn check(rulebook: &Rulebook, changes: &[PolicyChange], effective: &[usize]) -> Result<(), Refused> {
    let mut checker = Checker { rulebook, below: HashMap::default() };
    let mut nested: BTreeMap<&Space, Vec<(usize, &Relation)>> = BTreeMap::new();
    let mut removed: BTreeMap<&Space, HashMap<(PolicyKind, &str), usize>> = BTreeMap::new();
    let mut with_new_policies = BTreeMap::new();
    for &index in effective {
        if let PolicyChange::Put(document) = &changes[index]
            && document.kind() == PolicyKind::Policy
        {
            with_new_policies.insert(document.owner().owner(), index);
        }
        match &changes[index] {
            PolicyChange::Put(document) => match &**document {
                PolicyDocument::Relation(relation) if relation.subject.is_group() && relation.member_of.is_some() => {
                    nested.entry(&relation.owner).or_default().push((index, relation));
                }
                document => checker.check_put(document).map_err(|invalid| Refused { index, invalid })?,
            },
            PolicyChange::Remove { kind: kind @ (PolicyKind::Capability | PolicyKind::Policy), owner, name } => {
                removed.entry(owner).or_default().insert((*kind, name), index);
            }
            PolicyChange::Remove { .. } => {}
        }
    }
    for (org, index) in with_new_policies {
        let policies = checker.below(&org.into()).into_iter().flat_map(|layer| &layer.policies.all);
        check_pattern_bytes(policies.map(|policy| policy.pattern_bytes()).sum())
            .map_err(|invalid| Refused { index, invalid })?;
    }
    for (owner, added) in nested {
        // A space with no relations of its own sees no more than the one above it.
        for layer in checker.below(owner).into_iter().filter(|layer| !layer.shelf(PolicyKind::Relation).is_empty()) {
            if let Some((index, cycle)) = relations::find_cycle(&rulebook.layers(&layer.space), &added) {
                let message = format!("groups would contain each other: {cycle}; remove one of these relations");
                return Err(Refused { index, invalid: Invalid::field("memberOf", message) });
            }
        }
    }
    removed.iter().try_for_each(|(owner, removed)| checker.check_removals(owner, removed))
}

/// A name that a document uses, and that another must declare.
struct Reference<'a> {
    kind: PolicyKind,
    name: &'a str,
    list: &'static str,
    index: usize,
}

fn references(document: &PolicyDocument) -> Vec<Reference<'_>> {
    fn attached(names: &[Name]) -> Vec<Reference<'_>> {
        let (kind, list) = (PolicyKind::Policy, "policies");
        names.iter().enumerate().map(|(index, name)| Reference { kind, name: name.as_str(), list, index }).collect()
    }
    match document {
        PolicyDocument::Capability(facts) => attached(&facts.policies),
        PolicyDocument::Subject(subject) => attached(&subject.policies),
        PolicyDocument::Policy(policy) => {
            [("scope.capabilities", &policy.scope), ("except.capabilities", &policy.except)]
                .into_iter()
                .flat_map(|(list, scope)| {
                    let globs = scope.iter().flat_map(|scope| scope.capabilities.iter().flatten()).enumerate();
                    let exact = globs.filter(|(_, glob)| glob.is_exact());
                    exact.map(move |(index, glob)| Reference {
                        kind: PolicyKind::Capability,
                        name: glob.as_str(),
                        list,
                        index,
                    })
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

struct Checker<'a> {
    rulebook: &'a Rulebook,
    below: HashMap<Space, Vec<&'a Layer>>,
}

impl<'a> Checker<'a> {
    /// The space's layer and those under it. For `system` only its own, as no org may hold it back.
    fn below(&mut self, space: &Space) -> Vec<&'a Layer> {
        if space.owner().is_system() {
            return self.rulebook.layers(space).to_vec();
        }
        self.below.entry(space.clone()).or_insert_with(|| self.rulebook.layers_from(space)).clone()
    }

    /// Where a document of `owner` may find a name. A policy also governs capabilities that lower spaces register.
    fn visible(&mut self, owner: &Space, kind: PolicyKind) -> Vec<&'a Layer> {
        let mut layers = self.rulebook.layers(owner).to_vec();
        if kind == PolicyKind::Capability {
            layers.extend(self.below(owner));
        }
        layers
    }

    fn resolves(&mut self, owner: &Space, reference: &Reference<'_>) -> bool {
        let has = |layer: &&Layer| layer.get(reference.kind, reference.name).is_some();
        self.rulebook.layers(owner).iter().any(has) || self.visible(owner, reference.kind).iter().any(has)
    }

    fn check_put(&mut self, document: &PolicyDocument) -> Result<(), Invalid> {
        let owner = document.owner();
        if let Some(dangling) = references(document).iter().find(|reference| !self.resolves(owner, reference)) {
            let Reference { kind, name, list, index } = *dangling;
            let mut known: Vec<_> = self.visible(owner, kind).iter().flat_map(|l| l.shelf(kind).keys()).collect();
            known.sort_unstable();
            let advice = match likely(name, known.into_iter().map(|name| &**name)) {
                Some(near) => format!("did you mean \"{near}\"?"),
                None if kind == PolicyKind::Capability => "add one, or use a glob".to_owned(),
                None => "add one there or above".to_owned(),
            };
            return Err(Invalid::field(
                format!("{list}[{index}]"),
                format!("{owner} has no {kind} \"{name}\"; {advice}"),
            ));
        }
        let mut above = self.rulebook.layers(owner);
        above.retain(|layer| layer.space != *owner);
        match document {
            PolicyDocument::Capability(facts) => {
                match above.iter().find_map(|l| l.capability(facts.capability.as_str())) {
                    Some(higher) => Err(Invalid::field(
                        "ref",
                        format!("{} already registers {}; tighten it with a Policy", higher.owner, higher.capability),
                    )),
                    None => Ok(()),
                }
            }
            PolicyDocument::Space(space) => match ceilings::floor(&above) {
                Some((floor, layer)) if floor > space.min_classification => Err(Invalid::field(
                    "minClassification",
                    format!("the floor of {} is {floor}, and a space below it can only raise that", layer.space),
                )),
                _ => Ok(()),
            },
            PolicyDocument::Environment(environment) => check_environment(environment, &above),
            _ => Ok(()),
        }
    }

    fn check_removals(&mut self, owner: &Space, removed: &HashMap<(PolicyKind, &str), usize>) -> Result<(), Refused> {
        let mut refusals = Vec::new();
        for layer in self.below(&owner.owner().into()) {
            let kinds = [PolicyKind::Capability, PolicyKind::Subject, PolicyKind::Policy];
            for (name, document) in kinds.into_iter().flat_map(|kind| layer.shelf(kind)) {
                for reference in references(document) {
                    let Some(&index) = removed.get(&(reference.kind, reference.name)) else { continue };
                    if !self.resolves(&layer.space, &reference) {
                        let (kind, space) = (document.kind(), &layer.space);
                        refusals
                            .push((index, format!("the {kind} {name} of {space} still names it; change that first")));
                    }
                }
            }
        }
        refusals
            .into_iter()
            .min()
            .map_or(Ok(()), |(index, message)| Err(Refused { index, invalid: Invalid::new(message) }))
    }
}

fn check_environment(environment: &EnvironmentCeilings, above: &[&Layer]) -> Result<(), Invalid> {
    let name = &environment.name;
    let raises = |field, ceiling: &str| {
        Err(Invalid::field(
            field,
            format!("the ceiling of the environment {name} is {ceiling}, and can only be lowered"),
        ))
    };
    match Ceilings::of(name, above) {
        Some(higher) if environment.max_reach > Some(higher.reach) => raises("maxReach", higher.reach.as_str()),
        Some(higher) if environment.max_classification > Some(higher.classification) => {
            raises("maxClassification", higher.classification.as_str())
        }
        None if environment.max_reach.is_none() => {
            Err(Invalid::field("maxReach", format!("{name} is a new environment; give it a maxReach")))
        }
        _ => Ok(()),
    }
}
