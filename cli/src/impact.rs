//! Showing what a change would break before making it.

use std::io::{self, IsTerminal};

use serde::Serialize;
use usher_diagnostics::Impact;
use usher_proto::calls::Plan;
use usher_routing::Code;

use crate::output::{self, Format, Output, OutputArgs};
use crate::remote::Remote;
use crate::{Error, Exit, progress, render};

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct ConsentArgs {
    /// Check everything and say what would change and break, but change nothing. Exits with 3 if a route would break
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask before breaking a route. Without a terminal, nothing is asked anyway
    #[arg(short = 'y', long)]
    pub yes: bool,
}

pub fn exit(impact: &Impact) -> Exit {
    if impact.breaks() { Exit::NoRunner } else { Exit::Success }
}

/// The impact of a change that is about to be made.
pub struct Foreseen {
    impact: Impact,
    dry_run: bool,
    output: Output,
}

/// Prints the impact of `plan`, and on a terminal asks before anything breaks.
///
/// A plan that cannot be had stops nothing: the change itself gives the better refusal, and an urgent one must go on.
pub fn foresee(remote: &Remote, plan: Plan, consent: ConsentArgs, format: OutputArgs) -> Result<Foreseen, Error> {
    let working = progress::spinner("Planning");
    let planned = remote.call(&Plan { impact_only: true, ..plan });
    drop(working);
    let impact = match planned {
        Ok(planned) => planned.impact,
        Err(failure) if matches!(failure.code, Code::Unavailable | Code::ResourceExhausted | Code::Internal) => {
            if consent.dry_run {
                return Err(failure.into());
            }
            let warning = format!("warning: what this would break is not known: {}", failure.message);
            output::eprint(&format!("{}\n", render::paint(render::WARN, warning)));
            Impact::default()
        }
        Err(_) => Impact::default(),
    };
    let (mut output, text) = (Output::new(format), render::impact::impact(&impact));
    output.remark(&text).and_then(|()| output.flush())?;
    if impact.breaks() && !consent.dry_run && !consent.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
        let is_on_screen = format.format == Format::Text && io::stdout().is_terminal();
        if !output::agrees(&format!("{}Go ahead?", if is_on_screen { "" } else { &text })) {
            return Err(Error::Failed("nothing was changed".into()));
        }
    }
    Ok(Foreseen { impact, dry_run: consent.dry_run, output })
}

impl Foreseen {
    /// Prints the change's own answer. As data, it gains the field `impact` if there is any.
    pub fn finish(self, answer: &impl Serialize, text: impl FnOnce() -> String) -> Result<Exit, Error> {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            answer: T,
            #[serde(skip_serializing_if = "Option::is_none")]
            impact: Option<&'a Impact>,
        }
        let impact = Some(&self.impact).filter(|impact| **impact != Impact::default());
        let done = self.output.finish(&Both { answer, impact }, text)?;
        Ok(if self.dry_run { exit(&self.impact) } else { done })
    }
}
