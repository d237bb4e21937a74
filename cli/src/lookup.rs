//! From what a person types to a server's documents.

use usher_input::Invalid;
use usher_input::words::{choices, join, printable, quoted};
use usher_proto::calls::{DocumentPage, ListDocuments};
use usher_registry::{DocumentId, Kind, Listed};
use usher_routing::{Code, Failure};
use usher_targets::{Selector, Space};

use crate::Error;
use crate::remote::Remote;

const PAGE: u32 = 5000;
const CANDIDATES_NAMED: usize = 8;

/// `runners`, `policies`.
pub fn plural(kind: Kind) -> String {
    let word = kind.as_str().to_ascii_lowercase();
    word.strip_suffix('y').map_or_else(|| format!("{word}s"), |stem| format!("{stem}ies"))
}

/// A kind in any letter case, singular or plural. A refusal offers `others` too.
pub fn kind_among(typed: &str, others: &[&str]) -> Result<Kind, Invalid> {
    let by_plural = Kind::ALL.iter().copied().find(|kind| plural(*kind).eq_ignore_ascii_case(typed.trim()));
    by_plural.or(typed.parse().ok()).ok_or_else(|| {
        match typed.to_ascii_lowercase().trim_end_matches('s') {
            "token" => return Invalid::new("tokens are not documents; see `usher token list`"),
            "invocation" => return Invalid::new("invocations are not documents; see `usher why ID`"),
            _ => {}
        }
        let plurals: Vec<String> = Kind::ALL.iter().copied().map(plural).collect();
        let known: Vec<&str> = plurals.iter().map(String::as_str).chain(others.iter().copied()).collect();
        Invalid::new(format!("unknown kind {}; {}", quoted(typed), choices(typed, &known)))
    })
}

pub fn kind(typed: &str) -> Result<Kind, Invalid> {
    kind_among(typed, &[])
}

/// Some of a server's documents of one kind.
#[derive(Clone)]
pub struct Query {
    pub kind: Kind,
    /// With the spaces below it.
    pub owner: Option<Space>,
    pub name: Option<String>,
    pub selector: Selector,
    pub with_status: bool,
}

impl Query {
    pub fn all(kind: Kind, owner: Option<Space>) -> Self {
        Self { kind, owner, name: None, selector: Selector::default(), with_status: true }
    }

    /// The name may start with its owner, as it does in Usher's own messages.
    pub fn named(kind: Kind, owner: Option<Space>, typed: &str) -> Self {
        let parts = match kind {
            Kind::Runner => 2,
            Kind::Target | Kind::Enrollment | Kind::Quota | Kind::Policy | Kind::Environment | Kind::Space => 1,
            // These names may hold a slash of their own.
            _ => usize::MAX,
        };
        let split = typed.rmatch_indices('/').nth(parts - 1);
        let full = split.and_then(|(at, _)| Some((typed[..at].parse::<Space>().ok()?, &typed[at + 1..])));
        let (owner, name) = match full {
            Some((named, name)) if owner.as_ref().is_none_or(|owner| *owner == named) => (Some(named), name),
            _ => (owner, typed),
        };
        Self { name: Some(name.to_owned()), ..Self::all(kind, owner) }
    }

    /// Whether `id` is of the kind, owner and name. Only the server knows its labels.
    pub fn covers(&self, id: &DocumentId) -> bool {
        let short_name = id.name.split_once('/').filter(|_| id.kind == Kind::Runner).map(|(_, name)| name);
        id.kind == self.kind
            && self.owner.as_ref().is_none_or(|owner| owner.owner() == id.owner.owner() && owner.contains(&id.owner))
            && self.name.as_deref().is_none_or(|name| id.name == name || short_name == Some(name))
    }

    /// Each page is fetched when it is asked for.
    pub fn pages<'a>(&'a self, remote: &'a Remote) -> impl Iterator<Item = Result<DocumentPage, Failure>> + 'a {
        let mut cursor = Some(None);
        std::iter::from_fn(move || {
            let page = remote.call(&ListDocuments {
                after: cursor.take()?,
                kind: self.kind,
                owner: self.owner.as_ref().map(Space::owner),
                name: self.name.clone(),
                selector: self.selector.clone(),
                with_status: self.with_status,
                limit: Some(PAGE),
            });
            Some(page.map(|mut page| {
                page.items.retain(|item| self.covers(&item.id));
                cursor = page.next.take().map(Some);
                page
            }))
        })
    }

    pub fn fetch(&self, remote: &Remote) -> Result<Vec<Listed>, Failure> {
        self.pages(remote).try_fold(Vec::new(), |mut all, page| {
            all.extend(page?.items);
            Ok(all)
        })
    }

    /// The one document that the name means.
    pub fn one(&self, remote: &Remote) -> Result<Listed, Error> {
        let mut found = self.fetch(remote)?;
        let is_exact = |item: &Listed| Some(&item.id.owner) == self.owner.as_ref();
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        if found.len() > 1 {
            let names = found.iter().take(CANDIDATES_NAMED).map(|item| format!("{}/{}", item.id.owner, item.id.name));
            let more = if found.len() > CANDIDATES_NAMED { ", …" } else { "" };
            let way = if self.kind == Kind::Runner { "write TARGET/NAME, or give --owner" } else { "give --owner" };
            let (number, kinds) = (found.len(), plural(self.kind));
            return Err(Error::Usage(format!("{number} {kinds} have that name: {}{more}; {way}", join(names, ", "))));
        }
        Ok(found.pop().ok_or_else(|| self.missing())?)
    }

    pub fn missing(&self) -> Failure {
        let (kind, name) = (self.kind.as_str().to_ascii_lowercase(), self.name.as_deref().unwrap_or_default());
        let owner = self.owner.as_ref().map_or_default(|owner| format!("{owner}/"));
        let message =
            format!("there is no {kind} {owner}{}; `usher get {}` lists them", printable(name), plural(self.kind));
        Failure::new(Code::NotFound, message)
    }
}
