//! A sealed batch: written, and only then published, delivered and answered. None of that needs the scheduler, so
//! another thread can do it while the writer runs the next commands.

use usher_routing::{Code, Failure};
use usher_scheduler::{Batch, Record};
use usher_store::{Store, StoreError, Write};

use super::Reply;
use super::core::Notice;
use crate::app::App;
use crate::error::{internal, unavailable};

pub(super) fn store_failure(error: StoreError) -> Failure {
    match error {
        StoreError::Full(_) => Failure::new(Code::ResourceExhausted, format!("{error}; nothing acknowledged is lost")),
        _ => unavailable(error),
    }
}

pub(super) fn write(app: &App, store: &dyn Store, records: Vec<Record>) -> Result<(), Failure> {
    if records.is_empty() {
        // Reads and heartbeats write nothing, so no transaction would find that the lead is gone.
        return store.check_current().map_err(store_failure);
    }
    let write = |(key, value)| match value {
        Some(value) => Write::Put(key, value),
        None => Write::Delete(key),
    };
    let _timer = app.meters.commit_seconds.start_timer();
    store.commit(records.into_iter().map(write).collect()).map_err(store_failure)
}

pub(super) struct Commit {
    pub(super) batch: Batch,
    pub(super) notices: Vec<Notice>,
    pub(super) replies: Vec<Reply>,
}

impl Commit {
    /// Tells `settled` how it went as soon as the next commit may begin.
    pub(super) fn make(self, app: &App, store: &dyn Store, settled: impl FnOnce(Result<(), Failure>)) {
        let Self { batch, notices, replies } = self;
        let outcome =
            write(app, store, batch.writes).and_then(|()| app.publish(&batch.edits, &batch.loads).map_err(internal));
        match &outcome {
            Ok(()) => {
                app.journal.send_if_modified(|last| std::mem::replace(last, batch.last_event) != batch.last_event);
                batch.effects.iter().for_each(|effect| app.note_effect(effect));
                notices.into_iter().for_each(Notice::send);
            }
            // Before anybody is answered, so that readiness agrees with what they are told.
            Err(failure) => drop(app.outage.send_replace(Some(failure.clone()))),
        }
        replies.into_iter().for_each(|reply| reply(outcome.as_ref().copied()));
        settled(outcome);
    }
}
