//! A scheduler and a book of routes, wired together as a server wires them.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use usher_diagnostics::{Bounds, Impact, Route, RouteBook, Sighting};
use usher_input::Source;
use usher_policy::{Phase, Question};
use usher_registry::{Document, Documents, Registry};
use usher_routing::{Failure, Outcome, Purpose, Request};
use usher_scheduler::{
    Backlog, Base, Hello, Limits, MemoryArchive, Proposal, QueueCursor, Scheduler, SessionKey, Submission,
};

pub const ROOMY: Bounds = Bounds { each_org: 1 << 30, in_all: 1 << 32 };

pub fn now() -> Timestamp {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

pub fn documents(yaml: &str) -> Vec<Document> {
    Documents::read(&[Source::new("test.yaml", yaml)]).unwrap().documents
}

/// An allowed call of `org`, with a selector.
pub fn call(org: &str, selector: &str) -> Value {
    json!({
        "context": {"space": format!("orgs/{org}"), "capability": "run"},
        "decision": {"kind": "allow"},
        "placement": {"selector": selector},
    })
}

pub fn request(json: &Value) -> Request {
    Request::from_json(json.to_string()).unwrap()
}

/// Routes `request` as a server does, and notes it in `book`.
pub fn route(registry: &Registry, request: &Request, book: Option<&mut RouteBook>, at: Timestamp) -> Outcome {
    let (base, question) = (request.decision.as_ref(), Question::new(Phase::Invocation, &request.context, at));
    let verdict = registry.rulebook().decide(&Question { base: base.into(), ..question });
    let outcome = usher_policy::route(registry.fleet(), request, &verdict, Purpose::Route);
    if let Some(book) = book {
        let classified = verdict.classify(request);
        book.note(&Sighting {
            request: &classified,
            constraints: &usher_routing::Constraints::new(&classified, &verdict.decision, Purpose::Route),
            declared: request.context.data_classification,
            base,
            decision: &verdict.decision,
            attached: &verdict.attached,
            purpose: Purpose::Route,
            eliminated_by: outcome.error().and_then(Failure::eliminated_by),
            at,
        });
    }
    outcome
}

pub struct World {
    pub scheduler: Scheduler,
    pub book: RouteBook,
    dispatched: usize,
}

impl World {
    pub fn new(yaml: &str) -> Self {
        let scheduler = Scheduler::load(Arc::new(MemoryArchive::default()), Limits::default(), now()).unwrap();
        let mut world = Self { scheduler, book: RouteBook::new(ROOMY), dispatched: 0 };
        world.scheduler.apply(&documents(yaml), false, None, "test").unwrap();
        world
    }

    pub fn registry(&self) -> &Registry {
        self.scheduler.registry()
    }

    /// The runner never asks for work, so what is dispatched to it stays queued.
    pub fn connect(&mut self, owner: &str, enrollment: &str, name: &str, claims: Value) {
        let (owner, enrollment) = (owner.parse().unwrap(), enrollment.parse().unwrap());
        let process = SessionKey { owner, enrollment, session: name.parse().unwrap() };
        let claims = serde_json::from_value(claims).unwrap();
        let hello = Hello { name: name.parse().unwrap(), claims, received: 0, running: Vec::new() };
        self.scheduler.connect(&process, hello).unwrap();
    }

    pub fn route(&mut self, call: &Value) -> Outcome {
        route(self.scheduler.registry(), &request(call), Some(&mut self.book), now())
    }

    /// Dispatches a call that will wait for a runner. Ids are `job-1`, `job-2`, …
    pub fn dispatch(&mut self, call: &Value) {
        let mut request = request(call);
        request.placement.wait_for_runner_seconds = Some(600);
        self.dispatched += 1;
        let (id, base) =
            (format!("job-{}", self.dispatched), request.decision.take().map_or(Base::Grants, Base::Supplied));
        self.scheduler.submit(Submission::new(id.parse().unwrap(), request, base, "test".parse().unwrap())).unwrap();
    }

    pub fn routes(&self) -> Vec<Route> {
        self.book.routes(None).cloned().collect()
    }

    pub fn queued(&self) -> Vec<Backlog> {
        self.scheduler.backlog(None, QueueCursor::default(), usize::MAX).0
    }

    pub fn plan(&self, yaml: &str) -> Impact {
        let edits = Proposal::apply(self.registry(), &documents(yaml), None).unwrap().edits;
        usher_diagnostics::plan(&mut self.registry().clone(), &edits, &self.routes(), &self.queued(), now()).unwrap()
    }
}
