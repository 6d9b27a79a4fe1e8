def running(cluster):
    return {queue["queue"]["name"]: queue["runs"] for queue in cluster.json("queue")["queues"]}


def test_the_example_of_the_drf_paper(cluster, gate):
    cluster.serve("--no-agent")
    for queue, cpus, memory in (("a", 1, "4G"), ("b", 3, "1G")):
        cluster.run("queue", "create", queue)
        cluster.submit("--queue", queue, "-c", cpus, "--mem", memory, "-a", "1-10", *gate.job())
    cluster.agent("node", "--cpus", "9", "--memory", "18G")
    gate.await_arrivals(5)
    assert running(cluster) == {"a": 3, "b": 2, "default": 0}


def test_weights_divide_a_named_resource(cluster):
    cluster.serve("--no-agent")
    for queue, weight in (("heavy", 3), ("light", 1)):
        cluster.run("queue", "create", queue, "--weight", weight)
        cluster.submit("--queue", queue, "--resource", "seat=1", "-a", "1-20", "--", "sleep", "999")
    cluster.agent("node", "--simulate", "2", "--resource", "seat=4")
    assert running(cluster) == {"heavy": 6, "light": 2, "default": 0}


def test_priority_orders_a_queue(served, gate):
    served.submit("--cpus", "4", *gate.job())
    for priority in (0, -1, 5):
        served.submit(
            "-c", 4, "--priority", priority, "--", "sh", "-c", f"echo {priority} >> order"
        )
    gate.open()
    served.run("wait")
    assert (served.folder / "order").read_text().split() == ["5", "0", "-1"]


def test_settings_are_kept_and_apply_to_new_jobs(served):
    served.run("queue", "create", "q", "--default-cpus", "2", "--max-time", "1h")
    served.run("queue", "update", "q", "--weight", "2.5")
    served.kill_server()
    served.serve("--name", "here", "--cpus", "4")
    assert served.json("queue")["queues"][1]["queue"]["weight"] == 2.5
    spec = served.finish(served.submit("--queue", "q", "--", "true"))["spec"]
    assert (spec["resources"]["cpu_millis"], spec["time_limit_ms"]) == (2000, 3_600_000)
    assert "2h is more than the 1h" in served.error("submit", "--queue", "q", "-t", "2h", "--", "x")


def test_what_cannot_be_done_to_a_queue_is_refused(served, gate):
    served.run("queue", "create", "q")
    job = served.submit("--queue", "q", *gate.job())
    assert "exists" in served.error("queue", "create", "q")
    assert "weight: 0 is not between" in served.error("queue", "update", "q", "--weight", "0")
    assert "cannot be deleted" in served.error("queue", "delete", "default")
    assert "still has 1 job" in served.error("queue", "delete", "q")
    gate.open()
    served.run("wait", job)
    served.run("queue", "delete", "q")
    assert list(running(served)) == ["default"]
    assert served.show(job)["queue"] == "q"
