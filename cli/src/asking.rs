//! Has a server answer a file of requests.

use std::collections::VecDeque;

use usher_input::Source;
use usher_proto::calls::{Explain, RouteBatch};
use usher_routing::{Code, Outcome, Request};

use crate::batching::{next_batch, send_halving};
use crate::output::Output;
use crate::remote::Remote;
use crate::{Error, Exit, answers};

/// Reads ahead of what is being printed, so that one call routes many requests.
pub fn route(remote: &Remote, source: &Source, output: Output) -> Result<Exit, Error> {
    let mut ahead = source.documents().zip(1..).filter_map(|(node, position)| {
        let mut request = Request::read(&node.ok()?).ok()?;
        answers::name_by_position(&mut request, position);
        Some(request)
    });
    let send = |batch: &[Request]| Ok(remote.call(&RouteBatch(batch.iter().cloned().map(Ok).collect()))?.outcomes);
    let mut answered = VecDeque::new();
    answers::answer_each(source, output, |_, _| {
        if answered.is_empty() {
            let batch = next_batch(&mut ahead, |request| Some(request));
            answered.extend(send_halving(&batch, &send, |error| Outcome::Invalid { error })?);
        }
        let too_few = || Error::Failed("the server left a request unanswered; is it an Usher server?".into());
        answered.pop_front().map(Into::into).ok_or_else(too_few)
    })
}

pub fn explain(
    remote: &Remote,
    source: &Source,
    output: Output,
    runner: Option<String>,
    dispatch: bool,
) -> Result<Exit, Error> {
    answers::answer_each(source, output, |mut request, position| {
        answers::name_by_position(&mut request, position);
        match remote.call(&Explain { request, runner: runner.clone(), dispatch }) {
            // As in a batch, a fault of one request is that request's answer.
            Err(error)
                if matches!(
                    error.code,
                    Code::InvalidRequest | Code::TooLarge | Code::NotFound | Code::PermissionDenied
                ) =>
            {
                Ok(Outcome::Invalid { error }.into())
            }
            reply => Ok(reply?),
        }
    })
}
