//! A follower answers `Route` itself, and hands the routes that it has seen to the leader.
//!
//! It has no token of its own. It shows that it is a replica by a secret derived from a signing key, which only those
//! who can read the store have.

use std::sync::Arc;

use aws_lc_rs::{constant_time, hmac};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use futures_util::future::BoxFuture;
use usher_diagnostics::Route;
use usher_input::Invalid;
use usher_registry::SigningKey;
use usher_routing::{Code, Failure};

use super::routes::with_book;
use crate::app::App;
use crate::error::{internal, unavailable};
use crate::transport::refusal;

pub(crate) const PATH: &str = "/replica/routes";
const PROOF: &str = "usher-replica";
const SENT_AT_ONCE: usize = 1024;
/// More than a follower can have noted.
const BODY_BYTES: usize = 32 << 20;

/// Takes a request to the leader.
pub(crate) type Courier = Box<dyn Fn(Request) -> BoxFuture<'static, Result<Response, Failure>> + Send + Sync>;

fn proof(key: &SigningKey) -> String {
    BASE64.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key.seed), PATH.as_bytes()))
}

/// What the leader does not take is kept for next time.
pub(super) async fn send(app: &App, courier: &Courier) -> Result<(), Failure> {
    let routes = tokio::task::block_in_place(|| app.routes.give_up());
    for (sent, piece) in routes.chunks(SENT_AT_ONCE).enumerate() {
        if let Err(failure) = send_piece(app, courier, piece).await {
            app.routes.take_back(routes.iter().skip(sent * SENT_AT_ONCE).cloned());
            return Err(failure);
        }
    }
    Ok(())
}

async fn send_piece(app: &App, courier: &Courier, routes: &[Route]) -> Result<(), Failure> {
    let proof = app.registry().keys().values().max_by_key(|key| key.created_at).map_or_default(proof);
    let body = Body::from(serde_json::to_vec(routes).map_err(internal)?);
    let status = courier(Request::post(PATH).header(PROOF, proof).body(body).map_err(internal)?).await?.status();
    status.is_success().ok_or_else(|| unavailable(format!("the leader answered {status}")))
}

pub(crate) async fn receive(State(app): State<Arc<App>>, request: Request) -> Response {
    let receive = async {
        let shown = request.headers().get(PROOF).map_or_default(|value| value.as_bytes());
        let is_right = |key| constant_time::verify_slices_are_equal(proof(key).as_bytes(), shown).is_ok();
        if !app.registry().keys().values().any(is_right) {
            return Err(Failure::new(Code::Unauthenticated, "only a replica of this cluster may hand over routes"));
        }
        let unreadable = |cause: String| Invalid::new(format!("the routes cannot be read: {cause}"));
        let body = axum::body::to_bytes(request.into_body(), BODY_BYTES)
            .await
            .map_err(|cause| unreadable(cause.to_string()))?;
        let insert = move |book: &mut usher_diagnostics::RouteBook| {
            serde_json::from_slice::<Vec<Route>>(&body)
                .map(|routes| routes.into_iter().for_each(|route| book.insert(route, false)))
        };
        Ok(with_book(&app, insert).await?.map_err(|cause| unreadable(cause.to_string()))?)
    };
    receive.await.map_or_else(|failure| refusal(false, failure), |()| StatusCode::NO_CONTENT.into_response())
}
