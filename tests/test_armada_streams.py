"""Armada's event streams, and the HTTP that carries its API."""

import base64
import json
import socket
import struct

import pytest
from armada_rest import Rest, job
from harness import SANITIZERS, assert_peak_memory_below, until

SUBSCRIPTIONS = "armada_event_api_active_subscriptions"


def test_a_stream_resumes_after_any_message_across_a_restart(cluster):
    rest = Rest(cluster.serve("--no-agent"))
    rest("POST", "/v1/queue", {"name": "b", "priorityFactor": 1})
    cluster.agent("sim", "--simulate", "20")
    for _ in range(2):
        rest.submit(*[job("true")] * 150)
        rest.submit(job("true"), queue="b")
        cluster.submit("--set", "s", "--array", "3-200:2,300-302", "--", "true")
    cluster.run("wait", "--set", "s")
    messages = rest.messages()
    lives = {}
    for each in messages:
        ((kind, fields),) = each["message"].items()
        lives.setdefault(fields["jobId"], []).append(kind)
    assert len(lives) == 2 * (150 + 102)
    assert {" ".join(life) for life in lives.values()} == {
        "submitted queued leased pending running succeeded"
    }

    cluster.await_history()
    cluster.kill_server()
    cluster.serve("--no-agent")
    for position in [*range(4), *range(5, len(messages), 199), len(messages) - 1]:
        assert rest.messages(fromMessageId=messages[position]["id"]) == messages[position + 1 :]


def test_a_watch_waits_for_a_new_queue_and_ends_with_its_client(rest):
    with socket.create_connection(rest.cluster.http.split(":")) as stream:
        body = json.dumps({"watch": True})
        head = f"Authorization: Bearer {rest.cluster.token}\r\nContent-Length: {len(body)}"
        stream.sendall(f"POST /v1/job-set/new/a%2Fb HTTP/1.0\r\n{head}\r\n\r\n{body}".encode())
        until(lambda: rest.metrics().all(SUBSCRIPTIONS))
        rest("POST", "/v1/queue", {"name": "new", "priorityFactor": 1})
        rest.submit(job("true"), queue="new", job_set="a/b")
        with stream.makefile() as lines:
            assert any('"succeeded"' in line for line in lines)
        assert rest.metrics()(SUBSCRIPTIONS) == 1
    until(lambda: rest.metrics()(SUBSCRIPTIONS) == 0)


@pytest.mark.parametrize("stray", [b"", b"\r\n"])
def test_a_quiet_watch_ends_when_its_connection_is_reset(rest, stray):
    with socket.create_connection(rest.cluster.http.split(":")) as stream:
        head = f"Authorization: Bearer {rest.cluster.token}\r\nContent-Length: 0"
        stream.sendall(f"POST /v1/job-set/default/s?watch=true HTTP/1.1\r\n{head}\r\n\r\n".encode())
        until(lambda: rest.metrics().all(SUBSCRIPTIONS))
        stream.sendall(stray)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    until(lambda: rest.metrics()(SUBSCRIPTIONS) == 0)


def stream_error(response):
    error = json.loads(response.read())["error"]
    assert error["http_code"] == response.status
    return error["grpc_code"]


def test_missing_things_and_bad_positions_are_errors(rest):
    assert stream_error(rest.stream(queue="nope")) == 5
    assert stream_error(rest.stream(queue="nope", watch=True)) == 5
    assert stream_error(rest.stream(errorIfMissing=True, watch=True)) == 5
    assert rest.messages() == []
    assert stream_error(rest.stream(fromMessageId="soon")) == 2
    assert stream_error(rest.stream(fromMessageId="1700000000000:0:0:1")) == 11
    rest.await_state("SUCCEEDED", *rest.submit(job("true")))
    assert rest.messages(fromMessageId="0-0") == rest.messages(errorIfMissing=True)


def test_an_expired_position_is_an_error(cluster):
    rest = Rest(cluster.serve("--no-agent", "--event-retention", "1s"))
    rest.submit(job("true"))
    stream = rest.stream()
    position = json.loads(stream.readline())["result"]["id"]
    until(lambda: rest.stream(fromMessageId=position).status != 200)
    assert stream_error(rest.stream(fromMessageId=position)) == 11


def test_a_watcher_that_does_not_read_holds_little_and_delays_nobody(cluster):
    rest = Rest(cluster.serve("--no-agent", "--metrics-interval", "50ms"))
    cluster.submit("--set", "s", "--array", "1-10000000", "--", "true")
    streams = [rest.stream(watch=True) for _ in range(5)]
    (job_id,) = rest.submit(job("true"), job_set="other")
    assert rest.kinds(job_id, job_set="other") == "submitted queued"
    for _ in range(2000 if SANITIZERS else 40_000):
        streams[0].readline()
    assert_peak_memory_below(cluster.server, mib=100)
    cluster.run("stop")
    assert cluster.server.wait() == 0


@pytest.mark.parametrize("path", ["/v1/queue/default", "/v1/batched/queues", "/metrics"])
def test_routes_take_the_token_as_bearer_or_password(rest, path):
    def status(**headers):
        return rest.open("GET", path, headers=headers).status

    def basic(password):
        return "basic " + base64.b64encode(f"anyone:{password}".encode()).decode()

    rest.metrics()
    assert (
        status() == status(Authorization=basic("wrong")) == status(Authorization="Basic !") == 401
    )
    assert status(Authorization=basic(rest.cluster.token)) == 200
    assert status(Authorization=basic(rest.cluster.token), Origin="http://elsewhere") == 403


def test_bad_requests_get_an_answer_and_stop_nothing(rest):
    bodies = {
        b"{": "not valid JSON",
        b"{} {}": "not valid JSON",
        b'{"queue": "\xff"}': "not valid JSON",
        b"[" * 100_000: "too deep",
        b"[]": "expected keys and values",
        b'{"jobIds": {}}': "jobIds: expected a list",
    }
    for body, message in bodies.items():
        assert message in rest.error("POST", "/v1/job/cancel", body)
    assert "not UTF-8" in rest.error("GET", "/v1/queue/%ff")
    assert "verbosity" in rest.error("GET", "/v1/scheduling-report?verbosity=99999999999")
    assert rest.open("POST", "/v1/job/cancel", b" " * (9 << 20)).status == 413
    assert rest.open("GET", "/health", b" " * 5000).status == 413
    assert rest.open("GET", "/v1/nothing").status == 404
    assert rest.open("GET", "/v1/job/submit").headers["Allow"] == "POST"
    with socket.create_connection(rest.cluster.http.split(":")) as raw:
        raw.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert raw.recv(12) == b"HTTP/1.1 400"

    response = rest.open("POST", "/v1/job/status", {"JOB_IDS": ["x"], "odd\r\n": 1})
    assert json.load(response) == {"jobStates": {"x": 5}}
    assert response.headers["Warning"].startswith('299 berth "unknown keys: odd')
    response.connection.request("GET", "/health")
    assert response.connection.getresponse().status == 204
