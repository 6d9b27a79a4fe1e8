"""A large, full cluster on which no two jobs are alike. docs/performance.md has the method."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from berth.v1 import api_pb2, types_pb2

from bench.figures import Figure, Settings, require, seconds
from bench.of_costs import job, request_for, submit
from bench.server import Server, serving, until

# For each kind of node: how many there are, and the flags of their agent.
NODES = {
    "small": (1000, ["--cpus=16", "--memory=64G"]),
    "usual": (6000, ["--cpus=32", "--memory=128G"]),
    "large": (2000, ["--cpus=64", "--memory=256G"]),
    "gpu": (1000, ["--cpus=64", "--memory=512G", "--gpus=8"]),
}
USERS, NAMES_PER_USER, WAITING = 200, 5, 100_000
SHORTEST_SECONDS, LONGEST_SECONDS = 5, 86_400
SMALL_GANG, LARGE_GANG = (2, 16), (100, 400)
SETTLE_SECONDS, WINDOW_SECONDS = 5, 40
SUBMIT_PACE, COMMAND_PACE = 0.02, 0.1
SUBMITS_PER_STATUS = 25
ROUND_TIMES = "armada_scheduler_schedule_cycle_times"


@dataclass
class User:
    token: str
    usual_seconds: dict[str, float]  # For each of the user's job names.


class Workload:
    """Draws jobs, each with a shape of its own. Not thread-safe."""

    def __init__(self, server: Server, seed: int) -> None:
        self._random = random.Random(seed)
        self._serials = itertools.count()
        self.users = [
            User(
                server.token_for(f"user-{user}"),
                {f"task-{name}": self._usual_seconds() for name in range(NAMES_PER_USER)},
            )
            for user in range(USERS)
        ]

    def _usual_seconds(self) -> float:
        return SHORTEST_SECONDS * math.pow(
            LONGEST_SECONDS / SHORTEST_SECONDS, self._random.random()
        )

    def _job(self, name: str, run_seconds: float) -> types_pb2.JobSpec:
        draw = self._random
        cpus = draw.choice((1, 1, 2, 4, 4, 8, 8, 16, 32))
        memory = (cpus * draw.randint(1024, 3584) << 20) + 4096 * next(self._serials)
        spec = job(f"sleep {run_seconds:.3f}", 1000 * cpus, memory, name=name)
        if draw.random() < 0.08:
            spec.resources.gpu_millis = 1000 * draw.choice((1, 1, 1, 2, 4, 8))
        if (chance := draw.random()) < 0.03:
            spec.gang.size = draw.randint(*(LARGE_GANG if chance < 0.0005 else SMALL_GANG))
        return spec

    def new_job(self, user: User) -> types_pb2.JobSpec:
        name, usual = self._random.choice(list(user.usual_seconds.items()))
        return self._job(name, usual * self._random.lognormvariate(0, 0.5))

    def job_under_way(self, user: User) -> types_pb2.JobSpec:
        """A job as one finds it on a cluster that has long been busy: likely long, and part done.

        If new jobs filled the cluster, all the short ones would end together in the first minute.
        """
        names, usual = zip(*user.usual_seconds.items(), strict=True)
        (name,) = self._random.choices(names, weights=usual)
        return self._job(name, user.usual_seconds[name] * self._random.random())

    def any_user(self) -> User:
        return self._random.choice(self.users)


def members(spec: types_pb2.JobSpec) -> int:
    return max(1, spec.gang.size)


def fill(server: Server, workload: Workload) -> list[tuple[User, str]]:
    """Fills the nodes, and then the queue. Returns the owners and ids of the jobs for the queue."""
    for name, (count, flags) in NODES.items():
        server.add_nodes(name, count, *flags)
    share = server.status().capacity.cpu_millis / USERS
    for user in workload.users:
        jobs, asked = [], 0
        while asked < share:
            jobs.append(spec := workload.job_under_way(user))
            asked += members(spec) * spec.resources.cpu_millis
        submit(server, request_for(jobs), user.token)
    waiting = []
    for user in workload.users:
        request = request_for([workload.new_job(user) for _ in range(WAITING // USERS)])
        waiting += [(user, job_id) for job_id in submit(server, request, user.token)]
    logged = server.status().log_sequence
    until(lambda: server.status().history_sequence >= logged)
    return waiting


def time_commands(
    server: Server, waiting: list[tuple[User, str]], end: float
) -> tuple[list[float], list[float]]:
    """Returns the seconds that each `berth jobs` took, and each `berth why`."""
    lists, whys = [], []
    for user, job_id in itertools.cycle(waiting):
        if time.perf_counter() > end:
            break
        lists.append(seconds(partial(server.command, "jobs", token=user.token)))
        taken = seconds(partial(server.command, "why", job_id, token=user.token))
        # This is asked afterwards, so that it prepares no answer for the timed command.
        request = api_pb2.GetJobRequest(id=job_id).SerializeToString()
        if server.call("GetJob", request, api_pb2.Job).state == types_pb2.JOB_STATE_QUEUED:
            whys.append(taken)
        time.sleep(COMMAND_PACE)
    return lists, whys


def slowest_percent_ms(taken: list[float]) -> float:
    require(len(taken) > 1, "the server was too slow to give a percentile")
    return 1000 * statistics.quantiles(taken, n=100, method="inclusive")[-1]


def slowest_percent_between(before: dict[float, float], after: dict[float, float]) -> float:
    """Returns the 99th percentile of what a histogram has gained, interpolated in its bucket."""
    gained = {bound: count - before[bound] for bound, count in after.items()}
    rank = 0.99 * gained[math.inf]
    require(rank > 0, "the metrics show no round")
    lower = below = 0.0
    for bound, count in gained.items():
        if count >= rank and bound < math.inf:
            return lower + (bound - lower) * (rank - below) / (count - below)
        if bound < math.inf:
            lower, below = bound, count
    return lower  # The last bucket has no upper bound.


def once(seed: int) -> list[float]:
    with serving("--no-agent") as server, ThreadPoolExecutor(1) as thread:
        workload = Workload(server, seed)
        waiting = fill(server, workload)
        random.Random(seed).shuffle(waiting)
        time.sleep(SETTLE_SECONDS)
        # The window opens with a refresh of the metrics, so that it counts no earlier round.
        stale = server.histogram(ROUND_TIMES)
        while (rounds := server.histogram(ROUND_TIMES)) == stale:
            require(server.status().runs > 0, "no job runs")
            time.sleep(0.25)

        first = status = server.status()
        start = time.perf_counter()
        commands = thread.submit(time_commands, server, waiting, start + WINDOW_SECONDS)
        submits, fullness, submitted = [], [], 0
        for turn in range(round(WINDOW_SECONDS / SUBMIT_PACE)):
            # Each submit has one job, or more if the queue has shrunk. It is timed from when it was
            # due, so a stall counts for every submit that it delays.
            user = workload.any_user()
            count = min(max(1, (first.queued - status.queued) // SUBMITS_PER_STATUS), 10)
            jobs = [workload.new_job(user) for _ in range(count)]
            request, due = request_for(jobs), start + (turn + 1) * SUBMIT_PACE
            time.sleep(max(0, due - time.perf_counter()))
            submit(server, request, user.token)
            submits.append(time.perf_counter() - due)
            submitted += sum(map(members, jobs))
            if turn % SUBMITS_PER_STATUS == 0:
                status = server.status()
                fullness.append(100 * status.allocated.cpu_millis / status.capacity.cpu_millis)
        status = server.status()
        ended = first.queued + first.runs + submitted - status.queued - status.runs
        rate = ended / (time.perf_counter() - start)
        return [
            slowest_percent_between(rounds, server.histogram(ROUND_TIMES)),
            *map(slowest_percent_ms, (*commands.result(), submits)),
            statistics.mean(fullness),
            rate,
        ]


def untidy(settings: Settings) -> Iterator[Figure]:
    turns = [once(seed) for seed in range(1, settings.rounds + 1)]
    rounds, lists, whys, submits, fullness, rates = map(list, zip(*turns, strict=True))
    yield Figure("An untidy cluster: a round, 99th percentile", rounds, "ms", at_most=5)
    yield Figure("  berth jobs", lists, "ms", at_most=300)
    yield Figure("  berth why", whys, "ms", at_most=300)
    yield Figure("  a submit", submits, "ms", at_most=20)
    yield Figure("  CPUs allocated", fullness, "%")
    yield Figure("  jobs that end", rates, "jobs/s")
