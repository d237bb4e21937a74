//! What a change would do to the routes that are in use and to the work that is queued.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_policy::{PolicyId, Rulebook};
use usher_registry::{DocumentId, Edit, Kind, Registry};
use usher_routing::{Constraint, Constraints, DecisionKind, InvocationId, Reason, eliminated_by};
use usher_scheduler::Backlog;
use usher_targets::{Owner, Refused};

use crate::forecast::{Forecast, Ruling, at_delivery};
use crate::{Route, RouteName};

/// How many of a route's stranded invocations are named.
const NAMED: usize = 100;

/// What a change would do. Each list has the most requests first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Impact {
    /// Routed now; afterwards without a runner, or denied.
    pub broken: Vec<Affected>,
    /// Not routed now, and routed afterwards. The cause is the one that holds now.
    pub mended: Vec<Affected>,
    /// Routes that ask for approval first, and could no longer run once they have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub broken_after_approval: Vec<Affected>,
    /// Routed now; afterwards they would wait for an approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gated: Vec<Affected>,
    /// Queued invocations that have a runner to wait for now, and afterwards none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stranded: Vec<Stranded>,
    /// Routes whose fate depends on inputs, which are not remembered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncertain: Vec<Uncertain>,
}

/// A route whose outcome would change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Affected {
    #[serde(flatten)]
    pub route: RouteName,
    pub requests: u64,
    /// The first step that leaves no runner; null where policy is the cause.
    pub eliminated_by: Option<Constraint>,
    /// The reason, if policy denies the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied: Option<Reason>,
}

/// Queued invocations of one route. `requests` counts them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stranded {
    #[serde(flatten)]
    pub affected: Affected,
    /// The first hundred.
    pub invocations: Vec<InvocationId>,
}

/// A route that the plan cannot judge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Uncertain {
    #[serde(flatten)]
    pub route: RouteName,
    pub requests: u64,
    /// The policies that read its input.
    pub policies: Vec<PolicyId>,
}

impl Impact {
    /// Whether anything that can run now could not afterwards.
    pub fn breaks(&self) -> bool {
        !(self.broken.is_empty() && self.broken_after_approval.is_empty() && self.stranded.is_empty())
    }
}

/// What would become of a call.
#[derive(Debug, Clone)]
struct Fate {
    ruling: Ruling,
    eliminated_by: Option<Constraint>,
}

impl Fate {
    fn can_run(&self) -> bool {
        self.ruling.kind != DecisionKind::Deny && self.eliminated_by.is_none()
    }

    fn is_routed(&self) -> bool {
        self.can_run() && self.ruling.kind == DecisionKind::Allow
    }

    /// Adds `requests` to the entry for this cause among one route's, and gives the entry's index.
    fn tally(&self, entries: &mut Vec<Affected>, route: &Constraints, requests: u64) -> usize {
        let unexplained = || usher_policy::Denial::PolicyDenied.as_str().parse().ok();
        let denied = (self.ruling.kind == DecisionKind::Deny).then(|| self.ruling.reason.clone().or_else(unexplained));
        let (denied, eliminated_by) = (denied.flatten(), self.eliminated_by.clone());
        let known = entries.iter().position(|entry| entry.denied == denied && entry.eliminated_by == eliminated_by);
        let index = known.unwrap_or_else(|| {
            entries.push(Affected { route: RouteName::of(route), requests: 0, eliminated_by, denied });
            entries.len() - 1
        });
        entries[index].requests = entries[index].requests.saturating_add(requests);
        index
    }
}

/// Routes on one registry, once for each set of constraints.
struct Router<'a> {
    registry: &'a Registry,
    known: HashMap<Constraints, Option<Constraint>>,
}

impl<'a> Router<'a> {
    fn new(registry: &'a Registry) -> Self {
        Self { registry, known: HashMap::default() }
    }

    fn fate(&mut self, ruling: Ruling) -> Fate {
        if ruling.kind == DecisionKind::Deny {
            return Fate { ruling, eliminated_by: None };
        }
        let route = |wanted: &Constraints| eliminated_by(&self.registry.fleet().view(wanted.owner()), wanted);
        let step = self.known.entry(ruling.constraints.clone()).or_insert_with_key(route).clone();
        let attributed = |step| Constraint { set_by: usher_policy::source_of(&ruling.sources, &step), ..step };
        Fate { eliminated_by: step.map(attributed), ruling }
    }
}

/// What the edits touch.
struct Reach {
    owners: BTreeSet<Owner>,
    changes_policy: bool,
    policies: BTreeSet<String>,
}

impl Reach {
    fn of(edits: &[Edit]) -> Self {
        let ids: Vec<DocumentId> = edits.iter().filter_map(Edit::subject).collect();
        let routable = ids.iter().filter(|id| !matches!(id.kind, Kind::Quota | Kind::Enrollment));
        Self {
            owners: routable.map(|id| id.owner.owner()).collect(),
            changes_policy: ids.iter().any(|id| id.kind.of_policy().is_some()),
            policies: ids
                .iter()
                .filter(|id| id.kind == Kind::Policy)
                .map(|id| format!("{}/{}", id.owner, id.name))
                .collect(),
        }
    }

    fn includes(&self, owner: &Owner) -> bool {
        self.owners.contains(owner) || self.owners.contains(&Owner::system())
    }
}

/// One sample before the change.
struct Before {
    forecast: Forecast,
    /// Its fate rests on what the call really got, as the forecast could not account for that.
    is_recorded: bool,
    fate: Fate,
}

/// Routes everything that `edits` can affect, before them and after. `registry` is left as it was.
pub fn plan(
    registry: &mut Registry,
    edits: &[Edit],
    routes: &[Route],
    queued: &[Backlog],
    now: Timestamp,
) -> Result<Impact, Refused> {
    let reach = Reach::of(edits);
    let is_reached = |route: &&Route| route.constraints().is_some_and(|wanted| reach.includes(wanted.owner()));
    let routes: Vec<&Route> = routes.iter().filter(is_reached).collect();
    let queued: Vec<&Backlog> = queued.iter().filter(|backlog| reach.includes(backlog.constraints.owner())).collect();

    let mut router = Router::new(registry);
    let before: Vec<Vec<Before>> = routes.iter().map(|route| look_before(&mut router, route, now)).collect();
    let policy = reach.changes_policy.then(|| registry.rulebook());
    let could_run =
        |backlog: &&Backlog| queued_fates(&mut router, backlog, policy, now).iter().map(Fate::can_run).collect();
    let could_run: Vec<Vec<bool>> = queued.iter().map(could_run).collect();

    registry.suppose(edits, |registry| {
        let (mut router, mut impact) = (Router::new(registry), Impact::default());
        for (route, before) in routes.iter().zip(before) {
            impact.extend(compare(&mut router, &reach, route, before, now));
        }
        let policy = reach.changes_policy.then(|| registry.rulebook());
        for (backlog, could_run) in queued.iter().zip(could_run) {
            impact.stranded.extend(strand(backlog, &could_run, &queued_fates(&mut router, backlog, policy, now)));
        }
        impact.sorted()
    })
}

fn look_before(router: &mut Router<'_>, route: &Route, now: Timestamp) -> Vec<Before> {
    let look = |caller: &crate::route::Caller| {
        let forecast = caller.sample.forecast(router.registry.rulebook(), route.purpose(), now);
        let recorded = caller.sample.beyond(&forecast, route.purpose());
        let is_recorded = recorded.is_some();
        Before { fate: router.fate(recorded.unwrap_or_else(|| forecast.ruling.clone())), forecast, is_recorded }
    };
    route.callers.iter().map(look).collect()
}

/// The impact on one route.
fn compare(router: &mut Router<'_>, reach: &Reach, route: &Route, before: Vec<Before>, now: Timestamp) -> Impact {
    let mut impact = Impact::default();
    let Some(name) = route.constraints() else { return impact };
    let (mut doubtful_requests, mut doubts) = (0u64, BTreeSet::new());
    for (caller, Before { forecast, is_recorded, fate: was }) in route.callers.iter().zip(before) {
        let later = match reach.changes_policy {
            true => caller.sample.forecast(router.registry.rulebook(), route.purpose(), now),
            false => forecast.clone(),
        };
        let has_moved = !later.ruling.is_like(&forecast.ruling);
        let is_denied = has_moved && later.ruling.kind == DecisionKind::Deny;
        // A policy that reads the input can only tighten, so a forecast that cannot run is certain without it.
        let is_doubt = |id: &&PolicyId| reach.policies.contains(id.as_str()) || (is_recorded && has_moved);
        let unheard: Vec<_> = forecast.unheard.iter().chain(&later.unheard).filter(is_doubt).cloned().collect();
        let mut will = router.fate(later.ruling);
        let is_certain = has_moved && (is_denied || !will.can_run());
        if is_recorded && !is_certain {
            will = router.fate(was.ruling.clone());
        }
        if !unheard.is_empty() && !is_certain {
            doubtful_requests = doubtful_requests.saturating_add(caller.requests);
            doubts.extend(unheard);
        }
        let (list, cause) = match (was.is_routed(), will.is_routed()) {
            (true, false) if will.can_run() => (&mut impact.gated, &will),
            (true, false) => (&mut impact.broken, &will),
            (false, true) => (&mut impact.mended, &was),
            (false, false) if was.can_run() && !will.can_run() => (&mut impact.broken_after_approval, &will),
            _ => continue,
        };
        cause.tally(list, &name, caller.requests);
    }
    if !doubts.is_empty() {
        let policies = doubts.into_iter().collect();
        impact.uncertain.push(Uncertain { route: RouteName::of(&name), requests: doubtful_requests, policies });
    }
    impact
}

/// One fate for each invocation if `policy` is to be asked, and otherwise one for them all.
fn queued_fates(router: &mut Router<'_>, backlog: &Backlog, policy: Option<&Rulebook>, now: Timestamp) -> Vec<Fate> {
    match policy {
        Some(rulebook) => backlog.invocations.iter().map(|one| router.fate(at_delivery(one, rulebook, now))).collect(),
        None => {
            let sources = backlog.invocations.first().map_or_default(|first| first.grounds.sources.clone());
            let constraints = Constraints::clone(&backlog.constraints);
            vec![router.fate(Ruling { kind: DecisionKind::Allow, reason: None, constraints, sources })]
        }
    }
}

fn strand(backlog: &Backlog, could_run: &[bool], fates: &[Fate]) -> Vec<Stranded> {
    let (mut entries, mut ids) = (Vec::new(), Vec::<Vec<InvocationId>>::new());
    for (invocation, (could_run, fate)) in backlog.invocations.iter().zip(could_run.iter().zip(fates).cycle()) {
        if *could_run && !fate.can_run() {
            let index = fate.tally(&mut entries, &backlog.constraints, 1);
            ids.resize_with(entries.len(), Vec::new);
            if ids[index].len() < NAMED {
                ids[index].push(invocation.id.clone());
            }
        }
    }
    entries.into_iter().zip(ids).map(|(affected, invocations)| Stranded { affected, invocations }).collect()
}

impl Impact {
    fn extend(&mut self, other: Self) {
        self.broken.extend(other.broken);
        self.mended.extend(other.mended);
        self.broken_after_approval.extend(other.broken_after_approval);
        self.gated.extend(other.gated);
        self.uncertain.extend(other.uncertain);
    }

    fn sorted(mut self) -> Self {
        let order = |a: &Affected, b: &Affected| (b.requests, &a.route.id).cmp(&(a.requests, &b.route.id));
        for list in [&mut self.broken, &mut self.mended, &mut self.broken_after_approval, &mut self.gated] {
            list.sort_by(order);
        }
        self.stranded.sort_by(|a, b| order(&a.affected, &b.affected));
        self.uncertain.sort_by(|a, b| (b.requests, &a.route.id).cmp(&(a.requests, &b.route.id)));
        self
    }
}
