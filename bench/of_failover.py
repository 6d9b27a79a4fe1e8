"""A standby takes over from a leader that is killed. docs/performance.md describes the method."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing

import grpc
from berth.v1 import api_pb2

from bench.figures import Figure, Settings, require
from bench.of_server import BATCH, submit_all, submit_request
from bench.server import Server, serving, until
from tools.local_postgres import Postgres

JOBS, RUNNING, NODES = 100_000, 50_000, 1000


def is_acknowledged(server: Server) -> bool:
    try:
        server.call("Submit", submit_request([["sleep", "1"]]), api_pb2.SubmitResponse)
    except grpc.RpcError:
        return False
    return True


def take_over(leader: Server, standby: Server, token: str) -> list[float]:
    servers = ("--server", f"{leader.address},{standby.address}", "--token", token)
    leader.spawn("agent", *servers, "--simulate", str(NODES), "--cpus", str(RUNNING // NODES))
    until(lambda: leader.status().ready_nodes == NODES)
    commands = [["sleep", str(3600 + number)] for number in range(JOBS)]
    submit_all(leader, [submit_request(commands[at : at + BATCH]) for at in range(0, JOBS, BATCH)])
    before = leader.await_quiet()

    start = time.monotonic()
    leader.kill()
    until(lambda: is_acknowledged(standby))
    writing = time.monotonic() - start
    until(lambda: standby.status().ready_nodes == NODES)
    whole = time.monotonic() - start

    after = standby.status()
    require((after.runs, after.queued) == (RUNNING, JOBS - RUNNING + 1), "jobs were disturbed")
    watch = api_pb2.WatchRequest(cursor=str(before.log_sequence))
    events = []
    for data in standby.stream("/berth.v1.Berth/Watch", watch.SerializeToString()):
        response = api_pb2.WatchResponse.FromString(data)
        events += [event.type for event in response.events]
        if response.cursor.isdigit() and int(response.cursor) >= after.log_sequence:
            break
    require(events == [api_pb2.EVENT_TYPE_SUBMITTED], "something happened to a job")
    return [writing, whole]


def failover(settings: Settings) -> Iterator[Figure]:
    def once() -> list[float]:
        with closing(Postgres()) as postgres, tempfile.NamedTemporaryFile("w") as shared:
            print(token := "a token that both servers take", file=shared, flush=True)
            flags = ("--no-agent", "--database", postgres.url, "--token-file", shared.name)
            with serving(*flags) as leader, serving(*flags) as standby:
                return take_over(leader, standby, token)

    writing, whole = map(list, zip(*(once() for _ in range(settings.rounds)), strict=True))
    yield Figure("Failover with 100,000 jobs: first write", writing, "s", at_most=5)
    yield Figure("  all 1,000 nodes back", whole, "s", at_most=5)
