//! The names of things.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use usher_input::words::quoted;
use usher_input::{Invalid, checked_text, written_as_text};

use crate::Owner;

/// Whether `text` is at most `longest` ASCII letters and digits, with the `inner` bytes allowed between them.
pub(crate) fn is_word(text: &str, longest: usize, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= longest
        && [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}

fn word(typed: &str, noun: &str, longest: usize) -> Result<CompactString, Invalid> {
    if is_word(typed.trim(), longest, b"._-") {
        return Ok(typed.trim().into());
    }
    Err(Invalid::new(format!(
        "{} is not {noun}; use up to {longest} letters and digits, with \".\", \"_\" or \"-\" between them",
        quoted(typed)
    )))
}

checked_text! {
    /// A target's name among its owner's targets.
    pub struct Slug, parse_slug, {"type": "string", "pattern": "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"}
}

fn parse_slug(typed: &str) -> Result<CompactString, Invalid> {
    if is_word(typed.trim(), 63, b"-") && !typed.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return Ok(typed.trim().into());
    }
    Err(Invalid::new(format!(
        "{} is not a slug; use up to 63 lower case letters and digits, with \"-\" between them",
        quoted(typed)
    )))
}

checked_text! {
    /// The name of a runner, or of another thing that an operator names. Case-sensitive.
    pub struct Name, |typed| word(typed, "a name", 253), {
        "type": "string", "pattern": "^[A-Za-z0-9]([A-Za-z0-9._-]{0,251}[A-Za-z0-9])?$"
    }
}

checked_text! {
    /// A queue's name within its target. Case-sensitive, as it is on the brokers that carry it.
    pub struct Queue, |typed| word(typed, "a queue", 63), {
        "type": "string", "pattern": "^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$"
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self(CompactString::const_new("default"))
    }
}

checked_text! {
    /// The setting in which a call is made, such as `project` or `sandbox`. Kept in lower case.
    pub struct Environment, |typed| Ok(word(typed, "an environment", 63)?.to_ascii_lowercase()), {
        "type": "string", "pattern": "^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$"
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self(CompactString::const_new("project"))
    }
}

checked_text! {
    /// What is invoked, such as `orders:refund.create@1`. Case-sensitive.
    pub struct Capability, parse_capability, {
        "type": "string", "pattern": "^[!-)+-~]{1,256}$", "examples": ["orders:refund.create@1"]
    }
}

fn parse_capability(typed: &str) -> Result<CompactString, Invalid> {
    if typed.contains('*') {
        return Err(Invalid::new(format!("{} is a pattern; name one capability, without \"*\"", quoted(typed))));
    }
    capability_text(typed)
}

/// ASCII only, so that no look-alike or invisible character can step around a rule that names a capability.
pub(crate) fn capability_text(typed: &str) -> Result<CompactString, Invalid> {
    let text = typed.trim();
    if (1..=256).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',') {
        return Ok(text.into());
    }
    Err(Invalid::new(format!(
        "{} is not a capability; use 1 to 256 ASCII characters with no spaces or commas, such as orders:refund.create@1",
        quoted(typed)
    )))
}

/// A queue's name on a shared broker: `<owner>/<slug>::<queue>`, and `::<runner>` for one runner's own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueName {
    pub owner: Owner,
    pub target: Slug,
    pub queue: Queue,
    pub runner: Option<Name>,
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every answer has one, and `write!` would take several times as long.
        let parts = [self.owner.as_str(), "/", self.target.as_str(), "::", self.queue.as_str()];
        parts.into_iter().try_for_each(|part| f.write_str(part))?;
        self.runner.iter().try_for_each(|runner| write!(f, "::{runner}"))
    }
}

impl FromStr for QueueName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut parts = text.splitn(3, "::");
        let (Some((owner, target)), Some(queue)) = (parts.next().and_then(|pool| pool.rsplit_once('/')), parts.next())
        else {
            return Err(Invalid::new(format!("{} is not a queue name; write OWNER/SLUG::QUEUE", quoted(text))));
        };
        let runner = parts.next().map(str::parse).transpose()?;
        Ok(Self { owner: owner.parse()?, target: target.parse()?, queue: queue.parse()?, runner })
    }
}

written_as_text!(QueueName, {"type": "string", "examples": ["orgs/acme/acme-frankfurt::default"]});
