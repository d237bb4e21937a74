"""Selection and diagnosis in process, beside Nomad's and kube-scheduler's own timers around node selection."""

from collections.abc import Iterator

from driver import USHER_BENCH, Row, peer, run_json

SMALL, MEDIUM, LARGE = 100, 5_000, 100_000
TIMES_NOMAD = {"three-labels": 200, "no-match": 20}
KUBE_CASES = {"three-labels": "feasible", "no-match": "infeasible"}


def measure() -> Iterator[Row]:
    plans = peer("nomad_plan", "--nodes", MEDIUM, "--seconds", 3)
    nomad_us = min(plan["infeasible"]["allocation_time_p50_ms"] for plan in plans) * 1000
    pods = peer("kube_placement", "--nodes", MEDIUM, "--pods", 20, "--singles", 50)
    timings = run_json(USHER_BENCH, "routing", "--runners", f"{SMALL},{MEDIUM},{LARGE}")
    micros = {(timing["scenario"], timing["runners"]): timing["median_us"] for timing in timings}
    for scenario in dict.fromkeys(timing["scenario"] for timing in timings):
        small, medium, large = (micros[scenario, runners] for runners in (SMALL, MEDIUM, LARGE))
        yield Row(f"{scenario}, {SMALL:,} runners", small, "µs")
        yield Row(f"{scenario}, {MEDIUM:,} runners", medium, "µs", "Nomad", nomad_us, TIMES_NOMAD.get(scenario))
        if case := KUBE_CASES.get(scenario):  # Usher has no preemption, so the search for a victim is left out.
            kube_us = min(run[case]["algorithm_ms"] - run[case]["of_which_preemption_ms"] for run in pods) * 1000
            yield Row(f"{scenario}, {MEDIUM:,} runners", medium, "µs", "kube-scheduler", kube_us)
        yield Row(f"{scenario}, {LARGE:,} runners", large, "µs", "linear growth", medium * LARGE / MEDIUM, 1)
