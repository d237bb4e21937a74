//! `usher bench`.

mod dispatch;
mod load;

use std::path::PathBuf;
use std::sync::Arc;

use usher_client::Client;
use usher_client::calls::Route;
use usher_routing::Request;

use self::load::{Load, Measured, Percentiles};
use crate::output::{Output, OutputArgs};
use crate::remote::ServerArgs;
use crate::render::{BAD, BOLD, DIM, paint};
use crate::{Error, Exit, files, process};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Route the requests of a file over and over. Changes nothing
    Route {
        /// A file of requests, or - for standard input
        requests: PathBuf,
        #[command(flatten)]
        common: Common,
    },
    /// Run echo calls on runners of its own: submit, run, result back
    ///
    /// It needs an admin token. It adds the target usher-bench and deletes it afterwards; no other work can reach
    /// those runners, and its calls reach no others. The invocations stay in the store until their retention ends,
    /// and count against its budget.
    Dispatch {
        #[command(flatten)]
        work: dispatch::Work,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Common {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let (Args::Route { common, .. } | Args::Dispatch { common, .. }) = &args;
    // A thread with nothing to do would add its waking to every call's time.
    let batch = if let Args::Dispatch { work, .. } = &args { work.batch } else { 1 };
    let threads = process::cores().min((common.load.callers * batch) as usize);
    let measured = process::runtime(threads)?.block_on(async {
        match &args {
            Args::Route { requests, .. } => route(common.server.client()?, requests, common.load).await,
            Args::Dispatch { work, .. } => dispatch::measure(&common.server, *work, common.load).await,
        }
    })?;
    let mut output = Output::new(common.output);
    output.emit(&measured, || report(&measured))?;
    output.flush().map(|()| if measured.failures.is_empty() { Exit::Success } else { Exit::Failure })
}

async fn route(client: Client, path: &std::path::Path, load: Load) -> Result<Measured, Error> {
    let source = files::read(path)?;
    let read = source.documents().map(|node| Request::read(&node?).map(Route));
    let calls: Arc<[Route]> =
        read.collect::<Result<_, _>>().map_err(|invalid| Error::in_file(&source, source.locate(invalid)))?;
    let first = calls.first().ok_or_else(|| Error::Usage(format!("{} holds no request", source.name())))?;
    client.call(first).await?;
    load::drive(load, move |serial| {
        let (client, calls) = (client.clone(), calls.clone());
        async move { client.call(&calls[serial as usize % calls.len()]).await.map(|_| 1) }
    })
    .await
}

fn report(measured: &Measured) -> String {
    let row = |name: &str, Percentiles { p50, p90, p99, p999, max }: &Percentiles| {
        format!("{name:28}{p50:9.2}{p90:9.2}{p99:9.2}{p999:9.2}{max:9.2}\n")
    };
    let mut text = format!(
        "{} ({} in all)\n\n",
        paint(BOLD, format_args!("{:.0} a second", measured.per_second)),
        measured.completed
    );
    text += &paint(
        DIM,
        format_args!("{:28}{:>9}{:>9}{:>9}{:>9}{:>9}", "milliseconds", "p50", "p90", "p99", "p99.9", "max"),
    );
    text += &format!(
        "\n{}{}",
        row("each call", &measured.service_ms),
        row("with calls held up by stalls", &measured.latency_ms)
    );
    text.extend(
        measured.failures.iter().map(|(code, calls)| paint(BAD, format_args!("{calls} failed with {code}")) + "\n"),
    );
    text.extend(measured.first_failure.iter().map(|failure| paint(DIM, format_args!("The first: {failure}")) + "\n"));
    text
}
