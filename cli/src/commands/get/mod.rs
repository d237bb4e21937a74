//! `usher get`.

mod documents;
mod invocations;
mod routes;

use usher_input::Invalid;
use usher_proto::calls::{CloudEvent, ListEvents};
use usher_registry::Kind;
use usher_scheduler::State;
use usher_targets::{Owner, Selector, Space};

use crate::lookup::{self, Query};
use crate::output::{Output, OutputArgs};
use crate::remote::{RESTART, Remote, ServerArgs};
use crate::{Error, Exit};

#[derive(Clone, Copy)]
enum Things {
    Documents(Kind),
    Invocations,
    Routes,
}

fn things(typed: &str) -> Result<Things, Invalid> {
    match typed.to_ascii_lowercase().as_str() {
        "invocation" | "invocations" => Ok(Things::Invocations),
        "route" | "routes" => Ok(Things::Routes),
        _ => lookup::kind_among(typed, &["invocations", "routes"]).map(Things::Documents),
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A kind of document, such as targets, runners or policies; or invocations, or routes
    #[arg(value_name = "KIND", value_parser = things)]
    things: Things,
    /// A runner's is NAME or TARGET/NAME, and an invocation's is its id
    name: Option<String>,
    /// Only this owner's. Without it: the token's own, or for a system token everybody's
    #[arg(long)]
    owner: Option<Space>,
    /// Only those whose labels match, such as 'region=eu-central, memory-gib>=64'
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Only invocations in this state
    #[arg(long, conflicts_with = "name")]
    state: Option<State>,
    /// Go on, and print each change
    #[arg(short = 'w', long)]
    watch: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let output = Output::new(args.output);
    match args.things {
        Things::Documents(_) if args.state.is_some() => return Err(Error::Usage("--state is for invocations".into())),
        Things::Invocations if args.selector.is_some() => {
            return Err(Error::Usage("invocations have no labels; choose among them with --state".into()));
        }
        Things::Routes if args.name.is_some() || args.selector.is_some() || args.state.is_some() || args.watch => {
            return Err(Error::Usage("routes are listed whole; choose among them with --owner only".into()));
        }
        Things::Routes => routes::show(&args.server.connect()?, args.owner.as_ref().map(Space::owner), output)?,
        Things::Documents(kind) => {
            let query = match &args.name {
                Some(name) => Query::named(kind, args.owner, name),
                None => Query::all(kind, args.owner),
            };
            let query = Query { selector: args.selector.unwrap_or_default(), ..query };
            documents::show(&args.server.connect()?, &query, args.watch, output)?;
        }
        Things::Invocations => {
            let (remote, owner) = (args.server.connect()?, args.owner.as_ref().map(Space::owner));
            match args.name {
                Some(id) => invocations::show_one(&remote, &id, owner, args.watch, output)?,
                None => invocations::show_all(&remote, owner, args.state, args.watch, output)?,
            }
        }
    }
    Ok(Exit::Success)
}

/// Waits for the journal's next events, and moves `cursor` past them.
fn next_events(remote: &Remote, owner: Option<Owner>, cursor: &mut u64) -> Result<Vec<CloudEvent>, Error> {
    let (client, call) =
        (remote.client.clone().with_patience(RESTART), ListEvents { owner, after: Some(*cursor), wait_seconds: 30 });
    let page = remote.runtime.block_on(client.call(&call))?;
    *cursor = page.cursor;
    Ok(page.events)
}
