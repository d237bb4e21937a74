//! The pieces of text that policy documents share.

use std::fmt;
use std::str::FromStr;

use compact_str::{CompactString, format_compact};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use usher_input::words::quoted;
use usher_input::{Invalid, checked_text, written_as_text};
use usher_routing::Subject;
use usher_targets::{Name, Space};

pub(crate) const ANYBODY: &str = "*";

checked_text! {
    /// `KIND:ID`, such as `user:ann`, `group:finance` or `role:manager`; `KIND:*`; or `*` for anybody.
    pub struct Principal, parse_principal, {"type": "string", "examples": ["user:ann", "group:finance", "agent:*"]}
}

fn parse_principal(typed: &str) -> Result<CompactString, Invalid> {
    if typed.trim() == ANYBODY {
        return Ok(ANYBODY.into());
    }
    let subject: Subject = typed.parse()?;
    let id = subject.id.as_str();
    if matches!(subject.kind.as_str(), "group" | "role") {
        id.parse::<Name>()?;
    } else if id != ANYBODY && id.contains('*') {
        return Err(Invalid::new(format!(
            "{} is a pattern; write KIND:ID, KIND:* or *, or use a group",
            quoted(typed)
        )));
    }
    Ok(format_compact!("{}:{id}", subject.kind))
}

impl Principal {
    pub(crate) fn is_group(&self) -> bool {
        self.0.starts_with("group:")
    }

    pub(crate) fn is_role(&self) -> bool {
        self.0.starts_with("role:")
    }

    /// Whether it names one subject, as opposed to a set of them.
    pub(crate) fn is_one_subject(&self) -> bool {
        !self.is_group() && !self.is_role() && !self.0.ends_with('*')
    }
}

checked_text! {
    /// A policy's owner and name: `orgs/acme/refund-limit`.
    pub struct PolicyId, parse_policy_id, {"type": "string", "examples": ["orgs/acme/refund-limit"]}
}

fn parse_policy_id(typed: &str) -> Result<CompactString, Invalid> {
    let malformed = || Invalid::new(format!("{} is not a policy; write OWNER/NAME", quoted(typed)));
    let (owner, name) = typed.rsplit_once('/').ok_or_else(malformed)?;
    Ok(PolicyId::new(&owner.parse()?, &name.parse()?).0)
}

impl PolicyId {
    pub fn new(owner: &Space, name: &Name) -> Self {
        Self(format_compact!("{owner}/{name}"))
    }

    pub fn owner(&self) -> &str {
        self.0.rsplit_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').unwrap_or_default().1
    }
}

/// From one second to a year, written `90s`, `15m`, `1h` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(u32);

impl Period {
    pub(crate) const DAY: Self = Self(24 * 3600);
    pub(crate) const WEEK: Self = Self(7 * Self::DAY.0);

    pub fn duration(self) -> SignedDuration {
        SignedDuration::from_secs(self.0.into())
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let duration = text.trim().parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let seconds = duration.ok().and_then(|duration| u32::try_from(duration.as_secs()).ok());
        seconds.filter(|seconds| (1..=365 * Self::DAY.0).contains(seconds)).map(Self).ok_or_else(|| {
            Invalid::new(format!("{} is not a period; use 1s to 365d, such as 90s, 15m, 1h or 7d", quoted(text)))
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut units = [(Self::DAY.0, 'd'), (3600, 'h'), (60, 'm')].into_iter();
        let (size, unit) = units.find(|(size, _)| self.0.is_multiple_of(*size)).unwrap_or((1, 's'));
        write!(f, "{}{unit}", self.0 / size)
    }
}

written_as_text!(Period, {"type": "string", "examples": ["15m", "1h", "7d"]});
