//! The empty handler that `Route` is held against: the server's own stack and allocator, with nothing behind them.

use axum::Router;
use axum::body::Bytes;
use axum::extract::Request;
use axum::routing::post;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tower::{Service, service_fn};

use crate::Result;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    port: u16,
    #[arg(long)]
    threads: std::num::NonZeroUsize,
}

/// Takes any request, HTTP at `/` or gRPC at `/grpc`, and answers with no content. Runs until it is killed.
pub fn serve(args: &Args) -> Result<()> {
    let grpc = async |request: Request| {
        let nothing = service_fn(async |_: tonic::Request<()>| Ok(tonic::Response::new(())));
        tonic::server::Grpc::new(tonic_prost::ProstCodec::<(), ()>::default()).unary(nothing, request).await
    };
    let router = Router::new().route("/", post(async |_: Bytes| ())).route("/grpc", post(grpc));
    tokio::runtime::Builder::new_multi_thread().worker_threads(args.threads.get()).enable_all().build()?.block_on(
        async {
            let listener = tokio::net::TcpListener::bind(("127.0.0.1", args.port)).await?;
            println!("listening");
            loop {
                let ((stream, _), router) = (listener.accept().await?, router.clone());
                stream.set_nodelay(true)?;
                let service = hyper::service::service_fn(move |request| router.clone().call(request));
                tokio::spawn(async {
                    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
                });
            }
        },
    )
}
