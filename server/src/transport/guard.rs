//! What every stream of replies is held to.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use usher_proto::CallName;
use usher_routing::Failure;

use crate::access::Principal;
use crate::app::App;
use crate::capacity::PLACES_OF_A_CALLERS_STREAM;
use crate::handlers::Replies;
use crate::shares::Share;

/// A place among the open streams.
pub(super) struct Guard {
    app: Arc<App>,
    who: Principal,
    place: Share,
}

impl Guard {
    pub(super) fn new(app: &Arc<App>, who: &Principal, call: CallName) -> Result<Self, Failure> {
        let places = if call == CallName::Work { 1 } else { PLACES_OF_A_CALLERS_STREAM };
        Ok(Self { place: app.capacity.streams.take(&who.token.owner, places)?, app: app.clone(), who: who.clone() })
    }

    /// Ends the stream at once when its token stops working or the server stops.
    pub(super) fn around<T: Send + 'static>(self, mut replies: Replies<T>) -> Replies<T> {
        let Self { app, who, place } = self;
        let guarded = async_stream::try_stream! {
            let _place = place;
            // In a set, which polls it only when it is woken itself and not with every reply.
            let mut interruption = FuturesUnordered::from_iter([app.interruption(&who)]);
            loop {
                let next = tokio::select! {
                    biased;
                    Some(failure) = interruption.next() => Some(Err(failure)),
                    reply = replies.next() => reply,
                };
                let Some(reply) = next else { break };
                yield reply?;
            }
        };
        guarded.boxed()
    }
}
