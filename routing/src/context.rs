//! Who is calling what, and where.

use std::fmt;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::words::quoted;
use usher_input::{Invalid, Payload, checked_text, vocabulary};
use usher_targets::{Capability, Classification, Environment, Name, Space};

checked_text! {
    /// An opaque identifier: up to 256 bytes, with no control characters.
    pub struct Text, parse_text, {"type": "string", "minLength": 1, "maxLength": 256}
}

fn parse_text(typed: &str) -> Result<CompactString, Invalid> {
    let text = typed.trim();
    if (1..=256).contains(&text.len()) && !text.contains(char::is_control) {
        return Ok(text.into());
    }
    Err(Invalid::new(format!("{} does not fit; use 1 to 256 bytes with no control characters", quoted(typed))))
}

checked_text! {
    /// The caller's idempotency key, unique within its org.
    pub struct InvocationId, parse_invocation_id, {"type": "string", "pattern": "^[!-~]{1,200}$"}
}

fn parse_invocation_id(text: &str) -> Result<CompactString, Invalid> {
    // An id of dots alone could not be a segment of a URL.
    if text.len() <= 200 && text.bytes().all(|byte| byte.is_ascii_graphic()) && text.bytes().any(|byte| byte != b'.') {
        return Ok(text.into());
    }
    Err(Invalid::new(format!("{} is not an invocation id; use 1 to 200 ASCII characters with no spaces", quoted(text))))
}

checked_text! {
    /// What sort of subject it is, such as `user` or `agent`. Kept in lower case.
    pub struct SubjectKind, |typed| Ok(typed.parse::<Name>()?.as_str().to_ascii_lowercase().into()), {
        "type": "string", "pattern": "^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$"
    }
}

/// On whose behalf a call is made. In one piece it is written `kind:id`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    pub kind: SubjectKind,
    pub id: Text,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.id)
    }
}

impl std::str::FromStr for Subject {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed =
            || Invalid::new(format!("{} is not a subject; write KIND:ID, such as agent:trainer", quoted(text)));
        let (kind, id) = text.split_once(':').ok_or_else(malformed)?;
        Ok(Self { kind: kind.parse()?, id: id.parse()? })
    }
}

vocabulary! {
    /// What sort of program or person made the call.
    pub enum Caller: "caller" {
        User = "user",
        Agent = "agent",
        Workflow = "workflow",
        App = "app",
        Service = "service",
        Runner = "runner",
    }
}

/// The facts of one call. `C` is `Option<Capability>` where a check concerns no one capability.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Context<C = Capability> {
    pub space: Space,
    pub capability: C,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// By default `project`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Environment>,
    #[serde(default)]
    pub data_classification: Classification,
    /// Made up by the server or the command line when absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocation_id: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// The interface that the call came through, such as `mcp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surface: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Text>,
    /// What the caller has used so far, such as tokens, for policies to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Payload>,
    /// Anything else for policies to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Payload>,
    /// Policies to attach to this call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_invocation_id: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<Text>,
}

impl<C> Context<C> {
    /// A context with nothing but what is required.
    pub fn new(space: Space, capability: C) -> Self {
        Self {
            space,
            capability,
            subject: None,
            environment: None,
            data_classification: Classification::default(),
            invocation_id: None,
            input: None,
            caller: None,
            surface: None,
            workflow: None,
            step: None,
            conversation: None,
            turn: None,
            model: None,
            usage: None,
            attributes: None,
            policies: Vec::new(),
            parent_invocation_id: None,
            trace_id: None,
        }
    }

    /// The size of the parts that can be large.
    pub fn payload_bytes(&self) -> usize {
        [&self.input, &self.usage, &self.attributes].into_iter().flatten().map(|payload| payload.as_str().len()).sum()
    }

    pub fn environment(&self) -> Environment {
        self.environment.clone().unwrap_or_default()
    }
}
