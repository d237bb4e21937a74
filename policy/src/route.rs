//! From a verdict to a routing outcome.

use std::borrow::Cow;

use usher_routing::{Constraints, Explanation, Outcome, Purpose, Request, route_decided};
use usher_targets::Fleet;

use crate::Verdict;

/// Routes a checked request under `verdict`, in place of any decision that it carries.
pub fn route(fleet: &Fleet, request: &Request, verdict: &Verdict, purpose: Purpose) -> Outcome {
    let level = verdict.classification.max(request.context.data_classification);
    route_under(fleet, &Constraints::classified(request, level, &verdict.decision, purpose), request.tie_key(), verdict)
}

/// [`route`], for a caller that has the constraints of the request under `verdict` already.
pub fn route_under(fleet: &Fleet, constraints: &Constraints, tie_key: &str, verdict: &Verdict) -> Outcome {
    if let Some(error) = verdict.failure() {
        return Outcome::Denied { error, decision: (!verdict.hidden).then(|| verdict.decision.clone()) };
    }
    let mut outcome = route_decided(fleet, constraints, tie_key, verdict.decision.clone());
    if let Some(error) = outcome.error_mut() {
        verdict.attribute(error);
    }
    outcome
}

/// As [`route`], with every step, and the policy behind each.
pub fn explain(
    fleet: &Fleet,
    request: &Request,
    verdict: &Verdict,
    purpose: Purpose,
    runner: Option<&str>,
) -> Explanation {
    let outcome = route(fleet, request, verdict, purpose);
    let mut explanation = usher_routing::explain(fleet, &verdict.classify(request), outcome, purpose, runner);
    explanation.funnel.iter_mut().for_each(|row| row.step.set_by = verdict.source_of(&row.step));
    explanation
}

impl Verdict {
    /// The request as routing must see it: with its classification raised to the space's floor.
    pub fn classify<'a>(&self, request: &'a Request) -> Cow<'a, Request> {
        let mut request = Cow::Borrowed(request);
        if self.classification > request.context.data_classification {
            request.to_mut().context.data_classification = self.classification;
        }
        request
    }

    /// Names, in a no-runner failure and its message, the policy behind each step.
    pub fn attribute(&self, failure: &mut usher_routing::Failure) {
        if let Some(diagnosis) = failure.diagnosis.as_mut().filter(|_| !self.sources.is_empty()) {
            diagnosis.attribute(|step| self.source_of(step));
            failure.message = diagnosis.message();
        }
    }
}
