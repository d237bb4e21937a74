//! Questions about policy. They dispatch nothing and change no state.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use usher_policy::{Discovered, Phase, Question, Verdict};
use usher_proto::calls::{Callable, Capabilities, Check, InspectPolicies, Inspection};
use usher_routing::{Code, Context, Decision, DecisionKind, Failure};
use usher_scheduler::{Base, decide, with_stored_state};

use super::Handle;
use super::dispatch::ASKED_AT_ONCE;
use super::routing::inherited;
use crate::access::Principal;
use crate::app::App;
use crate::decision_service::base_verdict;

/// A decision service is asked once for each capability of a list.
const MOST_PUT_TO_THE_SERVICE: usize = 1000;

fn admit(app: &App, who: &Principal, check: &mut Check) -> Result<(), Failure> {
    if who.is_confined() && (check.decision.is_some() || !check.approvals.is_empty()) {
        let message = "a caller token cannot supply a decision or approvals; leave them out, and Usher decides";
        return Err(Failure::new(Code::PermissionDenied, message));
    }
    who.bind(&mut check.context)?;
    app.limits.check_context(&check.context)?;
    app.limits.check_payload("result", check.result.as_ref(), app.limits.payload_bytes)
}

impl Handle for Check {
    async fn handle(mut self, app: &Arc<App>, who: &Principal) -> Result<Verdict, Failure> {
        self.check()?;
        admit(app, who, &mut self)?;
        // A real call's later phases build on what the service said at `invocation`.
        let asked = self.phase.unwrap_or_default().min(Phase::Invocation);
        let inherited = &inherited(app, who, &self.context).await?;
        let base = base_verdict(app, self.decision.take(), asked, &self.context, &self.approvals).await;
        let rulebook = app.registry().rulebook().clone();
        let question = Question { inherited, ..self.question(Timestamp::now()) };
        let verdict = decide(&rulebook, app.archive.as_ref(), &base, question)?;
        Ok(if who.sees_stances() { verdict } else { Verdict { hidden: false, ..verdict.redacted() } })
    }
}

impl Handle for Capabilities {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Callable, Failure> {
        let mut check = self.into_check()?;
        admit(app, who, &mut check)?;
        let asks_service = app.decider.is_some() && check.decision.is_none();
        if asks_service {
            // Policy only tightens, so what it denies on an allow needs no asking about.
            check.decision = Some(Decision::new(DecisionKind::Allow));
        }
        let (inherited, now) = (inherited(app, who, &check.context).await?, Timestamp::now());
        let rulebook = app.registry().rulebook().clone();
        let shared = Arc::new((check, inherited, rulebook));
        let lent = shared.clone();
        let listed = app.read(&who.token.owner, move |archive| {
            let (check, inherited, rulebook) = &*lent;
            with_stored_state(archive, now, |state| {
                rulebook.discover(&Question { inherited, state, ..check.question(now) })
            })?
        });
        let capabilities = listed.await?;
        if !asks_service {
            return Ok(Callable { capabilities });
        }
        if capabilities.len() > MOST_PUT_TO_THE_SERVICE {
            let message = format!(
                "the decision service would have to be asked about more than {MOST_PUT_TO_THE_SERVICE} capabilities, \
                 which is the limit; narrow them with a policy at the phase discovery, or check each by itself"
            );
            return Err(Failure::new(Code::TooLarge, message));
        }
        let (check, inherited, rulebook) = &*shared;
        let confirm = |entry: Discovered| async move {
            let context = Context { capability: Some(entry.capability.clone()), ..check.context.clone() };
            let base = base_verdict(app, None, Phase::Discovery, &context, &[]).await;
            if let Base::Service(Err(why)) = base {
                return Err(Failure::denied(&Verdict::failed(why).decision));
            }
            let question = Question { inherited, ..Question::new(Phase::Discovery, &context, now) };
            let kind = decide(rulebook, app.archive.as_ref(), &base, question)?.decision.kind;
            let requires_approval = kind == DecisionKind::NeedsApproval;
            Ok((kind != DecisionKind::Deny).then_some(Discovered { requires_approval, ..entry }))
        };
        let asked: Vec<_> = capabilities.into_iter().map(confirm).collect();
        let confirmed: Vec<_> = stream::iter(asked).buffered(ASKED_AT_ONCE).try_collect().await?;
        Ok(Callable { capabilities: confirmed.into_iter().flatten().collect() })
    }
}

impl Handle for InspectPolicies {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Inspection, Failure> {
        let space = self.owner.unwrap_or_else(|| who.token.owner.clone().into());
        who.check_reach(&space.owner())?;
        let rulebook = app.registry().rulebook().clone();
        app.read(&who.token.owner, move |_| Ok(Inspection { policies: rulebook.inspect(&space) })).await
    }
}
