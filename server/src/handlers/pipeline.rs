//! Many dispatches on one stream, each answered when it is ready.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use usher_proto::calls::{Dispatch, DispatchResult};
use usher_proto::{PIPELINE_DEPTH, Wire, pb};
use usher_routing::Failure;

use super::{Handle, Replies};
use crate::access::Principal;
use crate::app::App;
use crate::capacity::UNCOUNTED_BYTES;

async fn answer(app: &Arc<App>, who: &Principal, call: pb::DispatchRequest) -> Result<DispatchResult, Failure> {
    let size = call.encoded_len();
    let _share =
        (size > UNCOUNTED_BYTES).then(|| app.capacity.message_bytes.take(&who.token.owner, size)).transpose()?;
    Ok(DispatchResult::Invocation(Dispatch::from_wire(call)?.handle(app, who).await?.into()))
}

pub(crate) fn pipeline(
    app: Arc<App>,
    who: Principal,
    incoming: impl Stream<Item = Result<pb::TaggedDispatch, Failure>> + Send + 'static,
) -> Replies<pb::TaggedResult> {
    let caller = Arc::new((app, who));
    let answers = incoming.map_ok(move |pb::TaggedDispatch { call, tag }| {
        let caller = caller.clone();
        async move {
            let result = answer(&caller.0, &caller.1, call.unwrap_or_default()).await;
            Ok(pb::TaggedResult { result: Some(result.unwrap_or_else(DispatchResult::Error).to_wire()), tag })
        }
    });
    answers.try_buffer_unordered(PIPELINE_DEPTH).boxed()
}
