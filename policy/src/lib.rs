//! Whether a call may run: grants, ceilings, rules and the credential ladder, folded into one decision.
//!
//! Everything here is synchronous and free of I/O. Time and stored state are passed in.
//!
//! ```
//! use usher_policy::{Phase, Question, Rulebook};
//! use usher_routing::{DecisionKind, Request};
//!
//! let rulebook = Rulebook::from_yaml(
//!     "- {kind: Grant, owner: orgs/acme, subject: 'agent:*', capabilities: ['orders:*']}
//! - kind: Policy
//!   owner: orgs/acme
//!   name: refund-limit
//!   rules: [{when: input.amount > 500, requireApproval: {role: manager}}]",
//! )?;
//! let request = Request::from_yaml(
//!     "context: {space: orgs/acme, capability: orders:refund, subject: {kind: agent, id: a}, input: {amount: 900}}",
//! )?;
//! let verdict = rulebook.decide(&Question::new(Phase::Invocation, &request.context, jiff::Timestamp::now()));
//! assert_eq!(verdict.decision.kind, DecisionKind::NeedsApproval);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod call;
mod ceilings;
mod combine;
mod credentials;
mod decide;
mod discovery;
pub mod documents;
mod expression;
mod grants;
mod inspect;
mod layer;
mod merge;
mod names;
mod policies;
mod question;
mod relations;
mod route;
mod rulebook;
mod rules;
mod scope;
pub mod service;
mod state;
pub mod testing;
mod verdict;

pub use combine::{both, source_of};
pub use discovery::Discovered;
pub use documents::{PolicyDocument, PolicyKind};
pub use inspect::{Demand, Inspected};
pub use names::{Period, PolicyId, Principal};
pub use question::{Base, Called, Phase, Question, StateLookup};
pub use route::{explain, route, route_under};
pub use rulebook::{PolicyChange, Rulebook};
pub use state::{Budget, MAX_STATE_BYTES, StateKey, StateUpdate};
pub use verdict::{Denial, Stance, StanceKind, Verdict};
