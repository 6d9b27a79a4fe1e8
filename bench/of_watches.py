"""What metrics and watches cost a submit. docs/performance.md describes the method."""

import statistics
import time
from collections.abc import Iterator

from berth.v1 import api_pb2, types_pb2
from compat.armada import event_pb2

from bench.figures import Figure, Settings, require, seconds
from bench.of_server import BATCH, submit_all
from bench.server import Server, serving, until

JOBS, NODES, WATCHES = 1_000_000, 1000, 1000
SUBMITS, PACE = 1500, 0.01  # 15 s, which spans three refreshes.


def sleepers(job_set: int, count: int) -> bytes:
    jobs = [
        types_pb2.JobSpec(
            job_set=f"set-{job_set}", main=[types_pb2.Process(command=["sleep", f"{9000 + i}"])]
        )
        for i in range(count)
    ]
    return api_pb2.SubmitRequest(jobs=jobs).SerializeToString()


def slowest_percent(server: Server) -> float:
    """Returns the 99th percentile of the time for a submit, in ms.

    Each submit is timed from when it was due, so a stall counts for every submit that it delays.
    """
    requests = [sleepers(i % WATCHES, 1) for i in range(SUBMITS)]
    start, taken = time.perf_counter(), []
    for i, request in enumerate(requests):
        time.sleep(max(0, start + i * PACE - time.perf_counter()))
        server.call("Submit", request, api_pb2.SubmitResponse)
        taken.append(1000 * (time.perf_counter() - start - i * PACE))
    return statistics.quantiles(taken, n=100)[-1]


def watch(server: Server, job_set: int) -> Iterator[bytes]:
    request = event_pb2.JobSetRequest(queue="default", id=f"set-{job_set}", watch=True)
    return server.stream("/api.Event/GetJobSetEvents", request.SerializeToString())


def submit_while_watched(settings: Settings) -> Iterator[Figure]:
    # These jobs go to job sets that nobody watches, so the watches catch up quickly. Each timed
    # submit then wakes one watch.
    requests = [sleepers(WATCHES + i, BATCH) for i in range(JOBS // BATCH)]

    def once(*, watched: bool) -> list[float]:
        with serving("--no-agent", "--metrics-interval", "5s" if watched else "1d") as server:
            server.spawn("agent", "--simulate", str(NODES))
            until(lambda: server.status().ready_nodes == NODES)
            submit_all(server, requests)
            until(lambda: (now := server.status()).history_sequence == now.log_sequence)
            if not watched:
                return [slowest_percent(server)]
            watches = [watch(server, i) for i in range(WATCHES)]
            until(lambda: server.metric("armada_event_api_active_subscriptions") == WATCHES)
            percentile = slowest_percent(server)
            require(seconds(lambda: [next(one) for one in watches]) < 5, "the watches fell behind")
            return [percentile, 1000 * server.metric("berth_metrics_refresh_seconds")]

    turns = [once(watched=False) + once(watched=True) for _ in range(settings.rounds)]
    yield Figure("Submit with 1,000,000 live jobs, 99th", [turn[0] for turn in turns], "ms")
    yield Figure("  with metrics and 1,000 watches", [turn[1] for turn in turns], "ms")
    yield Figure("  added", [turn[1] - turn[0] for turn in turns], "ms", at_most=20)
    yield Figure("A refresh of the metrics", [turn[2] for turn in turns], "ms")
