//! The single writer. Commands queue up while it commits, and as many as fit go into the next commit.

mod archive;
mod commit;
mod core;
mod term;
mod waiting;

use std::sync::mpsc;

use parking_lot::RwLock;
use tokio::sync::oneshot;
use usher_routing::Failure;
use usher_targets::Owner;

pub(crate) use self::core::{Core, LinkEvent, Updates};
pub(crate) use archive::StoreArchive;
pub(crate) use term::Term;

use self::waiting::Line;
use crate::error::unavailable;
use crate::shares::{Share, Shares};

/// How many commands may wait for the writer. Runners' heartbeats and results are not counted or refused.
const WAITING: usize = 8192;

/// Runs with the state, or with the reason that there is none. What it gives back runs after the commit.
type Job = Box<dyn FnOnce(Result<&mut Core, &Failure>) -> Reply + Send>;
type Reply = Box<dyn FnOnce(Result<(), &Failure>) + Send>;

pub(crate) struct Command {
    line: Line,
    cost: Cost,
    job: Job,
}

pub(crate) enum Message {
    Command(Command),
    Stop,
}

/// What lets a command wait for the writer.
pub(crate) enum Pass {
    /// From [`Writer::admit`].
    Admitted(Share),
    /// For what must not be shed, such as an org's runners' commands, which their connections bound.
    Urgent(Owner),
}

/// What a command will ask of the store.
#[derive(Default)]
pub(crate) struct Cost {
    /// Keys that it will probably read, fetched in one trip for the whole batch.
    pub(crate) reads: Vec<String>,
    /// How many invocations it touches, if more than one.
    pub(crate) invocations: usize,
}

/// The handlers' end of the writer's queue.
pub(crate) struct Writer {
    queue: RwLock<mpsc::Sender<Message>>,
    waiting: Shares,
}

pub(crate) fn channel() -> (Writer, mpsc::Receiver<Message>) {
    let (queue, commands) = mpsc::channel();
    (Writer { queue: queue.into(), waiting: Shares::new(WAITING, "calls waiting") }, commands)
}

impl Writer {
    /// Sheds load. The places are held until the command has been answered.
    pub(crate) fn admit(&self, owner: &Owner, places: usize) -> Result<Pass, Failure> {
        self.waiting.take(owner, places).map(Pass::Admitted)
    }

    /// Queues `command`, and calls `then`, which must be quick, once what it did is on disk.
    pub(crate) fn send<T: Send + 'static>(
        &self,
        pass: Pass,
        cost: Cost,
        command: impl FnOnce(&mut Core) -> Result<T, Failure> + Send + 'static,
        then: impl FnOnce(Result<T, Failure>) + Send + 'static,
    ) {
        let line = match &pass {
            Pass::Admitted(share) => Line::Callers(share.owner().clone()),
            Pass::Urgent(owner) => Line::Runners(owner.clone()),
        };
        let job: Job = Box::new(move |core| {
            let result = core.map_err(Failure::clone).and_then(command);
            Box::new(move |committed| {
                drop(pass);
                then(committed.map_err(Failure::clone).and(result));
            })
        });
        let sent = self.queue.read().send(Message::Command(Command { line, cost, job }));
        if let Err(mpsc::SendError(Message::Command(Command { job, .. }))) = sent {
            job(Err(&stopped()))(Ok(()));
        }
    }

    /// Queues `command` at once, and gives its result once what it did is on disk.
    pub(crate) fn run<T: Send + 'static, C: FnOnce(&mut Core) -> Result<T, Failure> + Send + 'static>(
        &self,
        pass: Pass,
        cost: Cost,
        command: C,
    ) -> impl Future<Output = Result<T, Failure>> + use<T, C> {
        let (reply, result) = oneshot::channel();
        self.send(pass, cost, command, move |result| drop(reply.send(result)));
        async { result.await.unwrap_or_else(|_| Err(stopped())) }
    }

    /// One small command on behalf of `owner`.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        owner: &Owner,
        command: impl FnOnce(&mut Core) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        self.run(self.admit(owner, 1)?, Cost::default(), command).await
    }

    /// A new queue for a new term, so that no command outlives the term that took it.
    #[cfg(feature = "etcd")]
    pub(crate) fn reopen(&self) -> mpsc::Receiver<Message> {
        let (queue, commands) = mpsc::channel();
        *self.queue.write() = queue;
        commands
    }

    /// Ends the writer after the commands that are already queued.
    pub(crate) fn stop(&self) {
        drop(self.queue.read().send(Message::Stop));
    }
}

fn stopped() -> Failure {
    unavailable("the server has stopped writing; try again shortly")
}
