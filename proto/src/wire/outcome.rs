use usher_input::Invalid;
use usher_routing::{Constraint, Diagnosis, Failure, FunnelStep, Miss, NearMiss, Outcome, Placement, Suggestion};
use usher_targets::TargetId;

use super::*;
use crate::calls::Outcomes;

impl Wire for Outcomes {
    type Message = pb::RouteBatchResponse;

    fn to_wire(&self) -> pb::RouteBatchResponse {
        pb::RouteBatchResponse { outcomes: messages(&self.outcomes) }
    }

    fn from_wire(message: pb::RouteBatchResponse) -> Result<Self, Invalid> {
        Ok(Self { outcomes: each("outcomes", message.outcomes, Outcome::from_wire)? })
    }
}

impl Wire for Outcome {
    type Message = pb::Outcome;

    fn to_wire(&self) -> pb::Outcome {
        pb::Outcome {
            outcome: self.name().to_owned(),
            placement: if let Self::Routed { placement, .. } = self { Some(placement.to_wire()) } else { None },
            error: self.error().map(Wire::to_wire),
            approver_roles: if let Self::NeedsApproval { approver_roles, .. } = self {
                texts(approver_roles)
            } else {
                Vec::new()
            },
            decision: self.decision().map(Wire::to_wire),
        }
    }

    fn from_wire(message: pb::Outcome) -> Result<Self, Invalid> {
        let pb::Outcome { outcome, placement, error, approver_roles, decision } = message;
        Ok(match outcome.as_str() {
            "routed" => {
                Self::Routed { placement: required("placement", placement)?, decision: required("decision", decision)? }
            }
            "denied" => Self::Denied { error: required("error", error)?, decision: nested("decision", decision)? },
            "needs-approval" => Self::NeedsApproval {
                approver_roles: words("approverRoles", approver_roles)?,
                decision: required("decision", decision)?,
            },
            "no-runner" => {
                Self::NoRunner { error: required("error", error)?, decision: required("decision", decision)? }
            }
            _ => Self::Invalid { error: required("error", error)? },
        })
    }
}

impl Wire for Placement {
    type Message = pb::Placement;

    fn to_wire(&self) -> pb::Placement {
        pb::Placement {
            owner: self.owner.to_string(),
            target: self.target.to_string(),
            queue: self.queue.to_string(),
            runner: self.runner.to_string(),
            runner_kind: self.runner_kind.to_string(),
            candidates: self.candidates as u32,
        }
    }

    fn from_wire(message: pb::Placement) -> Result<Self, Invalid> {
        Ok(Self {
            owner: parse("owner", &message.owner)?,
            target: parse("target", &message.target)?,
            queue: parse("queue", &message.queue)?,
            runner: parse("runner", &message.runner)?,
            runner_kind: parse("runnerKind", &message.runner_kind)?,
            candidates: message.candidates as usize,
        })
    }
}

impl Wire for Failure {
    type Message = pb::Failure;

    fn to_wire(&self) -> pb::Failure {
        let diagnosis = self.diagnosis.as_deref();
        pb::Failure {
            code: self.code.to_string(),
            message: self.message.clone(),
            field: text(&self.field),
            reason: text(&self.reason),
            policy_code: text(&self.policy_code),
            audit_id: text(&self.audit_id),
            retryable: diagnosis.is_some_and(|diagnosis| diagnosis.retryable),
            eliminated_by: diagnosis.map(|diagnosis| diagnosis.eliminated_by.to_wire()),
            funnel: diagnosis.map_or_default(|diagnosis| messages(&diagnosis.funnel)),
            nearest: diagnosis.map_or_default(|diagnosis| messages(&diagnosis.nearest)),
            suggestions: diagnosis.map_or_default(|diagnosis| messages(&diagnosis.suggestions)),
        }
    }

    fn from_wire(message: pb::Failure) -> Result<Self, Invalid> {
        let diagnosis = match nested("eliminatedBy", message.eliminated_by)? {
            Some(eliminated_by) => Some(Box::new(Diagnosis {
                retryable: message.retryable,
                eliminated_by,
                funnel: each("funnel", message.funnel, Wire::from_wire)?,
                nearest: each("nearest", message.nearest, Wire::from_wire)?,
                suggestions: each("suggestions", message.suggestions, Wire::from_wire)?,
            })),
            None => None,
        };
        Ok(Self {
            code: parse("code", &message.code)?,
            message: message.message,
            field: message.field.map(Into::into),
            reason: optional("reason", message.reason)?.map(Box::new),
            policy_code: optional("policyCode", message.policy_code)?.map(Box::new),
            audit_id: message.audit_id.map(Into::into),
            diagnosis,
        })
    }
}

impl Wire for Constraint {
    type Message = pb::Constraint;

    fn to_wire(&self) -> pb::Constraint {
        pb::Constraint {
            constraint: self.constraint.to_string(),
            key: text(&self.key),
            value: text(&self.value),
            set_by: text(&self.set_by),
        }
    }

    fn from_wire(message: pb::Constraint) -> Result<Self, Invalid> {
        Ok(Self {
            constraint: parse("constraint", &message.constraint)?,
            key: message.key.map(Into::into),
            value: message.value.map(Into::into),
            set_by: message.set_by.map(Into::into),
        })
    }
}

impl Wire for FunnelStep {
    type Message = pb::FunnelStep;

    fn to_wire(&self) -> pb::FunnelStep {
        let Self { step, remaining, alone, in_conflict } = self;
        pb::FunnelStep {
            step: Some(step.to_wire()),
            remaining: *remaining as u32,
            alone: *alone as u32,
            in_conflict: *in_conflict,
        }
    }

    fn from_wire(message: pb::FunnelStep) -> Result<Self, Invalid> {
        let pb::FunnelStep { step, remaining, alone, in_conflict } = message;
        Ok(Self { step: required("step", step)?, remaining: remaining as usize, alone: alone as usize, in_conflict })
    }
}

impl Wire for NearMiss {
    type Message = pb::NearMiss;

    fn to_wire(&self) -> pb::NearMiss {
        let miss = |miss: &Miss| pb::near_miss::Miss { step: Some(miss.step.to_wire()), has: miss.has.clone() };
        pb::NearMiss {
            owner: self.owner.to_string(),
            target: self.target.to_string(),
            runner: self.runner.to_string(),
            failed: self.failed.iter().map(miss).collect(),
        }
    }

    fn from_wire(message: pb::NearMiss) -> Result<Self, Invalid> {
        Ok(Self {
            owner: parse("owner", &message.owner)?,
            target: parse("target", &message.target)?,
            runner: parse("runner", &message.runner)?,
            failed: each("failed", message.failed, |miss| {
                Ok(Miss { step: required("step", miss.step)?, has: miss.has })
            })?,
        })
    }
}

impl Wire for Suggestion {
    type Message = pb::Suggestion;

    fn to_wire(&self) -> pb::Suggestion {
        pb::Suggestion {
            action: self.action.to_string(),
            message: self.message.clone(),
            runners: self.runners as u32,
            target: text(&self.target),
            step: self.step.as_ref().map(Wire::to_wire),
            replacement: self.replacement.as_ref().map(Wire::to_wire),
            new_target_json: self.new_target.as_ref().and_then(|target| serde_json::to_string(target).ok()),
            new_runner_json: self.new_runner.as_ref().and_then(|runner| serde_json::to_string(runner).ok()),
        }
    }

    fn from_wire(message: pb::Suggestion) -> Result<Self, Invalid> {
        let target =
            |(owner, slug): (&str, &str)| Ok::<_, Invalid>(TargetId { owner: owner.parse()?, slug: slug.parse()? });
        Ok(Self {
            action: parse("action", &message.action)?,
            message: message.message,
            runners: message.runners as usize,
            target: message.target.as_ref().and_then(|id| id.rsplit_once('/')).map(target).transpose()?,
            step: nested("step", message.step)?,
            replacement: nested("replacement", message.replacement)?,
            new_target: message.new_target_json.as_deref().map(read_reply).transpose()?,
            new_runner: message.new_runner_json.as_deref().map(read_reply).transpose()?,
        })
    }
}
