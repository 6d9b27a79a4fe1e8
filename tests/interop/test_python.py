"""PyPI's armada-client, and gRPC's own health and reflection clients."""

import asyncio
import inspect

import grpc
import pytest
from armada_client.armada import health_pb2, job_pb2, submit_pb2
from armada_client.asyncio_client import ArmadaAsyncIOClient
from armada_client.client import ArmadaClient
from armada_client.internal.binoculars_client import BinocularsClient
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core_v1
from armada_client.k8s.io.apimachinery.pkg.api.resource.generated_pb2 import Quantity
from armada_client.log_client import JobLogClient
from armada_client.permissions import Permissions, Subject
from armada_client.typings import EventType, JobState
from armada_rest import HOST
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2 as grpc_health
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import until

DIRECT = [("grpc.enable_http_proxy", 0)]


@pytest.fixture
def channel(cluster):
    cluster.serve(*HOST, "--no-auth")
    with grpc.insecure_channel(cluster.address, DIRECT, grpc.Compression.Gzip) as channel:
        yield channel


class Blocking:
    """Wraps the blocking or the asyncio client in one interface, and records the methods called."""

    def __init__(self, client, loop=None):
        self.client, self.loop, self.called = client, loop, set()

    def __getattr__(self, name):
        self.called.add(name)

        def call(*arguments, **options):
            result = getattr(self.client, name)(*arguments, **options)
            return self.loop.run_until_complete(result) if inspect.isawaitable(result) else result

        return call

    def next(self, stream):
        return self.loop.run_until_complete(anext(stream)) if self.loop else next(stream)


@pytest.fixture(params=["blocking", "asyncio"])
def client(request, cluster, channel):
    if request.param == "blocking":
        yield Blocking(ArmadaClient(channel))
        return
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    other = grpc.aio.insecure_channel(cluster.address, DIRECT)
    yield Blocking(ArmadaAsyncIOClient(other), loop)
    loop.run_until_complete(other.close())
    loop.close()


def pod(*command, cpu="1", **fields):
    amounts = {"cpu": Quantity(string=cpu), "memory": Quantity(string="64Mi")}
    resources = core_v1.ResourceRequirements(requests=amounts, limits=amounts)
    container = core_v1.Container(name="main", image="alpine", args=command, resources=resources)
    return core_v1.PodSpec(containers=[container], **fields)


def submit(client, queue, *pods, **fields):
    items = [client.create_job_request_item(pod_spec=each, **fields) for each in pods]
    return [item.job_id for item in client.submit_jobs(queue, "s", items).job_response_items]


def await_state(client, state, job_id):
    until(lambda: client.get_job_status([job_id]).job_states[job_id] == state.value, state)


def use_queues(client):
    permissions = [Permissions([Subject("Group", "g")], ["submit"])]
    first = client.create_queue_request("a", 2, user_owners=["u"], permissions=permissions)
    client.create_queue(first)
    stored = client.get_queue("a")
    assert [each.subjects[0].name for each in stored.permissions] == ["u", "g"]
    client.update_queue(client.create_queue_request("a", 3))
    assert client.get_queue("a") == client.create_queue_request("a", 3)
    batch = [client.create_queue_request("b", 1), client.create_queue_request("c", 0.5)]
    assert [each.queue.name for each in client.create_queues(batch).failed_queues] == ["c"]
    assert [each.queue.name for each in client.update_queues(batch).failed_queues] == ["c"]
    assert [each.name for each in client.get_queues()] == ["a", "b", "default"]
    client.delete_queue("b")
    with pytest.raises(grpc.RpcError) as missing:
        client.get_queue("b")
    assert missing.value.code() == grpc.StatusCode.NOT_FOUND


def use_queries(client):
    uri = {"armadaproject.io/externalJobUri": "u://1"}
    (failing,) = submit(client, "a", pod("false"), annotations=uri, namespace="n")
    await_state(client, JobState.FAILED, failing)
    found = client.get_job_status_by_external_job_uri("a", "s", "u://1")
    assert dict(found.job_states) == {failing: JobState.FAILED.value}
    assert "exit code 1" in client.get_job_errors([failing]).job_errors[failing]
    details = client.get_job_details([failing]).job_details[failing]
    assert (details.namespace, details.jobset) == ("n", "s")
    (run,) = client.get_job_run_details([details.latest_run_id]).job_run_details.values()
    assert run == details.job_runs[0]
    assert (run.cluster, run.node, run.state) == ("local", "here", job_pb2.RUN_STATE_FAILED)
    assert not client.get_job_details([]).job_details


def use_changes(client):
    (victim,) = submit(
        client, "a", pod("sleep", "600", cpu="4", priorityClassName="armada-preemptible")
    )
    await_state(client, JobState.RUNNING, victim)
    first, second, last = submit(client, "a", *[pod("sleep", "600", cpu="4")] * 3)
    assert list(client.reprioritize_jobs(0, [last], "s", "a").reprioritization_results) == [last]
    assert client.cancel_jobs("a", "s", first).cancelled_ids == [first]
    client.preempt_jobs("a", "s", victim)
    await_state(client, JobState.RUNNING, last)
    client.cancel_jobset("a", "s", [JobState.QUEUED])
    await_state(client, JobState.CANCELLED, second)
    await_state(client, JobState.PREEMPTED, victim)
    return victim, second


def use_events(client, victim, last_cancelled):
    stream = client.get_job_events_stream("a", "s")
    seen = []
    while not seen or (seen[-1].type, seen[-1].message.job_id) != (
        EventType.cancelled,
        last_cancelled,
    ):
        seen.append(client.unmarshal_event_response(client.next(stream)))
    client.unwatch_events(stream)
    kinds = " ".join(each.type.value for each in seen if each.message.job_id == victim)
    assert kinds == "submitted queued leased pending running preempting preempted failed"
    resumed = client.get_job_events_stream("a", "s", seen[2].id)
    assert client.next(resumed).id == seen[3].id
    client.unwatch_events(resumed)


def test_every_call_of_the_client(client):
    serving = health_pb2.HealthCheckResponse.SERVING
    assert client.submit_health().status == client.event_health().status == serving
    use_queues(client)
    use_queries(client)
    use_events(client, *use_changes(client))
    assert client.called == {name for name in dir(type(client.client)) if not name.startswith("_")}


def test_logs_and_node_cordons(cluster, channel):
    client = ArmadaClient(channel)
    (job_id,) = submit(client, "default", pod("printf", "one\\ntwo\\n"))
    await_state(client, JobState.SUCCEEDED, job_id)
    assert [each.line for each in JobLogClient(cluster.address, job_id, True).logs()] == [
        "one",
        "two",
    ]
    BinocularsClient(channel).cordon("here")
    assert cluster.json("nodes")["nodes"][0]["cordon"]["name"] == "local/here"


def test_bulk_calls_on_a_queue(channel):
    client = ArmadaClient(channel)
    hog = pod("sleep", "600", cpu="4", priorityClassName="armada-preemptible")
    first, second, third = submit(client, "default", hog, hog, hog)
    client.queue_stub.CordonQueue(submit_pb2.QueueCordonRequest(name="default"))
    client.queue_stub.PreemptOnQueue(submit_pb2.QueuePreemptRequest(name="default"))
    await_state(client, JobState.PREEMPTED, first)
    client.queue_stub.CancelOnQueue(submit_pb2.QueueCancelRequest(name="default"))
    await_state(client, JobState.QUEUED, second)
    client.queue_stub.UncordonQueue(submit_pb2.QueueUncordonRequest(name="default"))
    await_state(client, JobState.RUNNING, second)
    client.queue_stub.CancelOnQueue(
        submit_pb2.QueueCancelRequest(name="default", jobStates=["QUEUED"], pools=["default"])
    )
    await_state(client, JobState.CANCELLED, third)
    await_state(client, JobState.RUNNING, second)
    with pytest.raises(grpc.RpcError) as refusal:
        client.queue_stub.CancelOnQueue(
            submit_pb2.QueueCancelRequest(name="default", jobStates=["FAILED"])
        )
    assert refusal.value.code() == grpc.StatusCode.UNKNOWN


def fill(message):
    """Gives a value to every field of the message, at any depth."""
    samples = {FieldDescriptor.CPPTYPE_STRING: "x", FieldDescriptor.CPPTYPE_BOOL: True}
    for field in message.DESCRIPTOR.fields:
        target, kind = getattr(message, field.name), field.message_type
        value = b"x" if field.type == field.TYPE_BYTES else samples.get(field.cpp_type, 1)
        if kind and kind.GetOptions().map_entry:
            target.update({} if kind.fields[1].message_type else {"k": "v"})
        elif kind:
            fill(target.add() if field.is_repeated else target)
        elif field.is_repeated:
            target.append(value)
        else:
            setattr(message, field.name, value)
    return message


def test_every_field_of_a_pod_spec_comes_back(cluster):
    cluster.serve("--no-agent", "--no-auth")
    spec, plain = fill(core_v1.PodSpec()), pod("x", cpu="100m").containers[0]
    # The server checks these fields, so they need valid values.
    spec.affinity.ClearField("nodeAffinity")
    spec.tolerations[0].operator, spec.tolerations[0].effect = "Equal", "NoExecute"
    spec.priorityClassName = "armada-resilient"
    for amounts in (plain.resources.requests, plain.resources.limits):
        amounts["ephemeral-storage"].string = "1Gi"
    for port, container in enumerate([spec.containers[0], spec.initContainers[0]]):
        container.resources.MergeFrom(plain.resources)
        container.workingDir, container.ports[0].containerPort = "/", port
        container.imagePullPolicy = "Never"
    spec.MergeFromString(b"\xca\x3e\x06future")
    with grpc.insecure_channel(cluster.address, DIRECT) as channel:
        client = ArmadaClient(channel)
        (job_id,) = submit(client, "default", spec)
        request = job_pb2.JobDetailsRequest(job_ids=[job_id], expand_job_spec=True)
        returned = client.job_stub.GetJobDetails(request).job_details[job_id].job_spec.pod_spec
    del returned.tolerations[1:]
    assert returned.SerializeToString(deterministic=True) == spec.SerializeToString(
        deterministic=True
    )


def test_reflection_describes_the_same_wire_as_the_client_has(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = DescriptorPool(database)
    services = set(database.get_services())
    assert {"api.Executor", "binoculars.Binoculars", "berth.v1.Berth"} < services
    methods = [method for name in services for method in pool.FindServiceByName(name).methods]
    theirs = submit_pb2.DESCRIPTOR.pool
    compared = set()

    def compare(ours, other):
        compared.add(ours.full_name)
        for field in ours.fields:
            # The client's schema may be older than ours, and lack the field.
            if twin := other.fields_by_number.get(field.number):
                assert (field.name, field.type, field.is_repeated) == (
                    twin.name,
                    twin.type,
                    twin.is_repeated,
                )
                if field.message_type and field.message_type.full_name not in compared:
                    compare(field.message_type, twin.message_type)

    for method in methods:
        if method.containing_service.name in (
            "Submit",
            "QueueService",
            "Event",
            "Jobs",
            "Binoculars",
        ):
            twin = theirs.FindMethodByName(method.full_name)
            compare(method.input_type, twin.input_type)
            compare(method.output_type, twin.output_type)
    assert len(compared) > 150


def test_only_health_checks_need_no_token(served):
    with grpc.insecure_channel(served.address, DIRECT) as channel:
        health = HealthStub(channel)
        assert health.Check(grpc_health.HealthCheckRequest()).status == 1
        assert next(health.Watch(grpc_health.HealthCheckRequest(service="api.Submit"))).status == 1
        assert ArmadaClient(channel).submit_health().status == 1
        for call in (
            ArmadaClient(channel).get_queues,
            ProtoReflectionDescriptorDatabase(channel).get_services,
        ):
            with pytest.raises(grpc.RpcError) as refusal:
                call()
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
