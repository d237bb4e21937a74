//! The limits that an operator can set, and the refusals past them.

use jiff::SignedDuration;
use usher_input::Payload;
use usher_routing::{Code, Constraints, Context, Failure, Request, Wishes};
use usher_targets::Owner;

use crate::Scheduler;
use crate::size::{PLACEMENT_BYTES, json_len};

/// The times and sizes that an operator can set.
#[derive(Debug, Clone, PartialEq)]
pub struct Limits {
    /// How long a runner may be silent.
    pub lease: SignedDuration,
    pub retention: SignedDuration,
    /// For audit records and the journal.
    pub audit_retention: SignedDuration,
    /// For an input, and for an output.
    pub payload_bytes: usize,
    /// For each org, unless its `Quota` says otherwise.
    pub waiting: u32,
    pub org_bytes: u64,
    /// Distinct sets of constraints among one org's waiting work.
    pub classes: usize,
    /// The inputs of one org's unfinished work, which are held in memory.
    pub unfinished_bytes: u64,
    pub store_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            lease: SignedDuration::from_secs(15),
            retention: SignedDuration::from_hours(7 * 24),
            audit_retention: SignedDuration::from_hours(90 * 24),
            payload_bytes: 512 << 10,
            waiting: 100_000,
            org_bytes: 8 << 30,
            classes: 10_000,
            unfinished_bytes: 1 << 30,
            store_bytes: 32 << 30,
        }
    }
}

fn exhausted(message: String) -> Failure {
    Failure::new(Code::ResourceExhausted, message)
}

impl Limits {
    /// The most that `usage` or `attributes` may hold.
    const SIDE_PAYLOAD_BYTES: usize = 64 << 10;

    /// Refuses a context whose payloads are past their limits.
    pub fn check_context<C>(&self, context: &Context<C>) -> Result<(), Failure> {
        self.check_payload("input", context.input.as_ref(), self.payload_bytes)?;
        self.check_side_payload("usage", context.usage.as_ref())?;
        self.check_side_payload("attributes", context.attributes.as_ref())
    }

    /// Only its selector can make a placement large.
    pub fn check_placement(&self, placement: &Wishes) -> Result<(), Failure> {
        if !placement.selector.is_empty() && json_len(placement) > PLACEMENT_BYTES {
            let message = format!("the placement is past the limit of {PLACEMENT_BYTES} bytes; shorten its selector");
            return Err(Failure::new(Code::TooLarge, message));
        }
        Ok(())
    }

    pub fn check_side_payload(&self, name: &str, payload: Option<&Payload>) -> Result<(), Failure> {
        self.check_payload(name, payload, Self::SIDE_PAYLOAD_BYTES)
    }

    pub fn check_payload(&self, name: &str, payload: Option<&Payload>, most: usize) -> Result<(), Failure> {
        match payload.map(|payload| payload.as_str().len()).filter(|&size| size > most) {
            Some(size) => {
                let message = format!(
                    "the {name} has {size} bytes and the limit is {most}; pass a reference to the data instead"
                );
                Err(Failure::new(Code::TooLarge, message))
            }
            None => Ok(()),
        }
    }
}

impl Scheduler {
    pub(crate) fn check_room(&self, request: &Request) -> Result<(), Failure> {
        let (context, limits, owner) = (&request.context, &self.limits, request.context.space.owner());
        limits.check_context(context)?;
        limits.check_placement(&request.placement)?;
        let (waiting, bytes) =
            self.queues.orgs.get(&owner).map_or((0, 0), |org| (org.unfinished - org.running, org.bytes));
        let most = self.registry.quota(&owner).and_then(|quota| quota.max_queued).unwrap_or(limits.waiting);
        if waiting >= most {
            return Err(exhausted(format!(
                "{owner} has reached its limit of {most} waiting invocations (maxQueued in its Quota)"
            )));
        }
        if bytes >= limits.unfinished_bytes {
            let most = limits.unfinished_bytes >> 20;
            return Err(exhausted(format!(
                "the inputs of {owner}'s unfinished work have reached the limit of {most} MiB"
            )));
        }
        self.check_budget(&owner)
    }

    /// The bytes that an org has in the store, and the most that it may have.
    pub fn store_use(&self, owner: &Owner) -> [u64; 2] {
        let used = self.ledger.usage(owner) + self.queues.orgs.get(owner).map_or(0, |org| org.bytes);
        let share = self.registry.quota(owner).and_then(|quota| quota.max_store_bytes).unwrap_or(self.limits.org_bytes);
        [used, share]
    }

    /// Refuses to add to a store, or an org's share of it, that is full. Nothing is dropped early to make room.
    pub(crate) fn check_budget(&self, owner: &Owner) -> Result<(), Failure> {
        let [used, share] = self.store_use(owner);
        let message = if used >= share {
            format!(
                "{owner} has used its share of the store, {share} bytes with history; raise maxStoreBytes in its Quota"
            )
        } else if self.stored_bytes() >= self.limits.store_bytes {
            format!("the store has reached its budget of {} bytes; raise --store-budget", self.limits.store_bytes)
        } else if self.store_nearly_full {
            "etcd is near its space quota, so new work is refused; raise its --quota-backend-bytes and --etcd-quota"
                .into()
        } else {
            return Ok(());
        };
        Err(exhausted(message + ", or shorten --retention or --audit-retention"))
    }

    pub(crate) fn check_classes(&self, constraints: &Constraints) -> Result<(), Failure> {
        let (owner, most) = (constraints.owner(), self.limits.classes);
        if self.queues.orgs.get(owner).is_some_and(|org| org.classes.len() >= most)
            && !self.queues.has_class(constraints)
        {
            return Err(exhausted(format!(
                "{owner}'s waiting work has reached the limit of {most} distinct sets of constraints"
            )));
        }
        Ok(())
    }
}
