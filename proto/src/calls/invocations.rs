use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use usher_input::Invalid;
use usher_routing::{Failure, InvocationId, Request};
use usher_scheduler::{State, Summary};
use usher_targets::Owner;

use super::{replies, requests};

#[derive(Debug, Clone, PartialEq)]
pub struct Dispatch {
    pub request: Request,
    pub wait_seconds: u32,
}

/// A request that could not be read keeps its place, and is refused by itself.
#[derive(Debug, Clone, PartialEq)]
pub struct DispatchBatch {
    pub requests: Vec<Result<Request, Invalid>>,
    pub wait_seconds: u32,
}

/// One result for each request, in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dispatched {
    pub results: Vec<DispatchResult>,
}

/// A stored invocation, or the refusal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DispatchResult {
    Invocation(Box<Summary>),
    Error(Failure),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GetInvocation {
    pub id: InvocationId,
    pub owner: Option<Owner>,
    /// How long to wait for it to finish. At most 300.
    #[serde(default)]
    pub wait_seconds: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WatchInvocation {
    pub id: InvocationId,
    pub owner: Option<Owner>,
}

requests! {
    #[derive(Default)]
    pub struct ListInvocations {
        /// Left out, a `system` token lists every org's.
        pub owner: Option<Owner>,
        pub state: Option<State>,
        /// The `next` of the page before.
        pub after: Option<String>,
        /// By default 100, and at most 1,000.
        pub limit: Option<u32>,
    }

    pub struct Cancel {
        pub id: InvocationId,
        pub owner: Option<Owner>,
    }

    pub struct Approve {
        pub id: InvocationId,
        pub owner: Option<Owner>,
        pub comment: Option<String>,
    }

    pub struct Reject {
        pub id: InvocationId,
        pub owner: Option<Owner>,
        pub comment: Option<String>,
    }

    pub struct Why {
        /// An invocation id, or the `auditId` of a refusal.
        pub id: InvocationId,
        pub owner: Option<Owner>,
    }
}

replies! {
    /// Without outputs. Only a page with no `next` is the last; a page before it may be short, or empty.
    pub struct InvocationPage {
        pub items: Vec<Summary>,
        pub next: Option<String>,
        /// The page holds every change up to this event. Follow the events after it to stay current.
        pub last_event: u64,
    }
}
