//! Routes, the doctor, demand and the overview. None computes on the writer or under the published registry's lock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use usher_diagnostics::{Checkup, DemandReport, Examination, Route, census, demand};
use usher_proto::calls::{Cause, Demand, Doctor, ListRoutes, Overview, Routes, Vitals};
use usher_routing::{Constraints, Failure};
use usher_scheduler::Backlog;

use super::Handle;
use crate::access::Principal;
use crate::app::App;
use crate::diagnostics::{consult, queued, remembered, scope};

impl Handle for ListRoutes {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Routes, Failure> {
        let _turn = app.capacity.large_jobs.take(&who.token.owner).await;
        let mut routes = remembered(app, scope(who, self.owner)?).await?;
        Ok(tokio::task::block_in_place(|| {
            routes.retain(|route| self.outcome.is_none_or(|outcome| outcome == route.outcome()));
            routes.sort_by_cached_key(|route| Reverse((route.requests(), route.last_seen())));
            let shown = routes.iter().take(self.limit.unwrap_or(500) as usize);
            Routes { routes: shown.filter_map(Route::summary).collect(), total: routes.len() }
        }))
    }
}

impl Handle for Doctor {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Checkup, Failure> {
        let _turn = app.capacity.large_jobs.take(&who.token.owner).await;
        let (owner, who) = (scope(who, self.owner)?, who.clone());
        let (routes, queued) = (remembered(app, owner.clone()).await?, queued(app, owner.as_ref()).await?);
        consult(app, move |registry| {
            let wanted =
                |backlog: &Backlog| (Constraints::clone(&backlog.constraints), backlog.invocations.len() as u64);
            let examination = Examination {
                registry,
                owner: owner.as_ref(),
                routes: &routes,
                wanted: &queued.iter().map(wanted).collect::<Vec<_>>(),
                sees_policies: who.sees_stances(),
                sees_token: &|token| who.manages(token) || token.id == who.token.id,
                now: Timestamp::now(),
            };
            Ok(examination.checkup(self.limit.unwrap_or(20) as usize))
        })
        .await
    }
}

impl Handle for Demand {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<DemandReport, Failure> {
        let _turn = app.capacity.large_jobs.take(&who.token.owner).await;
        let owner = scope(who, self.owner)?;
        // The shared targets serve every org, and whoever scales them must see all that waits for them.
        let whose_work = owner.clone().filter(|owner| !owner.is_system());
        let queued = queued(app, whose_work.as_ref()).await?;
        consult(app, move |registry| {
            let mut report = demand(registry, owner.as_ref(), &queued, Timestamp::now());
            report.queues.retain(|row| row.owner.is_system() || owner.as_ref().is_none_or(|owner| *owner == row.owner));
            Ok(report)
        })
        .await
    }
}

fn causes(routes: &[Route]) -> Vec<Cause> {
    let mut causes = BTreeMap::new();
    for (route, step) in routes.iter().filter_map(|route| Some((route, route.eliminated_by()?))) {
        let cause = causes.entry(step.to_string()).or_insert_with(|| Cause {
            eliminated_by: step.clone(),
            routes: 0,
            requests: 0,
        });
        (cause.routes, cause.requests) = (cause.routes + 1, cause.requests.saturating_add(route.requests()));
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_key(|cause| Reverse(cause.requests));
    causes.truncate(10);
    causes
}

impl Handle for Overview {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Vitals, Failure> {
        let _turn = app.capacity.large_jobs.take(&who.token.owner).await;
        let (owner, now) = (scope(who, self.owner)?, Timestamp::now());
        let (routes, work) = (remembered(app, owner.clone()).await?, queued(app, owner.as_ref()).await?);
        let (since, (outcomes, finished)) = (app.meters.since, app.meters.counts(owner.as_ref(), now));
        consult(app, move |registry| {
            let DemandReport { queued, waiting, oldest_wait_seconds, .. } =
                demand(registry, owner.as_ref(), &work, now);
            let mut runners = BTreeMap::new();
            for (state, count) in census(registry, owner.as_ref()).into_iter().flat_map(|(_, counts)| counts) {
                *runners.entry(state).or_default() += count;
            }
            Ok(Vitals {
                since,
                outcomes,
                finished,
                causes: causes(&routes),
                queued,
                waiting,
                oldest_wait_seconds,
                runners,
            })
        })
        .await
    }
}
