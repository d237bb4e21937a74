#!/usr/bin/env python3
"""Measures Usher and its peers in one run, and prints each figure with its ratio. Fails if a target is missed.

The peers' programs are looked for in $PEERS_BIN, then on $PATH: see docs/performance.md.
"""

import argparse
import subprocess
import sys

from driver import BENCH
from groups import (
    commands,
    console,
    diagnostics,
    dispatch,
    etcd,
    limits,
    loading,
    overload,
    policy,
    routing,
    serving,
    soak,
    stalls,
    wide,
)

GROUPS = {
    "routing": routing.measure,
    "loading": loading.measure,
    "policy": policy.measure,
    "serving": serving.measure,
    "dispatch": dispatch.measure,
    "etcd": etcd.measure,
    "diagnostics": diagnostics.measure,
    "console": console.measure,
    "commands": commands.measure,
    "wide": wide.measure,
    "overload": overload.measure,
    "stalls": stalls.measure,
    "limits": limits.measure,
    "soak": soak.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default, all")
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := [name for name in names if name not in GROUPS]:
        parser.error(f"no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    subprocess.run(
        ["cargo", "build", "--release", "-p", "usher", "-p", "usher-bench", "--features", "usher/etcd"],
        cwd=BENCH.parent,
        check=True,
    )
    missed = 0
    for name in names:
        print(f"\n# {name}", flush=True)
        for row in GROUPS[name]():
            print(row, flush=True)
            missed += row.missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
