//! Every step of a request, for one that routes too, and the story of one runner.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::Invalid;
use usher_input::words::{likely, quoted};
use usher_targets::{Filter, Fleet, Member, RunnerId, RunnerSet, Target};

use crate::diagnosis::{Funnel, has};
use crate::{Constraints, DecisionKind, FunnelStep, Outcome, Preference, Preferences, Purpose, Request};

/// A name can be in use on several targets.
const RUNNERS_REPORTED: usize = 16;

/// An outcome and the steps that led to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The hard steps. For a call that needs approval, as they would be if it were approved now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub funnel: Vec<FunnelStep>,
    /// The soft steps, if anybody qualified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preferences: Vec<PreferenceStep>,
    /// The runners that were asked about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<RunnerReport>,
}

impl From<Outcome> for Explanation {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, funnel: Vec::new(), preferences: Vec::new(), runners: Vec::new() }
    }
}

/// One soft step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PreferenceStep {
    pub preference: Preference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// False when it would have left nobody, and so was passed over.
    pub applied: bool,
    pub remaining: usize,
}

impl PreferenceStep {
    pub(crate) fn new(preference: Preference, filter: &Filter, applied: bool, remaining: usize) -> Self {
        let value = match filter {
            Filter::Kind(kind) => Some(kind.to_string()),
            Filter::Label(term) => Some(term.to_string()),
            _ => None,
        };
        Self { preference, value, applied, remaining }
    }
}

impl std::fmt::Display for PreferenceStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.preference)?;
        self.value.iter().try_for_each(|value| write!(f, " {value}"))
    }
}

/// Why one runner was or was not chosen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RunnerReport {
    #[serde(flatten)]
    pub id: RunnerId,
    pub chosen: bool,
    pub verdict: String,
    pub checks: Vec<Check>,
}

/// One runner at one step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub step: String,
    pub hard: bool,
    pub passed: bool,
    pub has: String,
}

/// Adds the steps to the `outcome` of `request`. `runner` is `NAME`, `TARGET/NAME` or `OWNER/TARGET/NAME`.
pub fn explain(
    fleet: &Fleet,
    request: &Request,
    outcome: Outcome,
    purpose: Purpose,
    runner: Option<&str>,
) -> Explanation {
    let Some(decision) = outcome.decision().filter(|decision| decision.kind != DecisionKind::Deny) else {
        return outcome.into();
    };
    let constraints = Constraints::new(request, decision, purpose);
    let view = fleet.view(constraints.owner());
    let funnel = Funnel::new(&view, &constraints);
    let rows = funnel.report();

    let mut soft = Vec::new();
    let preferences = Preferences { hints: &decision.route_hints, tie_key: request.tie_key() };
    if let Some(candidates) = funnel.left.last().filter(|candidates| !candidates.is_empty()) {
        preferences.narrow(&view, &mut candidates.clone(), |preference, filter, left, applied| {
            soft.push((PreferenceStep::new(preference, filter, applied, left.len()), filter.clone(), left.clone()));
        });
    }
    let members = match runner.map(|name| find(&funnel, name)).transpose() {
        Ok(members) => members.unwrap_or_default(),
        Err(invalid) => return Outcome::from(invalid).into(),
    };
    let runners = members.iter().map(|member| report(member, &funnel, &rows, &soft, &outcome)).collect();
    Explanation { funnel: rows, preferences: soft.into_iter().map(|(step, ..)| step).collect(), runners, outcome }
}

fn find<'a>(funnel: &Funnel<'a>, path: &str) -> Result<Vec<Member<'a>>, Invalid> {
    let (pool, name) = path.rsplit_once('/').map_or((None, path), |(pool, name)| (Some(pool), name));
    let targets =
        funnel.view.targets().filter(|t| pool.is_none_or(|pool| pool == t.slug.as_str() || pool == t.id().to_string()));
    let on_target = |target: &Arc<Target>| funnel.view.runner(&target.slug, &name.parse().ok()?);
    let found: Vec<_> = targets.filter_map(on_target).take(RUNNERS_REPORTED).collect();
    if found.is_empty() {
        let some = funnel.view.sample(funnel.passing[Funnel::REGISTERED].clone(), 2000);
        let guess = likely(name, some.iter().map(|member| member.runner.name.as_str())).filter(|guess| *guess != name);
        let advice = guess.map_or_default(|guess| format!("; did you mean \"{guess}\"?"));
        return Err(Invalid::field(
            "runner",
            format!("{} can see no runner {}{advice}", funnel.constraints.owner(), quoted(path)),
        ));
    }
    Ok(found)
}

fn report(
    member: &Member<'_>,
    funnel: &Funnel<'_>,
    rows: &[FunnelStep],
    soft: &[(PreferenceStep, Filter, RunnerSet)],
    outcome: &Outcome,
) -> RunnerReport {
    let check =
        |step: String, hard, filter| Check { step, hard, passed: member.passes(filter), has: has(member, filter) };
    let hard = (Funnel::AVAILABLE..rows.len()).map(|row| check(rows[row].step.to_string(), true, funnel.filter(row)));
    let mut checks: Vec<_> = hard.collect();
    let id = member.runner.id();
    let chosen = matches!(outcome, Outcome::Routed { placement, .. } if placement.runner_id() == id);
    let verdict = if let Some(failed) = checks.iter().find(|check| !check.passed) {
        format!("does not qualify: it fails {} ({})", failed.step, failed.has)
    } else {
        checks.extend(
            soft.iter()
                .filter(|(step, ..)| step.applied)
                .map(|(step, filter, _)| check(step.to_string(), false, filter)),
        );
        let tied = soft.last().map_or(1, |(step, ..)| step.remaining);
        match (soft.iter().find(|(_, _, left)| !left.contains(member)), outcome) {
            (Some((step, ..)), _) => format!("qualifies, but others were preferred at {step}"),
            _ if chosen && tied == 1 => "chosen: it qualifies, and no other is as preferred".to_owned(),
            _ if chosen => format!("chosen: it won the tie-break among {tied} equally preferred runners"),
            (_, Outcome::Routed { placement, .. }) => {
                format!("qualifies and is as preferred as any, but {} won the tie-break among {tied}", placement.runner)
            }
            _ => "qualifies, but the call needs approval first".to_owned(),
        }
    };
    RunnerReport { id, chosen, verdict, checks }
}
