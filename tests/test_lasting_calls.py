"""A streaming call is ended when its caller loses the permission that it needs."""

import json

import pytest
from armada_rest import Rest
from armada_rest import job as pod
from harness import PATIENCE
from mesos_client import task, value

pytestmark = pytest.mark.usefixtures("_root")


def permit(cluster, permission):
    cluster.run("queue", "update", "lab", "--permit", permission)


@pytest.fixture
def lab(served, gate):
    """Job 1 runs in the queue "lab", which ana may watch."""
    served.run("queue", "create", "lab", "--permit", "user:nobody=submit")
    permit(served, "user:ana=watch")
    job = gate.job(before="echo first", after="echo secret")
    served.submit("--queue=lab", "--set=s", *job, env=served.user("nobody"))
    gate.await_arrivals()
    return served


def open_stream(cluster, user, path, **request):
    """Opens a stream as `user`, and returns it once its first message has arrived."""
    headers = {"Authorization": f"Bearer {cluster.mint('--user', user)}"}
    stream = Rest(cluster).open("POST", path, request, headers)
    assert "result" in json.loads(stream.readline())
    return stream


STREAMS = {
    "watch by id": ("/berth/v1/Watch", {"selection": {"ids": ["1"]}}),
    "watch by queue": ("/berth/v1/Watch", {"selection": {"queue": "lab", "all_users": True}}),
    "watch by user": ("/berth/v1/Watch", {"selection": {"user": "nobody"}}),
    "watch of all": ("/berth/v1/Watch", {"selection": {"all_users": True}}),
    "wait": ("/berth/v1/Wait", {"selection": {"ids": ["1"]}}),
    "logs": ("/berth/v1/Logs", {"id": "1", "follow": True}),
    "armada": ("/v1/job-set/lab/s", {"watch": True}),
}


def test_each_stream_ends_when_watch_is_taken_away(lab):
    streams = {
        name: open_stream(lab, "ana", path, **request) for name, (path, request) in STREAMS.items()
    }
    permit(lab, "user:ana=none")
    for name, stream in streams.items():
        assert "may not watch" in json.loads(stream.readlines()[-1])["error"]["message"], name


def test_nothing_that_comes_after_the_change_is_sent(lab, gate):
    ana = lab.user("ana")
    logs, watch = lab.start("logs", "-f", "1", env=ana), lab.start("watch", "1", env=ana)
    assert logs.stdout.readline() == "first\n"
    assert "submitted" in watch.stdout.readline()
    permit(lab, "user:ana=none")
    gate.open()
    for process, later in ((logs, "secret"), (watch, "succeeded")):
        assert process.wait(PATIENCE) == 1
        assert later not in process.stdout.read()
        assert "may not watch" in process.stderr.read()


def test_an_owner_goes_on_watching_without_any_permission(lab, gate):
    logs = lab.start("logs", "-f", "1", env=lab.user("nobody"))
    assert logs.stdout.readline() == "first\n"
    permit(lab, "user:nobody=none")
    gate.open()
    assert logs.stdout.read() == "secret\n"
    assert logs.wait(PATIENCE) == 0


def test_a_watch_ends_when_its_job_moves_out_of_sight(lab):
    lab.run("cordon", "queue", "lab")
    job = lab.submit("--queue=lab", "--", "true")
    stream = open_stream(lab, "ana", "/berth/v1/Logs", id="1", follow=True)
    watch = open_stream(lab, "ana", "/berth/v1/Watch", selection={"ids": [job]})
    lab.run("cordon", "queue", "default")
    lab.run("update", job, "--queue", "default")
    assert "may not watch" in json.loads(watch.readlines()[-1])["error"]["message"]
    lab.run("cancel", "1")
    assert all("result" in json.loads(line) for line in stream)


def test_a_watch_ends_when_a_reload_takes_its_right_away(cluster):
    config = cluster.folder / "berth.yaml"
    config.write_text("grant: [watch_all_events=user:ana]\n")
    Rest(cluster.serve("--no-agent", "--config", config)).submit(pod("true"))
    native = open_stream(cluster, "ana", "/berth/v1/Watch", selection={"all_users": True})
    armada = open_stream(cluster, "ana", "/v1/job-set/default/s", watch=True)
    config.write_text("grant: [watch_all_events=user:bob]\n")
    cluster.run("reload")
    assert "watch_all_events" in json.loads(native.readlines()[-1])["error"]["message"]
    assert "may not watch" in json.loads(armada.readlines()[-1])["error"]["message"]


def test_a_framework_loses_its_subscription_with_submit_but_keeps_its_task(master, gate):
    cluster = master.serve().cluster
    cluster.run("queue", "create", "lab", "--permit", "user:nobody=submit")
    master.token = cluster.mint("--user", "nobody")
    framework = master.subscribe(role="lab", id=value("f"))
    framework.launch(framework.offer(), task("t", gate.job()))
    framework.follow("t", until="TASK_RUNNING")
    permit(cluster, "user:nobody=none")
    assert framework.ended.wait(PATIENCE)

    permit(cluster, "user:nobody=submit")
    again = master.subscribe(role="lab", id=value("f"))
    gate.open()
    assert again.follow("t")[-1]["state"] == "TASK_FINISHED"
