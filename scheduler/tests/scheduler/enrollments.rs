//! Who may connect, as what, and what an operator's change does to them.

use std::sync::Arc;

use usher_registry::{DocumentId, HoldKind, Token};
use usher_routing::Code;
use usher_scheduler::{Hello, Receipt, SessionKey, State};

use crate::world::{DAY, LEASE, World, call, machine, parse, process, start_of_time};

const POOL: &str = "kind: Enrollment, owner: system, name: pool, target: pool";

#[test]
fn one_claim_above_a_ceiling_refuses_the_connection_and_is_named() {
    let mut world = World::new();
    let ceilings = "environments: [project], capabilities: ['jobs.*'], labelKeys: [gpu], maxSlots: 2";
    world.apply(&format!("{{{POOL}, kinds: [cloud], {ceilings}}}"));
    for claim in [
        "runnerKind: gpu",
        "locality: customer-private",
        "trustTier: trusted",
        "environments: [system]",
        "capabilities: ['*']",
        "queues: [other]",
        "labels: {os: linux}",
        "slots: 3",
    ] {
        let refusal = world.hello("pool/a", claim, 0, &[]).unwrap_err();
        assert_eq!(refusal.code, Code::PermissionDenied);
        assert!(refusal.message.contains(claim.split(':').next().unwrap()), "{refusal}");
    }
    assert!(world.scheduler.registry().connected().is_empty());
}

#[test]
fn an_enrollments_labels_are_its_runners_and_a_change_takes_effect_at_once() {
    let mut world = World::with_runner();
    world.submit(call("x").placement("selector: gpu=a100, waitForRunnerSeconds: 9"));
    world.apply(&format!("{{{POOL}, kinds: [cloud], labels: {{gpu: a100}}}}"));
    assert_eq!(world.given("pool/a"), ["x"]);
}

#[test]
fn a_name_has_one_live_process() {
    let mut world = World::new();
    let link = world.start("pool/a", "");
    assert_eq!(world.hello("pool/a#2", "", 0, &[]).unwrap_err().code, Code::Conflict);
    world.run(|scheduler| scheduler.detach(&process("pool/a"), link));
    assert!(world.hello("pool/a#2", "", 0, &[]).unwrap_err().is_retryable());
    world.lose("pool/a");
    assert!(world.hello("pool/a#2", "", 0, &[]).is_ok());
}

#[test]
fn a_runner_cannot_take_a_name_or_an_enrollment_that_is_anothers() {
    let mut world = World::with_runner();
    world.apply("{kind: Enrollment, owner: system, name: rival, target: pool, kinds: [cloud]}");
    world.leave("pool/a", 0, false);
    let hello = Hello { name: parse("a"), claims: Default::default(), received: 0, running: Vec::new() };
    for (thief, code) in [
        (SessionKey { enrollment: parse("rival"), ..process("pool/a") }, Code::Conflict),
        (SessionKey { owner: parse("orgs/other"), ..process("edge/a") }, Code::PermissionDenied),
    ] {
        assert_eq!(world.run(|scheduler| scheduler.connect(&thief, hello.clone())).unwrap_err().code, code);
    }
}

#[test]
fn tightening_an_enrollment_cuts_off_runners_that_no_longer_fit_and_their_work_moves_on() {
    let mut world = World::new();
    world.start("pool/big", "slots: 2");
    world.submit(call("once"));
    world.submit(call("again").placement("maxAttempts: 2"));
    world.start("pool/small", "");
    let applied = world.apply(&format!("{{{POOL}, kinds: [cloud], maxSlots: 1}}"));
    assert_eq!((applied.evicted.len(), world.closed_with.clone()), (1, vec![Code::PermissionDenied]));
    assert_eq!((world.error("once"), world.given("pool/small")), (Some(Code::RunnerLost), vec!["again".into()]));
}

#[test]
fn a_revoked_runner_is_cut_off_and_its_result_refused_until_it_is_resumed() {
    for name in ["pool", "pool/a"] {
        let mut world = World::with_runner();
        world.submit(call("x"));
        world.hold(name, Some(HoldKind::Revoked));
        assert_eq!((world.error("x"), world.finish("x")), (Some(Code::RunnerLost), Receipt::Refused));
        assert_eq!(world.hello("pool/a", "", 1, &[]).unwrap_err().code, Code::PermissionDenied);
        assert!(!world.try_submit(call("y")).unwrap_err().is_retryable());
        assert_eq!(world.scheduler.registry().runners_named(None, "a"), [machine("pool/a").id()]);
        world.hold(name, None);
        assert!(world.hello("pool/a", "", 1, &[]).is_ok());
    }
}

#[test]
fn tokens_rotate_without_an_outage_and_go_with_their_enrollment() {
    let mut world = World::with_runner();
    let (owner, enrollment) = (process("pool/a").owner, Some(parse("pool")));
    let (created_at, context) = (start_of_time(), Default::default());
    let token = Token {
        id: parse("next"),
        name: None,
        owner,
        roles: vec![],
        enrollment,
        context,
        created_at,
        expires_at: None,
    };
    for token in [Token { id: parse("runner-token"), ..token.clone() }, token] {
        world.run(|scheduler| scheduler.add_token(token.id.to_string(), Arc::new(token), "admin")).unwrap();
    }
    world.submit(call("x"));
    world.run(|scheduler| scheduler.revoke_tokens(|token| token.id.as_str() == "runner-token", "admin")).unwrap();
    assert_eq!((world.closed_with.clone(), world.finish("x")), (vec![Code::Unauthenticated], Receipt::Accepted));
    let deleted = world.delete(DocumentId::enrollment(&parse("system"), &parse("pool")), false).unwrap();
    assert_eq!((deleted.evicted.len(), world.scheduler.registry().tokens().len()), (1, 0));
    let revocations = crate::world::journal(world.archive.as_ref());
    assert_eq!(revocations.iter().filter(|event| event.kind == usher_scheduler::EventKind::TokenRevoked).count(), 2);
}

#[test]
fn a_replaced_signing_key_stays_for_work_in_flight_and_then_goes() {
    let mut world = World::new();
    let mut rotate = |id, after| {
        world.jump(after);
        world.run(|scheduler| scheduler.rotate_key(parse(id), [0; 32], "admin")).unwrap();
        world.scheduler.registry().keys().keys().map(ToString::to_string).collect::<String>()
    };
    assert_eq!([rotate("a", 0), rotate("b", DAY), rotate("c", 60), rotate("d", DAY)], ["a", "ab", "abc", "cd"]);
}

#[test]
fn a_drain_outlasts_a_reconnection_and_an_apply() {
    let mut world = World::with_runner();
    for id in ["x", "y"] {
        world.submit(call(id));
    }
    for name in ["pool", "pool/a"] {
        world.hold(name, Some(HoldKind::Drained));
    }
    world.leave("pool/a", 1, true);
    world.start("pool/a#2", "");
    world.apply("{kind: Target, owner: system, slug: pool, status: active}");
    world.start("pool/b", "");
    assert_eq!(world.state("y"), State::Queued);
    world.leave("pool/b", 0, true);
    world.hold("pool", None);
    assert_eq!(world.state("y"), State::Queued);
}

#[test]
fn offline_runners_are_remembered_for_a_bounded_time_and_number() {
    let mut world = World::new();
    (0..300).for_each(|n| drop(world.hello(&format!("pool/r{n}"), "", 0, &[]).unwrap()));
    world.pass(LEASE + 2);
    assert_eq!(world.scheduler.registry().connected().values().filter(|runner| runner.is_offline()).count(), 256);
    world.jump(DAY);
    assert!(world.scheduler.registry().connected().is_empty());
}

#[test]
fn a_target_with_runners_is_deleted_only_by_force() {
    let mut world = World::with_runner();
    world.submit(call("x"));
    assert_eq!(world.delete(machine("pool").id(), false).unwrap_err().code, Code::Conflict);
    world.delete(machine("pool").id(), true).unwrap();
    world.restart_after(0);
    assert_eq!((world.error("x"), world.scheduler.registry().connected().len()), (Some(Code::RunnerLost), 0));
}
