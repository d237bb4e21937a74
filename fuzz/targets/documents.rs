//! Files of documents, policies' expressions included: whatever `apply` accepts is the same after a restart.

#![no_main]

use std::sync::Arc;

use jiff::Timestamp;
use usher_input::Source;
use usher_registry::Documents;
use usher_routing::Request;
use usher_scheduler::{Limits, MemoryArchive, Scheduler, Verb};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const REQUEST: &str = r#"{
    "context": {
        "space": "orgs/acme/projects/billing", "capability": "orders.refund", "subject": {"kind": "agent", "id": "helpdesk"},
        "conversation": "c", "turn": "t", "input": {"amount": 12.5, "items": ["a", 2], "note": "text"}
    },
    "decision": {"kind": "allow"}
}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (sources, archive) = ([Source::new("documents", text)], Arc::new(MemoryArchive::default()));
    let Ok(read) = Documents::read(&sources) else { return };
    drop(read.tests());
    let load = || Scheduler::load(archive.clone(), Limits::default(), NOW).unwrap();
    let mut before = load();
    if before.apply(&read.documents, false, None, "a fuzzer").is_err() {
        return;
    }
    archive.commit(before.take_batch().unwrap().writes);
    let mut after = load();
    let again = after.apply(&read.documents, true, None, "a fuzzer").unwrap();
    assert!(again.documents.iter().all(|document| document.change == Verb::Unchanged), "{again:?}");

    let supplied = Request::from_json(REQUEST).unwrap();
    for request in [Request { decision: None, ..supplied.clone() }, supplied] {
        let [before, after] = [&before, &after].map(|scheduler| scheduler.registry().route(&request, NOW));
        assert_eq!((before.name(), before.decision()), (after.name(), after.decision()));
    }
});
