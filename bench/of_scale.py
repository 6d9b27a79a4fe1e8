"""Measures of scale and of sustained load. docs/performance.md describes the methods."""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import closing

from berth.v1 import api_pb2

from bench.figures import Figure, Settings, require, seconds
from bench.of_server import require_cgroups, submit_all, submit_request, sweep
from bench.server import serving, until
from tools.local_postgres import Postgres

MIB = 1 << 20


def life_cycles(settings: Settings) -> Iterator[Figure]:
    jobs = 500_000
    requests = sweep(jobs)

    def once(nodes: int, *flags: str) -> float:
        with serving("--no-agent", *flags) as server:
            server.spawn("agent", "--simulate", str(nodes), quiet=True)
            until(lambda: server.status().ready_nodes == nodes)

            def all_in_history() -> bool:
                status = server.status()
                return (
                    status.queued + status.runs == 0
                    and status.history_sequence == status.log_sequence
                )

            taken = seconds(lambda: submit_all(server, requests))
            taken += seconds(lambda: until(all_in_history))
            counts = json.loads(server.command("wait", "--json"))["counts"]
            require(counts["succeeded"] == jobs, f"not every job succeeded: {counts}")
        return jobs / taken

    def on_postgres() -> float:
        with closing(Postgres()) as postgres:
            return once(10_000, "--database", postgres.url)

    rounds = range(settings.rounds)
    yield Figure("Life cycles on 1,000 nodes", [once(1000) for _ in rounds], "jobs/s", 15_000)
    yield Figure("  on 10,000", [once(10_000) for _ in rounds], "jobs/s", 30_000)
    yield Figure("  and on PostgreSQL", [on_postgres() for _ in rounds], "jobs/s", 10_000)


def queue_up(requests: list[bytes], jobs: int) -> list[float]:
    """Queues the jobs. Returns the submit rate, the peak memory and the time for a restart."""
    with serving("--no-agent") as server:
        rate = jobs / seconds(lambda: submit_all(server, requests))
        peak = server.memory("VmHWM")
        server.kill()
        restart = seconds(server.start)
        restart += seconds(lambda: require(server.status().queued == jobs, "jobs were lost"))
        return [rate, max(peak, server.memory("VmHWM")), restart]


def deep_queue(settings: Settings) -> Iterator[Figure]:
    jobs = 1_000_000
    requests = sweep(jobs)
    turns = [queue_up(requests, jobs) for _ in range(settings.rounds)]
    yield Figure("Separate jobs acknowledged", [t[0] for t in turns], "jobs/s", at_least=50_000)
    sizes = [turn[1] / jobs for turn in turns]
    yield Figure("Peak memory, 1,000,000 queued", sizes, "bytes/job", at_most=400)
    yield Figure("  restart after kill -9", [turn[2] for turn in turns], "s", at_most=2)


def huge_queue(_settings: Settings) -> Iterator[Figure]:
    jobs = 10_000_000
    _, peak, restart = queue_up(sweep(jobs), jobs)
    yield Figure("Peak memory, 10,000,000 queued", [peak / MIB], "MiB", at_most=4096)
    yield Figure("  restart after kill -9", [restart], "s", at_most=20)


def idle(settings: Settings) -> Iterator[Figure]:
    def at_rest() -> tuple[int, int]:
        with serving() as server:
            server.command("run", "--", "true")
            time.sleep(6)  # Long enough for one refresh of the metrics.
            return server.memory_with_keeper()

    sizes = [at_rest() for _ in range(settings.rounds)]
    once, twice = ([size / MIB for size in column] for column in zip(*sizes, strict=True))
    yield Figure("An idle server, its agent and keeper", once, "MiB", at_most=40)
    yield Figure("  with shared pages counted twice", twice, "MiB", at_most=40)

    agents, window = 1000, 20
    with serving("--no-agent") as server:
        for number in range(agents):
            server.spawn("agent", "--simulate", "1", "--name", f"n{number}", quiet=True)
        until(lambda: server.status().ready_nodes == agents)
        loads = []
        for _ in range(settings.rounds):
            before = server.cpu_seconds()
            time.sleep(window)
            loads.append(100 * (server.cpu_seconds() - before) / window)
        require(server.status().ready_nodes == agents, "agents were lost")
    yield Figure("The server with 1,000 idle agents", loads, "% of a core", at_most=5)


def soak(_settings: Settings) -> Iterator[Figure]:
    length, sample_every = 1200, 10
    retention = ("--history-retention=2m", "--event-retention=1m", "--output-retention=1m")
    echoes = api_pb2.SubmitRequest.FromString(submit_request([["echo", "hello"]] * 20))
    batch = api_pb2.SubmitRequest.FromString(sweep(1000)[0])
    memory, disk = [], []
    with serving(*retention, "--pool=real") as server:
        require_cgroups(server)
        server.spawn("agent", "--simulate=1000", "--pool=simulated", quiet=True)
        until(lambda: server.status().ready_nodes == 1001)
        start = time.monotonic()
        for second in range(length):
            time.sleep(max(0, start + second - time.monotonic()))
            # A new job set each second exposes any table that never forgets a name.
            for request, pool in ((echoes, "real"), (batch, "simulated")):
                for job in request.jobs:
                    job.constraints.pool, job.job_set = pool, f"set-{second}"
                server.call("Submit", request.SerializeToString(), api_pb2.SubmitResponse)
            if second % sample_every == 0:
                memory.append(server.memory_with_keeper()[0] / MIB)
                disk.append(server.disk_bytes() / MIB)
        server.command("wait", "--quiet", f"--set=set-{length - 1}")
    for name, samples in (("memory", memory), ("disk", disk)):
        quarter = len(samples) // 4
        second_quarter, last = samples[quarter : 2 * quarter], samples[3 * quarter :]
        yield Figure(f"Soak: {name} in minutes 5 to 10", second_quarter, "MiB")
        yield Figure("  in minutes 15 to 20", last, "MiB")
        growth = 100 * (statistics.mean(last) / statistics.mean(second_quarter) - 1)
        yield Figure("  growth of the mean", [growth], "%", at_most=5)
