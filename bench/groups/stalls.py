"""One org's clients and its runner stall in every way, while another org keeps to a steady pace."""

import contextlib
import json
import signal
import socket
import subprocess
import time
from collections.abc import Iterator

from driver import USHER, Row
from peers.harness import HOST, Json, wait_for
from usher import Usher, serving

SECONDS = 20
LEASE = 3
RATE = 200
EACH = 100  # Connections for each way to stall. Together they stay under the usual limit of 1,024 open files.
HELD = 8
OWNER = "orgs/stalled"
# An org's requests may hold 512 MiB. The rest is for the server itself, and for the answers that it cannot send.
MOST_MIB = 1024


def call(invocation: str, **placement: object) -> Json:
    context = {"space": OWNER, "capability": "a:b@1", "invocationId": invocation}
    return {"context": context, "decision": {"kind": "allow"}, "placement": placement}


def prepare(usher: Usher) -> None:
    """Gives the stalled org more documents and events than a socket's buffers hold, and work that waits."""
    labels = {f"k{key}": "v" * 60 for key in range(30)}
    runner = {"kind": "Runner", "owner": OWNER, "target": "pool", "runnerKind": "cloud", "labels": labels}
    documents = [
        {"kind": "Target", "owner": OWNER, "slug": "pool"},
        {"kind": "Enrollment", "owner": OWNER, "name": "e", "target": "pool", "kinds": ["cloud"]},
        *({**runner, "name": f"r{index}"} for index in range(5000)),
    ]
    usher.post("/v1/apply", documents)
    for batch in range(20):
        calls = [call(f"w{batch}-{index}", selector="absent", waitForRunnerSeconds=3600) for index in range(1000)]
        usher.post("/v1/dispatch/batch", {"requests": calls})


def stalls(token: str) -> dict[str, bytes]:
    """What each kind of client sends before it stops sending and reading."""

    def head(line: str, length: int = 0) -> bytes:
        fields = f"Host: {HOST}\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}"
        return f"{line} HTTP/1.1\r\n{fields}\r\n\r\n".encode()

    return {
        "half a head": head("POST /v1/route")[:40],
        "half a body": head("POST /v1/route", 2**21) + b" " * 2**20,
        "a long wait": head("GET /v1/invocations/w0-0?waitSeconds=300"),
        "an unread watch": head("GET /v1/invocations/w0-0/watch"),
        "an unread event stream": head("GET /v1/events/watch?after=0"),
        "an unread page of events": head("GET /v1/events?after=0"),
        "an unread page of documents": head("GET /v1/documents?kind=Runner&limit=5000"),
    }


def stall(usher: Usher, sent: bytes) -> socket.socket:
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)  # Or the kernel would read on its behalf.
    client.settimeout(10)
    client.connect((HOST, int(usher.url.rpartition(":")[2])))
    client.sendall(sent)
    return client


def is_closed(client: socket.socket) -> bool:
    client.setblocking(False)
    try:
        return not client.recv(1)
    except OSError as error:
        return isinstance(error, ConnectionError)


@contextlib.contextmanager
def started(usher: Usher, token: Json, *args: object) -> Iterator[subprocess.Popen[bytes]]:
    env = {"USHER_URL": usher.url, "USHER_TOKEN": usher.post("/v1/tokens", token)["token"]}
    with subprocess.Popen([str(USHER), *map(str, args)], env=env, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def lose_runner(usher: Usher) -> float:
    """Freezes a runner that holds work. Gives the seconds until that work has failed."""

    def read(wait: int = 0) -> list[Json]:
        paths = (f"/v1/invocations/h{index}?owner={OWNER}&waitSeconds={wait}" for index in range(HELD))
        return [json.loads(usher.get(path)) for path in paths]

    flags = ("--slots", HELD, "--log-level", "error", "--", "/bin/sleep", SECONDS)
    with started(usher, {"owner": OWNER, "enrollment": "e"}, "runner", *flags) as runner:
        usher.post("/v1/dispatch/batch", {"requests": [call(f"h{n}", waitForRunnerSeconds=60) for n in range(HELD)]})
        wait_for(lambda: all(held["state"] == "running" for held in read()), "running work", SECONDS)
        runner.send_signal(signal.SIGSTOP)
        began = time.perf_counter()
        ended = read(wait=2 * LEASE)  # A lease ends at the first tick after its time.
        took = time.perf_counter() - began
    # Its last heartbeat came some way into a lease before it froze.
    if any((held["error"] or {}).get("code") != "RUNNER_LOST" for held in ended) or not LEASE / 2 < took < LEASE * 2:
        raise ValueError(f"a frozen runner's work must be lost after one lease, but after {took:.1f} s: {ended}")
    return took


def measure() -> Iterator[Row]:
    with serving("--lease", f"{LEASE}s") as usher, contextlib.ExitStack() as stack:
        prepare(usher)
        token = usher.post("/v1/tokens", {"owner": OWNER, "roles": ["admin"]})["token"]
        flags = ("bench", "dispatch", "--rate", RATE, "--seconds", SECONDS, "-o", "json")
        steady = stack.enter_context(started(usher, {"owner": "orgs/steady", "roles": ["admin"]}, *flags))
        time.sleep(1)
        clients, peak = {}, 0
        for name, sent in stalls(token).items():
            before = usher.server.rss_mib()
            clients[name] = [stack.enter_context(stall(usher, sent)) for _ in range(EACH)]
            time.sleep(1.5)
            peak = max(peak, after := usher.server.rss_mib())
            yield Row(f"{name}: memory for each", max(after - before, 0) / EACH, "MiB")
        lost = lose_runner(usher)
        while steady.poll() is None:
            peak = max(peak, usher.server.rss_mib())
            time.sleep(0.2)
        calm = json.loads(steady.communicate()[0])
        lingering = sum(not is_closed(client) for client in clients["half a head"])
    yield Row("the frozen runner's work is lost after", lost, "s")
    yield Row("the steady org: completed", calm["perSecond"], "/s", "its offered rate", RATE, 0.95, True)
    yield Row("the steady org: p99", calm["latencyMs"]["p99"], "ms")
    yield Row("peak memory", peak, "MiB", "the cap", MOST_MIB, 1)
    if calm["failures"] or lingering:
        raise ValueError(f"the steady org may lose nothing: {calm}; {lingering} half heads are open after 10 s")
