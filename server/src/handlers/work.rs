//! A runner's two-way stream.

use std::collections::VecDeque;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, StreamExt};
use usher_input::Invalid;
use usher_proto::{Wire, pb};
use usher_routing::Failure;
use usher_scheduler::{Assignment, Hello, LinkId, Report, SessionKey, Ticket};

use super::Replies;
use super::link::Link;
use crate::access::Principal;
use crate::app::App;
use crate::capacity::UNCOUNTED_BYTES;
use crate::error::unavailable;
use crate::writer::{Core, Cost, LinkEvent, Pass};

const HELLO_WITHIN: Duration = Duration::from_secs(10);
/// How many of a stream's messages may be waiting for their commit. Past that it is not read.
const IN_FLIGHT: usize = 32;
/// Assignments are sent in messages of about this size, under gRPC's usual limit of 4 MiB; and in small enough
/// numbers that the runner starts on the first while the rest are being signed.
const MESSAGE_BYTES: usize = 1 << 20;
const ASSIGNMENTS_A_MESSAGE: usize = 32;
/// Few enough for any store to take in one synced write, beside other commands.
const REPORTS_A_COMMAND: usize = 16;

fn read_hello(who: &Principal, hello: Option<pb::Hello>) -> Result<(SessionKey, Hello), Failure> {
    let hello = hello.ok_or_else(|| Invalid::field("hello", "the first message of the stream must have a hello"))?;
    let under = |field: &'static str| move |invalid: Invalid| invalid.under(field);
    let running =
        hello.running.iter().map(|ticket| ticket.parse()).collect::<Result<_, _>>().map_err(under("running"))?;
    let claims = Wire::from_wire(hello.claims.unwrap_or_default()).map_err(under("claims"))?;
    let process = who.process(hello.session.parse().map_err(under("session"))?)?;
    Ok((process, Hello { name: hello.name.parse().map_err(under("name"))?, claims, received: hello.received, running }))
}

/// The message as several with few reports each, which mean the same in this order.
fn pieces(mut message: pb::RunnerMessage) -> impl Iterator<Item = pb::RunnerMessage> {
    let (mut reports, mut pieces) = (std::mem::take(&mut message.reports).into_iter(), Vec::new());
    while reports.len() > REPORTS_A_COMMAND {
        let (reports, wind_down) = (reports.by_ref().take(REPORTS_A_COMMAND).collect(), message.wind_down);
        pieces.push(pb::RunnerMessage { reports, wind_down, ..Default::default() });
    }
    pieces.into_iter().chain([pb::RunnerMessage { reports: reports.collect(), ..message }])
}

/// Hands one message to the writer. The answer is what to tell the runner once it is on disk.
fn submit(
    app: &App,
    process: SessionKey,
    link: LinkId,
    message: pb::RunnerMessage,
) -> Result<impl Future<Output = Result<pb::ServerMessage, Failure>> + use<>, Failure> {
    let size = prost::Message::encoded_len(&message);
    let share = (size > UNCOUNTED_BYTES).then(|| app.capacity.runner_bytes.take(&process.owner, size)).transpose()?;
    let pb::RunnerMessage { wind_down, reports, heartbeat, credits, goodbye, .. } = message;
    let reports = reports.into_iter().map(|report| Ok((report.abandoned, Report::from_wire(report)?)));
    let reports: Vec<(bool, Report)> = reports.collect::<Result<_, Invalid>>()?;
    let costs =
        heartbeat.iter().flat_map(|heartbeat| &heartbeat.costs).map(|(ticket, cost)| Ok((ticket.parse()?, *cost)));
    let costs: Vec<(Ticket, f64)> = costs.collect::<Result<_, Invalid>>()?;
    let cost = Cost { reads: Vec::new(), invocations: reports.len() };
    Ok(app.writer.run(Pass::Urgent(process.owner.clone()), cost, move |Core { scheduler, .. }: &mut Core| {
        let (mut answer, _share) = (pb::ServerMessage::default(), share);
        if wind_down {
            scheduler.wind_down(&process)?;
        }
        for (abandoned, report) in reports {
            if abandoned {
                scheduler.abandon(&process, &report);
            }
            let ticket = report.ticket.to_string();
            answer.receipts.push(pb::Receipt { ticket, receipt: scheduler.report(&process, report)?.to_string() });
        }
        if let Some(heartbeat) = heartbeat {
            scheduler.heartbeat(&process, &costs)?;
            answer.heartbeat = heartbeat.id;
        }
        if credits > 0 {
            scheduler.grant(&process, link, credits);
        }
        goodbye.into_iter().for_each(|goodbye| scheduler.disconnect(&process, goodbye.received, goodbye.forget));
        Ok(answer)
    }))
}

enum Next {
    Received(Option<pb::RunnerMessage>),
    Committed(Result<pb::ServerMessage, Failure>),
    Event(Option<LinkEvent>),
    Send,
}

/// What the writer has delivered, and the stream is still to carry.
#[derive(Default)]
struct Outbox {
    assignments: VecDeque<Assignment>,
    /// Each waits for the assignments up to this number, so that it never overtakes its own.
    cancels: VecDeque<(u64, Ticket)>,
}

impl Outbox {
    fn is_empty(&self) -> bool {
        self.assignments.is_empty() && self.cancels.is_empty()
    }

    fn add(&mut self, assignments: Vec<Assignment>, cancel: Vec<Ticket>) {
        self.assignments.extend(assignments);
        let last = self.assignments.back().map_or(0, |last| last.number);
        self.cancels.extend(cancel.into_iter().map(|ticket| (last, ticket)));
    }

    fn next_message(&mut self, app: &App) -> Result<pb::ServerMessage, Failure> {
        let (mut message, mut bytes) = (pb::ServerMessage::default(), 0);
        while let Some(assignment) = self.assignments.pop_front_if(|next| {
            bytes += next.invocation.input_json().len();
            message.assignments.is_empty()
                || (bytes <= MESSAGE_BYTES && message.assignments.len() < ASSIGNMENTS_A_MESSAGE)
        }) {
            message.assignments.push(app.signer.sign(&assignment)?.to_wire());
        }
        let first_unsent = self.assignments.front().map_or(u64::MAX, |first| first.number);
        while let Some((_, ticket)) = self.cancels.pop_front_if(|(after, _)| *after < first_unsent) {
            message.cancel.push(ticket.to_string());
        }
        Ok(message)
    }
}

/// Connects the runner, and then carries its messages to the writer and the writer's deliveries to it.
pub(crate) async fn work(
    app: Arc<App>,
    who: Principal,
    mut incoming: impl Stream<Item = pb::RunnerMessage> + Send + Unpin + 'static,
) -> Result<Replies<pb::ServerMessage>, Failure> {
    let mut first = tokio::time::timeout(HELLO_WITHIN, incoming.next()).await.ok().flatten().unwrap_or_default();
    let (process, hello) = read_hello(&who, first.hello.take())?;
    let received = hello.received;
    // The credits follow as a message of their own, so that a wind-down sent with the hello comes before any work.
    let (mut link, runner) = Link::open(&app, &who, process, Some(hello), received, 0).await?;
    let mut committing = FuturesOrdered::from_iter([submit(&app, link.process.clone(), link.id, first)?]);
    let welcome = pb::Welcome { runner, lease_seconds: app.limits.lease.as_secs_f64() };

    let outgoing = async_stream::try_stream! {
        yield pb::ServerMessage { welcome: Some(welcome), ..Default::default() };
        let (mut unsubmitted, mut outbox) = (VecDeque::new(), Outbox::default());
        loop {
            while let Some(piece) = unsubmitted.pop_front_if(|_| committing.len() < IN_FLIGHT) {
                committing.push_back(submit(&app, link.process.clone(), link.id, piece)?);
            }
            // Sending comes last and a message at a time, so that heartbeats are heard during a long delivery.
            let next = tokio::select! {
                biased;
                event = link.events.recv() => Next::Event(event),
                Some(answer) = committing.next() => Next::Committed(answer),
                message = incoming.next(), if committing.len() < IN_FLIGHT => Next::Received(message),
                () = ready(()), if !outbox.is_empty() => Next::Send,
            };
            match next {
                Next::Received(Some(message)) => unsubmitted.extend(pieces(message)),
                Next::Committed(answer) => {
                    let answer = answer?;
                    if answer != pb::ServerMessage::default() {
                        yield answer;
                    }
                }
                Next::Send => yield outbox.next_message(&app)?,
                Next::Event(Some(LinkEvent::Deliver(assignments, cancel))) => outbox.add(assignments, cancel),
                Next::Event(Some(LinkEvent::Close(Some(failure)))) => Err(failure)?,
                Next::Event(None) => Err(unavailable("the server reloaded its state; connect again"))?,
                Next::Received(None) | Next::Event(Some(LinkEvent::Close(None))) => break,
            }
        }
        drop(link);
        while let Some(answer) = committing.next().await {
            yield answer?;
        }
    };
    Ok(outgoing.boxed())
}
