//! `apply` and `delete`: all of it or none.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::vocabulary;
use usher_registry::{Document, DocumentId, Edit, Kind, Machine, Stored};
use usher_routing::{Code, Failure};
use usher_targets::{Refused, RunnerId};

use crate::size::json_len;
use crate::{Detail, EventKind, Proposal, Scheduler, work_counter};

vocabulary! {
    /// What happened to a document.
    pub enum Verb: "change" {
        Created = "created",
        Changed = "changed",
        Unchanged = "unchanged",
        Deleted = "deleted",
    }
}

/// One document, and what happened to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    pub id: DocumentId,
    pub change: Verb,
}

/// The result of an apply or a delete.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The registry's revision afterwards. Give it to `ifRevision` next time.
    pub revision: u64,
    pub dry_run: bool,
    pub documents: Vec<Changed>,
    /// Connected runners that no longer fit their enrollment or target, and are cut off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evicted: Vec<RunnerId>,
}

/// Why documents were not applied.
#[derive(Debug, Clone, PartialEq)]
pub enum NotApplied {
    /// One of them is at fault.
    Invalid(Refused),
    Other(Failure),
}

/// Also the answer for another org's document.
pub fn no_such_document(id: &DocumentId) -> Failure {
    Failure::new(Code::NotFound, format!("there is no {id}"))
}

impl Scheduler {
    /// Creates or replaces documents. With `if_revision`, refuses to replace one that has changed since then.
    pub fn apply(
        &mut self,
        documents: &[Document],
        dry_run: bool,
        if_revision: Option<u64>,
        by: &str,
    ) -> Result<Applied, NotApplied> {
        let proposal = Proposal::apply(&self.registry, documents, if_revision)?;
        // Changing a document is always allowed: that is how a full org is given more room.
        let growing = proposal
            .documents
            .iter()
            .filter(|changed| changed.change == Verb::Created && changed.id.kind != Kind::Quota);
        for owner in growing.map(|changed| changed.id.owner.owner()).collect::<BTreeSet<_>>() {
            self.check_budget(&owner).map_err(NotApplied::Other)?;
        }
        self.commit_documents(proposal, dry_run, by).map_err(NotApplied::Invalid)
    }

    /// Deletes documents and remembered runners. Unless `force` is given, a target must have no runners, enrollments
    /// or work, and a runner must not be connected.
    pub fn delete(&mut self, ids: &[DocumentId], force: bool, dry_run: bool, by: &str) -> Result<Applied, Failure> {
        let work_on = work_counter(self.unfinished());
        let proposal = Proposal::delete(&self.registry, ids, force, work_on)?;
        self.commit_documents(proposal, dry_run, by)
            .map_err(|refused| Failure::new(Code::Conflict, refused.invalid.message))
    }

    fn commit_documents(&mut self, proposal: Proposal, dry_run: bool, by: &str) -> Result<Applied, Refused> {
        let Proposal { documents, mut edits, evicted, origins } = proposal;
        let mut applied = Applied {
            revision: self.registry.revision(),
            dry_run,
            documents,
            evicted: evicted.keys().cloned().collect(),
        };
        if dry_run || edits.is_empty() {
            return self.registry.check(&edits).map(|()| applied).map_err(|refused| origins.blame(refused));
        }
        applied.revision += 1;
        let size = |stored: Option<&Stored>| stored.map_or(0, json_len) as i64;
        let mut growth = BTreeMap::new();
        for edit in &edits {
            if let Edit::Document(id, new) = edit {
                *growth.entry(id.owner.owner()).or_default() += size(new.as_ref()) - size(self.registry.stored(id));
            }
        }
        let revoked = edits.iter().filter_map(|edit| match edit {
            Edit::Token(hash, None) => self.registry.tokens().get(hash).cloned(),
            _ => None,
        });
        let revoked: Vec<_> = revoked.collect();
        edits.push(Edit::Revision(applied.revision));
        self.edit(edits).map_err(|refused| origins.blame(refused))?;
        growth.iter().for_each(|(owner, bytes)| self.ledger.charge(owner, *bytes));
        revoked.iter().for_each(|token| self.record_revocation(token, by));
        for (runner, why) in &evicted {
            self.end_session(runner, Code::PermissionDenied, why);
            self.record_departure(EventKind::RunnerRemoved, runner, why);
        }
        for Changed { id, change } in &applied.documents {
            let kind = match change {
                Verb::Created => EventKind::DocumentCreated,
                Verb::Changed => EventKind::DocumentChanged,
                Verb::Deleted => EventKind::DocumentDeleted,
                Verb::Unchanged => continue,
            };
            self.record(
                kind,
                &id.owner.owner(),
                id,
                Detail { document: Some(id.clone()), by: Some(by.to_owned()), ..Detail::default() },
            );
            id.target().into_iter().for_each(|target| self.cut_off_revoked(&Machine::Target(target)));
        }
        self.settle();
        Ok(applied)
    }
}
