//! The answer to a request.

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use usher_input::Invalid;
use usher_targets::{Fleet, Name};

use crate::{Constraints, Decision, DecisionKind, Failure, Placement, Preferences, Purpose, Request, diagnose, select};

/// One runner, or why there is none. `decision` is the effective one; its obligations are the caller's to honour.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Outcome {
    Routed {
        placement: Placement,
        decision: Decision,
    },
    Denied {
        error: Failure,
        /// Absent for a hidden capability.
        #[serde(skip_serializing_if = "Option::is_none")]
        decision: Option<Decision>,
    },
    NeedsApproval {
        approver_roles: Vec<Name>,
        decision: Decision,
    },
    NoRunner {
        error: Failure,
        decision: Decision,
    },
    Invalid {
        error: Failure,
    },
}

impl Outcome {
    /// The value of the `outcome` field.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Routed { .. } => "routed",
            Self::Denied { .. } => "denied",
            Self::NeedsApproval { .. } => "needs-approval",
            Self::NoRunner { .. } => "no-runner",
            Self::Invalid { .. } => "invalid",
        }
    }

    pub fn error(&self) -> Option<&Failure> {
        match self {
            Self::Denied { error, .. } | Self::NoRunner { error, .. } | Self::Invalid { error } => Some(error),
            Self::Routed { .. } | Self::NeedsApproval { .. } => None,
        }
    }

    pub fn error_mut(&mut self) -> Option<&mut Failure> {
        match self {
            Self::Denied { error, .. } | Self::NoRunner { error, .. } | Self::Invalid { error } => Some(error),
            Self::Routed { .. } | Self::NeedsApproval { .. } => None,
        }
    }

    pub fn decision(&self) -> Option<&Decision> {
        match self {
            Self::Routed { decision, .. } | Self::NeedsApproval { decision, .. } | Self::NoRunner { decision, .. } => {
                Some(decision)
            }
            Self::Denied { decision, .. } => decision.as_ref(),
            Self::Invalid { .. } => None,
        }
    }
}

impl From<Invalid> for Outcome {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid { error: invalid.into() }
    }
}

/// Routes a request under the decision that it carries.
///
/// Give each request an `invocationId` or an `affinityKey`: there is no randomness here, so requests with neither
/// all break their ties the same way.
pub fn route(fleet: &Fleet, request: &Request) -> Outcome {
    route_for(fleet, request, Purpose::Route)
}

/// [`route`], for either purpose.
pub fn route_for(fleet: &Fleet, request: &Request, purpose: Purpose) -> Outcome {
    match request.check().and(request.decision.as_ref().ok_or_else(|| Invalid::missing_field("decision"))) {
        Ok(decision) => {
            route_decided(fleet, &Constraints::new(request, decision, purpose), request.tie_key(), decision.clone())
        }
        Err(invalid) => invalid.into(),
    }
}

/// Routes a checked request under `decision`, whose hard steps with those of the request are `constraints`.
pub fn route_decided(fleet: &Fleet, constraints: &Constraints, tie_key: &str, decision: Decision) -> Outcome {
    match decision.kind {
        DecisionKind::Deny => Outcome::Denied { error: Failure::denied(&decision), decision: Some(decision) },
        DecisionKind::NeedsApproval => Outcome::NeedsApproval { approver_roles: decision.approver_roles(), decision },
        DecisionKind::Allow => {
            let view = fleet.view(constraints.owner());
            match select(&view, constraints, Preferences { hints: &decision.route_hints, tie_key }) {
                Some(placement) => Outcome::Routed { placement, decision },
                None => Outcome::NoRunner { error: diagnose(&view, constraints).into(), decision },
            }
        }
    }
}
