"""The limits of docs/policy-reference.md, through `usher check` and `usher policy test`."""

from collections.abc import Callable

from peers.harness import Json

from .trial import CONTEXT, OWNER, Attempt, Cap, Limit, lines, names, request, run

POLICY = {"kind": "Policy", "owner": OWNER, "name": "p", "rules": [{"allow": {}}]}
CAPABILITY = {"kind": "Capability", "owner": OWNER, "ref": CONTEXT["capability"]}
GRANT = {"kind": "Grant", "owner": OWNER, "subject": "agent:a"}
PATTERN = "''.matches('a{}')"


def check(cap: Cap, documents: list[Json], **context: object) -> None:
    run(cap, "check --fleet p.jsonl r.json", {"p.jsonl": lines(*documents), "r.json": lines(request(context))})


def document(make: Callable[[int], Json]) -> Attempt:
    return lambda size, cap: check(cap, [make(size)])


def rule(make: Callable[[int], Json]) -> Attempt:
    """A rule that is loaded and never holds."""
    return document(lambda size: POLICY | {"rules": [{"when": "false", **make(size)}]})


def when(make: Callable[[int], str]) -> Attempt:
    return rule(lambda size: {"when": make(size), "allow": {}})


def units(count: int, cap: Cap) -> None:
    rules = [{"when": "input.text.contains('y')", "deny": {}}]
    check(cap, [POLICY | {"rules": rules}], input={"text": "x" * 16 * (count - 100)})


def steps(count: int, cap: Cap) -> None:
    """A small input whose cost is its square."""
    rules = [{"when": "input.all(a, input.all(b, true))", "allow": {}}]
    check(cap, [POLICY | {"rules": rules}], input=[0] * count)


def attached(count: int, cap: Cap) -> None:
    policies = [POLICY | {"name": name, "applies": "attached"} for name in names(count)]
    check(cap, [*policies, CAPABILITY | {"policies": names(count)}])


def state(size: int, cap: Cap) -> None:
    kept = {"per": "conversation", "values": {"v": {"initial": "", "next": "input.text"}}}
    check(cap, [POLICY | {"state": kept}], conversation="c", input={"text": "x" * size})


def repeat(count: int, cap: Cap) -> None:
    given = {"context": CONTEXT, "decision": {"kind": "allow"}}
    test = {
        "kind": "PolicyTest",
        "name": "t",
        "given": given,
        "cases": [{"repeat": count, "expect": {"kind": "allow"}}],
    }
    run(cap, "policy test p.jsonl", {"p.jsonl": lines(POLICY, test)})


LIMITS = [
    Limit("an expression", 4096, when(lambda n: f"'{'x' * (n - 8)}' == ''")),
    Limit("an expression's depth", 32, when(lambda n: "[" * (n - 1) + "]" * (n - 1) + " == []")),
    Limit("an expression's patterns", 16, when(lambda n: f"[{','.join(names(n, PATTERN))}].size() > 0")),
    Limit("units, in bytes read", 500_000, units, times=3),  # More would meet the limit on documents first.
    Limit("units, in a loop in a loop", 250, steps, "500000", times=400),
    Limit("rules", 128, document(lambda n: POLICY | {"rules": [{"when": "false", "deny": {}}] * n})),
    Limit("tags", 128, document(lambda n: CAPABILITY | {"tags": names(n)})),
    Limit("attached policies", 128, attached),
    Limit("a grant's globs", 128, document(lambda n: GRANT | {"capabilities": names(n, "n{}:*")})),
    Limit("a rule's obligations", 128, rule(lambda n: {"allow": {"obligations": [{"kind": "audit"}] * n}})),
    Limit("a rule's message", 1024, rule(lambda n: {"deny": {"message": "m" * n}})),
    Limit("a rule's reason", 1024, rule(lambda n: {"requireApproval": {"role": "r", "reason": "r" * n}})),
    Limit("a rule's metadata", 1024, rule(lambda n: {"deny": {"metadata": {"k": "m" * (n - 8)}}})),
    Limit("a description", 1024, document(lambda n: POLICY | {"description": "d" * n})),
    Limit("a test's repeat", 10_000, repeat),
    Limit("a policy's state", 8192, state),
]
