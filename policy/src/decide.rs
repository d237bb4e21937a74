//! From a question to a verdict: the base, the ceilings, the policies, the credential and the state, in that order.

use smallvec::SmallVec;
use usher_routing::{Constraint, ConstraintName, Decision, DecisionKind};
use usher_targets::Classification;

use crate::call::{Call, Names, Setting};
use crate::expression::{Facts, Variables};
use crate::grants::Grants;
use crate::policies::Applicable;
use crate::rules::Evaluation;
use crate::{
    Base, Called, Denial, Phase, Question, Rulebook, StanceKind, Verdict, ceilings, credentials, grants, merge,
};

impl Rulebook {
    /// The same documents and question always give the same verdict.
    pub fn decide<C: Called>(&self, question: &Question<'_, C>) -> Verdict {
        let context = question.context;
        let layers = self.layers(&context.space);
        let names_no_policy = question.inherited.is_empty() && context.policies.is_empty();
        if layers.is_empty() && names_no_policy && !question.rests_on_grants() {
            return start(question, context.data_classification);
        }
        let names = Names::of(context);
        let setting = Setting::new(context, &names, &layers);
        self.decide_call(question, &Call::new(&setting, context.capability.capability(), question.phase))
    }

    pub(crate) fn decide_call<C: Called>(&self, question: &Question<'_, C>, call: &Call<'_, C>) -> Verdict {
        let phase = question.phase;
        let variables = Variables::new(call, question.approvals, question.result, question.now);
        let veils = phase == Phase::Discovery || (question.is_inquiry && call.capability.is_some());
        let applicable = Applicable::find(self, call, question.inherited, phase, veils);
        let (mut evaluations, mut unheard) = (SmallVec::new(), Vec::new());
        for policy in applicable.policies().filter(|policy| policy.is_heard_at(phase, veils)) {
            if question.input_unknown && policy.reads_input() {
                unheard.push(policy.id.clone());
                continue;
            }
            let evaluation = policy.evaluate(question, call, &variables);
            if policy.is_for(phase) || evaluation.kind(phase) == StanceKind::Hide {
                evaluations.push(evaluation);
            }
        }
        let mut hearing = Hearing { question, call, variables: &variables, applicable: &applicable, evaluations };
        let mut verdict = start(question, call.setting.classification);
        if let Some(cause) = hearing.hidden_because() {
            verdict = match hearing.outranking() {
                Some(denier) => Verdict::new(*denied(denier), verdict.classification),
                None => Verdict::hiding(cause, verdict.classification),
            };
        } else if verdict.decision.kind != DecisionKind::Deny
            && let Err(denial) = hearing.tighten(&mut verdict)
        {
            verdict = Verdict::new(*denial, verdict.classification);
        }
        verdict.stances = hearing.evaluations.iter().map(|evaluation| evaluation.stance(phase)).collect();
        drop(hearing);
        (verdict.attached, verdict.unheard) = (applicable.attached, unheard);
        verdict
    }
}

/// The base, less the approvals that have been given. The grants are still to be checked.
fn start<C>(question: &Question<'_, C>, classification: Classification) -> Verdict {
    let mut decision = match question.base {
        Base::Supplied(decision) => decision.clone(),
        Base::Grants => Decision::new(DecisionKind::Allow),
    };
    merge::settle(&mut decision, question.approvals);
    let reasons = decision.message.iter().filter(|_| decision.kind == DecisionKind::NeedsApproval);
    let reasons = reasons.map(|words| words.as_str().into()).collect();
    Verdict { reasons, sources: question.sources.to_vec(), ..Verdict::new(decision, classification) }
}

/// One call and what every policy said of it.
struct Hearing<'a, 'v, C> {
    question: &'a Question<'a, C>,
    call: &'a Call<'v, C>,
    variables: &'a dyn Facts,
    applicable: &'a Applicable<'v>,
    evaluations: SmallVec<Evaluation<'v>, 4>,
}

impl<'v, C> Hearing<'_, 'v, C> {
    fn first(&self, kind: StanceKind) -> Option<&Evaluation<'v>> {
        self.evaluations.iter().find(|evaluation| evaluation.kind(self.question.phase) == kind)
    }

    /// Only a policy's own `deny` outranks hiding: any other denial would show that the capability exists. One that
    /// does not look at the capability's facts, such as a spent cap, meets a hidden and a missing one alike, so it
    /// must answer for both.
    fn outranking(&self) -> Option<&Evaluation<'v>> {
        let denies = |evaluation: &&Evaluation<'v>| evaluation.kind(self.question.phase) == StanceKind::Deny;
        let blind = self.evaluations.iter().filter(denies).find(|evaluation| !evaluation.policy.reads_facts);
        blind.or_else(|| self.first(StanceKind::Deny).filter(|_| !self.call.is_unregistered()))
    }

    fn hidden_because(&self) -> Option<String> {
        let call = self.call;
        let can_hide = || call.setting.layers.iter().any(|layer| layer.policies.can_hide);
        if call.is_unregistered() && (self.question.is_inquiry || self.question.phase != Phase::Result) && can_hide() {
            return Some(
                "no Capability document registers it, and a policy that can hide reaches this space".to_owned(),
            );
        }
        let hider = self.first(StanceKind::Hide)?;
        Some(format!("policy {} hides it", hider.policy.id))
    }

    /// Ends at the first denial.
    fn tighten(&mut self, verdict: &mut Verdict) -> Result<(), Box<Decision>> {
        let (question, call) = (self.question, self.call);
        let grants = match call.capability {
            Some(capability) if question.rests_on_grants() => grants::covering(call.setting, capability)?,
            _ => Grants::new(),
        };
        if question.phase != Phase::Result {
            ceilings::check(call, question.rests_on_grants())?;
        }
        if let Some(layer) = call.setting.raised_by {
            let step =
                merge::constraint(ConstraintName::DataClassification, None, Some(verdict.classification.as_str()));
            verdict.sources.push(Constraint { set_by: Some(format!("floor of {}", layer.space).into()), ..step });
        }
        self.refuse()?;
        self.merge(verdict)?;
        let decision = &mut verdict.decision;
        decision
            .check()
            .map_err(|invalid| Denial::PolicyFailed.because(format!("the merged decision is unusable: {invalid}")))?;
        if decision.kind != DecisionKind::Allow || !matches!(question.phase, Phase::Invocation | Phase::Execution) {
            return Ok(());
        }
        let needs_credential = call.facts().filter(|facts| facts.external_service && question.rests_on_grants());
        if let Some(facts) = needs_credential.filter(|_| decision.credential_binding_id.is_none()) {
            let (rung, binding) = credentials::resolve(call.setting, &facts.capability, &grants)?;
            (decision.credential_precedence_applied, decision.credential_binding_id) = (Some(rung), binding.cloned());
        }
        if question.phase == Phase::Invocation { self.count(verdict) } else { Ok(()) }
    }

    fn refuse(&self) -> Result<(), Box<Decision>> {
        if let Some(name) = self.applicable.missing {
            return Err(
                Denial::PolicyFailed.because(format!("the attached policy {name} does not exist in this space"))
            );
        }
        let phase = self.question.phase;
        for evaluation in &self.evaluations {
            let (id, rule) = (&evaluation.policy.id, evaluation.rule.map(|(_, rule)| rule));
            let words = rule.and_then(|rule| rule.words());
            match evaluation.kind(phase) {
                StanceKind::Failed => return Err(failed(evaluation)),
                StanceKind::Deny => return Err(denied(evaluation)),
                StanceKind::RequireApproval if matches!(phase, Phase::Request | Phase::Result) => {
                    let unasked = || format!("policy {id} wants an approval, which the phase {phase} cannot wait for");
                    return Err(Denial::PolicyDenied.because(words.map_or_else(unasked, String::from)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn merge(&self, verdict: &mut Verdict) -> Result<(), Box<Decision>> {
        let question = self.question;
        if !matches!(question.phase, Phase::Request | Phase::Result) {
            for facts in self.call.declarations() {
                if let Some(role) = facts.always_asks().filter(|role| !question.approvals.contains(role)) {
                    merge::ask(verdict, role, format!("{} always asks for approval", facts.capability).into(), None);
                }
            }
        }
        for evaluation in &self.evaluations {
            let (id, Some((_, rule))) = (&evaluation.policy.id, evaluation.rule) else { continue };
            if let Some((obligations, hints)) = rule.terms() {
                merge::add_terms(verdict, id, obligations, hints)?;
            }
            if let Some(ask) = rule.require_approval.as_ref().filter(|ask| !question.approvals.contains(&ask.role)) {
                let reason = ask.reason.clone().unwrap_or_else(|| format!("policy {id} asks for approval").into());
                merge::ask(verdict, ask.role.clone(), reason, ask.expires_in);
            }
        }
        Ok(())
    }

    /// The state after this call, and the budgets that its cost will go to, whichever phase reads them.
    fn count(&mut self, verdict: &mut Verdict) -> Result<(), Box<Decision>> {
        for evaluation in &mut self.evaluations {
            let Some(memory) = &evaluation.memory else { continue };
            match evaluation.policy.advance(memory, self.variables, self.question.now) {
                Ok(update) => verdict.state_updates.extend(update),
                Err(error) => {
                    evaluation.error = Some(error);
                    return Err(failed(evaluation));
                }
            }
        }
        for policy in self.applicable.policies().filter(|policy| policy.reads_cost) {
            verdict.budgets.extend(policy.recall(self.question, self.call).ok().flatten().map(|memory| memory.place));
        }
        Ok(())
    }
}

fn denied(evaluation: &Evaluation<'_>) -> Box<Decision> {
    let rule = evaluation.rule.map(|(_, rule)| rule);
    let unexplained = || format!("policy {} denies it", evaluation.policy.id);
    let mut denial =
        Denial::PolicyDenied.because(rule.and_then(|rule| rule.words()).map_or_else(unexplained, String::from));
    denial.policy_code = rule.and_then(|rule| rule.refusal()?.code.clone());
    denial
}

fn failed(evaluation: &Evaluation<'_>) -> Box<Decision> {
    let error = evaluation.error.as_deref().unwrap_or_default();
    Denial::PolicyFailed.because(format!("policy {} failed: {error}", evaluation.policy.id))
}
