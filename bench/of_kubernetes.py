"""berth against kube-scheduler, on a real API server. docs/performance.md describes the method."""

import http.client
import itertools
import json
import ssl
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from compat.kubernetes import api_pb2, objects_pb2
from google.protobuf.message import Message

from bench.figures import Figure, NotGivenError, Settings, require
from bench.server import serving, until
from tools.local_kubernetes import LocalKubernetes, why_impossible

NODES, JOBS, CONNECTIONS = 1000, 10_000, 32
PROTOBUF = "application/vnd.kubernetes.protobuf"
PODS = "/api/v1/namespaces/default/pods"


class Api:
    """An API client. For fairness it uses protobuf and as many connections as berth's agent."""

    def __init__(self, cluster: LocalKubernetes) -> None:
        self._tls = ssl.create_default_context(cafile=cluster.folder / "etc" / "tls.crt")
        token = (cluster.folder / "etc" / "token").read_text().strip()
        self._headers = {"Authorization": f"Bearer {token}", "Accept": PROTOBUF}

    def _connect(self) -> closing[http.client.HTTPSConnection]:
        return closing(http.client.HTTPSConnection("127.0.0.1", context=self._tls, timeout=300))

    def create(self, path: str, bodies: list[bytes], kind: str) -> None:
        def send(first: int) -> None:
            with self._connect() as connection:
                for body in bodies[first::CONNECTIONS]:
                    connection.request("POST", path, body, self._headers | {"Content-Type": kind})
                    answer = connection.getresponse()
                    text = answer.read()
                    require(answer.status == 201, f"the API server says {text!r}")

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(send, range(CONNECTIONS)))

    def _bound_pods(self) -> Iterator[None]:
        """Yields once per bound pod. Resumes the watch if the API server ends it for lagging."""
        version = "0"
        while True:
            with self._connect() as connection:
                query = f"?watch=true&resourceVersion={version}&fieldSelector=spec.nodeName%21%3D"
                connection.request("GET", PODS + query, headers=self._headers)
                events = connection.getresponse()
                while size := int.from_bytes(events.read(4), "big"):
                    event = api_pb2.WatchEvent.FromString(events.read(size))
                    require(event.type == "ADDED", f"the watch says {event}")
                    raw = api_pb2.Envelope.FromString(event.object.raw[4:]).raw
                    version = api_pb2.AnyObject.FromString(raw).metadata.resourceVersion
                    yield

    def seconds_until_bound(self, begin: Callable[[], object]) -> float:
        with ThreadPoolExecutor(1) as starter:
            start = time.perf_counter()
            begun = starter.submit(begin)
            for _ in itertools.islice(self._bound_pods(), JOBS):
                pass
            elapsed = time.perf_counter() - start
            begun.result()
        return elapsed


def wrap(message: Message) -> bytes:
    kind = api_pb2.Envelope.Type(apiVersion="v1", kind=message.DESCRIPTOR.name)
    return (
        b"k8s\0" + api_pb2.Envelope(type=kind, raw=message.SerializeToString()).SerializeToString()
    )


def fake_node(number: int) -> bytes:
    amounts = {"cpu": "32", "memory": "128Gi", "pods": "110"}
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return json.dumps({"metadata": {"name": f"node-{number}"}, "status": status}).encode()


def plain_pod(number: int) -> bytes:
    pod = objects_pb2.Pod()
    pod.metadata.name, pod.spec.restartPolicy = f"pod-{number}", "Never"
    container = pod.spec.containers.add(name="main", image="alpine", command=["true"])
    container.resources.requests["cpu"].string = "1"
    container.resources.requests["memory"].string = "1Gi"
    container.resources.limits["memory"].string = "1Gi"
    return wrap(pod)


@contextmanager
def fake_cluster() -> Iterator[tuple[LocalKubernetes, Api]]:
    with closing(LocalKubernetes(mode="api")) as cluster, cluster.network():
        api = Api(cluster)
        api.create(
            "/api/v1/nodes", [fake_node(number) for number in range(NODES)], "application/json"
        )
        yield cluster, api


def by_kube_scheduler() -> float:
    pods = [plain_pod(number) for number in range(JOBS)]
    with fake_cluster() as (_, api):
        return JOBS / api.seconds_until_bound(lambda: api.create(PODS, pods, PROTOBUF))


def by_berth() -> float:
    job = ("--image", "alpine", "--memory", "1G", "--array", f"1-{JOBS}", "--", "true")
    with fake_cluster() as (cluster, api), serving("--no-agent") as server:
        server.spawn("agent", "--kubernetes", f"--kubeconfig={cluster.kubeconfig}", "--qps=5000")
        until(lambda: server.status().ready_nodes == NODES)
        return JOBS / api.seconds_until_bound(lambda: server.command("submit", *job))


def side_by_side(settings: Settings) -> Iterator[Figure]:
    if why := why_impossible():
        raise NotGivenError(why)
    rounds = [(by_berth(), by_kube_scheduler()) for _ in range(settings.rounds)]
    ratios = [ours / theirs for ours, theirs in rounds]
    yield Figure("Jobs to bound pods, against kube-scheduler", ratios, "times", at_least=2)
    yield Figure("  berth", [ours for ours, _ in rounds], "pods/s")
    yield Figure("  kube-scheduler", [theirs for _, theirs in rounds], "pods/s")
