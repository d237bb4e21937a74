//! What remembering its route adds to a call.

use std::time::Duration;

use usher_diagnostics::{Bounds, RouteBook, Sighting};
use usher_routing::{Purpose, Request};

use crate::Result;
use crate::timing::time;

const ROUTES: usize = 100;

pub fn run() -> Result<()> {
    let request = |index| {
        Request::from_yaml(&format!(
            "context: {{space: orgs/acme, capability: 'jobs:run@{index}', subject: {{kind: agent, id: trainer}}}}
decision: {{kind: allow, routeHints: {{requiredRunnerLabels: {{region: r1, kind: k1, pool: p1}}}}}}"
        ))
    };
    let requests = (0..ROUTES).map(request).collect::<std::result::Result<Vec<_>, _>>()?;
    let mut book = RouteBook::new(Bounds { each_org: 1 << 20, in_all: 1 << 22 });
    let timing = time(Duration::from_secs(1), ROUTES, |index| {
        let request = &requests[index % ROUTES];
        let decision = request.decision.as_ref().ok_or("the request has no decision")?;
        book.note(&Sighting {
            request,
            constraints: &usher_routing::Constraints::new(request, decision, Purpose::Route),
            declared: request.context.data_classification,
            base: request.decision.as_ref(),
            decision,
            attached: &[],
            purpose: Purpose::Route,
            eliminated_by: None,
            at: jiff::Timestamp::now(),
        });
        Ok(())
    })?;
    if book.routes(None).count() != ROUTES {
        return Err("not every route was remembered".into());
    }
    Ok(serde_json::to_writer(std::io::stdout(), &timing)?)
}
