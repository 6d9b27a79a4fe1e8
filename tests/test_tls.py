"""TLS on both ports, from the generated authority or the operator's."""

import http.client
import socket
import ssl
from contextlib import closing

import grpc
import pytest
from berth.v1 import api_pb2
from certificates import Authority
from harness import Api, until

ALONE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def presented(address, authority):
    """Connects, verifies the server's certificate with `authority`, and returns its common name."""
    context = ssl.create_default_context(cafile=authority)
    context.set_alpn_protocols(["h2", "http/1.1"])
    host, port = address.split(":")
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=host) as tls:
        return tls.getpeercert()["subject"][0][0][1]


def test_stock_clients_verify_the_generated_certificate(cluster):
    cluster.serve("--tls").run("run", "--", "true")
    authority = cluster.state / "ca.crt"
    assert (
        Api(cluster.address, cluster.token, authority.read_bytes())
        .GetStatus(api_pb2.GetStatusRequest())
        .http_is_secure
    )
    context = ssl.create_default_context(cafile=authority)
    with closing(http.client.HTTPSConnection(cluster.http, context=context)) as connection:
        for _ in range(2):
            connection.request(
                "POST",
                "/v1/job/status",
                b"{" + b" " * 300_000 + b"}",
                {"Authorization": f"Bearer {cluster.token}"},
            )
            assert connection.getresponse().read().strip() == b"{}"
    assert "forceNoTls: false" in cluster.run("config", "armada").stdout

    before = authority.read_text()
    cluster.kill_server()
    cluster.serve("--tls")
    assert authority.read_text() == before


def test_a_client_without_tls_or_without_trust_is_told_so(cluster, another):
    cluster.serve("--tls", "--no-agent")
    status, text = cluster.get("/health")
    assert (status, "https" in text.lower()) == (400, True)
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        cluster.api().GetStatus(api_pb2.GetStatusRequest())
    laptop = another("laptop")
    flags = ("status", "--server", f"https://{cluster.address}", "--token", cluster.token)
    assert "BERTH_CA" in laptop.error(*flags)
    laptop.run(*flags, "--ca", cluster.state / "ca.crt")


def test_the_operators_certificate_is_replaced_without_a_restart(cluster, another, gate):
    own = Authority(cluster.folder)
    certificate, key = cluster.folder / "tls.crt", cluster.folder / "tls.key"
    own.issue("first", certificate, key)
    cluster.serve("--tls-cert", "tls.crt", "--tls-key", "tls.key")

    def names():
        return {presented(address, own.certificate) for address in (cluster.address, cluster.http)}

    assert names() == {"first"}
    waiter = cluster.start("run", *gate.job())
    gate.await_arrivals()

    key.write_text("half written")
    assert str(key) in cluster.error("reload")
    assert names() == {"first"}
    own.issue("second", certificate, key)
    until(lambda: names() == {"second"})
    gate.open()
    assert waiter.communicate(timeout=30) == ("", "")

    laptop = another("laptop")
    laptop.run(
        "status", "--server", cluster.address, "--ca", own.certificate, "--token", cluster.token
    )
    laptop.run("login", "--server", cluster.address, "--token", cluster.mint("--user", "ana"))


@pytest.mark.usefixtures("_root")
@pytest.mark.parametrize(("flags", "scheme"), [([], "https://"), (["--insecure"], "")])
def test_beyond_loopback_it_is_on_unless_refused(cluster, flags, scheme):
    server = cluster.start("serve", "--host", "0.0.0.0", "--mesos", *flags, prefix=ALONE)
    banner = [server.stdout.readline().split()[-1] for _ in range(5)]
    assert banner.pop(3).startswith(f"{scheme or 'http://'}127.0.0.1:8080/ui/#sign-in=")
    assert banner[1:] == [f"{scheme}0.0.0.0:{port}" for port in (50051, 8080, 5050)]
    cluster.run("run", "--", "true", prefix=["nsenter", f"--net=/proc/{server.pid}/ns/net"])


@pytest.mark.usefixtures("_root")
def test_yarns_rest_api_is_not_opened_without_tls_by_accident(cluster):
    assert "--yarn-web 127.0.0.1" in cluster.error(
        "serve", "--host", "0.0.0.0", "--yarn", prefix=ALONE
    )
