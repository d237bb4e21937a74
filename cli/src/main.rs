//! The `usher` command.

mod answers;
mod asking;
mod batch;
mod batching;
mod commands;
mod demo;
mod error;
mod etcd;
mod files;
mod impact;
mod judge;
mod lookup;
mod output;
mod process;
mod program;
mod progress;
mod remote;
mod render;
mod units;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::*;
use crate::error::{Error, Exit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Routes each call to a runner that policy allows, or explains why there is none.
#[derive(Parser)]
#[command(name = "usher", version, after_help = error::EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch Usher work: a server, runners and a few calls, with nothing to set up
    Demo(commands::demo::Args),
    /// Choose a runner for each request, or say why there is none
    Route(route::Args),
    /// Show every step that leads to a request's answer
    Explain(explain::Args),
    /// Route each request, store it and get it run
    Dispatch(dispatch::Args),
    /// Tell the story of an invocation or a refusal
    #[command(visible_alias = "why-denied")]
    Why(invocation::Args),
    /// End an invocation that has not finished
    Cancel(invocation::Args),
    /// Let an invocation that awaits approval run
    Approve(invocation::AnswerArgs),
    /// Refuse an invocation that awaits approval
    Reject(invocation::AnswerArgs),
    /// Print the journal
    Events(events::Args),
    /// Give policy's decision on each request, and dispatch nothing
    Check(check::Args),
    /// List the capabilities that a subject may call
    Capabilities(capabilities::Args),
    /// Test and inspect policies
    Policy(policy::Args),
    /// Run the server
    Serve(serve::Args),
    /// Set what some runners may claim, and make their token
    Enroll(enroll::Args),
    /// Turn any program into a runner
    Runner(runner::Args),
    #[command(hide = true)]
    RunnerWarden,
    /// Create or change the documents of some files: all of them or none
    Apply(apply::Args),
    /// Say which routes a change would break or mend, and change nothing
    Plan(plan::Args),
    /// Find what is wrong with the fleet, or about to be
    Doctor(doctor::Args),
    /// List documents, invocations or routes
    Get(get::Args),
    /// Show one document, and what the server knows about it
    Describe(describe::Args),
    /// Delete documents: all of them or none
    Delete(delete::Args),
    /// Print every document, in a form that apply and route --fleet read back
    Export(export::Args),
    /// Give a target or runner no new work
    Drain(holds::DrainArgs),
    /// End a drain or a revocation
    Resume(holds::Args),
    /// Cut a target or runner off at once, and refuse its results
    Revoke(holds::Args),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Manage the keys that sign job tokens
    #[command(subcommand)]
    Keys(token::KeysCommand),
    /// Describe the token in use
    Whoami(token::Args),
    /// Save a consistent copy of a running server's store
    Backup(backup::Args),
    /// Fill an empty store from a backup
    Restore(restore::Args),
    /// Load a server, and report its rate and latency
    #[command(subcommand)]
    Bench(bench::Args),
    /// Print the JSON Schema of a kind of file, for editors
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Route(args) => route::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Dispatch(args) => dispatch::run(args),
        Command::Why(args) => invocation::why(args),
        Command::Cancel(args) => invocation::cancel(args),
        Command::Approve(args) => invocation::approve(args),
        Command::Reject(args) => invocation::reject(args),
        Command::Events(args) => events::run(args),
        Command::Check(args) => check::run(args),
        Command::Capabilities(args) => capabilities::run(args),
        Command::Policy(args) => policy::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Demo(args) => commands::demo::run(args),
        Command::Enroll(args) => enroll::run(args),
        Command::Runner(args) => runner::run(args),
        Command::RunnerWarden => program::warden::run(),
        Command::Apply(args) => apply::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Get(args) => get::run(args),
        Command::Describe(args) => describe::run(args),
        Command::Delete(args) => delete::run(args),
        Command::Export(args) => export::run(args),
        Command::Drain(args) => holds::drain(args),
        Command::Resume(args) => holds::resume(args),
        Command::Revoke(args) => holds::revoke(args),
        Command::Token(command) => token::run(command),
        Command::Keys(command) => token::keys(command),
        Command::Whoami(args) => token::whoami(args),
        Command::Backup(args) => backup::run(args),
        Command::Restore(args) => restore::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    };
    result.unwrap_or_else(Error::report).into()
}
