//! A placement with the few numbers that explain it later, for a caller that stores many.

use usher_targets::View;

use crate::diagnosis::Funnel;
use crate::{Constraints, Placement, PreferenceStep, Preferences};

/// Where a call goes, if anywhere, and how the candidates narrowed.
#[derive(Debug, Clone, PartialEq)]
pub struct Placed {
    /// On the queue of the runner's target.
    pub placement: Option<Placement>,
    /// `remaining` and `alone` for `registered`, `available` and each of the constraints' steps.
    pub funnel: Vec<[usize; 2]>,
    /// The soft steps that removed somebody.
    pub preferences: Vec<PreferenceStep>,
}

/// Chooses as [`select`](crate::select) does, for work that Usher delivers itself.
pub fn place(view: &View<'_>, constraints: &Constraints, preferences: Preferences<'_>) -> Placed {
    let mut funnel = Funnel::new(view, constraints);
    let counts = funnel.counts().collect();
    let mut left = funnel.left.pop().unwrap_or_default();
    let (candidates, mut steps) = (left.len(), Vec::<PreferenceStep>::new());
    preferences.narrow(view, &mut left, |preference, filter, left, applied| {
        if applied && left.len() < steps.last().map_or(candidates, |step| step.remaining) {
            steps.push(PreferenceStep::new(preference, filter, applied, left.len()));
        }
    });
    let placement =
        view.pick(left, preferences.tie_key).map(|chosen| Placement::new(&chosen, constraints.queue(), candidates));
    Placed { placement, funnel: counts, preferences: steps }
}
