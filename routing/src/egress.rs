//! Egress lists: their patterns, and the one matcher for them.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};
use usher_input::words::quoted;
use usher_input::{Invalid, written_as_text};
use usher_targets::Glob;

use crate::Obligation;

/// `example.com`, `*.example.com` or `*`, optionally with a scheme, a port and a path: `https://api.example.com/v1/*`.
#[derive(Debug, Clone, PartialEq)]
pub struct EgressPattern {
    text: Box<str>,
    scheme: Option<String>,
    host: HostPattern,
    port: Option<u16>,
    path: Option<Glob>,
}

#[derive(Debug, Clone, PartialEq)]
enum HostPattern {
    Any,
    /// With its leading dot.
    Below(String),
    Exactly(String),
}

/// One spelling for each host: no trailing dot, and an IPv4 address never dressed as IPv6.
fn canonical_host(text: &str) -> Option<String> {
    Some(match Host::parse(text).ok()? {
        Host::Domain(domain) => domain.trim_end_matches('.').to_owned(),
        Host::Ipv6(address) => address.to_canonical().to_string(),
        Host::Ipv4(address) => address.to_string(),
    })
}

/// The path with its escapes undone and its empty and dot segments resolved, ending in a slash. Servers disagree
/// on whether an escaped slash separates segments, so `escapes_separate` says which reading is wanted.
fn canonical_path(path: &str, escapes_separate: bool) -> String {
    let decoded: Vec<_> = path.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    let mut segments = Vec::new();
    for segment in decoded.iter().flat_map(|segment| segment.split(|c| escapes_separate && matches!(c, '/' | '\\'))) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment.replace('/', "%2F")),
        }
    }
    segments.iter().fold("/".to_owned(), |path, segment| path + segment + "/")
}

impl EgressPattern {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (authority, None),
        };
        let name = |host: &str| canonical_host(host).filter(|name| !name.is_empty() && !name.contains(['*', ',']));
        let host = match host.strip_prefix('*') {
            Some("") => HostPattern::Any,
            Some(rest) => HostPattern::Below(format!(".{}", name(rest.strip_prefix('.')?)?)),
            None => HostPattern::Exactly(name(host)?),
        };
        // `10.0.0.0/8` would be read as one address and a path, and so block less than was meant.
        let is_network = scheme.is_none() && path.get(1..).is_some_and(|bits| bits.parse::<u8>().is_ok());
        if text.len() > 512 || is_network || path.contains(['?', '#']) {
            return None;
        }
        let base = scheme.map(|scheme| Url::parse(&format!("{scheme}://host")).ok());
        let base = if let Some(base) = base { Some(base?) } else { None };
        let path = canonical_path(path, true);
        Some(Self {
            text: text.into(),
            port: port.or(base.as_ref().and_then(Url::port_or_known_default)),
            scheme: base.map(|base| base.scheme().to_owned()),
            host,
            path: if path == "/" { None } else { Some(format!("{}*", path.trim_suffix("*/")).parse().ok()?) },
        })
    }

    /// Whether the pattern covers `url` however a server reads it. A path covers itself and what is below it.
    pub fn matches(&self, url: &Url) -> bool {
        self.covers(url, true) && self.covers(url, false)
    }

    fn may_match(&self, url: &Url) -> bool {
        self.covers(url, true) || self.covers(url, false)
    }

    fn covers(&self, url: &Url, escapes_separate: bool) -> bool {
        let Some(host) = url.host_str().and_then(canonical_host) else { return false };
        let host_matches = match &self.host {
            HostPattern::Any => true,
            HostPattern::Below(suffix) => host.ends_with(suffix),
            HostPattern::Exactly(name) => host == *name,
        };
        host_matches
            && self.scheme.as_ref().is_none_or(|scheme| scheme == url.scheme())
            && self.port.is_none_or(|port| Some(port) == url.port_or_known_default())
            && self.path.as_ref().is_none_or(|path| path.matches(&canonical_path(url.path(), escapes_separate)))
    }
}

impl FromStr for EgressPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text.trim()).ok_or_else(|| {
            Invalid::new(format!(
                "{} is not an egress pattern; write a host (example.com, *.example.com) or a URL with no user or \
                 query (https://api.example.com/v1/*). Address ranges are not supported",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for EgressPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

written_as_text!(EgressPattern, {"type": "string", "maxLength": 512, "examples": ["*.example.com"]});

/// Whether every egress list among `obligations` admits `url`. No list admits text that is no URL.
pub fn egress_allows(obligations: &[Obligation], url: &str) -> bool {
    let url = Url::parse(url);
    obligations.iter().all(|obligation| match obligation {
        Obligation::EgressAllowlist { allow, block } => url.as_ref().is_ok_and(|url| {
            allow.iter().any(|pattern| pattern.matches(url)) && !block.iter().any(|pattern| pattern.may_match(url))
        }),
        _ => true,
    })
}
