//! The HTTP skin.

use std::sync::Arc;

use axum::RequestPartsExt;
use axum::body::Body;
use axum::extract::{RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Version, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use serde::Serialize;
use usher_input::Invalid;
use usher_input::words::quoted;
use usher_proto::calls::Backup;
use usher_proto::{CallName, http_status};
use usher_routing::{Code, Failure};

use super::forms::{Form, Parameters};
use super::guard::Guard;
use super::{Answer, read_body};
use crate::access::{Principal, authorize};
use crate::app::App;
use crate::error::internal;
use crate::handlers::{Handle, Open, Replies};
use crate::shares::Share;

/// The body of every refusal.
#[derive(Serialize, schemars::JsonSchema)]
pub(super) struct Refusal {
    /// `invalid` on `/v1/route`, whose answers all have an outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    error: Failure,
}

impl From<Failure> for Refusal {
    fn from(error: Failure) -> Self {
        Self { outcome: None, error }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = json(http_status(&self.error), &self);
        if self.error.is_retryable() {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if self.error.code == Code::Unauthenticated {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

fn json(status: u16, value: &impl Serialize) -> Response {
    serde_json::to_vec(value).map_or_else(|_| json_text(500, ""), |text| json_text(status, text))
}

fn json_text(status: u16, text: impl Into<Body>) -> Response {
    let mut response = Response::new(text.into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}

async fn parameters(call: CallName, head: &mut Parts) -> Result<Parameters, Invalid> {
    let mut parameters = Parameters::new();
    if call.http().is_some_and(|(_, path, _)| path.contains('{')) {
        let path = head.extract::<RawPathParams>().await.map_err(|rejection| Invalid::new(rejection.body_text()))?;
        parameters.extend(path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    if let Some(query) = head.uri.query() {
        parameters.extend(url::form_urlencoded::parse(query.as_bytes()).into_owned());
    }
    if let Some(last) = (call == CallName::WatchEvents).then(|| head.headers.get("last-event-id")).flatten() {
        parameters.retain(|(name, _)| name != "after");
        parameters.push(("after".into(), String::from_utf8_lossy(last.as_bytes()).into()));
    }
    Ok(parameters)
}

/// All of a call before it is parsed.
struct Received {
    who: Principal,
    parameters: Parameters,
    body: Vec<u8>,
    _share: Option<Share>,
}

impl Received {
    /// The body is not touched until the token has passed.
    async fn read(app: &App, call: CallName, request: Request) -> Result<Self, Failure> {
        let (mut head, body) = request.into_parts();
        let who = authorize(app, &head.headers, call)?;
        let parameters = parameters(call, &mut head).await?;
        let (body, _share) = read_body(app, &who.token.owner, call, body).await?;
        Ok(Self { who, parameters, body, _share })
    }

    /// Lets go of the body, which would otherwise be held for as long as the call waits.
    fn parse<C: Form>(&mut self) -> Result<C, Invalid> {
        let (parameters, body) = (std::mem::take(&mut self.parameters), std::mem::take(&mut self.body));
        C::read(parameters, body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
    }
}

pub(super) fn unary<C: Handle<Reply: Serialize> + Form>(app: Arc<App>, request: Request) -> Answer {
    answering(C::NAME, async move {
        let version = request.version();
        let_others_catch_up(version).await;
        let mut received = Received::read(&app, C::NAME, request).await?;
        let response = {
            let call = received.parse::<C>()?;
            let room = app.capacity.room_for_reply(&received.who.token.owner, &call)?;
            let reply = call.handle(&app, &received.who).await?;
            let mut text = Vec::with_capacity(512);
            serde_json::to_writer(&mut text, &reply).map_err(internal)?;
            json_text(C::status(&reply), room.fill(text)?)
        };
        let_others_catch_up(version).await;
        Ok(response)
    })
}

/// Lets the thread's other connections catch up. Over HTTP/1 each call has its own system calls, and under load it is a
/// quarter cheaper to read many, answer many and write many than to go back and forth: their code stays in the cache.
async fn let_others_catch_up(version: Version) {
    if version < Version::HTTP_2 {
        tokio::task::yield_now().await;
    }
}

fn answering(call: CallName, answer: impl Future<Output = Result<Response, Failure>> + Send + 'static) -> Answer {
    Box::pin(answer.unwrap_or_else(move |error| {
        let outcome = (call == CallName::Route && error.code == Code::InvalidRequest).then_some("invalid");
        Refusal { outcome, error }.into_response()
    }))
}

async fn open<C: Open + Form>(app: Arc<App>, request: Request) -> Result<Replies<C::Reply>, Failure> {
    let mut received = Received::read(&app, C::NAME, request).await?;
    let stream = Guard::new(&app, &received.who, C::NAME)?;
    let replies = received.parse::<C>()?.open(&app, &received.who).await?;
    Ok(stream.around(replies))
}

/// A failure after the stream has begun is its last event, of the type `error`.
pub(super) fn server_sent_events<C: Open<Reply: Serialize> + Form>(app: Arc<App>, request: Request) -> Answer {
    let event = |reply| match reply {
        Ok(reply) => C::event_id(&reply).into_iter().fold(Event::default(), Event::id).json_data(&reply),
        Err(failure) => Event::default().event("error").json_data(Refusal::from(failure)),
    };
    answering(C::NAME, async move {
        let events = open::<C>(app, request).await?.map(event);
        Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
    })
}

/// A failure part way breaks the connection, and the file's missing end marker makes `restore` refuse it.
pub(super) fn backup(app: Arc<App>, request: Request) -> Answer {
    answering(CallName::Backup, async {
        let chunks = open::<Backup>(app, request).await?.map_ok(|chunk| chunk.0);
        Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(chunks)).into_response())
    })
}

pub(super) fn public_keys(app: Arc<App>, _: Request) -> Answer {
    Box::pin(async move { json(200, &app.signer.public_keys()) })
}

pub(super) async fn no_such_call(request: Request) -> Response {
    let message = format!("there is no call at {}; /openapi.json lists them", quoted(request.uri().path()));
    match super::is_grpc(request.headers()) {
        true => tonic::Status::unimplemented(message).into_http(),
        false => Refusal::from(Failure::new(Code::NotFound, message)).into_response(),
    }
}

pub(super) async fn wrong_method() -> Response {
    json(
        405,
        &Refusal::from(Failure::new(Code::InvalidRequest, "this path does not take that method; see the Allow header")),
    )
}
