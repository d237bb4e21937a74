//! At most once: lost runners, lost messages, late results, and the slots of stopped work.

use usher_routing::Code;
use usher_scheduler::{Receipt, Report, State};

use crate::world::{LEASE, World, call, machine, process, report, ticket};

#[test]
fn a_dead_runner_fails_its_work_and_a_late_result_is_kept_beside_the_failure() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.start("pool/b", "");
    world.lose("pool/a");
    assert_eq!((world.error("x"), world.given("pool/b").len()), (Some(Code::RunnerLost), 0));
    assert_eq!([world.finish("x"), world.finish("x")], [Receipt::Late, Receipt::Duplicate]);
    let lost = world.get("x");
    assert_eq!((lost.state, &lost.output), (State::Failed, &None));
    assert_eq!(lost.late_result.clone().unwrap().output.unwrap().as_str(), "1");
}

#[test]
fn with_more_attempts_work_goes_to_another_runner_and_the_superseded_result_is_refused() {
    let mut world = World::with_runner();
    world.submit(call("x").placement("maxAttempts: 2"));
    world.start("pool/b", "");
    world.lose("pool/a");
    assert_eq!(world.deliveries("pool/b"), [(1, ticket("x", 2))]);
    for attempt in [1, 2] {
        assert_eq!(world.report("pool/a", report(&ticket("x", attempt), "1")), Receipt::Refused);
    }
    assert_eq!(world.hello("pool/a", "", 1, &[ticket("x", 1)]).unwrap().cancel, [ticket("x", 1)]);
    world.lose("pool/b");
    assert_eq!(world.error("x"), Some(Code::RunnerLost));
}

#[test]
fn a_reported_failure_is_final_and_keeps_the_end_of_its_text() {
    let mut world = World::with_runner();
    world.submit(call("x").placement("maxAttempts: 3"));
    let error = Some("é".repeat(10_000) + "the cause");
    world.report("pool/a", Report { error, ..report(&ticket("x", 1), "1") });
    let failure = world.get("x").error.clone().unwrap();
    assert_eq!(failure.code, Code::RunnerFailed);
    assert!(failure.message.ends_with("éthe cause") && failure.message.len() <= 8192);
}

#[test]
fn a_repeated_result_changes_nothing() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.finish("x");
    assert_eq!(world.report("pool/a", report(&ticket("x", 1), "2")), Receipt::Duplicate);
    assert_eq!(world.get("x").output.clone().unwrap().as_str(), "1");
}

#[test]
fn a_lost_poll_reply_is_sent_again_until_it_is_confirmed() {
    let mut world = World::new();
    world.hello("pool/a", "", 0, &[]).unwrap();
    world.submit(call("x"));
    for received in [0, 0, 1, 0] {
        world.open("pool/a", false, received);
    }
    assert_eq!(world.deliveries("pool/a"), [(1, ticket("x", 1)), (1, ticket("x", 1))]);
}

#[test]
fn an_unconfirmed_assignment_never_goes_to_a_new_process() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.lose("pool/a");
    world.start("pool/a#2", "");
    assert_eq!((world.given("pool/a#2").len(), world.error("x")), (0, Some(Code::RunnerLost)));
}

#[test]
fn work_that_a_leaving_runner_never_received_costs_no_attempt() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.leave("pool/a", 0, false);
    world.start("pool/b", "");
    assert_eq!((world.finish("x"), world.get("x").summary().attempts), (Receipt::Accepted, 1));
}

#[test]
fn runners_that_keep_leaving_do_not_keep_work_alive_for_ever() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    for _ in 0..25 {
        world.leave("pool/a", 0, false);
        world.start("pool/a", "");
    }
    assert_eq!(world.error("x"), Some(Code::RunnerLost));
}

#[test]
fn numbers_go_on_after_a_lease_has_run_out_and_old_work_keeps_its_slot() {
    let mut world = World::with_runner();
    for id in ["x", "y"] {
        world.submit(call(id));
    }
    world.lose("pool/a");
    assert_eq!(world.hello("pool/a", "", 1, &[ticket("x", 1)]).unwrap().cancel, []);
    world.open("pool/a", true, 1);
    assert_eq!((world.state("y"), world.finish("x")), (State::Queued, Receipt::Late));
    assert_eq!(world.deliveries("pool/a"), [(1, ticket("x", 1)), (2, ticket("y", 1))]);
}

#[test]
fn cancelled_work_keeps_its_slot_until_the_runner_reports_it_or_says_that_it_is_gone() {
    let mut world = World::with_runner();
    for id in ["x", "y", "z"] {
        world.submit(call(id));
    }
    world.cancel("x");
    assert_eq!((world.told_to_stop.clone(), world.state("y")), (vec![ticket("x", 1)], State::Queued));
    world.finish("x");
    assert_eq!([world.state("x"), world.state("y")], [State::Cancelled, State::Running]);
    world.cancel("y");
    world.hello("pool/a", "", 2, &[]).unwrap();
    assert_eq!(world.scheduler.slots_in_use(&machine("pool/a")), 0);
}

#[test]
fn cancelled_work_that_was_lost_on_the_way_is_not_sent_again() {
    let mut world = World::with_runner();
    for id in ["x", "y"] {
        world.submit(call(id));
    }
    world.cancel("x");
    world.open("pool/a", true, 0);
    assert_eq!(world.given("pool/a"), ["x", "y"]);
}

#[test]
fn a_result_whose_receipt_is_on_the_way_holds_no_slot() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.finish("x");
    world.hello("pool/a", "", 1, &[ticket("x", 1)]).unwrap();
    assert_eq!(world.scheduler.slots_in_use(&machine("pool/a")), 0);
}

#[test]
fn an_impossible_number_or_cost_is_refused() {
    let mut world = World::with_runner();
    assert_eq!(world.hello("pool/a", "", u64::MAX, &[]).unwrap_err().code, Code::InvalidRequest);
    let beat = world.run(|scheduler| scheduler.heartbeat(&process("pool/a"), &[(ticket("x", 1), f64::NAN)]));
    assert_eq!(beat.unwrap_err().code, Code::InvalidRequest);
}

#[test]
fn a_server_that_stood_still_ends_no_lease_and_one_that_is_always_slow_does() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    world.alive.clear();
    world.jump(10 * LEASE);
    assert_eq!(world.state("x"), State::Running);
    (0..10).for_each(|_| world.jump(LEASE / 2));
    assert_eq!(world.error("x"), Some(Code::RunnerLost));
}

#[test]
fn work_that_its_runner_abandoned_is_tried_again() {
    let mut world = World::with_runner();
    world.submit(call("x").placement("maxAttempts: 2"));
    let stopped = Report { error: Some("stopped".into()), cost_usd: Some(1.0), ..report(&ticket("x", 1), "1") };
    world.run(|scheduler| {
        scheduler.abandon(&process("pool/a"), &stopped);
        scheduler.report(&process("pool/a"), stopped).unwrap();
    });
    assert_eq!((world.get("x").ticket(), world.get("x").cost_usd()), (ticket("x", 2), Some(1.0)));
}

#[test]
fn abandoned_work_that_is_past_its_cost_cap_is_not_tried_again() {
    let mut world = World::with_runner();
    world.submit(call("x").placement("maxAttempts: 2").obliged("{kind: max-cost-usd, usd: 1}"));
    let stopped = Report { error: Some("stopped".into()), cost_usd: Some(5.0), ..report(&ticket("x", 1), "1") };
    world.run(|scheduler| scheduler.abandon(&process("pool/a"), &stopped));
    assert_eq!((world.get("x").ticket(), world.error("x")), (ticket("x", 1), Some(Code::CostExceeded)));
}

#[test]
fn a_result_renews_the_lease_as_a_heartbeat_does() {
    let mut world = World::with_runner();
    ["first", "second"].into_iter().for_each(|id| {
        world.submit(call(id));
    });
    world.alive.clear();
    world.pass(LEASE - 1);
    world.finish("first");
    world.pass(LEASE - 1);
    assert_eq!(world.state("second"), State::Running);
    world.pass(2);
    assert_eq!(world.error("second"), Some(Code::RunnerLost));
}
