//! What diagnostics do in the background.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{handover, routes};
use crate::app::App;

/// New routes and outcomes are stored this often, and routes that have only been counted further this often.
const SAVE_NEWS_EVERY: Duration = Duration::from_secs(5);
const SAVE_COUNTS_EVERY: Duration = Duration::from_secs(600);
const EXPORT_EVERY: Duration = Duration::from_millis(500);
/// How long a stop waits for a store, a leader or a collector that does not answer.
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(3);

/// Stores routes, samples the counters and exports spans until `stop` resolves, and then a last time.
pub(crate) async fn keep_up(app: &Arc<App>, stop: impl Future<Output = ()>) {
    let (tell, told) = tokio::sync::watch::channel(());
    let goes_on = async |pause| tokio::time::timeout(pause, told.clone().changed()).await.is_err();
    let routes = async {
        let mut counts_saved = Instant::now();
        while goes_on(SAVE_NEWS_EVERY).await {
            app.meters.sample(Timestamp::now());
            let with_counts = counts_saved.elapsed() >= SAVE_COUNTS_EVERY;
            if with_counts {
                counts_saved = Instant::now();
            }
            save(app, with_counts).await;
        }
        save(app, true).await;
    };
    let spans = async {
        let Some(exporter) = &app.exporter else { return };
        while goes_on(EXPORT_EVERY).await {
            exporter.flush().await;
        }
        exporter.flush().await;
    };
    let deadline = async {
        stop.await;
        drop(tell);
        tokio::time::sleep(LAST_WORDS_WITHIN).await;
    };
    tokio::select! {
        _ = futures_util::future::join(routes, spans) => {}
        () = deadline => tracing::warn!("stopping before the last routes were stored or the last spans exported"),
    }
}

/// Routes are advice, so failing to store them stops nothing; they are tried again next time.
async fn save(app: &Arc<App>, with_counts: bool) {
    let is_leading = *app.leading.borrow();
    let saved = match app.routes.courier.get().filter(|_| !is_leading) {
        Some(courier) => handover::send(app, courier).await,
        None => routes::save(app, with_counts).await,
    };
    if let Err(failure) = saved {
        tracing::warn!(cause = failure.message, "the remembered routes could not be stored");
    }
}
