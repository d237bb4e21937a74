use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryFutureExt};
use tokio::time::Instant;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;
use usher_input::Invalid;
use usher_input::words::quoted;
use usher_proto::calls::Dispatch;
use usher_proto::{Call, CallName, Wire, from_status};
use usher_routing::{Code, Failure, InvocationId, Request};
use usher_scheduler::Summary;

const CONNECT_WITHIN: Duration = Duration::from_secs(3);
/// Pings find a server that has frozen or vanished, which no socket error would.
const PING: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A connection to one server, or to the replicas of one cluster. Clones share it.
#[derive(Clone)]
pub struct Client {
    servers: Arc<[(String, Channel)]>,
    current: Arc<AtomicUsize>,
    authorization: AsciiMetadataValue,
    patience: Duration,
}

/// A new invocation id. With one, a dispatch can be repeated without running twice.
pub fn new_id() -> Option<InvocationId> {
    uuid::Uuid::now_v7().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).parse().ok()
}

fn channel(url: &str, authority: Option<&[u8]>) -> Result<Channel, Invalid> {
    let unusable =
        |cause: &dyn std::fmt::Display| Invalid::field("url", format!("{} cannot be used: {cause}", quoted(url)));
    let mut endpoint = Endpoint::from_shared(url.to_owned()).map_err(|cause| unusable(&cause))?;
    match endpoint.uri().scheme_str() {
        Some("http") => {}
        Some("https") => {
            let tls = ClientTlsConfig::new();
            let tls = if let Some(pem) = authority {
                tls.ca_certificate(Certificate::from_pem(pem))
            } else {
                tls.with_native_roots()
            };
            endpoint = endpoint.tls_config(tls).map_err(|cause| unusable(&cause))?;
        }
        _ => return Err(unusable(&"start it with http:// or https://")),
    }
    Ok(endpoint.connect_timeout(CONNECT_WITHIN).http2_keep_alive_interval(PING).keep_alive_timeout(PING).connect_lazy())
}

impl Client {
    /// Connects when it is first used, and must be made inside a Tokio runtime. `authority` is the PEM of the
    /// certificate authority to trust in place of the system's.
    pub fn new(urls: &[impl AsRef<str>], token: &str, authority: Option<&[u8]>) -> Result<Self, Invalid> {
        let server = |url: &str| Ok((url.to_owned(), channel(url, authority)?));
        let servers: Arc<[_]> = urls.iter().map(|url| server(url.as_ref().trim())).collect::<Result<_, Invalid>>()?;
        if servers.is_empty() {
            return Err(Invalid::field("url", "give at least one server's address"));
        }
        let authorization = format!("Bearer {}", token.trim()).parse();
        let mut authorization: AsciiMetadataValue =
            authorization.map_err(|_| Invalid::field("token", "a token is one line of ASCII"))?;
        authorization.set_sensitive(true);
        Ok(Self { servers, current: Arc::default(), authorization, patience: Duration::from_secs(10) })
    }

    /// How long a call goes on trying while no server is available. By default 10 s, which outlasts a failover.
    /// Each address is tried once however short it is.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Makes a call that has one reply. It is tried again, on the next address, while the answer is `UNAVAILABLE`,
    /// if it is safe to repeat or no connection could be made.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Reply, Failure> {
        let attempt = |mut grpc: Grpc<Channel>| async move {
            ready(&mut grpc).await?;
            grpc.unary(self.request(call.to_wire()), path(C::NAME), ProstCodec::default()).await
        };
        reply(self.retrying(call.is_safe_to_repeat(), attempt).await?)
    }

    /// Makes a call that has a stream of replies. A stream that breaks ends with an error, and is not opened again.
    pub async fn stream<C: Call>(&self, call: &C) -> Result<BoxStream<'static, Result<C::Reply, Failure>>, Failure> {
        let attempt = |mut grpc: Grpc<Channel>| async move {
            ready(&mut grpc).await?;
            grpc.server_streaming(self.request(call.to_wire()), path(C::NAME), ProstCodec::default()).await
        };
        let messages = self.retrying(true, attempt).await?;
        Ok(messages.map(|message| reply(message.map_err(|status| from_status(&status))?)).boxed())
    }

    /// Opens a two-way stream, once. If that fails, the next try goes to the next address.
    pub async fn two_way<Out: prost::Message + 'static, In: prost::Message + Default + 'static>(
        &self,
        call: CallName,
        outgoing: impl Stream<Item = Out> + Send + 'static,
    ) -> Result<Streaming<In>, Failure> {
        self.once(|mut grpc| async move {
            ready(&mut grpc).await?;
            grpc.streaming(self.request(outgoing), path(call), ProstCodec::default()).await
        })
        .await
    }

    /// Dispatches a call and waits up to `wait_seconds` for its result. It makes up a missing id first, so that
    /// trying again cannot run the call twice.
    pub async fn dispatch(&self, mut request: Request, wait_seconds: u32) -> Result<Summary, Failure> {
        request.context.invocation_id = request.context.invocation_id.or_else(new_id);
        self.call(&Dispatch { request, wait_seconds }).await
    }

    /// Of several callers that fail together, one moves on.
    fn move_on_from(&self, index: usize) {
        let _ = self.current.compare_exchange(index, index.wrapping_add(1), Ordering::Relaxed, Ordering::Relaxed);
    }

    /// Sends the next call to the next address.
    pub(crate) fn move_on(&self) {
        self.move_on_from(self.current.load(Ordering::Relaxed));
    }

    fn request<M>(&self, message: M) -> tonic::Request<M> {
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert("authorization", self.authorization.clone());
        request
    }

    async fn once<T, F>(&self, attempt: impl FnOnce(Grpc<Channel>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let index = self.current.load(Ordering::Relaxed);
        let (url, channel) = &self.servers[index % self.servers.len()];
        let answer = attempt(Grpc::new(channel.clone()).max_decoding_message_size(usize::MAX)).await;
        answer.map(tonic::Response::into_inner).map_err(|status| {
            let mut failure = from_status(&status);
            if failure.code == Code::Unavailable {
                self.move_on_from(index);
                if status.details().is_empty() {
                    let advice = match failure.message.contains("certificate") {
                        true => "if a private authority signed it, name that with --ca-file",
                        false if url.starts_with("http:") && !is_connect_error(&status) => {
                            "is `usher serve` running there, and if it has TLS, should this be https?"
                        }
                        false => "is `usher serve` running there?",
                    };
                    failure.message = format!("no answer from {url}: {}; {advice}", failure.message);
                }
            }
            failure
        })
    }

    async fn retrying<T, F>(&self, may_repeat: bool, attempt: impl Fn(Grpc<Channel>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let (mut first_failure, mut tries) = (None, 0);
        loop {
            let mut was_sent = true;
            let note = |status: &Status| was_sent = !is_connect_error(status);
            match self.once(|grpc| attempt(grpc).inspect_err(note)).await {
                Err(failure) if (may_repeat || !was_sent) && failure.code == Code::Unavailable => {
                    tries += 1;
                    if tries % self.servers.len() > 0 {
                        continue;
                    }
                    if first_failure.get_or_insert_with(Instant::now).elapsed() >= self.patience {
                        return Err(failure);
                    }
                    let pause = LONGEST_PAUSE.min(Duration::from_millis(20 * tries as u64));
                    tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                }
                answer => return answer,
            }
        }
    }
}

fn is_connect_error(status: &Status) -> bool {
    std::iter::successors(status.source(), |&cause| cause.source()).any(|cause| cause.is::<tonic::ConnectError>())
}

async fn ready(grpc: &mut Grpc<Channel>) -> Result<(), Status> {
    grpc.ready().await.map_err(|cause| Status::from_error(cause.into()))
}

fn path(call: CallName) -> PathAndQuery {
    PathAndQuery::from_static(call.grpc_path())
}

fn reply<T: Wire>(message: T::Message) -> Result<T, Failure> {
    T::from_wire(message).map_err(|invalid| {
        Failure::new(
            Code::Internal,
            format!("the server's reply is not understood ({invalid}); is this client older than it?"),
        )
    })
}
