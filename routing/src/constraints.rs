//! The hard steps of a request, in the one order in which they run and are reported.

use std::fmt;

use compact_str::{CompactString, ToCompactString};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::vocabulary;
use usher_targets::{Classification, Filter, LabelKey, Member, Owner, Queue, RunnerSet, Term, View};

use crate::{Decision, Obligation, Purpose, Request};

vocabulary! {
    /// The stable name of a hard step. The order is the funnel's: what exists, what can serve the call at all,
    /// what policy demands, and last what the caller would like, so that the step blamed is the most specific.
    pub enum ConstraintName: "constraint" {
        Registered = "registered",
        Available = "available",
        Target = "target",
        Queue = "queue",
        Capability = "capability",
        Environment = "environment",
        TrustTier = "trust-tier",
        DataClassification = "data-classification",
        EgressAllowlist = "egress-allowlist",
        RequireRunnerKind = "require-runner-kind",
        DataResidency = "data-residency",
        RequireCustomerEdge = "require-customer-edge",
        RequiredLabel = "required-label",
        RequiredRegion = "required-region",
        Selector = "selector",
        Transport = "transport",
    }
}

/// A hard step as it is reported.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Constraint {
    pub constraint: ConstraintName,
    /// The label key of a `required-label` or `selector` step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub key: Option<CompactString>,
    /// What the step asks for; for a `selector` step, the whole term.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub value: Option<CompactString>,
    /// The policy that demanded it, where Usher's own did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_by: Option<Box<str>>,
}

impl Constraint {
    /// A step that asks for no particular value.
    pub fn bare(constraint: ConstraintName) -> Self {
        Self { constraint, key: None, value: None, set_by: None }
    }
}

/// `required-label accelerator=a100`.
impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.key, &self.value) {
            (Some(key), Some(value)) if self.constraint == ConstraintName::RequiredLabel => {
                write!(f, "{} {key}={value}", self.constraint)
            }
            (_, Some(value)) => write!(f, "{} {value}", self.constraint),
            (_, None) => write!(f, "{}", self.constraint),
        }
    }
}

/// A hard step after `registered` and `available`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub name: ConstraintName,
    pub filter: Filter,
}

impl Step {
    pub fn describe(&self) -> Constraint {
        let text = |text: &str| Some(CompactString::from(text));
        let (key, value) = match &self.filter {
            Filter::Target(slug) => (None, text(slug.as_str())),
            Filter::Queue(queue) => (None, text(queue.as_str())),
            Filter::Capability(capability) => (None, text(capability.as_str())),
            Filter::Environment(environment) => (None, text(environment.as_str())),
            Filter::MinTrustTier(tier) => (None, text(tier.as_str())),
            Filter::Classification(level) => (None, text(level.as_str())),
            Filter::Kind(kind) => (None, text(kind.as_str())),
            Filter::CustomerPrivate if self.name == ConstraintName::DataResidency => (None, text("customer-private")),
            Filter::Pull => (None, text("pull")),
            Filter::Label(term) if self.name == ConstraintName::Selector => {
                (text(term.key.as_str()), Some(term.to_compact_string()))
            }
            Filter::Label(term) => (
                text(term.key.as_str()).filter(|_| self.name == ConstraintName::RequiredLabel),
                term.operator.wanted().and_then(|values| text(values.first()?.as_str())),
            ),
            _ => (None, None),
        };
        Constraint { key, value, ..Constraint::bare(self.name) }
    }
}

/// Everything that decides which runners may take a call. Two calls with equal constraints have the same candidates.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Constraints {
    owner: Owner,
    steps: Vec<Step>,
}

impl Constraints {
    /// The steps of `request` under `decision`, which may be stricter than the one that the request carries.
    pub fn new(request: &Request, decision: &Decision, purpose: Purpose) -> Self {
        Self::classified(request, request.context.data_classification, decision, purpose)
    }

    /// [`Self::new`], with `level` in place of the request's classification.
    pub fn classified(request: &Request, level: Classification, decision: &Decision, purpose: Purpose) -> Self {
        use ConstraintName as Name;
        let (context, wishes, hints) = (&request.context, &request.placement, &decision.route_hints);
        let obliges = |test: fn(&Obligation) -> bool| decision.obligations.iter().any(test);
        let mut steps = Vec::with_capacity(12);
        let mut add = |name, filter: Option<Filter>| steps.extend(filter.map(|filter| Step { name, filter }));

        add(Name::Target, wishes.target.clone().map(Filter::Target));
        add(Name::Queue, Some(Filter::Queue(wishes.queue.clone().unwrap_or_default())));
        add(Name::Capability, Some(Filter::Capability(context.capability.clone())));
        add(Name::Environment, Some(Filter::Environment(context.environment())));
        add(Name::TrustTier, wishes.min_trust_tier.map(Filter::MinTrustTier));
        add(Name::DataClassification, (level > Classification::Public).then_some(Filter::Classification(level)));
        let limits_egress = obliges(|obligation| matches!(obligation, Obligation::EgressAllowlist { .. }));
        add(Name::EgressAllowlist, limits_egress.then_some(Filter::EnforcesEgress));
        for (index, obligation) in decision.obligations.iter().enumerate() {
            if let Obligation::RequireRunnerKind { runner_kind } = obligation {
                let is_first = !decision.obligations[..index].contains(obligation);
                add(Name::RequireRunnerKind, is_first.then_some(Filter::Kind(*runner_kind)));
            }
        }
        let resident = obliges(|obligation| matches!(obligation, Obligation::DataResidency { .. }));
        add(Name::DataResidency, resident.then_some(Filter::CustomerPrivate));
        add(Name::RequireCustomerEdge, hints.require_customer_edge.then_some(Filter::CustomerPrivate));
        for (key, value) in hints.required_runner_labels.iter() {
            add(Name::RequiredLabel, Some(Filter::Label(Term::equals(key.clone(), value.clone()))));
        }
        let region = hints.required_region.clone();
        add(Name::RequiredRegion, region.map(|region| Filter::Label(Term::equals(LabelKey::region(), region))));
        for term in wishes.selector.terms() {
            add(Name::Selector, Some(Filter::Label(term.clone())));
        }
        add(Name::Transport, (purpose == Purpose::Dispatch).then_some(Filter::Pull));
        Self { owner: context.space.owner(), steps }
    }

    /// Whose view of the fleet applies.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The rows of its funnel.
    pub fn rows(&self) -> impl Iterator<Item = Constraint> {
        let first = [ConstraintName::Registered, ConstraintName::Available].map(Constraint::bare);
        first.into_iter().chain(self.steps.iter().map(Step::describe))
    }

    pub fn queue(&self) -> Queue {
        let named = self.steps.iter().find_map(|step| match &step.filter {
            Filter::Queue(queue) => Some(queue.clone()),
            _ => None,
        });
        named.unwrap_or_default()
    }

    /// The runners that pass every step but `available`.
    pub fn matching(&self, view: &View<'_>) -> RunnerSet {
        let mut set = view.registered();
        self.steps.iter().for_each(|step| view.narrow(&mut set, &step.filter));
        set
    }

    /// The runners that pass every step.
    pub fn candidates(&self, view: &View<'_>) -> RunnerSet {
        let mut set = self.matching(view);
        view.narrow(&mut set, &Filter::Available);
        set
    }

    /// Whether one runner passes every step but `available`.
    pub fn matches(&self, view: &View<'_>, member: &Member<'_>) -> bool {
        view.sees(member) && self.steps.iter().all(|step| member.passes(&step.filter))
    }
}
