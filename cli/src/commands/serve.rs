//! `usher serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use jiff::SignedDuration;
use usher_server::{Config, DecisionService, Etcd, Limits, Otlp, Server, Tls};

use crate::etcd::{EtcdArgs, ReplicaArgs};
use crate::process::{self, LogArgs};
use crate::remote::{self, DEFAULT_ADDRESS};
use crate::{Error, Exit, units};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to keep the data and admin.token [default: usher in the user's data folder]
    #[arg(long, env = "USHER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// One port for gRPC and HTTP. Off loopback it needs TLS
    #[arg(long, env = "USHER_LISTEN", value_name = "IP:PORT", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,
    /// The certificate chain, as PEM
    #[arg(long, env = "USHER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key, as PEM
    #[arg(long, env = "USHER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve plain text off loopback, because a proxy ends TLS
    #[arg(long, env = "USHER_BEHIND_TLS_PROXY", value_parser = clap::builder::BoolishValueParser::new())]
    behind_tls_proxy: bool,
    /// Take a new store's admin token from this file, in place of making one
    #[arg(long, env = "USHER_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
    /// Threads that answer calls [default: one for each core but one, which is left to the writer]
    #[arg(long, env = "USHER_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// How long a runner may be silent before it is offline
    #[arg(long, env = "USHER_LEASE", value_name = "DURATION", default_value = "15s", value_parser = units::duration)]
    lease: SignedDuration,
    /// How long finished invocations are kept [default: 7d; on etcd, 1d for each 2GiB of quota]
    #[arg(long, env = "USHER_RETENTION", value_name = "DURATION", value_parser = units::duration)]
    retention: Option<SignedDuration>,
    /// How long audit records and events are kept [default: 90d; on etcd, 7d for each 2GiB of quota]
    #[arg(long, env = "USHER_AUDIT_RETENTION", value_name = "DURATION", value_parser = units::duration)]
    audit_retention: Option<SignedDuration>,
    /// How long a route is remembered after its last call, for plans and the doctor
    #[arg(long, env = "USHER_ROUTE_RETENTION", value_name = "DURATION", default_value = "7d", value_parser = units::duration)]
    route_retention: SignedDuration,
    /// New work is refused once the store holds this much [default: 32GiB; on etcd, half of the quota]
    #[arg(long, env = "USHER_STORE_BUDGET", value_name = "SIZE", value_parser = units::bytes)]
    store_budget: Option<u64>,
    /// The same for one org, unless its Quota says otherwise [default: a quarter of the budget]
    #[arg(long, env = "USHER_ORG_SHARE", value_name = "SIZE", value_parser = units::bytes)]
    org_share: Option<u64>,
    /// The largest input, and the largest output
    #[arg(long, env = "USHER_MAX_PAYLOAD", value_name = "SIZE", default_value = "512KiB", value_parser = units::bytes)]
    max_payload: u64,
    /// Ask this service, such as OPA's /v1/data/PATH, about calls that bring no decision
    #[arg(long, env = "USHER_DECISION_URL", value_name = "URL", hide_env_values = true)]
    decision_url: Option<url::Url>,
    /// A call is denied if the decision service takes longer
    #[arg(long, env = "USHER_DECISION_TIMEOUT", value_name = "DURATION", default_value = "2s", value_parser = units::duration)]
    decision_timeout: SignedDuration,
    /// A file that holds a bearer token for the decision service
    #[arg(long, env = "USHER_DECISION_TOKEN_FILE", value_name = "FILE", requires = "decision_url")]
    decision_token_file: Option<PathBuf>,
    /// Export spans to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, env = "USHER_OTLP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    otlp_endpoint: Option<url::Url>,
    /// The share of calls with no traceparent that begin a trace
    #[arg(long, env = "USHER_OTLP_SAMPLE", value_name = "0..1", default_value_t = 1.0)]
    otlp_sample: f64,
    /// A file that holds a bearer token for the collector
    #[arg(long, env = "USHER_OTLP_TOKEN_FILE", value_name = "FILE", requires = "otlp_endpoint")]
    otlp_token_file: Option<PathBuf>,
    #[command(flatten)]
    etcd: EtcdArgs,
    #[command(flatten)]
    replicas: ReplicaArgs,
    #[command(flatten)]
    logs: LogArgs,
}

impl Args {
    fn config(self) -> Result<Config, Error> {
        let etcd = self.etcd.settings();
        let defaults = etcd.as_ref().map_or_else(Limits::default, Etcd::default_limits);
        let store_bytes = self.store_budget.unwrap_or(defaults.store_bytes);
        let service = |url| DecisionService {
            url,
            timeout: self.decision_timeout.unsigned_abs(),
            token_file: self.decision_token_file,
        };
        Ok(Config {
            tls: self.tls_cert.zip(self.tls_key).map(|(certificate, key)| Tls { certificate, key }),
            behind_tls_proxy: self.behind_tls_proxy,
            admin_token_file: self.admin_token_file,
            decision_service: self.decision_url.map(service),
            otlp: self.otlp_endpoint.map(|endpoint| Otlp {
                endpoint,
                sample: self.otlp_sample,
                token_file: self.otlp_token_file,
            }),
            route_retention: self.route_retention,
            limits: Limits {
                lease: self.lease,
                retention: self.retention.unwrap_or(defaults.retention),
                audit_retention: self.audit_retention.unwrap_or(defaults.audit_retention),
                payload_bytes: usize::try_from(self.max_payload).unwrap_or(usize::MAX),
                org_bytes: self.org_share.unwrap_or(store_bytes / 4),
                store_bytes,
                ..defaults
            },
            etcd,
            replicas: self.replicas.into(),
            ..Config::new(self.data_dir.map_or_else(remote::default_data_dir, Ok)?, self.listen)
        })
    }
}

/// The allocator gives freed memory back only as it is used, so an idle server would keep all that its last large
/// request took.
async fn give_back_memory() {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        mimalloc::collect(true);
    }
}

pub fn run(args: Args) -> Result<Exit, Error> {
    args.logs.start();
    // The writer has a thread of its own, and one more than there are cores only makes them all slower.
    let threads = args.threads.map_or(process::cores() - 1, usize::from);
    let config = args.config()?;
    process::allow_many_connections();
    process::runtime(threads)?.block_on(async {
        let (stop, data_dir) = (process::asked_to_stop()?, config.data_dir.clone());
        let server = Server::start(config).await?;
        tracing::info!(url = %server.url(), data = ?data_dir, "listening");
        tokio::spawn(give_back_memory());
        server.run(stop).await;
        tracing::info!("stopped");
        Ok(Exit::Success)
    })
}
