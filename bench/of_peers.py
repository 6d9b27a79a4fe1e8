"""berth beside other schedulers. docs/performance.md describes the method."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from bench.figures import Figure, NotGivenError, Settings, seconds
from bench.peers.contender import Contender, StuckError
from bench.peers.hyperqueue import HyperQueue
from bench.peers.nomad import Nomad
from bench.peers.own import Berth, Xargs
from bench.peers.slurm import Slurm
from bench.server import scratch_folder

NARROW, WIDE = 2, 32
SINGLES = 7
# The least ratio of berth's rate to the peer's, by peer and by the number of CPUs offered.
TARGETS = {
    ("xargs", NARROW): 0.65,
    ("xargs", WIDE): 1,
    ("Slurm", NARROW): 15,
    ("Slurm", WIDE): 15,
    ("HyperQueue", WIDE): 1,
}


def one_job(contender: Contender) -> float:
    """hq submit --wait now and then misses the end of a very short job. That try is not counted."""
    for _ in range(3):
        with suppress(StuckError):
            return seconds(contender.run_one)
    return seconds(contender.run_one)


def one_job_ms(contender: Contender) -> float:
    samples = []
    for number in range(SINGLES):
        time.sleep(0.05 + 0.017 * number)  # Uneven, so as not to fall in step with a timer.
        samples.append(1000 * one_job(contender))
    return statistics.median(samples)


def side_by_side(settings: Settings) -> Iterator[Figure]:
    peers: list[type[Contender]] = [Xargs]
    missing = []
    for peer, program in ((HyperQueue, settings.hyperqueue), (Nomad, settings.nomad)):
        if program:
            peer.program = program.resolve()
            peers.append(peer)
        else:
            missing.append(f"--{peer.name.lower()}")
    peers.append(Slurm)

    # The closest rivals run next to berth in time: before it in one round, after it in the next.
    order: list[type[Contender]] = [peers[0], Berth, *peers[1:]]
    rates: dict[tuple[str, int], list[float]] = defaultdict(list)
    singles: dict[str, list[float]] = defaultdict(list)
    for turn in range(settings.rounds):
        for cpus in (NARROW, WIDE):
            for kind in order[:: -1 if turn % 2 else 1]:
                with ExitStack() as cleanup:
                    contender = kind(cpus, cleanup.enter_context(scratch_folder()), cleanup)
                    contender.start()
                    one_job(contender)
                    if cpus == NARROW:
                        singles[kind.name].append(one_job_ms(contender))
                    rates[kind.name, cpus].append(contender.jobs / seconds(contender.run_many))

    def against(ours: list[float], theirs: list[float]) -> list[float]:
        return [a / b for a, b in zip(ours, theirs, strict=True)]

    for cpus in (NARROW, WIDE):
        ours = rates[Berth.name, cpus]
        yield Figure(f"/bin/true with {cpus} CPUs offered: berth", ours, "jobs/s")
        for name in (peer.name for peer in peers):
            yield Figure(f"  {name}", rates[name, cpus], "jobs/s")
            ratios = against(ours, rates[name, cpus])
            yield Figure("    berth against it", ratios, "times", TARGETS.get((name, cpus)))
    yield Figure("One job, the whole command: berth", singles[Berth.name], "ms")
    for name in (peer.name for peer in peers):
        yield Figure(f"  {name}", singles[name], "ms")
        ratios = against(singles[Berth.name], singles[name])
        yield Figure(
            "    berth against it", ratios, "times", at_most=0.5 if name == "Slurm" else None
        )
    if missing:
        raise NotGivenError(f"other peers need {' and '.join(missing)}")
