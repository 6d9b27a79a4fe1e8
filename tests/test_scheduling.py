"""The scheduling policy, through the command line and with real processes.

The C++ tests have the more detailed scenarios.
"""

import re

from harness import until

ONE_CPU = ("--name", "here", "--cpus", "1", "--memory", "1G")


def state(cluster, job):
    return cluster.show(job)["state"]


def test_an_urgent_job_preempts_and_the_victim_runs_again(cluster, gate):
    cluster.serve(*ONE_CPU, "--min-run-time", "1s")
    victim = cluster.submit("--class", "background", *gate.job())
    gate.await_arrivals(1)
    assert cluster.run("run", "--class", "urgent", "--", "echo", "now").stdout == "now\n"
    gate.await_arrivals(2)
    gate.open()
    job = cluster.finish(victim)
    assert [run["end"]["cause"] for run in job["runs"]] == ["preempted", "exited"]
    assert job["state"] == "succeeded"
    assert "preempted for job 2, which is more urgent" in cluster.run("watch", victim).stdout


def test_preempting_one_member_by_hand_ends_a_gang_that_may_not_be_requeued(served, gate):
    gang = served.submit("--gang", 3, "--no-requeue", *gate.job())
    gate.await_arrivals(3)
    assert served.json("preempt", f"{gang}_1", "--reason", "bad switch") == {"preempted": 3}
    assert served.json("wait", gang, code=1)["counts"]["preempted"] == 3
    assert served.show(f"{gang}_2")["reason"].endswith(": bad switch")
    assert len(served.ids("--state", "preempted", "--expand")) == 3


def test_each_job_sees_its_own_gpus(cluster, gate):
    cluster.serve("--cpus", "4", "--gpus", "T4:3")
    show = "echo $CUDA_VISIBLE_DEVICES"
    jobs = [cluster.submit("--gpus", gpus, *gate.job(before=show)) for gpus in ("T4:2", 0.5, 0.5)]
    gate.await_arrivals(3)
    until(lambda: [cluster.run("logs", job).stdout for job in jobs] == ["0,1\n", "2\n", "2\n"])
    assert "3/3" in cluster.run("nodes").stdout
    assert "no label gpu-model=A100" in cluster.error("submit", "--gpus", "A100:1", "--", "true")


def test_labels_taints_and_pools_choose_the_node(served):
    served.agent("spot", "--simulate", 1, "--taint", "spot", "--label", "disks=4")
    served.agent("far", "--simulate", 1, "--pool", "far")

    def node(*flags):
        return served.finish(served.submit(*flags, "--", "true"))["runs"][0]["node"]

    assert node("--tolerate", "spot", "--select", "disks>3") == "simulated/spot-1"
    assert node("--pool", "far") == "simulated/far-1"
    assert "no toleration for the taint spot" in served.error(
        "submit", "--select", "disks", "--", "x"
    )
    assert "no executor serves pool 'near'" in served.error("submit", "--pool", "near", "--", "x")


def test_a_cordon_holds_across_a_restart_and_says_who_and_why(cluster):
    cluster.serve(*ONE_CPU)
    cluster.run("cordon", "executor", "local", "--reason", "new kernel")
    cluster.run("cordon", "node", "here")
    job = cluster.submit("--", "true")
    cluster.kill_server()
    cluster.serve(*ONE_CPU)
    (executor,) = cluster.json("executors")["executors"]
    assert executor["cordon"]["author"] == cluster.show(job)["owner"]
    assert executor["cordon"]["cordon_time_us"] > 0
    assert "new kernel" in cluster.run("executors").stdout
    assert "executor local is still cordoned" in cluster.run("uncordon", "node", "here").stderr
    assert "berth uncordon executor local" in cluster.run("why", job).stdout
    cluster.run("uncordon", "executor", "local")
    assert cluster.finish(job)["state"] == "succeeded"
    assert "did you mean 'here'" in cluster.error("cordon", "node", "hree")
    assert "say executor, node or queue" in cluster.error("cordon", "rack", "r1", code=2)


def test_why_and_report_explain_a_deep_queue(cluster, gate):
    cluster.serve(*ONE_CPU)
    array = cluster.submit("--array", "0-1000000", "--time", "1h", *gate.job())
    gate.await_arrivals(1)
    last = f"{array}_1000000"
    why = cluster.json("why", last)
    assert why["reason"] == "needs 1 CPU, and local/here is full"
    assert (why["place"], why["excluded"]) == (
        1_000_000,
        [{"cause": "too little cpu free", "nodes": 1, "code": "insufficient_resource"}],
    )
    (reason,) = why["reasons"]
    assert (reason["code"], reason["resource"], reason["node"]) == (
        "insufficient_resource",
        "cpu",
        "local/here",
    )
    assert cluster.json("show", last)["reason_code"] == "insufficient_resource"
    assert (why["shares"][0]["share"], why["shares"][0]["fair_share"]) == (1, 1)

    assert cluster.json("reprioritize", last, "--priority", 5) == {"reprioritized": 1}
    lease_time = cluster.show(f"{array}_0")["runs"][0]["lease_time_us"]
    why = cluster.json("why", last)
    assert (why["place"], why["estimated_start_time_us"]) == (1, lease_time + 3600 * 10**6)
    assert cluster.show(last)["spec"]["priority"] == 5

    report = cluster.json("report")
    for part in (report["executors"][0], report["queues"][0]):
        latest, placing = part["rounds"]["latest"], part["rounds"]["latest_placing"]
        assert (latest["placed"], placing["placed"]) == (0, 1)
        assert latest["number"] > placing["number"]
    assert f"the first is {last}: needs 1 CPU" in cluster.run("report", "--queue", "default").stdout


def test_limits_and_floating_resources_come_from_flags_and_the_config(cluster, gate):
    (cluster.folder / "server.yaml").write_text(
        "cpus: 8\nfloating: {seat: 2}\npriority-class: {vip: 5000}"
    )
    cluster.serve("--config", "server.yaml")
    cluster.run("queue", "create", "ml/vision", "--limit", "vip:cpu=25%", "--fair-users")
    limited = cluster.submit("--queue", "ml/vision", "--class", "vip", "-a", "1-3", *gate.job())
    seated = cluster.submit("--resource", "seat=1", "-a", "1-3", *gate.job())
    gate.await_arrivals(4)
    assert "may hold 2 CPUs for class vip" in cluster.json("why", limited)["reason"]
    assert "pool 'default' has 2 of seat" in cluster.json("why", seated)["reason"]
    assert "limit vip:cpu=25%, fair users" in cluster.run("queue").stdout
    cluster.run("queue", "update", "ml/vision", "--limit", "vip:cpu=none")
    gate.await_arrivals(5)


def test_a_rate_limit_wakes_the_scheduler_by_itself(served):
    served.run("queue", "create", "slow", "--rate-limit", "20:1")
    array = served.submit("--queue", "slow", "-a", "1-3", "--", "true")
    served.run("wait", array)
    first, _, last = (job["runs"][0]["lease_time_us"] for job in served.jobs(array, "--expand"))
    assert last - first >= 99_000


def test_a_large_job_gets_a_reservation_and_a_short_one_backfills(served, gate):
    served.submit("-c", 2, "--time", "1h", *gate.job())
    large = served.submit("--gang", 4, "--", "true")
    long = served.submit("--time", "2h", "--", "true")
    served.run("run", "--time", "1m", "--", "true")
    assert state(served, long) == "queued"
    assert served.json("report")["pools"][0]["reservations"][0]["short_id"] == large
    gate.open()
    until(lambda: state(served, large) == state(served, long) == "succeeded")


def test_predictions_give_a_range_of_starts_and_survive_a_restart(cluster, gate):
    cluster.serve(*ONE_CPU)
    cluster.finish(cluster.submit("--name", "fit", "--", "true"))
    cluster.kill_server()
    cluster.serve(*ONE_CPU)
    cluster.submit(*gate.job())
    gate.await_arrivals(1)
    job = cluster.submit("--name", "fit", "--", "true")

    why = cluster.json("why", job)
    assert (why["estimate_basis"], why["predicted_run_time_ms"]) == ("predictions", 1000)
    (listed,) = cluster.json("jobs", "--state", "queued")["jobs"]
    for estimate in (why, listed):
        times = [estimate[f"{each}_start_time_us"] for each in ("earliest", "estimated", "latest")]
        assert times == sorted(times)
        assert times[0] < times[-1]
    assert "if jobs run as predicted" in cluster.run("why", job).stdout
    assert re.search(r" in \w+( to \w+)? +needs 1 CPU", cluster.run("jobs").stdout)


def test_past_use_survives_a_restart_and_decides_who_goes_first(cluster):
    flags = ("--no-agent", "--usage-half-life", "5m")
    cluster.serve(*flags).agent("n", "--simulate", 1, "--cpus", 1)
    ana, ben = cluster.user("ana"), cluster.user("ben")
    cluster.finish(cluster.submit("--", "sleep", "2", env=ana))
    cluster.run("cordon", "queue", "default")
    hers = cluster.submit("--", "sleep", "600", env=ana)
    his = cluster.submit("--", "sleep", "600", env=ben)
    cluster.kill_server()
    cluster.serve(*flags)
    cluster.run("uncordon", "queue", "default")
    until(lambda: state(cluster, his) == "active")
    assert "user ana has 0% of pool default" in cluster.run("why", hers).stdout
    assert cluster.json("why", hers)["shares"][-1]["past_share"] > 0
    assert "its past use is" in cluster.run("report").stdout
    assert "at least 1s" in cluster.error("simulate", "x", "--usage-half-life", "5ms", code=2)


def test_a_run_that_has_just_begun_is_safe_and_why_says_so(cluster, gate):
    cluster.serve(*ONE_CPU, "--min-run-time", "1h")
    victim = cluster.submit("--class", "background", *gate.job())
    gate.await_arrivals(1)
    urgent = cluster.submit("--class", "urgent", "--", "true")
    assert "min_run_time" in [reason["code"] for reason in cluster.json("why", urgent)["reasons"]]
    assert state(cluster, victim) == "active"


def test_a_long_job_without_gpus_leaves_them_their_cpus(cluster, gate):
    cluster.serve("--cpus", "8", "--memory", "8G", "--gpus", "2")
    array = cluster.submit("--array", "1-8", *gate.job())
    gate.await_arrivals(6)
    assert cluster.show(f"{array}_7")["reason_code"] == "kept_for_gpus"
    assert cluster.run("run", "--gpus", "1", "--", "echo", "ran").stdout == "ran\n"


def test_run_shows_the_output_of_each_member_of_a_gang(served):
    output = served.run("run", "--gang", 2, "--", "printenv", "BERTH_ARRAY_INDEX").stdout
    assert sorted(output.splitlines()) == ["rank 0: 0", "rank 1: 1"]
