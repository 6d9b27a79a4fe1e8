"""Connections that are opened and then send nothing, on each of the server's ports."""

import select
import socket
from contextlib import ExitStack, suppress

import pytest
from harness import PATIENCE, reserve_port, until

# The server closes a new connection that has been silent for 20 s.
OPENING_PATIENCE = 20 + PATIENCE
PORTS = ("grpc", "http", "mesos", "yarn", "yarn-web")


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack


def serve_all(cluster, master, yarn, *flags):
    yarn.serve("--no-agent", "--mesos", master.address, *flags)
    addresses = (cluster.address, cluster.http, master.address, yarn.address, yarn.web)
    return dict(zip(PORTS, addresses, strict=True))


def connect(held, address, source="127.0.0.1"):
    host, port = address.split(":")
    return held.enter_context(socket.create_connection((host, port), PATIENCE, (source, 0)))


def is_closed(connection):
    with suppress(ConnectionError):
        while select.select([connection], [], [], 0)[0]:
            if not connection.recv(4096):
                return True
        return False
    return True


def test_silent_connections_time_out_and_calls_do_not(cluster, master, yarn, held):
    addresses = serve_all(cluster, master, yarn)
    ana = cluster.user("ana")
    cluster.run("cordon", "queue", "default")
    job = cluster.submit("--", "true", env=ana)
    watch = cluster.start("watch", job, env=ana)
    assert "submitted" in watch.stdout.readline()
    framework, client = master.subscribe(), yarn.connect()

    silent = [connect(held, address) for address in addresses.values()]
    for port, beginning in {
        "grpc": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0",
        "http": b"GET /ready HTTP/1.1\r\n",
        "yarn": b"hrpc\x09\0\0",
    }.items():
        silent.append(connect(held, addresses[port]))
        silent[-1].sendall(beginning)
    until(lambda: all(map(is_closed, silent)), patience=OPENING_PATIENCE, pause=0.2)

    assert not framework.ended.is_set()
    assert client("getNewApplication") is not None
    cluster.run("cancel", job)
    assert "cancelled" in watch.stdout.read()
    assert "lost the connection" not in watch.stderr.read()


def test_a_silent_connection_to_a_port_with_tls_times_out(cluster, held):
    """The watch checks that an open call over IPv6 is not mistaken for a silent connection."""
    port = held.enter_context(reserve_port()).getsockname()[1]
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    cluster.address = f"[::1]:{port}"
    job = cluster.serve("--no-agent", "--tls").submit("--", "true")
    watch = cluster.start("watch", job)
    assert "submitted" in watch.stdout.readline()
    silent = [
        connect(held, cluster.http),
        held.enter_context(socket.create_connection(("::1", port))),
    ]
    until(lambda: all(map(is_closed, silent)), patience=OPENING_PATIENCE, pause=0.2)
    cluster.run("cancel", job)
    assert "cancelled" in watch.stdout.read()
    assert "lost the connection" not in watch.stderr.read()


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"])
def test_one_address_cannot_take_a_port(cluster, master, yarn, held, source):
    addresses = serve_all(cluster, master, yarn, "--max-connections", "8")
    ana = cluster.user("ana")
    watch = cluster.start("watch", cluster.submit("--", "true", env=ana), env=ana)
    assert "submitted" in watch.stdout.readline()
    others = [connect(held, address, "127.0.0.3") for address in addresses.values()]

    floods = [[connect(held, address, source) for _ in range(40)] for address in addresses.values()]
    for flood in floods:
        until(lambda flood=flood: sum(map(is_closed, flood)) >= 32)

    assert not any(map(is_closed, others))
    assert cluster.leads()
    assert "version" in master.page("/version")
    assert yarn.call("getNewApplication") is not None
    web = connect(held, yarn.web)
    web.sendall(b"GET /cluster HTTP/1.1\r\n\r\n")
    assert web.recv(8) == b"HTTP/1.1"
    cluster.run("cancel", "1", env=ana)
    assert "cancelled" in watch.stdout.read()
    assert "lost the connection" not in watch.stderr.read()
