//! From the runners that qualify to the one that is chosen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::vocabulary;
use usher_targets::{
    Filter, Member, Name, Owner, Queue, QueueName, RunnerId, RunnerKind, RunnerSet, Slug, Term, Transport, View,
};

use crate::{Constraints, RouteHints};

vocabulary! {
    /// The stable name of a soft step, in the order in which they run.
    pub enum Preference: "preference" {
        FreeSlot = "free-slot",
        PreferredKind = "preferred-kind",
        PreferredLabel = "preferred-label",
        OwnTarget = "own-target",
        DefaultTarget = "default-target",
    }
}

/// What chooses among the runners that qualify. It never changes who qualifies.
#[derive(Debug, Clone, Copy)]
pub struct Preferences<'a> {
    pub hints: &'a RouteHints,
    pub tie_key: &'a str,
}

impl Preferences<'_> {
    /// Applies each soft step that leaves somebody, and tells `report` of each, with who is left and whether it did.
    pub(crate) fn narrow(
        &self,
        view: &View<'_>,
        set: &mut RunnerSet,
        mut report: impl FnMut(Preference, &Filter, &RunnerSet, bool),
    ) {
        let mut narrowed = RunnerSet::default();
        let mut prefer = |name, filter: Filter| {
            narrowed.clone_from(set);
            view.narrow(&mut narrowed, &filter);
            let applies = !narrowed.is_empty();
            if applies {
                std::mem::swap(set, &mut narrowed);
            }
            report(name, &filter, set, applies);
        };
        prefer(Preference::FreeSlot, Filter::FreeSlot);
        if let Some(kind) = self.hints.preferred_runner_kind {
            prefer(Preference::PreferredKind, Filter::Kind(kind));
        }
        for (key, value) in self.hints.preferred_runner_labels.iter() {
            prefer(Preference::PreferredLabel, Filter::Label(Term::equals(key.clone(), value.clone())));
        }
        prefer(Preference::OwnTarget, Filter::OwnTarget);
        prefer(Preference::DefaultTarget, Filter::DefaultTarget);
    }

    /// The preferred runner among `candidates`.
    pub fn choose<'a>(&self, view: &View<'a>, mut candidates: RunnerSet) -> Option<Member<'a>> {
        self.narrow(view, &mut candidates, |_, _, _, _| {});
        view.pick(candidates, self.tie_key)
    }
}

/// Where a call goes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub owner: Owner,
    pub target: Slug,
    /// Safe to publish on: every runner that serves this queue passes every hard step but `available`.
    pub queue: QueueName,
    pub runner: Name,
    pub runner_kind: RunnerKind,
    /// How many runners passed every hard step.
    pub candidates: usize,
}

impl Placement {
    /// A placement on the queue of `member`'s target.
    pub fn new(member: &Member<'_>, queue: Queue, candidates: usize) -> Self {
        let runner = member.runner;
        let (owner, target) = (runner.owner.clone(), runner.target.clone());
        let queue = QueueName { owner: owner.clone(), target: target.clone(), queue, runner: None };
        Self { owner, target, queue, runner: runner.name.clone(), runner_kind: runner.runner_kind, candidates }
    }

    pub fn runner_id(&self) -> RunnerId {
        RunnerId { owner: self.owner.clone(), target: self.target.clone(), name: self.runner.clone() }
    }
}

/// The runner for a call, or `None` if nobody passes every hard step.
pub fn select(view: &View<'_>, constraints: &Constraints, preferences: Preferences<'_>) -> Option<Placement> {
    let matching = constraints.matching(view);
    let candidates = view.passing(&matching, &Filter::Available);
    let count = Some(candidates.len()).filter(|&count| count > 0)?;
    let chosen = preferences.choose(view, candidates)?;
    let mut placement = Placement::new(&chosen, constraints.queue(), count);
    if chosen.runner.transport == Transport::External {
        // Whoever polls a queue can take what is on it, and an offline runner may come back.
        let mut pollers = view.neighbours(&chosen);
        view.narrow(&mut pollers, &Filter::Queue(placement.queue.queue.clone()));
        if !pollers.is_subset(&matching) {
            placement.queue.runner = Some(placement.runner.clone());
        }
    }
    Some(placement)
}
