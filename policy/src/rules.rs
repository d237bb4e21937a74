//! One policy, compiled, and its evaluation.

use usher_input::Invalid;

use crate::call::Call;
use crate::documents::{Policy, Rule};
use crate::expression::{Bindings, Expression, Facts, Fuel, check_pattern_bytes, parse_json};
use crate::layer::level_of;
use crate::scope::Matcher;
use crate::state::{COST, MAX_STATE_BYTES, Memory};
use crate::{Phase, PolicyId, Question, Stance, StanceKind, StateUpdate};

#[derive(Debug)]
pub(crate) struct Compiled {
    pub id: PolicyId,
    pub level: usize,
    pub source: Policy,
    pub scope: Option<Matcher>,
    pub except: Option<Matcher>,
    pub can_hide: bool,
    pub reads_cost: bool,
    /// Whether its stance can depend on what a `Capability` document says, or on there being one.
    pub reads_facts: bool,
    /// One for each rule.
    conditions: Vec<Option<Expression>>,
    /// One for each state value.
    steps: Vec<Expression>,
}

/// What came of evaluating a policy.
pub(crate) struct Evaluation<'a> {
    pub policy: &'a Compiled,
    pub rule: Option<(usize, &'a Rule)>,
    pub error: Option<String>,
    pub memory: Option<Box<Memory>>,
}

impl Compiled {
    /// `pattern_bytes` is what the org's patterns have taken so far, so that compiling stops at its limit.
    pub fn new(policy: &Policy, mut pattern_bytes: Option<&mut usize>) -> Result<Self, Invalid> {
        let values = || policy.state.iter().flat_map(|state| &state.values);
        let fields: Vec<_> = values().map(|(name, _)| name.as_str()).chain([COST]).collect();
        let mut compile = |source: &str, phases: &[Phase], field: String| {
            let expression = Expression::compile(source, policy.state.as_ref().map(|_| fields.as_slice()));
            if let (Some(spent), Ok(expression)) = (&mut pattern_bytes, &expression) {
                **spent += expression.pattern_bytes();
                check_pattern_bytes(**spent).map_err(|invalid| Invalid::field(&field, invalid.message))?;
            }
            let refusal = match expression {
                Ok(e) if e.reads.result && !phases.contains(&Phase::Result) => {
                    "only the phase result has a result".into()
                }
                Ok(e) if e.reads.input && phases == [Phase::Discovery] => "the phase discovery has no input".into(),
                Ok(expression) => return Ok(expression),
                Err(invalid) => invalid.message,
            };
            Err(Invalid::field(field, refusal))
        };
        let conditions = policy.rules.iter().enumerate().map(|(index, rule)| {
            rule.when.as_ref().map(|when| compile(when, &policy.phases, format!("rules[{index}].when"))).transpose()
        });
        let conditions: Vec<_> = conditions.collect::<Result<_, _>>()?;
        let steps =
            values().map(|(name, v)| compile(&v.next, &[Phase::Invocation], format!("state.values.{name}.next")));
        let steps: Vec<_> = steps.collect::<Result<_, _>>()?;
        let mut scopes = policy.scope.iter().chain(&policy.except);
        let reads_facts = conditions.iter().flatten().any(|condition| condition.reads.facts)
            || scopes.any(|scope| scope.tags.is_some() || scope.side_effects.is_some() || scope.risks.is_some());
        Ok(Self {
            id: PolicyId::new(&policy.owner, &policy.name),
            level: level_of(&policy.owner),
            source: policy.clone(),
            scope: policy.scope.as_ref().map(Matcher::new),
            except: policy.except.as_ref().map(Matcher::new),
            can_hide: policy.rules.iter().any(|rule| rule.hide.is_some()),
            reads_cost: conditions.iter().flatten().chain(&steps).any(|expression| expression.reads.cost),
            reads_facts,
            conditions,
            steps,
        })
    }

    pub fn pattern_bytes(&self) -> usize {
        self.conditions.iter().flatten().chain(&self.steps).map(Expression::pattern_bytes).sum()
    }

    pub fn reads_input(&self) -> bool {
        self.conditions.iter().flatten().chain(&self.steps).any(|expression| expression.reads.input)
    }

    pub fn is_for(&self, phase: Phase) -> bool {
        self.source.phases.contains(&phase)
    }

    /// Whether it has a say at `phase`. With `veils`, so does one that would hide the capability at invocation.
    pub fn is_heard_at(&self, phase: Phase, veils: bool) -> bool {
        self.is_for(phase) || (veils && self.can_hide && self.is_for(Phase::Invocation))
    }

    pub fn takes_in<C>(&self, call: &Call<'_, C>) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.includes(call))
            && !self.except.as_ref().is_some_and(|except| except.exempts(call, self.level))
    }

    pub fn recall<C>(&self, question: &Question<'_, C>, call: &Call<'_, C>) -> Result<Option<Box<Memory>>, String> {
        let recall = |state| Memory::recall(&self.id, state, call.setting, question.state, question.now).map(Box::new);
        self.source.state.as_ref().map(recall).transpose()
    }

    pub fn evaluate<C>(&self, question: &Question<'_, C>, call: &Call<'_, C>, variables: &dyn Facts) -> Evaluation<'_> {
        let mut outcome = Evaluation { policy: self, rule: None, error: None, memory: None };
        match self.recall(question, call) {
            Ok(memory) => outcome.memory = memory,
            Err(error) => return Evaluation { error: Some(error), ..outcome },
        }
        let state = outcome.memory.as_ref().and_then(|memory| as_variable(memory));
        let (bindings, mut fuel) = (Bindings { call: variables, state: state.as_deref() }, Fuel::full());
        let is_borrowed = !self.is_for(question.phase);
        for (index, (rule, condition)) in self.source.rules.iter().zip(&self.conditions).enumerate() {
            // With no input to read, the rule might go either way: a later `hide` may still be what a call meets.
            if is_borrowed && condition.as_ref().is_some_and(|condition| condition.reads.input) {
                continue;
            }
            match condition.as_ref().map_or(Ok(true), |condition| condition.holds(&bindings, &mut fuel)) {
                Ok(false) => {}
                Ok(true) => {
                    outcome.rule = Some((index, rule));
                    break;
                }
                Err(error) => {
                    outcome.error.get_or_insert_with(|| format!("rules[{index}].when: {error}"));
                    if question.phase != Phase::Result {
                        break;
                    }
                }
            }
        }
        outcome
    }

    /// The state after an allowed call. Every `next` sees the values from before it.
    pub fn advance(
        &self,
        memory: &Memory,
        variables: &dyn Facts,
        now: jiff::Timestamp,
    ) -> Result<Option<StateUpdate>, String> {
        if self.steps.is_empty() {
            return Ok(None);
        }
        let state = as_variable(memory);
        let (bindings, mut fuel) = (Bindings { call: variables, state: state.as_deref() }, Fuel::full());
        let mut values = memory.values.clone();
        for ((name, value), step) in values.iter_mut().zip(&self.steps) {
            *value =
                step.to_json(&bindings, &mut fuel).map_err(|error| format!("state.values.{name}.next: {error}"))?;
        }
        let update = memory.place.update(&values, now).filter(|update| update.value.as_str().len() <= MAX_STATE_BYTES);
        let too_large =
            || format!("the state would pass the limit of {MAX_STATE_BYTES} bytes; shorten lists with last()");
        update.map(Some).ok_or_else(too_large)
    }
}

fn as_variable(memory: &Memory) -> Option<crate::expression::Boxed<'static>> {
    parse_json(&serde_json::to_string(&memory.values).ok()?)
}

impl Evaluation<'_> {
    pub fn kind(&self, phase: Phase) -> StanceKind {
        match self.rule {
            Some((_, rule)) if rule.deny.is_some() => StanceKind::Deny,
            Some((_, rule)) if rule.hide.is_some() => StanceKind::Hide,
            _ if self.error.is_some() && phase != Phase::Result => StanceKind::Failed,
            Some((_, rule)) if rule.require_approval.is_some() => StanceKind::RequireApproval,
            Some(_) => StanceKind::Allow,
            None => StanceKind::Abstain,
        }
    }

    pub fn stance(&self, phase: Phase) -> Stance {
        let rule = self.rule.map(|(_, rule)| rule);
        Stance {
            policy: self.policy.id.clone(),
            stance: self.kind(phase),
            rule: self.rule.map(|(index, _)| index),
            code: rule.and_then(|rule| rule.refusal()?.code.clone()),
            message: rule.and_then(Rule::words).map(Box::from),
            metadata: rule.and_then(Rule::metadata).cloned(),
            error: self.error.as_deref().map(Box::from),
        }
    }
}
