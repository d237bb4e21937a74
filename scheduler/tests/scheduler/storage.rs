//! Retention, budgets, the journal, and the size of records.

use jiff::SignedDuration;
use usher_routing::Code;
use usher_scheduler::{EventKind, Limits, NotApplied, Receipt, State};

use crate::world::{DAY, World, call, documents, journal, key, report, submission, ticket};

const ETCD_VALUE_BYTES: usize = 1_500_000;

fn list(size: usize, item: impl Fn(usize) -> String) -> String {
    (0..size).map(item).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_finished_invocation_goes_after_a_week_and_its_audit_record_after_ninety_days() {
    let mut world = World::with_runner();
    world.submit(call("x").obliged("{kind: audit}"));
    world.finish("x");
    world.jump(7 * DAY - 1);
    assert_eq!(world.state("x"), State::Succeeded);
    world.jump(1);
    assert_eq!(world.scheduler.get(&key("x")).unwrap_err().code, Code::NotFound);
    assert_eq!(world.scheduler.story(&key("x")).unwrap().invocation.state, State::Succeeded);
    world.jump(83 * DAY);
    assert_eq!(world.scheduler.story(&key("x")).unwrap_err().code, Code::NotFound);
}

#[test]
fn a_late_result_does_not_shorten_the_retention_of_the_next_use_of_its_id() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.cancel("x");
    world.jump(3 * DAY);
    assert_eq!(world.finish("x"), Receipt::Late);
    world.jump(4 * DAY);
    assert_eq!(world.submit(call("x").context("input: 2")), State::Running);
    world.finish("x");
    world.jump(6 * DAY);
    assert_eq!(world.state("x"), State::Succeeded);
}

#[test]
fn a_result_from_an_earlier_use_of_an_id_is_not_taken_for_the_new_one() {
    let mut world = World::new();
    world.start("pool/a", "slots: 2");
    world.submit(call("x"));
    world.cancel("x");
    world.jump(7 * DAY);
    world.submit(call("x").context("input: 2"));
    assert_eq!(world.report("pool/a", report(&ticket("x", 1), "0")), Receipt::Refused);
    assert_eq!((world.finish("x"), world.get("x").summary().attempts), (Receipt::Accepted, 1));
}

#[test]
fn every_byte_is_given_back_in_the_end() {
    let mut world = World::with(Limits { audit_retention: SignedDuration::from_secs(5), ..Limits::default() });
    world.start("pool/a", "");
    let policy = "{kind: Policy, owner: orgs/acme, name: p, rules: [{allow: {obligations: [{kind: audit}]}}], \
                  state: {per: conversation, values: {calls: {initial: 0, next: state.calls + 1}}}}";
    world.jump(DAY);
    let (bytes, records) = (world.scheduler.stored_bytes(), world.stored("").len());
    world.apply(policy);
    world.submit(call("x").context("conversation: c"));
    world.cancel("x");
    world.finish("x");
    for _ in 0..2 {
        world.try_submit(call("y").context("conversation: c").placement("queue: none")).unwrap_err();
        world.pass(10);
    }
    world.delete(documents(policy)[0].id(), false).unwrap();
    assert!(world.scheduler.stored_bytes() > bytes);
    (0..9).for_each(|_| world.jump(DAY));
    assert_eq!((world.scheduler.stored_bytes(), world.stored("").len()), (bytes, records));
}

#[test]
fn an_org_past_its_share_is_refused_while_its_work_finishes_and_others_go_on() {
    let mut world = World::with(Limits { org_bytes: 20_000, ..Limits::default() });
    world.start("pool/a", "");
    world.submit(call("x").context(&format!("input: {}", "i".repeat(20_000))));
    assert_eq!(world.try_submit(call("y")).unwrap_err().code, Code::ResourceExhausted);
    assert_eq!((world.finish("x"), world.submit(call("other/y"))), (Receipt::Accepted, State::Running));
    assert_eq!(world.try_submit(call("y")).unwrap_err().code, Code::ResourceExhausted);
    world.apply("{kind: Quota, owner: orgs/acme, maxStoreBytes: 100000}");
    assert_eq!(world.submit(call("y")), State::Queued);
}

#[test]
fn a_full_store_refuses_everybody_until_retention_makes_room() {
    let mut world = World::with(Limits { store_bytes: 20_000, ..Limits::default() });
    world.start("pool/a", "");
    world.submit(call("x").context(&format!("input: {}", "i".repeat(20_000))));
    world.finish("x");
    assert!(world.try_submit(call("other/y")).unwrap_err().message.contains("--store-budget"));
    world.jump(7 * DAY);
    assert_eq!(world.submit(call("other/y")), State::Running);
}

#[test]
fn an_input_output_or_placement_past_its_limit_is_refused() {
    let mut world = World::with(Limits { payload_bytes: 8, ..Limits::default() });
    world.start("pool/a", "");
    let selector = format!("selector: '{}'", list(100, |n| format!("k{n} in ({})", list(9, |n| format!("v{n:060}")))));
    for large in [call("x").context("input: 123456789"), call("x").placement(&selector)] {
        assert_eq!(world.try_submit(large).unwrap_err().code, Code::TooLarge);
    }
    world.submit(call("x").context("input: 12345678"));
    world.report("pool/a", report(&ticket("x", 1), "123456789"));
    assert_eq!(world.error("x"), Some(Code::TooLarge));
}

#[test]
fn a_huge_decision_is_denied_and_huge_stances_are_cut_so_that_the_record_fits_etcd() {
    let mut world = World::with_runner();
    let egress =
        |n| format!("{{kind: egress-allowlist, allow: [{}]}}", list(128, |m| format!("h{n}-{m:050}.example.com")));
    assert_eq!(world.submit(call("x").obliged(&list(20, egress))), State::Denied);

    let words = "w".repeat(1000);
    let policy = |n| {
        format!("{{kind: Policy, owner: orgs/acme, name: p{n}, rules: [{{allow: {{metadata: {{m: {words}}}}}}}]}}\n")
    };
    world.apply(&(0..500).map(policy).collect::<String>());
    let large = format!("\"{}\"", "i".repeat((512 << 10) - 2));
    world.submit(call("y").context(&format!("input: {large}")));
    world.report("pool/a", report(&ticket("y", 1), &large));
    assert_eq!(world.state("y"), State::Succeeded);
    assert!(world.largest_record < ETCD_VALUE_BYTES, "{}", world.largest_record);
}

#[test]
fn a_batch_of_large_events_is_split_into_records_that_fit_etcd_with_no_gap() {
    let mut world = World::new();
    let roles = list(60, |n| format!("{{kind: require-human-approval, approverRole: r{n:0250}}}"));
    let request = call("x").decision(&format!("kind: needs_approval, obligations: [{roles}]")).request();
    world.run(|s| (0..110).for_each(|n| drop(s.submit(submission(&format!("x{n}"), request.clone())).unwrap())));
    let events = journal(&*world.archive);
    assert!(events.iter().map(|event| event.sequence).eq(1..=114));
    assert!(world.largest_record < ETCD_VALUE_BYTES, "{}", world.largest_record);
}

#[test]
fn an_apply_records_only_real_changes_and_honours_dry_runs_and_revisions() {
    let mut world = World::new();
    let quota = |weight| documents(&format!("{{kind: Quota, owner: orgs/acme, weight: {weight}}}"));
    let mut apply = |documents: Vec<_>, dry_run, known| world.run(|s| s.apply(&documents, dry_run, known, "admin"));
    assert_eq!(apply(quota(2), true, None).unwrap().revision, 1);
    assert_eq!([0, 1].map(|_| apply(quota(2), false, None).unwrap().revision), [2, 2]);
    assert!(
        matches!(apply(quota(3), false, Some(1)), Err(NotApplied::Other(failure)) if failure.code == Code::Conflict)
    );
    let twice = [quota(3), quota(4)].concat();
    std::assert_matches!(apply(twice, false, None), Err(NotApplied::Invalid(refused)) if refused.index == 1);
    apply(quota(3), false, Some(2)).unwrap();
    assert_eq!(world.events_of("quota orgs/acme/quota"), [EventKind::DocumentCreated, EventKind::DocumentChanged]);
}

#[test]
fn a_count_that_nothing_could_have_reached_is_damage() {
    for (prefix, pointer) in [
        ("head", "/lastEvent"),
        ("head", "/lastSerial"),
        ("usage/", ""),
        ("registry/revision", ""),
        ("live/", "/attempts/0/number"),
        ("leftover/", "/2/number"),
    ] {
        let mut world = World::new();
        world.start("pool/a", "slots: 2");
        assert_eq!(["running", "stopped"].map(|id| world.submit(call(id))), [State::Running; 2]);
        world.cancel("stopped");
        let archive: &dyn usher_scheduler::Archive = world.archive.as_ref();
        let (key, mut record) = archive.page::<serde_json::Value>(prefix, None, 1).unwrap().remove(0);
        *record.pointer_mut(pointer).unwrap() = u64::MAX.into();
        world.archive.commit(vec![(key, Some(record.to_string().into_bytes()))]);
        let loaded = usher_scheduler::Scheduler::load(world.archive.clone(), Limits::default(), world.scheduler.now());
        assert!(loaded.is_err_and(|error| error.0.contains("a count is out of range")), "{prefix}{pointer}");
    }
}
