//! The settings of a cluster. They exist in every build, so that one without etcd can say what is missing.

use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use crate::{Config, Limits, StartError, Tls};

/// A finished invocation is one record of up to 1,500,000 bytes: an input, an output, and 128 KiB of other payloads.
const LARGEST_PAYLOAD: usize = 640 << 10;
/// etcd's default quota, which by default holds a day of invocations and a week of events.
const USUAL_QUOTA: f64 = (2u64 << 30) as f64;

/// Where etcd is, and how to use it.
#[derive(Debug, Clone)]
pub struct Etcd {
    pub endpoints: Vec<String>,
    pub prefix: String,
    pub ca: Option<PathBuf>,
    pub identity: Option<Tls>,
    /// A name, and the file that holds its password.
    pub user: Option<(String, PathBuf)>,
    /// etcd's `--quota-backend-bytes`.
    pub quota: u64,
    pub leader_lease: Duration,
    /// Whether the leader compacts etcd's history, and defragments a member that is full.
    pub compacts: bool,
}

/// How replicas reach each other.
#[derive(Debug, Clone, Default)]
pub struct Replicas {
    pub advertise_url: Option<url::Url>,
    /// Trusted instead of the system's authorities.
    pub ca: Option<PathBuf>,
    /// Expected in the leader's certificate instead of the host that it advertises.
    pub tls_name: Option<String>,
}

impl Etcd {
    /// Half of the quota is for records. The rest is for etcd's history and pages, and for accepted work to finish in.
    pub fn default_limits(&self) -> Limits {
        let (usual, store_bytes) = (Limits::default(), self.quota / 2);
        let scaled = |hours: f64, most: SignedDuration| {
            SignedDuration::from_hours(((hours * self.quota as f64 / USUAL_QUOTA) as i64).clamp(1, most.as_hours()))
        };
        Limits {
            retention: scaled(24.0, usual.retention),
            audit_retention: scaled(7.0 * 24.0, usual.audit_retention),
            store_bytes,
            org_bytes: store_bytes / 4,
            // Unfinished work is written again as it starts and as it ends.
            unfinished_bytes: usual.unfinished_bytes.min(self.quota / 16),
            ..usual
        }
    }

    pub(crate) fn check(&self, config: &Config) -> Result<(), StartError> {
        let refuse = |advice: &str| Err(StartError::Setting(advice.into()));
        if config.limits.payload_bytes > LARGEST_PAYLOAD {
            return refuse(
                "with --etcd, --max-payload is at most 640KiB: an input and its output share one etcd request",
            );
        }
        if self.quota < 8 << 20 {
            return refuse("--etcd-quota is at least 8MiB; give the value of etcd's --quota-backend-bytes");
        }
        if config.limits.store_bytes > self.quota {
            return refuse("--store-budget is larger than --etcd-quota; leave it out, and it is half of the quota");
        }
        match &config.replicas.advertise_url {
            None if config.listen.ip().is_unspecified() => refuse(
                "--listen names no one address, so give --advertise-url: where the other replicas reach this one",
            ),
            Some(url) if !matches!(url.scheme(), "http" | "https") || url.path() != "/" => {
                refuse("--advertise-url is a scheme, a host and a port, such as https://usher-1.example:7420")
            }
            Some(url) if url.scheme() == "http" && config.tls.is_some() => {
                refuse("this replica serves TLS, so --advertise-url starts with https://")
            }
            _ => Ok(()),
        }
    }
}

/// Stands in for the cluster in a build without it.
#[cfg(not(feature = "etcd"))]
pub(crate) mod absent {
    use std::sync::Arc;
    use std::thread::JoinHandle;

    use super::{Config, Etcd, StartError};

    fn missing<T>() -> Result<T, StartError> {
        let advice = "this build of usher has no etcd support; install protoc and build it with \
                      `cargo install --locked --path cli --features etcd`";
        Err(StartError::Setting(advice.into()))
    }

    pub(crate) fn join(
        _: &Config,
        _: &Etcd,
        _: String,
    ) -> Result<(Arc<crate::app::App>, crate::transport::Service, JoinHandle<()>), StartError> {
        missing()
    }

    pub(crate) fn seize(_: &Etcd) -> Result<usher_store::Embedded, StartError> {
        missing()
    }
}
