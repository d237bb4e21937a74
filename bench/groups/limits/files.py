"""The limits of docs/routing.md, through `usher route`."""

from collections.abc import Callable, Iterable, Iterator

from peers.harness import Json

from .trial import CONTEXT, KIB, MIB, RUNNER, TARGET, Attempt, Limit, compact, lines, names, request, run

FLEET = lines(TARGET, RUNNER)
YAML_REQUEST = "decision: {kind: allow}\ncontext:\n  space: orgs/acme\n  capability: a:b@1\n  input:"


def requests(name: str, make: Callable[[int], Iterable[str]]) -> Attempt:
    return lambda size, cap: run(cap, f"route --fleet f.jsonl {name}", {"f.jsonl": FLEET, name: make(size)})


def asking(make: Callable[[int], Json]) -> Attempt:
    return requests("r.json", lambda size: lines(make(size)))


def fleet(make: Callable[[int], Iterable[str]]) -> Attempt:
    command = "route --fleet f.jsonl r.json"
    return lambda size, cap: run(cap, command, {"f.jsonl": make(size), "r.json": lines(request())})


def runner(make: Callable[[int], Json]) -> Attempt:
    return fleet(lambda size: lines(TARGET, RUNNER | make(size)))


def large_fleet(size: int) -> Iterator[str]:
    """Runners with many labels: about 100,000 of them fill the largest file."""
    labels = {key: key.ljust(60, "v") for key in names(36)}
    line = compact(RUNNER | {"name": "r#######", "labels": labels}) + "\n"
    yield from lines(TARGET)
    yield from (line.replace("#######", f"{index:07}") for index in range(size // len(line)))


def numbers(count: int, before: str, after: str) -> list[str]:
    """The shortest values, which cost a parser the most for each byte."""
    return [before, "[", "0," * (count - 20), "0]", after]


def json_request(count: int) -> list[str]:
    return numbers(count, *compact(request({"input": "#"})).split('"#"'))


def yaml_request(count: int) -> list[str]:
    return numbers(count, YAML_REQUEST + " ", "")


def long_request(size: int) -> Json:
    return request({"input": ["x" * (KIB - 3)] * (size // KIB)})


def nested(depth: int) -> str:
    """A request that is both JSON and YAML. It and its context are two of the levels."""
    return compact(request({"input": "#"})).replace('"#"', "[" * (depth - 2) + "]" * (depth - 2))


def aliases(size: int) -> list[str]:
    return [YAML_REQUEST, f"\n  - &a {'x' * 16 * KIB}\n", "  - *a\n" * (size // (16 * KIB))]


def obligations(count: int) -> Json:
    return request(decision={"obligations": [{"kind": "max-cost-usd", "usd": 1 + usd} for usd in range(count)]})


def capability(size: int) -> Json:
    return request({"capability": CONTEXT["capability"].rjust(size, "a")})


LIMITS = [
    Limit("a file", 256 * MIB, fleet(large_fleet), "256 MiB", mib=1024, seconds=120, times=2),
    # Four times over, since ten would meet the limit on files first.
    Limit("a document", 32 * MIB, asking(long_request), "32 MiB", mib=512, seconds=60, times=4),
    Limit("values in a JSON document", 1_000_000, requests("r.json", json_request)),
    Limit("values in a YAML document", 1_000_000, requests("r.yaml", yaml_request)),
    Limit("JSON nesting", 64, requests("r.json", lambda n: [nested(n)])),
    Limit("YAML nesting", 64, requests("r.yaml", lambda n: ["---\n", nested(n)])),
    Limit("YAML aliases", 16 * MIB, requests("r.yaml", aliases), "alias"),
    Limit("labels", 128, runner(lambda n: {"labels": dict.fromkeys(names(n), "v")})),
    Limit("entries in a list", 128, runner(lambda n: {"capabilities": ["*", *names(n - 1)]})),
    Limit("terms in a selector", 128, asking(lambda n: request(selector=",".join(names(n, "!n{}"))))),
    Limit("values in a set", 1024, asking(lambda n: request(selector=f"a notin ({','.join(names(n))})"))),
    Limit("obligations", 128, asking(obligations)),
    Limit("a decision's message", 4096, asking(lambda n: request(decision={"message": "m" * n}))),
    Limit("a capability", 256, asking(capability)),
]
