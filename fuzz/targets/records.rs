//! A store with damaged records: it is refused, or the scheduler goes on from it without a panic or a hang.
//!
//! Each line of the input is one change: a byte for the record, a byte for the place in its JSON, and what goes there.

#![no_main]

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use usher_input::Source;
use usher_registry::Documents;
use usher_routing::Request;
use usher_scheduler::{
    Base, Hello, Key, Limits, LinkRequest, MemoryArchive, Report, Scheduler, SessionKey, Submission,
};

const START: Timestamp = Timestamp::constant(1_900_000_000, 0);
const DOCUMENTS: &str = "
- {kind: Target, owner: orgs/acme, slug: pool, labels: {region: eu}}
- {kind: Runner, owner: orgs/acme, target: pool, name: declared, runnerKind: cloud}
- {kind: Enrollment, owner: orgs/acme, name: pool, target: pool, kinds: [local]}
- {kind: Quota, owner: orgs/acme, weight: 2, maxRunning: 5}
- {kind: Policy, owner: orgs/acme, name: cap, rules: [{when: 'state.calls > 20', deny: {}}],
   state: {per: conversation, values: {calls: {initial: 0, next: 'state.calls + 1'}}}}";
const ALLOW: &str = "{kind: allow, obligations: [{kind: audit}, {kind: max-cost-usd, usd: 1}]}";
const ASK: &str = "{kind: needs_approval, obligations: [{kind: require-human-approval, approverRole: manager}]}";
const CALLS: [(&str, &str); 5] =
    [("done", ALLOW), ("stopped", ALLOW), ("running", ALLOW), ("queued", ALLOW), ("held", ASK)];

fn process() -> SessionKey {
    SessionKey { owner: key("any").owner, enrollment: "pool".parse().unwrap(), session: "one".parse().unwrap() }
}

fn key(id: &str) -> Key {
    Key { owner: "orgs/acme".parse().unwrap(), id: id.parse().unwrap() }
}

fn connect(scheduler: &mut Scheduler) {
    let claims = usher_input::from_yaml("slots: 2").unwrap();
    drop(scheduler.connect(&process(), Hello { name: "a".parse().unwrap(), claims, received: 0, running: Vec::new() }));
    let link = LinkRequest { id: 1, is_stream: true, credits: 100, received: 0, token: "token".parse().unwrap() };
    drop(scheduler.attach(&process(), link));
}

fn submit(scheduler: &mut Scheduler, id: &str, decision: &str) {
    let request =
        "{context: {space: orgs/acme, capability: run, conversation: c, input: 1}, placement: {maxAttempts: 2}}";
    let (request, base) =
        (Request::from_yaml(request).unwrap(), Base::Supplied(usher_input::from_yaml(decision).unwrap()));
    drop(scheduler.submit(Submission::new(key(id).id, request, base, "token".parse().unwrap())));
}

fn report(scheduler: &mut Scheduler, id: &str) {
    let report: Report =
        usher_input::from_yaml(&format!("{{ticket: orgs/acme {id} 1, output: 2, costUsd: 0.5}}")).unwrap();
    drop(scheduler.report(&process(), report));
}

/// A sound store with a record of each sort.
static SOUND: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
    let mut scheduler = Scheduler::load(Arc::new(MemoryArchive::default()), Limits::default(), START).unwrap();
    let sources = [Source::new("documents.yaml", DOCUMENTS)];
    scheduler.apply(&Documents::read(&sources).unwrap().documents, false, None, "a fuzzer").unwrap();
    scheduler.rotate_key("key".parse().unwrap(), [7; 32], "a fuzzer").unwrap();
    connect(&mut scheduler);
    CALLS.iter().for_each(|(id, decision)| submit(&mut scheduler, id, decision));
    let mut writes = scheduler.take_batch().unwrap().writes;
    report(&mut scheduler, "done");
    scheduler.cancel(&key("stopped"), "a fuzzer").unwrap();
    writes.extend(scheduler.take_batch().unwrap().writes);
    let records = BTreeMap::from_iter(writes).into_iter();
    let records: BTreeMap<_, _> =
        records.filter_map(|(key, json)| Some((key, serde_json::from_slice(&json?).unwrap()))).collect();
    for section in ["registry/", "live/", "done/", "leftover/", "audit/", "journal/", "state/", "expiry/", "usage/"] {
        assert!(records.keys().any(|key: &String| key.starts_with(section)), "nothing is stored under {section}");
    }
    records
});

/// The JSON pointer of `value` and of everything in it.
fn places(value: &Value, at: &str) -> Vec<String> {
    let inner: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().flat_map(|(step, inner)| places(inner, &format!("{at}/{step}"))).chain([at.to_owned()]).collect()
}

fn replacement(bytes: &[u8]) -> Value {
    let extremes = json!([
        null,
        [],
        {},
        0,
        u32::MAX,
        i64::MAX,
        u64::MAX,
        -1,
        1e308,
        true,
        "",
        "9999-12-30T22:00:00Z",
        "-009999-01-02T01:59:59Z",
        "running",
        "queued",
        "awaiting-approval",
        "succeeded",
        "deny",
        "system",
        "offline",
    ]);
    match bytes {
        [choice] => extremes[usize::from(*choice) % 20].clone(),
        _ => serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into()),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut records = SOUND.clone();
    for change in input.split(|byte| *byte == b'\n') {
        let [record, place, new @ ..] = change else { continue };
        let record = records.values_mut().nth(usize::from(*record) % SOUND.len()).unwrap();
        let places = places(record, "");
        record
            .pointer_mut(&places[usize::from(*place) % places.len()])
            .into_iter()
            .for_each(|old| *old = replacement(new));
    }
    let archive = Arc::new(MemoryArchive::default());
    let stored = records.into_iter().filter(|(_, value)| !value.is_null());
    archive.commit(stored.map(|(key, value)| (key, Some(value.to_string().into_bytes()))).collect());
    let Ok(mut scheduler) = Scheduler::load(archive.clone(), Limits::default(), START) else { return };
    connect(&mut scheduler);
    report(&mut scheduler, "running");
    submit(&mut scheduler, "new", ALLOW);
    for seconds in [1, 4, 8, 12, 16, 20, 4000, 8000, 100_000, 10_000_000] {
        CALLS.iter().for_each(|(id, _)| drop(scheduler.story(&key(id))));
        let Ok(batch) = scheduler.take_batch() else { return };
        archive.commit(batch.writes);
        scheduler.set_time(START + SignedDuration::from_secs(seconds));
        drop(scheduler.tick());
    }
});
