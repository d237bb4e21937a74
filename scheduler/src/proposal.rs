//! What `apply`, `delete` and a hold would do to a registry. The commands and their plans both start from here.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use usher_input::Invalid;
use usher_registry::{Connected, Document, DocumentId, Edit, Hold, HoldKind, Kind, Machine, Ranker, Registry, Stored};
use usher_routing::{Code, Failure};
use usher_targets::{Refused, Runner, RunnerId, TargetId};

use crate::size::{DOCUMENT_BYTES, json_len};
use crate::{Changed, Invocation, NotApplied, Verb, no_such_document};

/// A change that has been worked out, and not yet checked against the registry's rules or made.
#[derive(Debug, Default)]
pub struct Proposal {
    pub documents: Vec<Changed>,
    /// With what follows for connected runners and tokens. None, if nothing would change.
    pub edits: Vec<Edit>,
    /// Connected runners that would be cut off, with the reason.
    pub evicted: BTreeMap<RunnerId, String>,
    pub origins: Origins,
}

/// For each edit, the index of the document that it came from.
#[derive(Debug, Default)]
pub struct Origins(Vec<usize>);

impl Origins {
    /// Turns the refusal of an edit into that of its document.
    pub fn blame(&self, refused: Refused) -> Refused {
        Refused { index: self.0.get(refused.index).copied().unwrap_or_default(), ..refused }
    }
}

impl Proposal {
    /// See [`Scheduler::apply`](crate::Scheduler::apply).
    pub fn apply(registry: &Registry, documents: &[Document], if_revision: Option<u64>) -> Result<Self, NotApplied> {
        // Such a revision is another store's, and would pass every check below.
        if let Some(known) = if_revision.filter(|&known| known > registry.revision()) {
            let message = format!("this server is at revision {}, not yet {known}; export again", registry.revision());
            return Err(NotApplied::Other(Failure::new(Code::Conflict, message)));
        }
        let (mut changes, mut edits, mut origins) = (Vec::with_capacity(documents.len()), Vec::new(), Vec::new());
        let mut ranker = Ranker::new(registry);
        let mut seen = foldhash::HashSet::default();
        for (index, document) in documents.iter().enumerate() {
            let refuse = |invalid| Err(NotApplied::Invalid(Refused { index, invalid }));
            if document.is_pull_runner() {
                let message =
                    "a pull runner registers itself by connecting; use `usher enroll`, or export without --with-status";
                return refuse(Invalid::field("transport", message));
            }
            let id = document.id();
            let document = document.clone().without_status(registry.document(&id));
            let declared = ranker.rank(&id, index);
            if !seen.insert(id.clone()) {
                return refuse(Invalid::new(format!("the {id} is given twice; keep one")));
            }
            if json_len(&document) > DOCUMENT_BYTES {
                return refuse(Invalid::new(format!("the {id} is past the limit of {DOCUMENT_BYTES} bytes; split it")));
            }
            let change = match registry.stored(&id) {
                None => Verb::Created,
                Some(stored) if stored.document == document && stored.declared == declared => Verb::Unchanged,
                Some(stored) if if_revision.is_some_and(|known| stored.revision > known) => {
                    let message = format!(
                        "the {id} changed at revision {}; look at it again before you overwrite it",
                        stored.revision
                    );
                    return Err(NotApplied::Other(Failure::new(Code::Conflict, message)));
                }
                Some(_) => Verb::Changed,
            };
            if change != Verb::Unchanged {
                let revision = registry.revision() + 1;
                edits.push(Edit::Document(id.clone(), Some(Stored { revision, document, declared })));
                origins.push(index);
            }
            changes.push(Changed { id, change });
        }
        Ok(Self { documents: changes, evicted: readmit(registry, &mut edits), edits, origins: Origins(origins) })
    }

    /// See [`Scheduler::delete`](crate::Scheduler::delete). `work_on` counts a target's unfinished invocations.
    pub fn delete(
        registry: &Registry,
        ids: &[DocumentId],
        force: bool,
        work_on: impl Fn(&TargetId) -> usize,
    ) -> Result<Self, Failure> {
        let is_connected = |id: &RunnerId| registry.connected().get(id).is_some_and(|runner| !runner.is_offline());
        let mut doomed: BTreeSet<DocumentId> = ids.iter().cloned().collect();
        for id in ids {
            let runner = id.runner();
            if registry.document(id).is_none()
                && !runner.as_ref().is_some_and(|id| registry.connected().contains_key(id))
            {
                return Err(no_such_document(id));
            }
            let obstacle = match id.target() {
                Some(target) if force => {
                    doomed.extend(dependents(registry, &target));
                    None
                }
                Some(target) => obstacle(registry, &target, &doomed, &work_on),
                None => runner.filter(|id| !force && is_connected(id)).map(|_| "is connected".to_owned()),
            };
            if let Some(obstacle) = obstacle {
                return Err(Failure::new(
                    Code::Conflict,
                    format!("the {id} {obstacle}; deal with that first, or use --force"),
                ));
            }
        }
        let mut edits = Vec::new();
        for id in &doomed {
            edits.push(match id.runner().filter(|runner| registry.connected().contains_key(runner)) {
                Some(runner) => Edit::Connected(runner, None),
                None => Edit::Document(id.clone(), None),
            });
            edits.extend(
                Machine::of(id)
                    .filter(|machine| registry.hold(machine).is_some())
                    .map(|machine| Edit::Hold(machine, None)),
            );
        }
        let changes = doomed.into_iter().map(|id| Changed { id, change: Verb::Deleted }).collect();
        Ok(Self { documents: changes, evicted: readmit(registry, &mut edits), edits, origins: Origins::default() })
    }

    /// Holds a machine back, or with `None` lets it go.
    pub fn hold(registry: &Registry, machine: &Machine, hold: Option<Hold>) -> Result<Self, Failure> {
        let (held, kind) = (registry.hold(machine).map(|hold| hold.kind), hold.as_ref().map(|hold| hold.kind));
        let is_connected = matches!(machine, Machine::Runner(id) if registry.connected().contains_key(id));
        if held.is_none() && !is_connected && registry.document(&machine.id()).is_none() {
            return Err(no_such_document(&machine.id()));
        }
        if held == Some(HoldKind::Revoked) && kind == Some(HoldKind::Drained) {
            let message = format!("the {machine} is revoked; a drain would let it connect again");
            return Err(Failure::new(Code::Conflict, message));
        }
        let edit = (held != kind).then(|| Edit::Hold(machine.clone(), hold));
        Ok(Self { edits: edit.into_iter().collect(), ..Self::default() })
    }
}

/// Counts the `invocations` that are placed on a target. They are looked at once, and only if it is asked.
pub fn work_counter<'a>(invocations: impl Iterator<Item = &'a Arc<Invocation>>) -> impl Fn(&TargetId) -> usize {
    let counts = LazyCell::new(|| {
        let mut counts = foldhash::HashMap::<TargetId, usize>::default();
        for placed in invocations.flat_map(|invocation| &invocation.placement) {
            *counts.entry(TargetId { owner: placed.owner.clone(), slug: placed.target.clone() }).or_default() += 1;
        }
        counts
    });
    move |target| counts.get(target).copied().unwrap_or_default()
}

fn dependents(registry: &Registry, target: &TargetId) -> Vec<DocumentId> {
    let enrollments = registry.enrollments_on(target).map(|found| DocumentId::enrollment(&found.owner, &found.name));
    let runners = registry.fleet().runners_of(target, None).map(|member| (&member.runner.id()).into());
    runners.chain(enrollments).collect()
}

fn obstacle(
    registry: &Registry,
    target: &TargetId,
    doomed: &BTreeSet<DocumentId>,
    work_on: impl Fn(&TargetId) -> usize,
) -> Option<String> {
    if let Some(left) = dependents(registry, target).into_iter().find(|id| !doomed.contains(id)) {
        return Some(format!("still has the {left}"));
    }
    let work = work_on(target);
    (work > 0).then(|| format!("still has {}", usher_input::words::count(work, "unfinished invocation")))
}

/// Adds to `edits` what they mean for connected runners and enrollments' tokens, and gives the runners that no
/// longer fit, with the reason.
fn readmit(registry: &Registry, edits: &mut Vec<Edit>) -> BTreeMap<RunnerId, String> {
    let (mut new, mut targets, mut evicted) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
    for edit in edits.iter() {
        match edit {
            Edit::Document(id, stored) if matches!(id.kind, Kind::Target | Kind::Enrollment) => {
                new.insert(id.clone(), stored.as_ref().map(|stored| stored.document.clone()));
                targets.extend(match registry.document(id) {
                    Some(Document::Enrollment(old)) => {
                        Some(TargetId { owner: old.owner.clone(), slug: old.target.clone() })
                    }
                    _ => id.target(),
                });
            }
            Edit::Connected(id, None) => drop(evicted.insert(id.clone(), "it was deleted".to_owned())),
            _ => {}
        }
    }
    let document = |id: DocumentId| new.get(&id).map_or(registry.document(&id), Option::as_ref);
    for (id, connected) in targets.iter().flat_map(|target| registry.connected_on(target)) {
        let admitted = match (
            document(DocumentId::enrollment(&id.owner, &connected.enrollment)),
            document((&id.target_id()).into()),
        ) {
            _ if evicted.contains_key(id) => continue,
            (Some(Document::Enrollment(enrollment)), Some(Document::Target(target)))
                if enrollment.target == id.target =>
            {
                enrollment.admit(&id.name, &connected.claims, target).map_err(|invalid| invalid.to_string())
            }
            _ => Err("its enrollment was deleted or moved".to_owned()),
        };
        let old = &connected.runner;
        match admitted.map(|runner| Runner { state: old.state, status_note: old.status_note.clone(), ..runner }) {
            Ok(runner) if runner == **old => {}
            Ok(runner) => edits.push(Edit::Connected(
                id.clone(),
                Some(Arc::new(Connected { runner: runner.into(), ..Connected::clone(connected) })),
            )),
            Err(why) => {
                edits.push(Edit::Connected(id.clone(), None));
                evicted.insert(id.clone(), why);
            }
        }
    }
    if new.values().any(Option::is_none) {
        let is_deleted = |token: &usher_registry::Token| {
            token.enrollment.as_ref().is_some_and(|name| document(DocumentId::enrollment(&token.owner, name)).is_none())
        };
        edits.extend(
            registry
                .tokens()
                .iter()
                .filter(|(_, token)| is_deleted(token))
                .map(|(hash, _)| Edit::Token(hash.clone(), None)),
        );
    }
    evicted
}
