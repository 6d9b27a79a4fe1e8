"""Measures of the policy on public traces. docs/performance.md describes the methods."""

import csv
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.figures import Figure, NotGivenError, Settings
from bench.server import BERTH

Row = dict[str, str]
WHOLE = 1000
SEEDS = range(1, 11)
SEEDS_PER_MIX = range(1, 4)


def simulate(*arguments: object) -> Any:
    command = [BERTH, "simulate", "--json", *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def trace(settings: Settings, name: str) -> Path:
    if not settings.traces:
        raise NotGivenError(f"it needs --traces, a folder with {name}")
    return settings.traces / name


def read(path: Path) -> list[Row]:
    with path.open() as file:
        return list(csv.DictReader(file))


def waits(name: str, summary: Any, slowdown: float, days: float) -> Iterator[Figure]:
    found = summary["mean_bounded_slowdown"]
    yield Figure(f"{name}: mean bounded slowdown", [found], "", at_most=slowdown)
    longest = summary["waits"]["longest_seconds"] / 86_400
    yield Figure("  longest wait", [longest], "days", at_most=days)


def backfill(settings: Settings) -> Iterator[Figure]:
    kth = trace(settings, "KTH-SP2.swf")
    yield from waits("KTH without limits", simulate(kth, "--ignore-limits"), slowdown=100, days=6)
    estimates = simulate(kth, "--ignore-limits", "--estimates")["estimates"]
    within, width = 100 * estimates["within_range"], estimates["median_width_seconds"] / 3600
    yield Figure("  started within the estimated range", [within], "%", at_least=80)
    yield Figure("  median width of that range", [width], "hours")
    yield from waits("KTH with limits", simulate(kth), slowdown=55, days=5.5)

    start = time.perf_counter()
    slowdown = simulate(trace(settings, "CEA-Curie-sample.swf"))["mean_bounded_slowdown"]
    taken = time.perf_counter() - start
    yield Figure("Curie: mean bounded slowdown", [slowdown], "", at_most=4.1)
    yield Figure("  time to simulate", [taken], "s", at_most=30)


def past_use(_settings: Settings) -> Iterator[Figure]:
    workload = Path(__file__).parent.parent / "examples" / "gangs-and-small-jobs.yaml"

    def gap(*flags: str) -> list[float]:
        queues = simulate(workload, "--until", "56d", *flags)["queues"]
        less, more = sorted(queue["mean_share"] for queue in queues)
        return [100 * (more / less - 1)]

    yield Figure("Gangs against small jobs: gap over 8 weeks", gap(), "%", at_most=15)
    yield Figure("  without past use", gap("--usage-half-life", "0"), "%")


def topology(_settings: Settings) -> Iterator[Figure]:
    example = (Path(__file__).parent.parent / "examples" / "gangs-on-racks.yaml").read_text()
    # At 94% load the cluster runs all that comes, so only an overload can show lost utilisation.
    overload = re.sub(r"period: (\d+)m", lambda found: f"period: {int(found[1]) * 50}s", example)

    def measure(text: str, *flags: str) -> tuple[float, float]:
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as workload:
            workload.write(text)
            workload.flush()
            summary = simulate(workload.name, "--until", "5d", "--count-domains", "rack", *flags)
        return summary["levels"][0]["excess_domains"], 100 * summary["utilisation"]["cpu"]

    for load, text in ("94%", example), ("113%", overload):
        plain_excess, plain_used = measure(text)
        yield Figure(f"Excess racks at {load} load", [plain_excess], "racks")
        excess, used = measure(text, "--topology", "rack")
        yield Figure("  left with --topology", [100 * excess / plain_excess], "%", at_most=50)
        yield Figure("  utilisation lost", [plain_used - used], "points", at_most=2)
        excess, used = measure(text, "--topology", "rack", "--prefer", "rack")
        yield Figure("  left with --prefer too", [100 * excess / plain_excess], "%")
        yield Figure("  utilisation lost then", [plain_used - used], "points")


def window(_settings: Settings) -> Iterator[Figure]:
    workload = Path(__file__).parent.parent / "examples" / "maintenance-window.yaml"

    def measure(*flags: object) -> Any:
        return simulate(workload, "--until", "49h", *flags)["reservations"][0]

    for name, flags in ("with time limits", ()), ("without time limits", ("--ignore-limits",)):
        kept, left = [], []
        for seed in SEEDS_PER_MIX:
            found = measure("--seed", seed, *flags)
            usual = measure("--seed", seed, "--ignore-reservations", *flags)["cpu_seconds_before"]
            work = found["cpu_seconds_before"] - found.get("preempted_cpu_seconds", 0)
            kept.append(100 * work / usual)
            left.append(found.get("runs_at_start", 0))
        yield Figure(f"Work in the day before a window, {name}", kept, "%", at_least=80)
        yield Figure("  runs left at its start", [max(left)], "", at_most=0)


def best_fit(nodes: list[Row], arrivals: list[Row]) -> float:
    """The baseline: each job goes to the node with the least CPU and GPU left, and there to the
    fullest device. Returns the percentage of the GPUs that is allocated at the end."""
    states: dict[tuple[int, int, tuple[int, ...]], int] = defaultdict(int)
    for node in nodes:
        gpus = (WHOLE,) * int(node["gpu"])
        states[int(node["cpu_milli"]), int(node["memory_mib"]) << 20, gpus] += 1
    most_cpu = max(state[0] for state in states)
    most_gpu = max(sum(state[2]) for state in states)
    allocated = 0
    for job in arrivals:
        cpu, asked = round(WHOLE * float(job["cpus"])), round(WHOLE * float(job["gpus"]))
        memory, each, devices = int(job["memory_bytes"]), min(asked, WHOLE), -(-asked // WHOLE)
        fitting = [
            state
            for state in states
            if state[0] >= cpu
            and state[1] >= memory
            and len(state[2]) >= devices
            and (devices == 0 or state[2][-devices] >= each)
        ]
        if not fitting:
            continue
        best = min(fitting, key=lambda state: state[0] / most_cpu + sum(state[2]) / most_gpu)
        left = list(best[2])
        for device in [at for at, free in enumerate(left) if free >= each][:devices]:
            left[device] -= each
        states[best] -= 1
        if states[best] == 0:
            del states[best]
        states[best[0] - cpu, best[1] - memory, tuple(sorted(left))] += 1
        allocated += asked
    return 100 * allocated / (WHOLE * sum(int(node["gpu"]) for node in nodes))


def scaled(pod: Row, column: str, factor: float) -> list[Row]:
    return [pod | {column: str(int(factor * int(pod[column])))}]


def is_fraction(pod: Row) -> bool:
    return 0 < int(pod["gpu_milli"]) < WHOLE


# How each altered mix of jobs changes one pod of the trace.
MIXES: dict[str, Callable[[Row], list[Row]]] = {
    "as it is": lambda pod: [pod],
    "3 times the CPU-only jobs": lambda pod: [pod] * (3 if pod["num_gpu"] == "0" else 1),
    "3 times the fractions": lambda pod: [pod] * (3 if is_fraction(pod) else 1),
    "10 times the multi-GPU jobs": lambda pod: [pod] * (10 if int(pod["num_gpu"]) > 1 else 1),
    "whole GPUs only": lambda pod: [pod | {"gpu_milli": str(WHOLE)}],
    "1.5 times the CPUs": lambda pod: scaled(pod, "cpu_milli", 1.5),
    "twice the memory": lambda pod: scaled(pod, "memory_mib", 2),
}


def packing(settings: Settings) -> Iterator[Figure]:
    nodes = trace(settings, "openb_node_list_gpu_node.csv")
    pods = trace(settings, "openb_pod_list_default.csv")
    allocated, rates = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        few = simulate(nodes, pods, "--fill", 1, "--seed", seed)
        middle = time.perf_counter()
        summary = simulate(nodes, pods, "--fill", 130, "--seed", seed)
        # The first run places few jobs, so subtracting its time removes the cost of start-up.
        taken = (time.perf_counter() - middle) - (middle - start)
        rates.append((summary["started"] - few["started"]) / taken)
        allocated.append(100 * summary["allocated_at_end"]["gpu"])
    yield Figure("GPUs allocated, mean of 10 seeds", [statistics.mean(allocated)], "%", 95.7)
    yield Figure("  placements", rates, "jobs/s", at_least=50_000)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for mix, alter in MIXES.items():
            rows = [row for pod in read(pods) for row in alter(pod)]
            with (folder / "pods.csv").open("w") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
            leads = []
            for seed in SEEDS_PER_MIX:
                flags = ("--fill", 130, "--seed", seed, "--output", folder)
                ours = simulate(nodes, folder / "pods.csv", *flags)["allocated_at_end"]["gpu"]
                leads.append(100 * ours - best_fit(read(nodes), read(folder / "jobs.csv")))
            yield Figure(f"  over best fit, {mix}", leads, "points", at_least=0)
