//! One change to a registry, and its stored form.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use usher_input::{Invalid, Node};
use usher_targets::{Name, RunnerId};

use crate::{Connected, Document, DocumentId, Hold, Machine, SigningKey, Token};

/// Every key of a registry starts with this.
pub const PREFIX: &str = "registry/";

/// A document, and the revision at which it last changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub revision: u64,
    pub document: Document,
    /// For a policy: the revision that gave it its rank, and its place in that apply. Policies are evaluated in this order,
    /// and records are loaded in that of their keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<(u64, usize)>,
}

/// Sets one record, or with `None` removes it.
#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Document(DocumentId, Option<Stored>),
    Hold(Machine, Option<Hold>),
    Connected(RunnerId, Option<Arc<Connected>>),
    /// By the hash of the token's secret.
    Token(String, Option<Arc<Token>>),
    Key(Name, Option<SigningKey>),
    /// Counts operators' changes to documents and holds.
    Revision(u64),
}

impl Edit {
    /// The document or machine that it changes, if it can change where work runs.
    pub fn subject(&self) -> Option<DocumentId> {
        match self {
            Self::Document(id, _) => Some(id.clone()),
            Self::Hold(machine, _) => Some(machine.id()),
            Self::Connected(id, _) => Some(id.into()),
            Self::Token(..) | Self::Key(..) | Self::Revision(_) => None,
        }
    }

    /// The key and value that store this edit. Spaces separate a key's parts, as no kind or owner holds one.
    pub fn to_record(&self) -> Result<(String, Option<Vec<u8>>), serde_json::Error> {
        fn json(value: &Option<impl Serialize>) -> Result<Option<Vec<u8>>, serde_json::Error> {
            value.as_ref().map(serde_json::to_vec).transpose()
        }
        let key = |section: &str, id: &DocumentId| format!("{PREFIX}{section} {} {} {}", id.kind, id.owner, id.name);
        Ok(match self {
            Self::Document(id, stored) => (key("document", id), json(stored)?),
            Self::Hold(machine, hold) => (key("hold", &machine.id()), json(hold)?),
            Self::Connected(id, connected) => (key("connected", &id.into()), json(connected)?),
            Self::Token(hash, token) => (format!("{PREFIX}token {hash}"), json(token)?),
            Self::Key(id, key) => (format!("{PREFIX}key {id}"), json(key)?),
            Self::Revision(revision) => (format!("{PREFIX}revision"), json(&Some(revision))?),
        })
    }

    /// The reverse of [`Self::to_record`].
    pub fn from_record(key: &str, value: Option<&[u8]>) -> Result<Self, Invalid> {
        fn read<T: DeserializeOwned>(value: Option<&[u8]>) -> Result<Option<T>, Invalid> {
            value.map(|json| serde_json::from_slice(json).map_err(|error| Invalid::new(error.to_string()))).transpose()
        }
        let unknown = || Invalid::new("this is not a key of the registry");
        let key = key.strip_prefix(PREFIX).ok_or_else(unknown)?;
        let (section, rest) = key.split_once(' ').unwrap_or((key, ""));
        let id = || match rest.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [kind, owner, name] => Ok(DocumentId { kind: kind.parse()?, owner: owner.parse()?, name: name.into() }),
            _ => Err(unknown()),
        };
        let edit = match section {
            "document" => Self::Document(id()?, read(value)?),
            "hold" => Self::Hold(Machine::of(&id()?).ok_or_else(unknown)?, read(value)?),
            "connected" => Self::Connected(id()?.runner().ok_or_else(unknown)?, read(value)?),
            "token" => Self::Token(rest.to_owned(), read(value)?),
            "key" => Self::Key(rest.parse()?, read(value)?),
            "revision" => Self::Revision(Node::from_json(value.ok_or_else(unknown)?)?.decode()?),
            _ => return Err(unknown()),
        };
        let is_sound = match &edit {
            Self::Document(id, Some(Stored { document, .. })) => document.id() == *id && !document.is_pull_runner(),
            Self::Connected(id, Some(connected)) => connected.runner.id() == *id,
            _ => true,
        };
        is_sound.then_some(edit).ok_or_else(|| Invalid::new("the record does not agree with its key"))
    }
}
