//! `usher demo`.

use crate::demo::{Stage, tour, traffic};
use crate::{Error, Exit, output, process};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Afterwards keep it running, with live traffic, and print a link that signs in to the console
    #[arg(long)]
    keep: bool,
}

pub fn run(Args { keep }: Args) -> Result<Exit, Error> {
    process::runtime(process::cores())?.block_on(async {
        let stop = process::asked_to_stop()?;
        let mut stage = Stage::open().await?;
        let play = async {
            tour(&mut stage).await?;
            if keep { stay(&stage).await } else { Ok(()) }
        };
        let played = tokio::select! {
            played = play => played,
            () = stop => Ok(()),
        };
        played.and(stage.close().await)?;
        output::print(b"\nEverything has stopped, and the folder is gone. To do the same by hand: docs/tutorial.md\n")?;
        Ok(Exit::Success)
    })
}

async fn stay(stage: &Stage) -> Result<(), Error> {
    let link = stage.sign_in_link()?;
    output::print(format!("\nCalls keep coming until you press Ctrl-C. Open the console:\n\n  {link}\n").as_bytes())?;
    Ok(traffic(&stage.client_for("traffic", "router").await?).await?)
}
