//! Starting and stopping.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use usher_registry::{CallerContext, Role, Token};
use usher_routing::Failure;
use usher_scheduler::Scheduler;
use usher_targets::Owner;

use crate::app::App;
use crate::error::internal;
use crate::transport::{self, Listener};
use crate::writer::{self, Term};
use crate::{Config, StartError, cluster, data_dir, diagnostics, secrets};

/// A server that has loaded its state and is listening.
pub struct Server {
    app: Arc<App>,
    listener: Listener,
    service: transport::Service,
    writer: std::thread::JoinHandle<()>,
}

impl Server {
    /// Needs a multi-threaded Tokio runtime.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        config.check()?;
        let tls = config.tls.as_ref().map(transport::tls_acceptor).transpose()?;
        let bind = async || {
            let socket = TcpListener::bind(config.listen).await;
            let listener = socket.and_then(|socket| Listener::new(socket, tls));
            listener.map_err(|cause| StartError::Listen { address: config.listen, cause })
        };
        if let Some(etcd) = &config.etcd {
            let listener = bind().await?;
            let (app, service, writer) = tokio::task::block_in_place(|| cluster::join(&config, etcd, listener.url()))?;
            return Ok(Self { app, listener, service, writer });
        }
        let store = Arc::new(tokio::task::block_in_place(|| data_dir::open_store(&config.data_dir))?);
        let listener = bind().await?;

        let (handle, commands) = writer::channel();
        let app = Arc::new(App::new(&config, store.clone(), handle)?);
        let (secret, is_fresh) = data_dir::admin_secret(&config)?;
        let term = tokio::task::block_in_place(|| {
            Term::begin(app.clone(), store, |scheduler| bootstrap(scheduler, &secret, is_fresh))
        })?;
        let writer = std::thread::Builder::new().name("usher-writer".into()).spawn(move || term.run(&commands));
        Ok(Self { service: transport::service(&app), app, listener, writer: writer.map_err(internal)? })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// What clients connect to.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Serves until `stop` resolves. Then it ends waits and streams, lets calls finish, and closes the store.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { app, listener, service, writer } = self;
        let stopping = async {
            // First, as a replica gives up the lead as soon as it is stopping.
            diagnostics::keep_up(&app, stop).await;
            app.stopping.send_replace(true);
        };
        tokio::join!(listener.serve(service, app.stopping.subscribe()), stopping);
        app.writer.stop();
        if !matches!(tokio::task::spawn_blocking(move || writer.join()).await, Ok(Ok(()))) {
            tracing::error!("the writer did not stop cleanly");
        }
    }
}

/// Gives a new store its signing key and admin token. A fresh secret is added to an old store too: deleting
/// `admin.token` and restarting is how whoever holds the data folder gets back in.
pub(crate) fn bootstrap(scheduler: &mut Scheduler, secret: &str, is_fresh: bool) -> Result<(), Failure> {
    const BY: &str = "the server";
    let is_new_store = scheduler.registry().keys().is_empty();
    if is_new_store {
        scheduler.rotate_key(secrets::new_name("key")?, secrets::random()?, BY)?;
    }
    if !is_new_store && !is_fresh {
        return Ok(());
    }
    let token = Token {
        id: secrets::new_name("token")?,
        name: "admin".parse().ok(),
        owner: Owner::system(),
        roles: vec![Role::Admin],
        enrollment: None,
        context: CallerContext::default(),
        created_at: scheduler.now(),
        expires_at: None,
    };
    scheduler.add_token(secrets::hash(secret), token.into(), BY)
}
