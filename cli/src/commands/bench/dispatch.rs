//! The round trip: a target and runners of its own, and calls whose output must be their input.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;
use usher_client::calls::{Apply, CreateToken, Delete, DispatchBatch, DispatchResult, Explain, WhoAmI};
use usher_client::{Client, Job, Pipeline, Runner, new_id};
use usher_input::Payload;
use usher_proto::pb::apply_request::File;
use usher_routing::{Code, Failure, Outcome, Request};
use usher_scheduler::{State, Summary};
use usher_targets::{Owner, TargetId};

use super::load::{self, Load, Measured};
use crate::remote::ServerArgs;
use crate::{Error, process};

const NAME: &str = "usher-bench";
const CAPABILITY: &str = "usher-bench:echo";
const WAIT_SECONDS: u32 = 60;

#[derive(Debug, Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Work {
    /// Invocations in each call
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub batch: u32,
    /// The size of each input, and so of each output
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(2..=8 << 20))]
    input_bytes: u32,
    /// Each has a connection of its own. Between them they have a slot for every invocation in flight
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=15_000))]
    runners: u32,
    /// Spread the calls over this many orgs, named orgs/usher-bench-N. Needs a token of system
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    orgs: u32,
    /// Give every invocation constraints that no other has
    #[arg(long)]
    distinct: bool,
    /// Make each call a gRPC request of its own, in place of sharing a stream
    #[arg(long)]
    no_pipeline: bool,
}

pub async fn measure(server: &ServerArgs, work: Work, load: Load) -> Result<Measured, Error> {
    process::allow_many_connections();
    let (client, interrupted) = (server.client()?, process::asked_to_stop()?);
    let owner = client.call(&WhoAmI {}).await?.owner;
    let requests = requests(&owner, work)?;
    let documents = json!([
        {"kind": "Target", "owner": owner, "slug": NAME},
        {"kind": "Enrollment", "owner": owner, "name": NAME, "target": NAME, "kinds": ["local"], "capabilities": [CAPABILITY]},
    ]);
    client
        .call(&Apply { files: vec![File { name: NAME.into(), text: documents.to_string() }], ..Apply::default() })
        .await?;

    let (stop, mut runners) = (watch::Sender::new(()), JoinSet::new());
    let run = async {
        let token = CreateToken { enrollment: NAME.parse().ok(), ..CreateToken::default() };
        let token = client.call(&token).await?.token;
        let slots = (load.callers * work.batch).div_ceil(work.runners).min(4096);
        for number in 0..work.runners {
            let runner =
                Runner::new(server.client_with(&token)?, format!("echo-{number}").parse().map_err(Failure::from)?);
            let echo = |job: Job| async move { Ok(job.input::<Box<serde_json::value::RawValue>>()?) };
            let mut stop = stop.subscribe();
            runners.spawn(runner.slots(slots).run(echo, async move { drop(stop.changed().await) }));
        }
        until_connected(&client, &requests[0], work.runners).await?;
        let callers = Arc::new((client.clone(), Pipeline::new(client.clone())));
        load::drive(load, move |serial| call(callers.clone(), requests.clone(), work, serial)).await
    };
    let measured = tokio::select! {
        measured = run => measured,
        () = interrupted => Err(Error::Failed("interrupted".into())),
    };
    drop(stop);
    let ended = tokio::time::timeout(Duration::from_secs(30), runners.join_all()).await.unwrap_or_default();
    let target = TargetId { owner, slug: NAME.parse().map_err(Failure::from)? };
    client.call(&Delete { ids: vec![(&target).into()], force: true, dry_run: false }).await?;
    ended.into_iter().collect::<Result<(), _>>()?;
    measured
}

/// One for each org.
fn requests(owner: &Owner, work: Work) -> Result<Arc<[Request]>, Error> {
    if work.orgs > 1 && !owner.is_system() {
        return Err(Error::Usage(format!("--orgs needs a token of system, and this one reaches {owner} only")));
    }
    let input = Payload::of(&"x".repeat(work.input_bytes as usize - 2)).map_err(Failure::from)?;
    let request = |org| {
        let space = if owner.is_system() { format!("orgs/{NAME}-{org}") } else { owner.to_string() };
        let context = json!({"space": space, "capability": CAPABILITY});
        let mut request = Request::from_json(
            json!({"context": context, "decision": {"kind": "allow"}, "placement": {"target": NAME}}).to_string(),
        )?;
        request.context.input = Some(input.clone());
        Ok(request)
    };
    Ok((0..work.orgs).map(request).collect::<Result<_, Failure>>()?)
}

async fn until_connected(client: &Client, request: &Request, runners: u32) -> Result<(), Error> {
    for _ in 0..1200 {
        match client.call(&Explain { request: request.clone(), runner: None, dispatch: true }).await?.outcome {
            Outcome::Routed { placement, .. } if placement.candidates >= runners as usize => return Ok(()),
            Outcome::Routed { .. } | Outcome::NoRunner { .. } => tokio::time::sleep(Duration::from_millis(50)).await,
            other => {
                return Err(Error::Failed(format!(
                    "policy does not allow {CAPABILITY}: the outcome is {}",
                    other.name()
                )));
            }
        }
    }
    Err(Error::Failed("the benchmark's runners did not all connect within a minute".into()))
}

async fn call(
    callers: Arc<(Client, Pipeline)>,
    requests: Arc<[Request]>,
    work: Work,
    serial: u64,
) -> Result<u64, Failure> {
    let request = |number: u64| {
        let mut request = requests[number as usize % requests.len()].clone();
        request.context.invocation_id = new_id();
        if work.distinct {
            request.placement.selector = format!("tenant!={number}").parse()?;
        }
        Ok(request)
    };
    let check = |invocation: &Summary| match &invocation.error {
        None if invocation.state == State::Succeeded && invocation.output == requests[0].context.input => Ok(()),
        None => Err(Failure::new(
            Code::DeadlineExceeded,
            format!("an invocation is {} with no right output", invocation.state),
        )),
        Some(error) => Err(error.clone()),
    };
    let (batch, (client, pipeline)) = (u64::from(work.batch), callers.as_ref());
    if batch == 1 {
        let invocation = match work.no_pipeline {
            true => Box::pin(client.dispatch(request(serial)?, WAIT_SECONDS)).await,
            false => pipeline.dispatch(request(serial)?, WAIT_SECONDS).await,
        };
        return check(&invocation?).map(|()| 1);
    }
    let requests = (serial * batch..(serial + 1) * batch).map(request).collect();
    let results = Box::pin(client.call(&DispatchBatch { requests, wait_seconds: WAIT_SECONDS })).await?.results;
    results.iter().try_fold(0, |completed, result| match result {
        DispatchResult::Invocation(invocation) => check(invocation).map(|()| completed + 1),
        DispatchResult::Error(error) => Err(error.clone()),
    })
}
