"""Each stated limit, tried just under and far over, with a cap on memory and time."""

from collections.abc import Iterator

from driver import Row

from . import files, policy, queues, server
from .trial import Fault

LIMITS = [*files.LIMITS, *policy.LIMITS, *server.LIMITS, *queues.LIMITS]


def measure() -> Iterator[Row]:
    faults = []
    for limit in LIMITS:
        try:
            yield from limit.measure()
        except Fault as fault:  # Kept for the end, so that one fault hides no other.
            faults.append(str(fault))
    if faults:
        raise Fault("\n".join(faults))
