"""What the web UI asks of a large cluster. docs/performance.md describes the method."""

import http.client
import json
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from berth.v1 import api_pb2, types_pb2

from bench.figures import Figure, Settings, require, seconds
from bench.of_server import BATCH, submit_all
from bench.of_watches import slowest_percent
from bench.server import Server, serving, until

JOBS, NODES, QUEUES, USERS = 1_000_000, 10_000, 20, 50

Calls = list[tuple[str, dict[str, Any]]]


def find(sort_by: str = "id", **selection: Any) -> Calls:
    request = {"selection": selection | {"all_users": True}, "fold": True, "sort_by": sort_by}
    return [("FindJobs", request)]


def group(field: str) -> Calls:
    return [("GroupJobs", {"selection": {"all_users": True}, "group_by": field})]


VIEWS: dict[str, Calls] = {
    "the first page": find(),
    "filtered by state": find(states=["queued", "succeeded"]),
    "filtered by queue": find(queue="queue-7"),
    "filtered by job set": find(job_set="set-507"),
    "filtered by user": find(user="user-7"),
    "filtered by node": find(node="node-507"),
    "searched for part of a name": find(search="Shard-77"),
    "sorted by name": find("name"),
    **{f"grouped by {field}": group(field) for field in ("queue", "job_set", "state", "user")},
    "grouped by node": group("node"),
    "the overview": [
        ("GetTrend", {"span_ms": 3_600_000}),
        ("GetReport", {"without_reasons": True}),
    ],
    "the map of nodes": [("ListExecutors", {}), ("GetNodeMap", {})],
}


def ask(server: Server, calls: Calls) -> bytes:
    """Makes the calls over HTTP, and returns the body of the last answer."""
    with closing(http.client.HTTPConnection("127.0.0.1", server.http_port)) as connection:
        for method, request in calls:
            headers = {"Authorization": f"Bearer {server.token}"}
            connection.request("POST", f"/berth/v1/{method}", json.dumps(request), headers)
            answer = connection.getresponse()
            body = answer.read()
            require(answer.status == 200, f"{method}: {body[:200]!r}")
    return body


def fill(server: Server, command: list[str]) -> None:
    server.spawn("agent", "--simulate", str(NODES), "--name", "node", "--cpus", "16")
    until(lambda: server.status().ready_nodes == NODES)
    everyone = {"subjects": [{"name": "everyone", "is_group": True}], "verbs": ["submit"]}
    for queue in range(QUEUES):
        ask(server, [("CreateQueue", {"name": f"queue-{queue}", "permissions": [everyone]})])
    tokens = [
        json.loads(ask(server, [("CreateToken", {"user": f"user-{user}"})]))["secret"]
        for user in range(USERS)
    ]
    main = [types_pb2.Process(command=command)]
    for batch in range(JOBS // BATCH):
        jobs = [
            types_pb2.JobSpec(
                name=f"shard-{i}-of-run-{batch}",
                queue=f"queue-{batch % QUEUES}",
                job_set=f"set-{batch}",
                main=main,
            )
            for i in range(BATCH)
        ]
        request = api_pb2.SubmitRequest(jobs=jobs).SerializeToString()
        submit_all(server, [request], tokens[batch % USERS])


def while_browsing(server: Server) -> float:
    """Times submits while a client requests the views nonstop, at ten times one page's load."""
    over = threading.Event()

    def browse() -> None:
        while not over.is_set():
            for calls in VIEWS.values():
                ask(server, calls)

    browser = threading.Thread(target=browse)
    browser.start()
    try:
        return slowest_percent(server)
    finally:
        over.set()
        browser.join()


def views(settings: Settings) -> Iterator[Figure]:
    for kind, command, running in (("Live", ["sleep", "9000"], 16 * NODES), ("Ended", ["true"], 0)):
        with serving("--no-agent") as server:
            fill(server, command)
            require(server.await_quiet().runs == running, "the nodes are not as busy as planned")
            found = json.loads(ask(server, find()))["total_rows"]
            require(found == JOBS, f"only {found} jobs were found")
            for name, calls in VIEWS.items():
                samples = [1000 * timed(server, calls) for _ in range(settings.rounds)]
                yield Figure(f"{kind} jobs: {name}", samples, "ms", at_most=300)
            if running:
                turns = [
                    (slowest_percent(server), while_browsing(server))
                    for _ in range(settings.rounds)
                ]
                yield Figure("Submit, 99th percentile", [turn[0] for turn in turns], "ms")
                yield Figure("  added by browsing", [b - a for a, b in turns], "ms", at_most=20)


def timed(server: Server, calls: Calls) -> float:
    return seconds(lambda: ask(server, calls))
