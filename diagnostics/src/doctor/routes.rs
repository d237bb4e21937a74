//! Routes that have no runner, or hang on one runner or one target.

use foldhash::HashMap;
use jiff::Timestamp;
use usher_registry::Registry;
use usher_routing::{Constraints, DecisionKind, eliminated_by};

use super::{Examination, Finding, FindingKind};
use crate::{Asked, Route, RouteName};

/// The constraints that the callers of `routes` would get now, with their requests.
pub(super) fn in_use(
    routes: &[Route],
    registry: &Registry,
    now: Timestamp,
    counts: impl Fn(DecisionKind) -> bool,
) -> Vec<(Constraints, u64)> {
    let mut wanted: HashMap<Constraints, u64> = HashMap::default();
    for route in routes {
        for caller in &route.callers {
            let ruling = caller.sample.ruling(registry.rulebook(), route.purpose(), now);
            if counts(ruling.kind) {
                let requests = wanted.entry(ruling.constraints).or_default();
                *requests = requests.saturating_add(caller.requests);
            }
        }
    }
    wanted.into_iter().collect()
}

pub(super) fn examine(scope: &Examination<'_>) -> Vec<Finding> {
    let examine = |(constraints, requests): (Constraints, u64)| {
        let view = scope.registry.fleet().view(constraints.owner());
        let runners = constraints.candidates(&view);
        let (kind, fault) = match view.members(&runners).next() {
            None => {
                let step = eliminated_by(&view, &constraints)?;
                (
                    FindingKind::BrokenRoute,
                    format!("has no runner: the step {step} leaves nobody; `usher explain` shows why"),
                )
            }
            Some(only) if runners.len() == 1 => {
                (FindingKind::SingleRunner, format!("hangs on the runner {}; add a second", only.runner.id()))
            }
            Some(first) if runners.is_subset(&view.neighbours(&first)) => {
                let (target, count) = (first.target.id(), runners.len());
                (
                    FindingKind::SingleTarget,
                    format!("hangs on the target {target}, which has all {count} of its runners"),
                )
            }
            Some(_) => return None,
        };
        let route = RouteName::of(&constraints);
        let finding = Finding::new(kind, &route.owner, &route.id, format!("the route {route} {fault}"));
        Some(Finding { routes: vec![Asked { route, requests }], ..finding })
    };
    in_use(scope.routes, scope.registry, scope.now, |kind| kind != DecisionKind::Deny)
        .into_iter()
        .filter_map(examine)
        .collect()
}
