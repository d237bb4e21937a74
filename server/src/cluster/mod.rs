//! One of several replicas on etcd.
//!
//! A replica has one [`App`] for its whole life. `office` runs the writer for as long as it is elected, `copy` feeds the
//! published registry the rest of the time, and `gate` decides for each request whether to answer, forward or refuse.

mod copy;
mod forward;
mod gate;
mod office;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use usher_routing::Failure;
use usher_store::etcd::{Cluster, FRESH_FOR, Leader};
use usher_store::{Store, StoreError};

use crate::app::App;
use crate::error::{internal, unavailable};
use crate::{Config, Etcd, StartError, data_dir, transport, writer};

/// How soon readiness shows that the copy has gone stale. Requests check for themselves.
const READINESS_INTERVAL: Duration = Duration::from_millis(100);

struct Replica {
    app: Arc<App>,
    cluster: Cluster,
    /// Where the other replicas reach this one.
    url: String,
    /// Present from when a term has loaded until it ends.
    office: RwLock<Option<Arc<Leader>>>,
    publisher: Mutex<copy::Publisher>,
    /// The published registry holds every commit that was acknowledged before this.
    fresh_at: RwLock<Option<Instant>>,
}

impl Replica {
    /// `None` unless this replica is in office, and then whether it can still show that it leads.
    fn lead(&self) -> Option<Result<(), Failure>> {
        self.office.read().as_ref().map(|leader| leader.check_current().map_err(unavailable))
    }

    fn check_fresh(&self) -> Result<(), Failure> {
        self.lead().unwrap_or_else(|| match *self.fresh_at.read() {
            Some(at) if at.elapsed() < FRESH_FOR => Ok(()),
            _ => Err(unavailable(format!(
                "this replica has not confirmed its copy with etcd in the last {FRESH_FOR:?}; try another replica"
            ))),
        })
    }

    fn is_stopping(&self) -> bool {
        *self.app.stopping.borrow()
    }

    fn note_freshness(&self) {
        let stale = self.check_fresh().err();
        self.app.stale.send_if_modified(|was| std::mem::replace(was, stale.clone()) != stale);
    }
}

fn connect(etcd: &Etcd) -> Result<Cluster, StartError> {
    let password = |(name, file): &(String, std::path::PathBuf)| Ok((name.clone(), data_dir::read_secret(file)?));
    let defaults = usher_store::etcd::Config::new(etcd.endpoints.clone());
    Ok(Cluster::connect(usher_store::etcd::Config {
        prefix: etcd.prefix.clone(),
        tls: usher_store::etcd::Tls {
            ca: etcd.ca.clone(),
            identity: etcd.identity.clone().map(|tls| (tls.certificate, tls.key)),
        },
        user: etcd.user.as_ref().map(password).transpose().map_err(|error: StartError| error)?,
        quota: etcd.quota,
        lease: etcd.leader_lease,
        history: defaults.history.filter(|_| etcd.compacts),
        ..defaults
    })?)
}

/// Joins the cluster, and blocks until this replica leads or has a fresh copy. The thread ends once the app is
/// stopping and the lead has been given up.
pub(crate) fn join(
    config: &Config,
    etcd: &Etcd,
    url: String,
) -> Result<(Arc<App>, transport::Service, JoinHandle<()>), StartError> {
    if config.admin_token_file.is_some() {
        data_dir::admin_secret(config)?;
    }
    let url = config.replicas.advertise_url.as_ref().map_or(url, |url| url.origin().ascii_serialization());
    let cluster = connect(etcd)?;
    let forwarder = Arc::new(forward::Forwarder::new(config, url.clone(), cluster.leader_url())?);
    let app = Arc::new(App::new(config, Arc::new(cluster.clone()), writer::channel().0)?);
    app.leading.send_replace(false);
    let (courier, stopping) = (forwarder.clone(), app.stopping.subscribe());
    app.routes.courier.get_or_init(|| {
        Box::new(move |request| {
            let (courier, stopping) = (courier.clone(), stopping.clone());
            Box::pin(async move { courier.forward(request, stopping).await })
        })
    });
    let replica = Arc::new(Replica {
        app: app.clone(),
        cluster,
        url,
        office: RwLock::default(),
        publisher: Mutex::default(),
        fresh_at: RwLock::default(),
    });

    let mut feed = copy::Feed::open(replica.clone())?;
    while replica.fresh_at.read().is_none() {
        feed.advance()?;
    }
    let office = office::Office::new(replica.clone(), config.clone());
    // A lone replica then serves from its first request, and settings that rule out leading stop the start.
    let first_term = match office.stand(Duration::ZERO) {
        Err(StartError::Store(StoreError::Unavailable(_) | StoreError::Full(_) | StoreError::NotLeader)) => None,
        stood => stood?,
    };
    replica.note_freshness();

    let thread = |name: &str| std::thread::Builder::new().name(name.into());
    thread("usher-copy").spawn(move || feed.run()).map_err(internal)?;
    let election = thread("usher-election").spawn(move || office.run(first_term)).map_err(internal)?;
    tokio::spawn({
        let replica = replica.clone();
        async move {
            loop {
                tokio::time::sleep(READINESS_INTERVAL).await;
                replica.note_freshness();
            }
        }
    });
    Ok((app.clone(), gate::around(transport::service(&app), replica, forwarder), election))
}

/// The store for a restore, which holds the lead so that no replica starts on half of the data.
pub(crate) fn seize(etcd: &Etcd) -> Result<impl Store + use<>, StartError> {
    connect(etcd)?.campaign("", Duration::ZERO)?.ok_or(StartError::Store(StoreError::NotEmpty))
}

/// Logs a lasting fault once, and not at every try.
#[derive(Default)]
struct Complaints(Option<String>);

impl Complaints {
    fn note<T>(&mut self, doing: &str, outcome: Result<T, StartError>) -> Option<T> {
        const PAUSE: Duration = Duration::from_millis(200);
        let cause = outcome.as_ref().err().map(ToString::to_string);
        if let Some(cause) = &cause {
            if self.0.as_ref() != Some(cause) {
                tracing::warn!(cause, "could not {doing}; trying again");
            }
            std::thread::sleep(PAUSE);
        }
        self.0 = cause;
        outcome.ok()
    }
}
