"""berth user, berth remove, berth agent --detach, and usage by pool and GPU model."""

import csv
import io
import sqlite3
import tarfile
from contextlib import closing

import pytest
from harness import ROOT, is_alive, terminate, until


def changes(cluster, kind):
    events = cluster.json("executors", "--history")["events"]
    return [(event["action"], event["name"]) for event in events if event["kind"] == kind]


def usage(cluster, *flags):
    """Returns the number of runs for each pool and GPU model."""
    text = cluster.run("usage", "--csv", "--by", "pool,gpu-model", *flags).stdout
    rows = csv.DictReader(io.StringIO(text))
    return {(row["pool"], row["gpu-model"]): int(row["runs"]) for row in rows}


@pytest.fixture
def detached(cluster):
    """Runs `berth agent --detach`, and returns the process id. It stops the agents afterwards."""
    pids = []

    def start(name):
        printed = cluster.run("agent", "--detach", "--simulate", "1", "--name", name).stdout
        pids.append(int(printed.split("Process")[1].split()[0]))
        return pids[-1]

    yield start
    for pid in filter(is_alive, pids):
        terminate(pid)


@pytest.mark.each_store
def test_settings_apply_to_existing_tokens_and_survive_a_restart(cluster):
    cluster.serve("--no-agent", "--grant", "create_queue=group:lab")
    cluster.run("queue", "create", "vision", "--permit", "group:lab=submit")
    ana = cluster.user("ana", "--group", "guests")
    cluster.run("user", "update", "ana", "--queue", "vision")
    assert "may not submit in queue 'vision'" in cluster.error("submit", "--", "true", env=ana)
    cluster.run("user", "update", "ana", "--group", "lab")
    assert cluster.json("login", env=ana)["rights"] == ["create_queue"]

    cluster.kill_server()
    cluster.serve("--no-agent")
    assert cluster.json("login", env=ana)["groups"] == ["lab", "everyone"]
    assert cluster.json("token")["tokens"][0]["groups"] == ["lab"]
    assert cluster.show(cluster.submit("--", "true", env=ana))["queue"] == "vision"
    named = cluster.submit("--queue", "default", "--", "true", env=ana)
    assert cluster.show(named)["queue"] == "default"
    assert changes(cluster, "user") == [("set", "ana")] * 2


def test_settings_are_in_a_backup(cluster, another):
    cluster.serve("--no-agent").run("queue", "create", "vision")
    updated = cluster.run("user", "update", "ana", "--queue", "vision", "--group", "lab,ops")
    assert "ana has no token yet" in updated.stderr
    cluster.run("backup", cluster.folder / "backup")
    copy = another("copy")
    copy.run("restore", cluster.folder / "backup")
    rows = [line.split() for line in copy.serve("--no-agent").run("user").stdout.splitlines()]
    assert ["ana", "vision", "0", "lab,ops"] in rows


def test_users_change_only_their_own_queue(cluster):
    cluster.serve("--no-agent")
    cluster.run("queue", "create", "vision", "--permit", "user:ana=submit")
    ana, bob = cluster.user("ana"), cluster.user("bob")
    cluster.run("user", "update", "ana", "--queue", "vision", env=ana)
    for words, error in [
        (("user", "update", "ana", "--queue", "default"), "only their own default queue"),
        (("user", "update", "bob", "--group", "lab"), "only their own default queue"),
        (("user", "update", "bob", "--queue", "vision"), "may not submit"),
        (("remove", "user", "ana"), "not an administrator"),
    ]:
        assert error in cluster.error(*words, env=bob)
    assert [one["user"]["name"] for one in cluster.json("user", env=bob)["users"]] == ["bob"]
    assert "ana" not in cluster.run("executors", "--history", env=bob).stdout


def test_a_watch_ends_with_the_group_that_it_needs(cluster):
    cluster.serve("--no-agent").run("queue", "create", "lab", "--permit", "group:lab=watch")
    ana = cluster.user("ana", "--group", "lab")
    watch = cluster.start("watch", cluster.submit("--queue", "lab", "--", "true"), env=ana)
    assert "submitted" in watch.stdout.readline()
    cluster.run("user", "update", "ana", "--group", "none")
    assert "may not watch" in watch.communicate(timeout=30)[1]


def test_a_removed_user_leaves_only_history_and_usage(cluster):
    cluster.serve("--no-agent").agent("sim", "--simulate", "1")
    cluster.run("queue", "create", "vision", "--permit", "user:ana=submit")
    ana = cluster.user("ana")
    cluster.run("user", "update", "ana", "--queue", "vision")
    job = cluster.submit("--", "sleep", "9999", env=ana)
    until(lambda: cluster.show(job)["state"] == "active")
    assert "berth cancel --user ana" in cluster.error("remove", "user", "ana")
    cluster.run("cancel", "--user", "ana")
    cluster.finish(job)

    removed = cluster.json("remove", "user", "ana")
    assert removed == {"revoked_tokens": 1, "queues": ["vision"], "removed_schedules": 0}
    assert "revoked" in cluster.error("jobs", env=ana)
    assert "ana" not in cluster.run("user").stdout + cluster.run("queue").stdout
    assert cluster.show(job)["owner"] == "ana"
    assert "ana" in cluster.run("usage", "--by", "user").stdout
    assert changes(cluster, "user")[-1] == ("delete", "ana")
    assert "runs the server" in cluster.error("remove", "user", cluster.json("login")["user"])


def test_a_detached_agent_is_found_and_stopped_and_its_node_removed(cluster, detached):
    cluster.serve("--no-agent")
    first, second = detached("a"), detached("b")
    assert cluster.node_states() == {"a-1": "ready", "b-1": "ready"}
    listed = [line.split()[:2] for line in cluster.run("agent", "list").stdout.splitlines()[1:]]
    assert listed == [["simulated/a", str(first)], ["simulated/b", str(second)]]
    again = ("agent", "--detach", "--simulate", "1", "--name", "a")
    assert "another agent is running" in cluster.error(*again)
    assert "name one of" in cluster.error("agent", "stop")
    assert "its agent is connected" in cluster.error("remove", "node", "a-1")

    cluster.run("agent", "stop", "a")
    until(lambda: not is_alive(first) and cluster.node_states()["a-1"] != "ready")
    cluster.run("remove", "node", "a-1")
    assert cluster.node_states() == {"b-1": "ready"}
    assert changes(cluster, "node") == [("delete", "simulated/a-1")]
    detached("a")
    assert cluster.node_states() == {"a-1": "ready", "b-1": "ready"}


def test_a_cordon_goes_with_its_node_and_the_history_says_why(cluster):
    cluster.serve("--no-agent")
    agent = cluster.agent("a", "--simulate", "1")
    agent.kill()
    until(lambda: cluster.node_states()["a-1"] != "ready")
    cluster.run("cordon", "node", "a-1", "--reason", "bad fan")
    cluster.run("remove", "node", "a-1")
    events = cluster.json("executors", "--history")["events"]
    details = {event["action"]: event["detail"] for event in events if event["kind"] == "node"}
    assert (details["cordon"], details["uncordon"]) == ("bad fan", "the node was removed")


def test_an_agent_that_is_refused_does_not_detach(cluster):
    cluster.serve("--no-agent")
    error = cluster.error("agent", "--detach", "--simulate", "1", env={"BERTH_TOKEN": "wrong"})
    assert "the server refuses this agent" in error
    assert cluster.run("agent", "list").stdout == ""


def test_the_servers_own_agent_is_not_stopped(served):
    assert "berth stop" in served.error("agent", "stop")


@pytest.mark.each_store
def test_usage_by_pool_and_gpu_model_outlasts_the_nodes(cluster):
    cluster.serve("--no-agent")
    big = cluster.agent("big", "--simulate", "1", "--pool", "big", "--gpus", "A100:8")
    cluster.agent("plain", "--simulate", "1", "--gpus", "2")
    for pool, gpus in [("big", ["--gpus=1"]), ("big", []), ("default", ["--gpus=1"])]:
        cluster.finish(cluster.submit("--pool", pool, "--time=1m", *gpus, "--", "true"))
    job = cluster.submit("--pool", "big", "--gpus", "1", "--", "sleep", "9999")
    until(lambda: cluster.show(job)["state"] == "active")
    expected = {("big", "A100"): 2, ("big", ""): 1, ("default", "unknown"): 1}
    assert usage(cluster) == expected

    cluster.run("cancel", job)
    cluster.finish(job)
    big.terminate()
    until(lambda: cluster.run("remove", "node", "big-1", code=None).returncode == 0)
    cluster.await_history()
    assert usage(cluster) == expected
    assert usage(cluster, "--gpu-model", "a100") == {("big", "A100"): 2}
    assert usage(cluster, "--pool", "default") == {("default", "unknown"): 1}
    assert "there is no pool 'nope'" in cluster.error("usage", "--pool", "nope")


def test_usage_of_the_first_format_counts_as_unknown(cluster):
    with tarfile.open(ROOT / "tests/stores/1/state.tar.gz") as archive:
        archive.extractall(cluster.state)
    with closing(sqlite3.connect(cluster.state / "history.db")) as history:
        (runs,) = history.execute("SELECT sum(runs) FROM usage").fetchone()
    cluster.serve("--no-agent")
    assert usage(cluster, "--since", "2020", "--until", "2099") == {("unknown", ""): runs}
