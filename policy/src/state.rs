//! What policies remember between calls. The server stores it; this only names and computes it.

use compact_str::{CompactString, format_compact};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use usher_input::words::quoted;
use usher_input::{Invalid, Payload, checked_text};
use usher_targets::Owner;

use crate::call::Setting;
use crate::documents::{Per, State};
use crate::{Period, PolicyId, StateLookup};

/// The value that the server adds recorded costs to.
pub(crate) const COST: &str = "costUsd";
pub const MAX_STATE_BYTES: usize = 8192;

checked_text! {
    /// Names one policy's state for one conversation, turn or subject-day of one org. Has no control characters.
    pub struct StateKey, parse_key, {"type": "string"}
}

fn parse_key(text: &str) -> Result<CompactString, Invalid> {
    let (org, _) = text.split_once('|').ok_or_else(|| Invalid::new(format!("{} is not a state key", quoted(text))))?;
    org.parse::<Owner>().map(|_| text.into())
}

impl StateKey {
    /// The org whose call it was, also under a policy that `system` owns.
    pub fn owner(&self) -> Owner {
        self.0.split('|').next().and_then(|org| org.parse().ok()).unwrap_or_else(Owner::system)
    }
}

/// A value to store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateUpdate {
    pub key: StateKey,
    pub value: Payload,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// State that counts what a call costs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub key: StateKey,
    /// How long the state lasts after a change.
    pub expires_in: Period,
}

impl Budget {
    /// Adds `usd` to what is stored now. `None` unless that is a positive amount.
    pub fn charge(&self, usd: f64, state: StateLookup<'_>, now: Timestamp) -> Option<StateUpdate> {
        if usd.is_nan() || usd <= 0.0 {
            return None;
        }
        let mut values = stored(state(&self.key).as_ref()).unwrap_or_default();
        let total = values.get(COST).and_then(Value::as_f64).unwrap_or_default() + usd;
        // Rounded to billionths, so that ten calls at 0.10 have spent a budget of 1.00.
        values.insert(COST.to_owned(), ((total * 1e9).round() / 1e9).min(f64::MAX).into());
        self.update(&values, now)
    }

    pub(crate) fn update(&self, values: &Map<String, Value>, now: Timestamp) -> Option<StateUpdate> {
        let expires_at = now.checked_add(self.expires_in.duration()).unwrap_or(Timestamp::MAX);
        Some(StateUpdate { key: self.key.clone(), value: Payload::of(values).ok()?, expires_at })
    }
}

fn stored(payload: Option<&Payload>) -> Option<Map<String, Value>> {
    payload.map_or(Some(Map::new()), |payload| serde_json::from_str(payload.as_str()).ok())
}

/// One policy's state as a call finds it.
pub(crate) struct Memory {
    pub place: Budget,
    pub values: Map<String, Value>,
}

impl Memory {
    pub fn recall<C>(
        policy: &PolicyId,
        state: &State,
        setting: &Setting<'_, C>,
        lookup: StateLookup<'_>,
        now: Timestamp,
    ) -> Result<Self, String> {
        let context = setting.context;
        let lacks = |field: &str| format!("state is kept for each {}, and the context has no {field}", state.per);
        let conversation = context.conversation.as_ref().map(|id| id.as_str());
        let (id, lasts) = match state.per {
            Per::Conversation => (conversation.ok_or_else(|| lacks("conversation"))?.into(), Period::WEEK),
            Per::Turn => {
                let (turn, within) = (context.turn.as_ref().ok_or_else(|| lacks("turn"))?, conversation.unwrap_or(""));
                (format_compact!("{}|{within}|{turn}", within.len()), Period::DAY)
            }
            Per::SubjectDay => {
                let subject = context.subject.as_ref().ok_or_else(|| lacks("subject"))?;
                (format_compact!("{}|{subject}", now.strftime("%F")), Period::DAY)
            }
        };
        let key = StateKey(format_compact!("{}|{policy}|{}|{id}", setting.names.org, state.per));
        let mut held = stored(lookup(&key).as_ref()).ok_or("the stored state is not a map")?;
        let mut values = Map::new();
        for (name, declared) in &state.values {
            let value = held.remove(name.as_str()).map_or_else(|| declared.initial.to_value(), Ok);
            values.insert(name.to_string(), value.map_err(|invalid| invalid.message)?);
        }
        values.insert(COST.to_owned(), held.remove(COST).unwrap_or(0.into()));
        Ok(Self { place: Budget { key, expires_in: state.expires_in.unwrap_or(lasts) }, values })
    }
}
