use pb::obligation::{Egress, Flag, Kind};
use usher_input::Invalid;
use usher_input::words::join;
use usher_routing::{Context, Decision, Obligation, ObligationKind, Request, RouteHints, Subject, Wishes};

use super::*;
use crate::calls::{Route, RouteBatch};

impl Wire for Route {
    type Message = pb::Request;

    fn to_wire(&self) -> pb::Request {
        self.0.to_wire()
    }

    fn from_wire(message: pb::Request) -> Result<Self, Invalid> {
        Request::from_wire(message).map(Self)
    }
}

/// One that could not be read goes as an empty message, which the server refuses in its place.
pub(super) fn batch_to_wire(requests: &[Result<Request, Invalid>]) -> Vec<pb::Request> {
    requests.iter().map(|request| request.as_ref().map_or_default(Request::to_wire)).collect()
}

pub(super) fn batch_from_wire(requests: Vec<pb::Request>) -> Result<Vec<Result<Request, Invalid>>, Invalid> {
    crate::check_batch(requests.len())?;
    Ok(requests.into_iter().map(Request::from_wire).collect())
}

impl Wire for RouteBatch {
    type Message = pb::RouteBatchRequest;

    const CHECK_COUNT: Option<CheckCount> = Some(crate::check_batch);

    fn to_wire(&self) -> pb::RouteBatchRequest {
        pb::RouteBatchRequest { requests: batch_to_wire(&self.0) }
    }

    fn from_wire(message: pb::RouteBatchRequest) -> Result<Self, Invalid> {
        batch_from_wire(message.requests).map(Self)
    }
}

impl Wire for Request {
    type Message = pb::Request;

    fn to_wire(&self) -> pb::Request {
        pb::Request {
            context: Some(self.context.to_wire()),
            decision: self.decision.as_ref().map(Wire::to_wire),
            placement: (!self.placement.is_empty()).then(|| self.placement.to_wire()),
        }
    }

    fn from_wire(message: pb::Request) -> Result<Self, Invalid> {
        let request = Self {
            context: required("context", message.context)?,
            decision: nested("decision", message.decision)?,
            placement: nested("placement", message.placement)?.unwrap_or_default(),
        };
        request.check().map(|()| request)
    }
}

impl Wire for Context {
    type Message = pb::Context;

    fn to_wire(&self) -> pb::Context {
        pb::Context {
            space: self.space.to_string(),
            capability: self.capability.to_string(),
            subject: self.subject.as_ref().map(Wire::to_wire),
            environment: text(&self.environment),
            data_classification: Some(self.data_classification.to_string()),
            invocation_id: text(&self.invocation_id),
            input_json: json(&self.input),
            caller: text(&self.caller),
            surface: text(&self.surface),
            workflow: text(&self.workflow),
            step: text(&self.step),
            conversation: text(&self.conversation),
            turn: text(&self.turn),
            model: text(&self.model),
            usage_json: json(&self.usage),
            attributes_json: json(&self.attributes),
            policies: texts(&self.policies),
            parent_invocation_id: text(&self.parent_invocation_id),
            trace_id: text(&self.trace_id),
        }
    }

    fn from_wire(message: pb::Context) -> Result<Self, Invalid> {
        Ok(Self {
            space: parse("space", &message.space)?,
            capability: parse("capability", &message.capability)?,
            subject: nested("subject", message.subject)?,
            environment: optional("environment", message.environment)?,
            data_classification: optional("dataClassification", message.data_classification)?.unwrap_or_default(),
            invocation_id: optional("invocationId", message.invocation_id)?,
            input: payload("input", message.input_json)?,
            caller: optional("caller", message.caller)?,
            surface: optional("surface", message.surface)?,
            workflow: optional("workflow", message.workflow)?,
            step: optional("step", message.step)?,
            conversation: optional("conversation", message.conversation)?,
            turn: optional("turn", message.turn)?,
            model: optional("model", message.model)?,
            usage: payload("usage", message.usage_json)?,
            attributes: payload("attributes", message.attributes_json)?,
            policies: words("policies", message.policies)?,
            parent_invocation_id: optional("parentInvocationId", message.parent_invocation_id)?,
            trace_id: optional("traceId", message.trace_id)?,
        })
    }
}

impl Wire for Subject {
    type Message = pb::Subject;

    fn to_wire(&self) -> pb::Subject {
        pb::Subject { kind: self.kind.to_string(), id: self.id.to_string() }
    }

    fn from_wire(message: pb::Subject) -> Result<Self, Invalid> {
        Ok(Self { kind: parse("kind", &message.kind)?, id: parse("id", &message.id)? })
    }
}

impl Wire for Decision {
    type Message = pb::Decision;

    fn to_wire(&self) -> pb::Decision {
        pb::Decision {
            kind: self.kind.to_string(),
            reason: text(&self.reason),
            obligations: messages(&self.obligations),
            route_hints: (!self.route_hints.is_empty()).then(|| self.route_hints.to_wire()),
            credential_binding_id: text(&self.credential_binding_id),
            credential_precedence_applied: text(&self.credential_precedence_applied),
            policy_code: text(&self.policy_code),
            message: self.message.clone(),
        }
    }

    fn from_wire(message: pb::Decision) -> Result<Self, Invalid> {
        Ok(Self {
            kind: parse("kind", &message.kind)?,
            reason: optional("reason", message.reason)?,
            policy_code: optional("policyCode", message.policy_code)?,
            message: message.message,
            obligations: each("obligations", message.obligations, Obligation::from_wire)?,
            route_hints: nested("routeHints", message.route_hints)?.unwrap_or_default(),
            credential_binding_id: optional("credentialBindingId", message.credential_binding_id)?,
            credential_precedence_applied: optional(
                "credentialPrecedenceApplied",
                message.credential_precedence_applied,
            )?,
        })
    }
}

impl Wire for Obligation {
    type Message = pb::Obligation;

    fn to_wire(&self) -> pb::Obligation {
        let kind = match self {
            Self::Audit => Kind::Audit(Flag {}),
            Self::RedactSecrets => Kind::RedactSecrets(Flag {}),
            Self::RequireRunnerKind { runner_kind } => Kind::RequireRunnerKind(runner_kind.to_string()),
            Self::RequireHumanApproval { approver_role } => Kind::RequireHumanApproval(approver_role.to_string()),
            Self::MaxDurationSeconds { seconds } => Kind::MaxDurationSeconds(*seconds),
            Self::MaxCostUsd { usd } => Kind::MaxCostUsd(*usd),
            Self::RestrictOutputClassification { max_classification } => {
                Kind::RestrictOutputClassification(max_classification.to_string())
            }
            Self::DataResidency { residency } => Kind::DataResidency(residency.to_string()),
            Self::EgressAllowlist { allow, block } => {
                Kind::EgressAllowlist(Egress { allow: texts(allow), block: texts(block) })
            }
        };
        pb::Obligation { kind: Some(kind) }
    }

    fn from_wire(message: pb::Obligation) -> Result<Self, Invalid> {
        let unknown =
            || Invalid::field("kind", format!("unknown obligation; allowed: {}", join(ObligationKind::ALL, ", ")));
        Ok(match message.kind.ok_or_else(unknown)? {
            Kind::Audit(_) => Self::Audit,
            Kind::RedactSecrets(_) => Self::RedactSecrets,
            Kind::RequireRunnerKind(kind) => Self::RequireRunnerKind { runner_kind: parse("runnerKind", &kind)? },
            Kind::RequireHumanApproval(role) => {
                Self::RequireHumanApproval { approver_role: parse("approverRole", &role)? }
            }
            Kind::MaxDurationSeconds(seconds) => Self::MaxDurationSeconds { seconds },
            Kind::MaxCostUsd(usd) => Self::MaxCostUsd { usd },
            Kind::RestrictOutputClassification(level) => {
                Self::RestrictOutputClassification { max_classification: parse("maxClassification", &level)? }
            }
            Kind::DataResidency(residency) => Self::DataResidency { residency: parse("residency", &residency)? },
            Kind::EgressAllowlist(lists) => {
                Self::EgressAllowlist { allow: words("allow", lists.allow)?, block: words("block", lists.block)? }
            }
        })
    }
}

impl Wire for RouteHints {
    type Message = pb::RouteHints;

    fn to_wire(&self) -> pb::RouteHints {
        pb::RouteHints {
            required_runner_labels: pairs(&self.required_runner_labels),
            required_region: text(&self.required_region),
            require_customer_edge: self.require_customer_edge,
            preferred_runner_kind: text(&self.preferred_runner_kind),
            preferred_runner_labels: pairs(&self.preferred_runner_labels),
        }
    }

    fn from_wire(message: pb::RouteHints) -> Result<Self, Invalid> {
        Ok(Self {
            required_runner_labels: labels("requiredRunnerLabels", message.required_runner_labels)?,
            required_region: optional("requiredRegion", message.required_region)?,
            require_customer_edge: message.require_customer_edge,
            preferred_runner_kind: optional("preferredRunnerKind", message.preferred_runner_kind)?,
            preferred_runner_labels: labels("preferredRunnerLabels", message.preferred_runner_labels)?,
        })
    }
}

impl Wire for Wishes {
    type Message = pb::Wishes;

    fn to_wire(&self) -> pb::Wishes {
        pb::Wishes {
            target: text(&self.target),
            queue: text(&self.queue),
            min_trust_tier: text(&self.min_trust_tier),
            selector: self.selector.to_string(),
            affinity_key: text(&self.affinity_key),
            priority: self.priority,
            max_attempts: self.max_attempts,
            wait_for_runner_seconds: self.wait_for_runner_seconds,
            max_queue_seconds: self.max_queue_seconds,
            timeout_seconds: self.timeout_seconds,
        }
    }

    fn from_wire(message: pb::Wishes) -> Result<Self, Invalid> {
        Ok(Self {
            target: optional("target", message.target)?,
            queue: optional("queue", message.queue)?,
            min_trust_tier: optional("minTrustTier", message.min_trust_tier)?,
            selector: parse("selector", &message.selector)?,
            affinity_key: optional("affinityKey", message.affinity_key)?,
            priority: message.priority,
            max_attempts: message.max_attempts,
            wait_for_runner_seconds: message.wait_for_runner_seconds,
            max_queue_seconds: message.max_queue_seconds,
            timeout_seconds: message.timeout_seconds,
        })
    }
}
