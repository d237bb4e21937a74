//! What `usher why` tells.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::Payload;
use usher_input::words::{count, join};
use usher_routing::{Constraint, Context, Decision, Failure, FunnelStep, InvocationId, PreferenceStep, Wishes};
use usher_targets::Name;

use crate::scheduler::{no_such_invocation, rank};
use crate::{Approval, Attempt, Grounds, Invocation, Key, Place, Scheduler, State, Summary};

const ANCESTORS: usize = 32;
/// Counting a whole backlog would hold up the writer.
const COUNTED_AHEAD: usize = 10_000;

/// An invocation or a refusal, as it was when it happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Story {
    pub invocation: Summary,
    pub context: Context,
    pub placement: Wishes,
    pub input_hash: String,
    pub submitted_by: Name,
    /// When it entered its present state.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// Absent for a hidden capability, unless the reader may see stances.
    pub decision: Option<Decision>,
    /// Each policy's stance, for `admin` and `policy-author` tokens.
    pub grounds: Option<Grounds>,
    pub funnel: Vec<FunnelStep>,
    /// The soft steps that removed somebody.
    pub preferences: Vec<PreferenceStep>,
    pub attempts: Vec<Attempt>,
    pub approvals: Vec<Approval>,
    /// The parent first.
    pub parents: Vec<InvocationId>,
    /// For unfinished work: what it is waiting for now.
    pub waiting_for: Option<String>,
    /// For waiting work that no runner could take now.
    pub no_runner_now: Option<Failure>,
    /// How many more refusals like it this record stands for.
    pub repeats: Option<u64>,
}

impl Story {
    /// What the record alone can tell.
    pub fn of(invocation: &Invocation) -> Self {
        let constraints = invocation.constraints();
        let steps = constraints.rows();
        let row = |(step, [remaining, alone]): (Constraint, &[usize; 2])| FunnelStep {
            step: Constraint { set_by: invocation.grounds.source_of(&step), ..step },
            remaining: *remaining,
            alone: *alone,
            in_conflict: false,
        };
        Self {
            invocation: invocation.summary(),
            context: invocation.context().clone(),
            placement: invocation.request.placement.clone(),
            input_hash: invocation.input_hash.clone(),
            submitted_by: invocation.submitted_by.clone(),
            since: invocation.since,
            decision: Some(Decision::clone(&invocation.decision)),
            grounds: Some(invocation.grounds.clone()),
            funnel: steps.zip(&invocation.funnel).map(row).collect(),
            preferences: invocation.preferences.clone(),
            attempts: invocation.attempts.clone(),
            approvals: invocation.approvals.clone(),
            parents: invocation.context().parent_invocation_id.iter().cloned().collect(),
            waiting_for: None,
            no_runner_now: None,
            repeats: invocation.repeats,
        }
    }

    /// For somebody who may not see stances, and so may not learn that a capability is hidden either.
    pub fn withhold_stances(&mut self) {
        if self.grounds.take().is_some_and(|grounds| grounds.hidden_because.is_some()) {
            self.decision = None;
        }
    }

    /// For somebody who may not see inputs or outputs.
    pub fn withhold_data(&mut self) {
        self.context.input = None::<Payload>;
        self.invocation.withhold_output();
    }
}

impl Scheduler {
    /// An invocation or, once that has been removed or for a refusal, its latest audit record.
    fn remembered(&self, key: &Key) -> Result<Option<std::sync::Arc<Invocation>>, Failure> {
        if let Some(invocation) = self.find(key)? {
            return Ok(Some(invocation));
        }
        let mut latest = None;
        self.ledger.archive().for_each(&key.stored_in(Place::Audit), |key, _| {
            latest = Some(key.to_owned());
            Ok(())
        })?;
        Ok(latest.map(|key| self.ledger.read(&key)).transpose()?.flatten())
    }

    /// The story of an invocation id or an audit id.
    pub fn story(&self, key: &Key) -> Result<Story, Failure> {
        let invocation = self.remembered(key)?.ok_or_else(|| no_such_invocation(key))?;
        let mut story = Story::of(&invocation);
        while let Some(id) = story.parents.last().filter(|_| story.parents.len() < ANCESTORS) {
            let parent = self.remembered(&Key { owner: key.owner.clone(), id: id.clone() })?;
            let Some(next) = parent.and_then(|parent| parent.context().parent_invocation_id.clone()) else { break };
            story.parents.push(next);
        }
        if matches!(invocation.state, State::Queued | State::AwaitingApproval) {
            story.no_runner_now = self.no_runner(&invocation);
        }
        story.waiting_for = match invocation.state {
            State::AwaitingApproval => Some(format!("approval by {}", join(&story.invocation.approver_roles, " and "))),
            State::Queued if story.no_runner_now.is_some() => Some("a runner that qualifies and is available".into()),
            State::Queued if self.is_at_running_quota(&key.owner) => {
                Some(format!("{} to fall below its maxRunning", key.owner))
            }
            State::Queued => Some(self.place_in_line(&invocation)),
            State::Running => invocation.attempts.last().map(|attempt| format!("the result from {}", attempt.runner)),
            _ => None,
        };
        Ok(story)
    }

    fn place_in_line(&self, invocation: &Invocation) -> String {
        let class = self.live.get(&invocation.key()).and_then(|live| self.queues.classes.get(&live.class?));
        let ahead = class.map_or(0, |class| class.waiting.range(..rank(invocation)).take(COUNTED_AHEAD).count());
        let at_least = if ahead == COUNTED_AHEAD { "at least " } else { "" };
        let constraints = invocation.constraints();
        let view = self.registry.fleet().view(constraints.owner());
        let runners = constraints.candidates(&view).len();
        format!(
            "a free slot on {}, behind {at_least}{} like it",
            count(runners, "qualifying runner"),
            count(ahead, "invocation")
        )
    }
}
