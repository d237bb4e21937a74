//! Liveness and readiness, over HTTP and gRPC. They need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use tonic_health::ServingStatus;
use usher_routing::Failure;

use super::http::Refusal;
use crate::app::App;
use crate::error::unavailable;

fn readiness(app: &App) -> Result<(), Failure> {
    match (*app.stopping.borrow(), &*app.outage.borrow()) {
        (true, _) => Err(unavailable("the server is stopping")),
        (_, Some(outage)) => Err(unavailable(format!("writes are stopped: {}", outage.message))),
        _ => app.stale.borrow().clone().map_or(Ok(()), Err),
    }
}

pub(super) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let (reporter, service) = tonic_health::server::health_reporter();
    let app = app.clone();
    tokio::spawn(async move {
        let (mut stopping, mut outage) = (app.stopping.subscribe(), app.outage.subscribe());
        let mut stale = app.stale.subscribe();
        loop {
            let status = if readiness(&app).is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
            for service in ["", "usher.v1.Routing", "usher.v1.Invocations", "usher.v1.Runners", "usher.v1.Operations"] {
                reporter.set_service_status(service, status).await;
            }
            if *stopping.borrow() {
                return;
            }
            tokio::select! {
                _ = stopping.changed() => {}
                _ = outage.changed() => {}
                _ = stale.changed() => {}
            }
        }
    });
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route(
            "/readyz",
            get(async |State(app): State<Arc<App>>| readiness(&app).map(|()| "ready\n").map_err(Refusal::from)),
        )
        .route_service("/grpc.health.v1.Health/{method}", service.max_decoding_message_size(1024))
}
