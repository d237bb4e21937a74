"""A running Usher server for the groups that measure one."""

import contextlib
import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driver import USHER, USHER_BENCH
from peers.harness import HOST, Server, free_ports, scratch, wait_for

RUNS = 3
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Usher:
    server: Server
    folder: Path
    url: str

    @property
    def token(self) -> str:
        return (self.folder / "data" / "admin.token").read_text().strip()

    def command(self, *args: object) -> list[str]:
        trust = ["--ca-file", self.folder / "ca.pem"] if self.url.startswith("https") else []
        where = ["--url", self.url, "--token-file", self.folder / "data" / "admin.token", *trust]
        return list(map(str, [USHER, *args, *where]))

    def run(self, *args: object, text: str | None = None) -> str:
        ran = subprocess.run(self.command(*args), input=text, capture_output=True, text=True)
        if ran.returncode:
            raise ValueError(f"usher {args} exited with {ran.returncode}: {ran.stderr[-500:]}{ran.stdout[-500:]}")
        return ran.stdout

    def timed(self, *args: object, text: str | None = None) -> float:
        """Milliseconds from the command's start to its exit."""
        began = time.perf_counter()
        self.run(*args, text=text)
        return (time.perf_counter() - began) * 1000

    def bench(self, *args: object, seconds: int = 5) -> Any:
        """What `usher bench` reports. It fails on any wrong answer."""
        return json.loads(self.run("bench", *args, "--seconds", seconds, "-o", "json"))

    def best(self, *args: object) -> Any:
        return max((self.bench(*args) for _ in range(RUNS)), key=lambda result: result["perSecond"])

    def get(self, path: str, body: bytes | None = None, token: str = "") -> str:
        request = urllib.request.Request(self.url + path, body, {"Authorization": f"Bearer {token or self.token}"})
        with LOOPBACK.open(request) as reply:
            return str(reply.read().decode())

    def post(self, path: str, body: object) -> Any:
        return json.loads(self.get(path, json.dumps(body).encode()))

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.server.process.pid}/fd"))


def fleet(runners: int) -> str:
    command = [str(USHER_BENCH), "fleet", f"--runners={runners}"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def serving_from(folder: Path, *flags: str | Path) -> Iterator[Usher]:
    address = f"{HOST}:{free_ports(1)[0]}"
    with Server(folder, str(USHER), "serve", "--data-dir", "data", "--listen", address, *flags) as server:
        wait_for(lambda: "listening" in server.log.read_text(), "Usher", every=0.005)
        yield Usher(server, folder, f"{'https' if '--tls-cert' in flags else 'http'}://{address}")


@contextlib.contextmanager
def serving(*flags: str | Path) -> Iterator[Usher]:
    with scratch() as folder, serving_from(folder, *flags) as usher:
        yield usher
