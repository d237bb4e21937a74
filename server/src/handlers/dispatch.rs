use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use usher_proto::calls::{Dispatch, DispatchBatch, DispatchResult, Dispatched};
use usher_routing::{Failure, Request};
use usher_scheduler::{Invocation, Key, Place, State, Submission, Summary};

use super::{Handle, wait_for, wait_limit};
use crate::access::Principal;
use crate::app::App;
use crate::decision_service::base_verdict;
use crate::error::internal;
use crate::secrets;
use crate::writer::{Core, Cost, Updates};

/// A batch goes to the writer in pieces of this size, so that others' commands get in between.
const PIECE: usize = 32;
/// How many of a batch's calls are put to the decision service at once.
pub(super) const ASKED_AT_ONCE: usize = 16;

type Stored = Result<Arc<Invocation>, Failure>;

async fn prepare(app: &App, who: &Principal, mut request: Request) -> Result<Submission, Failure> {
    who.bind_request(&mut request)?;
    app.limits.check_context(&request.context)?;
    let id = request.context.invocation_id.clone().map_or_else(secrets::new_id, Ok)?;
    let base = base_verdict(app, request.decision.take(), usher_policy::Phase::Invocation, &request.context, &[]).await;
    let mut submission = Submission::new(id, request, base, who.token.id.clone());
    submission.trace = app.trace_of(who);
    submission.own_parent_only = who.is_confined();
    Ok(submission)
}

/// Stores the calls and waits for their results. One that is refused keeps its place.
async fn dispatch(
    app: &Arc<App>,
    who: &Principal,
    calls: Vec<Result<Submission, Failure>>,
    wait_seconds: u32,
) -> Result<Vec<Stored>, Failure> {
    let (listener, mut finished) = mpsc::unbounded_channel();
    let (mut results, mut calls) = (Vec::with_capacity(calls.len()), calls.into_iter().peekable());
    let mut pieces = Vec::new();
    while calls.peek().is_some() {
        let piece: Vec<_> = calls.by_ref().take(PIECE).collect();
        let keys: Vec<Key> = piece.iter().flatten().map(Submission::key).collect();
        let admission = app.writer.admit(keys.first().map_or(&who.token.owner, |key| &key.owner), piece.len())?;
        let cost =
            Cost { reads: keys.iter().map(|key| key.stored_in(Place::Finished)).collect(), invocations: piece.len() };
        pieces.push((admission, cost, piece));
    }
    let submitted = pieces.into_iter().map(|(admission, cost, piece)| {
        let (size, listener) = (piece.len(), (wait_seconds > 0).then(|| listener.clone()));
        let observer = app.clone();
        let submit = move |core: &mut Core| {
            let submit = |call: Result<Submission, Failure>| {
                let invocation = core.scheduler.submit_observed(call?, |decided| observer.note_dispatch(decided))?;
                listener.iter().for_each(|listener| core.listen(&invocation, Updates::Last, listener));
                Ok(invocation)
            };
            Ok(piece.into_iter().map(submit).collect::<Vec<Stored>>())
        };
        let stored = app.writer.run(admission, cost, submit);
        async move { stored.await.unwrap_or_else(|failure| vec![Err(failure); size]) }
    });
    results.extend(join_all(submitted).await.into_iter().flatten());
    drop(listener);

    if wait_seconds > 0 {
        // The channel closes when the last invocation has finished, as each holds a sender until then.
        let mut ended = HashMap::default();
        let all_ended = async {
            while let Some(invocation) = finished.recv().await {
                ended.insert(invocation.serial, invocation);
            }
        };
        wait_for(app, who, wait_limit(wait_seconds), all_ended).await?;
        for invocation in results.iter_mut().flatten() {
            ended.get(&invocation.serial).into_iter().for_each(|last| *invocation = last.clone());
        }
    }
    Ok(results)
}

/// A call that policy denied at the door is a refusal, though it is stored; a later denial is a result.
fn answer(stored: Stored) -> Result<Summary, Failure> {
    let invocation = stored?;
    match &invocation.error {
        Some(error)
            if invocation.state == State::Denied
                && invocation.approvals.is_empty()
                && invocation.attempts.is_empty() =>
        {
            Err(Failure::clone(error))
        }
        _ => Ok(invocation.summary()),
    }
}

impl Handle for Dispatch {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Summary, Failure> {
        let submission = prepare(app, who, self.request).await?;
        let mut stored = dispatch(app, who, vec![Ok(submission)], self.wait_seconds).await?;
        answer(stored.pop().unwrap_or_else(|| Err(internal("a dispatch has no result"))))
    }
}

impl Handle for DispatchBatch {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Dispatched, Failure> {
        let prepared: Vec<_> =
            self.requests.into_iter().map(|request| async { prepare(app, who, request?).await }).collect();
        let calls = stream::iter(prepared).buffered(ASKED_AT_ONCE).collect().await;
        let result = |stored| {
            answer(stored).map_or_else(DispatchResult::Error, |summary| DispatchResult::Invocation(summary.into()))
        };
        Ok(Dispatched {
            results: dispatch(app, who, calls, self.wait_seconds).await?.into_iter().map(result).collect(),
        })
    }
}
