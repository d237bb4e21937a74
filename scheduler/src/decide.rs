//! Asking policy at each phase of an invocation's life, and keeping its state.

use std::sync::Arc;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::{Payload, vocabulary};
use usher_policy::{Budget, Called, Phase, PolicyId, Question, Rulebook, Stance, Verdict};
use usher_routing::{Constraint, Context, CredentialRung, Decision, DecisionKind, Diagnosis, Failure, Text};

use crate::policy_state::{with_state, with_stored_state};
use crate::size::{json_len, storable, storable_stances};
use crate::{Archive, Invocation, Scheduler, StorageError};

/// The verdict that ceilings and policies then tighten.
#[derive(Debug, Clone, PartialEq)]
pub enum Base {
    Supplied(Decision),
    /// The decision service's answer, or why there is none.
    Service(Result<Decision, String>),
    Grants,
}

vocabulary! {
    /// Where the base verdict came from.
    #[derive(Default)]
    pub enum Basis: "basis" {
        #[default]
        Supplied = "supplied",
        Service = "service",
        Grants = "grants",
    }
}

/// What each policy said at one phase.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hearing {
    pub phase: Phase,
    pub stances: Vec<Stance>,
}

/// How an invocation's decision came about.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Grounds {
    pub basis: Basis,
    /// The true cause, where the caller was told that there is no such capability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden_because: Option<Box<str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hearings: Vec<Hearing>,
    /// The routing constraints that policies set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Constraint>,
    /// What a child invocation inherits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attached: Vec<PolicyId>,
    /// Where its cost is counted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Budget>,
    /// Its updates to policies' state have been made, and a second approval must not make them again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counted: bool,
    /// The supplied credential, put by while a policy holds the call for approval: only an `allow` may carry one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_credential: Option<(Text, Option<CredentialRung>)>,
}

impl Base {
    pub fn basis(&self) -> Basis {
        match self {
            Self::Supplied(_) => Basis::Supplied,
            Self::Service(_) => Basis::Service,
            Self::Grants => Basis::Grants,
        }
    }

    /// The decision that was supplied, by the caller or by the service.
    pub fn decision(&self) -> Option<&Decision> {
        match self {
            Self::Supplied(decision) | Self::Service(Ok(decision)) => Some(decision),
            Self::Service(Err(_)) | Self::Grants => None,
        }
    }

    /// Asks `question` on this base. A decision service with no answer fails closed.
    fn ask<C: Called>(&self, rulebook: &Rulebook, question: Question<'_, C>) -> Verdict {
        let failed;
        let base = match self {
            Self::Supplied(decision) | Self::Service(Ok(decision)) => Some(decision),
            // As a base and not as the answer, so that a hidden capability stays hidden.
            Self::Service(Err(why)) => {
                failed = Verdict::failed(why.as_str()).decision;
                Some(&failed)
            }
            Self::Grants => None,
        };
        rulebook.decide(&Question { base: base.into(), ..question })
    }
}

impl Grounds {
    pub fn of(basis: Basis, verdict: &Verdict) -> Self {
        let mut grounds = Self { basis, ..Self::default() };
        grounds.add(Phase::Invocation, verdict);
        grounds
    }

    fn add(&mut self, phase: Phase, verdict: &Verdict) {
        self.hidden_because = verdict.hidden.then(|| verdict.hidden_because.clone().unwrap_or_default());
        // What a child of a hidden capability inherited would tell it from a missing one.
        if !verdict.hidden && self.attached != verdict.attached {
            self.attached.extend(verdict.attached.iter().cloned());
            self.attached.sort_unstable();
            self.attached.dedup();
        }
        if !verdict.stances.is_empty()
            && !self.hearings.iter().any(|held| held.phase == phase && held.stances == verdict.stances)
        {
            let stances = storable_stances(&verdict.stances, json_len(&self.hearings));
            self.hearings.extend((!stances.is_empty()).then_some(Hearing { phase, stances }));
        }
        let sources: Vec<_> =
            verdict.sources.iter().filter(|source| self.source_of(source).is_none()).cloned().collect();
        self.sources.extend(sources);
        let budgets: Vec<_> =
            verdict.budgets.iter().filter(|new| self.budgets.iter().all(|held| held.key != new.key)).cloned().collect();
        self.budgets.extend(budgets);
    }

    /// Puts `before`'s credential by if `after` waits for approval, and gives it back once `after` is an allow.
    pub(crate) fn carry_credential(&mut self, before: &Decision, after: &mut Decision) {
        match (after.kind, &before.credential_binding_id) {
            // The ladder answers again for the grants.
            _ if self.basis == Basis::Grants => {}
            (DecisionKind::NeedsApproval, Some(binding)) => {
                self.held_credential = Some((binding.clone(), before.credential_precedence_applied));
            }
            (DecisionKind::Allow, _) => {
                if let Some((binding, rung)) =
                    self.held_credential.take().filter(|_| after.credential_binding_id.is_none())
                {
                    (after.credential_binding_id, after.credential_precedence_applied) = (Some(binding), rung);
                }
            }
            _ => {}
        }
    }

    /// A call that has been counted was suspended at delivery. Asking its caps again would count it against itself.
    pub(crate) fn phase_of_approval(&self) -> Phase {
        if self.counted { Phase::Execution } else { Phase::Invocation }
    }

    /// The policy behind a routing constraint.
    pub fn source_of(&self, step: &Constraint) -> Option<Box<str>> {
        usher_policy::source_of(&self.sources, step)
    }

    pub(crate) fn no_runner(&self, mut diagnosis: Diagnosis) -> Failure {
        diagnosis.attribute(|step| self.source_of(step));
        diagnosis.into()
    }

    /// What the caller is told of a denial.
    pub(crate) fn refusal(&self, decision: &Decision) -> Failure {
        let verdict =
            Verdict { hidden: self.hidden_because.is_some(), ..Verdict::new(decision.clone(), Default::default()) };
        verdict.failure().unwrap_or_else(|| Failure::denied(decision))
    }
}

/// Why approval is asked for, and how long it may take.
#[derive(Debug, Default)]
pub(crate) struct ApprovalRequest {
    pub(crate) reasons: Vec<String>,
    pub(crate) expires_in: Option<SignedDuration>,
}

impl From<&Verdict> for ApprovalRequest {
    fn from(verdict: &Verdict) -> Self {
        let reasons = verdict.reasons.iter().map(ToString::to_string).collect();
        Self { reasons, expires_in: verdict.expires_in.map(|period| period.duration()) }
    }
}

/// Answers `question` on `base` and the committed state, and changes nothing.
pub fn decide<C: Called>(
    rulebook: &Rulebook,
    archive: &dyn Archive,
    base: &Base,
    question: Question<'_, C>,
) -> Result<Verdict, StorageError> {
    with_stored_state(archive, question.now, |state| base.ask(rulebook, Question { state, ..question }))
}

impl Scheduler {
    fn ask(&self, base: &Base, question: Question<'_>) -> Result<Verdict, StorageError> {
        with_state(
            |key| self.ledger.read(key),
            self.now,
            |state| storable(base.ask(self.registry.rulebook(), Question { state, ..question })),
        )
    }

    pub(crate) fn rule_on_submission(
        &self,
        context: &Context,
        base: &Base,
        parent: Option<&Invocation>,
    ) -> Result<Verdict, StorageError> {
        let inherited = parent.map_or(&[][..], |parent| &parent.grounds.attached);
        self.ask(base, Question { inherited, ..Question::new(Phase::Invocation, context, self.now) })
    }

    /// Asks again on top of `decision`, so the answer keeps every constraint that the invocation already has.
    fn ask_again(
        &self,
        invocation: &Invocation,
        decision: Decision,
        phase: Phase,
        result: Option<&Payload>,
    ) -> Result<Verdict, StorageError> {
        let (approvals, grounds) = (&invocation.approved_roles(), &invocation.grounds);
        let recheck_grants = grounds.basis == Basis::Grants && phase != Phase::Result;
        let question = Question::new(phase, invocation.context(), self.now);
        self.ask(
            &Base::Supplied(decision),
            Question {
                approvals,
                sources: &grounds.sources,
                inherited: &grounds.attached,
                recheck_grants,
                result,
                ..question
            },
        )
    }

    /// `fresh` is what the decision service says now that the approval is on record.
    pub(crate) fn rule_on_approval(
        &self,
        invocation: &Invocation,
        fresh: Option<&Base>,
    ) -> Result<Verdict, StorageError> {
        let decision = match (invocation.grounds.basis, fresh) {
            (Basis::Service, Some(Base::Service(Ok(fresh)))) => usher_policy::both(&invocation.decision, fresh),
            (Basis::Service, Some(Base::Service(Err(why)))) => Verdict::failed(why.as_str()).decision,
            (Basis::Service, _) => {
                Verdict::failed("the decision service that asked for this approval is no longer configured").decision
            }
            _ => Decision::clone(&invocation.decision),
        };
        self.ask_again(invocation, decision, invocation.grounds.phase_of_approval(), None)
    }

    /// Nothing, if there are no documents that could change the decision.
    fn rule_later(&self, invocation: &Invocation, phase: Phase, result: Option<&Payload>) -> Option<Verdict> {
        let grounds = &invocation.grounds;
        if self.registry.rulebook().is_empty() && grounds.basis != Basis::Grants && grounds.attached.is_empty() {
            return None;
        }
        let verdict = self.ask_again(invocation, Decision::clone(&invocation.decision), phase, result);
        Some(verdict.unwrap_or_else(|error| Verdict::failed(format!("policy's state could not be read: {error}"))))
    }

    /// Asks policy just before delivery, and gives the reasons if it now wants an approval.
    pub(crate) fn rule_on_execution(&self, invocation: &mut Arc<Invocation>) -> Option<ApprovalRequest> {
        let verdict = self.rule_later(invocation, Phase::Execution, None)?;
        Some(Arc::make_mut(invocation).adopt(Phase::Execution, verdict))
    }

    /// Asks policy about an output. It may add obligations, or withhold the output.
    pub(crate) fn rule_on_result(&self, invocation: &mut Invocation, output: Option<&Payload>) -> Result<(), Failure> {
        let Some(verdict) = self.rule_later(invocation, Phase::Result, output) else { return Ok(()) };
        let failure = verdict.failure();
        invocation.adopt(Phase::Result, verdict);
        failure.map_or(Ok(()), Err)
    }
}

impl Invocation {
    /// Takes on a verdict that was reached on top of the present decision.
    pub(crate) fn adopt(&mut self, phase: Phase, mut verdict: Verdict) -> ApprovalRequest {
        self.grounds.carry_credential(&self.decision, &mut verdict.decision);
        self.grounds.add(phase, &verdict);
        if verdict.decision.kind == DecisionKind::Deny {
            // The record's funnel is read against these, and a late denial must not lose what the call ran under.
            verdict.decision.obligations.clone_from(&self.decision.obligations);
            verdict.decision.route_hints.clone_from(&self.decision.route_hints);
        }
        if verdict.classification > self.context().data_classification {
            Arc::make_mut(&mut self.request).context.data_classification = verdict.classification;
        }
        let request = ApprovalRequest::from(&verdict);
        if verdict.decision != *self.decision {
            self.decision = verdict.decision.into();
        }
        request
    }
}
