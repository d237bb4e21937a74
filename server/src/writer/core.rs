//! The scheduler, and who is listening for its effects.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedSender;
use usher_routing::Failure;
use usher_scheduler::{Assignment, Effect, Invocation, Key, Lease, LinkId, LinkRequest, Scheduler, SessionKey, Ticket};

/// What the writer tells an open stream or poll.
pub(crate) enum LinkEvent {
    Deliver(Vec<Assignment>, Vec<Ticket>),
    Close(Option<Failure>),
}

/// Which of an invocation's changes a listener wants.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Updates {
    All,
    Last,
}

type Listener = (Updates, UnboundedSender<Arc<Invocation>>);

pub(crate) struct Core {
    pub(crate) scheduler: Scheduler,
    pub(crate) store: Arc<dyn usher_store::Store>,
    /// A channel holds no more assignments than its runner has slots.
    links: HashMap<LinkId, UnboundedSender<LinkEvent>>,
    listeners: HashMap<Key, Vec<Listener>>,
}

impl Core {
    pub(super) fn new(scheduler: Scheduler, store: Arc<dyn usher_store::Store>) -> Self {
        Self { scheduler, store, links: HashMap::default(), listeners: HashMap::default() }
    }

    pub(crate) fn listen(
        &mut self,
        invocation: &Invocation,
        updates: Updates,
        listener: &UnboundedSender<Arc<Invocation>>,
    ) {
        if !invocation.state.is_finished() {
            let listeners = self.listeners.entry(invocation.key()).or_default();
            listeners.retain(|(_, other)| !other.is_closed() && !other.same_channel(listener));
            listeners.push((updates, listener.clone()));
        }
    }

    pub(crate) fn attach(
        &mut self,
        process: &SessionKey,
        link: LinkRequest,
        events: UnboundedSender<LinkEvent>,
    ) -> Result<Lease, Failure> {
        let id = link.id;
        self.scheduler.attach(process, link).inspect(|_| drop(self.links.insert(id, events)))
    }

    pub(crate) fn detach(&mut self, process: &SessionKey, link: LinkId) {
        self.scheduler.detach(process, link);
        self.links.remove(&link);
    }

    /// Who is to hear of `effects`. It is settled now, as later commands may add listeners that know more already.
    pub(super) fn address(&mut self, effects: &[Effect]) -> Vec<Notice> {
        let mut notices = Vec::new();
        for effect in effects {
            match effect {
                Effect::Deliver { link, assignments, cancel } => {
                    let event = LinkEvent::Deliver(assignments.clone(), cancel.clone());
                    notices.extend(self.links.get(link).map(|events| Notice::Link(events.clone(), event)));
                }
                Effect::Close { link, error } => {
                    let event = LinkEvent::Close(error.clone());
                    notices.extend(self.links.remove(link).map(|events| Notice::Link(events, event)));
                }
                Effect::Updated(_) if self.listeners.is_empty() => {}
                Effect::Updated(invocation) if invocation.state.is_finished() => {
                    let listeners = self.listeners.remove(&invocation.key()).into_iter().flatten();
                    notices.extend(listeners.map(|(_, listener)| Notice::Update(listener, invocation.clone())));
                }
                Effect::Updated(invocation) => {
                    let listeners = self.listeners.get(&invocation.key()).into_iter().flatten();
                    let wanting = listeners.filter(|(updates, _)| *updates == Updates::All);
                    notices.extend(wanting.map(|(_, listener)| Notice::Update(listener.clone(), invocation.clone())));
                }
            }
        }
        notices
    }
}

/// Something to tell one listener once a commit is on disk.
pub(super) enum Notice {
    Link(UnboundedSender<LinkEvent>, LinkEvent),
    Update(UnboundedSender<Arc<Invocation>>, Arc<Invocation>),
}

impl Notice {
    /// A listener that has gone misses nothing for good: the work is sent again, and the result can be read.
    pub(super) fn send(self) {
        match self {
            Self::Link(listener, event) => drop(listener.send(event)),
            Self::Update(listener, invocation) => drop(listener.send(invocation)),
        }
    }
}
