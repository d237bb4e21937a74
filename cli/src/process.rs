//! What the commands that keep running share: threads, logs and signals.

use std::io::IsTerminal;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::Error;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Logs")]
pub struct LogArgs {
    #[arg(long, env = "USHER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// off, error, warn, info or debug
    #[arg(long, env = "USHER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

impl LogArgs {
    /// Logs go to standard error. Libraries are heard only from `warn` up: below that they print headers and bodies.
    pub fn start(&self) {
        let filter =
            Targets::new().with_target("usher", self.log_level).with_default(self.log_level.min(LevelFilter::WARN));
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        drop(tracing_subscriber::registry().with(lines.with_filter(filter)).try_init());
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// With at least one thread.
pub fn runtime(threads: usize) -> Result<Runtime, Error> {
    let built = Builder::new_multi_thread().worker_threads(threads.max(1)).enable_all().build();
    built.map_err(|cause| Error::Failed(format!("cannot start threads: {cause}")))
}

/// Resolves on SIGTERM or SIGINT. They are caught from this call on, which must be inside a Tokio runtime.
pub fn asked_to_stop() -> Result<impl Future<Output = ()> + use<>, Error> {
    let catch = |kind| signal(kind).map_err(|cause| Error::Failed(format!("cannot catch signals: {cause}")));
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Each connection takes a file descriptor, and the usual soft limit is 1,024.
pub fn allow_many_connections() {
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%cause, "the limit on open files could not be raised");
    }
}
