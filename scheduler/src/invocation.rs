//! One call, as it is stored from its submission to the end of its retention.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use usher_input::words::quoted;
use usher_input::{Invalid, Payload, vocabulary, written_as_text};
use usher_routing::{
    Constraints, Context, Decision, Failure, InvocationId, Obligation, Placement, PreferenceStep, Purpose, Request,
    Text,
};
use usher_targets::{Name, Owner, QueueName, RunnerId};

use crate::Grounds;
use crate::size::json_len;

/// `time` plus `span`, or the end of time.
pub(crate) fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

pub(crate) fn seconds(seconds: u32) -> SignedDuration {
    SignedDuration::from_secs(seconds.into())
}

/// SHA-256 of an input's JSON text, in unpadded base64url. No input is the text `null`.
pub fn input_hash(json: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(json))
}

/// An invocation's identity.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub owner: Owner,
    pub id: InvocationId,
}

/// Where in the store an invocation can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Unfinished,
    Finished,
    /// Without input or output, and kept longer. A serial number follows the id, which can be used again.
    Audit,
}

impl Place {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Unfinished => "live/",
            Self::Finished => "done/",
            Self::Audit => "audit/",
        }
    }
}

impl Key {
    /// A space ends the owner and the id, as neither can hold one.
    pub fn stored_in(&self, place: Place) -> String {
        [place.prefix(), self.owner.as_str(), " ", self.id.as_str(), " "].concat()
    }
}

/// Names one attempt at one invocation. Opaque to runners.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub key: Key,
    /// Counted from 1.
    pub attempt: u32,
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.key.owner, self.key.id, self.attempt)
    }
}

impl FromStr for Ticket {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut parts = text.splitn(3, ' ');
        let mut parse = || {
            let key = Key { owner: parts.next()?.parse().ok()?, id: parts.next()?.parse().ok()? };
            Some(Self { key, attempt: parts.next()?.parse().ok()? })
        };
        parse()
            .ok_or_else(|| Invalid::new(format!("{} is not a ticket; send the one from the assignment", quoted(text))))
    }
}

written_as_text!(Ticket, {"type": "string", "examples": ["orgs/acme refund-1 1"]});

vocabulary! {
    /// Where an invocation is in its life. The last four are final.
    pub enum State: "state" {
        AwaitingApproval = "awaiting-approval",
        Queued = "queued",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
        Denied = "denied",
    }
}

impl State {
    pub fn is_finished(self) -> bool {
        self > Self::Running
    }
}

vocabulary! {
    /// How an attempt ended.
    pub enum Ending: "ending" {
        /// The runner sent its result.
        Reported = "reported",
        /// The runner went away; what it did is unknown.
        Lost = "lost",
        /// The runner left, saying that it never received the work. This does not count as an attempt.
        Returned = "returned",
        /// A cancel, a deadline or a cost cap ended it.
        Stopped = "stopped",
    }
}

/// One assignment to one process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub runner: RunnerId,
    pub enrollment: Name,
    pub session: Text,
    /// Its place among the assignments to that process.
    pub number: u64,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// The queue that the invocation waited on, if a runner of another target took it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<Box<QueueName>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// Absent means unknown, not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

/// One request for approval, and its answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub roles: Vec<Name>,
    pub reasons: Vec<String>,
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub answered_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// What a runner sent after its attempt had been given up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LateResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// The stored record. Fields that are nearly always empty are left out, as there may be millions of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invocation {
    pub id: InvocationId,
    /// With the classification that policy found, and no decision.
    pub request: Arc<Request>,
    /// The effective decision. It only ever gets stricter.
    pub decision: Arc<Decision>,
    pub grounds: Grounds,
    pub state: State,
    /// Orders invocations by age.
    pub serial: u64,
    /// The id of the token.
    pub submitted_by: Name,
    pub input_hash: String,
    pub created_at: Timestamp,
    /// When it entered its present state.
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// `remaining` and `alone` of each hard step when it was placed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub funnel: Vec<[usize; 2]>,
    /// The soft steps that removed somebody then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preferences: Vec<PreferenceStep>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<Failure>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_result: Option<Box<LateResult>>,
    /// For a refusal: how many more like it this record stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Arc<crate::Trace>>,
}

/// What a caller is told about an invocation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub invocation_id: InvocationId,
    pub owner: Owner,
    pub capability: usher_targets::Capability,
    pub state: State,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub placement: Option<Placement>,
    pub attempts: u32,
    pub output: Option<Payload>,
    pub error: Option<Failure>,
    /// While it awaits approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approver_roles: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_result: Option<Box<LateResult>>,
}

impl Summary {
    /// For somebody who may not see outputs. A runner's error text counts as output.
    pub fn withhold_output(&mut self) {
        (self.output, self.late_result) = (None, None);
        if let Some(error) = self.error.as_mut().filter(|error| error.code == usher_routing::Code::RunnerFailed) {
            error.message = "the runner reported a failure; this token may not read its text".into();
        }
    }
}

impl Invocation {
    pub fn context(&self) -> &Context {
        &self.request.context
    }

    pub fn key(&self) -> Key {
        Key { owner: self.context().space.owner(), id: self.id.clone() }
    }

    pub fn input_json(&self) -> &str {
        self.context().input.as_ref().map_or("null", Payload::as_str)
    }

    pub fn constraints(&self) -> Constraints {
        Constraints::new(&self.request, &self.decision, Purpose::Dispatch)
    }

    /// The latest attempt's ticket.
    pub fn ticket(&self) -> Ticket {
        Ticket { key: self.key(), attempt: self.attempts.len() as u32 }
    }

    pub(crate) fn attempts_made(&self) -> u32 {
        self.attempts.iter().filter(|attempt| attempt.ending != Some(Ending::Returned)).count() as u32
    }

    pub fn may_try_again(&self) -> bool {
        self.attempts_made() < self.request.placement.max_attempts.unwrap_or(1)
    }

    pub fn priority(&self) -> u32 {
        self.request.placement.priority.unwrap_or(5)
    }

    /// How long one attempt may run: the strictest of the caller's timeout and policy's caps.
    pub fn timeout_seconds(&self) -> u32 {
        let caps = self.decision.obligations.iter().filter_map(|obligation| match obligation {
            Obligation::MaxDurationSeconds { seconds } => Some(*seconds),
            _ => None,
        });
        caps.fold(self.request.placement.timeout_seconds.unwrap_or(3600), u32::min)
    }

    /// Until when a queued invocation waits for a runner that does not exist yet.
    pub(crate) fn waits_for_runner_until(&self) -> Timestamp {
        after(self.since, seconds(self.request.placement.wait_for_runner_seconds.unwrap_or(0)))
    }

    /// When it runs out of time in its present state.
    pub fn deadline(&self) -> Option<Timestamp> {
        match self.state {
            State::AwaitingApproval => self.approvals.last().map(|approval| approval.expires_at),
            State::Queued => {
                let queue = seconds(self.request.placement.max_queue_seconds.unwrap_or(3600));
                Some(after(self.since, queue).max(self.waits_for_runner_until()))
            }
            State::Running => Some(after(self.since, seconds(self.timeout_seconds()))),
            _ => None,
        }
    }

    /// The sum of what runners have reported, if any has.
    pub fn cost_usd(&self) -> Option<f64> {
        self.attempts.iter().filter_map(|attempt| attempt.cost_usd).reduce(|sum, cost| sum + cost)
    }

    /// The roles that have approved it.
    pub fn approved_roles(&self) -> Vec<Name> {
        let granted = self.approvals.iter().filter(|approval| approval.approved == Some(true));
        granted.flat_map(|approval| approval.roles.clone()).collect()
    }

    pub(crate) fn is_audited(&self) -> bool {
        self.state == State::Denied
            || !self.approvals.is_empty()
            || self.decision.obligations.contains(&Obligation::Audit)
    }

    /// The record with nothing of the user's data but its hash.
    pub fn without_data(&self) -> Self {
        let mut request = Request::clone(&self.request);
        request.context.input = None;
        let mut summary = self.summary();
        summary.withhold_output();
        Self {
            request: request.into(),
            output: None,
            late_result: None,
            error: summary.error.map(Box::new),
            ..self.clone()
        }
    }

    /// About what it takes in the store and in memory while it is unfinished.
    pub(crate) fn footprint(&self) -> u64 {
        let terms = json_len(&(&self.decision, &self.request.placement, &self.grounds));
        (1024 + terms + self.context().payload_bytes()) as u64
    }

    pub fn summary(&self) -> Summary {
        let pending = self.approvals.last().filter(|_| self.state == State::AwaitingApproval);
        Summary {
            invocation_id: self.id.clone(),
            owner: self.context().space.owner(),
            capability: self.context().capability.clone(),
            state: self.state,
            created_at: self.created_at,
            placement: self.placement.clone(),
            attempts: self.attempts_made(),
            output: self.output.clone(),
            error: self.error.as_deref().cloned(),
            approver_roles: pending.map_or_default(|approval| approval.roles.clone()),
            cost_usd: self.cost_usd(),
            late_result: self.late_result.clone(),
        }
    }
}
