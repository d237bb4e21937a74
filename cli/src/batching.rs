//! Sending any number of requests in batches that a server takes.

use usher_proto::MAX_BATCH;
use usher_routing::{Code, Failure, Request};

/// A batch is closed once its payloads pass this, which keeps it well below the server's limit for one call.
const BATCH_BYTES: usize = 4 << 20;

/// The next items. One that holds no request takes up a place and no bytes.
pub fn next_batch<T>(items: &mut impl Iterator<Item = T>, request: impl Fn(&T) -> Option<&Request>) -> Vec<T> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < MAX_BATCH
        && bytes < BATCH_BYTES
        && let Some(item) = items.next()
    {
        bytes += request(&item).map_or(0, |request| request.context.payload_bytes());
        batch.push(item);
    }
    batch
}

/// An answer for each request. A batch that is too large is halved, until the one at fault is alone and is `refused`.
pub fn send_halving<R, A>(
    requests: &[R],
    send: &impl Fn(&[R]) -> Result<Vec<A>, Failure>,
    refused: fn(Failure) -> A,
) -> Result<Vec<A>, Failure> {
    match if requests.is_empty() { Ok(Vec::new()) } else { send(requests) } {
        Err(failure) if failure.code == Code::TooLarge && requests.len() == 1 => Ok(vec![refused(failure)]),
        Err(failure) if failure.code == Code::TooLarge => {
            let (front, back) = requests.split_at(requests.len() / 2);
            let mut answers = send_halving(front, send, refused)?;
            answers.extend(send_halving(back, send, refused)?);
            Ok(answers)
        }
        answers => answers,
    }
}
