//! Connections: TLS, HTTP/1.1 and HTTP/2, and an end to those that are slow or idle.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::http::Version;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::Service;
use super::gather::Gatherer;
use crate::{StartError, Tls};

const CONNECTIONS: u32 = 20_000;
const STREAMS: u32 = 1024;
/// A follower fills its connections half. Their windows cover all those streams', so a stalled one holds up no other.
const STREAM_WINDOW: u32 = 512 << 10;
/// For the TLS handshake, and then for the head of the first request.
const FIRST_REQUEST_WITHIN: Duration = Duration::from_secs(10);
/// A connection that starts no request for this long is asked to close. Its open streams go on.
const IDLE: Duration = Duration::from_secs(60);
const PING: Duration = Duration::from_secs(20);
/// How long calls in progress get when the server stops.
const GRACE: Duration = Duration::from_secs(3);

pub(crate) fn tls_acceptor(tls: &Tls) -> Result<TlsAcceptor, StartError> {
    let chain = CertificateDer::pem_file_iter(&tls.certificate)
        .and_then(Iterator::collect)
        .map_err(StartError::file(&tls.certificate))?;
    let key = PrivateKeyDer::from_pem_file(&tls.key).map_err(StartError::file(&tls.key))?;
    let builder = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(StartError::file(&tls.certificate))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    pub(crate) address: SocketAddr,
}

impl Listener {
    pub(crate) fn new(socket: TcpListener, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Returns once `stopping` is set and the connections have closed, or have had their time to.
    pub(crate) async fn serve(self, service: Service, mut stopping: watch::Receiver<bool>) {
        let places = Arc::new(Semaphore::new(CONNECTIONS as usize));
        loop {
            let accept = async { (places.clone().acquire_owned().await, self.socket.accept().await) };
            let (place, accepted) = tokio::select! {
                accepted = accept => accepted,
                _ = stopping.wait_for(|stopping| *stopping) => break,
            };
            let stream = match accepted.and_then(|(stream, _)| tune(&stream).map(|()| stream)) {
                Ok(stream) => stream,
                Err(cause) => {
                    tracing::warn!(%cause, "a connection could not be accepted; the limit on open files may be too low");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (tls, service, stopping) = (self.tls.clone(), service.clone(), stopping.clone());
            tokio::spawn(async move {
                let _place = place;
                match tls {
                    None => converse(stream, service, stopping).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(FIRST_REQUEST_WITHIN, Box::pin(tls.accept(stream))).await {
                            Box::pin(converse(stream, service, stopping)).await;
                        }
                    }
                }
            });
        }
        drop(self.socket);
        drop(timeout(GRACE, places.acquire_many(CONNECTIONS)).await);
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    // A client that takes no bytes for this long is cut off, which frees the reply that waits for it.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_user_timeout(Some(IDLE))?;
    stream.set_nodelay(true)
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    service: Service,
    mut stopping: watch::Receiver<bool>,
) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(None);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING)
        .keep_alive_timeout(PING)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * STREAMS / 2)
        .max_concurrent_streams(STREAMS);
    let (asked, gatherer) = (Arc::new(AtomicBool::new(false)), Arc::new(Gatherer::default()));
    // With more, another thread takes the streams while the connection writes.
    let is_one_thread = tokio::runtime::Handle::current().metrics().num_workers() == 1;
    let service = hyper::service::service_fn({
        let (asked, gatherer) = (asked.clone(), gatherer.clone());
        move |request: hyper::Request<_>| {
            asked.store(true, Ordering::Relaxed);
            let gatherer = (is_one_thread && request.version() == Version::HTTP_2).then(|| gatherer.clone());
            service(request.map(Body::new)).map(move |response| {
                gatherer.inspect(|gatherer| gatherer.note_reply());
                Ok::<_, !>(response)
            })
        }
    });
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let idle = async {
        sleep(FIRST_REQUEST_WITHIN).await;
        let was_used = asked.load(Ordering::Relaxed);
        while asked.swap(false, Ordering::Relaxed) {
            sleep(IDLE).await;
        }
        was_used
    };
    // In a set, which polls it only when it is woken itself and not with every request.
    let mut ending = FuturesUnordered::from_iter([async {
        tokio::select! {
            was_used = idle => was_used,
            _ = stopping.wait_for(|stopping| *stopping) => true,
        }
    }]);
    let may_have_calls = tokio::select! {
        biased;
        _ = gatherer.run(connection.as_mut()) => false,
        Some(may_have_calls) = ending.next() => may_have_calls,
    };
    if may_have_calls {
        connection.as_mut().graceful_shutdown();
        drop(connection.await);
    }
}
