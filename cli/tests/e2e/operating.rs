//! The operator's commands.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::command::{FLEET, Ran, json_lines, read, run, write};
use crate::polling::{Poller, call};
use crate::server::{Api, Process, Server, eventually};

fn with_fleet() -> Server {
    let server = Server::start_with(&["--lease", "1h"]);
    server.admin.apply(&read(FLEET));
    server
}

fn usher(server: &Server, line: &str) -> Ran {
    server.admin.cli(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn ok(server: &Server, line: &str) -> String {
    let ran = usher(server, line);
    assert_eq!(ran.code, 0, "{line}: {ran:?}");
    ran.stdout
}

#[track_caller]
fn fails(server: &Server, line: &str, code: i32, words: &str) {
    let ran = usher(server, line);
    assert!(ran.code == code && ran.stderr.contains(words), "{line}: {ran:?}");
}

/// One field of each document that `get` finds.
#[track_caller]
fn got(server: &Server, line: &str, field: &str) -> Vec<Value> {
    json_lines(&ok(server, &format!("get {line} -o json"))).iter().map(|found| found[field].clone()).collect()
}

fn apply(server: &Server, text: &str) -> String {
    format!("apply -f {}", write(&server.folder, "change.yaml", text))
}

#[test]
fn apply_says_what_it_did_and_changes_nothing_the_second_time() {
    let server = Server::start();
    let line = format!("apply -f {FLEET}");
    assert!(
        ok(&server, &format!("{line} --dry-run"))
            .ends_with("18 created (dry run, so nothing was stored; revision 0)\n")
    );
    assert!(ok(&server, &line).starts_with("target system/cloud-eu created\nrunner system/cloud-eu/eu-1 created\n"));
    assert!(ok(&server, &line).ends_with("\n18 unchanged (revision 1)\n"));

    let edit =
        |zone| apply(&server, &format!("{{kind: Target, owner: orgs/globex, slug: lab, labels: {{zone: {zone}}}}}"));
    assert_eq!(
        ok(&server, &(edit("a") + " --if-revision 1")),
        "target orgs/globex/lab changed\n1 changed (revision 2)\n"
    );
    fails(&server, &(edit("b") + " --if-revision 1"), 1, "changed at revision 2");
}

#[test]
fn a_fault_in_any_file_is_shown_as_it_is_offline_and_nothing_is_applied() {
    let server = Server::start();
    for fault in [
        "kind: Target\nowner: system\nslug: a\nlabls: {}\n",
        "kind: Runner\nowner: system\ntarget: cloud-ue\nname: a\nrunnerKind: ci\n",
        "kind: Target\nowner: [system\n",
    ] {
        let file = write(&server.folder, "a:1: b.yaml", fault);
        let online = server.admin.cli(&["apply", "-f", FLEET, &file]);
        let offline = run(&["route", "--fleet", FLEET, "--fleet", &file, "examples/requests/refund.yaml"]);
        assert_eq!((online.code, &online.stderr), (2, &offline.stderr));
        assert!(online.stderr.contains('^'), "{online:?}");
    }
    fails(&server, "get targets", 0, "No targets found");
    fails(&server, &apply(&server, "# nothing"), 2, "no documents");
}

#[test]
fn a_large_fleet_is_summed_up_and_listed_across_pages() {
    let server = Server::start();
    let runner = |n| json!({"kind": "Runner", "owner": "system", "target": "a", "name": format!("r{n:05}"), "runnerKind": "ci", "labels": {"n": n}});
    let fleet: Value =
        (0..5100).map(runner).chain([json!({"kind": "Target", "owner": "system", "slug": "a"})]).collect();
    let file = File::open(write(&server.folder, "fleet.json", fleet.to_string())).unwrap();
    let ran = Ran::from(server.admin.command(&["apply", "-f", "-"]).stdin(file).output().unwrap());
    assert_eq!(ran.stdout, "target system/a created\n5100 runners created\n5101 created (revision 1)\n");
    assert_eq!(got(&server, "runners", "name"), (0..5100).map(|n| format!("r{n:05}")).collect::<Vec<_>>());
    assert_eq!(got(&server, "runners -l n>=5099", "name"), ["r05099"]);
}

#[test]
fn get_takes_kinds_and_names_as_people_type_them() {
    let server = with_fleet();
    let table = "\
OWNER      NAME       STATUS    AVAILABLE  DEFAULT  MAX DATA   QUEUES   LABELS
orgs/acme  frankfurt  active    3/3        yes      regulated  default  region=eu-central, residency=eu
orgs/acme  training   draining  0/2        -        regulated  default  region=eu-central, residency=eu
";
    ["target", "Targets", "TARGET"]
        .iter()
        .for_each(|kind| assert_eq!(ok(&server, &format!("get {kind} --owner orgs/acme")), table));
    for name in ["fra-l4-1", "frankfurt/fra-l4-1", "orgs/acme/frankfurt/fra-l4-1"] {
        assert_eq!(got(&server, &format!("runner {name}"), "slots"), [2]);
    }
    assert_eq!(got(&server, "runners -l region=eu-central,zone", "name"), ["fra-edge-1", "fra-edge-2"]);
    let coloured = server.admin.command(&["get", "targets"]).env("CLICOLOR_FORCE", "1").output().unwrap();
    assert!(Ran::from(coloured).stdout.contains("\u{1b}[33mdraining"));
    fails(&server, "get runers", 2, "did you mean \"runners\"?");
    fails(&server, "get target lab --owner orgs/acme", 1, "there is no target orgs/acme/lab");
    fails(&server, "get policies", 0, "No policies found");
}

#[test]
fn get_lists_invocations_by_state() {
    let server = Server::start_with(&["--lease", "1h"]);
    let mut runner = Poller::on_edge(&server.admin, "edge-1", json!({}));
    ["a", "b"].iter().for_each(|id| drop(server.admin.post("/v1/invocations", call(id)).ok()));
    let assignment = runner.poll().unwrap();
    runner.report(&assignment, json!({"output": 7}));
    assert_eq!(got(&server, "invocations", "invocationId"), ["b", "a"]);
    assert_eq!(got(&server, "invocations --state succeeded", "invocationId"), ["a"]);
    assert_eq!(got(&server, "invocation a --owner orgs/acme --watch", "output"), [7]);
}

/// Starts `get … --watch`, and gives it with a way to wait for its first lines.
fn watch(server: &Server, api: &Api, args: &[&str]) -> (Process, impl Fn(usize) -> Vec<Value> + use<>) {
    let file = write(&server.folder, args[0], "");
    let mut command = api.command(&[&["get", "--watch", "-o", "json"], args].concat());
    let process = Process::spawn(command.stdout(File::create(&file).unwrap()));
    let printed =
        move |lines| Some(fs::read_to_string(&file).unwrap()).filter(|text| text.matches('\n').count() >= lines);
    (process, move |lines| json_lines(&eventually("the watch to print", || printed(lines))))
}

#[test]
fn a_watch_prints_each_change_that_its_query_covers() {
    let server = with_fleet();
    let (_watching, lines) = watch(&server, &server.admin, &["runners", "-l", "zone=b"]);
    assert_eq!(lines(1)[0]["state"], "ready");
    ok(&server, "delete runner fra-edge-1");
    ok(&server, "drain runner fra-edge-2");
    assert_eq!(lines(2)[1]["state"], "draining");
    ok(&server, "delete runner fra-edge-2");
    assert_eq!(lines(3)[2]["deleted"]["name"], "frankfurt/fra-edge-2");

    let mut runner = Poller::on_edge(&server.admin, "edge-1", json!({}));
    server.admin.post("/v1/invocations", call("a")).ok();
    let (_watching, lines) = watch(&server, &server.admin.as_role("orgs/acme", &["router"]), &["invocations"]);
    assert_eq!(lines(1)[0]["state"], "queued");
    runner.poll().unwrap();
    assert_eq!(lines(2)[1]["state"], "running");
}

#[test]
fn only_resume_ends_a_drain() {
    let mut server = with_fleet();
    for (machine, field, normal) in [("target frankfurt", "status", "active"), ("runner eu-1", "state", "ready")] {
        ok(&server, &format!("drain {machine} --reason new-disk"));
        ok(&server, &format!("apply -f {FLEET}"));
        let as_shown = apply(&server, &ok(&server, &format!("get {machine} -o yaml")));
        assert!(ok(&server, &as_shown).contains("1 unchanged"));
        server.restart();
        assert_eq!(got(&server, machine, field), ["draining"]);
        let described = ok(&server, &format!("describe {machine}"));
        assert!(described.contains("by admin [") && described.contains("(new-disk)"), "{described}");
        ok(&server, &format!("resume {machine}"));
        assert_eq!(got(&server, machine, field), [normal]);
    }
}

#[test]
fn a_drain_waits_for_running_work_and_outlasts_a_reconnection() {
    let server = Server::start_with(&["--lease", "1h"]);
    let mut runner = Poller::on_edge(&server.admin, "edge-1", json!({}));
    server.admin.post("/v1/invocations", call("a")).ok();
    let assignment = runner.poll().unwrap();
    fails(&server, "drain runner edge-1 --wait --timeout 300ms", 1, "still has 1 slot in use");
    let mut waiting = server.admin.command(&["drain", "target", "edge", "--wait"]);
    let mut waiting = Process::spawn(waiting.stdout(std::process::Stdio::null()));
    eventually("the drain", || (got(&server, "target edge", "status") == ["draining"]).then_some(()));
    assert!(waiting.0.try_wait().unwrap().is_none());
    runner.report(&assignment, json!({}));
    assert!(waiting.wait().success());

    ok(&server, "resume target edge");
    runner.call("disconnect", json!({"received": runner.received, "forget": true})).ok();
    let runner = Poller::connect(runner.api, "edge-1", json!({}));
    assert_eq!(got(&server, "runners", "state"), ["draining"]);
    runner.call("disconnect", json!({"received": 0})).ok();
    assert_eq!(got(&server, "runners", "state"), ["offline"]);
    ok(&server, "delete runner edge-1");
    let runner = Poller::connect(runner.api, "edge-1", json!({}));
    ok(&server, "drain runner edge-1");
    runner.call("disconnect", json!({"received": 0, "forget": true})).ok();
    assert!(ok(&server, "resume runner edge/edge-1").contains("resumed"));
}

#[test]
fn a_revoked_runner_is_cut_off_listed_and_can_be_resumed() {
    let server = Server::start_with(&["--lease", "1h"]);
    let runners = ["a", "b", "c"].map(|name| Poller::on_edge(&server.admin, name, json!({})));
    ok(&server, "revoke runner b --reason stolen");
    let connect = || runners[1].api.post("/v1/runners/connect", json!({"name": "b"})).status;
    assert_eq!(connect(), 403);
    assert_eq!(got(&server, "runners", "name"), ["a", "b", "c"]);
    assert!(ok(&server, "get runner b").contains("revoked"));
    ok(&server, "resume runner b");
    assert_eq!(connect(), 200);
}

#[test]
fn an_ambiguous_name_is_never_guessed() {
    let server = with_fleet();
    ok(
        &server,
        &apply(
            &server,
            "[{kind: Target, owner: orgs/acme, slug: lab}, {kind: Runner, owner: system, target: gpu-us, name: eu-1, runnerKind: ci}]",
        ),
    );
    fails(&server, "drain target lab", 2, "orgs/acme/lab, orgs/globex/lab; give --owner");
    fails(&server, "delete runner eu-1", 2, "write TARGET/NAME");
    ok(&server, "drain target lab --owner orgs/acme");
    assert_eq!(got(&server, "targets lab", "status"), ["draining", "active"]);
    ok(&server, "delete runner gpu-us/eu-1");
}

#[test]
fn a_target_in_use_is_not_deleted_by_accident() {
    let server = with_fleet();
    fails(&server, "delete target lab", 1, "still has the runner");
    fails(&server, "delete runner eu-1 nobody", 1, "there is no runner nobody");
    assert!(
        ok(&server, "delete target lab --force --dry-run").contains("runner orgs/globex/lab/globex-a100-1 deleted")
    );
    assert!(ok(&server, &format!("delete -f {FLEET}")).ends_with("18 deleted (revision 2)\n"));
    assert_eq!(ok(&server, "export"), "# revision 2\n");
}

#[test]
fn an_export_reads_back_unchanged_here_and_on_another_server() {
    let (server, other) = (with_fleet(), Server::start());
    Poller::on_edge(&server.admin, "edge-1", json!({}));
    ok(&server, "apply -f examples/policies");
    server.admin.apply("{kind: Quota, owner: orgs/acme, weight: 2}");
    ok(&server, "drain target frankfurt");
    for (format, api) in
        [("yaml", &server.admin), ("json", &server.admin), ("yaml", &server.admin.as_role("orgs/acme", &["admin"]))]
    {
        let file = write(&server.folder, "export", api.cli(&["export", "-o", format]).stdout);
        let applied = api.cli(&["apply", "-f", &file, "-o", "json"]).json_lines().remove(0);
        assert!(applied["documents"].as_array().unwrap().iter().all(|one| one["change"] == "unchanged"), "{applied}");
    }
    ok(&other, &apply(&other, &ok(&server, "export")));
    assert_eq!(ok(&other, "export -o json"), ok(&server, "export -o json"));
}

#[test]
fn policies_keep_their_declared_order_through_restarts_and_exports() {
    let mut server = Server::start();
    let policy = |name: &str, code: &str| {
        format!("- {{kind: Policy, owner: orgs/acme, name: {name}, rules: [deny: {{code: {code}}}]}}\n")
    };
    server.admin.apply(&(policy("m", "OLD") + &policy("z", "SECOND")));
    server.admin.apply(&(policy("m", "FIRST") + &policy("a", "THIRD")));
    server.restart();
    assert_eq!(server.admin.post("/v1/route", call("a")).ok()["error"]["policyCode"], "FIRST");
    let names: Vec<_> =
        json_lines(&ok(&server, "export -o json")).iter().map(|policy| policy["name"].clone()).collect();
    assert_eq!(names, ["m", "z", "a"]);
}

#[test]
fn a_command_that_cannot_do_what_was_meant_says_so() {
    let server = with_fleet();
    fails(&server, "resume target training", 1, "by its own document");
    fails(&server, &format!("apply -f {FLEET} --if-revision 700"), 1, "not yet 700");
    fails(&server, "get tokens", 2, "usher token list");
    fails(&server, "route examples/requests", 2, "is a folder");
    let ran = usher(&server, "enroll edge --owner orgs/acme --target absent --kind cloud");
    assert!(ran.stderr.contains("no target") && !ran.stderr.contains(".json"), "{ran:?}");
}

#[test]
fn a_token_set_for_one_command_outranks_an_exported_file() {
    let server = with_fleet();
    let (viewer, admins) = (server.admin.as_role("orgs/acme", &["viewer"]), server.data_dir().join("admin.token"));
    let mut drain = viewer.command(&["drain", "target", "frankfurt"]);
    let ran = Ran::from(drain.env("USHER_TOKEN_FILE", admins).output().unwrap());
    assert!(ran.stderr.contains("this token has viewer"), "{ran:?}");
    assert_eq!(Ran::from(drain.env_remove("USHER_TOKEN").output().unwrap()).code, 0);
}
