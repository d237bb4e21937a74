//! `usher why`, `cancel`, `approve` and `reject`: the commands about one invocation.

use std::io::{self, IsTerminal};

use usher_proto::calls::{Approve, Cancel, Reject, Why};
use usher_routing::InvocationId;
use usher_scheduler::{State, Summary};
use usher_targets::Owner;

use crate::output::{self, Format, Output, OutputArgs};
use crate::remote::{Remote, ServerArgs};
use crate::{Error, Exit, render};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The invocation's id. `why` also takes the audit id of a refusal
    id: InvocationId,
    /// Its org. By default the token's, or for a system token the one org that has the id
    #[arg(long, value_name = "OWNER")]
    owner: Option<Owner>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct AnswerArgs {
    /// Kept in the audit record. The caller sees the comment on a rejection
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Do not ask first. Without a terminal nothing is asked either
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    invocation: Args,
}

pub fn why(Args { id, owner, output, server }: Args) -> Result<Exit, Error> {
    let story = server.connect()?.call(&Why { id, owner })?;
    Output::new(output).finish(&story, || render::story(&story))
}

pub fn cancel(Args { id, owner, output, server }: Args) -> Result<Exit, Error> {
    let invocation = server.connect()?.call(&Cancel { id, owner })?;
    show(&invocation, output)?;
    match invocation.state {
        State::Cancelled => Ok(Exit::Success),
        state => Err(Error::Failed(format!("it had already ended as {state}, so nothing was cancelled"))),
    }
}

/// The exit code is the invocation's, as policy is asked again and may deny it or want another approval.
pub fn approve(args: AnswerArgs) -> Result<Exit, Error> {
    let (remote, owner) = confirm(&args, "Approve")?;
    let invocation = remote.call(&Approve { id: args.invocation.id, owner: Some(owner), comment: args.comment })?;
    show(&invocation, args.invocation.output).map(|_| Exit::from(&invocation))
}

pub fn reject(args: AnswerArgs) -> Result<Exit, Error> {
    let (remote, owner) = confirm(&args, "Reject")?;
    let invocation = remote.call(&Reject { id: args.invocation.id, owner: Some(owner), comment: args.comment })?;
    show(&invocation, args.invocation.output)
}

/// Shows what is to be answered, and gives the owner of the very invocation that was shown.
fn confirm(AnswerArgs { yes, invocation: args, .. }: &AnswerArgs, verb: &str) -> Result<(Remote, Owner), Error> {
    let remote = args.server.connect()?;
    let story = remote.call(&Why { id: args.id.clone(), owner: args.owner.clone() })?;
    // In any other state the server refuses the answer, and says why.
    if story.invocation.state == State::AwaitingApproval {
        let briefing = render::briefing(&story);
        if !yes && io::stdin().is_terminal() {
            if !output::agrees(&format!("{briefing}{verb} it?")) {
                return Err(Error::Failed("no answer was given; it still awaits approval".into()));
            }
        } else if args.output.format == Format::Text {
            let mut output = Output::new(args.output);
            output.remark(&briefing)?;
            output.flush()?;
        }
    }
    Ok((remote, story.invocation.owner))
}

fn show(invocation: &Summary, output: OutputArgs) -> Result<Exit, Error> {
    Output::new(output).finish(invocation, || render::invocation(invocation))
}
