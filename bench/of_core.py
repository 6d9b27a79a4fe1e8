"""Measures of the core alone. docs/performance.md describes the methods."""

import json
import subprocess
from collections.abc import Iterator

from bench.figures import Figure, Settings
from bench.server import BUILD

NODES = 10_000
JOBS = 1_000_000
EXITS = 20_000


def run(scale: int, together: int) -> dict[str, float]:
    numbers = (scale * NODES, scale * JOBS, together, EXITS)
    output = subprocess.check_output([BUILD / "bench" / "bench_core", *map(str, numbers)])
    result: dict[str, float] = json.loads(output)
    return result


def fill(settings: Settings) -> Iterator[Figure]:
    for together, order in ((10, "in tens"), (1, "shuffled")):
        runs = [run(1, together) for _ in range(settings.rounds)]
        for part, key in (("scheduler", "scheduler_seconds"), ("whole core", "fill_seconds")):
            rates = [result["filled"] / result[key] for result in runs]
            yield Figure(f"Fill, jobs {order}: {part}", rates, "jobs/s", at_least=300_000)


def rounds(settings: Settings) -> Iterator[Figure]:
    # The large cluster takes minutes to build, so it runs once, midway through the small rounds.
    before = [run(1, 1) for _ in range(settings.rounds // 2)]
    large = run(10, 1)
    small = before + [run(1, 1) for _ in range(settings.rounds - len(before))]
    yield Figure("Round, median", [1e3 * one["round_median_seconds"] for one in small], "ms")
    slowest = [1e3 * one["round_p99_seconds"] for one in small]
    yield Figure("Round, 99th percentile", slowest, "ms", at_most=1)
    ratios = [1e3 * large["round_p99_seconds"] / one for one in slowest]
    yield Figure("  with ten times as much", ratios, "times", at_most=3)
