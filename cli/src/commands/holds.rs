//! `usher drain`, `usher resume` and `usher revoke`.

use std::time::{Duration, Instant};

use jiff::SignedDuration;
use usher_input::Invalid;
use usher_input::words::count;
use usher_proto::calls::{Drain, Held, Plan, Resume, Revoke};
use usher_registry::{DocumentId, HoldKind, Kind};
use usher_routing::Code;
use usher_targets::Owner;

use crate::impact::{self, ConsentArgs, foresee};
use crate::lookup::{self, Query};
use crate::output::{Output, OutputArgs};
use crate::remote::{Remote, ServerArgs};
use crate::{Error, Exit, progress, render, units};

const ASK_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// target or runner
    #[arg(value_parser = machine_kind)]
    kind: Kind,
    /// A runner's is NAME or TARGET/NAME
    name: String,
    /// Needed only if several owners use the name
    #[arg(long)]
    owner: Option<Owner>,
    /// Why, for the journal and for whoever wonders later
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct DrainArgs {
    /// Return only once the work that Usher gave it has ended
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Stop waiting after this long, and fail. The drain goes on
    #[arg(long, value_name = "DURATION", value_parser = units::duration, requires = "wait")]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    machine: Args,
}

fn machine_kind(typed: &str) -> Result<Kind, Invalid> {
    let kind = lookup::kind(typed).ok().filter(|kind| matches!(kind, Kind::Target | Kind::Runner));
    kind.ok_or_else(|| Invalid::new("write target or runner, and then its name"))
}

/// A hold to put on a machine, or with no `kind` to take off it.
struct Change {
    id: DocumentId,
    kind: Option<HoldKind>,
    reason: Option<String>,
}

pub fn drain(DrainArgs { wait, timeout, machine: args }: DrainArgs) -> Result<Exit, Error> {
    hold(&args, Some(HoldKind::Drained), wait.then(|| timeout.map_or(Duration::MAX, SignedDuration::unsigned_abs)))
}

pub fn resume(args: Args) -> Result<Exit, Error> {
    hold(&args, None, None)
}

pub fn revoke(args: Args) -> Result<Exit, Error> {
    hold(&args, Some(HoldKind::Revoked), None)
}

fn hold(args: &Args, kind: Option<HoldKind>, patience: Option<Duration>) -> Result<Exit, Error> {
    let remote = args.server.connect()?;
    let change = Change { id: find(args, &remote)?, kind, reason: args.reason.clone() };
    let id_if = |wanted| (kind == wanted).then(|| change.id.clone());
    let (drain, revoke) = (id_if(Some(HoldKind::Drained)), id_if(Some(HoldKind::Revoked)));
    let plan = Plan { drain, revoke, resume: id_if(None), ..Plan::default() };
    if args.consent.dry_run {
        let planned = remote.call(&plan)?;
        Output::new(args.output).finish(&planned, || render::impact::planned(&planned))?;
        return Ok(impact::exit(&planned.impact));
    }
    let foreseen = foresee(&remote, plan, args.consent, args.output)?;
    let mut held = send(&remote, &change)?;
    if let Some(patience) = patience {
        held.slots_in_use = wait_until_idle(&remote, &change, held.slots_in_use, patience).map(|()| 0)?;
    }
    if kind.is_none() && !held.changed && held.status == "draining" {
        let message = format!(
            "the {} is draining by its own document or process, which `resume` does not change; \
             apply it as active, or start it again",
            held.id
        );
        return Err(Error::Failed(message));
    }
    foreseen.finish(&held, || render::changes::held(&held, kind))
}

fn find(args: &Args, remote: &Remote) -> Result<DocumentId, Error> {
    let query = Query::named(args.kind, args.owner.clone().map(Into::into), &args.name);
    let full_name = query.name.as_deref().filter(|name| args.kind == Kind::Runner && name.contains('/'));
    match (query.one(remote), full_name) {
        // A hold outlasts its runner's record, and then only the target can say whose it is.
        (Err(Error::Refused(missing)), Some(name)) if missing.code == Code::NotFound => {
            let target = Query::named(Kind::Target, query.owner.clone(), name.split('/').next().unwrap_or_default());
            let owner = target.one(remote)?.id.owner;
            Some(DocumentId { kind: Kind::Runner, owner, name: name.into() })
                .filter(|id| id.runner().is_some())
                .ok_or(missing.into())
        }
        (found, _) => found.map(|item| item.id),
    }
}

fn send(remote: &Remote, change: &Change) -> Result<Held, Error> {
    let (id, reason) = (change.id.clone(), change.reason.clone());
    Ok(match change.kind {
        Some(HoldKind::Drained) => remote.call(&Drain { id, reason }),
        Some(HoldKind::Revoked) => remote.call(&Revoke { id, reason }),
        None => remote.call(&Resume { id, reason }),
    }?)
}

/// Asks by draining again, so that the last answer proves both that nothing runs and that nothing can start.
fn wait_until_idle(remote: &Remote, drain: &Change, mut in_use: usize, patience: Duration) -> Result<(), Error> {
    let (start, waiting) = (Instant::now(), progress::spinner(""));
    while in_use > 0 {
        let state = format!("the {} still has {} in use", drain.id, count(in_use, "slot"));
        if start.elapsed() >= patience {
            return Err(Error::Failed(format!("{state}; it stays drained, so wait again or cancel its work")));
        }
        waiting.set_message(format!("Waiting: {state}"));
        std::thread::sleep(ASK_EVERY);
        in_use = send(remote, drain)?.slots_in_use;
    }
    Ok(())
}
