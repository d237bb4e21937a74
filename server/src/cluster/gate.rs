//! Where each request is answered. A path that is not listed here goes to the leader, so a new call needs no entry.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::response::Response;
use usher_proto::CallName;
use usher_routing::Failure;

use super::Replica;
use super::forward::{Forwarder, restore_host};
use crate::access::authenticate;
use crate::app::App;
use crate::error::unavailable;
use crate::transport::{Service, is_grpc, read_small_body, refusal};

/// How long the leader gets to answer before the copy does.
const LEADER_WITHIN: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Answerer {
    /// About this process, whatever its state.
    Itself,
    Copy,
    /// `Why`: the refusals of `Route` are in the memory of the replica that gave them.
    CopyThenLeader,
    /// `PublicKeys`: a runner asks on meeting a new key, which a copy may not have yet.
    LeaderThenCopy,
    Leader,
}

fn answerer(path: &str) -> Answerer {
    let is = |call: CallName| {
        let matches =
            |pattern: &str| pattern.split_once('{').map_or(path == pattern, |(start, _)| path.starts_with(start));
        path == call.grpc_path() || call.http().is_some_and(|(_, pattern, _)| matches(pattern))
    };
    match path {
        _ if [CallName::Route, CallName::RouteBatch, CallName::Explain].into_iter().any(is) => Answerer::Copy,
        "/healthz" | "/readyz" | "/metrics" | "/openapi.json" => Answerer::Itself,
        _ if path.starts_with("/grpc.health.") => Answerer::Itself,
        _ if path.starts_with("/grpc.reflection.") => Answerer::Copy,
        _ if is(CallName::Why) => Answerer::CopyThenLeader,
        _ if is(CallName::PublicKeys) => Answerer::LeaderThenCopy,
        _ => Answerer::Leader,
    }
}

struct Gate {
    routes: Service,
    replica: Arc<Replica>,
    forwarder: Arc<Forwarder>,
}

pub(super) fn around(routes: Service, replica: Arc<Replica>, forwarder: Arc<Forwarder>) -> Service {
    let gate = Arc::new(Gate { routes, replica, forwarder });
    Arc::new(move |request| {
        let (gate, over_grpc) = (gate.clone(), is_grpc(request.headers()));
        Box::pin(async move { gate.answer(request).await.unwrap_or_else(|failure| refusal(over_grpc, failure)) })
    })
}

impl Gate {
    async fn answer(&self, mut request: Request) -> Result<Response, Failure> {
        let app = &self.replica.app;
        restore_host(&mut request);
        match (answerer(request.uri().path()), self.replica.lead()) {
            (Answerer::Itself, _) => Ok(self.here(request).await),
            (Answerer::Copy, Some(_)) => self.while_fresh(request).await,
            (_, Some(lead)) => {
                lead?;
                let mut leading = app.leading.subscribe();
                tokio::select! {
                    biased;
                    response = self.here(request) => Ok(response),
                    _ = leading.wait_for(|leading| !leading) => Err(unavailable("this replica has lost the lead; try again")),
                }
            }
            (Answerer::Copy, None) => {
                self.replica.check_fresh()?;
                // The token may be newer than the copy.
                let headers = request.headers();
                match headers.contains_key(header::AUTHORIZATION) && authenticate(app, headers).is_err() {
                    true => self.forward(request).await,
                    false => self.while_fresh(request).await,
                }
            }
            (Answerer::CopyThenLeader, None) => {
                let [first, second] = twice(app, request).await?;
                match self.while_fresh(first).await {
                    Ok(response) if is_success(&response) => Ok(response),
                    _ => self.forward(second).await,
                }
            }
            (Answerer::LeaderThenCopy, None) => {
                let [first, second] = twice(app, request).await?;
                match tokio::time::timeout(LEADER_WITHIN, self.forward(first)).await {
                    Ok(Ok(response)) if is_success(&response) => Ok(response),
                    _ => self.while_fresh(second).await,
                }
            }
            (Answerer::Leader, None) => self.forward(request).await,
        }
    }

    async fn here(&self, request: Request) -> Response {
        (self.routes)(request).await
    }

    /// Checks afterwards too, as a request can take long to arrive.
    async fn while_fresh(&self, request: Request) -> Result<Response, Failure> {
        self.replica.check_fresh()?;
        let response = self.here(request).await;
        self.replica.check_fresh().map(|()| response)
    }

    /// Boxed, so that `Route` does not carry a client's state around.
    async fn forward(&self, request: Request) -> Result<Response, Failure> {
        Box::pin(self.forwarder.forward(request, self.replica.app.stopping.subscribe())).await
    }
}

/// gRPC refuses with the status 200 and a header.
fn is_success(response: &Response) -> bool {
    response.status().is_success() && !response.headers().contains_key("grpc-status")
}

async fn twice(app: &App, request: Request) -> Result<[Request; 2], Failure> {
    let (head, body) = request.into_parts();
    let body = read_small_body(app, body).await?;
    Ok([(); 2].map(|()| Request::from_parts(head.clone(), Body::from(body.clone()))))
}
