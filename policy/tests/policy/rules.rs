//! Scope, stances, merging, attachments and phases.

use usher_policy::{Base, Phase, Question, Rulebook, StanceKind};
use usher_routing::DecisionKind;

use crate::{BY_GRANTS, NOW, SUPPLIED, assert_answers, book, changes, context, tighten};

const KNOWN: &str =
    "- {kind: Capability, owner: system, ref: 'x:run', sideEffect: write, risk: high, tags: [money, eu]}
- {kind: Capability, owner: system, ref: 'x:read', sideEffect: read, risk: low}
- {kind: Relation, owner: orgs/acme, subject: 'user:ann', memberOf: staff}\n";

/// The policies `p0`, `p1` and so on of acme, with these fields.
fn policies(fields: &[&str]) -> Rulebook {
    let each = |(index, fields)| format!("- {{kind: Policy, owner: orgs/acme, name: p{index}, {fields}}}\n");
    book(&(KNOWN.to_owned() + &fields.iter().enumerate().map(each).collect::<String>()))
}

#[test]
fn each_field_matches_its_values_and_the_unknown_only_in_scope() {
    for (field, inside, outside, unknown) in [
        ("capabilities: ['x:ru*', 'y:*']", "", "capability: 'x:read'", None),
        ("capabilities: ['x:run']", "", "capability: 'x:run2'", None),
        ("tags: [eu, other]", "", "capability: 'x:read'", Some("capability: new")),
        ("sideEffects: [write]", "", "capability: 'x:read'", Some("capability: new")),
        ("risks: [high, critical]", "", "capability: 'x:read'", Some("capability: new")),
        ("surfaces: [mcp, aiSdk]", "surface: aiSdk", "surface: http", Some("")),
        ("subjects: ['user:ann']", "", "subject: {kind: agent, id: ann}", Some("subject: null")),
        ("subjects: ['group:staff']", "", "subject: {kind: user, id: bob}", Some("subject: null")),
        ("environments: [project]", "", "environment: app", None),
        ("workflows: [w]", "workflow: w", "", None),
        ("steps: [s]", "workflow: w, step: s", "step: s", Some("workflow: w")),
    ] {
        let cases = |hit, miss| {
            let unknown = unknown.map_or_default(|call| format!("{call} => kind: deny"));
            format!("{inside} => kind: {hit}\n{outside} => kind: {miss}\n{unknown}")
        };
        assert_answers(
            &policies(&[&format!("scope: {{{field}}}, rules: [{{deny: {{}}}}]")]),
            SUPPLIED,
            &cases("deny", "allow"),
        );
        assert_answers(
            &policies(&[&format!("except: {{{field}}}, rules: [{{deny: {{}}}}]")]),
            SUPPLIED,
            &cases("allow", "deny"),
        );
    }
    let rulebook =
        book("{kind: Policy, owner: system, name: p, scope: {tenants: [acme, orgs/b]}, rules: [{deny: {}}]}");
    assert_answers(&rulebook, SUPPLIED, "=> kind: deny\n space: orgs/b => kind: deny\n space: orgs/c => kind: allow");
}

#[test]
fn fields_combine_with_and_and_an_empty_list_matches_nothing() {
    let rulebook = policies(&[
        "scope: {tags: [eu], surfaces: [mcp]}, rules: [{allow: {}}]",
        "scope: {surfaces: []}, rules: [{deny: {}}]",
        "scope: {}, except: {subjects: []}, rules: [{allow: {}}]",
    ]);
    let cases = "
        => stances: {p0: allow, p2: allow}
        surface: http => stances: {p2: allow}
        surface: mcp, capability: 'x:read' => stances: {p2: allow}";
    assert_answers(&rulebook, SUPPLIED, cases);
}

#[test]
fn a_lower_space_cannot_put_a_subject_into_a_higher_exception() {
    let rulebook = policies(&["except: {subjects: ['group:admins']}, rules: [{deny: {}}]"]);
    for (owner, kind) in [("orgs/acme/projects/p", "deny"), ("orgs/acme", "allow")] {
        let joined = changes(&format!("{{kind: Relation, owner: {owner}, subject: 'user:ann', memberOf: admins}}"));
        assert_answers(&rulebook.with(&joined).unwrap(), SUPPLIED, &format!("=> kind: {kind}"));
    }
}

#[test]
fn the_first_rule_that_holds_is_the_stance() {
    let rulebook = policies(&[
        "rules: [{when: input.n > 9, deny: {code: BIG, message: Too big.}}, {when: input.n > 5, allow: {}}]",
    ]);
    let cases = "
        input: {n: 10} => kind: deny, reason: POLICY_DENIED, policyCode: BIG, message: Too big.
        input: {n: 6} => kind: allow, stances: {p0: allow}
        input: {n: 1} => kind: allow, stances: {p0: abstain}";
    assert_answers(&rulebook, SUPPLIED, cases);
}

#[test]
fn deny_outranks_hide_outranks_approval_outranks_allow() {
    let ladder = [
        ("rules: [{allow: {}}]", "kind: allow"),
        ("rules: [{requireApproval: {role: boss}}]", "kind: needs_approval"),
        ("rules: [{hide: {}}]", "hidden: true, reason: CAPABILITY_NOT_FOUND"),
        ("rules: [{deny: {}}]", "hidden: false, reason: POLICY_DENIED"),
    ];
    for (top, (_, expect)) in ladder.iter().enumerate() {
        let mut fields: Vec<_> = ladder[..=top].iter().map(|(fields, _)| *fields).collect();
        assert_answers(&policies(&fields), SUPPLIED, &format!("=> {expect}"));
        fields.reverse();
        assert_answers(&policies(&fields), SUPPLIED, &format!("=> {expect}"));
    }
}

#[test]
fn a_deny_that_ignores_the_facts_answers_for_a_hidden_capability_and_a_missing_one_alike() {
    let rulebook = policies(&[
        "scope: {capabilities: ['x:run']}, rules: [{hide: {}}]",
        "rules: [{when: '!capability.registered', deny: {code: UNKNOWN}}]",
        "rules: [{when: has(input.spent), deny: {code: SPENT}}]",
    ]);
    let cases = " => reason: CAPABILITY_NOT_FOUND
        capability: 'x:gone' => reason: CAPABILITY_NOT_FOUND
        input: {spent: 1} => policyCode: SPENT
        input: {spent: 1}, capability: 'x:gone' => policyCode: SPENT";
    [SUPPLIED, BY_GRANTS].iter().for_each(|given| assert_answers(&rulebook, given, cases));
}

#[test]
fn every_stance_is_recorded_in_order_and_the_first_deny_gives_the_reason() {
    let policy = |owner: &str, name: &str, more: &str| {
        let rules = format!("[{{deny: {{message: {name}, metadata: {{of: {name}}}}}}}]");
        format!("- {{kind: Policy, owner: {owner}, name: {name}, rules: {rules}, {more}}}\n")
    };
    let documents = [
        policy("orgs/acme/projects/p", "stateful", "state: {per: conversation}"),
        policy("system", "widest", ""),
        policy("orgs/acme", "z-first", ""),
        policy("orgs/acme", "a-second", ""),
        policy("orgs/acme/projects/p", "project", ""),
        policy("system", "of-capability", "applies: attached"),
        policy("system", "of-subject", "applies: attached"),
        policy("system", "of-context", ""),
        policy("system", "unattached", "applies: attached"),
        "- {kind: Capability, owner: system, ref: 'x:run', policies: [of-capability]}\n".to_owned(),
        "- {kind: Subject, owner: orgs/acme, subject: 'agent:a', policies: [of-subject]}".to_owned(),
    ];
    let call = context("subject: {kind: agent, id: a}, policies: [of-context], conversation: c");
    let verdict = tighten(&book(&documents.concat()), &call);
    let order = ["of-context", "of-subject", "of-capability", "project", "z-first", "a-second", "widest", "stateful"];
    assert_eq!(verdict.stances.iter().map(|stance| stance.policy.name()).collect::<Vec<_>>(), order);
    assert_eq!(verdict.stances[7].metadata.as_ref().unwrap().as_str(), r#"{"of":"stateful"}"#);
    assert_eq!(verdict.decision.message.as_deref(), Some("of-context"));
    assert!(verdict.redacted().stances.is_empty());
}

#[test]
fn approvals_merge_into_one_request_whose_terms_outlast_it() {
    let rulebook = policies(&[
        "rules: [{requireApproval: {role: boss, reason: Large, expiresIn: 2h, obligations: [{kind: audit}]}}]",
        "rules: [{requireApproval: {role: legal, reason: Abroad, expiresIn: 30m, routeHints: {requiredRegion: eu}}}]",
        "rules: [{allow: {obligations: [{kind: audit}, {kind: max-cost-usd, usd: 2}]}}]",
    ]);
    let terms = "obligations: [{kind: audit}, {kind: max-cost-usd, usd: 2}], routeHints: {requiredRegion: eu}";
    let cases = format!(
        "=> kind: needs_approval, approverRoles: [boss, legal], expiresIn: 30m, {terms}
        | approvals: [legal] => kind: needs_approval, approverRoles: [boss]
        | approvals: [legal, boss] => kind: allow, credentialBindingId: mine, {terms}"
    );
    assert_answers(&rulebook, "decision: {kind: allow, credentialBindingId: mine}", &cases);
    assert_eq!(tighten(&rulebook, &context("")).reasons, ["Large".into(), "Abroad".into()]);

    let long_and_default =
        ["rules: [{requireApproval: {role: a, expiresIn: 7d}}]", "rules: [{requireApproval: {role: b}}]"];
    assert_answers(&policies(&long_and_default), SUPPLIED, "=> expiresIn: 1d");
}

#[test]
fn a_supplied_request_for_approval_becomes_an_allow_once_approved() {
    let asking = "decision: {kind: needs_approval, obligations: [{kind: audit}, {kind: require-human-approval, approverRole: a}]}";
    let cases =
        "| approvals: [b] => kind: needs_approval\n | approvals: [a] => kind: allow, obligations: [{kind: audit}]";
    assert_answers(&Rulebook::default(), asking, cases);
}

#[test]
fn no_policy_relaxes_always_ask() {
    let rulebook = book(
        "- {kind: Capability, owner: system, ref: 'x:run', permission: always_ask}
- {kind: Policy, owner: system, name: fine, rules: [{allow: {}}]}",
    );
    assert_answers(&rulebook, SUPPLIED, "=> approverRoles: [approver]\n | approvals: [approver] => kind: allow");
}

#[test]
fn contradicting_constraints_deny_and_name_both_sources() {
    let kind = |kind| format!("obligations: [{{kind: require-runner-kind, runnerKind: {kind}}}]");
    let hints = |hints| format!("routeHints: {{{hints}}}");
    for (one, other) in [
        (kind("gpu"), kind("ci")),
        (hints("requiredRegion: eu"), hints("requiredRegion: us")),
        (hints("requiredRunnerLabels: {os: a}"), hints("requiredRunnerLabels: {OS: b}")),
        (hints("requiredRunnerLabels: {region: eu}"), hints("requiredRegion: us")),
    ] {
        let [first, second] = [&one, &other].map(|terms| format!("rules: [{{allow: {{{terms}}}}}]"));
        let decision = tighten(&policies(&[&first, &second]), &context("")).decision;
        assert_eq!(decision.reason.unwrap().as_str(), "CONFLICTING_CONSTRAINTS");
        let message = decision.message.unwrap();
        assert!(message.contains("orgs/acme/p0") && message.contains("orgs/acme/p1"), "{message}");
        assert_answers(
            &policies(&[&first]),
            &format!("decision: {{kind: allow, {other}}}"),
            "=> reason: CONFLICTING_CONSTRAINTS",
        );
        assert_answers(&policies(&[&first, &first]), SUPPLIED, &format!("=> kind: allow, {one}"));
    }
    let soft = ["gpu", "ci"].map(|kind| format!("rules: [{{allow: {{routeHints: {{preferredRunnerKind: {kind}}}}}}}]"));
    assert_answers(&policies(&[&soft[0], &soft[1]]), SUPPLIED, "=> routeHints: {preferredRunnerKind: gpu}");
}

#[test]
fn a_merged_decision_past_a_limit_fails_closed() {
    let caps = |from: u32| (from..from + 100).map(|n| format!("{{kind: max-cost-usd, usd: {n}}},")).collect::<String>();
    let [one, other] = [0, 100].map(|from| format!("rules: [{{allow: {{obligations: [{}]}}}}]", caps(from)));
    assert_answers(&policies(&[&one, &other]), SUPPLIED, "=> reason: POLICY_FAILED");
}

#[test]
fn attachments_reach_steps_and_children_and_cannot_be_shadowed() {
    let rulebook = book(
        "- {kind: Policy, owner: orgs/acme, name: strict, applies: attached, scope: {capabilities: ['y:*']}, rules: [{deny: {}}]}
- {kind: Policy, owner: orgs/acme/projects/p, name: strict, applies: attached, rules: [{allow: {}}]}
- {kind: Policy, owner: orgs/other, name: theirs, applies: attached, rules: [{deny: {}}]}
- {kind: Subject, owner: orgs/acme, subject: 'workflow:w', policies: [strict]}",
    );
    let cases = "
        capability: 'y:a' => kind: allow
        capability: 'y:a', workflow: w, step: s => kind: deny
        capability: 'y:a', policies: [strict] => kind: deny
        capability: 'y:a' | inherited: [orgs/acme/strict] => kind: deny
        | inherited: [orgs/other/theirs] => kind: allow
        policies: [theirs] => reason: POLICY_FAILED";
    assert_answers(&rulebook, SUPPLIED, cases);
    let parent = tighten(&rulebook, &context("workflow: w"));
    let attached: Vec<_> = parent.attached.iter().map(|id| id.as_str()).collect();
    assert_eq!(attached, ["orgs/acme/projects/p/strict", "orgs/acme/strict"]);
}

#[test]
fn an_approval_stance_means_what_its_phase_can_do() {
    let rulebook =
        policies(&["phases: [discovery, request, execution, result], rules: [{requireApproval: {role: boss}}]"]);
    let cases = "
        => kind: allow, stances: {}
        capability: null | phase: discovery => requiresApproval: ['x:read', 'x:run']
        capability: null | phase: request => reason: POLICY_DENIED
        | phase: execution, approvals: [other] => kind: needs_approval
        | phase: execution, approvals: [boss] => kind: allow
        | phase: result, approvals: [boss] => reason: POLICY_DENIED";
    assert_answers(&rulebook, SUPPLIED, cases);
    let space = "orgs/acme/projects/p".parse().unwrap();
    assert!(rulebook.has_phase(&space, Phase::Result) && !rulebook.has_phase(&space, Phase::Invocation));
}

#[test]
fn asking_again_on_the_stored_decision_changes_nothing() {
    let rulebook = policies(&["phases: [invocation, execution], rules: [{allow: {obligations: [{kind: audit}],
        routeHints: {requiredRunnerLabels: {os: a}, preferredRunnerLabels: {zone: b}}}}]"]);
    let context = context("");
    let first = tighten(&rulebook, &context);
    let question = Question { base: Base::Supplied(&first.decision), ..Question::new(Phase::Execution, &context, NOW) };
    assert_eq!(rulebook.decide(&question), first);
}

#[test]
fn only_at_result_does_a_broken_rule_abstain() {
    let rulebook = policies(&[
        "phases: [invocation, result], rules: [{when: result.typo, deny: {}}, {when: result.secret, deny: {}}]",
    ]);
    let cases = "
        => reason: POLICY_FAILED, stances: {p0: failed}
        | phase: result, result: {secret: false} => kind: allow, stances: {p0: abstain}
        | phase: result, result: {secret: true} => reason: POLICY_DENIED";
    assert_answers(&rulebook, SUPPLIED, cases);
    let (context, allow) = (context(""), usher_routing::Decision::new(DecisionKind::Allow));
    let verdict =
        rulebook.decide(&Question { base: Base::Supplied(&allow), ..Question::new(Phase::Result, &context, NOW) });
    assert_eq!(verdict.stances[0].stance, StanceKind::Abstain);
    assert!(verdict.stances[0].error.as_ref().unwrap().starts_with("rules[0].when: the field \"typo\" is missing"));
}

#[test]
fn discovery_lists_what_is_granted_and_not_hidden_or_fails_whole() {
    let grant = changes("{kind: Grant, owner: orgs/acme, subject: 'user:ann', capabilities: ['x:*']}");
    let list = |fields: &str, cases: &str| {
        assert_answers(&policies(&[fields]).with(&grant).unwrap(), "phase: discovery", cases)
    };
    list(
        "phases: [discovery], scope: {risks: [high]}, rules: [{hide: {}}]",
        "capability: null => capabilities: ['x:read']
        capability: null, subject: {kind: user, id: bob} => capabilities: []
        capability: null, environment: moon => reason: UNKNOWN_ENVIRONMENT",
    );
    list("scope: {risks: [high]}, rules: [{hide: {}}]", "capability: null => capabilities: ['x:read']");
    list("rules: [{when: input.a, hide: {}}, {deny: {}}]", "capability: null => capabilities: ['x:read', 'x:run']");
    list(
        "phases: [discovery, invocation], scope: {risks: [high]}, rules: [{when: input.a, deny: {}}]",
        "capability: null, input: {a: false} => reason: POLICY_FAILED",
    );
}

#[test]
fn a_request_needs_no_capability_and_no_grant() {
    assert_answers(&policies(&["rules: [{deny: {}}]"]), BY_GRANTS, "capability: null | phase: request => kind: allow");
}

#[test]
fn inspection_lists_where_a_policy_can_be_evaluated_and_what_it_demands() {
    let rulebook = policies(&[
        "scope: {risks: [high], surfaces: [mcp]}, rules: [{when: 'false', allow: {routeHints: {requiredRegion: eu}}}]",
        "except: {risks: [high]}, rules: [{allow: {obligations: [{kind: audit}]}}]",
        "except: {risks: [high], surfaces: [mcp]}, rules: [{deny: {}}]",
    ]);
    let (acme, other) = ("orgs/acme".parse().unwrap(), "orgs/other".parse().unwrap());
    let report = rulebook.inspect(&acme);
    let lists: Vec<Vec<_>> =
        report.iter().map(|row| row.capabilities.iter().map(|name| name.as_str()).collect()).collect();
    assert_eq!(lists, [vec!["x:run"], vec!["x:read"], vec!["x:read", "x:run"]]);
    assert_eq!(rulebook.demands(&acme).iter().map(|demand| demand.policy.name()).collect::<Vec<_>>(), ["p0"]);
    assert!(rulebook.inspect(&other).is_empty());
}

#[test]
fn a_missing_attached_policy_denies_even_where_there_are_no_documents() {
    assert_answers(&Rulebook::default(), SUPPLIED, "policies: [absent] => reason: POLICY_FAILED");
}

#[test]
fn a_lower_space_cannot_describe_its_capability_into_a_higher_policys_except() {
    for (facts, except) in [
        ("tags: [vetted]", "tags: [vetted]"),
        ("risk: low", "risks: [low]"),
        ("sideEffect: read", "sideEffects: [read]"),
    ] {
        for (registrant, expected) in [("orgs/acme", "deny"), ("system", "allow")] {
            let rulebook = book(&format!(
                "- {{kind: Policy, owner: system, name: listed, except: {{{except}}}, rules: [{{deny: {{}}}}]}}\n\
                 - {{kind: Capability, owner: {registrant}, ref: 'x:run', {facts}}}"
            ));
            assert_answers(&rulebook, SUPPLIED, &format!("=> kind: {expected}"));
            let inspected = rulebook.inspect(&"orgs/acme".parse().unwrap());
            assert_eq!(inspected[0].capabilities.is_empty(), expected == "allow");
        }
    }
}

#[test]
fn one_orgs_patterns_are_limited_in_one_change_and_over_several() {
    // Each of these counts as 1 MiB.
    let policy = |owner: &str, patterns: usize| {
        let rules = vec![r#"{when: 'input.matches(r"\w{4}")', deny: {}}"#; patterns].join(", ");
        changes(&format!("{{kind: Policy, owner: {owner}, name: large, rules: [{rules}]}}"))
    };
    let refusal = Rulebook::default().with(&policy("orgs/acme", 128)).unwrap_err().invalid;
    assert!(refusal.field == "rules[64].when" && refusal.message.contains("limit of 64 MiB"), "{refusal}");
    let full = Rulebook::default().with(&policy("orgs/acme", 64)).unwrap();
    assert!(full.with(&policy("orgs/acme/projects/p", 1)).is_err());
    assert!(Rulebook::restore(&policy("orgs/acme", 65)).is_ok(), "what was accepted once must load");
    assert!(full.with(&policy("orgs/acme-2", 1)).is_ok() && full.with(&policy("orgs/acme", 1)).is_ok());
}
