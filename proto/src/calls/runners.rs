use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::Payload;
use usher_routing::{Context, Text};
use usher_scheduler::{Receipt, Ticket};
use usher_targets::{Claims, Classification, Name};

use super::{replies, requests};

requests! {
    pub struct Connect {
        pub name: Name,
        /// Left out on a first connect, the server makes one up. Give it again to resume.
        pub session: Option<Text>,
        #[serde(default)]
        pub claims: Claims,
        /// The number of the last assignment received.
        #[serde(default)]
        pub received: u64,
        /// Work that is running, or whose result has had no receipt.
        #[serde(default)]
        pub running: Vec<Ticket>,
    }

    /// Renews the lease too. A process has one poll open at a time; a new one ends the old.
    pub struct Poll {
        pub session: Text,
        /// The number of the last assignment received, or 0. Later ones are sent again.
        pub received: u64,
        /// The most assignments to take. By default 1, and at most 64.
        pub max: Option<u32>,
        /// By default, and at most, half a lease.
        pub wait_seconds: Option<u32>,
    }

    pub struct Heartbeat {
        pub session: Text,
        /// The cost so far of running work, in USD, by ticket.
        #[serde(default)]
        pub costs: BTreeMap<Ticket, f64>,
    }

    /// Send it again until it has a receipt.
    pub struct SendResult {
        pub session: Text,
        pub ticket: Ticket,
        pub output: Option<Payload>,
        /// Makes it a failure.
        pub error: Option<String>,
        pub cost_usd: Option<f64>,
        /// Of the output. By default, the context's.
        pub classification: Option<Classification>,
    }

    pub struct Disconnect {
        pub session: Text,
        /// Work numbered above this will not be run, and goes back to its queue.
        pub received: u64,
        /// Remove the runner, instead of remembering it as offline.
        #[serde(default)]
        pub forget: bool,
    }
}

/// One attempt at one invocation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// Rises with each assignment to this process. Ignore one that is not above the last.
    pub number: u64,
    /// Give it back with the result.
    pub ticket: Ticket,
    /// An EdDSA JWT. Verify it, and the hash of `inputJson`, before using the input.
    pub job_token: String,
    /// The input as JSON text: exactly the bytes that were hashed.
    pub input_json: String,
    /// Without its input.
    pub context: Context,
    /// What is left of the attempt's time.
    pub timeout_seconds: f64,
    /// Another runner may get this work if the lease runs out, so stop it before then.
    pub may_retry: bool,
    /// W3C trace context, for the runner's own spans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
}

replies! {
    pub struct Welcome {
        pub session: Text,
        /// `OWNER/TARGET/NAME`: the audience of its job tokens.
        pub runner: String,
        pub lease_seconds: f64,
    }

    #[derive(Default)]
    pub struct Delivery {
        pub assignments: Vec<Assignment>,
        /// Work to stop. Report each, as that frees its slot.
        pub cancel: Vec<Ticket>,
    }

    pub struct Renewed {
        /// Work to stop. Report each, as that frees its slot.
        pub cancel: Vec<Ticket>,
    }

    pub struct Received {
        pub receipt: Receipt,
    }

    pub struct Done {}
}
