//! The registry by itself.

use std::sync::Arc;

use usher_registry::{Document, DocumentId, Edit, Hold, HoldKind, Kind, Listed, Registry, SigningKey, Stored, Token};
use usher_targets::{RunnerState, StatusNote, TargetStatus};

use crate::world::{World, documents, machine, parse, start_of_time};

const EVERY_KIND: &str = "
{kind: Target, owner: system, slug: pool, labels: {python: '3.10'}}
{kind: Runner, owner: system, target: pool, name: a, runnerKind: gpu}
{kind: Enrollment, owner: system, name: pool, target: pool, kinds: [cloud], labelKeys: []}
{kind: Quota, owner: orgs/acme, weight: 2}
{kind: Quota, owner: orgs/acme-2, maxRunning: 0}
{kind: Capability, owner: orgs/acme, ref: 'kb:read@1', sideEffect: read}
{kind: Relation, owner: orgs/acme, subject: 'user:Ann Lee', memberOf: staff}
{kind: Grant, owner: orgs/acme/projects/p, subject: 'group:staff', capabilities: ['kb:*']}
{kind: Subject, owner: orgs/acme, subject: 'agent:x', policies: [p]}
{kind: Space, owner: orgs/acme, minClassification: internal}
{kind: Environment, owner: orgs/acme, name: lab, maxReach: owner}
{kind: Credential, owner: orgs/acme, provider: kb, bindingId: vault-1}
{kind: Policy, owner: orgs/acme, name: p, applies: attached, rules: [{when: input.n > 1, deny: {code: NO}}]}
";

fn puts(lines: &str) -> Vec<Edit> {
    let put =
        |document: Document| Edit::Document(document.id(), Some(Stored { revision: 1, document, declared: None }));
    documents(lines).into_iter().map(put).collect()
}

fn full() -> Registry {
    let mut registry = Registry::default();
    registry.apply(&puts(EVERY_KIND)).unwrap();
    registry
}

fn hold(name: &str, kind: HoldKind) -> Edit {
    let note = StatusNote { since: start_of_time(), by: Some("admin".into()), reason: None };
    Edit::Hold(machine(name), Some(Hold { kind, note }))
}

pub fn listing(registry: &Registry) -> Vec<Listed> {
    let ids = Kind::ALL.iter().flat_map(|kind| registry.ids(*kind, None, None));
    ids.map(|id| registry.listed(&id, true).unwrap()).collect()
}

#[test]
fn every_edit_comes_back_from_its_record() {
    let world = World::with_runner();
    let (id, connected) = world.scheduler.registry().connected().first_key_value().unwrap();
    let token = r#"{"id": "t", "owner": "system", "roles": ["approver:x"], "createdAt": "2030-01-01T00:00:00Z"}"#;
    let token: Arc<Token> = serde_json::from_str(token).unwrap();
    let others = [
        hold("pool", HoldKind::Drained),
        hold("pool/a", HoldKind::Revoked),
        Edit::Connected(id.clone(), Some(connected.clone())),
        Edit::Connected(id.clone(), None),
        Edit::Document(machine("pool").id(), None),
        Edit::Token("hash".into(), Some(token)),
        Edit::Key(parse("k"), Some(SigningKey { seed: [7; 32], created_at: start_of_time() })),
        Edit::Revision(9),
    ];
    for edit in puts(EVERY_KIND).into_iter().chain(others) {
        let (key, value) = edit.to_record().unwrap();
        assert_eq!(Edit::from_record(&key, value.as_deref()), Ok(edit));
    }
    assert!(Edit::from_record("registry/document Target", None).is_err());
}

#[test]
fn a_registry_restored_from_records_in_any_order_is_the_same() {
    let mut records = puts(EVERY_KIND);
    records.reverse();
    assert_eq!(listing(&full()).len(), records.len());
    assert_eq!(listing(&Registry::restore(&records).unwrap()), listing(&full()));
}

#[test]
fn one_bad_edit_refuses_all_and_is_the_one_blamed() {
    let good = "{kind: Target, owner: system, slug: new}\n{kind: Policy, owner: system, name: q, rules: [{deny: {}}]}";
    for bad in [
        "{kind: Runner, owner: system, target: missing, name: r, runnerKind: cloud}",
        "{kind: Enrollment, owner: system, name: e, target: pool, kinds: [customer-edge]}",
        "{kind: Quota, owner: orgs/acme, weight: 0}",
        "{kind: Subject, owner: orgs/acme, subject: 'agent:y', policies: [missing]}",
    ] {
        let mut registry = Registry::default();
        registry.apply(&puts("{kind: Target, owner: system, slug: pool}")).unwrap();
        let before = listing(&registry);
        assert_eq!(registry.apply(&puts(&format!("{good}\n{bad}"))).unwrap_err().index, 2, "{bad}");
        registry.check(&puts(good)).unwrap();
        assert_eq!(listing(&registry), before);
        assert!(registry.rulebook().is_empty() && registry.fleet().target(&parse("system"), &parse("new")).is_none());
    }
}

#[test]
fn a_target_goes_only_with_its_runners_and_enrollments() {
    let ids = [machine("pool").id(), machine("pool/a").id(), DocumentId::enrollment(&parse("system"), &parse("pool"))];
    let remove = |which: &[usize]| {
        full().apply(&which.iter().map(|n| Edit::Document(ids[*n].clone(), None)).collect::<Vec<_>>())
    };
    assert_eq!([remove(&[0, 1]).is_ok(), remove(&[0, 2]).is_ok(), remove(&[0, 1, 2]).is_ok()], [false, false, true]);
}

#[test]
fn a_hold_lies_over_its_document_until_it_is_lifted() {
    let mut registry = full();
    let seen = |registry: &Registry| {
        let member = registry.fleet().view(&parse("system")).runner(&parse("pool"), &parse("a")).unwrap();
        (member.target.status, member.runner.state)
    };
    registry.apply(&[hold("pool", HoldKind::Drained), hold("pool/a", HoldKind::Revoked)]).unwrap();
    registry.apply(&puts(EVERY_KIND)).unwrap();
    assert_eq!(seen(&registry), (TargetStatus::Draining, RunnerState::Offline));
    assert_eq!(registry.listed(&machine("pool").id(), false).unwrap().document, documents(EVERY_KIND)[0]);
    registry.apply(&["pool", "pool/a"].map(|name| Edit::Hold(machine(name), None))).unwrap();
    assert_eq!(seen(&registry), (TargetStatus::Active, RunnerState::Ready));
}

#[test]
fn an_orgs_listing_has_its_projects_and_no_org_with_a_longer_name() {
    let (registry, acme) = (full(), parse("orgs/acme"));
    assert_eq!(
        [Kind::Quota, Kind::Grant, Kind::Runner].map(|kind| registry.ids(kind, Some(&acme), None).count()),
        [1, 1, 0]
    );
    let rest: Vec<_> = registry.ids(Kind::Quota, None, Some(&DocumentId::quota(&acme))).collect();
    assert_eq!(rest, [DocumentId::quota(&parse("orgs/acme-2"))]);
}

/// Work would be offered for ever to a pull runner that has no session.
#[test]
fn a_record_that_does_not_agree_with_its_key_is_refused() {
    let world = World::with_runner();
    let (id, connected) = world.scheduler.registry().connected().first_key_value().unwrap();
    let (connected, declared) = (Edit::Connected(id.clone(), Some(connected.clone())), puts(EVERY_KIND).remove(1));
    let renamed = [r#""name":"a""#, r#""name":"b""#];
    for (edit, [sound, damaged]) in [(&connected, renamed), (&declared, renamed), (&declared, ["external", "pull"])] {
        let (key, json) = edit.to_record().unwrap();
        let json = String::from_utf8(json.unwrap()).unwrap().replace(sound, damaged);
        assert!(Edit::from_record(&key, Some(json.as_bytes())).unwrap_err().message.contains("its key"), "{json}");
    }
}
