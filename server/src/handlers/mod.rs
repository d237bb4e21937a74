//! What each call does, whichever protocol it came by.

mod backup;
mod credentials;
mod diagnostics;
mod dispatch;
mod documents;
mod events;
mod invocations;
mod link;
mod pipeline;
mod plan;
mod policy;
mod polling;
mod routing;
mod work;

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use usher_input::Invalid;
use usher_proto::{Call, MAX_WAIT_SECONDS};
use usher_routing::Failure;

pub(crate) use pipeline::pipeline;
pub(crate) use work::work;

use crate::access::Principal;
use crate::app::App;

/// A call with one reply.
pub(crate) trait Handle: Call {
    fn handle(self, app: &Arc<App>, who: &Principal) -> impl Future<Output = Result<Self::Reply, Failure>> + Send;
}

pub(crate) type Replies<T> = BoxStream<'static, Result<T, Failure>>;

/// A call with a stream of replies. The skin ends the stream when its token stops working.
pub(crate) trait Open: Call {
    fn open(
        self,
        app: &Arc<App>,
        who: &Principal,
    ) -> impl Future<Output = Result<Replies<Self::Reply>, Failure>> + Send;
}

/// Waits for `event` for up to `limit`. A stopping server cuts the wait short, as does an org with too many;
/// a token that stops working fails it.
async fn wait_for<T>(
    app: &App,
    who: &Principal,
    limit: Duration,
    event: impl Future<Output = T>,
) -> Result<Option<T>, Failure> {
    // Most waits end within milliseconds. Those are spared the shared channels that announce interruptions, and the
    // token is checked before anything is handed over either way.
    let interruption = async {
        tokio::time::sleep(limit.min(Duration::from_millis(100))).await;
        let Ok(_place) = app.capacity.waits.take(&who.token.owner, 1) else { return };
        drop(tokio::time::timeout(limit.saturating_sub(Duration::from_millis(100)), app.interruption(who)).await);
    };
    let outcome = tokio::select! {
        biased;
        event = event => Some(event),
        () = interruption => None,
    };
    who.check_still_valid(app).map(|()| outcome)
}

fn wait_limit(seconds: u32) -> Duration {
    Duration::from_secs(seconds.min(MAX_WAIT_SECONDS).into())
}

/// Refuses a reason or comment that is too long to keep.
fn short(field: &str, text: Option<String>) -> Result<Option<String>, Invalid> {
    const BYTES: usize = 1024;
    match text {
        Some(text) if text.len() > BYTES => {
            Err(Invalid::field(field, format!("longer than the limit of {BYTES} bytes")))
        }
        text => Ok(text),
    }
}
