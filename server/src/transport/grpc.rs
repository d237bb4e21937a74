//! The gRPC skin.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, future, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use prost::Message;
use tonic::Status;
use tower::ServiceExt;
use usher_input::Invalid;
use usher_proto::{CallName, DESCRIPTORS, Wire, to_status};
use usher_routing::Failure;
use usher_targets::Owner;

use super::Answer;
use super::body::{read_body, read_messages};
use super::guard::Guard;
use crate::access::{authenticate, authorize};
use crate::app::App;
use crate::capacity::{Room, UNCOUNTED_BYTES};
use crate::error::internal;
use crate::handlers::{self, Handle, Open, Replies};
use crate::shares::Share;

fn refusal(failure: Failure) -> Response {
    to_status(&failure).into_http()
}

/// Reads the call. Its body is not touched until the token has passed.
async fn read<C: usher_proto::Call>(app: &App, owner: &Owner, body: Body) -> Result<(C, Option<Share>), Failure> {
    let (body, share) = read_body(app, owner, C::NAME, body).await?;
    // One message: a flag for compression, its length, and itself.
    let message = match body.split_first_chunk::<5>() {
        Some(([0, length @ ..], message)) if u32::from_be_bytes(*length) as usize == message.len() => message,
        _ => return Err(Invalid::new("this call takes exactly one request message, not compressed").into()),
    };
    Ok((C::decode(message)?, share))
}

fn response(body: Body) -> Response {
    ([(axum::http::header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE)], body).into_response()
}

fn respond_once(room: Room<'_>, reply: &impl Wire) -> Result<Response, Failure> {
    let message = reply.to_wire();
    let length = u32::try_from(message.encoded_len()).map_err(internal)?;
    let mut bytes = Vec::with_capacity(5 + length as usize);
    bytes.extend([0].into_iter().chain(length.to_be_bytes()));
    message.encode(&mut bytes).map_err(internal)?;
    let status = HeaderMap::from_iter([(Status::GRPC_STATUS, const { HeaderValue::from_static("0") })]);
    let frames = [Frame::data(room.fill(bytes)?), Frame::trailers(status)];
    Ok(response(Body::new(StreamBody::new(stream::iter(frames.map(Ok::<_, !>))))))
}

fn respond_with<M: Message + 'static>(replies: Replies<M>) -> Response {
    let encoder = tonic::codec::Codec::encoder(&mut tonic_prost::ProstCodec::<M, ()>::default());
    let messages = replies.map_err(|failure| to_status(&failure));
    response(Body::new(tonic::codec::EncodeBody::new_server(encoder, messages, None, Default::default(), None)))
}

fn answering(answer: impl Future<Output = Result<Response, Failure>> + Send + 'static) -> Answer {
    Box::pin(answer.unwrap_or_else(refusal))
}

pub(super) fn unary<C: Handle>(app: Arc<App>, request: Request) -> Answer {
    answering(async move {
        let who = authorize(&app, request.headers(), C::NAME)?;
        let (call, _share) = read::<C>(&app, &who.token.owner, request.into_body()).await?;
        respond_once(app.capacity.room_for_reply(&who.token.owner, &call)?, &call.handle(&app, &who).await?)
    })
}

pub(super) fn streaming<C: Open>(app: Arc<App>, request: Request) -> Answer {
    answering(async move {
        let who = authorize(&app, request.headers(), C::NAME)?;
        let stream = Guard::new(&app, &who, C::NAME)?;
        let replies = read::<C>(&app, &who.token.owner, request.into_body()).await?.0.open(&app, &who).await?;
        Ok(respond_with(stream.around(replies).map_ok(|reply| reply.to_wire()).boxed()))
    })
}

pub(super) fn pipeline(app: Arc<App>, request: Request) -> Answer {
    const CALL: CallName = CallName::DispatchStream;
    answering(async move {
        let who = authorize(&app, request.headers(), CALL)?;
        let (stream, incoming) =
            (Guard::new(&app, &who, CALL)?, read_messages(&app, &who.token.owner, CALL, request.into_body()));
        Ok(respond_with(stream.around(handlers::pipeline(app, who, incoming))))
    })
}

pub(super) fn work(app: Arc<App>, request: Request) -> Answer {
    const CALL: CallName = CallName::Work;
    answering(async move {
        let who = authorize(&app, request.headers(), CALL)?;
        let (stream, incoming) =
            (Guard::new(&app, &who, CALL)?, read_messages(&app, &who.token.owner, CALL, request.into_body()));
        let incoming = incoming.scan((), |(), message| future::ready(message.ok()));
        Ok(respond_with(stream.around(handlers::work(app, who, incoming).await?)))
    })
}

pub(super) fn public_keys(app: Arc<App>, request: Request) -> Answer {
    answering(async move {
        let anybody = Owner::system();
        let (call, _) = read::<usher_proto::calls::PublicKeys>(&app, &anybody, request.into_body()).await?;
        respond_once(app.capacity.room_for_reply(&anybody, &call)?, &app.signer.public_keys())
    })
}

/// Both versions of reflection, as clients differ. They need a token like any other call.
pub(super) fn reflection() -> Router<Arc<App>> {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    // Built for each call: reflection is rare, and an idle server should not hold the descriptors.
    let reflect = move |State(app): State<Arc<App>>, request: Request| async move {
        if let Err(failure) = authenticate(&app, request.headers()) {
            return refusal(failure);
        }
        let answer = match request.uri().path().contains(".v1alpha.") {
            true => builder().build_v1alpha().map(|service| {
                futures_util::FutureExt::boxed(service.max_decoding_message_size(UNCOUNTED_BYTES).oneshot(request))
            }),
            false => builder().build_v1().map(|service| {
                futures_util::FutureExt::boxed(service.max_decoding_message_size(UNCOUNTED_BYTES).oneshot(request))
            }),
        };
        match answer {
            Ok(answer) => answer.await.into_response(),
            Err(cause) => refusal(internal(cause)),
        }
    };
    let path = |version| format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
    ["v1", "v1alpha"]
        .into_iter()
        .fold(Router::new(), |router, version| router.route(&path(version), axum::routing::post(reflect)))
}
