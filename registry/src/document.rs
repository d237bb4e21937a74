//! The documents that `apply` takes.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::{Invalid, Node, Payload, vocabulary};
use usher_policy::{PolicyDocument, PolicyKind};
use usher_targets::{Enrollment, Name, Owner, Runner, RunnerId, Space, Target, TargetId, Transport};

vocabulary! {
    /// The `kind` of a document.
    pub enum Kind: "document kind" {
        Target = "Target",
        Runner = "Runner",
        Enrollment = "Enrollment",
        Quota = "Quota",
        Capability = "Capability",
        Relation = "Relation",
        Grant = "Grant",
        Subject = "Subject",
        Space = "Space",
        Environment = "Environment",
        Credential = "Credential",
        Policy = "Policy",
    }
}

impl Kind {
    /// The same kind, if it is one of policy's.
    pub fn of_policy(self) -> Option<PolicyKind> {
        PolicyKind::ALL.iter().copied().find(|kind| kind.as_str() == self.as_str())
    }
}

/// An org's limits. Only a `system` token may write one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Quota {
    /// The org that it limits.
    pub owner: Owner,
    /// Its share of the shared slots, relative to other orgs. By default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
    /// By default, no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    /// By default 100,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_queued: Option<u32>,
    /// Its share of the store, history included. By default, the server's `--org-share`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_store_bytes: Option<u64>,
}

/// Any document.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind")]
pub enum Document {
    Target(Arc<Target>),
    Runner(Arc<Runner>),
    Enrollment(Arc<Enrollment>),
    Quota(Arc<Quota>),
    #[serde(untagged)]
    Policy(Arc<PolicyDocument>),
}

impl Document {
    pub fn read(mut node: Node) -> Result<Self, Invalid> {
        Self::decode(node.take("kind")?, &node)
    }

    /// Reads a document from which the field `kind` has been taken.
    pub(crate) fn decode(kind: Kind, node: &Node) -> Result<Self, Invalid> {
        match (kind, kind.of_policy()) {
            (_, Some(kind)) => PolicyDocument::decode(kind, node).map(|document| Self::Policy(document.into())),
            (Kind::Target, _) => node.decode().map(Self::Target),
            (Kind::Runner, _) => node.decode().map(Self::Runner),
            (Kind::Enrollment, _) => node.decode().map(Self::Enrollment),
            _ => node.decode().map(Self::Quota),
        }
    }

    pub fn id(&self) -> DocumentId {
        match self {
            Self::Target(target) => (&target.id()).into(),
            Self::Runner(runner) => (&runner.id()).into(),
            Self::Enrollment(enrollment) => DocumentId::enrollment(&enrollment.owner, &enrollment.name),
            Self::Quota(quota) => DocumentId::quota(&quota.owner),
            Self::Policy(document) => DocumentId {
                kind: document.kind().as_str().parse().unwrap_or(Kind::Policy),
                owner: document.owner().clone(),
                name: document.name().into(),
            },
        }
    }

    /// Such a runner is a process that has connected, so a server takes no document for one.
    pub fn is_pull_runner(&self) -> bool {
        matches!(self, Self::Runner(runner) if runner.transport == Transport::Pull)
    }

    /// The document without the fields that only describe a moment: load, and who drained it. A status with a note
    /// is a server's word too, and gives way to that of the `stored` document: applying it would make a drain that
    /// `resume` could not end.
    pub fn without_status(mut self, stored: Option<&Self>) -> Self {
        match &mut self {
            Self::Target(target) if target.status_note.is_some() => {
                let target = Arc::make_mut(target);
                if let Some(Self::Target(stored)) = stored {
                    target.status = stored.status;
                }
                target.status_note = None;
            }
            Self::Runner(runner) if runner.status_note.is_some() || runner.busy > 0 => {
                let runner = Arc::make_mut(runner);
                if let (Some(_), Some(Self::Runner(stored))) = (&runner.status_note, stored) {
                    runner.state = stored.state;
                }
                (runner.status_note, runner.busy) = (None, 0);
            }
            _ => {}
        }
        self
    }
}

/// Through JSON text, so that the `kind` can be read first wherever it stands.
impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Payload::deserialize(deserializer)?;
        Node::from_json(json.as_str().as_bytes()).and_then(Self::read).map_err(serde::de::Error::custom)
    }
}

/// What makes a document the same one when it is applied again. A runner's name is `TARGET/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DocumentId {
    pub kind: Kind,
    pub owner: Space,
    #[schemars(with = "Cow<str>")]
    pub name: CompactString,
}

impl DocumentId {
    pub fn enrollment(owner: &Owner, name: &Name) -> Self {
        Self { kind: Kind::Enrollment, owner: owner.clone().into(), name: name.as_str().into() }
    }

    pub fn quota(owner: &Owner) -> Self {
        Self { kind: Kind::Quota, owner: owner.clone().into(), name: "quota".into() }
    }

    pub fn target(&self) -> Option<TargetId> {
        let slug = (self.kind == Kind::Target).then(|| self.name.parse().ok())??;
        Some(TargetId { owner: self.owner.as_str().parse().ok()?, slug })
    }

    pub fn runner(&self) -> Option<RunnerId> {
        let (target, name) = self.name.split_once('/').filter(|_| self.kind == Kind::Runner)?;
        Some(RunnerId {
            owner: self.owner.as_str().parse().ok()?,
            target: target.parse().ok()?,
            name: name.parse().ok()?,
        })
    }
}

impl From<&TargetId> for DocumentId {
    fn from(id: &TargetId) -> Self {
        Self { kind: Kind::Target, owner: id.owner.clone().into(), name: id.slug.as_str().into() }
    }
}

impl From<&RunnerId> for DocumentId {
    fn from(id: &RunnerId) -> Self {
        Self { kind: Kind::Runner, owner: id.owner.clone().into(), name: format_compact!("{}/{}", id.target, id.name) }
    }
}

/// `target orgs/acme/frankfurt`.
impl fmt::Display for DocumentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = usher_input::words::printable(&self.name);
        write!(f, "{} {}/{name}", self.kind.as_str().to_ascii_lowercase(), self.owner)
    }
}
