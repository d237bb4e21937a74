//! A runner's way to the writer, by stream or by poll.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::mpsc::{self, UnboundedReceiver};
use usher_routing::Failure;
use usher_scheduler::{Hello, LinkId, LinkRequest, SessionKey};

use crate::access::Principal;
use crate::app::App;
use crate::writer::{Core, Cost, LinkEvent, Pass};

/// About what a waiting command takes without its data.
const COMMAND_BYTES: usize = 2 << 10;

/// An open stream or poll. Dropping it tells the writer, so a runner that has hung up gets no more work.
pub(super) struct Link {
    app: Arc<App>,
    pub(super) process: SessionKey,
    pub(super) id: LinkId,
    pub(super) events: UnboundedReceiver<LinkEvent>,
}

impl Link {
    /// With a `hello` it is a stream, and connects in the same commit. Gives the runner's name too.
    pub(super) async fn open(
        app: &Arc<App>,
        who: &Principal,
        process: SessionKey,
        hello: Option<Hello>,
        received: u64,
        credits: u32,
    ) -> Result<(Self, String), Failure> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let (sender, events) = mpsc::unbounded_channel();
        let link =
            Self { app: app.clone(), process: process.clone(), id: LAST_ID.fetch_add(1, Ordering::Relaxed), events };
        let request =
            LinkRequest { id: link.id, is_stream: hello.is_some(), credits, received, token: who.token.id.clone() };
        let attach = move |core: &mut Core| {
            hello.map(|hello| core.scheduler.connect(&process, hello)).transpose()?;
            core.attach(&process, request, sender)
        };
        let lease = command(app, who, 0, attach).await?;
        Ok((link, lease.runner.to_string()))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let (process, id) = (self.process.clone(), self.id);
        let detach = move |core: &mut Core| {
            core.detach(&process, id);
            Ok(())
        };
        self.app.writer.send(Pass::Urgent(self.process.owner.clone()), Cost::default(), detach, drop);
    }
}

/// Runs a runner's command that holds `bytes` of its data. Only an org with hundreds of MiB waiting is refused.
pub(super) async fn command<T: Send + 'static>(
    app: &App,
    who: &Principal,
    bytes: usize,
    run: impl FnOnce(&mut Core) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    // The command keeps its share, as it stays in the queue even if its caller hangs up.
    let share = app.capacity.runner_bytes.take(&who.token.owner, COMMAND_BYTES + bytes)?;
    let run = move |core: &mut Core| {
        let _share = share;
        run(core)
    };
    app.writer.run(Pass::Urgent(who.token.owner.clone()), Cost::default(), run).await
}
