"""The durable round trip on the embedded store, beside PostgreSQL, Redis and Temporal."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from driver import Row, peer
from peers.harness import scratch
from usher import RUNS, Usher, serving, serving_from

BATCHES = ("--callers", 8, "--batch", 256)
BACKLOG, CLASSES, MILLION = 100_000, 1_000, 1_000_000
OWNER = "orgs/usher-bench-0"


def add_backlog(usher: Usher) -> None:
    """Work of the measured org that waits for runners that never come."""
    usher.post("/v1/apply", {"kind": "Quota", "owner": OWNER, "maxQueued": 2 * BACKLOG})
    requests = [
        {
            "context": {"space": OWNER, "capability": "usher-bench:echo", "input": "x" * 256},
            "decision": {"kind": "allow"},
            "placement": {"selector": f"absent={number}", "waitForRunnerSeconds": 3600},
        }
        for number in range(CLASSES)
    ]
    for _ in range(BACKLOG // CLASSES):
        results = usher.post("/v1/dispatch/batch", {"requests": requests})["results"]
        if any(result["invocation"]["state"] != "queued" for result in results):
            raise ValueError("the backlog is not waiting")


def run_until(usher: Usher, invocations: int) -> None:
    while invocations > 0:
        invocations -= usher.bench("dispatch", *BATCHES)["completed"]


def million_rows() -> Iterator[Row]:
    with scratch() as folder:
        with serving_from(folder) as usher:
            run_until(usher, MILLION // 2)
            half = usher.server.rss_mib()
            run_until(usher, MILLION // 2)
            yield Row("memory after a million invocations", usher.server.rss_mib(), "MiB", "after half", half, 0.85)
        began = time.perf_counter()
        with serving_from(folder):
            yield Row("start-up on that store, after kill -9", (time.perf_counter() - began) * 1000, "ms")


def fill_first_journal(usher: Usher) -> None:
    """The store appends to the journal that it starts with. Later ones have their space written ahead."""
    run_until(usher, 20_000)
    time.sleep(2)  # For its compactions to end.


def best(*flags: object, prepare: Callable[[Usher], None] | None = None) -> Any:
    """Each run has a new store, as each of PostgreSQL's has an empty table."""

    def once() -> Any:
        with serving() as usher:
            if prepare:
                prepare(usher)
            return usher.bench("dispatch", *flags)

    return max((once() for _ in range(RUNS)), key=lambda result: result["perSecond"])


def round_trip_rows() -> Iterator[Row]:
    queues = peer("bare_queues")
    postgres, redis = (max(run[name]["c64_jobs_per_s"] for run in queues) for name in ("postgres", "redis"))
    postgres_ms = 1000 / max(run["postgres"]["c1_jobs_per_s"] for run in queues)
    rate, alone = best()["perSecond"], best("--callers", 1)["serviceMs"]["p50"]
    yield Row("round trips, 64 callers", rate, "/s", "PostgreSQL", postgres, 2, True)
    yield Row("round trip, one caller", alone, "ms", "PostgreSQL", postgres_ms, 1)
    later = best("--callers", 1, prepare=fill_first_journal)["serviceMs"]["p50"]
    yield Row("one caller, after 20,000 invocations", later, "ms", "PostgreSQL", postgres_ms)
    apart, beside = best("--no-pipeline")["perSecond"], best(prepare=add_backlog)["perSecond"]
    yield Row("64 callers, each call a gRPC request", apart, "/s", "PostgreSQL", postgres, None, True)
    yield Row(f"64 callers beside {BACKLOG:,} that cannot run", beside, "/s", "no backlog", rate, 0.8, True)
    yield Row("round trips in batches", best(*BATCHES)["perSecond"], "/s", "Redis", redis, 1, True)
    temporal = peer("temporal_dispatch", "--store", "disk-wal", "--seconds", 3)
    yield Row("round trips, 64 callers", rate, "/s", "Temporal", max(r["c64"]["per_s"] for r in temporal), 100, True)
    yield Row("round trip, one caller", alone, "ms", "Temporal", min(run["c1"]["p50_ms"] for run in temporal))


def measure() -> Iterator[Row]:
    yield from round_trip_rows()
    yield from million_rows()
