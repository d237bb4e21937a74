//! What policies could do, with no call in hand.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_routing::{Decision, DecisionKind};
use usher_targets::{Capability, Glob, Space};

use crate::discovery::registered;
use crate::documents::{Applies, CapabilityFacts};
use crate::layer::Layer;
use crate::{Phase, PolicyId, Rulebook, merge};

/// Where a policy can be evaluated. It is not a verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inspected {
    pub policy: PolicyId,
    pub applies: Applies,
    pub phases: Vec<Phase>,
    /// The registered capabilities that its scope takes in, and that its `except` does not wholly take out.
    pub capabilities: Vec<Capability>,
}

/// A rule that narrows where calls may run.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    pub policy: PolicyId,
    pub owner: Space,
    pub rule: usize,
    /// The policy's `scope.capabilities`.
    pub capabilities: Option<Vec<Glob>>,
    /// An `allow` with the rule's obligations and hints.
    pub decision: Decision,
}

impl Rulebook {
    /// The layers above `owner`, its own and those below it.
    fn around(&self, owner: &Space) -> Vec<&Layer> {
        let above = self.layers(owner).into_iter().filter(|layer| layer.space != *owner);
        above.chain(self.layers_from(owner)).collect()
    }

    /// Each policy that reaches `owner` or a space below it. For `system` that is every org's.
    pub fn inspect(&self, owner: &Space) -> Vec<Inspected> {
        let mut report = Vec::new();
        for layer in self.around(owner).into_iter().filter(|layer| !layer.policies.all.is_empty()) {
            let related = self.around(if owner.contains(&layer.space) { &layer.space } else { owner });
            let known: Vec<_> = related.into_iter().flat_map(|layer| registered(&[layer])).collect();
            for policy in &layer.policies.all {
                let is_open = |facts: &&&CapabilityFacts| {
                    policy.scope.as_ref().is_none_or(|scope| scope.includes_some(facts))
                        && !policy.except.as_ref().is_some_and(|except| except.exempts_all(facts, policy.level))
                };
                let mut capabilities: Vec<_> = known.iter().filter(is_open).map(|f| f.capability.clone()).collect();
                capabilities.sort();
                capabilities.dedup();
                let (applies, phases) = (policy.source.applies, policy.source.phases.clone());
                report.push(Inspected { policy: policy.id.clone(), applies, phases, capabilities });
            }
        }
        report
    }

    /// The rules with a hard routing constraint, among the policies that [`inspect`](Self::inspect) lists.
    pub fn demands(&self, owner: &Space) -> Vec<Demand> {
        let mut demands = Vec::new();
        for policy in self.around(owner).into_iter().flat_map(|layer| &layer.policies.all) {
            let terms = policy.source.rules.iter().enumerate().filter_map(|(index, rule)| Some((index, rule.terms()?)));
            for (rule, (obligations, hints)) in
                terms.filter(|(_, (o, hints))| merge::constraints(o, hints).next().is_some())
            {
                demands.push(Demand {
                    policy: policy.id.clone(),
                    owner: policy.source.owner.clone(),
                    rule,
                    capabilities: policy.source.scope.as_ref().and_then(|scope| scope.capabilities.clone()),
                    decision: Decision {
                        obligations: obligations.to_vec(),
                        route_hints: hints.clone(),
                        ..Decision::new(DecisionKind::Allow)
                    },
                });
            }
        }
        demands
    }
}
