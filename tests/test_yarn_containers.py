"""YARN's resource requests, containers and NodeManagers."""

import pytest
from harness import until
from yarn_client import JavaError, calls, name_of, records, row


def hosts(answer):
    return [each.node.host for each in answer.allocated]


def test_a_container_is_a_job_of_its_applications_set(yarn, cluster):
    node, master = yarn.serve().node(), yarn.unmanaged(name="sort")
    answer = master.allocate(row(2, "localhost"), row(2, "/default-rack"), row(2, request_id=-1))
    assert (len(answer.allocated), len(answer.node_tokens), answer.headroom.vcores) == (2, 1, 2)
    first, second = (each.id for each in answer.allocated)
    node.end(first, 0)
    node.end(second, 3)
    assert master.ends() == [(1, 0), (2, 3)]
    assert master.ends() == []
    jobs = [cluster.show(job) for job in ("1", "2")]
    assert [(job["state"], job["exit_code"]) for job in jobs] == [("succeeded", 0), ("failed", 3)]
    assert (jobs[0]["owner"], jobs[0]["job_set"]) == ("yarn:ana", name_of(master.application))
    assert f"yarn logs -containerId {jobs[0]['name']}" in cluster.error("logs", "1")


def test_repeated_calls_change_nothing_twice(yarn, cluster):
    node, master = yarn.serve().node(), yarn.unmanaged()
    answer = master.allocate(row(2))
    master.response_id -= 1
    assert master.allocate(row(2)) == answer
    beat = node.end(answer.allocated[0].id, 0)
    node.response_id -= 1
    assert node.end(answer.allocated[0].id, 0) == beat
    node.end(answer.allocated[0].id, 0)
    assert master.ends() == [(1, 0)]
    yarn.submit(id=master.application)
    assert cluster.json("status")["runs"] == 1
    master.response_id = 0
    with pytest.raises(JavaError, match="expect responseId to be 2"):
        master.allocate()
    node.response_id = 0
    assert node.beat().action == calls.RESYNC


def test_lower_priorities_go_first_and_a_release_makes_room_at_once(yarn):
    yarn.serve().node(vcores=2)
    master = yarn.unmanaged()
    got = master.allocate(row(5, priority=20), row(1, priority=10, request_id=7)).allocated
    assert [(each.priority.value, each.request_id) for each in got] == [(10, 7), (20, -1)]
    answer = master.allocate(released=[got[0].id])
    assert (len(answer.allocated), answer.completed[0].exit_status) == (1, -100)


def test_locality_is_a_preference_unless_it_is_strict(yarn):
    yarn.serve()
    for host in ("a", "b", "c"):
        yarn.node(host, vcores=1)
    master = yarn.unmanaged()
    assert hosts(master.allocate(row(1, "b"), row(1))) == ["b"]
    assert hosts(master.allocate(row(1, "b"), row(1, relax_locality=False))) == []
    assert hosts(master.allocate(row(2), blacklist={"additions": ["a"]})) == ["c"]
    assert hosts(master.allocate(blacklist={"removals": ["a"]})) == ["a"]


def test_each_kind_of_work_keeps_to_its_nodes_and_they_share_one_machine(yarn, cluster, gate):
    yarn.serve("--cpus", "4", "--memory", "4G")
    native = cluster.submit("--array", "1-3", *gate.job())
    gate.await_arrivals(3)
    node, master = yarn.node(), yarn.unmanaged()
    answer = master.allocate(row(4))
    assert (hosts(answer), answer.headroom.vcores) == (["localhost"], 0)
    assert cluster.json("status")["capacity"]["cpu_millis"] == 4000
    gate.open()
    cluster.finish(native)
    assert len(master.allocate().allocated) == 3
    pinned = cluster.run("submit", "--select", f"berth/node={node.name}", "--", "true", code=None)
    assert "only for work of yarn" in pinned.stderr


def test_another_queue_preempts_down_to_the_share_and_waits_for_the_exit(yarn, cluster, gate):
    yarn.serve("--cpus", "4", "--memory", "4G", "--min-run-time", "0")
    cluster.run("queue", "create", "native", "--weight", "3")
    node, master = yarn.node(), yarn.unmanaged()
    for container in master.allocate(row(9)).allocated:
        node.start(container.id)
    node.beat()
    cluster.submit("--queue", "native", "--array", "1-9", *gate.job())
    victims = until(lambda: len(found := node.beat().containers_to_stop) == 3 and found)
    assert gate.arrivals() == []
    for victim in victims:
        node.end(victim, -106)
    gate.await_arrivals(3)
    answer = master.allocate()
    assert ([each.exit_status for each in answer.completed], hosts(answer)) == ([-102] * 3, [])


def test_a_container_that_ends_before_its_master_has_it_is_asked_for_again(yarn):
    master = yarn.serve().unmanaged()
    master.allocate(row(1))
    gone = yarn.node("a")
    gone.call("unRegisterNodeManager", calls.OfNode(id=gone.id))
    yarn.node("b")
    answer = master.allocate()
    assert (hosts(answer), answer.allocated[0].id.number, list(answer.completed)) == (["b"], 2, [])


def test_a_restart_waits_for_no_name_node_and_tells_of_a_node_that_stays_away(yarn):
    node, master = yarn.serve().node(), yarn.unmanaged()
    master.allocate(row(1))
    yarn.flags = ("--no-agent", "--node-grace", "2s", "--yarn-namenode", yarn.web)
    yarn.restart()
    master.register()
    until(lambda: yarn.rest("/nodes?states=LOST")["nodes"]["node"])
    assert yarn.rest("/nodes")["nodes"]["node"][0]["id"] == f"localhost:{node.id.port}"
    assert master.ends() == [(1, -100)]


def test_the_time_limit_of_a_queue_holds(yarn, cluster):
    node, master = yarn.serve().node(), yarn.unmanaged()
    cluster.run("queue", "update", "default", "--default-time", "1s")
    container = master.allocate(row(1)).allocated[0].id
    node.start(container)
    until(lambda: node.beat().containers_to_stop)
    node.end(container, -106)
    assert cluster.show("1")["runs"][0]["end"]["cause"] == "timed_out"


def test_an_unhealthy_or_cordoned_node_gets_no_more(yarn, cluster):
    node, master = yarn.serve().node(), yarn.unmanaged()
    node.health = {"is_healthy": False, "report": "its disk is full"}
    node.beat()
    answer = master.allocate(row(1))
    assert (hosts(answer), answer.updated_nodes[0].state) == ([], records.NODE_UNHEALTHY)
    assert yarn.condition()[1].endswith("unhealthy: its disk is full")
    cluster.run("cordon", "executor", "yarn", "--reason", "upgrade")
    node.health = {"is_healthy": True}
    node.beat()
    assert hosts(master.allocate()) == []
    assert yarn.rest("/nodes")["nodes"]["node"][0]["state"] == "DECOMMISSIONING"
    cluster.run("uncordon", "executor", "yarn")
    assert hosts(master.allocate()) == ["localhost"]


def test_a_silent_node_is_lost_and_comes_back_clean(yarn, cluster):
    node, master = yarn.serve("--no-agent", "--node-grace", "1s").node(), yarn.unmanaged()
    container = master.allocate(row(1)).allocated[0].id
    node.start(container)
    node.beat()
    answer = until(lambda: (answer := master.allocate()).completed and answer)
    assert (answer.completed[0].exit_status, answer.updated_nodes[0].state) == (
        -100,
        records.NODE_LOST,
    )
    assert cluster.show("1")["state"] == "failed"
    assert node.beat().action == calls.RESYNC
    node.register()
    assert hosts(master.allocate(row(1))) == []
    assert container in node.beat().containers_to_stop
    node.end(container, -106)
    assert hosts(master.allocate()) == ["localhost"]


def test_a_node_that_restarts_has_lost_its_containers_and_keeps_its_cordon(yarn, cluster):
    node, master = yarn.serve().node(), yarn.unmanaged()
    node.start(master.allocate(row(1)).allocated[0].id)
    node.beat()
    node.containers.clear()
    node.register()
    assert master.ends() == [(1, -100)]
    cluster.run("cordon", "node", node.name, "--reason", "upgrade")
    node.call("unRegisterNodeManager", calls.OfNode(id=node.id))
    node.register()
    assert yarn.condition()[0] == "maintenance"


def test_a_node_that_cannot_be_one_is_told_to_shut_down(yarn):
    for answer in (yarn.serve().node(vcores=0).registration, yarn.node("a b").registration):
        assert (answer.action, answer.HasField("container_key")) == (calls.SHUTDOWN, False)
        assert answer.diagnostics


def test_a_restart_keeps_containers_and_the_ends_that_were_not_acknowledged(yarn, cluster):
    node, master = yarn.serve().node(), yarn.unmanaged()
    running, unheard, meanwhile = (each.id for each in master.allocate(row(3)).allocated)
    node.start(running)
    node.start(meanwhile)
    node.end(unheard, 1)
    assert master.ends() == [(2, 1)]
    yarn.restart()
    assert node.end(meanwhile, 0).action == calls.RESYNC
    node.register()
    with pytest.raises(JavaError, match="ApplicationMasterNotRegisteredException"):
        master.allocate()
    master.register()
    answer = master.allocate(row(1))
    assert [(each.id, each.exit_status) for each in answer.completed] == [
        (unheard, 1),
        (meanwhile, 0),
    ]
    assert answer.allocated[0].id.number == (1 << 40) + 1
    assert (cluster.show("1")["state"], list(node.beat().containers_to_stop)) == ("active", [])


def test_a_server_without_yarn_gives_its_work_up_and_one_with_it_says_so(yarn, cluster):
    node, application = yarn.serve().node(), yarn.submit()
    node.next_master().allocate(row(1))
    cluster.kill_server()
    cluster.serve("--no-agent", "--node-grace", "100ms")
    until(lambda: cluster.json("status")["runs"] == 0)
    yarn.restart()
    report = yarn.report(application)
    assert (report.state, report.attempt.number) == (records.ACCEPTED, 2)
