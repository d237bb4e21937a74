//! When a call runs: a state machine of invocations, queues, leases and approvals.
//!
//! It does no I/O. Each command changes memory at once and leaves writes and effects behind, which
//! [`Scheduler::take_batch`] hands over. The caller commits the writes, and only then answers anybody or acts on the
//! effects. If the commit fails, the caller drops the scheduler and loads a new one from the store.

mod archive;
mod commands;
mod decide;
mod effect;
mod event;
mod invocation;
mod ledger;
mod limits;
mod load;
mod lookup;
mod matching;
mod policy_state;
mod proposal;
mod queues;
mod redact;
mod scheduler;
mod session;
mod size;
mod story;
mod trace;
mod wording;

pub use archive::{Archive, MemoryArchive, Record, StorageError, decode};
pub use commands::approval::Answer;
pub use commands::documents::{Applied, Changed, NotApplied, Verb, no_such_document};
pub use commands::report::{Receipt, Report, check_cost};
pub use commands::runners::{Hello, Lease, LinkRequest};
pub use commands::submit::{Decided, Submission, no_such_parent};
pub use decide::{Base, Basis, Grounds, Hearing, decide};
pub use effect::{Assignment, Batch, Effect};
pub use event::{Detail, Event, EventKind, JOURNAL, journal_key};
pub use invocation::{
    Approval, Attempt, Ending, Invocation, Key, LateResult, Place, State, Summary, Ticket, input_hash,
};
pub use ledger::{HEAD, mark_restored};
pub use limits::Limits;
pub use lookup::owners_of;
pub use policy_state::with_stored_state;
pub use proposal::{Origins, Proposal, work_counter};
pub use queues::{Backlog, QueueCursor};
pub use scheduler::{Scheduler, no_such_invocation};
pub use session::{LinkId, SessionKey};
pub use size::json_len;
pub use story::Story;
pub use trace::Trace;
