"""The limits of docs/server.md on what builds up over many requests."""

import contextlib
import http.client
import select
from collections.abc import Callable

from peers.harness import Json

from .server import waiting
from .trial import KIB, MIB, OWNER, Attempt, Cap, Fault, Limit, Refused, call, fresh, request

INPUT = 500 * KIB


def filling(make: Callable[[int], Json], batch: int = 1000, each: int = 1, *documents: Json) -> Attempt:
    """Goes on dispatching after the first refusal, as a careless client would."""

    def attempt(size: int, cap: Cap) -> None:
        count, refusal = size // each, None
        with fresh(cap, *documents) as usher:
            for start in range(0, count, batch):
                requests = [make(index) for index in range(start, min(start + batch, count))]
                for result in call(usher, "/v1/dispatch/batch", {"requests": requests})["results"]:
                    refusal = refusal or result.get("error")
            try:
                call(usher, "/v1/invocations", waiting({"space": "orgs/other"}))
            except Refused as refused:
                raise Fault(f"another org was refused: {refused}") from None
        if refusal:
            raise Refused(refusal["message"])

    return attempt


def refusals(count: int, cap: Cap) -> None:
    """The oldest is forgotten, which counts as a refusal here."""
    denied = request(decision={"kind": "deny", "reason": "MISSING_GRANT"})
    with fresh(cap) as usher:
        first = call(usher, "/v1/route", denied)["error"]["auditId"]
        for start in range(1, count, 1000):
            call(usher, "/v1/route/batch", {"requests": [denied] * min(1000, count - start)})
        call(usher, f"/v1/why/{first}")


def in_hand(size: int, cap: Cap) -> None:
    """Bodies that each lack their last byte."""
    body = b" " * 2 * MIB
    with fresh(cap) as usher, contextlib.ExitStack() as stack:
        headers = {"Authorization": f"Bearer {usher.token}", "Content-Length": str(len(body) + 1)}
        clients = {}
        for _ in range(size // len(body)):
            client = http.client.HTTPConnection(usher.url.removeprefix("http://"))
            stack.callback(client.close)
            with contextlib.suppress(ConnectionError):
                client.request("POST", "/v1/route", body, headers)
            clients[client.sock] = client
        if answered := select.select(list(clients), [], [], 1)[0]:
            raise Refused(clients[answered[0]].getresponse().read().decode())


QUOTA = {"kind": "Quota", "owner": OWNER, "maxStoreBytes": 20_000_000}
SMALL, LARGE = waiting(), waiting({"input": "x" * INPUT})
LIMITS = [
    Limit("waiting invocations", 100_000, filling(lambda _: SMALL), mib=1024, seconds=120, times=2),
    Limit("sets of constraints", 10_000, filling(lambda n: waiting(selector=f"k=v{n}")), mib=512, seconds=120),
    Limit("unfinished inputs", 1024 * MIB, filling(lambda _: LARGE, 25, INPUT), "1024 MiB", 2048, 180, times=2),
    Limit("an org's stored bytes", 20_000_000, filling(lambda _: LARGE, 25, INPUT + 8 * KIB, QUOTA)),
    Limit("an org's requests in hand", 512 * MIB, in_hand, "large requests", mib=1024, times=2),
    Limit("refusals remembered", 4096, refusals, "NOT_FOUND"),
]
