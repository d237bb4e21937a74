//! A change, tried on the mirror. Whoever may read a kind of document may plan a change to it.

use std::sync::Arc;

use jiff::Timestamp;
use usher_input::{Invalid, Source};
use usher_proto::calls::{Plan, Planned};
use usher_registry::{Document, DocumentId, Documents, Hold, HoldKind, Machine, Registry};
use usher_routing::{Code, Failure};
use usher_scheduler::{Backlog, NotApplied, Proposal, Verb};
use usher_targets::{Refused, StatusNote};

use super::Handle;
use super::documents::{in_file, machine, parsing};
use crate::access::Principal;
use crate::app::App;
use crate::diagnostics::{consult, queued, remembered, scope};

enum Change {
    Apply(Vec<Document>),
    Delete(Vec<DocumentId>, bool),
    Hold(Machine, Option<HoldKind>),
}

impl Change {
    fn propose(&self, registry: &Registry, queued: &[Backlog], now: Timestamp) -> Result<Proposal, NotApplied> {
        match self {
            Self::Apply(documents) => Proposal::apply(registry, documents, None),
            Self::Delete(ids, force) => {
                let work_on = usher_scheduler::work_counter(queued.iter().flat_map(|backlog| &backlog.invocations));
                Proposal::delete(registry, ids, *force, work_on).map_err(NotApplied::Other)
            }
            Self::Hold(machine, kind) => {
                let hold = kind.map(|kind| Hold { kind, note: StatusNote { since: now, by: None, reason: None } });
                Proposal::hold(registry, machine, hold).map_err(NotApplied::Other)
            }
        }
    }

    fn blame(&self, refused: Refused) -> NotApplied {
        match self {
            Self::Apply(_) => NotApplied::Invalid(refused),
            _ => NotApplied::Other(Failure::new(Code::Conflict, refused.invalid.message)),
        }
    }
}

impl Handle for Plan {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Planned, Failure> {
        let _turn = app.capacity.large_jobs.take(&who.token.owner).await;
        let holds =
            [(self.drain, Some(HoldKind::Drained)), (self.revoke, Some(HoldKind::Revoked)), (self.resume, None)];
        let holds: Vec<_> = holds.into_iter().filter_map(|(id, kind)| Some((id?, kind))).collect();
        if holds.len() + usize::from(!self.files.is_empty()) + usize::from(!self.delete.is_empty()) != 1 {
            return Err(Invalid::new("give exactly one of files, delete, drain, revoke and resume").into());
        }
        let mut named = self.delete.iter().chain(holds.iter().map(|(id, _)| id));
        named.try_for_each(|id| who.may_read(id.kind).and(who.find_owner(id)))?;

        let owner = scope(who, None)?;
        let (routes, queued) = (remembered(app, owner.clone()).await?, queued(app, owner.as_ref()).await?);
        if self.impact_only && routes.is_empty() && queued.is_empty() {
            return Ok(Planned::default());
        }
        let sources: Vec<Source> = self.files.into_iter().map(|file| Source::new(&file.name, file.text)).collect();
        let mut read = parsing(&sources, || Documents::read(&sources)).map_err(in_file)?;
        let documents = std::mem::take(&mut read.documents);
        documents
            .iter()
            .map(Document::id)
            .try_for_each(|id| who.may_read(id.kind).and(who.check_reach(&id.owner.owner())))?;
        let change = match holds.into_iter().next() {
            Some((id, kind)) => Change::Hold(machine(&id)?, kind),
            None if !self.delete.is_empty() => Change::Delete(self.delete, self.force),
            None if documents.is_empty() => return Err(Invalid::new("there are no documents to apply").into()),
            None => Change::Apply(documents),
        };

        let plan = move |registry: &mut Registry| {
            let now = Timestamp::now();
            let Proposal { mut documents, edits, evicted, origins } = change.propose(registry, &queued, now)?;
            let impact = usher_diagnostics::plan(registry, &edits, &routes, &queued, now);
            let impact = impact.map_err(|refused| change.blame(origins.blame(refused)))?;
            documents.retain(|changed| changed.change != Verb::Unchanged && !self.impact_only);
            Ok(Planned { impact, documents, evicted: evicted.into_keys().collect(), routes: routes.len() })
        };
        consult(app, move |registry| Ok(plan(registry))).await?.map_err(|not_applied| match not_applied {
            NotApplied::Invalid(refused) => in_file(parsing(&sources, || read.locate(refused))),
            NotApplied::Other(failure) => failure,
        })
    }
}
