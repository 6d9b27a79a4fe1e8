"""Agents that join, leave and return."""

import os
import signal

import pytest
from harness import Cluster, is_alive, until


@pytest.fixture(params=["host", "simulated"])
def launcher(request, cluster):
    """A cluster with a host or a simulated node, since both launchers must behave alike."""
    cluster.serve("--no-agent")
    cluster.agent("node", "--cpus", "1", *(["--simulate", "1"] * (request.param == "simulated")))
    return cluster


def test_a_launcher_reports_how_each_run_ends(launcher):
    cases = [["--", "true"], ["--", "false"], ["--time", "20ms", "--", "sleep", "60"]]
    ended = [launcher.finish(launcher.submit(*case)) for case in cases]
    assert [(job["state"], job["runs"][0]["end"]["cause"]) for job in ended] == [
        ("succeeded", "exited"),
        ("failed", "exited"),
        ("failed", "timed_out"),
    ]
    assert all(
        job["runs"][0]["start_time_us"] <= job["runs"][0]["end"]["end_time_us"] for job in ended
    )


def test_a_launcher_keeps_a_run_across_a_reconnect_and_stops_it_on_request(launcher):
    job = launcher.submit("--", "sleep", "600")
    until(lambda: launcher.show(job)["runs"][0]["state"] == "running")
    launcher.kill_server()
    launcher.serve("--no-agent")
    following = launcher.start("logs", "-f", job)
    until(lambda: "ready" in launcher.node_states().values())
    launcher.run("cancel", job)
    assert [run["end"]["cause"] for run in launcher.finish(job)["runs"]] == ["stopped"]
    assert following.wait() == 0
    launcher.run("run", "--", "true")


def test_simulated_nodes_are_offered_in_number(cluster):
    cluster.serve("--no-agent")
    cluster.agent("sim", "--simulate", "300", "--cpus", "2")
    status = cluster.json("status")
    assert (status["ready_nodes"], status["capacity"]["cpu_millis"]) == (300, 600_000)
    job = cluster.submit("--array", "1-5000", "--", "true")
    assert cluster.json("wait", job)["counts"]["succeeded"] == 5000
    cluster.await_history()
    assert cluster.ids(job) == [f"{job}_{index + 1}" for index in range(5000)]


def test_an_agent_offers_only_the_cpus_that_it_may_use(cluster):
    cluster.serve("--no-agent")
    cluster.agent("pinned", prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    (node,) = cluster.json("nodes")["nodes"]
    assert node["node"]["executor"] == "hosts"
    assert node["node"]["capacity"]["cpu_millis"] == 1000
    assert node["node"]["capacity"]["named"]["ephemeral-storage"] > 0


def test_a_lost_nodes_job_runs_elsewhere_and_its_stale_run_is_killed(cluster, gate):
    cluster.serve("--no-agent", "--node-grace", "300ms")
    first = cluster.agent("first", "--cpus", "2")
    job = cluster.submit(*gate.job("echo run $BERTH_RUN"))
    fragile = cluster.submit("--no-requeue", *gate.job())
    stale = gate.await_arrivals(2)
    cluster.agent("second")
    first.kill()
    first.wait()

    assert "hosts/first was lost" in cluster.finish(fragile)["reason"]
    assert cluster.node_states() == {"first": "lost", "second": "ready"}
    assert "hosts/first, which is not connected" in cluster.error("logs", job, "--run", "1")
    assert all(map(is_alive, gate.await_arrivals(3)))
    cluster.agent("first")
    until(lambda: not any(map(is_alive, stale)))

    gate.open()
    shown = cluster.finish(job)
    assert shown["state"] == "succeeded"
    assert [run["node"] for run in shown["runs"]] == ["hosts/first", "hosts/second"]
    assert cluster.run("logs", job).stdout == "run 2\n"
    assert cluster.run("logs", job, "--run", "1").stdout == "run 1\n"


def test_an_agent_that_falls_silent_is_noticed(cluster):
    cluster.serve("--no-agent", "--node-grace", "1s")
    frozen = cluster.agent("frozen")
    frozen.send_signal(signal.SIGSTOP)
    until(lambda: cluster.node_states() == {"frozen": "lost"})
    frozen.send_signal(signal.SIGCONT)
    cluster.run("run", "--", "true")


def test_a_disconnected_node_still_counts_as_known(cluster):
    cluster.serve("--cpus", "1")
    cluster.agent("large", "--cpus", "64").kill()
    until(lambda: cluster.node_states()["large"] == "disconnected")
    job = cluster.submit("--cpus", "64", "--", "true")
    assert "hosts/large could hold it but is not connected" in cluster.show(job)["reason"]
    assert "the largest node has 64 CPUs" in cluster.error("submit", "-c", "65", "--", "true")


def test_a_new_name_is_warned_of_the_jobs_of_the_old_one(served, gate):
    served.submit(*gate.job())
    gate.await_arrivals()
    served.kill_server()
    renamed = served.start("serve", "--name", "new", *served.listen_flags)
    assert "jobs of the node local/here still run" in renamed.stderr.readline()


def test_a_second_agent_of_one_name_is_refused(cluster):
    cluster.serve("--no-agent")
    cluster.agent("twin")
    assert "another agent is running" in cluster.error("agent", "--name", "twin")
    remote = ["agent", "--name", "twin", "--state", "other", "--server", cluster.address]
    assert "needs a token" in cluster.error(*remote)
    assert "another agent is connected as hosts/twin" in cluster.error(
        *remote, "--token", cluster.token
    )


def test_an_agent_refuses_another_cluster_and_leaves_its_jobs_alone(cluster, gate):
    cluster.serve("--no-agent")
    agent = cluster.agent("node")
    cluster.submit(*gate.job())
    (pid,) = gate.await_arrivals()
    agent.kill()
    agent.wait()

    (cluster.folder / "other").mkdir()
    other = Cluster(cluster.folder / "other")
    try:
        other.serve("--no-agent")
        flags = ["--name", "node", "--server", other.address]
        assert "needs a token" in cluster.error("agent", *flags)
        assert "belongs to cluster" in cluster.error("agent", *flags, "--token", other.token)
    finally:
        other.close()
    assert is_alive(pid)
