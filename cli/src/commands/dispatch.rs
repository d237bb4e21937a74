//! `usher dispatch`.

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use usher_client::{Client, new_id};
use usher_input::{Invalid, Node};
use usher_proto::MAX_WAIT_SECONDS;
use usher_proto::calls::{DispatchBatch, DispatchResult, GetInvocation};
use usher_routing::{Code, Failure, InvocationId, Request};
use usher_scheduler::{State, Summary};

use crate::batch::{self, Answer, Printer, Spot};
use crate::batching::{next_batch, send_halving};
use crate::output::{self, Output, OutputArgs};
use crate::remote::{RESTART, Remote, ServerArgs};
use crate::{Error, Exit, files, render};

const AWAITED_AT_ONCE: usize = 32;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = crate::error::EXIT_CODES)]
pub struct Args {
    /// A file of requests in YAML, JSON or JSON Lines, or - for standard input
    requests: PathBuf,
    /// Wait until each has finished, through any approval, and print its output
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Dispatched {
    Stored(Box<Summary>),
    Refused { invocation_id: Option<InvocationId>, error: Failure },
}

impl Answer for Dispatched {
    fn name(&self) -> &'static str {
        match self {
            Self::Stored(invocation) => invocation.state.as_str(),
            Self::Refused { .. } => "refused",
        }
    }

    fn exit(&self) -> Exit {
        match self {
            Self::Stored(invocation) => Exit::from(&**invocation),
            Self::Refused { error, .. } => error.into(),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Stored(invocation) => render::invocation(invocation),
            Self::Refused { error, .. } => render::failure(error),
        }
    }
}

type Entry = (Spot, Result<Request, Invalid>);
type Answered = (Spot, Dispatched, Option<Invalid>);

pub fn run(args: Args) -> Result<Exit, Error> {
    let source = files::read(&args.requests)?;
    let mut printer = Printer::new(&source, Output::new(args.output))?;
    let remote = args.server.connect()?;
    let (mut entries, mut held) = (batch::entries(&source, read_with_id), Vec::new());
    let sent = loop {
        let batch = next_batch(&mut entries, |(_, request)| request.as_ref().ok());
        if batch.is_empty() {
            break Ok(());
        }
        match send(&remote, batch) {
            Ok(answers) => held.extend(answers),
            Err(failure) => break Err(failure),
        }
        if !args.wait {
            held.drain(..).try_for_each(|(spot, answer, fault)| printer.print(spot, &answer, fault))?;
        }
    };
    // Everything is sent before anything is awaited. If sending broke off, what was stored is still told, at once.
    let client = sent.is_ok().then(|| remote.client.clone().with_patience(RESTART));
    let endings = held.into_iter().map(|(spot, answer, fault)| {
        let client = client.as_ref();
        async move { (spot, ending(client, answer).await, fault) }
    });
    let mut endings = stream::iter(endings).buffered(AWAITED_AT_ONCE);
    while let Some((spot, answer, fault)) = remote.runtime.block_on(endings.next()) {
        printer.print(spot, &answer, fault)?;
        printer.flush()?;
    }
    printer.flush()?;
    sent?;
    printer.finish()
}

/// Gives a request an id, so that sending its batch again cannot run it twice.
fn read_with_id(node: &Node) -> Result<Request, Invalid> {
    let mut request = Request::read(node)?;
    request.context.invocation_id = request.context.invocation_id.or_else(new_id);
    Ok(request)
}

fn send(remote: &Remote, batch: Vec<Entry>) -> Result<Vec<Answered>, Failure> {
    let valid: Vec<_> = batch.iter().filter_map(|(_, request)| request.as_ref().ok()).collect();
    let submit = |requests: &[&Request]| {
        let requests = requests.iter().copied().cloned().map(Ok).collect();
        Ok(remote.call(&DispatchBatch { requests, wait_seconds: 0 })?.results)
    };
    let mut results = send_halving(&valid, &submit, DispatchResult::Error)?.into_iter();
    let answer = |(spot, request): Entry| {
        let refused = |invocation_id, error| Dispatched::Refused { invocation_id, error };
        let id = match request {
            Ok(request) => request.context.invocation_id,
            Err(invalid) => return Ok((spot, refused(None, invalid.clone().into()), Some(invalid))),
        };
        match results.next() {
            Some(DispatchResult::Invocation(invocation)) => Ok((spot, Dispatched::Stored(invocation), None)),
            Some(DispatchResult::Error(error)) => Ok((spot, refused(id, error), None)),
            None => Err(Failure::new(Code::Internal, "the server answered fewer requests than it was sent")),
        }
    };
    batch.into_iter().map(answer).collect()
}

async fn ending(client: Option<&Client>, answer: Dispatched) -> Dispatched {
    let (client, mut invocation) = match (client, answer) {
        (Some(client), Dispatched::Stored(invocation)) => (client, invocation),
        (_, answer) => return answer,
    };
    if invocation.state == State::AwaitingApproval {
        output::eprint(&render::invocation(&invocation));
    }
    let (id, owner) = (invocation.invocation_id.clone(), Some(invocation.owner.clone()));
    let call = GetInvocation { id, owner, wait_seconds: MAX_WAIT_SECONDS };
    while !invocation.state.is_finished() {
        match client.call(&call).await {
            Ok(later) => *invocation = later,
            Err(mut error) => {
                error.message = format!("{} is stored, but waiting for it failed: {}", call.id, error.message);
                return Dispatched::Refused { invocation_id: Some(call.id), error };
            }
        }
    }
    Dispatched::Stored(invocation)
}
