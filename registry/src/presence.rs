//! What a server knows about machines beyond their documents: who holds them back, and who is connected.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::vocabulary;
use usher_routing::Text;
use usher_targets::{
    Claims, Name, Owner, Runner, RunnerId, RunnerState, StatusNote, Target, TargetId, TargetStatus, Transport,
};

use crate::DocumentId;

/// A target or a runner.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Machine {
    Target(TargetId),
    Runner(RunnerId),
}

impl Machine {
    pub fn of(id: &DocumentId) -> Option<Self> {
        id.target().map(Self::Target).or_else(|| id.runner().map(Self::Runner))
    }

    pub fn id(&self) -> DocumentId {
        match self {
            Self::Target(id) => id.into(),
            Self::Runner(id) => id.into(),
        }
    }

    pub fn owner(&self) -> &Owner {
        match self {
            Self::Target(id) => &id.owner,
            Self::Runner(id) => &id.owner,
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

vocabulary! {
    /// How a machine is held back.
    pub enum HoldKind: "hold" {
        /// It gets nothing new, and finishes what it has.
        Drained = "drained",
        /// It is no longer trusted: it is cut off, and its results are refused.
        Revoked = "revoked",
    }
}

/// What `drain` or `revoke` began. It is kept apart from the document, so that only `resume` ends it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub kind: HoldKind,
    pub note: StatusNote,
}

impl Hold {
    pub(crate) fn over_target(&self, declared: &Arc<Target>) -> Arc<Target> {
        let status = match (self.kind, declared.status) {
            (HoldKind::Revoked, _) => TargetStatus::Revoked,
            (HoldKind::Drained, status) if status.may_return() => TargetStatus::Draining,
            (HoldKind::Drained, _) => return declared.clone(),
        };
        Arc::new(Target { status, status_note: Some(self.note.clone().into()), ..Target::clone(declared) })
    }

    /// A revoked external runner stays, offline: it may still be polling its target's queue, which keeps that
    /// queue from being named for work that it does not qualify for.
    pub(crate) fn over_runner(&self, runner: &Arc<Runner>) -> Option<Arc<Runner>> {
        let mut note = self.note.clone();
        let state = match self.kind {
            HoldKind::Drained if runner.state == RunnerState::Offline => RunnerState::Offline,
            HoldKind::Drained => RunnerState::Draining,
            HoldKind::Revoked if runner.transport == Transport::Pull => return None,
            HoldKind::Revoked => {
                note.reason = Some(note.reason.map_or("revoked".into(), |reason| format!("revoked: {reason}")));
                RunnerState::Offline
            }
        };
        Some(Arc::new(Runner { state, status_note: Some(note.into()), ..Runner::clone(runner) }))
    }
}

/// A runner that connected through an enrollment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connected {
    /// What its claims amount to under the enrollment. Its state is `draining` while it shuts down.
    pub runner: Arc<Runner>,
    pub enrollment: Name,
    pub claims: Claims,
    /// The process that holds the name.
    pub session: Text,
    /// When it connected or, for an offline runner, when it went.
    pub since: Timestamp,
}

impl Connected {
    pub fn is_offline(&self) -> bool {
        self.runner.state == RunnerState::Offline
    }

    /// The same runner, out of service from `now`.
    pub fn in_state(&self, state: RunnerState, reason: &str, now: Timestamp) -> Arc<Self> {
        let note = StatusNote { since: now, by: None, reason: Some(reason.to_owned()) };
        let runner = Runner { state, status_note: Some(note.into()), ..Runner::clone(&self.runner) };
        Arc::new(Self { runner: runner.into(), since: now, ..self.clone() })
    }
}
