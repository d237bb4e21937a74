"""One limit's trial, and the two ways to put an input to the program: as files, or over HTTP."""

import contextlib
import http.client
import json
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driver import USHER, Row
from peers.harness import Json, scratch
from usher import Usher, serving

KIB, MIB = 2**10, 2**20
OWNER = "orgs/acme"
TARGET = {"kind": "Target", "owner": OWNER, "slug": "pool"}
RUNNER = {"kind": "Runner", "owner": OWNER, "target": "pool", "name": "one", "runnerKind": "cloud"}
CONTEXT = {"space": OWNER, "capability": "a:b@1"}


class Fault(ValueError):
    """A wrong answer, or a cap that was passed."""


class Refused(Exception):
    """The program said no, in good order."""


def peak_mib(pid: int) -> float:
    """The most memory that a process has had, or 0 once it has ended."""
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / KIB
    return 0


@dataclass
class Cap:
    mib: int
    seconds: float
    peak: float = 0
    took: float = 0

    @contextlib.contextmanager
    def on(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        """Kills the process if it passes the cap. An rlimit would count what the allocator only reserves."""
        began, done = time.perf_counter(), threading.Event()

        def is_within() -> bool:
            self.peak, self.took = max(self.peak, peak_mib(process.pid)), time.perf_counter() - began
            return self.peak <= self.mib and self.took <= self.seconds

        def watch() -> None:
            while not done.wait(0.002):
                if not is_within():
                    return process.kill()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            if not is_within():
                raise Fault(f"{self.peak:,.0f} MiB and {self.took:.1f} s; the cap is {self.mib} and {self.seconds}")


Attempt = Callable[[int, Cap], object]


@dataclass(frozen=True)
class Limit:
    name: str
    most: int
    attempt: Attempt
    """Tries an input of the given size, and raises `Refused` if it is refused."""
    says: str = ""
    """A part of the refusal. By default, the limit as a number."""
    mib: int = 256
    seconds: float = 20
    times: int = 10
    """How far over it is tried."""

    def measure(self) -> Iterator[Row]:
        # Counts are tried at the limit itself. Sizes leave room for what is around the padding.
        under = self.most if self.most <= KIB or self.most % KIB else self.most - self.most // 200
        for side, size in ("under", under), ("over", self.most * self.times):
            cap, name = Cap(self.mib, self.seconds), f"{self.name}, {side}"
            try:
                self.attempt(size, cap)
                if side == "over":
                    raise Fault("accepted")
            except Refused as refusal:
                if side == "under" or (self.says or str(self.most)) not in str(refusal).replace(",", ""):
                    raise Fault(f"{name} ({size:,}): refused with {str(refusal)[:400]}") from None
            except (Fault, OSError, http.client.HTTPException) as fault:
                raise Fault(f"{name} ({size:,}): {fault}") from None
            yield Row(f"{name}: time", cap.took * 1000, "ms")
            if cap.peak >= 64:  # Less is mostly the program itself, and too brief to sample.
                yield Row(f"{name}: peak memory", cap.peak, "MiB")


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def lines(*documents: object) -> list[str]:
    return [compact(document) + "\n" for document in documents]


def names(count: int, pattern: str = "n{}") -> list[str]:
    return [pattern.format(index) for index in range(count)]


def request(context: Json | None = None, decision: Json | None = None, **placement: object) -> Json:
    decided = {"kind": "allow", **(decision or {})}
    return {"context": {**CONTEXT, **(context or {})}, "decision": decided, "placement": placement}


def run(cap: Cap, command: str, files: dict[str, Iterable[str]]) -> None:
    """Runs a command on some files."""
    with scratch() as folder:
        for name, parts in files.items():
            with (folder / name).open("w") as file:
                file.writelines(parts)
        with (folder / "said").open("w") as said:
            process = subprocess.Popen([str(USHER), *command.split()], cwd=folder, stdout=said, stderr=said)
        with cap.on(process):
            code = process.wait()
        with (folder / "said").open(errors="replace") as said:
            text = said.read(4000)
    if code in (2, 4):  # Invalid, or denied.
        raise Refused(text)
    if code:
        raise Fault(f"exit code {code}: {text[:400]}")


@contextlib.contextmanager
def fresh(cap: Cap, *documents: Json) -> Iterator[Usher]:
    """A server for one attempt, so that its peak memory is that attempt's."""
    with serving() as usher:
        usher.get("/v1/apply", "".join(lines(TARGET, RUNNER, *documents)).encode())
        refusal = None
        with cap.on(usher.server.process):
            try:
                yield usher
            except Refused as refused:
                refusal = refused
            usher.get("/readyz")
    if refusal:
        raise refusal


def call(usher: Usher, path: str, body: Json | bytes | None = None, token: str = "") -> Any:
    with contextlib.closing(http.client.HTTPConnection(usher.url.removeprefix("http://"))) as connection:
        data = compact(body).encode() if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {token or usher.token}"}
        # The server may answer and hang up without reading all of a body that is too large.
        with contextlib.suppress(ConnectionError):
            connection.request("GET" if data is None else "POST", path, data, headers)
        reply = connection.getresponse()
        text = reply.read().decode()
    if 400 <= reply.status < 500:
        raise Refused(text)
    if reply.status >= 300:
        raise Fault(f"status {reply.status}: {text[:400]}")
    return json.loads(text)
