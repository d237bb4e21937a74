//! Remembering routes. A call is noted in a book that its thread has nearly to itself; now and then, and before every
//! reading, those books are emptied into the one that is stored.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use usher_diagnostics::{Bounds, ROUTES, Route, RouteBook, Sighting};
use usher_routing::Failure;
use usher_scheduler::{Archive, StorageError};
use usher_targets::Owner;

use super::handover::Courier;
use crate::app::App;
use crate::error::internal;
use crate::writer::{Cost, Pass};

const KEPT: Bounds = Bounds { each_org: 16 << 20, in_all: 128 << 20 };
const NOTED: Bounds = Bounds { each_org: 8 << 20, in_all: 16 << 20 };
const STRIPES: usize = 8;
/// Few enough to share a commit with other commands, on etcd too.
const STORED_AT_ONCE: usize = 64;

/// On cache lines of its own.
#[repr(align(128))]
struct Stripe(Mutex<RouteBook>);

pub(crate) struct RouteMemory {
    stripes: [Stripe; STRIPES],
    /// Read from the store when it is first needed.
    kept: Mutex<Option<RouteBook>>,
    turn: Arc<tokio::sync::Mutex<()>>,
    retention: SignedDuration,
    /// For a replica of a cluster.
    pub(crate) courier: OnceLock<Courier>,
}

fn load(archive: &dyn Archive) -> Result<RouteBook, StorageError> {
    let mut book = RouteBook::new(KEPT);
    archive.for_each(ROUTES, |key, json| {
        match serde_json::from_slice(json) {
            Ok(route) => book.insert(route, true),
            Err(_) => book.return_writes([key.to_owned()]),
        }
        Ok(())
    })?;
    Ok(book)
}

impl RouteMemory {
    pub(crate) fn new(retention: SignedDuration) -> Self {
        let stripes = std::array::from_fn(|_| Stripe(Mutex::new(RouteBook::new(NOTED))));
        Self { stripes, kept: Mutex::default(), turn: Arc::default(), retention, courier: OnceLock::new() }
    }

    pub(crate) fn note(&self, sighting: &Sighting<'_>) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % STRIPES);
        self.stripes[STRIPE.with(|stripe| *stripe)].0.lock().note(sighting);
    }

    /// Forgets the kept book, as another leader may have changed what is stored.
    #[cfg(feature = "etcd")]
    pub(crate) fn reload(&self) {
        *self.kept.lock() = None;
    }

    /// Everything noted so far, for a follower to hand over.
    pub(super) fn give_up(&self) -> Vec<Route> {
        let mut all = RouteBook::new(NOTED);
        self.take_noted().for_each(|noted| all.absorb(noted));
        all.trim(Timestamp::MIN);
        all.routes(None).cloned().collect()
    }

    pub(super) fn take_back(&self, routes: impl Iterator<Item = Route>) {
        routes.for_each(|route| self.stripes[0].0.lock().insert(route, false));
    }

    fn is_untouched(&self) -> bool {
        let is_empty = |stripe: &Stripe| stripe.0.lock().routes(None).next().is_none();
        self.kept.try_lock().is_some_and(|kept| kept.is_none()) && self.stripes.iter().all(is_empty)
    }

    fn take_noted(&self) -> impl Iterator<Item = RouteBook> {
        self.stripes.iter().map(|stripe| std::mem::replace(&mut *stripe.0.lock(), RouteBook::new(NOTED)))
    }
}

/// Lends `read` the kept book with every call so far, off the async threads.
pub(super) async fn with_book<T: Send + 'static>(
    app: &Arc<App>,
    read: impl FnOnce(&mut RouteBook) -> T + Send + 'static,
) -> Result<T, Failure> {
    // Callers wait here and not on a thread each, even those that hang up and try again.
    let (app, turn) = (app.clone(), app.routes.turn.clone().lock_owned().await);
    let read = move || {
        let _turn = turn;
        let (memory, mut kept) = (&app.routes, app.routes.kept.lock());
        let book = match &mut *kept {
            Some(book) => book,
            none => none.insert(load(app.archive.as_ref())?),
        };
        memory.take_noted().for_each(|noted| book.absorb(noted));
        book.trim(Timestamp::now().checked_sub(memory.retention).unwrap_or(Timestamp::MIN));
        Ok(read(book))
    };
    tokio::task::spawn_blocking(read).await.map_err(internal)?
}

/// The routes of an org, or of everybody.
pub(crate) async fn remembered(app: &Arc<App>, owner: Option<Owner>) -> Result<Vec<Route>, Failure> {
    with_book(app, move |book| book.routes(owner.as_ref()).cloned().collect()).await
}

pub(super) async fn save(app: &Arc<App>, with_counts: bool) -> Result<(), Failure> {
    if app.routes.is_untouched() {
        return Ok(());
    }
    let writes = with_book(app, move |book| book.take_writes(with_counts)).await?;
    for (done, piece) in writes.chunks(STORED_AT_ONCE).enumerate() {
        let (piece, cost) = (piece.to_vec(), Cost { invocations: piece.len() / 2, ..Cost::default() });
        let stored = app.writer.run(Pass::Urgent(Owner::system()), cost, |core| {
            core.scheduler.keep(piece);
            Ok(())
        });
        if let Err(failure) = stored.await {
            let left: Vec<_> = writes.iter().skip(done * STORED_AT_ONCE).map(|(key, _)| key.clone()).collect();
            return with_book(app, |book| book.return_writes(left)).await.and(Err(failure));
        }
    }
    Ok(())
}
