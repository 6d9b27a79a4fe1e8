"""No user can exhaust the server's disk or memory, or abuse priority classes or a node's time."""

import subprocess
from contextlib import contextmanager

import armada_rest
import grpc
import pytest
from berth.v1 import api_pb2
from harness import is_alive, until
from mesos_client import task

ONE_CPU = ("--cpus", "1", "--memory", "1G")
STUBBORN = "trap '' TERM USR1"


@contextmanager
def flood(cluster):
    """Runs a process that fills the disk, and that takes any space which is freed later."""
    script = f"while :; do head -c 1M /dev/zero >> {cluster.filler}; done"
    with subprocess.Popen(["sh", "-c", script], stderr=subprocess.DEVNULL) as writer:
        try:
            cluster.fill_disk(resources={"cpu_millis": 4000})
            yield
        finally:
            writer.kill()


@pytest.fixture
def crowded(mounts, cluster):
    """A server like `served`, on a disk of 128 MiB."""
    mounts.mount_tmpfs(cluster.state, "128m")
    return cluster.serve("--name", "here", "--cpus", "4", "--memory", "4G")


def test_an_administrator_can_cancel_cordon_and_stop_on_a_full_disk(crowded, gate):
    nobody = crowded.user("nobody")
    first, second, *_ = (crowded.submit(*gate.job(), env=nobody) for _ in range(4))
    pids = gate.await_arrivals(4)
    # Cancelling these takes far more than the smallest disk reserve, so the reserve has to grow
    # with the number of jobs.
    many = [{"name": f"{at:0900}", "main": [{"command": ["true"]}]} for at in range(6000)]
    crowded.api(nobody["BERTH_TOKEN"]).Submit(api_pb2.SubmitRequest(jobs=many))

    with flood(crowded):
        assert "log.db is full" in crowded.error("submit", "--", "true", env=nobody)
        assert "log.db is full" in crowded.error("cancel", first, env=nobody)
        assert "log.db is full" in crowded.error("queue", "create", "q")
        crowded.run("cordon", "node", "here")
        crowded.run("cancel", first)
        assert crowded.finish(first)["runs"][0]["end"]["cause"] == "stopped"
        crowded.run("cancel", "--force", second)
        assert "0 jobs still running" in crowded.run("stop", "--cancel-jobs").stderr
        assert not any(map(is_alive, pids))

    crowded.filler.unlink()
    crowded.serve("--name", "here")
    assert crowded.ids("--all-users", "--state", "queued,active") == []
    assert "cordoned" in crowded.run("nodes").stdout


def test_a_drain_empties_its_node_on_a_full_disk(crowded, gate):
    job = crowded.submit(*gate.job(), env=crowded.user("nobody"))
    (pid,) = gate.await_arrivals()
    with flood(crowded):
        crowded.run("drain", "node", "here", "--deadline", "now", "--wait")
        assert not is_alive(pid)
        assert crowded.show(job)["state"] == "queued"
        assert "is full" in crowded.json("status")["writes_refused"]


@pytest.mark.usefixtures("_root")
def test_grace_has_a_ceiling(served):
    nobody = served.user("nobody")
    refusal = served.error("submit", "--grace", "30d", "--", "true", env=nobody)
    assert "30d is above the limit of 10m" in refusal
    assert "serve --max-grace" in refusal
    served.run("run", "--grace", "10m", "--", "true", env=nobody)


@pytest.mark.usefixtures("_root")
@pytest.mark.parametrize("end", ["cancel", "drain", "time limit"])
def test_the_ceiling_holds_for_a_signals_lead_and_for_jobs_from_before_it(cluster, gate, end):
    cluster.serve("--no-agent", "--max-grace", "30d")
    flags = ["--grace", "30d", "--signal", "USR1@20d"]
    flags += ["--time", "2s"] if end == "time limit" else []
    job = cluster.submit(*flags, *gate.job(STUBBORN), env=cluster.user("nobody"))
    cluster.run("stop")
    cluster.serve("--name", "here", "--max-grace", "200ms")
    (pid,) = gate.await_arrivals()
    if end == "cancel":
        cluster.run("cancel", job)
    if end == "drain":
        cluster.run("drain", "node", "here", "--deadline", "now")
    until(lambda: not is_alive(pid))


def test_a_grace_that_the_submitter_cannot_choose_again_is_shortened(cluster):
    def grace_of(job):
        return int(cluster.show(job)["spec"]["grace_ms"])

    failed = cluster.serve().submit("--grace", "10m", "--", "false")
    cluster.finish(failed)
    cluster.run("stop")
    rest = armada_rest.Rest(cluster.serve(*armada_rest.HOST, "--max-grace", "5s"))
    assert grace_of(cluster.json("retry", failed)["jobs"][0]["id"]) == 5000
    assert grace_of(cluster.submit("--", "true")) == 5000
    (pod,) = rest.submit(armada_rest.job("true", pod={"terminationGracePeriodSeconds": 300}))
    assert grace_of(pod) == 5000


def test_a_mesos_task_with_a_long_grace_still_runs(master):
    framework = master.serve().subscribe()
    patient = task(
        "t", ["--", "true"], kill_policy={"grace_period": {"nanoseconds": 86400 * 10**9}}
    )
    framework.launch(framework.offer(), patient)
    assert framework.follow("t")[-1]["state"] == "TASK_FINISHED"
    assert int(master.cluster.show("1")["spec"]["grace_ms"]) == 600_000


@pytest.mark.parametrize("before", [None, "cancel", "preempt"])
@pytest.mark.usefixtures("_root")
def test_a_forced_cancel_kills_at_once(served, gate, before):
    flags = ("--grace", "10m", "--signal", "USR1@10m")
    job = served.submit(*flags, *gate.job(STUBBORN), env=served.user("nobody"))
    (pid,) = gate.await_arrivals()
    if before:
        served.run(before, job)
    assert "another user's" in served.error("cancel", "--force", job, env=served.user("daemon"))
    assert is_alive(pid)
    assert served.json("cancel", "--force", "--user", "nobody") == {"cancelled": 1}
    assert served.finish(job)["state"] == "cancelled"
    assert not is_alive(pid)


def test_a_forced_cancel_reaches_an_agent_that_was_away(cluster, gate):
    agent = cluster.serve("--no-agent").agent("node")
    job = cluster.submit("--grace", "10m", *gate.job(STUBBORN))
    (pid,) = gate.await_arrivals()
    agent.kill()
    agent.wait()
    cluster.run("cancel", "--force", job)
    cluster.kill_server()
    cluster.serve("--no-agent").agent("node")
    until(lambda: not is_alive(pid))


@pytest.mark.usefixtures("_root")
def test_a_drain_counts_the_runs_that_are_leaving(served, gate):
    nobody = served.user("nobody")
    left, _ = (served.submit("--grace", "10m", *gate.job(STUBBORN), env=nobody) for _ in "ab")
    gate.await_arrivals(2)
    served.run("cancel", left)
    drained = served.run("drain", "node", "here")
    assert "with 2 jobs" in drained.stderr
    assert "has been told to stop" in drained.stdout


@pytest.mark.usefixtures("_root")
def test_a_job_that_waits_for_its_victim_takes_a_node_that_empties(cluster, gate):
    cluster.serve("--no-agent", "--min-run-time", 0, "--grant", "use_any_class=user:daemon")
    cluster.agent("one", *ONE_CPU)
    nobody = cluster.user("nobody")
    flags = ("--preemptible", "--signal", "USR1@2h")
    victim = cluster.submit(*flags, *gate.job(STUBBORN), env=nobody)
    (pid,) = gate.await_arrivals()
    cluster.agent("two", *ONE_CPU)
    other = cluster.submit("--", "sleep", "600", env=nobody)
    urgent = cluster.submit("--class", "urgent", "--", "true", env=cluster.user("daemon"))
    assert "room is being freed" in cluster.show(urgent)["reason"]
    cluster.run("cancel", other)
    assert cluster.finish(urgent)["runs"][0]["node"] == "hosts/two"
    assert is_alive(pid)
    assert cluster.show(victim)["state"] == "active"


def test_a_class_above_the_default_needs_a_right(cluster):
    config = cluster.folder / "server.yaml"
    config.write_text("grant: use_any_class=group:oncall\n")
    cluster.serve("--no-agent", "--config", config, "--priority-class", "soon=1001")
    ana, ben = cluster.user("ana"), cluster.user("ben", "--group", "oncall")
    for name in ("urgent", "soon"):
        refusal = cluster.error("submit", "--class", name, "--", "true", env=ana)
        assert f"may not use the class '{name}'" in refusal
        assert "--grant use_any_class=user:ana" in refusal
    script = cluster.folder / "job.sh"
    script.write_text("#!/bin/sh\n#BERTH --class urgent\ntrue\n")
    assert "may not use the class" in cluster.error("submit", script, env=ana)
    pod = armada_rest.job("true", pod={"priorityClassName": "urgent"})
    body = {"queue": "default", "jobSetId": "s", "jobRequestItems": [pod]}
    as_ana = {"Authorization": f"Bearer {ana['BERTH_TOKEN']}"}
    assert armada_rest.Rest(cluster).open("POST", "/v1/job/submit", body, as_ana).status == 403
    assert cluster.ids("--all-users", "--all") == []
    for name in ("background", "default", "armada-resilient"):
        cluster.submit("--class", name, "--", "true", env=ana)

    job = cluster.submit("--class", "urgent", "--", "true", env=ben)
    cluster.run("cancel", job)
    config.write_text("grant: use_any_class=user:ana\n")
    cluster.run("reload")
    assert "may not use the class" in cluster.error("retry", "--state", "cancelled", job, env=ben)
    cluster.submit("--class", "urgent", "--", "true", env=ana)


def test_one_users_jobs_shut_nobody_else_out(cluster):
    cluster.serve("--no-agent", "--max-jobs", "12")
    ana = cluster.user("ana")
    keyed = cluster.submit("--key", "k", "--", "true", env=ana)
    assert "for one user" in cluster.error("submit", "--array", "1,3,8,20,21", "--", "x", env=ana)
    array = cluster.submit("--array", "1-100000", "--", "true", env=ana)
    cluster.submit("--", "true", env=ana)
    for _ in range(2):
        refusal = cluster.error("submit", "--", "true", env=ana)
        assert "3 jobs for ana, and 1 more would pass the limit of 3 for one user" in refusal
        assert "serve --max-user-jobs" in refusal
        cluster.kill_server()
        cluster.serve("--no-agent", "--max-jobs", "12")
    assert cluster.submit("--key", "k", "--", "true", env=ana) == keyed
    cluster.submit("--", "true", env=cluster.user("ben"))
    cluster.run("cancel", array, env=ana)
    cluster.submit("--", "true", env=ana)


def test_users_who_fill_the_server_together_do_not_shut_the_administrator_out(cluster):
    cluster.serve("--no-agent", "--max-jobs", "2")
    for name in ("ana", "ben"):
        cluster.submit("--", "true", env=cluster.user(name))
    assert "serve --max-jobs" in cluster.error("submit", "--", "true", env=cluster.user("cat"))
    cluster.submit("--", "true")


@pytest.mark.parametrize("part", ["argument", "variable", "environment"])
def test_one_users_bytes_are_bounded_wherever_they_are(cluster, part):
    def request(text):
        main = {"command": ["echo", text if part == "argument" else ""]}
        main["env"] = [f"X={text}"] if part == "variable" else []
        env = [f"X={text}"] if part == "environment" else []
        return api_pb2.SubmitRequest(jobs=[{"main": [main], "inherit_env": True}], env=env)

    cluster.serve("--no-agent", "--max-user-bytes", "1M")
    ana = cluster.user("ana")
    api = cluster.api(ana["BERTH_TOKEN"])
    for digit in range(10):
        api.Submit(request(str(digit) * 100_000))
    large = request("x" * 100_000)
    with pytest.raises(grpc.RpcError, match="serve --max-user-bytes") as refusal:
        api.Submit(large)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    cluster.api(cluster.mint("--user", "ben")).Submit(large)
    cluster.run("cancel", "1", env=ana)
    api.Submit(large)


def test_a_script_that_a_users_jobs_share_counts_once(cluster):
    cluster.serve("--no-agent", "--max-user-bytes", "1M")
    ana, script = cluster.user("ana"), cluster.folder / "large.sh"
    script.write_text("#!/bin/sh\n" + "# padding\n" * 40_000)
    for argument in range(4):
        cluster.submit(script, argument, env=ana)
    script.write_text("#!/bin/sh\n" + "# another\n" * 40_000)
    cluster.submit(script, env=ana)
    script.write_text("#!/bin/sh\n" + "# a third\n" * 40_000)
    assert "serve --max-user-bytes" in cluster.error("submit", script, env=ana)
    assert "serve --max-user-bytes" in cluster.error("update", "1", "--time", "1h", env=ana)
