//! What would mend a refusal. Nothing here drops or weakens what policy demands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::vocabulary;
use usher_input::words::{count, join};
use usher_targets::{Filter, Runner, RunnerSet, Target, TargetId, TargetStatus, View};

use super::{Funnel, new_runner, spelling};
use crate::{Constraint, ConstraintName};

/// How many targets are offered, and how many runners are named for each.
const SHOWN: usize = 3;
/// Bounds the passes spent on revoked targets, of which there may be thousands.
const TARGETS_TRIED: usize = 16;

vocabulary! {
    /// What a suggestion asks for.
    pub enum Action: "action" {
        /// Make `target` active.
        ActivateTarget = "activate-target",
        /// Make `target` active if it is not, and its matching runners ready.
        RestoreRunners = "restore-runners",
        /// Write `replacement` in place of `step`.
        FixSpelling = "fix-spelling",
        /// Leave `step`, one of the caller's own wishes, out of `placement`.
        RelaxPlacement = "relax-placement",
        /// Register `newRunner`, and `newTarget` if there is one.
        AddRunner = "add-runner",
    }
}

/// One change after which the request routes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    pub action: Action,
    pub message: String,
    /// How many runners would then qualify.
    pub runners: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<TargetId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Constraint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Constraint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_target: Option<Box<Target>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_runner: Option<Box<Runner>>,
}

impl Suggestion {
    pub(super) fn new(action: Action, runners: usize, message: String) -> Self {
        Self {
            action,
            message,
            runners,
            target: None,
            step: None,
            replacement: None,
            new_target: None,
            new_runner: None,
        }
    }
}

/// `one_step_short` fail exactly one step. Those that fail a given step are therefore the candidates with that step
/// left out, and narrowing them by a replacement is routing with the replacement.
pub(super) fn suggest(funnel: &Funnel<'_>, one_step_short: &RunnerSet, unavailable: &RunnerSet) -> Vec<Suggestion> {
    let mut suggestions = bring_back(&funnel.view, unavailable);
    let mut relaxations = Vec::new();
    for (step, passing) in funnel.steps().filter(|(_, passing)| !one_step_short.is_subset(passing)) {
        let blocked = one_step_short.without(passing);
        if let Some(respelled) = spelling::respell(funnel, step, &blocked) {
            suggestions.push(respelled);
        } else if matches!(step.name, ConstraintName::Target | ConstraintName::Selector) {
            let step = step.describe();
            let message = format!("If the caller can do without it, leave {step} out of the request's placement.");
            relaxations.push(Suggestion {
                step: Some(step),
                ..Suggestion::new(Action::RelaxPlacement, blocked.len(), message)
            });
        }
    }
    suggestions.extend(new_runner::suggest(funnel));
    suggestions.extend(relaxations.into_iter().take(SHOWN));
    suggestions
}

/// A revoked target is never offered: somebody decided that it must not run work.
fn bring_back(view: &View<'_>, unavailable: &RunnerSet) -> Vec<Suggestion> {
    let (mut suggestions, mut rest) = (Vec::new(), unavailable.clone());
    for _ in 0..TARGETS_TRIED {
        if suggestions.len() == SHOWN || rest.is_empty() {
            break;
        }
        let may_return = view.passing(&rest, &Filter::MayReturn);
        let Some(member) = view.sample(if may_return.is_empty() { rest.clone() } else { may_return }, 1).pop() else {
            break;
        };
        let (target, id) = (member.target, member.target.id());
        let on_target = view.passing(&rest, &Filter::Target(target.slug.clone()));
        rest.subtract(&on_target);
        let verb = match target.status {
            TargetStatus::Revoked => continue,
            // With no note it is the document's word, which `resume` does not change.
            TargetStatus::Draining if target.status_note.is_none() => "Set status: active on the draining",
            TargetStatus::Draining => "Resume the draining",
            TargetStatus::Failed => "Repair and activate the failed",
            TargetStatus::Provisioning => "Activate the provisioning",
            TargetStatus::Active => "",
        };
        let suggestion = match view.passing(&on_target, &Filter::Ready).len() {
            0 => {
                let runners = on_target.len();
                let named = view.sample(on_target, SHOWN);
                let names = join(named.iter().map(|m| format!("{} ({})", m.runner.name, m.runner.state)), ", ");
                let more =
                    if runners > SHOWN { format!(" and {}", count(runners - SHOWN, "other")) } else { String::new() };
                let message = match verb {
                    "" => format!("Bring back {names}{more} on the target {id}."),
                    _ => format!("{verb} target {id}, and bring back {names}{more}."),
                };
                Suggestion::new(Action::RestoreRunners, runners, message)
            }
            ready => Suggestion::new(Action::ActivateTarget, ready, format!("{verb} target {id}.")),
        };
        suggestions.push(Suggestion { target: Some(id), ..suggestion });
    }
    suggestions
}
