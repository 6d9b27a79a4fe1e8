"""Measures of a whole server. docs/performance.md describes the methods."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Iterator

from berth.v1 import api_pb2, types_pb2

from bench.figures import Figure, Settings, require, seconds
from bench.server import BUILD, Server, serving, until

BATCH = 1000


def submit_request(commands: list[list[str]]) -> bytes:
    """Builds a request that carries this process's environment, as `berth submit` does."""
    jobs = [
        types_pb2.JobSpec(main=[types_pb2.Process(command=command)], inherit_env=True)
        for command in commands
    ]
    env = [f"{name}={value}" for name, value in os.environ.items()]
    return api_pb2.SubmitRequest(jobs=jobs, env=env).SerializeToString()


def sweep(jobs: int) -> list[bytes]:
    """Separate jobs that differ in one argument."""
    return [
        submit_request([["python3", "train.py", f"--seed={first + i}"] for i in range(BATCH)])
        for first in range(0, jobs, BATCH)
    ]


def submit_all(server: Server, requests: list[bytes], token: str = "") -> None:
    for request in requests:
        accepted = server.call("Submit", request, api_pb2.SubmitResponse, token)
        require(len(accepted.jobs) == BATCH, "a batch was not accepted whole")


def require_cgroups(server: Server) -> None:
    (node,) = server.call("ListNodes", b"", api_pb2.ListNodesResponse).nodes
    why_not = node.node.limits_not_enforced
    require(not why_not, f"this measure needs cgroups, as root has them: {why_not}")


def time_to_start_ms(server: Server) -> float:
    request = submit_request([[str(BUILD / "bench" / "bench_clock")]])
    sent = time.time_ns()
    (job,) = server.call("Submit", request, api_pb2.SubmitResponse).jobs
    time.sleep(0.15)  # Leaves the CPUs to the job, and lets the server fall idle again.
    started = int(server.command("logs", "--follow", job.id))
    time.sleep(0.02)
    return (started - sent) / 1e6


def latency(settings: Settings) -> Iterator[Figure]:
    with serving() as server:
        require_cgroups(server)
        server.status()
        samples = [time_to_start_ms(server) for _ in range(20 * settings.rounds)]
    yield Figure("Submit to process started", samples, "ms", at_most=3)


def large_array(settings: Settings) -> Iterator[Figure]:
    jobs = 1_000_000
    clock = types_pb2.Process(command=[str(BUILD / "bench" / "bench_clock")])
    probe = api_pb2.SubmitRequest(jobs=[types_pb2.JobSpec(queue="other", main=[clock])])

    def once(server: Server, *members: str) -> list[float]:
        """Times a submit, a cancel, and the slowest start in another queue meanwhile."""
        sent: dict[str, int] = {}
        over = threading.Event()

        def keep_probing() -> None:
            while not over.wait(0.02):
                now = time.time_ns()
                accepted = server.call("Submit", probe.SerializeToString(), api_pb2.SubmitResponse)
                sent[accepted.jobs[0].id] = now

        prober = threading.Thread(target=keep_probing)
        prober.start()
        ids: list[str] = []
        ack = seconds(lambda: ids.append(server.command("submit", *members, "--", "/bin/true")))
        time.sleep(1)
        cancel = seconds(lambda: server.command("cancel", "--quiet", *ids))
        cancel += seconds(lambda: until(lambda: server.status().queued < BATCH))
        time.sleep(0.5)
        over.set()
        prober.join()
        counts = json.loads(server.command("show", "--json", *ids))["members"]
        require(counts["cancelled"] + counts["succeeded"] == jobs, f"members are left: {counts}")
        starts = [int(server.command("logs", "--follow", job)) - at for job, at in sent.items()]
        return [ack, cancel, max(starts) / 1e6]

    with serving("--cpus", "2") as server, tempfile.NamedTemporaryFile("w") as lines:
        require_cgroups(server)
        server.command("queue", "create", "other")
        lines.writelines(f"in/{line}.dat\n" for line in range(jobs))
        lines.flush()
        for name, members, targets in (
            ("An array of 1,000,000", ("--array", f"1-{jobs}"), (1, 3, 100)),
            ("The same from a file's lines", ("--each-line", lines.name), (None, None, None)),
        ):
            acks, cancels, starts = zip(
                *(once(server, *members) for _ in range(settings.rounds)), strict=True
            )
            yield Figure(f"{name} acknowledged", list(acks), "s", at_most=targets[0])
            yield Figure("  cancelled", list(cancels), "s", at_most=targets[1])
            yield Figure("  slowest start in another queue", list(starts), "ms", at_most=targets[2])
