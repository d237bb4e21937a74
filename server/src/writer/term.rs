//! The writer's loop: take the commands whose turn it is, run them, and seal what they leave into a commit.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError, channel};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use usher_routing::Failure;
use usher_scheduler::Scheduler;
use usher_store::{Space, Store};

use super::archive::Settled;
use super::commit::{Commit, store_failure, write};
use super::waiting::Waiting;
use super::{Command, Core, Job, Message, Reply, StoreArchive};
use crate::app::App;
use crate::error::{internal, unavailable};

/// An invocation's record moves and is counted, so one takes about this many writes.
const WRITES_PER_INVOCATION: usize = 2;
/// The journal, the counters and the shelves.
const WRITES_PER_COMMIT: usize = 8;
const LONGEST_TICK: Duration = Duration::from_millis(100);
const RECOVERY_PAUSE: Duration = Duration::from_secs(1);

/// The time for which this process writes to one store.
pub(crate) struct Term {
    app: Arc<App>,
    store: Arc<dyn Store>,
    archive: Arc<StoreArchive>,
    /// After a failed commit memory may be ahead of the disk, so there is no state until it has been loaded again.
    core: Result<Core, Failure>,
    next_tick: Instant,
    _fuse: Fuse,
}

/// Ends the process if the writer panics. A server that lived on without one would look healthy and write nothing;
/// a new process loads what is on disk.
struct Fuse;

impl Drop for Fuse {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

impl Term {
    /// Loads the state and publishes it, with whatever `prepare` adds.
    pub(crate) fn begin(
        app: Arc<App>,
        store: Arc<dyn Store>,
        prepare: impl FnOnce(&mut Scheduler) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let archive = Arc::new(StoreArchive::new(store.clone()));
        let mut term =
            Self { app, store, archive, core: Err(unavailable("loading")), next_tick: Instant::now(), _fuse: Fuse };
        term.core = Ok(term.load(prepare)?);
        Ok(term)
    }

    fn load(&self, prepare: impl FnOnce(&mut Scheduler) -> Result<(), Failure>) -> Result<Core, Failure> {
        self.archive.fetch_ahead(Vec::new());
        let mut scheduler = Scheduler::load(self.archive.clone(), self.app.limits.clone(), Timestamp::now())?;
        prepare(&mut scheduler)?;
        let mut batch = scheduler.take_batch()?;
        write(&self.app, self.store.as_ref(), std::mem::take(&mut batch.writes))?;
        self.app.publish_all(scheduler.registry().clone());
        self.app.publish(&[], &batch.loads).map_err(internal)?;
        self.app.journal.send_replace(batch.last_event);
        self.app.outage.send_replace(None);
        Ok(Core::new(scheduler, self.store.clone()))
    }

    /// Returns when it is told to stop, and has answered the commands from before that.
    pub(crate) fn run(mut self, messages: &Receiver<Message>) {
        let (app, store) = (self.app.clone(), self.store.clone());
        let (handover, commits) = channel::<(Commit, Settled)>();
        std::thread::scope(move |threads| {
            threads.spawn(move || {
                let _fuse = Fuse;
                for (commit, settled) in commits {
                    commit.make(&app, store.as_ref(), |outcome| drop(settled.set(outcome)));
                }
            });
            // On etcd one write too many turns one transaction into five.
            let room = self.store.comfortable_batch().saturating_sub(WRITES_PER_COMMIT) / WRITES_PER_INVOCATION;
            let mut inbox = Inbox { messages, waiting: Waiting::new(), is_open: true };
            while inbox.is_open || inbox.waiting.weight() > 0 {
                inbox.receive(self.next_tick.saturating_duration_since(Instant::now()));
                let replies = self.execute(inbox.waiting.take(room));
                let Some(commit) = self.seal(replies) else { continue };
                inbox.receive(Duration::ZERO);
                // Handing over pays only if there is enough to do meanwhile. Otherwise it adds a wake-up, and the
                // next batch is better for what arrives during this commit.
                if inbox.waiting.weight() >= room / 2 {
                    let settled = self.archive.expect(&commit.batch.writes);
                    drop(handover.send((commit, settled)));
                } else {
                    let (app, store) = (self.app.clone(), self.store.clone());
                    commit.make(&app, store.as_ref(), |outcome| self.note_outcome(outcome));
                }
            }
        });
    }

    fn execute(&mut self, commands: Vec<(Vec<String>, Job)>) -> Vec<Reply> {
        let (reads, jobs): (Vec<_>, Vec<_>) = commands.into_iter().unzip();
        if self.core.is_ok() {
            self.archive.fetch_ahead(reads.into_iter().flatten().collect());
        }
        self.keep_time();
        jobs.into_iter().map(|job| job(self.core.as_mut().map_err(|failure| &*failure))).collect()
    }

    /// The commit of the commands that have run. It rests on the one before, so they are refused if that has failed.
    fn seal(&mut self, replies: Vec<Reply>) -> Option<Commit> {
        let sealed = self.core.as_mut().ok().map(|core| {
            let batch = core.scheduler.take_batch()?;
            Ok((core.address(&batch.effects), batch))
        });
        match self.archive.settle().and(sealed.transpose()) {
            Ok(Some((notices, batch))) => return Some(Commit { batch, notices, replies }),
            outcome => self.note_outcome(outcome.map(drop)),
        }
        replies.into_iter().for_each(|reply| reply(self.core.as_ref().map(drop)));
        None
    }

    fn note_outcome(&mut self, commit: Result<(), Failure>) {
        if let Err(failure) = commit {
            tracing::error!(
                cause = failure.message,
                "a commit failed; writes are stopped until the state is loaded again"
            );
            self.stop_writes(failure);
        }
    }

    fn stop_writes(&mut self, failure: Failure) {
        self.app.outage.send_replace(Some(failure.clone()));
        (self.core, self.next_tick) = (Err(failure), Instant::now() + RECOVERY_PAUSE);
    }

    fn keep_time(&mut self) {
        let is_due = self.next_tick <= Instant::now();
        if is_due {
            self.next_tick = Instant::now() + LONGEST_TICK.min(self.app.limits.lease.unsigned_abs() / 10);
        }
        match &mut self.core {
            Ok(Core { scheduler, .. }) => {
                scheduler.set_time(Timestamp::now());
                scheduler.set_store_nearly_full(self.store.space().is_ok_and(Space::is_nearly_full));
                if let Some(Err(cause)) = is_due.then(|| scheduler.tick()) {
                    tracing::warn!(%cause, "records past their retention could not be removed");
                }
            }
            Err(_) if is_due => {
                match self.store.recover().map_err(store_failure).and_then(|()| self.load(|_| Ok(()))) {
                    Ok(core) => {
                        tracing::info!("the state has been loaded again, and writes go on");
                        self.core = Ok(core);
                    }
                    Err(failure) => self.stop_writes(failure),
                }
            }
            Err(_) => {}
        }
    }
}

struct Inbox<'a> {
    messages: &'a Receiver<Message>,
    /// Each with the keys that it will read.
    waiting: Waiting<(Vec<String>, Job)>,
    is_open: bool,
}

impl Inbox<'_> {
    /// Lines up what has arrived, and waits only if there is nothing to do. There is no timer for batching: a batch is
    /// what arrived during the commit before.
    fn receive(&mut self, mut patience: Duration) {
        while self.is_open {
            patience = if self.waiting.weight() > 0 { Duration::ZERO } else { patience };
            let next = match patience {
                Duration::ZERO => self.messages.try_recv().map_err(|error| error == TryRecvError::Empty),
                _ => self.messages.recv_timeout(patience).map_err(|error| error == RecvTimeoutError::Timeout),
            };
            match next {
                Ok(Message::Command(Command { line, cost, job })) => {
                    self.waiting.push(line, cost.invocations, (cost.reads, job));
                }
                Ok(Message::Stop) => self.is_open = false,
                Err(is_open) => return self.is_open = is_open,
            }
        }
    }
}
