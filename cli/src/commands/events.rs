//! `usher events`.

use usher_proto::MAX_WAIT_SECONDS;
use usher_proto::calls::ListEvents;
use usher_targets::Owner;

use crate::output::{Output, OutputArgs};
use crate::remote::{RESTART, ServerArgs};
use crate::{Error, Exit, render};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Keep printing events as they happen
    #[arg(short, long)]
    follow: bool,
    /// Start after the event with this id [default: from the oldest that is kept]
    #[arg(long, value_name = "N")]
    after: Option<u64>,
    /// Only this org's. By default the token's, or for a system token every org's
    #[arg(long, value_name = "OWNER")]
    owner: Option<Owner>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let (mut remote, mut output) = (args.server.connect()?, Output::new(args.output));
    let mut call = ListEvents { owner: args.owner, after: args.after, wait_seconds: 0 };
    loop {
        let page = remote.call(&call)?;
        page.events.iter().try_for_each(|event| output.emit(event, || render::event(event)))?;
        output.flush()?;
        if output.is_unread() || !(page.more || args.follow) {
            return Ok(Exit::Success);
        }
        call.after = Some(page.cursor);
        if args.follow {
            call.wait_seconds = MAX_WAIT_SECONDS;
            remote.client = remote.client.with_patience(RESTART);
        }
    }
}
