//! A reverse proxy to the leader, over HTTP/2 whatever the client speaks. Bodies stream both ways, and the caller's own
//! token goes along, so the leader need not trust a follower.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Version, header};
use axum::response::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use tokio::sync::watch;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use usher_proto::to_status;
use usher_routing::Failure;

use crate::error::unavailable;
use crate::transport::is_grpc;
use crate::{Config, StartError};

/// Marks a request as forwarded, so that it never is again, and holds the host that the client asked for.
const FORWARDED: HeaderName = HeaderName::from_static("usher-forwarded-host");
/// Half of what a server allows, so that no call ever waits behind runners' streams.
const CALLS_A_CONNECTION: usize = 512;
/// The connection's window covers every stream's, so a client that does not read holds up nobody else.
const STREAM_WINDOW: u32 = 512 << 10;
const CONNECT_WITHIN: Duration = Duration::from_secs(2);
const PING: Duration = Duration::from_secs(5);
/// For answers that are already on their way when the lead moves or this replica stops.
const LAST_ANSWERS: Duration = Duration::from_millis(100);

pub(super) struct Forwarder {
    own_url: String,
    leader_url: watch::Receiver<Option<String>>,
    tls: ClientTlsConfig,
    needs_tls: bool,
    /// Connections to one leader. Each call holds a reference to the one that it uses.
    pool: Mutex<(String, Vec<Arc<Channel>>)>,
}

/// Lets the console compare a form's origin with the address that the browser used.
pub(super) fn restore_host(request: &mut Request) {
    if let Some(host) = request.headers().get(FORWARDED).filter(|host| !host.is_empty()).cloned() {
        request.headers_mut().insert(header::HOST, host);
        *request.uri_mut() = path_only(request);
    }
}

fn path_only(request: &Request) -> axum::http::Uri {
    request.uri().path_and_query().cloned().map_or_default(Into::into)
}

impl Forwarder {
    pub(super) fn new(
        config: &Config,
        own_url: String,
        leader_url: watch::Receiver<Option<String>>,
    ) -> Result<Self, StartError> {
        let tls = match &config.replicas.ca {
            Some(file) => {
                let pem = std::fs::read(file).map_err(StartError::file(file))?;
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let tls = config.replicas.tls_name.iter().fold(tls, ClientTlsConfig::domain_name);
        Ok(Self { own_url, leader_url, tls, needs_tls: config.tls.is_some(), pool: Mutex::default() })
    }

    fn connection(&self, url: &str) -> Result<Arc<Channel>, Failure> {
        let (known, connections) = &mut *self.pool.lock();
        if known != url {
            (*known, *connections) = (url.to_owned(), Vec::new());
        }
        if let Some(roomy) = connections.iter().find(|channel| Arc::strong_count(channel) <= CALLS_A_CONNECTION) {
            return Ok(roomy.clone());
        }
        let mut endpoint = Endpoint::from_shared(url.to_owned()).map_err(unreachable)?;
        if url.starts_with("https://") {
            endpoint = endpoint.tls_config(self.tls.clone()).map_err(unreachable)?;
        } else if self.needs_tls {
            return Err(unavailable("the leader has no TLS, so this replica sends it no tokens; give it --tls-cert"));
        }
        let endpoint = endpoint
            .connect_timeout(CONNECT_WITHIN)
            .http2_keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * CALLS_A_CONNECTION as u32);
        let channel = Arc::new(endpoint.connect_lazy());
        connections.push(channel.clone());
        Ok(channel)
    }

    pub(super) async fn forward(
        &self,
        mut request: Request,
        mut stopping: watch::Receiver<bool>,
    ) -> Result<Response, Failure> {
        let mut leader_url = self.leader_url.clone();
        // A restore holds the lead with no URL. This replica's own is there while it loads, or after it crashed.
        let url = leader_url.borrow_and_update().clone().filter(|url| !url.is_empty() && *url != self.own_url);
        let url = url.filter(|_| !request.headers().contains_key(FORWARDED));
        let channel =
            self.connection(&url.ok_or_else(|| unavailable("the cluster has no leader now; try again shortly"))?)?;
        // A frozen leader closes no connection, so its calls end when the lead moves.
        let mut interruption = Box::pin(async move {
            let why = tokio::select! {
                _ = leader_url.changed() => "the leader has changed; try again",
                _ = stopping.wait_for(|stopping| *stopping) => "the server is stopping; try again shortly",
            };
            tokio::time::sleep(LAST_ANSWERS).await;
            unavailable(why)
        });

        let over_grpc = is_grpc(request.headers());
        prepare(&mut request);
        let response = tokio::select! {
            response = Channel::clone(&channel).oneshot(request.map(tonic::body::Body::new)) => response.map_err(unreachable)?,
            failure = &mut interruption => return Err(failure),
        };
        let (head, mut body) = response.into_parts();
        // A gRPC refusal is headers alone, which must end the stream themselves.
        if hyper::body::Body::is_end_stream(&body) {
            return Ok(Response::from_parts(head, Body::empty()));
        }
        let frames = async_stream::stream! {
            let _in_use = channel;
            let failure = loop {
                let frame = tokio::select! {
                    frame = body.frame() => frame.transpose().map_err(unreachable),
                    failure = &mut interruption => Err(failure),
                };
                match frame {
                    Ok(Some(frame)) => yield Ok(frame),
                    Ok(None) => return,
                    Err(failure) => break failure,
                }
            };
            // Over HTTP only a broken connection says that a body is not whole.
            let mut trailers = HeaderMap::new();
            let has_status = over_grpc && to_status(&failure).add_header(&mut trailers).is_ok();
            yield if has_status { Ok(Frame::trailers(trailers)) } else { Err(failure) };
        };
        Ok(Response::from_parts(head, Body::new(StreamBody::new(frames))))
    }
}

/// Leaves out what concerns only the client's own connection.
fn prepare(request: &mut Request) {
    let authority = request.uri().authority().and_then(|authority| authority.as_str().parse().ok());
    (*request.uri_mut(), *request.version_mut()) = (path_only(request), Version::HTTP_2);
    let headers = request.headers_mut();
    let host = headers.remove(header::HOST).or(authority).unwrap_or(HeaderValue::from_static(""));
    for name in
        ["connection", "expect", "http2-settings", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"]
    {
        headers.remove(name);
    }
    headers.insert(header::TE, HeaderValue::from_static("trailers"));
    headers.insert(FORWARDED, host);
}

fn unreachable(error: impl std::error::Error) -> Failure {
    let root = std::iter::successors(error.source(), |cause| cause.source()).last();
    let cause = root.map_or_else(|| error.to_string(), ToString::to_string);
    unavailable(format!("the leader cannot be reached from this replica: {cause}; try again shortly"))
}
