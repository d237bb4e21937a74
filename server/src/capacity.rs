//! What calls in progress may hold of the server. All of it is shared by org, so a flood or a stalled client costs only
//! its own org.

use bytes::Bytes;
use usher_proto::{Call, CallName};
use usher_routing::{Code, Failure};
use usher_targets::Owner;

use crate::access::{Rule, rule};
use crate::shares::{Share, Shares};
use crate::turns::Turns;

/// A message of up to this size is not counted against the server's memory, so most calls take no lock for it.
pub(crate) const UNCOUNTED_BYTES: usize = 16 << 10;
/// One org may take half, which holds the largest `apply` and its reply.
const MESSAGE_BYTES: usize = 1 << 30;
const OPEN_STREAMS: usize = 1 << 16;
/// Any stream but a runner's can hold a page of events, or many calls.
pub(crate) const PLACES_OF_A_CALLERS_STREAM: usize = 16;
const WAITS: usize = 200_000;

pub(crate) struct Capacity {
    /// Requests that are being read or answered, and replies that are being sent.
    pub(crate) message_bytes: Shares,
    /// Apart, so that an org's calls never cost its runners their leases.
    pub(crate) runner_bytes: Shares,
    pub(crate) streams: Shares,
    pub(crate) waits: Shares,
    pub(crate) parsing: Turns,
    /// Each takes one of Tokio's 512 blocking threads.
    pub(crate) reads: Turns,
    /// Diagnostics, which copy the org's routes and backlog, and large applies.
    pub(crate) large_jobs: Turns,
}

struct Counted {
    bytes: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Capacity {
    pub(crate) fn new() -> Self {
        Self {
            message_bytes: Shares::new(MESSAGE_BYTES, "large requests and unread replies in hand"),
            runner_bytes: Shares::new(MESSAGE_BYTES, "runners' messages in hand"),
            streams: Shares::new(OPEN_STREAMS, "open streams"),
            waits: Shares::new(WAITS, "calls waiting"),
            parsing: Turns::new(std::thread::available_parallelism().map_or(1, usize::from)),
            reads: Turns::new(4),
            large_jobs: Turns::new(1),
        }
    }

    /// Where the messages of `call` are counted.
    pub(crate) fn bytes_for(&self, call: CallName) -> &Shares {
        if rule(call) == Rule::Runner { &self.runner_bytes } else { &self.message_bytes }
    }

    /// A call that must not be made twice is refused now or never.
    pub(crate) fn room_for_reply<'a, C: Call>(&'a self, owner: &'a Owner, call: &C) -> Result<Room<'a>, Failure> {
        let room = Room { memory: self.bytes_for(C::NAME), owner, may_refuse: call.is_safe_to_repeat() };
        if !room.may_refuse {
            room.memory.take(owner, 0)?;
        }
        Ok(room)
    }
}

/// For one reply.
pub(crate) struct Room<'a> {
    memory: &'a Shares,
    owner: &'a Owner,
    may_refuse: bool,
}

impl Room<'_> {
    /// The reply counts against its org until the last of it has been sent.
    pub(crate) fn fill(self, bytes: Vec<u8>) -> Result<Bytes, Failure> {
        // The call has been made, so this is a lost answer and no refusal: clients repeat it as it was.
        let lost = |refusal| Failure { code: Code::Unavailable, ..refusal };
        let _share = match bytes.len() {
            ..=UNCOUNTED_BYTES => return Ok(bytes.into()),
            // Capped, so that an org that holds nothing else can be sent any reply.
            size if self.may_refuse => self.memory.take(self.owner, size.min(MESSAGE_BYTES / 4)).map_err(lost)?,
            size => self.memory.overdraw(self.owner, size),
        };
        Ok(Bytes::from_owner(Counted { bytes, _share }))
    }
}

#[cfg(test)]
mod tests {
    use usher_proto::calls::{Dispatch, Poll, WhoAmI};
    use usher_routing::Request;

    use super::*;

    const MIB: usize = 1 << 20;

    fn reply(capacity: &Capacity, call: &impl Call, size: usize) -> Result<Bytes, Failure> {
        capacity.room_for_reply(&Owner::system(), call)?.fill(vec![0; size])
    }

    fn with_one_mib_left() -> (Capacity, Share) {
        let capacity = Capacity::new();
        let others = capacity.message_bytes.take(&Owner::system(), MESSAGE_BYTES / 2 - MIB).unwrap();
        (capacity, others)
    }

    #[test]
    fn a_reply_counts_until_its_last_piece_is_dropped_and_never_against_runners() {
        let (capacity, _others) = with_one_mib_left();
        let unsent = reply(&capacity, &WhoAmI {}, MIB).unwrap().split_off(1000);
        assert_eq!(reply(&capacity, &WhoAmI {}, MIB).unwrap_err().code, Code::Unavailable);
        assert!(reply(&capacity, &WhoAmI {}, UNCOUNTED_BYTES).is_ok());
        assert!(reply(&capacity, &usher_input::from_yaml::<Poll>("{session: s, received: 0}").unwrap(), MIB).is_ok());
        drop(unsent);
        assert!(reply(&capacity, &WhoAmI {}, MIB).is_ok());
    }

    #[test]
    fn a_dispatch_with_no_id_is_refused_before_it_is_made_or_not_at_all() {
        let (capacity, _others) = with_one_mib_left();
        let request = Request::from_yaml("context: {space: orgs/acme, capability: a}").unwrap();
        let call = Dispatch { request, wait_seconds: 0 };
        let _unsent = reply(&capacity, &call, 2 * MIB).unwrap();
        assert!(capacity.room_for_reply(&Owner::system(), &call).is_err());
    }
}
