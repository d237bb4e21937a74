"""The limits of docs/server.md on one request, over HTTP."""

from collections.abc import Callable

from peers.harness import Json
from usher import Usher

from .files import large_fleet
from .policy import POLICY
from .trial import KIB, MIB, OWNER, Attempt, Cap, Fault, Limit, Refused, call, compact, fresh, names, request

ENROLLMENT = {"kind": "Enrollment", "owner": OWNER, "name": "e", "target": "pool", "kinds": ["cloud"]}
SESSION = {"session": "one-session-of-a-runner"}


def waiting(context: Json | None = None, decision: Json | None = None, **placement: object) -> Json:
    """A request that is queued though no runner is connected."""
    return request(context, decision, waitForRunnerSeconds=3600, **placement)


def posting(path: str, make: Callable[[int], Json | bytes]) -> Attempt:
    def attempt(size: int, cap: Cap) -> None:
        body = make(size)
        with fresh(cap) as usher:
            call(usher, path, body)

    return attempt


def dispatching(make: Callable[[int], Json]) -> Attempt:
    return posting("/v1/invocations", make)


def padded(body: Json) -> Callable[[int], bytes]:
    return lambda size: compact(body).encode().ljust(size)


def egress_lists(size: int) -> list[Json]:
    """Obligations that take `size` bytes as JSON."""
    urls = names(size // 128, "https://example.com/{:0105}")
    return [{"kind": "egress-allowlist", "allow": urls[at : at + 128]} for at in range(0, len(urls), 128)]


def placement(size: int) -> Json:
    values = names(size // 64, "{:062}")  # Each is stored with a comma and a space.
    terms = (f"k{at} notin ({','.join(values[at : at + 1000])})" for at in range(0, len(values), 1000))
    return waiting(selector=",".join(terms))


def document(size: int) -> Json:
    lists = egress_lists(size)
    rules = [{"allow": {"obligations": lists[at : at + 8]}, "when": "false"} for at in range(0, len(lists), 8)]
    return POLICY | {"rules": rules}


def fleet(size: int) -> bytes:
    return "".join(large_fleet(size)).encode()


def connect(usher: Usher, slots: int) -> str:
    token: str = call(usher, "/v1/tokens", {"owner": OWNER, "enrollment": "e"})["token"]
    call(usher, "/v1/runners/connect", SESSION | {"name": "r", "claims": {"slots": slots}}, token)
    return token


def slots(count: int, cap: Cap) -> None:
    with fresh(cap, ENROLLMENT) as usher:
        connect(usher, count)


def output(size: int, cap: Cap) -> None:
    with fresh(cap, ENROLLMENT) as usher:
        token = connect(usher, 1)
        call(usher, "/v1/invocations", request({"invocationId": "i"}))
        (job,) = call(usher, "/v1/runners/poll", SESSION | {"received": 0}, token)["assignments"]
        call(usher, "/v1/runners/result", SESSION | {"ticket": job["ticket"], "output": "x" * size}, token)
        if error := call(usher, "/v1/invocations/i").get("error"):
            raise Refused(error["message"])


def stances(size: int, cap: Cap) -> None:
    """Too many are no refusal: some are dropped, which counts as one here."""
    rules = [{"allow": {"metadata": {"k": "m" * 900}}}]
    policies = [POLICY | {"name": name, "rules": rules} for name in names(size // KIB)]
    with fresh(cap, *policies) as usher:
        call(usher, "/v1/invocations", waiting({"invocationId": "i"}))
        kept = compact(call(usher, "/v1/why/i")).count("m" * 900)
    if kept > 48 * KIB // 900:
        raise Fault(f"{kept} stances of 900 bytes were kept")
    if kept < len(policies):
        raise Refused("dropped")


LIMITS = [
    # Five times over, since ten would meet the limit on bodies first.
    Limit("an input", 512 * KIB, dispatching(lambda n: waiting({"input": "x" * n})), times=5),
    Limit("an output", 512 * KIB, output, times=5),
    Limit("usage", 64 * KIB, dispatching(lambda n: waiting({"usage": {"k": "x" * n}}))),
    Limit("attributes", 64 * KIB, dispatching(lambda n: waiting({"attributes": {"k": "x" * n}}))),
    Limit("a placement", 32 * KIB, dispatching(placement)),
    Limit("a stored decision", 96 * KIB, dispatching(lambda n: waiting(decision={"obligations": egress_lists(n)}))),
    Limit("recorded stances", 48 * KIB, stances, "dropped"),
    Limit("a stored document", MIB, posting("/v1/apply", document)),
    Limit("a batch of routes", 1000, posting("/v1/route/batch", lambda n: {"requests": [request()] * n})),
    Limit("a batch of dispatches", 1000, posting("/v1/dispatch/batch", lambda n: {"requests": [waiting()] * n})),
    # The longest batch that fits in a body.
    Limit("a batch of zeros", 1000, posting("/v1/route/batch", lambda n: {"requests": [0] * n}), times=8000),
    Limit("attempts", 100, dispatching(lambda n: waiting(maxAttempts=n))),
    Limit("a timeout", 30, dispatching(lambda days: waiting(timeoutSeconds=days * 86_400)), "2592000"),
    Limit("a body", 4 * MIB, posting("/v1/route", padded(request()))),
    Limit("a batch's body", 16 * MIB, posting("/v1/route/batch", padded({"requests": [request()]}))),
    Limit("a runner's slots", 4096, slots),
    Limit("an apply", 256 * MIB, posting("/v1/apply", fleet), mib=2048, seconds=180, times=2),
]
