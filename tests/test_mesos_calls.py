"""Subscriptions, the statuses of calls, and the pages for monitoring."""

import base64
import json

from compat.mesos import scheduler_pb2
from harness import assert_peak_memory_below, until
from mesos_client import capabilities, task, value

SUBSCRIBE = {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": "u", "name": "f"}}}
PROTOBUF = "application/x-protobuf"


def test_the_port_is_closed_unless_asked_for_and_guarded_like_the_others(cluster):
    assert (
        "Mesos" not in cluster.run("serve", "--detach", *cluster.listen_flags, "--no-agent").stdout
    )
    cluster.run("stop")
    flags = ("serve", *cluster.listen_flags, "--no-agent", "--mesos")
    assert "loopback only" in cluster.error(*flags, "0.0.0.0:0", "--no-auth")
    assert "--mesos" in cluster.error(*flags, "nonsense", code=2)
    (cluster.state / "mesos.port").write_text("0")
    assert "Mesos  127.0.0.1:" in cluster.run(*flags, "--detach").stdout
    cluster.run("stop")


def test_a_subscription_in_protobuf_is_a_stream_of_records(master):
    master.serve()
    call = scheduler_pb2.Call(type="SUBSCRIBE", **{"subscribe": SUBSCRIBE["subscribe"]})
    basic = "Basic " + base64.b64encode(f"anyone:{master.cluster.token}".encode()).decode()
    headers = {"Content-Type": PROTOBUF, "Accept": PROTOBUF, "Authorization": basic}
    stream = master.open(call.SerializeToString(), headers, path="/master/api/v1/scheduler")
    assert (stream.headers["Content-Type"], stream.chunked) == (PROTOBUF, True)
    assert len(stream.headers["Mesos-Stream-Id"]) == 36
    events = [scheduler_pb2.Event.FromString(stream.read(int(stream.readline()))) for _ in range(3)]
    assert [event.Type.Name(event.type) for event in events] == [
        "SUBSCRIBED",
        "HEARTBEAT",
        "OFFERS",
    ]
    assert all(event.IsInitialized() for event in events)
    subscribed = events[0].subscribed
    assert subscribed.heartbeat_interval_seconds == 15
    assert f"{subscribed.master_info.hostname}:{subscribed.master_info.port}" == master.address


def test_bad_requests_get_mesos_statuses(master):
    framework = master.serve().subscribe()
    revive = {"type": "REVIVE", "framework_id": framework.id}
    own = {"Mesos-Stream-Id": framework.stream_id}
    acknowledge = {"agent_id": value("a"), "task_id": value("t"), "uuid": "AAAA"}
    cases = [
        (SUBSCRIBE, {"Authorization": None}, 401, "needs a token"),
        (SUBSCRIBE, {"Content-Type": None}, 400, "Content-Type"),
        (SUBSCRIBE, {"Content-Type": "text/plain"}, 415, "Content-Type"),
        (b"{", {}, 400, "not valid JSON"),
        (b"\xff", {"Content-Type": PROTOBUF}, 400, "not a Call"),
        (b" " * (9 << 20), {}, 413, "limit of 8"),
        ({}, {}, 400, "type"),
        (revive | {"type": "NEW"}, own, 400, "type"),
        ({"type": "SUBSCRIBE"}, {}, 400, "subscribe: it is missing"),
        (
            {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": ""}}},
            {},
            400,
            "framework_info.name",
        ),
        (SUBSCRIBE | {"framework_id": value("x")}, {}, 400, "differs"),
        (SUBSCRIBE, {"Accept": "text/html, */*;q=0"}, 406, "Accept"),
        (SUBSCRIBE, own, 400, "must not have one"),
        ({"type": "REVIVE"}, own, 400, "framework_id: it is missing"),
        (revive | {"framework_id": value("x")}, own, 400, "no framework 'x'"),
        (revive, {}, 400, "the header is missing"),
        (revive, {"Mesos-Stream-Id": "x"}, 400, "current subscription"),
        (revive | {"type": "ACKNOWLEDGE", "acknowledge": acknowledge}, own, 400, "16 bytes"),
        (revive | {"type": "UNKNOWN"}, own, 501, "unknown"),
        (
            revive | {"odd": 1, "revive": None},
            own | {"Content-Type": "application/json; charset=utf-8"},
            202,
            "",
        ),
    ]
    for body, headers, status, words in cases:
        response = master.open(body, headers)
        text = response.read().decode()
        assert (response.status, words in text) == (status, True), (words, text)
    assert master.open(verb="GET").status == 405
    assert master.open({}, {"Authorization": None}).headers["WWW-Authenticate"].startswith("Basic")


def test_calls_about_what_berth_never_makes_are_accepted(master):
    framework = master.serve().subscribe()
    executor = {"agent_id": value("a"), "executor_id": value("e")}
    framework.call("message", **executor, data="AA==")
    framework.call("shutdown", **executor)
    framework.call("request", requests=[{}])
    framework.call("accept_inverse_offers", inverse_offer_ids=[value("i")])
    framework.call("decline_inverse_offers")
    framework.call("acknowledge_operation_status", uuid="A" * 22 + "==", operation_id=value("o"))
    framework.call("reconcile_operations", operations=[{"operation_id": value("o")}])
    assert framework.next("update_operation_status")["status"] == {
        "operation_id": value("o"),
        "state": "OPERATION_UNKNOWN",
    }


def test_a_refused_subscription_gets_an_error_event(master):
    master.serve()
    several = {"capabilities": capabilities("MULTI_ROLE", "OF_A_LATER_RELEASE")}
    for info, words in [
        ({"role": "a b"}, "not a valid name"),
        ({"roles": ["a"]}, "MULTI_ROLE"),
        (several | {"roles": ["a", "a"]}, "listed twice"),
        (several | {"roles": ["a"], "suppressed": ["é😀"]}, "'é😀' is not one of its roles"),
        ({"failover_timeout": -1}, "negative"),
        ({"id": value("a/b")}, "slash"),
    ]:
        framework = master.subscribe(**info)
        assert words in framework.first["error"]["message"]
        until(framework.ended.is_set)
    assert [queue["queue"]["name"] for queue in master.cluster.json("queue", "list")["queues"]] == [
        "default"
    ]


def test_a_second_subscription_takes_over_and_teardown_is_final(master, gate):
    first = master.serve().subscribe(id=value("mine"), principal="p")
    assert first.id == value("mine")
    first.launch(first.offer(), task("t", gate.job()))
    starting = first.update("t")
    assert "cannot change" in master.subscribe(id=first.id).first["error"]["message"]

    second = master.subscribe(id=first.id, principal="p")
    assert first.next("error") == {"message": "Framework failed over"}
    until(first.ended.is_set)
    assert first.request("revive")[0] == 400
    assert second.follow("t", "TASK_RUNNING")[0] == starting

    second.call("teardown")
    until(second.ended.is_set)
    assert master.cluster.finish(*master.cluster.ids("--name", "t"))["state"] == "cancelled"
    master.cluster.kill_server()
    assert (
        master.serve().subscribe(id=first.id).first["error"]["message"]
        == "Framework has been removed"
    )


def test_tasks_end_with_the_failover_time_out(master, gate):
    master.serve()
    frameworks = {}
    for name, timeout in (("patient", "Infinity"), ("brief", 0.2), ("at-once", 0)):
        framework = frameworks[name] = master.subscribe(name=name, failover_timeout=timeout)
        offer = framework.offer()
        framework.call("suppress")
        framework.launch(offer, task(name, gate.job()))
        framework.follow(name, "TASK_RUNNING")
    for framework in frameworks.values():
        framework.close()
    for name in ("brief", "at-once"):
        assert (
            "its framework has gone"
            in master.cluster.finish(*master.cluster.ids("--name", name))["reason"]
        )
    assert frameworks["patient"].request("revive") == (403, "the framework is not subscribed\n")
    assert master.cluster.jobs("--name", "patient")[0]["state"] == "active"


def test_a_subscriber_that_stops_reading_is_dropped_at_a_bounded_cost(master):
    framework = master.serve().subscribe(reads=False)
    tasks = [{"task_id": value("x" * 4000)}] * 1000
    answers = [framework.request("reconcile", {"tasks": tasks})[0] for _ in range(60)]
    assert (answers[0], answers[-1]) == (202, 400)
    assert_peak_memory_below(master.cluster.server, mib=300)


def test_the_pages_for_monitoring(master, gate):
    framework = master.serve("--label", "rack=7").subscribe(role="web", name='a"b')
    assert framework.run(task("done"))["state"] == "TASK_FINISHED"
    framework.call("suppress")
    for offer in framework.waiting("offer"):
        framework.decline(offer)
    framework.call("revive")
    framework.launch(framework.offer(), task("t", gate.job(), cpus=1.5, mem=100.001))
    framework.follow("t", "TASK_RUNNING")

    state = master.page("/master/state")
    (node,), (own,) = state["slaves"], state["frameworks"]
    assert (node["hostname"], node["active"], node["attributes"]["rack"]) == ("here", True, 7)
    assert (node["resources"]["ports"], node["resources"]["mem"]) == ("[31000-32000]", 4096)
    assert (node["used_resources"]["cpus"], node["offered_resources"]["cpus"]) == (1.5, 2.5)
    assert (own["name"], own["role"], own["connected"], len(own["offers"])) == (
        'a"b',
        "web",
        True,
        1,
    )
    assert [(each["id"], each["state"], each["resources"]["mem"]) for each in own["tasks"]] == [
        ("t", "TASK_RUNNING", 100.001)
    ]
    assert [each["state"] for each in own["completed_tasks"]] == ["TASK_FINISHED"]

    expected = {
        "elected": 1,
        "cpus_total": 4,
        "cpus_used": 1.5,
        "cpus_percent": 0.375,
        "slaves_active": 1,
        "frameworks_active": 1,
        "tasks_running": 1,
        "tasks_finished": 1,
        "tasks_failed": 0,
    }
    metrics = master.page("/metrics/snapshot")
    assert {name: metrics[f"master/{name}"] for name in expected} == expected

    def without_token(path):
        return master.open(headers={"Authorization": None}, verb="GET", path=path)

    assert json.load(without_token("/version"))["version"] == "1.11.0"
    assert without_token("/redirect").headers["Location"] == f"//{master.address}"
    paths = ("/health", "/redirect", "/redirect/x", "/state", "/metrics/snapshot")
    assert [without_token(path).status for path in paths] == [200, 307, 404, 401, 401]
