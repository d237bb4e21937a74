//! Finding the grants that cover a call.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use smallvec::SmallVec;
use usher_input::words::printable;
use usher_routing::Decision;
use usher_targets::{Capability, Glob, GlobIndex};

use crate::call::Setting;
use crate::documents::{Grant, is_privileged};
use crate::layer::{LOWEST, Layer};
use crate::{Denial, PolicyDocument, PolicyKind};

/// Values filed under capability globs. An exact name costs one lookup.
#[derive(Debug)]
pub(crate) struct ByCapability<T> {
    exact: HashMap<CompactString, Vec<T>>,
    globs: Option<GlobIndex<Vec<T>>>,
}

impl<T> Default for ByCapability<T> {
    fn default() -> Self {
        Self { exact: HashMap::default(), globs: None }
    }
}

impl<T> ByCapability<T> {
    pub fn insert(&mut self, glob: &Glob, value: T) {
        match glob.is_exact() {
            true => self.exact.entry(glob.as_str().into()).or_default().push(value),
            false => self.globs.get_or_insert_default().entry(glob).push(value),
        }
    }

    /// Visits a value once for each of its globs that matches.
    pub fn visit<'a>(&'a self, capability: &str, mut visit: impl FnMut(&'a T)) {
        if let Some(values) = self.exact.get(capability) {
            values.iter().for_each(&mut visit);
        }
        if let Some(globs) = &self.globs {
            globs.visit_matches(capability, |values| values.iter().for_each(&mut visit));
        }
    }

    pub fn contains(&self, capability: &str) -> bool {
        let mut found = self.exact.contains_key(capability);
        if !found {
            self.visit(capability, |_| found = true);
        }
        found
    }
}

/// One space's grants, by principal.
#[derive(Debug, Default)]
pub(crate) struct GrantIndex(HashMap<CompactString, ByCapability<Arc<PolicyDocument>>>);

impl GrantIndex {
    pub fn of(layer: &Layer) -> Self {
        let mut index = Self::default();
        for document in layer.shelf(PolicyKind::Grant).values() {
            let PolicyDocument::Grant(grant) = &**document else { continue };
            let held = index.0.entry(grant.subject.as_str().into()).or_default();
            grant.capabilities.iter().for_each(|glob| held.insert(glob, Arc::clone(document)));
        }
        index
    }
}

pub(crate) type Grants<'a> = SmallVec<&'a Grant, 4>;

/// Every grant that covers the call, or the denial for having none.
pub(crate) fn covering<'a, C>(setting: &Setting<'a, C>, capability: &Capability) -> Result<Grants<'a>, Box<Decision>> {
    let environment = &setting.names.environment;
    // Otherwise an org could reach these environments by adding its people to a group that system granted them to.
    let level = if is_privileged(environment) { 0 } else { LOWEST };
    let mut found = Grants::new();
    for layer in setting.layers.iter().filter(|layer| !layer.grants.0.is_empty()) {
        setting.principals(level).filter_map(|principal| layer.grants.0.get(principal)).for_each(|held| {
            held.visit(capability.as_str(), |document| match &**document {
                PolicyDocument::Grant(grant) if grant.holds_in(environment) => found.push(grant),
                _ => {}
            });
        });
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let subject = printable(setting.names.subject().unwrap_or("a call with no subject"));
    Err(Denial::MissingGrant.because(format!(
        "no grant lets {subject} invoke {capability} in the environment {environment}; apply a Grant, or supply a decision"
    )))
}
