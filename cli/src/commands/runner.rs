//! `usher runner`.

use std::ffi::OsString;
use std::sync::Arc;

use jiff::SignedDuration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use usher_client::{Job, Runner};
use usher_routing::Failure;
use usher_targets::{Claims, Environment, Glob, Labels, Locality, Name, Queue, RunnerKind, TrustTier};

use crate::process::{self, LogArgs};
use crate::program::Program;
use crate::remote::ServerArgs;
use crate::{Error, Exit, units};

const AFTER_HELP: &str = "The enrollment's token is in USHER_TOKEN, and what is left unsaid comes from the \
    enrollment. COMMAND gets the input as JSON on standard input and the context in USHER_* variables. Its standard \
    output is the result. On SIGTERM or Ctrl-C the runner finishes what it has; a further Ctrl-C kills it all.";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// No two live processes on a target may share one [default: a random name]
    #[arg(long, env = "USHER_RUNNER_NAME")]
    name: Option<Name>,
    /// One of the enrollment's kinds [default: its first]
    #[arg(long, visible_alias = "kind", value_name = "KIND")]
    runner_kind: Option<RunnerKind>,
    /// One of the enrollment's localities
    #[arg(long)]
    locality: Option<Locality>,
    /// At most the enrollment's
    #[arg(long, value_name = "TIER")]
    trust_tier: Option<TrustTier>,
    /// Serve only these environments
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    environment: Option<Vec<Environment>>,
    /// Serve only these capabilities
    #[arg(long, value_name = "GLOB", num_args = 1.., value_delimiter = ',')]
    capability: Option<Vec<Glob>>,
    /// Serve only these of the target's queues
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    queue: Option<Vec<Queue>>,
    /// Labels besides the enrollment's
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., value_parser = units::label)]
    label: Vec<(String, String)>,
    /// How many jobs to run at a time [default: 1]
    #[arg(long, value_name = "N")]
    slots: Option<u32>,
    /// Run one job, then deregister and exit
    #[arg(long, conflicts_with = "slots")]
    once: bool,
    /// Deregister and exit after this long without work
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    idle_exit: Option<SignedDuration>,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    logs: LogArgs,
}

fn random_name() -> Result<Name, Failure> {
    Ok(format!("runner-{:08x}", fastrand::u32(..)).parse()?)
}

pub fn run(args: Args) -> Result<Exit, Error> {
    args.logs.start();
    if args.server.given_token()?.is_none() {
        return Err(Error::Usage("set USHER_TOKEN, or give --token-file, to a token from `usher enroll`".into()));
    }
    let claims = Claims {
        runner_kind: args.runner_kind,
        locality: args.locality,
        trust_tier: args.trust_tier,
        environments: args.environment,
        capabilities: args.capability,
        queues: args.queue,
        labels: Labels::parse(args.label).map_err(|invalid| Failure::from(invalid.under("label")))?,
        slots: args.slots,
    };
    let (name, program) = (args.name.map_or_else(random_name, Ok)?, Arc::new(Program::new(args.command)?));
    let handler = move |job: Job| {
        let program = program.clone();
        async move {
            let outcome = program.run(&job).await;
            tracing::info!(id = %job.id(), capability = %job.context().capability, succeeded = outcome.is_ok(), "ran");
            outcome
        }
    };
    process::runtime(process::cores())?.block_on(async {
        let runner = Runner::new(args.server.client()?, name).claims(claims).once(args.once);
        let runner = runner.idle_exit(args.idle_exit.map(SignedDuration::unsigned_abs));
        let (first_signal, (wind_down, winding_down)) = (process::asked_to_stop()?, oneshot::channel());
        let second_signal = async {
            first_signal.await;
            // Not SIGTERM, which supervisors send to a process and then to its group.
            let mut second = signal(SignalKind::interrupt()).map_err(|cause| Error::Failed(cause.to_string()))?;
            tracing::info!("finishing the work in hand; Ctrl-C kills it");
            let _ = wind_down.send(());
            second.recv().await;
            Err(Error::Failed("stopped without finishing; the server will count any work in hand as lost".into()))
        };
        tokio::select! {
            ended = runner.run(handler, async { drop(winding_down.await) }) => Ok(ended.map(|()| Exit::Success)?),
            killed = second_signal => killed,
        }
    })
}
