"""berth's simulator beside Armada's, on the same files. docs/performance.md has the method."""

import importlib
import json
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bench.figures import Figure, NotGivenError, Settings, seconds
from bench.of_traces import read, simulate

NODES = 1000
WINDOW_SECONDS = 600
RESOURCES = {"cpu": "1m", "memory": "1", "ephemeral-storage": "1", "nvidia.com/gpu": "1"}

CLUSTERS = {
    "clusters": [
        {
            "name": "cluster",
            "pool": "default",
            "nodeTemplates": [
                {"number": NODES, "totalResources": {"resources": {"cpu": "32", "memory": "256Gi"}}}
            ],
        }
    ]
}

# Armada's limits on the size and the rate of a round are off, so that they do not slow it.
CONFIG = {
    "maximumSchedulingRate": "+inf",
    "maximumSchedulingBurst": 2**62,
    "maximumPerQueueSchedulingRate": "+inf",
    "maximumPerQueueSchedulingBurst": 2**62,
    "supportedResourceTypes": [{"name": key, "resolution": at} for key, at in RESOURCES.items()],
    "dominantResourceFairnessResourcesToConsider": list(RESOURCES),
    "indexedResources": [
        {"name": "cpu", "resolution": "1"},
        {"name": "memory", "resolution": "1Mi"},
    ],
    "protectedFractionOfFairShare": 1,
    "priorityClasses": {
        "armada-default": {"priority": 1000, "preemptible": False},
        "armada-preemptible": {"priority": 1000, "preemptible": True},
    },
    "defaultPriorityClassName": "armada-default",
}

# For each queue: its name, its weight, its number of jobs, each job's CPUs and GiB, the second at
# which the jobs are submitted, and their priority class.
QUEUES = (
    ("a", 1, 40_000, 2, 8, 0, "armada-preemptible"),
    ("b", 2, 30_000, 4, 16, 0, "armada-preemptible"),
    ("c", 1, 20_000, 2, 16, 0, "armada-default"),
    ("d", 3, 10_000, 8, 32, 1800, "armada-preemptible"),
)

WORKLOAD = {
    "randomSeed": 1,
    "queues": [
        {
            "name": name,
            "weight": weight,
            "jobTemplates": [
                {
                    "number": jobs,
                    "priorityClassName": priority_class,
                    "earliestSubmitTime": {"seconds": time},
                    "runtimeDistribution": {
                        "minimum": {"seconds": 300},
                        "tailMean": {"seconds": 300},
                    },
                    "requirements": {
                        "resourceRequirements": {"requests": {"cpu": cpus, "memory": f"{gib}Gi"}}
                    },
                }
            ],
        }
        for name, weight, jobs, cpus, gib, time, priority_class in QUEUES
    ],
}


def by_window(samples: Iterable[tuple[float, str, float]]) -> dict[tuple[int, str], float]:
    """Each queue's mean share in each window, from its shares at evenly spaced times."""
    times: dict[int, set[float]] = defaultdict(set)
    sums: dict[tuple[int, str], float] = defaultdict(float)
    for time, queue, share in samples:
        window = int(time // WINDOW_SECONDS)
        times[window].add(time)
        sums[window, queue] += share
    return {key: total / len(times[key[0]]) for key, total in sums.items()}


def compare(folder: Path) -> list[float]:
    """Returns how far the two shares differ, in percentage points, for each queue and window."""
    parquet: Any = importlib.import_module("pyarrow.parquet")
    rows = parquet.read_table(folder / "armada" / "queue_stats.parquet").to_pylist()
    theirs = by_window((row["ts"], row["queue"], row["actual_share"]) for row in rows)
    ours = by_window(
        (float(row["time_seconds"]), row["queue"], float(row["share"]))
        for row in read(folder / "berth" / "shares.csv")
    )
    return [100 * abs(share - theirs.get(key, 0)) for key, share in ours.items()]


def side_by_side(settings: Settings) -> Iterator[Figure]:
    if not (armada := settings.armada_simulator):
        raise NotGivenError("it needs --armada-simulator, a build of Armada's cmd/simulator")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {}
        for flag, content in (("clusters", CLUSTERS), ("workloads", WORKLOAD), ("config", CONFIG)):
            files[flag] = folder / f"{flag}.yaml"
            files[flag].write_text(json.dumps(content))
        command = [str(armada), *(f"--{flag}={file}" for flag, file in files.items())]
        command += [
            f"--outputDir={folder / 'armada'}",
            "--overwriteOutputDir",
            "--enableFastForward",
        ]

        def ours() -> float:
            # Armada has neither past use nor a minimum run time.
            flags = ("--usage-half-life", 0, "--min-run-time", 0, "--output", folder / "berth")
            return seconds(lambda: simulate(*files.values(), *flags))

        def theirs() -> float:
            return seconds(lambda: subprocess.run(command, capture_output=True, check=True))

        turns = [(theirs(), ours()) for _ in range(settings.rounds)]
        gaps = compare(folder)
    yield Figure("Armada's simulator", [turn[0] for turn in turns], "s")
    yield Figure("berth simulate", [turn[1] for turn in turns], "s")
    yield Figure("  faster", [a / b for a, b in turns], "times", at_least=20)
    yield Figure("  shares apart, mean", [statistics.mean(gaps)], "points", at_most=1)
    yield Figure("  shares apart, most", [max(gaps)], "points")
