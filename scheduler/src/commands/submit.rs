//! A new call: decided, placed, and then queued, suspended or refused.

use std::sync::Arc;

use jiff::Timestamp;
use usher_input::Invalid;
use usher_routing::{Code, Constraints, Decision, DecisionKind, Failure, InvocationId, Preferences, Request, place};
use usher_targets::{Classification, Name};

use crate::{Base, Grounds, Invocation, Key, Scheduler, State, input_hash};

/// A checked request, on its way in.
#[derive(Debug, Clone)]
pub struct Submission {
    id: InvocationId,
    /// Not shared yet. It is large, and a submission is moved many times.
    request: Arc<Request>,
    base: Base,
    submitted_by: Name,
    input_hash: String,
    /// For a `caller`, who may name as parent only an invocation of its own subject and space.
    pub own_parent_only: bool,
    pub trace: Option<Arc<crate::Trace>>,
}

impl Submission {
    /// Hashes the input, so call it away from the writer. `id` takes the place of any in the request.
    pub fn new(id: InvocationId, mut request: Request, base: Base, submitted_by: Name) -> Self {
        (request.context.invocation_id, request.decision) = (Some(id.clone()), None);
        let input_hash = input_hash(request.context.input.as_ref().map_or("null", |input| input.as_str()));
        Self { id, request: request.into(), base, submitted_by, input_hash, own_parent_only: false, trace: None }
    }

    pub fn key(&self) -> Key {
        Key { owner: self.request.context.space.owner(), id: self.id.clone() }
    }

    /// The record of this call under `decision`, before anything has been done about it.
    pub fn into_invocation(self, decision: Decision, grounds: Grounds, serial: u64, now: Timestamp) -> Invocation {
        Invocation {
            id: self.id,
            request: self.request,
            decision: decision.into(),
            grounds,
            state: State::Queued,
            serial,
            submitted_by: self.submitted_by,
            input_hash: self.input_hash,
            created_at: now,
            since: now,
            placement: None,
            funnel: Vec::new(),
            preferences: Vec::new(),
            attempts: Vec::new(),
            approvals: Vec::new(),
            output: None,
            error: None,
            late_result: None,
            repeats: None,
            trace: self.trace,
        }
    }

    /// The first field in which this is not the call that `earlier` was.
    fn differs_from(&self, earlier: &Invocation) -> Option<&'static str> {
        let (new, old) = (&self.request.context, earlier.context());
        // The same input may have its keys in another order.
        let same_input = || {
            self.input_hash == earlier.input_hash
                || new.input.as_ref().zip(old.input.as_ref()).is_some_and(|(new, old)| new.is_same_value(old))
        };
        let differences = [
            ("subject", new.subject != old.subject),
            ("space", new.space != old.space),
            ("capability", new.capability != old.capability),
        ];
        differences
            .into_iter()
            .find(|(_, differs)| *differs)
            .map(|(field, _)| field)
            .or_else(|| (!same_input()).then_some("input"))
    }
}

/// A new call at the moment when it has been decided and placed.
#[derive(Debug, Clone, Copy)]
pub struct Decided<'a> {
    pub invocation: &'a Invocation,
    pub constraints: &'a Constraints,
    pub base: &'a Base,
    /// The classification that the caller gave, before any floor raised it.
    pub declared: Classification,
    /// Why no runner can take it now. It may wait for one all the same.
    pub no_runner: Option<&'a Failure>,
}

impl Scheduler {
    /// Takes a call. A denial is stored and comes back as a `denied` invocation; any `Err` leaves the id unused.
    pub fn submit(&mut self, submission: Submission) -> Result<Arc<Invocation>, Failure> {
        self.submit_observed(submission, |_| {})
    }

    /// [`Self::submit`], which shows `observe` a call that is new and has been decided.
    pub fn submit_observed(
        &mut self,
        mut submission: Submission,
        observe: impl FnOnce(Decided<'_>),
    ) -> Result<Arc<Invocation>, Failure> {
        let key = submission.key();
        if let Some(earlier) = self.find(&key)? {
            let Some(field) = submission.differs_from(&earlier) else { return Ok(earlier) };
            let message =
                format!("the invocation id \"{}\" was used with another {field}; give a new call a new id", key.id);
            return Err(Failure::new(Code::Conflict, message));
        }
        self.check_room(&submission.request)?;
        let parent = self.parent_of(&submission)?;
        let base = std::mem::replace(&mut submission.base, Base::Grants);
        let mut verdict = self.rule_on_submission(&submission.request.context, &base, parent.as_deref())?;
        let declared = std::mem::replace(
            &mut Arc::make_mut(&mut submission.request).context.data_classification,
            verdict.classification,
        );
        self.ledger.head.last_serial += 1;
        let (request, updates, mut grounds) =
            ((&verdict).into(), std::mem::take(&mut verdict.state_updates), Grounds::of(base.basis(), &verdict));
        if let Base::Supplied(supplied) | Base::Service(Ok(supplied)) = &base {
            grounds.carry_credential(supplied, &mut verdict.decision);
        }
        let mut invocation =
            submission.into_invocation(verdict.decision, grounds, self.ledger.head.last_serial, self.now);

        let constraints = invocation.constraints();
        let is_allowed = invocation.decision.kind == DecisionKind::Allow;
        let nobody = is_allowed.then(|| self.place_under(&constraints, &mut invocation)).flatten();
        observe(Decided {
            invocation: &invocation,
            constraints: &constraints,
            base: &base,
            declared,
            no_runner: nobody.as_ref(),
        });
        let held = match invocation.decision.kind {
            DecisionKind::Deny => self.deny(invocation.without_data().into()),
            DecisionKind::NeedsApproval => self.suspend(invocation.into(), request),
            DecisionKind::Allow => {
                if let Some(failure) = nobody.filter(|_| invocation.waits_for_runner_until() <= self.now) {
                    return Err(self.refuse(invocation, failure));
                }
                self.check_classes(&constraints)?;
                self.count_call(&mut invocation, updates);
                self.audit(&invocation);
                self.enqueue_or_start(&constraints, invocation.into());
                return self.get(&key);
            }
        };
        self.audit(&held);
        Ok(held)
    }

    /// Chooses where an allowed invocation waits and records how, or says why there is nowhere.
    pub(crate) fn place(&self, invocation: &mut Invocation) -> Option<Failure> {
        self.place_under(&invocation.constraints(), invocation)
    }

    fn place_under(&self, constraints: &Constraints, invocation: &mut Invocation) -> Option<Failure> {
        let preferences =
            Preferences { hints: &invocation.decision.route_hints, tie_key: invocation.request.tie_key() };
        let placed = place(&self.registry.fleet().view(constraints.owner()), constraints, preferences);
        (invocation.placement, invocation.funnel, invocation.preferences) =
            (placed.placement, placed.funnel, placed.preferences);
        invocation.placement.is_none().then(|| self.no_runner(invocation)).flatten()
    }

    /// Queues an invocation that was accepted earlier and is allowed now. It waits for runners that are merely
    /// unavailable, and fails if there is nobody to wait for.
    pub(crate) fn admit(&mut self, mut invocation: Arc<Invocation>) -> Arc<Invocation> {
        let will_wait = invocation.request.placement.wait_for_runner_seconds.is_some_and(|seconds| seconds > 0);
        match self.place(Arc::make_mut(&mut invocation)) {
            Some(failure) if !failure.is_retryable() && !will_wait => {
                self.finish(invocation, State::Failed, Some(failure))
            }
            _ => self.enqueue(invocation),
        }
    }

    pub(crate) fn deny(&mut self, invocation: Arc<Invocation>) -> Arc<Invocation> {
        let refusal = invocation.grounds.refusal(&invocation.decision);
        self.finish(invocation, State::Denied, Some(refusal))
    }

    fn parent_of(&self, submission: &Submission) -> Result<Option<Arc<Invocation>>, Failure> {
        let context = &submission.request.context;
        let Some(id) = &context.parent_invocation_id else { return Ok(None) };
        let may_name = |parent: &Arc<Invocation>| {
            !submission.own_parent_only
                || (parent.context().subject == context.subject && parent.context().space == context.space)
        };
        self.find(&Key { owner: context.space.owner(), id: id.clone() })?
            .filter(may_name)
            .map(Some)
            .ok_or_else(|| no_such_parent(id))
    }
}

/// The refusal for a `parentInvocationId` that is unknown, or not the caller's to name.
pub fn no_such_parent(id: &InvocationId) -> Failure {
    let message = format!("there is no invocation \"{id}\", so the policies that it passes on are unknown");
    Invalid::field("context.parentInvocationId", message).into()
}
