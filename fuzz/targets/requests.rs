//! Files of requests and their decisions: whatever is accepted survives being stored, and is routed only to a runner that
//! passes every hard step.

#![no_main]

use std::sync::LazyLock;

use jiff::Timestamp;
use usher_input::Source;
use usher_registry::Registry;
use usher_routing::{Constraints, Outcome, Purpose, Request};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let files = [
        include_str!("../../examples/fleet.yaml"),
        include_str!("../../examples/policies/personal-data.yaml"),
        include_str!("../../examples/policies/regulated-residency.yaml"),
    ];
    Registry::from_sources(&files.map(|text| Source::new("example.yaml", text))).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let source = Source::new("requests", text);
    for node in source.documents() {
        let request = match node.and_then(|node| Request::read(&node)) {
            Ok(request) => request,
            Err(invalid) => {
                source.line(source.locate(invalid).line);
                continue;
            }
        };
        let json = serde_json::to_string(&request).unwrap();
        assert_eq!(Request::from_json(&json).unwrap(), request);
        assert_eq!(serde_json::from_str::<Request>(&json).unwrap(), request);
        let explained = REGISTRY.explain(&request, Timestamp::UNIX_EPOCH, Purpose::Route, Some("fra-edge-2"));
        if let Outcome::Routed { placement, decision } = explained.outcome {
            let (fleet, constraints) = (REGISTRY.fleet(), Constraints::new(&request, &decision, Purpose::Route));
            let runner = fleet.runner(&placement.runner_id()).unwrap();
            assert!(constraints.matches(&fleet.view(constraints.owner()), &runner));
        }
    }
});
