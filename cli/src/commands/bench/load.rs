//! Calling a server as hard as was asked, and timing it honestly.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tokio::time::Instant;
use usher_routing::{Code, Failure};

use crate::Error;

/// Connections open and caches fill in this share of the run's length, which comes first and is not counted.
const WARM_UP: f64 = 0.1;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Load {
    /// How many calls are in flight at once
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    pub callers: u32,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=86_400))]
    pub seconds: u32,
    /// Start this many calls a second on a fixed schedule, in place of one after another
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
}

/// In milliseconds.
#[derive(Debug, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl From<&Histogram<u64>> for Percentiles {
    fn from(micros: &Histogram<u64>) -> Self {
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| micros.value_at_quantile(q) as f64 / 1000.0);
        Self { p50, p90, p99, p999, max }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    /// Requests that got their right answer during the run, whenever they were sent. A batch counts each of its own.
    pub completed: u64,
    pub per_second: f64,
    /// From sending a call to its answer.
    pub service_ms: Percentiles,
    /// The same with the calls that a stall kept from being sent, which plain timing leaves out.
    pub latency_ms: Percentiles,
    /// Calls that failed, by code.
    pub failures: BTreeMap<Code, u64>,
    pub first_failure: Option<String>,
}

struct Tally {
    completed: u64,
    service: Histogram<u64>,
    since_due: Histogram<u64>,
    failures: BTreeMap<Code, u64>,
    first_failure: Option<String>,
}

/// Makes `call` until the time is up. It is given a serial number, and says how many requests it completed.
pub async fn drive<F: Future<Output = Result<u64, Failure>> + Send>(
    load: Load,
    call: impl Fn(u64) -> F + Send + Sync + 'static,
) -> Result<Measured, Error> {
    let histogram = || Histogram::new(3).map_err(|cause| Error::Failed(cause.to_string()));
    let tally = Tally {
        completed: 0,
        service: histogram()?,
        since_due: histogram()?,
        failures: BTreeMap::new(),
        first_failure: None,
    };
    let shared = Arc::new((call, AtomicU64::new(0), parking_lot::Mutex::new(tally)));
    let (length, begin) = (Duration::from_secs(load.seconds.into()), Instant::now());
    let start = begin + length.mul_f64(WARM_UP).min(Duration::from_secs(1));
    let end = start + length;

    let mut callers = tokio::task::JoinSet::new();
    for _ in 0..load.callers {
        let shared = shared.clone();
        callers.spawn(async move {
            let (call, serials, tally) = &*shared;
            loop {
                let (serial, now) = (serials.fetch_add(1, Ordering::Relaxed), Instant::now());
                let due =
                    load.rate.map_or(now, |rate| begin + Duration::from_secs_f64(serial as f64 / f64::from(rate)));
                if due.max(now) >= end {
                    return;
                }
                if due > now {
                    tokio::time::sleep_until(due).await;
                }
                // A timer wakes up to a millisecond late, which is no fault of the server's.
                let sent = Instant::now();
                let due = if due > now { sent } else { due };
                let result = call(serial).await;
                let is_refused = result.is_err();
                let answered = Instant::now();
                {
                    let mut tally = tally.lock();
                    if (start..end).contains(&answered) {
                        tally.completed += result.as_ref().copied().unwrap_or_default();
                    }
                    tally.add(result.map(drop), sent >= start, answered - sent, answered - due);
                }
                if is_refused && load.rate.is_none() {
                    tokio::time::sleep(PAUSE_AFTER_REFUSAL).await;
                }
            }
        });
    }
    let bar = ProgressBar::new(load.seconds.into());
    ProgressStyle::with_template("{bar:30} {pos}/{len} s  {msg}").into_iter().for_each(|style| bar.set_style(style));
    while !callers.is_empty() {
        drop(tokio::time::timeout(Duration::from_millis(250), callers.join_next()).await);
        bar.set_position(start.elapsed().as_secs());
        bar.set_message(format!(
            "{:.0} a second",
            shared.2.lock().completed as f64 / start.elapsed().as_secs_f64().max(0.1)
        ));
    }
    bar.finish_and_clear();
    let tally = shared.2.lock();
    // With no schedule, a stall hides as many calls as would have fitted in it at the usual pace.
    let usual = if load.rate.is_some() { 0 } else { tally.service.value_at_quantile(0.5) };
    Ok(Measured {
        completed: tally.completed,
        per_second: tally.completed as f64 / length.as_secs_f64(),
        service_ms: (&tally.service).into(),
        latency_ms: (&tally.since_due.clone_correct(usual)).into(),
        failures: tally.failures.clone(),
        first_failure: tally.first_failure.clone(),
    })
}

impl Tally {
    fn add(&mut self, result: Result<(), Failure>, counts: bool, service: Duration, since_due: Duration) {
        match result {
            Ok(()) if counts => {
                // A histogram that resizes itself takes any value.
                let _ = (
                    self.service.record(service.as_micros() as u64),
                    self.since_due.record(since_due.as_micros() as u64),
                );
            }
            Ok(()) => {}
            Err(failure) => {
                *self.failures.entry(failure.code).or_default() += 1;
                self.first_failure.get_or_insert_with(|| failure.to_string());
            }
        }
    }
}
