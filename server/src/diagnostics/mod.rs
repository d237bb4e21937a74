//! What the server keeps for plans, the doctor, demand and metrics, out of the way of routing and dispatch.

pub(crate) mod handover;
mod meters;
mod metrics;
mod mirror;
mod routes;
mod spans;
mod upkeep;

use std::sync::Arc;

use usher_diagnostics::Sighting;
use usher_routing::{Failure, Outcome, Purpose};
use usher_scheduler::{Backlog, Decided, Effect, QueueCursor, Trace};
use usher_targets::Owner;

pub(crate) use meters::Meters;
pub(crate) use metrics::metrics;
pub(crate) use mirror::{Mirror, consult};
pub(crate) use routes::{RouteMemory, remembered};
pub(crate) use spans::Exporter;
pub(crate) use upkeep::keep_up;

use crate::access::Principal;
use crate::app::App;

/// How many queued invocations one command of the writer hands over.
const READ_AT_ONCE: usize = 2048;

impl App {
    /// The trace of one of the requests of `who`'s call.
    pub(crate) fn trace_of(&self, who: &Principal) -> Option<Arc<Trace>> {
        match &self.exporter {
            Some(exporter) => exporter.adopt(who.trace.as_deref()).map(Arc::new),
            None => who.trace.clone(),
        }
    }

    fn note(&self, sighting: &Sighting<'_>) {
        self.meters.count_answer(sighting);
        self.routes.note(sighting);
    }

    pub(crate) fn note_route(&self, who: &Principal, sighting: &Sighting<'_>, outcome: &Outcome) {
        self.note(sighting);
        if let Some(exporter) = &self.exporter
            && let Some(trace) = self.trace_of(who).filter(|trace| trace.exported)
        {
            let runner =
                if let Outcome::Routed { placement, .. } = outcome { Some(placement.runner_id()) } else { None };
            exporter.answer(&trace, sighting, runner.map(|runner| runner.to_string()));
        }
    }

    pub(crate) fn note_dispatch(&self, Decided { invocation, constraints, base, declared, no_runner }: Decided<'_>) {
        let sighting = Sighting {
            request: &invocation.request,
            constraints,
            declared,
            base: base.decision(),
            decision: &invocation.decision,
            attached: &invocation.grounds.attached,
            purpose: Purpose::Dispatch,
            eliminated_by: no_runner.and_then(Failure::eliminated_by),
            at: invocation.created_at,
        };
        self.note(&sighting);
        if let Some((exporter, trace)) =
            self.exporter.as_ref().zip(invocation.trace.as_ref().filter(|trace| trace.exported))
        {
            exporter.answer(trace, &sighting, None);
        }
    }

    /// Counts what a commit has made true.
    pub(crate) fn note_effect(&self, effect: &Effect) {
        match effect {
            // A late result updates an invocation that has ended already.
            Effect::Updated(invocation) if invocation.state.is_finished() && invocation.late_result.is_none() => {
                self.meters.count_ending(invocation);
                self.exporter.iter().for_each(|exporter| exporter.invocation(invocation));
            }
            Effect::Deliver { assignments, .. } => {
                assignments.iter().for_each(|assignment| self.meters.count_delivery(&assignment.invocation));
            }
            _ => {}
        }
    }
}

/// Whose things to look at; `None` is everybody's.
pub(crate) fn scope(who: &Principal, asked: Option<Owner>) -> Result<Option<Owner>, Failure> {
    asked.iter().try_for_each(|owner| who.check_reach(owner))?;
    Ok(asked.or_else(|| Some(who.token.owner.clone()).filter(|owner| !owner.is_system())))
}

/// The queued invocations of an org, or of everybody.
pub(crate) async fn queued(app: &App, owner: Option<&Owner>) -> Result<Vec<Backlog>, Failure> {
    let (mut all, mut cursor) = (Vec::<Backlog>::new(), Some(QueueCursor::default()));
    while let Some(from) = cursor {
        let (asker, owner) = (owner.cloned().unwrap_or_else(Owner::system), owner.cloned());
        let pieces;
        (pieces, cursor) =
            app.writer.call(&asker, move |core| Ok(core.scheduler.backlog(owner.as_ref(), from, READ_AT_ONCE))).await?;
        for piece in pieces {
            match all.last_mut().filter(|last| Arc::ptr_eq(&last.constraints, &piece.constraints)) {
                Some(last) => last.invocations.extend(piece.invocations),
                None => all.push(piece),
            }
        }
    }
    Ok(all)
}
