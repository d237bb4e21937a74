//! Who passes each hard step, and who is left after it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_targets::{Filter, RunnerSet, View};

use crate::{Constraint, Constraints, Step};

/// One row of the funnel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunnelStep {
    #[serde(flatten)]
    pub step: Constraint,
    /// Runners left after this step.
    pub remaining: usize,
    /// Available runners that pass this step by itself.
    pub alone: usize,
    /// No available runner passes all the marked steps, and none of them can be left out of that set.
    pub in_conflict: bool,
}

/// Rows are `registered`, `available`, then the constraints' steps.
pub(crate) struct Funnel<'a> {
    pub(crate) view: View<'a>,
    pub(crate) constraints: &'a Constraints,
    /// For each row, the registered runners that pass it.
    pub(crate) passing: Vec<RunnerSet>,
    /// For each row up to the eliminating one, the runners left after it.
    pub(crate) left: Vec<RunnerSet>,
}

impl<'a> Funnel<'a> {
    pub(crate) const REGISTERED: usize = 0;
    pub(crate) const AVAILABLE: usize = 1;
    const FIRST_STEP: usize = 2;

    pub(crate) fn new(view: &View<'a>, constraints: &'a Constraints) -> Self {
        let registered = view.registered();
        let filters = [&Filter::Available].into_iter().chain(constraints.steps().iter().map(|step| &step.filter));
        let mut passing = Vec::with_capacity(Self::FIRST_STEP + constraints.steps().len());
        passing.push(registered.clone());
        passing.extend(filters.map(|filter| view.passing(&registered, filter)));
        let mut left = Vec::with_capacity(passing.len());
        left.push(registered);
        for passes in &passing[Self::AVAILABLE..] {
            let Some(last) = left.last().filter(|last| !last.is_empty()) else { break };
            left.push(last.and(passes));
        }
        Self { view: *view, constraints, passing, left }
    }

    pub(crate) fn eliminating(&self) -> Option<usize> {
        self.left.last().is_some_and(RunnerSet::is_empty).then(|| self.left.len() - 1)
    }

    /// The constraints' steps, each with the runners that pass it.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&'a Step, &RunnerSet)> {
        self.constraints.steps().iter().zip(&self.passing[Self::FIRST_STEP..])
    }

    /// The filter behind a row from `available` on.
    pub(crate) fn filter(&self, row: usize) -> &'a Filter {
        row.checked_sub(Self::FIRST_STEP).map_or(&Filter::Available, |step| &self.constraints.steps()[step].filter)
    }

    /// `remaining` and `alone` for each row.
    pub(crate) fn counts(&self) -> impl Iterator<Item = [usize; 2]> {
        let mut scratch = RunnerSet::default();
        self.passing.iter().enumerate().map(move |(row, passing)| {
            let remaining = self.left.get(row).map_or(0, RunnerSet::len);
            if row < Self::FIRST_STEP {
                return [remaining; 2];
            }
            scratch.clone_from(passing);
            scratch.intersect(&self.passing[Self::AVAILABLE]);
            [remaining, scratch.len()]
        })
    }

    pub(crate) fn report(&self) -> Vec<FunnelStep> {
        let row =
            |(step, [remaining, alone]): (_, [usize; 2])| FunnelStep { step, remaining, alone, in_conflict: false };
        let mut rows: Vec<_> = self.constraints.rows().zip(self.counts()).map(row).collect();
        self.mark_conflict(&mut rows);
        rows
    }

    /// Drops each step before the eliminating one unless somebody then passes the rest. What is kept is
    /// irreducible, and the general steps go first, so the most specific are the ones that are named.
    fn mark_conflict(&self, rows: &mut [FunnelStep]) {
        let Some(last) = self.eliminating() else { return };
        rows[last].in_conflict = true;
        if rows[last].alone == 0 {
            return;
        }
        let mut passing_the_later = vec![self.passing[last].clone()];
        for passing in self.passing[Self::FIRST_STEP + 1..last].iter().rev() {
            passing_the_later.extend(passing_the_later.last().map(|later| later.and(passing)));
        }
        let mut passing_the_kept = self.passing[Self::AVAILABLE].clone();
        for (row, later) in (Self::FIRST_STEP..last).zip(passing_the_later.iter().rev()) {
            if !passing_the_kept.is_disjoint(later) {
                rows[row].in_conflict = true;
                passing_the_kept.intersect(&self.passing[row]);
            }
        }
    }
}
