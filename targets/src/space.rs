//! Where data lives, and who may own machines.

use compact_str::CompactString;
use usher_input::words::quoted;
use usher_input::{Invalid, checked_text};

use crate::names::is_word;

const SYSTEM: &str = "system";
const LEVELS: [&str; 3] = ["orgs", "projects", "apps"];

checked_text! {
    /// `system`, or `orgs/<id>`, then optionally `/projects/<id>`, then optionally `/apps/<id>`.
    pub struct Space, parse_space, {
        "type": "string",
        "pattern": "^([a-z][a-z0-9+.-]*://)?(system|orgs/[a-z0-9._-]+(/projects/[a-z0-9._-]+(/apps/[a-z0-9._-]+)?)?)$",
        "examples": ["orgs/acme/projects/billing"]
    }
}

checked_text! {
    /// `system`, whose machines everybody shares, or `orgs/<id>`.
    pub struct Owner, parse_owner, {
        "type": "string", "pattern": "^([a-z][a-z0-9+.-]*://)?(system|orgs/[a-z0-9._-]+)$", "examples": ["orgs/acme"]
    }
}

fn parse_space(typed: &str) -> Result<CompactString, Invalid> {
    let is_scheme =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"+.-".contains(&b));
    let text = typed.trim();
    let after_scheme = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme));
    let text = after_scheme.and_then(|(_, rest)| rest.strip_prefix("//")).unwrap_or(text);
    let text = text.trim_suffix('/');
    // Folding case could merge two tenants, and keeping it would let `orgs/ACME` slip past the rules of `orgs/acme`.
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        let lower = quoted(&text.to_ascii_lowercase());
        return Err(Invalid::new(format!("{} has capitals; a space is written in lower case: {lower}", quoted(typed))));
    }
    let (mut parts, mut levels) = (text.split('/'), LEVELS.iter());
    while let Some(level) = parts.next().filter(|_| text != SYSTEM) {
        if levels.next() != Some(&level) || !parts.next().is_some_and(|id| is_word(id, 63, b"._-")) {
            return Err(Invalid::new(format!(
                "{} is not a space; write system, orgs/ID, orgs/ID/projects/ID or orgs/ID/projects/ID/apps/ID, \
                 where an ID is up to 63 letters and digits, with \".\", \"_\" or \"-\" between them",
                quoted(typed)
            )));
        }
    }
    Ok(text.into())
}

fn parse_owner(typed: &str) -> Result<CompactString, Invalid> {
    let space: Space = typed.parse()?;
    let owner = space.owner();
    if owner.0 != space.0 {
        return Err(Invalid::new(format!(
            "{} is too narrow to be an owner; use \"{owner}\" or \"system\"",
            quoted(typed)
        )));
    }
    Ok(owner.0)
}

impl Space {
    /// The org that the space is in, or `system`.
    pub fn owner(&self) -> Owner {
        const ORGS: usize = "orgs/".len();
        let id = self.0.as_bytes().get(ORGS..).unwrap_or_default();
        Owner(
            id.iter().position(|byte| *byte == b'/').map_or_else(|| self.0.clone(), |end| self.0[..ORGS + end].into()),
        )
    }

    /// `system`, then each space on the way down to this one.
    pub fn lineage(&self) -> impl Iterator<Item = &str> {
        let above = self.0.match_indices('/').skip(1).step_by(2).map(|(end, _)| &self.0[..end]);
        std::iter::once(SYSTEM).chain(above).chain((self.0 != SYSTEM).then_some(self.as_str()))
    }

    /// Whether `other` is this space or one below it.
    pub fn contains(&self, other: &Space) -> bool {
        other.lineage().any(|above| above == self.0)
    }
}

impl Owner {
    pub fn system() -> Self {
        Self(CompactString::const_new(SYSTEM))
    }

    pub fn is_system(&self) -> bool {
        self.0 == SYSTEM
    }
}

impl From<Owner> for Space {
    fn from(owner: Owner) -> Self {
        Self(owner.0)
    }
}
