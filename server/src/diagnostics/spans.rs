//! Spans of routes and invocations, sent to a collector as OTLP over HTTP, in its JSON encoding.
//!
//! A span names the org, the capability, the runner and the outcome, and never holds an input or an output. Spans
//! wait in a bounded queue, and are dropped and counted when the collector cannot keep up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use usher_diagnostics::{RouteOutcome, Sighting};
use usher_routing::{Context, Purpose};
use usher_scheduler::{Ending, Invocation, Trace};

use crate::outbound::Outbound;
use crate::{Otlp, StartError};

const QUEUED: usize = 8192;
const SENT_AT_ONCE: usize = 512;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before each new try of a batch that may yet be taken.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// OTLP's numbers for a span's kind and status.
const INTERNAL: u8 = 1;
const SERVER: u8 = 2;
const ERROR: u8 = 2;

struct Span {
    trace: Arc<Trace>,
    id: String,
    /// `None` for a child of the caller's span.
    parent: Option<String>,
    name: &'static str,
    times: [Timestamp; 2],
    attributes: Vec<(&'static str, String)>,
    error: Option<&'static str>,
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn about(context: &Context) -> Vec<(&'static str, String)> {
    let mut attributes =
        vec![("usher.space", context.space.to_string()), ("usher.capability", context.capability.to_string())];
    attributes.extend(context.invocation_id.as_ref().map(|id| ("usher.invocation.id", id.to_string())));
    attributes
}

impl Span {
    fn to_json(&self) -> Value {
        let [start, end] =
            [self.times[0], self.times[1].max(self.times[0])].map(|time| time.as_nanosecond().to_string());
        json!({
            "traceId": self.trace.id,
            "spanId": self.id,
            "traceState": self.trace.state.as_deref().unwrap_or_default(),
            "parentSpanId": self.parent.as_deref().or(self.trace.parent.as_deref()).unwrap_or_default(),
            "name": self.name,
            "kind": if self.parent.is_some() { INTERNAL } else { SERVER },
            "startTimeUnixNano": start,
            "endTimeUnixNano": end,
            "attributes": self.attributes.iter().map(|(key, value)| attribute(key, value)).collect::<Vec<_>>(),
            "status": self.error.map_or(json!({}), |message| json!({"code": ERROR, "message": message})),
        })
    }
}

pub(crate) struct Exporter {
    collector: Outbound,
    sample: f64,
    queue: Mutex<Vec<Span>>,
    pub(crate) dropped: AtomicU64,
}

impl Exporter {
    pub(crate) fn new(config: &Otlp) -> Result<Self, StartError> {
        if !(0.0..=1.0).contains(&config.sample) {
            return Err(StartError::Setting("--otlp-sample is from 0 to 1".into()));
        }
        let mut url = config.endpoint.clone();
        url.set_path(&format!(
            "{}/v1/traces",
            config.endpoint.path().trim_end_matches('/').trim_end_matches("/v1/traces")
        ));
        Ok(Self {
            collector: Outbound::new("--otlp-endpoint", url, config.token_file.as_deref(), TIMEOUT)?,
            sample: config.sample,
            queue: Mutex::default(),
            dropped: AtomicU64::default(),
        })
    }

    /// A caller's choice of whether to sample is followed. Of calls with no trace, a share begin one.
    pub(crate) fn adopt(&self, callers: Option<&Trace>) -> Option<Trace> {
        match callers {
            Some(trace) => Some(Trace { exported: trace.is_sampled(), ..trace.clone() }),
            None => (fastrand::f64() < self.sample).then(|| Trace::begin(fastrand::u128(..))),
        }
    }

    fn push(&self, spans: impl IntoIterator<Item = Span>) {
        let mut queue = self.queue.lock();
        for span in spans {
            if queue.len() < QUEUED {
                queue.push(span);
            } else {
                self.dropped.fetch_add(1, Relaxed);
            }
        }
    }

    /// The span of a call that was answered at once.
    pub(crate) fn answer(&self, trace: &Arc<Trace>, sighting: &Sighting<'_>, runner: Option<String>) {
        let mut attributes = about(&sighting.request.context);
        attributes.push(("usher.outcome", sighting.outcome().to_string()));
        attributes.extend(runner.map(|runner| ("usher.runner", runner)));
        attributes.extend(sighting.eliminated_by.map(|step| ("usher.eliminated_by", step.to_string())));
        self.push([Span {
            trace: trace.clone(),
            id: format!("{:016x}", fastrand::u64(1..)),
            parent: None,
            name: if sighting.purpose == Purpose::Route { "usher.route" } else { "usher.dispatch" },
            times: [sighting.at, Timestamp::now()],
            attributes,
            error: (sighting.outcome() == RouteOutcome::NoRunner).then_some("NO_RUNNER_AVAILABLE"),
        }]);
    }

    /// The spans of an invocation that has ended: itself, its wait and each attempt.
    pub(crate) fn invocation(&self, invocation: &Invocation) {
        let Some(trace) = invocation.trace.as_ref().filter(|trace| trace.exported) else { return };
        let (own, error) =
            (invocation.span_id("invocation"), invocation.error.as_ref().map(|error| error.code.as_str()));
        let child = |name, id, times, attributes, error| Span {
            trace: trace.clone(),
            id,
            parent: Some(own.clone()),
            name,
            times,
            attributes,
            error,
        };
        let starts = || invocation.attempts.iter().map(|attempt| attempt.started_at).chain([invocation.since]);
        let waited = [invocation.created_at, starts().next().unwrap_or(invocation.since)];
        let mut spans = vec![child("usher.wait", invocation.span_id("wait"), waited, Vec::new(), None)];
        for ((attempt, end), number) in invocation.attempts.iter().zip(starts().skip(1)).zip(1usize..) {
            let lost = (attempt.ending == Some(Ending::Lost)).then_some("RUNNER_LOST");
            let error = lost.or(error.filter(|_| number == invocation.attempts.len()));
            let runner = vec![("usher.runner", attempt.runner.to_string())];
            spans.push(child("usher.attempt", invocation.span_id(number), [attempt.started_at, end], runner, error));
        }
        let mut attributes = about(invocation.context());
        attributes.push(("usher.state", invocation.state.to_string()));
        let times = [invocation.created_at, invocation.since];
        spans.push(Span { parent: None, ..child("usher.invocation", own.clone(), times, attributes, error) });
        self.push(spans);
    }

    /// Sends what is queued.
    pub(crate) async fn flush(&self) {
        let spans = std::mem::take(&mut *self.queue.lock());
        for (sent, batch) in spans.chunks(SENT_AT_ONCE).enumerate() {
            if let Err(cause) = self.send(batch).await {
                let lost = (spans.len() - sent * SENT_AT_ONCE) as u64;
                if self.dropped.fetch_add(lost, Relaxed) == 0 {
                    let cause = cause.without_url();
                    tracing::warn!(%cause, "spans could not be exported; usher_spans_dropped_total counts them from now on");
                }
                return;
            }
        }
    }

    async fn send(&self, spans: &[Span]) -> reqwest::Result<()> {
        let version = env!("CARGO_PKG_VERSION");
        let body = json!({"resourceSpans": [{
            "resource": {"attributes": [attribute("service.name", "usher"), attribute("service.version", version)]},
            "scopeSpans": [{"scope": {"name": "usher", "version": version}, "spans": spans.iter().map(Span::to_json).collect::<Vec<_>>()}],
        }]});
        let (body, mut pauses) = (body.to_string().into_bytes(), PAUSES.into_iter());
        loop {
            let sent = self.collector.post(body.clone()).await;
            let Err(cause) = sent.and_then(reqwest::Response::error_for_status) else { return Ok(()) };
            let may_pass = cause.status().is_none_or(|status| matches!(status.as_u16(), 429 | 502..=504));
            tokio::time::sleep(pauses.next().filter(|_| may_pass).ok_or(cause)?).await;
        }
    }
}
