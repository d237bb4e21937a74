//! Finding the policies that apply to a call, without looking at those that do not.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;
use smallvec::SmallVec;
use usher_targets::Name;

use crate::call::Call;
use crate::documents::Applies;
use crate::grants::ByCapability;
use crate::layer::LOWEST;
use crate::rules::Compiled;
use crate::scope::Field;
use crate::{Phase, PolicyId, Rulebook};

/// One space's policies. Each that applies `always` is filed under one field of its scope, by its position.
#[derive(Debug, Default)]
pub(crate) struct PolicyIndex {
    /// As declared.
    pub all: Vec<Arc<Compiled>>,
    by_name: HashMap<Name, usize>,
    unscoped: Vec<usize>,
    by_capability: ByCapability<usize>,
    with_capabilities: Vec<usize>,
    by_word: BTreeMap<Field, Filed>,
    phases: [bool; Phase::ALL.len()],
    pub can_hide: bool,
    pub reads_cost: bool,
}

#[derive(Debug, Default)]
struct Filed {
    all: Vec<usize>,
    words: HashMap<CompactString, Vec<usize>>,
}

impl PolicyIndex {
    pub fn new(all: Vec<Arc<Compiled>>) -> Self {
        let mut index = Self::default();
        for (position, policy) in all.iter().enumerate() {
            index.by_name.insert(policy.source.name.clone(), position);
            index.can_hide |= policy.can_hide;
            index.reads_cost |= policy.reads_cost;
            Phase::ALL.iter().for_each(|&phase| index.phases[phase as usize] |= policy.is_for(phase));
            if policy.source.applies == Applies::Always {
                index.file(position, policy);
            }
        }
        Self { all, ..index }
    }

    fn file(&mut self, position: usize, policy: &Compiled) {
        let globs = policy.source.scope.as_ref().and_then(|scope| scope.capabilities.as_ref());
        if let Some(globs) = globs.filter(|globs| !globs.iter().any(|glob| glob.as_str() == "*")) {
            globs.iter().for_each(|glob| self.by_capability.insert(glob, position));
            self.with_capabilities.push(position);
        } else if let Some((field, words)) = policy.scope.as_ref().and_then(|scope| scope.fields.first()) {
            let filed = self.by_word.entry(*field).or_default();
            words.iter().for_each(|word| filed.words.entry(word.clone()).or_default().push(position));
            filed.all.push(position);
        } else {
            self.unscoped.push(position);
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn has_phase(&self, phase: Phase) -> bool {
        self.phases[phase as usize]
    }

    /// Visits, perhaps twice, each policy that applies `always` and whose indexed field matches.
    fn visit<C>(&self, call: &Call<'_, C>, mut visit: impl FnMut(&usize)) {
        self.unscoped.iter().for_each(&mut visit);
        match call.capability {
            Some(capability) => self.by_capability.visit(capability.as_str(), &mut visit),
            None => self.with_capabilities.iter().for_each(&mut visit),
        }
        for (field, filed) in &self.by_word {
            match field.of(call, LOWEST) {
                Some(words) => words.iter().filter_map(|word| filed.words.get(*word)).flatten().for_each(&mut visit),
                None => filed.all.iter().for_each(&mut visit),
            }
        }
    }
}

/// Why a policy applies, narrowest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Through {
    Context,
    Subject,
    Capability,
    Owner,
}

#[derive(Clone, Copy)]
struct Found<'a> {
    policy: &'a Compiled,
    through: Through,
    position: usize,
}

/// The policies whose scope takes a call in, whatever their phases.
pub(crate) struct Applicable<'a> {
    found: SmallVec<Found<'a>, 8>,
    /// Every policy that was named, in scope or not: it may be in a child's.
    pub attached: Vec<PolicyId>,
    /// A name that was attached and that no policy has.
    pub missing: Option<&'a Name>,
}

impl<'a> Applicable<'a> {
    pub fn find<C>(
        rulebook: &'a Rulebook,
        call: &Call<'a, C>,
        inherited: &[PolicyId],
        phase: Phase,
        veils: bool,
    ) -> Self {
        let (setting, context) = (call.setting, call.setting.context);
        let mut this = Self { found: SmallVec::new(), attached: Vec::new(), missing: None };
        for id in inherited {
            let layer = rulebook.layer(id.owner()).filter(|l| l.level == 0 || l.space.owner() == setting.names.org);
            this.found.extend(layer.and_then(|layer| named(&layer.policies, id.name(), Through::Context)));
        }
        this.attach(call, &context.policies, Through::Context);
        let workflow = context.workflow.as_ref().map(|id| format_compact!("workflow:{id}"));
        for subject in setting.names.subject().into_iter().chain(workflow.as_deref()) {
            for document in setting.layers.iter().filter_map(|layer| layer.subject(subject)) {
                this.attach(call, &document.policies, Through::Subject);
            }
        }
        call.declarations().for_each(|facts| this.attach(call, &facts.policies, Through::Capability));
        if !this.found.is_empty() {
            this.attached = this.found.iter().map(|found| found.policy.id.clone()).collect();
            this.attached.sort_unstable();
            this.attached.dedup();
        }

        for index in setting.layers.iter().map(|layer| &*layer.policies) {
            if index.has_phase(phase) || index.reads_cost || (veils && index.can_hide) {
                let through = Through::Owner;
                index.visit(call, |&position| {
                    this.found.push(Found { policy: &index.all[position], through, position })
                });
            }
        }
        this.found.sort_unstable_by_key(|found| (std::ptr::from_ref(found.policy), found.through));
        this.found.dedup_by_key(|found| std::ptr::from_ref(found.policy));
        this.found.retain(|found| {
            (found.policy.is_heard_at(phase, veils) || found.policy.reads_cost) && found.policy.takes_in(call)
        });
        this.found.sort_unstable_by_key(|&Found { policy, through, position }| {
            (policy.source.state.is_some(), through, Reverse(policy.level), position, &policy.id)
        });
        this
    }

    /// A name attaches every policy that has it, so that a lower one cannot stand in for a higher.
    fn attach<C>(&mut self, call: &Call<'a, C>, names: &'a [Name], through: Through) {
        for name in names {
            let before = self.found.len();
            self.found.extend(call.setting.layers.iter().filter_map(|l| named(&l.policies, name.as_str(), through)));
            if self.found.len() == before {
                self.missing.get_or_insert(name);
            }
        }
    }

    /// In the order of evaluation.
    pub fn policies(&self) -> impl Iterator<Item = &'a Compiled> {
        self.found.iter().map(|found| found.policy)
    }
}

fn named<'a>(index: &'a PolicyIndex, name: &str, through: Through) -> Option<Found<'a>> {
    index.position(name).map(|position| Found { policy: &index.all[position], through, position })
}
