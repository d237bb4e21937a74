//! What handlers share.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;
use usher_registry::{Edit, Registry};
use usher_routing::Failure;
use usher_scheduler::{Archive, Limits};
use usher_targets::{Owner, Refused, RunnerId};

use crate::access::Principal;
use crate::capacity::Capacity;
use crate::decision_service::Decider;
use crate::diagnostics::{Exporter, Meters, Mirror, RouteMemory};
use crate::error::{internal, unavailable};
use crate::refusals::RefusalLog;
use crate::signing::Signer;
use crate::writer::{StoreArchive, Writer};
use crate::{Config, StartError};

pub(crate) struct App {
    /// Holds only what is on disk. Its lock is never held across a disk write.
    published: RwLock<Registry>,
    /// The sequence number of the last committed event.
    pub(crate) journal: watch::Sender<u64>,
    tokens_changed: watch::Sender<()>,
    pub(crate) stopping: watch::Sender<bool>,
    /// Why writes are stopped, if they are.
    pub(crate) outage: watch::Sender<Option<Failure>>,
    /// Whether this replica is the one that writes. A lone server always is.
    pub(crate) leading: watch::Sender<bool>,
    /// Why the published registry cannot be trusted, if it cannot.
    pub(crate) stale: watch::Sender<Option<Failure>>,
    pub(crate) writer: Writer,
    /// Committed records.
    pub(crate) archive: Arc<StoreArchive>,
    pub(crate) signer: Signer,
    pub(crate) secure: crate::console::Secure,
    pub(crate) decider: Option<Decider>,
    pub(crate) refusals: RefusalLog,
    pub(crate) mirror: Mirror,
    pub(crate) routes: RouteMemory,
    pub(crate) meters: Meters,
    pub(crate) exporter: Option<Exporter>,
    pub(crate) capacity: Capacity,
    pub(crate) limits: Limits,
}

impl App {
    pub(crate) fn new(config: &Config, store: Arc<dyn usher_store::Read>, writer: Writer) -> Result<Self, StartError> {
        Ok(Self {
            published: RwLock::default(),
            journal: watch::Sender::default(),
            tokens_changed: watch::Sender::default(),
            stopping: watch::Sender::default(),
            outage: watch::Sender::default(),
            leading: watch::Sender::new(true),
            stale: watch::Sender::default(),
            writer,
            archive: StoreArchive::new(store).into(),
            signer: Signer::default(),
            secure: crate::console::Secure::of(config),
            decider: config.decision_service.as_ref().map(Decider::new).transpose()?,
            refusals: RefusalLog::default(),
            mirror: Mirror::default(),
            routes: RouteMemory::new(config.route_retention),
            meters: Meters::new().map_err(internal)?,
            exporter: config.otlp.as_ref().map(Exporter::new).transpose()?,
            capacity: Capacity::new(),
            limits: config.limits.clone(),
        })
    }

    /// Hold it briefly, and never across an `await`.
    pub(crate) fn registry(&self) -> RwLockReadGuard<'_, Registry> {
        self.published.read()
    }

    /// Replaces the published registry after a load.
    pub(crate) fn publish_all(&self, registry: Registry) {
        self.signer.load(&registry);
        let mut published = self.published.write();
        let old = std::mem::replace(&mut *published, registry);
        self.mirror.lose_track();
        drop((published, old));
        self.tokens_changed.send_replace(());
    }

    /// Brings the published registry up to a commit.
    pub(crate) fn publish(&self, edits: &[Vec<Edit>], loads: &[(RunnerId, u32)]) -> Result<(), Refused> {
        if edits.is_empty() && loads.is_empty() {
            return Ok(());
        }
        let mut registry = self.published.write();
        edits.iter().try_for_each(|edits| registry.apply(edits))?;
        loads.iter().for_each(|(runner, busy)| registry.set_busy(runner, *busy));
        self.mirror.follow(edits, loads);
        if edits.iter().flatten().any(|edit| matches!(edit, Edit::Key(..))) {
            self.signer.load(&registry);
        }
        if edits.iter().flatten().any(|edit| matches!(edit, Edit::Token(_, None))) {
            self.tokens_changed.send_replace(());
        }
        Ok(())
    }

    /// Resolves when a wait or stream must end: its token has stopped working, the server is stopping, or it has lost the lead.
    pub(crate) async fn interruption(&self, who: &Principal) -> Failure {
        let (mut tokens, mut stopping) = (self.tokens_changed.subscribe(), self.stopping.subscribe());
        let mut leading = self.leading.subscribe();
        loop {
            if let Err(refusal) = who.check_still_valid(self) {
                return refusal;
            }
            let expiry = async {
                match who.token.expires_at {
                    Some(end) => tokio::time::sleep(end.duration_since(Timestamp::now()).unsigned_abs()).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = stopping.wait_for(|stopping| *stopping) => return unavailable("the server is stopping; try again shortly"),
                _ = leading.wait_for(|leading| !leading) => return unavailable("this replica has lost the lead; try again"),
                _ = tokens.changed() => {}
                () = expiry => {}
            }
        }
    }

    /// Reads committed records, off the async threads and without troubling the writer.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        reader: &Owner,
        read: impl FnOnce(&dyn Archive) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let archive = self.archive.clone();
        self.capacity.reads.run_blocking(reader, move || read(archive.as_ref())).await?
    }
}
