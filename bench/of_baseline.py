"""This build beside another. docs/performance.md describes the method."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

from bench.figures import Figure, NotGivenError, Settings, seconds
from bench.of_peers import NARROW, WIDE, one_job_ms
from bench.of_server import time_to_start_ms
from bench.peers.own import Berth
from bench.server import BERTH, scratch_folder, serving

STARTS = 20


def measure(program: str) -> Iterator[tuple[str, str, float]]:
    """The name, the unit and the value of each figure of `throughput` and `latency`."""
    for cpus in (NARROW, WIDE):
        with ExitStack() as cleanup:
            contender = Berth(cpus, cleanup.enter_context(scratch_folder()), cleanup)
            contender.program = program
            contender.start()
            contender.run_one()
            if cpus == NARROW:
                yield "One job, the whole command", "ms", one_job_ms(contender)
            rate = contender.jobs / seconds(contender.run_many)
            yield f"/bin/true with {cpus} CPUs offered", "jobs/s", rate
    with serving(program=program) as server:
        server.status()
        starts = [time_to_start_ms(server) for _ in range(STARTS)]
        yield "Submit to process started", "ms", statistics.median(starts)


def side_by_side(settings: Settings) -> Iterator[Figure]:
    if not settings.baseline:
        raise NotGivenError("it needs --baseline")
    programs = [BERTH, str(settings.baseline.resolve())]
    samples: dict[tuple[str, str], list[list[float]]] = defaultdict(lambda: [[], []])
    for turn in range(settings.rounds):
        for side in (turn % 2, 1 - turn % 2):
            for name, unit, value in measure(programs[side]):
                samples[name, unit][side].append(value)
    for (name, unit), (ours, theirs) in samples.items():
        yield Figure(name, ours, unit)
        yield Figure("  the baseline", theirs, unit)
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        bound = {"at_most" if unit == "ms" else "at_least": 1.0}
        yield Figure("    this build against it", ratios, "times", **bound)
