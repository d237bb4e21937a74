//! Answers from the published registry alone, so none of these waits for the writer.

use std::sync::Arc;

use compact_str::ToCompactString;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use usher_diagnostics::Sighting;
use usher_policy::{Phase, PolicyId, Question, Verdict};
use usher_proto::calls::{Explain, Outcomes, Route, RouteBatch};
use usher_routing::{Constraints, Context, Explanation, Failure, Outcome, Purpose, Request};
use usher_scheduler::{Base, Grounds, Invocation, Key, Place, no_such_parent};

use super::Handle;
use super::dispatch::ASKED_AT_ONCE;
use crate::access::Principal;
use crate::app::App;
use crate::decision_service::base_verdict;

/// The policies that the context's parent passes on.
pub(super) async fn inherited<C>(app: &App, who: &Principal, context: &Context<C>) -> Result<Vec<PolicyId>, Failure> {
    let Some(id) = context.parent_invocation_id.clone() else { return Ok(Vec::new()) };
    let owner = context.space.owner();
    let key = Key { owner: owner.clone(), id: id.clone() };
    // In this order, a parent that finishes between the two reads is found by the second.
    let read =
        app.read(&owner, move |archive| match archive.read::<Invocation>(&key.stored_in(Place::Unfinished))? {
            None => Ok(archive.read(&key.stored_in(Place::Finished))?),
            found => Ok(found),
        });
    let parent = read.await?.filter(|parent| !who.is_confined() || who.owns(parent.context()));
    parent.map(|parent| parent.grounds.attached).ok_or_else(|| no_such_parent(&id))
}

/// What a decision needs from outside the registry.
struct Premises {
    base: Base,
    inherited: Vec<PolicyId>,
}

/// Most calls need to wait for nothing here. The rest is boxed, as a future is copied whole several times in a call.
async fn premises(app: &App, who: &Principal, request: &mut Request) -> Result<Premises, Failure> {
    who.bind_request(request)?;
    app.limits.check_context(&request.context)?;
    app.limits.check_placement(&request.placement)?;
    let inherited = match request.context.parent_invocation_id {
        Some(_) => Box::pin(inherited(app, who, &request.context)).await?,
        None => Vec::new(),
    };
    let base = base_verdict(app, request.decision.take(), Phase::Invocation, &request.context, &[]).await;
    Ok(Premises { base, inherited })
}

/// Decides on the committed documents and state, and changes nothing.
fn decide(app: &App, request: &mut Request, premises: &Premises, now: Timestamp) -> Result<Verdict, Failure> {
    // A copy, so that the lock is not held while a policy's state is read from the disk.
    let rulebook = app.registry().rulebook().clone();
    let question =
        Question { inherited: &premises.inherited, ..Question::new(Phase::Invocation, &request.context, now) };
    let verdict = usher_scheduler::decide(&rulebook, app.archive.as_ref(), &premises.base, question)?;
    request.context.data_classification = verdict.classification;
    if request.context.invocation_id.is_none() && request.placement.affinity_key.is_none() {
        // Nothing is kept under it: it only breaks ties.
        request.context.invocation_id = fastrand::u64(..).to_compact_string().parse().ok();
    }
    Ok(verdict)
}

async fn route(app: &App, who: &Principal, request: &mut Request) -> Result<Outcome, Failure> {
    let (declared, at) = (request.context.data_classification, Timestamp::now());
    let premises = premises(app, who, request).await?;
    let verdict = decide(app, request, &premises, at)?;
    let constraints = Constraints::new(request, &verdict.decision, Purpose::Route);
    let mut outcome = usher_policy::route_under(app.registry().fleet(), &constraints, request.tie_key(), &verdict);
    let sighting = Sighting {
        request,
        constraints: &constraints,
        declared,
        base: premises.base.decision(),
        decision: &verdict.decision,
        attached: &verdict.attached,
        purpose: Purpose::Route,
        eliminated_by: outcome.error().and_then(Failure::eliminated_by),
        at,
    };
    app.note_route(who, &sighting, &outcome);
    if outcome.error().is_some() {
        let grounds = Grounds::of(premises.base.basis(), &verdict);
        app.refusals.note(&mut outcome, request.clone(), verdict.decision, grounds, who);
    }
    app.meters.route_seconds.observe(Timestamp::now().duration_since(at).as_secs_f64().max(0.0));
    Ok(outcome)
}

impl Handle for Route {
    #[expect(clippy::manual_async_fn, reason = "an async fn would hold the request twice")]
    fn handle(mut self, app: &Arc<App>, who: &Principal) -> impl Future<Output = Result<Outcome, Failure>> {
        async move { route(app, who, &mut self.0).await }
    }
}

impl Handle for RouteBatch {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Outcomes, Failure> {
        let route = async |request: Result<Request, _>| {
            // A thousand diagnoses in one poll would hold up every other call on this thread.
            tokio::task::coop::consume_budget().await;
            route(app, who, &mut request?).await
        };
        let routed: Vec<_> = self.0.into_iter().map(route).collect();
        let outcomes = stream::iter(routed)
            .buffered(ASKED_AT_ONCE)
            .map(|routed| routed.unwrap_or_else(|error| Outcome::Invalid { error }));
        Ok(Outcomes { outcomes: outcomes.collect().await })
    }
}

impl Handle for Explain {
    async fn handle(mut self, app: &Arc<App>, who: &Principal) -> Result<Explanation, Failure> {
        self.request.check().map_err(|invalid| invalid.under("request"))?;
        let premises = premises(app, who, &mut self.request).await?;
        let verdict = decide(app, &mut self.request, &premises, Timestamp::now())?;
        let purpose = if self.dispatch { Purpose::Dispatch } else { Purpose::Route };
        Ok(usher_policy::explain(app.registry().fleet(), &self.request, &verdict, purpose, self.runner.as_deref()))
    }
}
