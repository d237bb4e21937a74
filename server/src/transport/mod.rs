//! gRPC and HTTP on one port: two thin skins over the same handlers.

mod body;
mod forms;
mod gather;
mod grpc;
mod guard;
mod health;
mod http;
mod listener;
mod openapi;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use axum::routing::MethodFilter;
use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use tower::ServiceExt;
use usher_proto::CallName;
use usher_proto::calls::*;
use usher_routing::Failure;

pub(crate) use body::{read_body, read_small_body};
use forms::Form;
pub(crate) use listener::{Listener, tls_acceptor};

use crate::app::App;
use crate::diagnostics;
use crate::handlers::{Handle, Open};

/// A response to come.
pub(crate) type Answer = BoxFuture<'static, Response>;

/// What answers a listener's requests.
pub(crate) type Service = Arc<dyn Fn(Request) -> Answer + Send + Sync>;

/// One call in one protocol.
type Endpoint = fn(Arc<App>, Request) -> Answer;

/// The routes and their description, built together so that neither can miss a call.
#[derive(Default)]
struct Api {
    router: Router<Arc<App>>,
    /// The router's POSTs to fixed paths, which are all the frequent calls. Its search and its layers cost half as
    /// much as choosing a runner.
    shortcuts: HashMap<&'static str, Endpoint>,
    document: openapi::Document,
}

impl Api {
    fn unary<C: Handle<Reply: Serialize + schemars::JsonSchema> + Form>(mut self) -> Self {
        self.document.add::<C>(openapi::json_reply::<C::Reply>);
        self.route(C::NAME, http::unary::<C>, grpc::unary::<C>)
    }

    fn events<C: Open<Reply: Serialize + schemars::JsonSchema> + Form>(mut self) -> Self {
        self.document.add::<C>(openapi::event_stream_reply::<C::Reply>);
        self.route(C::NAME, http::server_sent_events::<C>, grpc::streaming::<C>)
    }

    fn route(self, call: CallName, over_http: Endpoint, over_grpc: Endpoint) -> Self {
        let api = self.grpc(call, over_grpc);
        call.http().into_iter().fold(api, |api, (method, path, _)| api.add(method, path, over_http))
    }

    fn grpc(self, call: CallName, endpoint: Endpoint) -> Self {
        self.add("POST", call.grpc_path(), endpoint)
    }

    fn add(mut self, method: &str, path: &'static str, endpoint: Endpoint) -> Self {
        let filter = match method {
            "GET" => MethodFilter::GET,
            "DELETE" => MethodFilter::DELETE,
            _ => MethodFilter::POST,
        };
        if filter == MethodFilter::POST && !path.contains('{') {
            self.shortcuts.insert(path, endpoint);
        }
        let handler = move |State(app), request| endpoint(app, request);
        Self { router: self.router.route(path, axum::routing::on(filter, handler)), ..self }
    }
}

fn api() -> Api {
    let mut api = Api::default()
        .unary::<Route>()
        .unary::<RouteBatch>()
        .unary::<Explain>()
        .unary::<Dispatch>()
        .unary::<DispatchBatch>()
        .unary::<GetInvocation>()
        .events::<WatchInvocation>()
        .unary::<ListInvocations>()
        .unary::<Cancel>()
        .unary::<Approve>()
        .unary::<Reject>()
        .unary::<Why>()
        .unary::<Check>()
        .unary::<Capabilities>()
        .unary::<InspectPolicies>()
        .unary::<ListEvents>()
        .events::<WatchEvents>()
        .unary::<Apply>()
        .unary::<ListDocuments>()
        .unary::<Delete>()
        .unary::<Drain>()
        .unary::<Resume>()
        .unary::<Revoke>()
        .unary::<ListRoutes>()
        .unary::<Plan>()
        .unary::<Doctor>()
        .unary::<Demand>()
        .unary::<Overview>()
        .unary::<CreateToken>()
        .unary::<ListTokens>()
        .unary::<RevokeToken>()
        .unary::<WhoAmI>()
        .unary::<RotateKey>()
        .unary::<Connect>()
        .unary::<Poll>()
        .unary::<Heartbeat>()
        .unary::<SendResult>()
        .unary::<Disconnect>()
        .route(CallName::Backup, http::backup, grpc::streaming::<Backup>)
        .route(CallName::PublicKeys, http::public_keys, grpc::public_keys)
        .grpc(CallName::Work, grpc::work)
        .grpc(CallName::DispatchStream, grpc::pipeline);
    api.document.add::<Backup>(openapi::bytes_reply);
    api.document.add::<PublicKeys>(openapi::json_reply::<usher_proto::Jwks>);
    api
}

/// The OpenAPI 3.1 document of the HTTP interface.
pub fn openapi() -> serde_json::Value {
    api().document.finish()
}

pub(crate) fn service(app: &Arc<App>) -> Service {
    static OPENAPI: LazyLock<String> = LazyLock::new(|| openapi().to_string());
    let Api { router, shortcuts, .. } = api();
    let router: Router = router
        .route("/openapi.json", axum::routing::get(async || ([(CONTENT_TYPE, "application/json")], OPENAPI.as_str())))
        .route("/metrics", axum::routing::get(diagnostics::metrics))
        .route(diagnostics::handover::PATH, axum::routing::post(diagnostics::handover::receive))
        .merge(health::routes(app))
        .merge(crate::console::routes())
        .merge(grpc::reflection())
        .fallback(http::no_such_call)
        .method_not_allowed_fallback(http::wrong_method)
        .with_state(app.clone());
    let app = app.clone();
    Arc::new(move |request| match shortcuts.get(request.uri().path()).filter(|_| request.method() == Method::POST) {
        Some(endpoint) => endpoint(app.clone(), request),
        None => router.clone().oneshot(request).map(|Ok(response)| response).boxed(),
    })
}

pub(crate) fn is_grpc(headers: &axum::http::HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

/// A refusal in either protocol, for a request that never reaches its call.
pub(crate) fn refusal(over_grpc: bool, failure: Failure) -> Response {
    match over_grpc {
        true => usher_proto::to_status(&failure).into_http(),
        false => axum::response::IntoResponse::into_response(http::Refusal::from(failure)),
    }
}
