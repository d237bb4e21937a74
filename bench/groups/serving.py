"""`Route` over HTTP and gRPC beside an empty handler that is sent the same bytes; memory; the operator's commands."""

import contextlib
import json
import os
import struct
import time
from collections.abc import Iterator

from driver import USHER, USHER_BENCH, Row, peer
from peers.harness import FEASIBLE, HOST, Server, captured, free_ports, output
from usher import RUNS, Usher, fleet, serving

RUNNERS, CALLERS, SECONDS = 5_000, 64, 3
HINTS = {"requiredRunnerLabels": FEASIBLE}
REQUEST = {
    "context": {"space": "orgs/acme", "capability": "jobs:run@1"},
    "decision": {"kind": "allow", "routeHints": HINTS},
}


def field(number: int, *parts: bytes | str) -> bytes:
    """A protobuf field of under 128 bytes that holds text or a message."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return bytes([number << 3 | 2, len(body)]) + body


def grpc_request() -> bytes:
    labels = (field(1, field(1, key), field(2, value)) for key, value in FEASIBLE.items())
    context = field(1, field(1, "orgs/acme"), field(2, "jobs:run@1"))
    return context + field(2, field(1, "allow"), field(4, *labels))


def h2load(usher: Usher, url: str, body: bytes, callers: int = CALLERS) -> float:
    """Calls a second. h2load does not read answers, so each must at least be as long as a placement."""
    flags = ["-H", f"authorization: Bearer {usher.token}", "-D", str(SECONDS)]
    if "/grpc" in url or "/usher.v1" in url:
        body = struct.pack(">BI", 0, len(body)) + body
        flags += ["-H", "content-type: application/grpc", "-H", "te: trailers", "-c", "1", "-m", str(callers)]
    else:
        flags += ["--h1", "-c", str(callers)]
    (usher.folder / "body").write_bytes(body)
    text = output("h2load", *flags, "-d", usher.folder / "body", url)
    answered, size = captured(r"(\d+) succeeded", text), captured(r"\((\d+)\) data", text)
    if captured(r"(\d+) failed", text) or (url.startswith(usher.url) and not 100 < size / answered < 500):
        raise ValueError(f"wrong answers from {url}: {text}")
    return captured(r"([\d.]+) req/s", text)


def route_rows(usher: Usher, empty_urls: list[str]) -> Iterator[Row]:
    usher.run("apply", "-f", "-", text=fleet(RUNNERS))
    if usher.post("/v1/route", REQUEST)["placement"]["candidates"] != RUNNERS // 200:
        raise ValueError("the request does not route as it should")
    plans = peer("nomad_plan", "--nodes", RUNNERS, "--seconds", 3)
    nomad_ms = min(plan["feasible"]["p50_ms"] for plan in plans)
    for protocol, empty, path, body in [
        ("HTTP", "/", "/v1/route", json.dumps(REQUEST).encode()),
        ("gRPC", "/grpc", "/usher.v1.Routing/Route", grpc_request()),
    ]:
        urls = [usher.url + path, *(url + empty for url in empty_urls)]
        runs = [[h2load(usher, url, body) for url in urls] for _ in range(RUNS)]
        rate, ceiling = max(run[0] for run in runs), max(max(run[1:]) for run in runs)
        yield Row(f"Route over {protocol}, {CALLERS} callers", rate, "/s", "an empty handler", ceiling, 0.7, True)
        alone_ms = 1000 / h2load(usher, usher.url + path, body, callers=1)
        yield Row(f"Route over {protocol}, one caller", alone_ms, "ms", "Nomad's plan call", nomad_ms, 10)


def command_rows(runners: int) -> Iterator[Row]:
    one = "{kind: Runner, owner: orgs/acme, target: t0, name: extra-%d, runnerKind: cloud}"
    with serving() as usher:
        documents = fleet(runners)
        yield Row(f"apply {runners:,} runners", usher.timed("apply", "-f", "-", text=documents), "ms")
        time.sleep(3)
        yield Row(f"memory with {runners:,} runners", usher.server.rss_mib(), "MiB", "the budget", 250, 1)
        yield Row(f"apply them again, {runners:,}", usher.timed("apply", "-f", "-", text=documents), "ms")
        best = min(usher.timed("apply", "-f", "-", text=one % number) for number in range(10))
        yield Row(f"apply one more, {runners:,}", best, "ms")
        for name, *args in [
            ("get one runner", "get", "runner", "n7"),
            ("get runners by label", "get", "runners", "-l", "pool=p2,kind=k1,region=r3"),
            ("get every runner", "get", "runners"),
            ("export", "export"),
        ]:
            yield Row(f"{name}, {runners:,}", min(usher.timed(*args) for _ in range(RUNS)), "ms")


def measure() -> Iterator[Row]:
    # As after a reboot. A file that was just written sits in the cache in large pieces, each mapped whole.
    with USHER.open("rb") as program:
        os.fsync(program.fileno())
        os.posix_fadvise(program.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with serving() as usher:
        time.sleep(1)
        yield Row("memory when idle", usher.server.rss_mib(), "MiB", "the budget", 30, 1)
        # The empty handler counts at its best: with as many threads as Usher, or with one for each core.
        cores, ports = len(os.sched_getaffinity(0)), free_ports(2)
        with contextlib.ExitStack() as stack:
            for port, threads in zip(ports, (max(cores - 1, 1), cores), strict=True):
                flags = ("empty", f"--port={port}", f"--threads={threads}")
                stack.enter_context(Server(usher.folder, str(USHER_BENCH), *flags))
            yield from route_rows(usher, [f"http://{HOST}:{port}" for port in ports])
    yield from command_rows(100)
    yield from command_rows(100_000)
