//! One set of hard constraints that has been asked for, with samples of the calls that asked.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::{Payload, vocabulary};
use usher_policy::{Phase, PolicyId, Question};
use usher_registry::Registry;
use usher_routing::{
    Constraint, ConstraintName, Constraints, Context, Decision, DecisionKind, Purpose, Request, Step, Wishes,
    eliminated_by,
};
use usher_targets::{Classification, Filter, Owner};

/// How many different callers of one route are sampled. Later ones are counted with one that was decided alike.
const CALLERS: usize = 8;
/// `attributes` and `usage` are kept in a sample up to this size.
const SIDE_PAYLOAD_BYTES: usize = 1024;

vocabulary! {
    /// How a call was answered.
    pub enum RouteOutcome: "outcome" {
        Routed = "routed",
        NoRunner = "no-runner",
        NeedsApproval = "needs-approval",
        Denied = "denied",
    }
}

impl RouteOutcome {
    pub fn of(kind: DecisionKind, has_runner: bool) -> Self {
        match kind {
            DecisionKind::Deny => Self::Denied,
            DecisionKind::NeedsApproval => Self::NeedsApproval,
            DecisionKind::Allow if has_runner => Self::Routed,
            DecisionKind::Allow => Self::NoRunner,
        }
    }
}

/// One call, as it was answered.
#[derive(Debug, Clone, Copy)]
pub struct Sighting<'a> {
    /// With the classification that policy found.
    pub request: &'a Request,
    pub constraints: &'a Constraints,
    /// The classification that the caller gave.
    pub declared: Classification,
    /// The decision that policies tightened; `None` for the grants.
    pub base: Option<&'a Decision>,
    pub decision: &'a Decision,
    /// The verdict's attached policies.
    pub attached: &'a [PolicyId],
    pub purpose: Purpose,
    pub eliminated_by: Option<&'a Constraint>,
    pub at: Timestamp,
}

/// Tells apart the callers that policy is likely to tell apart. It means nothing in another process.
fn likeness(context: &Context, base: Option<&Decision>, declared: Classification, kind: DecisionKind) -> u64 {
    static HASHER: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);
    let base = base.map(|base| {
        let hints = &base.route_hints;
        (
            base.kind,
            base.obligations.len(),
            &hints.required_runner_labels,
            &hints.required_region,
            hints.require_customer_edge,
        )
    });
    let who = (&context.space, &context.subject, context.caller, &context.surface, &context.workflow, &context.model);
    HASHER.hash_one((who, &context.policies, base, declared, kind))
}

impl Sighting<'_> {
    pub fn outcome(&self) -> RouteOutcome {
        RouteOutcome::of(self.decision.kind, self.eliminated_by.is_none())
    }

    pub(crate) fn likeness(&self) -> u64 {
        likeness(&self.request.context, self.base, self.declared, self.decision.kind)
    }

    /// The call without its input, its ids, its credential and its author's words.
    pub(crate) fn sample(&self) -> Sample {
        let (context, wishes) = (&self.request.context, &self.request.placement);
        let small =
            |payload: &Option<Payload>| payload.clone().filter(|kept| kept.as_str().len() <= SIDE_PAYLOAD_BYTES);
        let bare = |decision: &Decision| Decision {
            reason: decision.reason.clone(),
            obligations: decision.obligations.clone(),
            route_hints: decision.route_hints.clone(),
            ..Decision::new(decision.kind)
        };
        let request = Request {
            context: Context {
                data_classification: self.declared,
                usage: small(&context.usage),
                attributes: small(&context.attributes),
                input: None,
                invocation_id: None,
                parent_invocation_id: None,
                trace_id: None,
                ..context.clone()
            },
            decision: self.base.map(bare),
            placement: Wishes { affinity_key: None, ..wishes.clone() },
        };
        Sample {
            request,
            decision: bare(self.decision),
            classification: context.data_classification,
            inherited: if context.parent_invocation_id.is_some() { self.attached.to_vec() } else { Vec::new() },
            input_unknown: context.input.is_some(),
        }
    }
}

/// Enough of a call to put it to policy again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sample {
    /// As it was sent, so its `decision` is the base.
    pub request: Request,
    /// What policy made of it then.
    pub decision: Decision,
    pub classification: Classification,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<PolicyId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub input_unknown: bool,
}

impl Sample {
    pub fn constraints(&self, purpose: Purpose) -> Constraints {
        Constraints::classified(&self.request, self.classification, &self.decision, purpose)
    }
}

/// A sample, and the calls that it stands for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Caller {
    pub sample: Arc<Sample>,
    pub requests: u64,
    pub last_seen: Timestamp,
    #[serde(skip)]
    likeness: u64,
    /// What it counts for against a book's bounds.
    #[serde(skip)]
    pub bytes: usize,
}

impl Caller {
    /// Beside the sample's text: its counts, its key and its places in maps.
    const OVERHEAD_BYTES: usize = 256;

    pub fn new(sample: Arc<Sample>, requests: u64, last_seen: Timestamp) -> Self {
        let Request { context, decision: base, .. } = &sample.request;
        Self {
            likeness: likeness(context, base.as_ref(), context.data_classification, sample.decision.kind),
            bytes: Self::OVERHEAD_BYTES + serde_json::to_vec(&sample).map_or(0, |json| json.len()),
            sample,
            requests,
            last_seen,
        }
    }
}

/// What is remembered about one set of hard constraints.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub(crate) dispatched: bool,
    pub(crate) callers: Vec<Caller>,
    pub(crate) first_seen: Timestamp,
    pub(crate) last_seen: Timestamp,
    pub(crate) outcome: RouteOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) eliminated_by: Option<Constraint>,
}

impl Route {
    pub(crate) fn new(sighting: &Sighting<'_>, caller: Caller) -> Self {
        Self {
            dispatched: sighting.purpose == Purpose::Dispatch,
            callers: vec![caller],
            first_seen: sighting.at,
            last_seen: sighting.at,
            outcome: sighting.outcome(),
            eliminated_by: sighting.eliminated_by.cloned(),
        }
    }

    /// The routes of some requests under `registry`, for work offline. Every request is kept whole, input included.
    pub fn of_requests(registry: &Registry, requests: Vec<Request>, now: Timestamp) -> Vec<Self> {
        let mut routes: HashMap<Constraints, Self> = HashMap::default();
        for request in requests {
            let question = Question::new(Phase::Invocation, &request.context, now);
            let verdict = registry.rulebook().decide(&Question { base: request.decision.as_ref().into(), ..question });
            let (decision, classification) = (verdict.decision, verdict.classification);
            let sample = Sample { request, decision, classification, inherited: Vec::new(), input_unknown: false };
            let route = routes.entry(sample.constraints(Purpose::Route)).or_insert_with_key(|constraints| {
                let eliminated_by = eliminated_by(&registry.fleet().view(constraints.owner()), constraints);
                let outcome = RouteOutcome::of(sample.decision.kind, eliminated_by.is_none());
                Self { dispatched: false, callers: Vec::new(), first_seen: now, last_seen: now, outcome, eliminated_by }
            });
            route.callers.push(Caller { sample: sample.into(), requests: 1, last_seen: now, likeness: 0, bytes: 0 });
        }
        routes.into_values().collect()
    }

    pub(crate) fn purpose(&self) -> Purpose {
        if self.dispatched { Purpose::Dispatch } else { Purpose::Route }
    }

    /// `None` only for a route that was read from damaged data.
    pub(crate) fn constraints(&self) -> Option<Constraints> {
        self.callers.first().map(|caller| caller.sample.constraints(self.purpose()))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.callers.iter().map(|caller| caller.bytes).sum()
    }

    pub fn requests(&self) -> u64 {
        self.callers.iter().fold(0, |sum, caller| sum.saturating_add(caller.requests))
    }

    pub fn outcome(&self) -> RouteOutcome {
        self.outcome
    }

    pub fn last_seen(&self) -> Timestamp {
        self.last_seen
    }

    /// Of the last outcome, if there was no runner.
    pub fn eliminated_by(&self) -> Option<&Constraint> {
        self.eliminated_by.as_ref()
    }

    /// The caller under which a call is counted, unless it needs a sample of its own.
    pub(crate) fn stand_in(&mut self, likeness: u64, kind: DecisionKind) -> Option<&mut Caller> {
        let same = self.callers.iter().position(|caller| caller.likeness == likeness);
        let alike = || self.callers.iter().rposition(|caller| caller.sample.decision.kind == kind);
        let index = same.or_else(|| (self.callers.len() >= CALLERS).then(alike).flatten())?;
        self.callers.get_mut(index)
    }

    /// Takes in what another book has counted. Says whether more than counts and times changed.
    pub(crate) fn absorb(&mut self, other: Self) -> bool {
        let mut is_news = false;
        for caller in other.callers {
            match self.stand_in(caller.likeness, caller.sample.decision.kind) {
                Some(held) => {
                    held.requests = held.requests.saturating_add(caller.requests);
                    held.last_seen = held.last_seen.max(caller.last_seen);
                }
                None => {
                    is_news = true;
                    self.callers.push(caller);
                }
            }
        }
        self.first_seen = self.first_seen.min(other.first_seen);
        if other.last_seen >= self.last_seen {
            is_news |= (self.outcome, &self.eliminated_by) != (other.outcome, &other.eliminated_by);
            (self.last_seen, self.outcome, self.eliminated_by) = (other.last_seen, other.outcome, other.eliminated_by);
        }
        is_news
    }

    /// Works out again what is not stored.
    pub(crate) fn revived(mut self) -> Self {
        for caller in &mut self.callers {
            *caller = Caller::new(caller.sample.clone(), caller.requests, caller.last_seen);
        }
        self
    }

    pub fn summary(&self) -> Option<RouteSummary> {
        let subjects = self.callers.iter().filter_map(|caller| caller.sample.request.context.subject.as_ref());
        Some(RouteSummary {
            route: RouteName::of(&self.constraints()?),
            requests: self.requests(),
            first_seen: self.first_seen,
            last_seen: self.last_seen,
            last_outcome: self.outcome,
            eliminated_by: self.eliminated_by.clone(),
            subjects: subjects
                .map(ToString::to_string)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
        })
    }
}

/// A route's identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RouteName {
    /// The same for the same owner and constraints, on any server.
    pub id: String,
    pub owner: Owner,
    /// The hard steps after `available`, less the default queue and environment.
    pub constraints: Vec<Constraint>,
}

impl RouteName {
    pub fn of(constraints: &Constraints) -> Self {
        let defaults = [Filter::Queue(Default::default()), Filter::Environment(Default::default())];
        let steps = constraints.steps().iter().filter(|step| !defaults.contains(&step.filter));
        let (owner, constraints): (_, Vec<_>) = (constraints.owner().clone(), steps.map(Step::describe).collect());
        let text = format!("{owner}\n{}", usher_input::words::join(&constraints, "\n"));
        Self { id: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes())), owner, constraints }
    }
}

/// `train.run [required-label gpu=a100, transport pull]`.
impl fmt::Display for RouteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (capability, rest): (Vec<_>, Vec<_>) =
            self.constraints.iter().partition(|step| step.constraint == ConstraintName::Capability);
        capability.iter().filter_map(|step| step.value.as_ref()).try_for_each(|name| f.write_str(name))?;
        if rest.is_empty() { Ok(()) } else { write!(f, " [{}]", usher_input::words::join(rest, ", ")) }
    }
}

/// A route, and how often it has been asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Asked {
    #[serde(flatten)]
    pub route: RouteName,
    pub requests: u64,
}

/// A remembered route, as it is listed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteSummary {
    #[serde(flatten)]
    pub route: RouteName,
    pub requests: u64,
    #[schemars(with = "String")]
    pub first_seen: Timestamp,
    #[schemars(with = "String")]
    pub last_seen: Timestamp,
    pub last_outcome: RouteOutcome,
    /// Of the last outcome, if there was no runner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eliminated_by: Option<Constraint>,
    /// Some of those who asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<String>,
}
