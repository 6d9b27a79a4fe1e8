"""Loads whose cost could grow faster than they do. docs/performance.md describes the methods."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from berth.v1 import api_pb2, types_pb2

from bench.figures import Figure, Settings, require, seconds
from bench.of_scale import MIB
from bench.of_server import BATCH
from bench.server import Server, memory_of, serving, until

NODES, NODE_CPUS = 10_000, 32
LISTED, LISTINGS = 2000, 4
STEP_JOBS = 1000
GANG_NODES, GANGS, GANG_SIZE, SMALL_JOBS = 1000, 1000, 512, 100
SHAPES, FEW_SHAPES, TURNED_OVER = 100_000, 1000, 2000
RETRIES, FAILING_JOBS = 300, 10
ROWS, FEW_ROWS = 1_000_000, 100_000

MINUTE_MS, DAY_MS = 60_000, 86_400_000
ENDLESS = "sleep 1000000"


def job(
    command: str, cpu_millis: int = 1000, memory_bytes: int = 0, **fields: Any
) -> types_pb2.JobSpec:
    return types_pb2.JobSpec(
        main=[types_pb2.Process(command=command.split())],
        resources=types_pb2.Resources(cpu_millis=cpu_millis, memory_bytes=memory_bytes),
        **fields,
    )


def request_for(jobs: Sequence[types_pb2.JobSpec]) -> bytes:
    return api_pb2.SubmitRequest(jobs=jobs).SerializeToString()


def submit(server: Server, request: bytes, token: str = "") -> list[str]:
    accepted = server.call("Submit", request, api_pb2.SubmitResponse, token)
    return [one.short_id for one in accepted.jobs]


def array(members: int) -> list[types_pb2.IndexRange]:
    return [types_pb2.IndexRange(first=1, last=members)]


def on(node: str) -> types_pb2.Constraints:
    return types_pb2.Constraints(node_selector={"berth/node": node})


def add_full_nodes(server: Server, count: int) -> None:
    server.add_nodes("node", count)
    submit(server, request_for([job(ENDLESS, 1000 * NODE_CPUS, array=array(count))]))
    until(lambda: server.status().runs == count)


def live_jobs(server: Server) -> int:
    status = server.status()
    return status.queued + status.runs


def await_live_jobs(server: Server, at_most: int) -> None:
    until(lambda: live_jobs(server) <= at_most)


def slowest_ms(probe: Callable[[], object], loads: Sequence[Callable[[], object]]) -> float:
    """Runs the loads side by side, and repeats the probe until they are over."""
    taken: list[float] = []
    with ThreadPoolExecutor(len(loads)) as threads:
        running = [threads.submit(load) for load in loads]
        while not taken or not all(load.done() for load in running):
            time.sleep(0.01)
            taken.append(1000 * seconds(probe))
        for load in running:
            load.result()
    return max(taken)


def growth(
    name: str, unit: str, turns: list[tuple[float, float]], at_most: float
) -> Iterator[Figure]:
    """Each turn has the cost of the smaller load, and that of the larger."""
    yield Figure(name, [large for _, large in turns], unit)
    ratios = [large / small for small, large in turns]
    yield Figure("  relative to the smaller load", ratios, "times", at_most=at_most)


def different_shapes(command: str, count: int, jobs: int) -> list[bytes]:
    """Jobs that take `count` shapes in turn. A quarter name no memory, so their node decides it."""

    def shape(number: int) -> types_pb2.JobSpec:
        # The step is a prime, so sizes come in no order, and repeat only after 25,000 steps.
        cpu_millis = 1000 + number // 4 * 7919 % 25_000
        return job(command, cpu_millis, (1024 + number) * MIB // 2 if number % 4 else 0)

    return [
        request_for([shape(i % count) for i in range(first, min(first + BATCH, jobs))])
        for first in range(0, jobs, BATCH)
    ]


def listing(settings: Settings) -> Iterator[Figure]:
    def once() -> list[float]:
        with serving("--no-agent") as server:
            add_full_nodes(server, NODES)
            owner, other = server.token_for("owner"), server.token_for("other")
            for request in different_shapes(ENDLESS, LISTED, LISTED):
                submit(server, request, owner)
            (shown,) = submit(server, request_for([job(ENDLESS)]), other)
            server.await_quiet()

            def list_jobs(*flags: str) -> None:
                lines = server.command("jobs", *flags, token=owner).splitlines()
                require(len(lines) >= LISTED, f"only {len(lines)} lines were listed")

            show = partial(server.command, "show", shown, token=other)
            return [
                1000 * seconds(list_jobs),
                1000 * seconds(lambda: list_jobs("--quiet")),
                slowest_ms(show, [list_jobs] * LISTINGS),
            ]

    whole, ids, shows = zip(*(once() for _ in range(settings.rounds)), strict=True)
    yield Figure("Listing 2,000 different waiting jobs", list(whole), "ms", at_most=300)
    yield Figure("  only their ids", list(ids), "ms", at_most=300)
    yield Figure("  slowest show of another during four", list(shows), "ms", at_most=100)


def pinned(settings: Settings) -> Iterator[Figure]:
    request = request_for([job(ENDLESS, constraints=on(f"node-{i + 1}")) for i in range(NODES)])

    def once() -> float:
        with serving("--no-agent") as server:
            server.add_nodes("node", NODES)
            owner, other = server.token_for("owner"), server.token_for("other")
            server.await_quiet()

            def start_all() -> None:
                submit(server, request, owner)
                until(lambda: server.status().runs >= NODES)

            probe = partial(submit, server, request_for([job("true")]), other)
            return slowest_ms(probe, [start_all])

    samples = [once() for _ in range(settings.rounds)]
    yield Figure("Slowest submit beside 10,000 pinned jobs", samples, "ms", at_most=100)


def steps(settings: Settings) -> Iterator[Figure]:
    def once(first_jobs: int) -> tuple[float, float]:
        first = job("true", name="first")
        second = job("true", name="second", dependencies=[types_pb2.Dependency(step="first")])
        jobs = [first] * first_jobs + [second] * (4 * first_jobs)
        with serving("--no-agent") as server:
            server.add_nodes("node", 10)
            cpu, memory = server.cpu_seconds(), server.memory("VmRSS")
            submit(server, request_for(jobs))
            await_live_jobs(server, 0)
            server.await_quiet()
            cost = 1000 * (server.cpu_seconds() - cpu), (server.memory("VmHWM") - memory) / MIB
            counts = json.loads(server.command("wait", "--json"))["counts"]
            require(counts["succeeded"] == len(jobs), f"not every job succeeded: {counts}")
        return cost

    turns = [(once(STEP_JOBS // 4), once(STEP_JOBS)) for _ in range(settings.rounds)]
    cpu, memory = ([(small[at], large[at]) for small, large in turns] for at in range(2))
    yield from growth("4,000 jobs after a step of 1,000: CPU", "ms", cpu, at_most=6)
    yield from growth("The same: growth of memory", "MiB", memory, at_most=6)


def gangs(settings: Settings) -> Iterator[Figure]:
    # Half of the nodes have 20 CPUs free, and the others 12. A member needs a little over 12, so
    # the nodes hold 500 of a gang's 512, although the gang needs under half of the free CPUs.
    fillers = [
        job(ENDLESS, 20_000 if i % 2 else 12_000, constraints=on(f"node-{i + 1}"))
        for i in range(GANG_NODES)
    ]
    waiting = [job(ENDLESS, 12_001 + i, gang=types_pb2.Gang(size=GANG_SIZE)) for i in range(GANGS)]
    # These limits let a small job use room that is reserved for a gang.
    for spec in fillers + waiting:
        spec.time_limit_ms = DAY_MS
    small = request_for([job("true", time_limit_ms=MINUTE_MS)])

    def once() -> float:
        with serving("--no-agent") as server:
            server.add_nodes("node", GANG_NODES)
            submit(server, request_for(fillers))
            until(lambda: server.status().runs == GANG_NODES)
            submit(server, request_for(waiting), server.token_for("owner"))
            other = server.token_for("other")

            def run_small_job() -> None:
                submit(server, small, other)
                await_live_jobs(server, GANG_NODES + GANGS * GANG_SIZE)

            run_small_job()  # Leaves out what is done only once.
            server.await_quiet()
            before = server.core_seconds()
            for _ in range(SMALL_JOBS):
                run_small_job()
            require(server.await_quiet().runs == GANG_NODES, "a gang has started")
            return 1000 * (server.core_seconds() - before) / SMALL_JOBS

    samples = [once() for _ in range(settings.rounds)]
    yield Figure("The core for a job beside 1,000 waiting gangs", samples, "ms", at_most=1)


def shapes(settings: Settings) -> Iterator[Figure]:
    few, many = (different_shapes("sleep 0.02", count, SHAPES) for count in (FEW_SHAPES, SHAPES))

    def once(requests: list[bytes]) -> float:
        with serving("--no-agent") as server:
            for request in requests:
                submit(server, request)
            server.await_quiet()
            server.add_nodes("node", 10)
            await_live_jobs(server, SHAPES - TURNED_OVER // 10)  # Leaves out the nodes' arrival.
            live, before = live_jobs(server), server.core_seconds()
            await_live_jobs(server, live - TURNED_OVER)
            return 1000 * (server.core_seconds() - before) / (live - live_jobs(server))

    turns = [(once(few), once(many)) for _ in range(settings.rounds)]
    yield from growth("The core for a job, with 100,000 shapes", "ms", turns, at_most=2)


def new_size(settings: Settings) -> Iterator[Figure]:
    samples = []
    with serving("--no-agent") as server:
        add_full_nodes(server, 10)
        for request in different_shapes(ENDLESS, SHAPES, SHAPES):
            submit(server, request)
        server.await_quiet()
        for turn in range(settings.rounds):
            before = server.core_seconds()
            server.add_nodes(f"new-{turn}", 1, "--memory", f"{129 + turn}G")
            server.await_quiet()
            samples.append(1000 * (server.core_seconds() - before))
    yield Figure("The core for a node of a new size", samples, "ms", at_most=10)


def retries(settings: Settings) -> Iterator[Figure]:
    def once(count: int) -> tuple[float, float]:
        with serving("--no-agent") as server:
            server.add_nodes("node", 10)
            cpu, memory = server.cpu_seconds(), server.memory("VmRSS")
            ids = submit(server, request_for([job("false", retries=count)] * FAILING_JOBS))
            await_live_jobs(server, 0)
            server.await_quiet()
            cost = 1000 * (server.cpu_seconds() - cpu), (server.memory("VmHWM") - memory) / MIB
            request = api_pb2.GetJobRequest(id=ids[0]).SerializeToString()
            last = server.call("GetJob", request, api_pb2.Job).runs[-1]
            require(last.number == count + 1, f"a job ran {last.number} times")
        return cost

    turns = [(once(RETRIES // 10), once(RETRIES)) for _ in range(settings.rounds)]
    cpu, memory = ([(small[at], large[at]) for small, large in turns] for at in range(2))
    yield from growth("Ten jobs with 300 retries: CPU", "ms", cpu, at_most=10)
    yield from growth("The same: growth of memory", "MiB", memory, at_most=10)


def long_list(settings: Settings) -> Iterator[Figure]:
    def peak_mib(server: Server, rows: int) -> float:
        (whole,) = submit(server, request_for([job("true", array=array(rows))]))
        server.await_quiet()
        client = server.spawn("jobs", whole)
        # The peak that wait4 reports would include this process's own memory, from before the
        # exec. The client waits for its pipe, so the last reading here is close to its end.
        peak = lines = 0
        while client.stdout and (text := client.stdout.read(1 << 16)):
            lines += text.count(b"\n")
            with suppress(IndexError):  # A process that has exited has no such field.
                peak = memory_of(client.pid, "VmHWM")
        require(client.wait() == 0 and lines >= rows, f"only {lines} lines were listed")
        require(peak > 0, "the client ended before its memory was read")
        return peak / MIB

    def once() -> tuple[float, float]:
        with serving("--no-agent") as server:
            return peak_mib(server, FEW_ROWS), peak_mib(server, ROWS)

    turns = [once() for _ in range(settings.rounds)]
    yield from growth("The client's memory for 1,000,000 rows", "MiB", turns, at_most=1.5)
