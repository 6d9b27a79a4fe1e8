"""Measures of the Mesos master. docs/performance.md describes the methods."""

import http.client
import itertools
import re
import socket
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from compat.mesos import mesos_pb2
from compat.mesos.scheduler_pb2 import Call, Event

from bench.figures import Figure, Settings, require
from bench.of_server import require_cgroups
from bench.server import BUILD, Server, serving, until

PATH, PROTOBUF = "/api/v1/scheduler", "application/x-protobuf"
CONNECTIONS = 256


class Framework:
    """It acknowledges every update, and sends its calls without waiting for their answers."""

    def __init__(self, server: Server, address: tuple[str, int]) -> None:
        self._sockets = [socket.create_connection(address) for _ in range(CONNECTIONS)]
        self._turns = itertools.cycle(self._sockets)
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
        raise RuntimeError("the stream ended")

    def send(self, call: Call) -> None:
        call.framework_id.CopyFrom(self._id)
        body = call.SerializeToString()
        next(self._turns).sendall(self._head % (len(body), body))
        self._unanswered += 1

    def next(self) -> Event:
        event = next(self._events)
        if event.type == Event.UPDATE:
            status = event.update.status
            require(status.state <= mesos_pb2.TASK_FINISHED, status.message)
            own = Call.Acknowledge(
                agent_id=status.agent_id, task_id=status.task_id, uuid=status.uuid
            )
            self.send(Call(type=Call.ACKNOWLEDGE, acknowledge=own))
        return event

    def launch(self, offer: mesos_pb2.Offer, like: mesos_pb2.TaskInfo, count: int) -> None:
        call = Call(type=Call.ACCEPT, accept=Call.Accept(offer_ids=[offer.id]))
        tasks = call.accept.operations.add(type=mesos_pb2.Offer.Operation.LAUNCH).launch.task_infos
        like.agent_id.CopyFrom(offer.agent_id)
        for number in range(count):
            like.name = like.task_id.value = f"{offer.id.value}-{number}"
            tasks.append(like)
        self.send(call)

    def await_answers(self) -> None:
        """Until every call has had its 202."""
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

    def once() -> float:
        with serving("--no-agent", "--mesos", ":0", "--offer-timeout", "5m") as server:
            server.spawn("agent", "--simulate", str(nodes))
            until(lambda: server.status().ready_nodes == nodes)
            start, running = time.perf_counter(), 0
            with subscribed(server) as framework:
                while running < nodes * each:
                    event = framework.next()
                    running += event.update.status.state == mesos_pb2.TASK_RUNNING
                    for offer in event.offers.offers:
                        framework.launch(offer, like, each)
                taken = time.perf_counter() - start
                framework.await_answers()
                require(server.status().runs == running, "not every task runs")
        return running / taken

    yield Figure(
        "Tasks launched and seen running",
        [once() for _ in range(settings.rounds)],
        "tasks/s",
        at_least=10_000,
    )
