//! Reading a request's body, within limits of size, time and the server's memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::{Stream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use parking_lot::Mutex;
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;
use usher_input::Invalid;
use usher_proto::{CallName, from_status, to_status};
use usher_routing::{Code, Failure};
use usher_targets::Owner;

use crate::app::App;
use crate::capacity::UNCOUNTED_BYTES;
use crate::shares::{Share, Shares};

/// The most bytes that a call's request may have.
fn request_limit(app: &App, call: CallName) -> usize {
    // JSON may spell a character with six bytes, and a context has smaller payloads besides its input.
    let one_payload = 6 * app.limits.payload_bytes + (1 << 20);
    match call {
        CallName::PublicKeys => UNCOUNTED_BYTES,
        CallName::Apply | CallName::Plan => usher_input::MAX_FILE_BYTES,
        CallName::RouteBatch | CallName::DispatchBatch | CallName::Work | CallName::Delete => one_payload.max(16 << 20),
        _ => one_payload,
    }
}

/// The messages of a two-way stream. One that is part way in counts against `owner`'s memory.
pub(super) fn read_messages<M: prost::Message + Default + 'static>(
    app: &App,
    owner: &Owner,
    call: CallName,
    body: Body,
) -> impl Stream<Item = Result<M, Failure>> + Unpin + use<M> {
    let (memory, owner) = (app.capacity.bytes_for(call).clone(), owner.clone());
    let arriving = Arc::new(Mutex::new(Arriving::default()));
    let counted = body.into_data_stream().map({
        let arriving = arriving.clone();
        move |data| {
            let data = data.map_err(|error| Status::from_error(error.into_inner()))?;
            arriving.lock().add(data.len(), &memory, &owner).map_err(|failure| to_status(&failure))?;
            Ok::<_, Status>(Frame::data(data))
        }
    });
    let decoder = tonic::codec::Codec::decoder(&mut ProstCodec::<(), M>::default());
    Streaming::new_request(decoder, StreamBody::new(counted), None, Some(request_limit(app, call))).map(
        move |message| {
            *arriving.lock() = Arriving::default();
            message.map_err(|status| match status.details() {
                [] => Invalid::new(status.message()).into(),
                _ => from_status(&status),
            })
        },
    )
}

/// How much of a message has come.
#[derive(Default)]
struct Arriving {
    bytes: usize,
    share: Option<Share>,
}

impl Arriving {
    fn add(&mut self, bytes: usize, memory: &Shares, owner: &Owner) -> Result<(), Failure> {
        self.bytes += bytes;
        match &mut self.share {
            Some(share) => share.grow_to(self.bytes)?,
            None if self.bytes > UNCOUNTED_BYTES => self.share = Some(memory.take(owner, self.bytes)?),
            None => {}
        }
        Ok(())
    }
}

/// A body from somebody who has shown no token yet.
pub(crate) async fn read_small_body(app: &App, body: Body) -> Result<Vec<u8>, Failure> {
    Ok(read_body(app, &Owner::system(), CallName::PublicKeys, body).await?.0)
}

/// The body of `call`, and its share of `owner`'s memory for requests, to hold until the call has been answered.
pub(crate) async fn read_body(
    app: &App,
    owner: &Owner,
    call: CallName,
    mut body: Body,
) -> Result<(Vec<u8>, Option<Share>), Failure> {
    let (limit, declared) = (request_limit(app, call), body.size_hint().lower());
    let too_large =
        || Failure::new(Code::TooLarge, format!("the request is larger than the limit of {limit} bytes for this call"));
    if declared > limit as u64 {
        return Err(too_large());
    }
    let read = async {
        // Copied as it comes: a frame of one byte could otherwise keep a whole read buffer alive.
        let (mut bytes, mut arriving) = (Vec::new(), Arriving::default());
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|error| Invalid::new(format!("the body could not be read: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > limit {
                return Err(too_large());
            }
            arriving.add(data.len(), app.capacity.bytes_for(call), owner)?;
            bytes.extend_from_slice(&data);
        }
        if arriving.share.is_some() {
            // A few of an org's in each round of the runtime, so that no call waits while a thousand are parsed.
            let _turn = app.capacity.parsing.take(owner).await;
            tokio::task::yield_now().await;
        }
        Ok((bytes, arriving.share))
    };
    let patience = Duration::from_secs(if limit == usher_input::MAX_FILE_BYTES { 300 } else { 30 });
    let too_slow = |_| Invalid::new(format!("the request took longer than the limit of {patience:?} to arrive"));
    tokio::time::timeout(patience, read).await.map_err(too_slow)?
}
