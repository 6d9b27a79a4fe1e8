"""How Hadoop IPC handles bad input, and who may do what through it."""

import random
import socket
import subprocess

import pytest
from harness import PATIENCE
from yarn_client import (
    ADMIN,
    CLIENTS,
    MASTERS,
    NODES,
    JavaError,
    calls,
    frame,
    header,
    ipc,
    records,
    row,
    size,
)


def test_yarn_is_off_unless_asked_for_and_closed_unless_hosts_are_listed(cluster):
    assert "without --yarn" in cluster.error("serve", "--yarn-queue", "a", code=2)
    assert "needs --yarn-allow" in cluster.error("serve", "--yarn", "0.0.0.0:8032")
    assert "not a host" in cluster.error("serve", "--yarn", "--yarn-allow", "10.1", code=2)
    assert "hadoop" not in cluster.serve("--no-agent").json("status")


@pytest.mark.usefixtures("_root")
def test_only_the_listed_hosts_are_admitted(cluster):
    network = (
        'ip link set lo up; for n in 1 16; do ip address add 192.0.2.$n dev lo; done; exec "$@"'
    )
    prefix = ["unshare", "--net", "sh", "-c", f"PATH=$PATH:/usr/sbin; {network}", "sh"]
    cluster.serve("--no-agent", "--yarn", "--yarn-allow", "192.0.2.0/28", prefix=prefix)

    def answer(source):
        inside = ["nsenter", "--net", "--target", str(cluster.server.pid)]
        curl = ["curl", "--silent", "--http0.9", "--noproxy", "*", "--interface", source]
        return subprocess.run([*inside, *curl, "192.0.2.1:8032"], capture_output=True).stdout

    assert b"This port is for Hadoop IPC" in answer("192.0.2.1")
    assert b"192.0.2.16 is not among the hosts" in answer("192.0.2.16")


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (b"\x7f\xff\xff\xff", "a frame must have"),
        (b"\0\0\0\0", "a frame must have"),
        (b"\0\0\0\2\x09x", "the header"),
        (frame(header(1), b"\xff"), "the name of the method"),
        (frame(header(-3), b""), "the order of frames"),
        (
            frame(
                header(1),
                ipc.MethodHeader(method="getApplications", protocol=CLIENTS, protocol_version=1),
                b"\xff",
            ),
            "the request of getApplications",
        ),
    ],
    ids=range(6),
)
def test_a_bad_frame_closes_only_its_connection(yarn, sent, words):
    bystander, connection = yarn.serve().connect(), yarn.connect()
    connection.socket.sendall(sent)
    with pytest.raises(JavaError, match=f"RpcServerException: {words}"):
        connection.receive(calls.Nothing)
    assert connection.stream.read() == b""
    assert bystander("getNewApplication", b"", calls.NewApplication).id.id == 1


def test_the_connection_that_has_been_idle_longest_makes_room(yarn):
    yarn.serve("--no-agent", "--max-connections", "3")
    connections = []
    for _ in range(4):
        connections.append(yarn.connect())
        assert connections[-1]("getNewApplication") is not None
    assert connections[0].stream.read() == b""
    assert connections[1]("getNewApplication") is not None


def test_other_protocols_are_told_what_the_port_is(yarn):
    host, port = yarn.serve().address.split(":")
    for greeting, words in (
        (b"GET / HTTP/1.1\r\n\r\n", b"Hadoop IPC"),
        (b"hrpc\7\0\0", b"version 9"),
    ):
        with socket.create_connection((host, port), PATIENCE) as connection:
            connection.sendall(greeting)
            assert words in connection.makefile("rb").read()


def test_what_berth_lacks_is_an_error_that_keeps_the_connection(yarn):
    connection = yarn.serve().connect()
    with pytest.raises(JavaError, match=r"RpcNoSuchMethodException: .*getNewReservation"):
        connection("getNewReservation")
    with pytest.raises(JavaError, match="ApplicationNotFoundException"):
        connection("getApplicationReport", calls.OfApplication(id={"id": 9}))
    with pytest.raises(JavaError, match="RpcNoSuchProtocolException"):
        yarn.call("getNewApplication", protocol="other")


def test_a_master_needs_its_own_token(yarn):
    master = yarn.serve().unmanaged()
    with pytest.raises(JavaError, match=r"AccessControlException: .*needs a token"):
        yarn.call("allocate", protocol=MASTERS)
    with pytest.raises(JavaError, match=r"AccessControlException: .*takes no token"):
        yarn.call("getApplications", token=master.token)
    with pytest.raises(JavaError, match="InvalidToken"):
        yarn.connect(MASTERS, token=ipc.Token(identifier=master.token.identifier, password=b"x"))
    assert not yarn.report(master.application, user="bo").HasField("master_token")
    assert master.allocate().response_id == 1


def test_a_caller_is_no_administrator(yarn):
    application = yarn.serve().submit()
    with pytest.raises(JavaError, match=r"AccessControlException: .* is ana's, not root's"):
        yarn.call("forceKillApplication", calls.KillRequest(id=application), user="root")
    with pytest.raises(JavaError, match="yarn:root is not an administrator"):
        yarn.call("updateNodeResource", protocol=ADMIN, user="root")
    for user in ("", "../x", "a\nb"):
        with pytest.raises(JavaError, match="cannot be the name of a user"):
            yarn.call("getApplications", user=user)
    assert yarn.state(application) == "ACCEPTED"


def test_only_open_queues_are_reached_by_any_of_their_names(yarn, cluster):
    yarn.serve("--no-agent", "--yarn-queue", "ml")
    for queue in ("ml/vision", "mlops"):
        cluster.run("queue", "create", queue)
    for name in ("ml/vision", "ml.vision", "root.ml.vision", "vision"):
        assert yarn.report(yarn.submit(queue=name)).queue == "ml.vision"
    for name in ("default", "mlops", "root"):
        with pytest.raises(JavaError, match=f"YarnException: no queue '{name}' is open to YARN"):
            yarn.submit(queue=name)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"size": size(5000)}, "InvalidResourceRequestException: .* has 4096 MB"),
        ({"size": {"amounts": [{"name": "yarn.io/gpu", "value": 1}]}}, "not 'yarn.io/gpu'"),
        ({"node_labels": "fast"}, "InvalidLabelResourceRequestException"),
        ({"master": {}}, "has no command"),
        ({"master": {"commands": ["x"], "credentials": b"HDTS\0\5"}}, "credentials"),
        ({"id": {"id": 77}}, "has not given out the id"),
    ],
)
def test_a_bad_submission_names_its_cause_and_leaves_nothing(yarn, fields, words):
    yarn.serve().node()
    with pytest.raises(JavaError, match=words):
        yarn.submit(**fields)
    assert yarn.rest("/apps") == {"apps": {"app": []}}


def test_no_request_stops_the_server(yarn):
    node, master = yarn.serve().node(), yarn.unmanaged()
    container = master.allocate(row(1)).allocated[0].id
    submission = {"id": master.application, "master_rows": [row(1)], "timeouts": [{"seconds": 9}]}
    status = {"id": node.id, "containers": [{"id": container, "state": records.CONTAINER_RUNNING}]}
    samples = [
        (CLIENTS, "submitApplication", calls.SubmitRequest(submission=submission)),
        (CLIENTS, "getContainers", calls.OfAttempt(id=container.attempt)),
        (CLIENTS, "getQueueInfo", calls.QueueRequest(name="default", with_children=True)),
        (NODES, "registerNodeManager", calls.RegisterNodeRequest(id=node.id, capability=size())),
        (NODES, "nodeHeartbeat", calls.HeartbeatRequest(status=status)),
        (MASTERS, "allocate", calls.AllocateRequest(rows=[row(2)], released=[container])),
    ]
    seeded = random.Random(1)
    for _ in range(600):
        protocol, method, request = seeded.choice(samples)
        data = bytearray(request.SerializeToString())
        if protocol == MASTERS:
            data += calls.AllocateRequest(response_id=master.response_id).SerializeToString()
        data[seeded.randrange(len(data))] = seeded.randrange(256)
        token = master.token if protocol == MASTERS else None
        kind = calls.AllocateResponse if token else calls.Nothing
        try:
            answer = yarn.call(method, bytes(data), kind, protocol=protocol, token=token)
        except JavaError:
            continue
        master.response_id = getattr(answer, "response_id", master.response_id)
    yarn.restart()
    assert yarn.state(master.application) == "RUNNING"
