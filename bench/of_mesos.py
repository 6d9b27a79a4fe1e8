"""Measures of the Mesos master. docs/performance.md describes the methods."""

import http.client
import itertools
import re
import socket
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager

from compat.mesos import mesos_pb2
from compat.mesos.scheduler_pb2 import Call, Event

from bench.figures import Figure, Settings, require
from bench.of_server import require_cgroups
from bench.server import BUILD, Server, serving, until

PATH, PROTOBUF = "/api/v1/scheduler", "application/x-protobuf"
CONNECTIONS, CALLS_PER_WRITE = 256, 8


class Framework:
    """A Mesos framework that acknowledges every update, and pipelines its calls."""

    def __init__(self, server: Server, address: tuple[str, int]) -> None:
        self._sockets = [socket.create_connection(address) for _ in range(CONNECTIONS)]
        self._turns = itertools.cycle(self._sockets)
        self._unsent: list[bytes] = []
        self._unanswered = 0
        headers = {
            "Authorization": f"Bearer {server.token}",
            "Content-Type": PROTOBUF,
            "Accept": PROTOBUF,
        }
        self._connection = http.client.HTTPConnection(*address, timeout=60)
        info = mesos_pb2.FrameworkInfo(user="bench", name="bench")
        subscribe = Call(type=Call.SUBSCRIBE, subscribe=Call.Subscribe(framework_info=info))
        self._connection.request("POST", PATH, subscribe.SerializeToString(), headers)
        self._stream = self._connection.getresponse()
        self._events = self._read()
        self._id = next(self._events).subscribed.framework_id
        self._acknowledge = Call(type=Call.ACKNOWLEDGE, framework_id=self._id)
        headers["Mesos-Stream-Id"] = self._stream.headers["Mesos-Stream-Id"]
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._head = (
            f"POST {PATH} HTTP/1.1\r\nHost: bench\r\n{lines}Content-Length: %d\r\n\r\n%b".encode()
        )

    def _read(self) -> Iterator[Event]:
        data, at = b"", 0
        while more := self._stream.read1(1 << 20):
            data, at = data[at:] + more, 0
            while (start := data.find(b"\n", at) + 1) and (
                end := start + int(data[at:start])
            ) <= len(data):
                yield Event.FromString(data[start:end])
                at = end
            self._flush()
        raise RuntimeError("the stream ended")

    def _flush(self) -> None:
        for first in range(0, len(self._unsent), CALLS_PER_WRITE):
            next(self._turns).sendall(b"".join(self._unsent[first : first + CALLS_PER_WRITE]))
        self._unanswered += len(self._unsent)
        self._unsent.clear()

    def _send(self, call: Call) -> None:
        body = call.SerializeToString()
        self._unsent.append(self._head % (len(body), body))

    def next(self) -> Event:
        event = next(self._events)
        if event.type == Event.UPDATE:
            status, answer = event.update.status, self._acknowledge.acknowledge
            if status.state > mesos_pb2.TASK_FINISHED:
                raise RuntimeError(status.message)
            answer.agent_id.value = status.agent_id.value
            answer.task_id.value = status.task_id.value
            answer.uuid = status.uuid
            self._send(self._acknowledge)
        return event

    def launch(self, offer: mesos_pb2.Offer, like: mesos_pb2.TaskInfo, count: int) -> None:
        call = Call(
            type=Call.ACCEPT, framework_id=self._id, accept=Call.Accept(offer_ids=[offer.id])
        )
        tasks = call.accept.operations.add(type=mesos_pb2.Offer.Operation.LAUNCH).launch.task_infos
        like.agent_id.CopyFrom(offer.agent_id)
        prefix = offer.id.value
        for number in range(count):
            like.name = like.task_id.value = f"{prefix}-{number}"
            tasks.append(like)
        self._send(call)
        self._flush()

    def await_answers(self) -> None:
        """Waits until the server has answered every call with 202."""
        self._flush()
        answers = dict.fromkeys(self._sockets, b"")

        def all_there() -> bool:
            for each in answers:
                try:
                    answers[each] += each.recv(1 << 20, socket.MSG_DONTWAIT)
                except BlockingIOError:
                    continue
            return sum(text.count(b"HTTP/1.1 202") for text in answers.values()) == self._unanswered

        until(all_there)

    def close(self) -> None:
        self._connection.close()
        for each in self._sockets:
            each.close()


@contextmanager
def subscribed(server: Server) -> Iterator[Framework]:
    host, port = re.findall(r"Mesos +(\S+):(\d+)", server.announcement)[0]
    with closing(Framework(server, (host, int(port)))) as framework:
        yield framework


def task_like(command: str, cpus: float) -> mesos_pb2.TaskInfo:
    task = mesos_pb2.TaskInfo(command=mesos_pb2.CommandInfo(value=command))
    for name, amount in (("cpus", cpus), ("mem", 64)):
        task.resources.add(name=name, type=mesos_pb2.Value.SCALAR).scalar.value = amount
    return task


def offer_latency(settings: Settings) -> Iterator[Figure]:
    like = task_like(f"sleep 0.05; exec {BUILD / 'bench' / 'bench_clock'}", cpus=1)
    offered_at: list[int] = []
    with serving("--mesos", ":0", "--cpus", "1") as server, subscribed(server) as framework:
        require_cgroups(server)
        while len(offered_at) <= 40 * settings.rounds:
            for offer in framework.next().offers.offers:
                offered_at.append(time.time_ns())
                framework.launch(offer, like, 1)
        samples = [
            (offered_at[job] - int(server.command("logs", str(job)))) / 1e6
            for job in range(1, len(offered_at))
        ]
    yield Figure("From a task's exit to the next offer", samples, "ms", at_most=10)
    yield Figure("  99th percentile", statistics.quantiles(samples, n=100)[-1:], "ms")


def launches(settings: Settings) -> Iterator[Figure]:
    nodes, each = 1000, 100
    like = task_like("sleep 9000", cpus=32 / each)

    def once() -> list[float]:
        with serving("--no-agent", "--mesos", ":0", "--offer-timeout", "5m") as server:
            server.spawn("agent", "--simulate", str(nodes))
            until(lambda: server.status().ready_nodes == nodes)
            start, seen, rates = time.perf_counter(), Counter[int](), list[float]()
            with subscribed(server) as framework:
                while len(rates) < 2:
                    event = framework.next()
                    for offer in event.offers.offers:
                        framework.launch(offer, like, each)
                    if event.type == Event.UPDATE:
                        seen[state := event.update.status.state] += 1
                        if seen[state] == nodes * each:
                            rates.append(nodes * each / (time.perf_counter() - start))
                framework.await_answers()
                require(server.status().runs == nodes * each, "not every task runs")
        return rates

    starting, running = map(list, zip(*(once() for _ in range(settings.rounds)), strict=True))
    yield Figure("Tasks launched, up to TASK_STARTING", starting, "tasks/s", at_least=10_000)
    yield Figure("  up to TASK_RUNNING", running, "tasks/s")
