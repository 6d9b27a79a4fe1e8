"""YARN's attempts, the limit on ApplicationMasters, and the ways in which an application ends."""

import pytest
from harness import until
from yarn_client import JavaError, calls, name_of, records, row


def test_an_application_runs_finishes_and_is_cleaned_up_after_its_master_has_gone(yarn):
    application = yarn.serve().submit(name="sort", tags=["Nightly"])
    assert yarn.report(application).diagnostics == "waiting: no NodeManager takes work"
    node = yarn.node()
    master = node.next_master()
    task = master.allocate(row(1)).allocated[0].id
    node.start(task)
    master.finish()
    master.finish()
    beat = node.end(task, -106)
    assert (list(beat.containers_to_stop), list(node.beat().applications_to_clean)) == ([], [])
    node.end(master.container, 0)
    assert list(node.beat().applications_to_clean) == [application]
    yarn.restart()
    report = yarn.report(application)
    assert (report.state, report.final_status) == (records.FINISHED, records.FINAL_SUCCEEDED)
    assert (report.name, report.tags, yarn.submit().id) == ("sort", ["nightly"], 2)


def test_attempts_run_out_but_preemption_does_not_use_them(yarn, cluster):
    node, application = yarn.serve().node(), yarn.submit()
    first = node.next_master()
    cluster.run("preempt", "1")
    node.end(first.container, -106)
    node.end(node.next_master().container, 1)
    with pytest.raises(JavaError, match="ApplicationAttemptNotFoundException"):
        first.allocate()
    node.end(node.next_master().container, 0)
    report = yarn.report(application)
    assert (report.state, report.attempt.number) == (records.FAILED, 3)
    assert "ended with status 0 and had not finished" in report.diagnostics


@pytest.mark.parametrize("keeps", [True, False])
def test_the_next_attempt_gets_the_containers_if_it_asked_to(yarn, keeps):
    node = yarn.serve().node()
    yarn.submit(keeps_containers=keeps)
    first = node.next_master()
    task = first.allocate(row(1)).allocated[0].id
    node.start(task)
    node.end(first.container, 1)
    kept = [each.id for each in node.next_master().registration.earlier_containers]
    assert (kept, list(node.beat().containers_to_stop)) == (([task], []) if keeps else ([], [task]))


def test_a_master_that_cannot_be_started_is_tried_on_another_node(yarn):
    broken, sound = yarn.serve().node(), yarn.node("127.0.0.1")
    broken.close()
    application = yarn.submit(master_rows=[row(1, "localhost"), row(1)])
    until(lambda: broken.beat() and sound.beat() and yarn.report(application).attempt.number == 2)
    assert sound.next_master().container.attempt.number == 2
    attempts = yarn.rest(f"/apps/{name_of(application)}/appattempts")["appAttempts"]["appAttempt"]
    assert "Connection refused" in attempts[0]["diagnosticsInfo"]


def test_a_node_that_has_just_died_uses_no_attempt(yarn):
    yarn.serve().node().close()
    application = yarn.submit(most_attempts=1)
    until(lambda: yarn.report(application).attempt.number == 2)
    assert yarn.node().next_master().application == application


def test_a_master_that_cannot_start_holds_no_other_back(yarn, cluster):
    yarn.serve()
    for queue in ("default/a", "default/b"):
        cluster.run("queue", "create", queue, "--limit", "cpu=1")
    yarn.submit(queue="a")
    cluster.run("cordon", "queue", "default/a", "--reason", "audit")
    node, other = yarn.node(vcores=2), yarn.submit(queue="b")
    assert node.next_master().application == other
    with pytest.raises(JavaError, match="more than the limits of queue 'default/b' allow"):
        yarn.submit(queue="b", size={"memory": 1, "vcores": 2})


def test_masters_cannot_fill_a_queue(yarn):
    node = yarn.serve().node(vcores=8)
    applications = [yarn.submit(priority={"value": rank // 3}) for rank in range(4)]
    first, _ = node.next_master(), node.next_master()
    assert "may hold 25% of queue 'default'" in yarn.report(applications[2]).diagnostics
    assert len(first.allocate(row(9)).allocated) == 6
    first.finish()
    node.beat()
    assert node.next_master().application == applications[3]


def test_the_cap_follows_a_queues_limit_and_always_admits_one(yarn, cluster):
    node = yarn.serve().node(vcores=16)
    cluster.run("queue", "update", "default", "--limit", "cpu=2")
    first, second = yarn.submit(), yarn.submit()
    master = node.next_master()
    assert (master.application, master.allocate().headroom.vcores) == (first, 1)
    assert "may hold 25%" in yarn.report(second).diagnostics


@pytest.mark.parametrize("way", ["rpc", "rest", "cancel"])
def test_a_kill_stops_every_container(yarn, cluster, way):
    node, application = yarn.serve().node(), yarn.submit()
    master = node.next_master()
    node.start(master.allocate(row(1)).allocated[0].id)
    node.beat()
    path = f"/apps/{name_of(application)}"
    if way == "rpc":
        assert yarn.call("forceKillApplication", calls.KillRequest(id=application), calls.Done).done
    elif way == "rest":
        assert yarn.rest(path + "/state", {"state": "KILLED"}, "PUT") == {"state": "KILLED"}
    else:
        cluster.run("cancel", "1")
    assert yarn.state(application) == "KILLED"
    stopped = node.beat().containers_to_stop
    assert (len(stopped), cluster.json("status")["runs"]) == (2, 2)
    for container in stopped:
        node.end(container, -106)
    assert [cluster.show(job)["state"] for job in ("1", "2")] == ["cancelled"] * 2
    assert cluster.json("status")["runs"] == 0


def test_a_lifetime_outlasts_a_restart(yarn):
    application = yarn.serve().submit(timeouts=[{"type": 1, "seconds": 1}])
    yarn.restart()
    until(lambda: yarn.state(application) == "KILLED")
    assert "lifetime" in yarn.report(application).diagnostics


def test_an_application_moves_and_fails_with_its_queue(yarn, cluster):
    yarn.serve("--no-agent", "--yarn-queue", "default", "--yarn-queue", "other")
    cluster.run("queue", "create", "other")
    cluster.run("cordon", "queue", "default", "--reason", "audit")
    moved, left = yarn.submit(), yarn.submit(queue="other")
    assert yarn.report(moved).diagnostics == "waiting: queue 'default' is cordoned: audit"
    cluster.run("queue", "delete", "other")
    assert "its queue, 'other', was deleted" in yarn.report(left).diagnostics
    cluster.run("queue", "create", "other")
    yarn.call("moveApplicationAcrossQueues", calls.MoveRequest(id=moved, queue="other"))
    assert yarn.node().next_master().registration.queue == "other"


def test_only_the_last_thousand_are_remembered(yarn):
    client = yarn.serve().connect()
    for _ in range(1002):
        made = client("getNewApplication", b"", calls.NewApplication).id
        client("submitApplication", calls.SubmitRequest(submission={"id": made, "unmanaged": True}))
        client("forceKillApplication", calls.KillRequest(id=made))
    yarn.restart()
    listed = [each["id"][-4:] for each in yarn.rest("/apps")["apps"]["app"]]
    assert (len(listed), listed[0], listed[-1]) == (1000, "1002", "0003")


def test_a_full_disk_refuses_calls_and_loses_no_container(yarn, small_disk):
    node, master = yarn.serve("--name", "here").node(), yarn.unmanaged()
    node.start(master.allocate(row(1)).allocated[0].id)
    node.beat()
    small_disk.fill_disk()
    with pytest.raises(JavaError, match="RetriableException"):
        yarn.submit()
    assert yarn.condition()[0] == "blocked"
    small_disk.namespace.resize(small_disk.state, "64m")
    until(lambda: yarn.condition()[0] != "blocked")
    assert node.beat().action == calls.RESYNC
    node.register()
    master.register()
    assert (master.ends(), small_disk.show("1")["state"]) == ([], "active")
