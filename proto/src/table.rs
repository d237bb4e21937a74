//! Every call, with its place in gRPC and in HTTP.

use crate::calls::*;
use crate::{Jwks, Wire};

/// A request, and what it is answered with. For a streaming call, `Reply` is one item of the stream.
pub trait Call: Wire + Send + Sync + 'static {
    const NAME: CallName;
    type Reply: Wire + Send + 'static;

    /// Whether making the call again, when its answer was lost, can do no harm.
    fn is_safe_to_repeat(&self) -> bool {
        let call: &dyn std::any::Any = self;
        let has_id = |request: &usher_routing::Request| request.context.invocation_id.is_some();
        // Policy may have asked for a second approval since, which the approver has not seen.
        Self::NAME != CallName::Approve
            && call.downcast_ref::<Dispatch>().is_none_or(|call| has_id(&call.request))
            && call.downcast_ref::<DispatchBatch>().is_none_or(|call| call.requests.iter().flatten().all(has_id))
    }
}

macro_rules! calls {
    ($($service:literal { $($name:ident: $method:ident $path:literal -> $reply:ty, $summary:literal;)+ })+) => {
        /// The name of a call.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum CallName {
            $($(#[doc = $summary] $name,)+)+
            /// A runner's two-way stream, which only gRPC has.
            Work,
            /// Many dispatches on one two-way stream, which only gRPC has.
            DispatchStream,
        }

        impl CallName {
            pub const ALL: &[Self] = &[$($(Self::$name,)+)+ Self::Work, Self::DispatchStream];

            pub fn grpc_path(self) -> &'static str {
                match self {
                    $($(Self::$name => concat!("/usher.v1.", $service, "/", stringify!($name)),)+)+
                    Self::Work => "/usher.v1.Runners/Work",
                    Self::DispatchStream => "/usher.v1.Invocations/DispatchStream",
                }
            }

            /// The HTTP method, the path and a one-line summary.
            pub fn http(self) -> Option<(&'static str, &'static str, &'static str)> {
                match self {
                    $($(Self::$name => Some((stringify!($method), $path, $summary)),)+)+
                    Self::Work | Self::DispatchStream => None,
                }
            }
        }

        $($(impl Call for $name {
            const NAME: CallName = CallName::$name;
            type Reply = $reply;
        })+)+
    };
}

calls! {
    "Routing" {
        Route: POST "/v1/route" -> usher_routing::Outcome, "Pick a runner, or say why there is none";
        RouteBatch: POST "/v1/route/batch" -> Outcomes, "Route up to 1,000 requests";
    }
    "Invocations" {
        Dispatch: POST "/v1/invocations" -> usher_scheduler::Summary, "Route a call, store it and get it run";
        DispatchBatch: POST "/v1/dispatch/batch" -> Dispatched, "Dispatch up to 1,000 calls";
        GetInvocation: GET "/v1/invocations/{id}" -> usher_scheduler::Summary, "Read an invocation, or wait for its result";
        WatchInvocation: GET "/v1/invocations/{id}/watch" -> usher_scheduler::Summary, "Follow an invocation until it has finished";
    }
    "Operations" {
        Apply: POST "/v1/apply" -> usher_scheduler::Applied, "Apply a YAML, JSON or JSON Lines file: all of it or none";
        ListDocuments: GET "/v1/documents" -> DocumentPage, "List documents of one kind";
        Delete: POST "/v1/delete" -> usher_scheduler::Applied, "Delete documents: all of them or none";
        Drain: POST "/v1/drain" -> Held, "Give a target or runner no new work";
        Resume: POST "/v1/resume" -> Held, "End a drain or a revocation";
        Revoke: POST "/v1/revoke" -> Held, "Cut a target or runner off at once";
        Explain: POST "/v1/explain" -> usher_routing::Explanation, "Show every step of routing a request";

        Check: POST "/v1/check" -> usher_policy::Verdict, "Give policy's decision at any phase, and dispatch nothing";
        Capabilities: POST "/v1/capabilities" -> Callable, "List the capabilities that a subject may call";
        InspectPolicies: GET "/v1/policies/inspect" -> Inspection, "List where each policy can be evaluated";

        ListRoutes: GET "/v1/routes" -> Routes, "List the sets of hard constraints that were asked for lately";
        Plan: POST "/v1/plan" -> Planned, "Say which routes a change would break or mend";
        Doctor: GET "/v1/doctor" -> usher_diagnostics::Checkup, "Find what is wrong with the fleet, or about to be";
        Demand: GET "/v1/demand" -> usher_diagnostics::DemandReport, "Work and slots for each queue of each target";
        Overview: GET "/v1/overview" -> Vitals, "Rates, queue depth and the commonest no-runner causes";

        CreateToken: POST "/v1/tokens" -> CreatedToken, "Make a token; its secret is shown once";
        ListTokens: GET "/v1/tokens" -> Tokens, "List tokens, without their secrets";
        RevokeToken: DELETE "/v1/tokens/{id}" -> usher_registry::Token, "Revoke a token at once";
        WhoAmI: GET "/v1/whoami" -> usher_registry::Token, "Describe the token in use";
        RotateKey: POST "/v1/keys/rotate" -> Jwks, "Sign job tokens with a new key";
        PublicKeys: GET "/.well-known/jwks.json" -> Jwks, "The keys that verify job tokens";
        Backup: GET "/v1/backup" -> Chunk, "A consistent copy of the store";

        ListInvocations: GET "/v1/invocations" -> InvocationPage, "List invocations, unfinished ones first";
        Cancel: POST "/v1/invocations/{id}/cancel" -> usher_scheduler::Summary, "Cancel an invocation";
        Approve: POST "/v1/invocations/{id}/approve" -> usher_scheduler::Summary, "Approve an invocation";
        Reject: POST "/v1/invocations/{id}/reject" -> usher_scheduler::Summary, "Reject an invocation";
        Why: GET "/v1/why/{id}" -> usher_scheduler::Story, "Tell the story of an invocation or a refusal";
        ListEvents: GET "/v1/events" -> EventPage, "Read the journal from a cursor";
        WatchEvents: GET "/v1/events/watch" -> CloudEvent, "Follow the journal from a cursor";

        Connect: POST "/v1/runners/connect" -> Welcome, "Register a runner's process, or resume its session";
        Poll: POST "/v1/runners/poll" -> Delivery, "Wait for work";
        Heartbeat: POST "/v1/runners/heartbeat" -> Renewed, "Renew the lease, and report costs so far";
        SendResult: POST "/v1/runners/result" -> Received, "Report the end of an attempt";
        Disconnect: POST "/v1/runners/disconnect" -> Done, "End the session";
    }
}
