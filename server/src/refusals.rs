//! `Route` commits nothing, so its latest refusals are kept here for `usher why`, until a restart.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use usher_routing::{InvocationId, Outcome, Request};
use usher_scheduler::{Base, Grounds, Invocation, Key, State, Story, Submission};
use usher_targets::Owner;

use crate::access::Principal;
use crate::secrets;

const KEPT_BYTES: usize = 32 << 20;
/// A record counts as at least this, so that at most 4,096 are kept.
const LEAST_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct RefusalLog(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    orgs: HashMap<Owner, Shelf>,
    bytes: usize,
}

/// One org's records, oldest first. As JSON, so that their size is known.
#[derive(Default)]
struct Shelf {
    records: VecDeque<(InvocationId, Box<[u8]>)>,
    bytes: usize,
}

impl Kept {
    /// Room is made by an org that has at least an equal share, so one org's flood costs no other its records.
    fn add(&mut self, Key { owner, id }: Key, json: Box<[u8]>) {
        let (shelf, size) = (self.orgs.entry(owner.clone()).or_default(), json.len().max(LEAST_BYTES));
        shelf.records.push_back((id, json));
        shelf.bytes += size;
        self.bytes += size;
        while self.bytes > KEPT_BYTES {
            let (orgs, total) = (self.orgs.len(), self.bytes);
            let has_a_share = |shelf: &Shelf| shelf.bytes * orgs >= total;
            let own = self.orgs.get_key_value(&owner).filter(|(_, own)| own.records.len() > 1);
            let others = self.orgs.iter().filter(|(other, _)| **other != owner);
            let giver =
                own.into_iter().chain(others).find(|(_, shelf)| has_a_share(shelf)).map_or(&owner, |found| found.0);
            let Entry::Occupied(mut shelf) = self.orgs.entry(giver.clone()) else { return };
            let freed = shelf.get_mut().records.pop_front().map_or(0, |(_, oldest)| oldest.len().max(LEAST_BYTES));
            shelf.get_mut().bytes -= freed;
            self.bytes -= freed;
            if shelf.get().records.is_empty() {
                shelf.remove();
            }
        }
    }
}

impl RefusalLog {
    /// Keeps `outcome` if it is a denial or a no-runner refusal, and gives it its audit id.
    pub(crate) fn note(
        &self,
        outcome: &mut Outcome,
        request: Request,
        decision: usher_routing::Decision,
        grounds: Grounds,
        who: &Principal,
    ) {
        let state = if matches!(outcome, Outcome::Denied { .. }) { State::Denied } else { State::Failed };
        let (Some(error), Ok(id)) = (outcome.error_mut(), secrets::new_id()) else { return };
        let submission = Submission::new(id, request, Base::Grants, who.token.id.clone());
        let mut record = submission.into_invocation(decision, grounds, 0, Timestamp::now());
        let context = &mut std::sync::Arc::make_mut(&mut record.request).context;
        (context.input, context.usage, context.attributes) = (None, None, None);
        error.audit_id = Some(record.id.as_str().into());
        (record.state, record.error) = (state, Some(Box::new(error.clone())));
        let json = serde_json::to_vec(&record).unwrap_or_default();
        self.0.lock().add(record.key(), json.into());
    }

    pub(crate) fn owner_of(&self, id: &InvocationId) -> Option<Owner> {
        let has_it = |shelf: &Shelf| shelf.records.iter().any(|(held, _)| held == id);
        self.0.lock().orgs.iter().find(|(_, shelf)| has_it(shelf)).map(|(owner, _)| owner.clone())
    }

    pub(crate) fn story(&self, key: &Key) -> Option<Story> {
        let json = self.0.lock().orgs.get(&key.owner)?.records.iter().rev().find(|(id, _)| *id == key.id)?.1.clone();
        serde_json::from_slice::<Invocation>(&json).ok().as_ref().map(Story::of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_displaces_only_its_own_orgs() {
        let mut kept = Kept::default();
        let mut refuse = |org: &str, times| {
            let key = Key { owner: org.parse().unwrap(), id: "refusal".parse().unwrap() };
            (0..times).for_each(|_| kept.add(key.clone(), Box::default()));
        };
        refuse("orgs/early", 5);
        refuse("orgs/flood", 10_000);
        refuse("orgs/late", 7);
        let held = ["orgs/early", "orgs/flood", "orgs/late"].map(|org| kept.orgs[org].records.len());
        assert_eq!(held, [5, 4096 - 12, 7]);
    }
}
