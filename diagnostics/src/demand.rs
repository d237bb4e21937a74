//! Work and slots for each queue of each target, for autoscalers.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_registry::Registry;
use usher_routing::{Constraint, eliminated_by};
use usher_scheduler::{Backlog, Invocation};
use usher_targets::{Filter, Fleet, Owner, Queue, RunnerState, Slug, Target, TargetId, TargetStatus};

use crate::RouteName;
use crate::prospects::Prospects;

/// One queue of one target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueDemand {
    /// The target's.
    pub owner: Owner,
    pub target: Slug,
    pub queue: Queue,
    /// Invocations whose runners are all busy. Each is counted on one target.
    pub queued: u64,
    /// Invocations with no available runner. Each is counted on every target whose enrollments could meet it.
    pub waiting: u64,
    /// Of both sorts; 0 if there are none.
    pub oldest_wait_seconds: f64,
    /// Available runners. One that serves several queues counts in each, as do its slots.
    pub runners: u64,
    pub free_slots: u64,
    /// Also those of runners that are draining.
    pub busy_slots: u64,
}

/// Work with no available runner, which no enrollment could meet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unmet {
    #[serde(flatten)]
    pub route: RouteName,
    pub waiting: u64,
    pub oldest_wait_seconds: f64,
    pub eliminated_by: Constraint,
}

/// What there is to do, and what there is to do it with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DemandReport {
    /// In order of owner, target and queue. An org gets its own, and the shared ones on which it has work.
    pub queues: Vec<QueueDemand>,
    pub unmet: Vec<Unmet>,
    /// In all, with each invocation counted once.
    pub queued: u64,
    pub waiting: u64,
    pub oldest_wait_seconds: f64,
}

struct Rows<'a> {
    fleet: &'a Fleet,
    by_target: BTreeMap<TargetId, Vec<QueueDemand>>,
}

fn slots_of(fleet: &Fleet, target: &Target) -> Vec<QueueDemand> {
    let empty = |queue: &Queue| QueueDemand {
        owner: target.owner.clone(),
        target: target.slug.clone(),
        queue: queue.clone(),
        queued: 0,
        waiting: 0,
        oldest_wait_seconds: 0.0,
        runners: 0,
        free_slots: 0,
        busy_slots: 0,
    };
    let mut rows: Vec<_> = target.queues.iter().map(empty).collect();
    rows.sort_by(|a, b| a.queue.cmp(&b.queue));
    rows.dedup();
    for member in fleet.runners_of(&target.id(), None).filter(|member| member.runner.state != RunnerState::Offline) {
        let is_available = target.status == TargetStatus::Active && member.runner.state == RunnerState::Ready;
        for row in
            rows.iter_mut().filter(|row| member.runner.queues.as_ref().is_none_or(|own| own.contains(&row.queue)))
        {
            row.busy_slots += u64::from(member.busy);
            if is_available {
                row.runners += 1;
                row.free_slots += u64::from(member.runner.slots.saturating_sub(member.busy));
            }
        }
    }
    rows
}

impl Rows<'_> {
    fn of(&mut self, id: TargetId) -> &mut Vec<QueueDemand> {
        let fleet = self.fleet;
        let slots = |id: &TargetId| fleet.target(&id.owner, &id.slug).map(|target| slots_of(fleet, target));
        self.by_target.entry(id).or_insert_with_key(|id| slots(id).unwrap_or_default())
    }

    fn add(&mut self, id: TargetId, queue: &Queue, [queued, waiting]: [u64; 2], oldest: f64) {
        if let Some(row) = self.of(id).iter_mut().find(|row| row.queue == *queue) {
            (row.queued, row.waiting) = (row.queued + queued, row.waiting + waiting);
            row.oldest_wait_seconds = row.oldest_wait_seconds.max(oldest);
        }
    }
}

/// The demand of `queued` on the targets of `owner`, or of everybody.
pub fn demand(registry: &Registry, owner: Option<&Owner>, queued: &[Backlog], now: Timestamp) -> DemandReport {
    let (fleet, prospects) = (registry.fleet(), OnceCell::new());
    let (mut rows, mut report) = (Rows { fleet, by_target: BTreeMap::new() }, DemandReport::default());
    let owners = fleet.owners().filter(|held| owner.is_none_or(|owner| owner == *held));
    for target in owners.flat_map(|owner| fleet.targets_of(owner)) {
        rows.of(target.id());
    }
    let wait = |invocation: &Arc<Invocation>| now.duration_since(invocation.since).as_millis().max(0) as f64 / 1000.0;
    for Backlog { constraints, invocations } in queued {
        let (view, queue) = (fleet.view(constraints.owner()), constraints.queue());
        let (count, oldest) = (invocations.len() as u64, invocations.iter().map(wait).fold(0.0, f64::max));
        report.oldest_wait_seconds = report.oldest_wait_seconds.max(oldest);
        if let Some(eliminated_by) = eliminated_by(&view, constraints) {
            report.waiting += count;
            let targets = prospects.get_or_init(|| Prospects::new(registry)).targets_for(constraints);
            if targets.is_empty() {
                let route = RouteName::of(constraints);
                report.unmet.push(Unmet { route, waiting: count, oldest_wait_seconds: oldest, eliminated_by });
            }
            targets.into_iter().for_each(|target| rows.add(target, &queue, [0, count], oldest));
            continue;
        }
        report.queued += count;
        // Work stays on the target where it was placed for as long as a runner there could take it.
        let runners = constraints.candidates(&view);
        let mut homes = BTreeMap::new();
        for invocation in invocations {
            let placed = invocation.placement.as_ref().map(|placement| &placement.target);
            let home = homes.entry(placed).or_insert_with(|| {
                let there = placed.map(|slug| view.passing(&runners, &Filter::Target(slug.clone())));
                let able = there.filter(|there| !there.is_empty()).unwrap_or_else(|| runners.clone());
                view.sample(able, 1).pop().map(|member| member.target.id())
            });
            home.iter().for_each(|target| rows.add(target.clone(), &queue, [1, 0], wait(invocation)));
        }
    }
    report.unmet.sort_by(|a, b| (b.waiting, &a.route.id).cmp(&(a.waiting, &b.route.id)));
    report.queues = rows.by_target.into_values().flatten().collect();
    report
}

/// How many runners each owner has in each state. A ready runner on a target that is not active counts as draining.
pub fn census(registry: &Registry, owner: Option<&Owner>) -> Vec<(Owner, BTreeMap<RunnerState, u64>)> {
    let fleet = registry.fleet();
    let count = |owner: &Owner| {
        let mut counts: BTreeMap<_, _> = RunnerState::ALL.iter().map(|&state| (state, 0)).collect();
        for member in fleet.targets_of(owner).flat_map(|target| fleet.runners_of(&target.id(), None)) {
            let is_held_back =
                member.runner.state == RunnerState::Ready && member.target.status != TargetStatus::Active;
            *counts.entry(if is_held_back { RunnerState::Draining } else { member.runner.state }).or_default() += 1;
        }
        (owner.clone(), counts)
    };
    fleet.owners().filter(|held| owner.is_none_or(|owner| owner == *held)).map(count).collect()
}
