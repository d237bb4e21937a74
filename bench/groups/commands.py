"""The commands that no other group times, from start to exit, on a small server and on a large one."""

import json
import subprocess
import time
from collections.abc import Iterator

from driver import USHER, Row
from usher import RUNS, Usher, fleet, serving

from .dispatch import run_until

OWNER = "orgs/acme"
CONTEXT = {"space": OWNER, "capability": "jobs:run@1", "subject": {"kind": "agent", "id": "a"}}
APPROVAL = {"kind": "needs_approval", "obligations": [{"kind": "require-human-approval", "approverRole": "manager"}]}


def request(name: str, decision: object) -> str:
    context, placement = {**CONTEXT, "invocationId": name}, {"waitForRunnerSeconds": 3600}
    return json.dumps({"context": context, "decision": decision, "placement": placement})


def once_each(usher: Usher, run: int) -> dict[str, float]:
    """Each command has something to change."""
    allowed, runner = request(f"call-{run}", {"kind": "allow"}), f"t{run}/n{run}"
    submitter = usher.post("/v1/tokens", {"owner": OWNER, "roles": ["router"]})["token"]
    for answer in ("approve", "reject"):  # Nobody may answer a request of their own.
        usher.get("/v1/invocations", request(f"{answer}-{run}", APPROVAL).encode(), submitter)
    commands = {
        "route": "route -",
        "explain": "explain -",
        "check": "check -",
        "dispatch": "dispatch -",
        "get one invocation": f"get invocations call-{run}",
        "get those that wait": "get invocations --state queued",
        "why": f"why call-{run}",
        "cancel": f"cancel call-{run}",
        "approve": f"approve approve-{run} --yes",
        "reject": f"reject reject-{run} --yes",
        "describe a target": "describe target t1",
        "drain a target": "drain target t9 --yes",
        "resume it": "resume target t9 --yes",
        "revoke a runner": f"revoke runner {runner} --yes",
        "delete it": f"delete runner {runner} --yes",
        "enroll": f"enroll e{run} --owner {OWNER} --target t0 --kind cloud",
        "token create": f"token create --owner {OWNER} --role viewer",
        "token list": "token list",
        "keys rotate": "keys rotate",
    }
    return {name: usher.timed(*line.split(), text=allowed) for name, line in commands.items()}


def rows(runners: int, invocations: int) -> Iterator[Row]:
    size = f"{runners:,} runners"
    with serving() as usher:
        usher.run("apply", "-f", "-", text=fleet(runners))
        run_until(usher, invocations)
        runs = [once_each(usher, run) for run in range(RUNS)]
        yield from (Row(f"{name}, {size}", min(run[name] for run in runs), "ms") for name in runs[0])
        copy = usher.folder / "backup"
        yield Row(f"backup, {size}", usher.timed("backup", copy), "ms")
        yield Row(f"its size, {size}", copy.stat().st_size / 2**20, "MiB")
        began = time.perf_counter()
        subprocess.run([USHER, "restore", copy, "--data-dir", usher.folder / "new"], check=True, capture_output=True)
        yield Row(f"restore, {size}", (time.perf_counter() - began) * 1000, "ms")


def measure() -> Iterator[Row]:
    yield from rows(100, 0)
    yield from rows(100_000, 200_000)
