//! A runner's calls when it has no stream.

use std::sync::Arc;
use std::time::Duration;

use usher_proto::calls::{
    Connect, Delivery, Disconnect, Done, Heartbeat, Poll, Received, Renewed, SendResult, Welcome,
};
use usher_routing::Failure;
use usher_scheduler::{Hello, Report, Ticket};

use super::link::{Link, command};
use super::{Handle, wait_for};
use crate::access::Principal;
use crate::app::App;
use crate::secrets;
use crate::writer::{Core, LinkEvent};

/// A reply is signed and held whole.
const ASSIGNMENTS_A_POLL: u32 = 64;

impl Handle for Connect {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Welcome, Failure> {
        let session = self.session.map_or_else(secrets::new_id, Ok)?;
        let process = who.process(session.clone())?;
        let hello = Hello { name: self.name, claims: self.claims, received: self.received, running: self.running };
        let bytes = size_of_val(hello.running.as_slice());
        let lease = command(app, who, bytes, move |core| core.scheduler.connect(&process, hello)).await?;
        Ok(Welcome { session, runner: lease.runner.to_string(), lease_seconds: app.limits.lease.as_secs_f64() })
    }
}

impl Handle for Poll {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Delivery, Failure> {
        // Polling again at once then keeps the lease with no heartbeat.
        let longest = app.limits.lease.unsigned_abs() / 2;
        let limit = self.wait_seconds.map_or(longest, |seconds| Duration::from_secs(seconds.into()).min(longest));
        let most = self.max.unwrap_or(1).min(ASSIGNMENTS_A_POLL);
        let (mut link, _) = Link::open(app, who, who.process(self.session)?, None, self.received, most).await?;
        match wait_for(app, who, limit, link.events.recv()).await?.flatten() {
            Some(LinkEvent::Deliver(assignments, cancel)) => {
                let signed = assignments.iter().map(|assignment| app.signer.sign(assignment));
                Ok(Delivery { assignments: signed.collect::<Result<_, _>>()?, cancel })
            }
            Some(LinkEvent::Close(Some(failure))) => Err(failure),
            Some(LinkEvent::Close(None)) | None => Ok(Delivery::default()),
        }
    }
}

impl Handle for Heartbeat {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Renewed, Failure> {
        let (process, costs) = (who.process(self.session)?, Vec::from_iter(self.costs));
        let bytes = costs.len() * size_of::<Ticket>();
        Ok(Renewed {
            cancel: command(app, who, bytes, move |core| core.scheduler.heartbeat(&process, &costs)).await?.cancel,
        })
    }
}

impl Handle for SendResult {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Received, Failure> {
        let Self { session, ticket, output, error, cost_usd, classification } = self;
        let bytes = output.as_ref().map_or(0, |output| output.as_str().len()) + error.as_ref().map_or(0, String::len);
        let (process, report) = (who.process(session)?, Report { ticket, output, error, cost_usd, classification });
        Ok(Received { receipt: command(app, who, bytes, move |core| core.scheduler.report(&process, report)).await? })
    }
}

impl Handle for Disconnect {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Done, Failure> {
        let process = who.process(self.session)?;
        let disconnect = move |core: &mut Core| {
            core.scheduler.disconnect(&process, self.received, self.forget);
            Ok(Done {})
        };
        command(app, who, 0, disconnect).await
    }
}
