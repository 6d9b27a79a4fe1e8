"""Drains and health checks."""

from harness import ROOT, until

EXAMPLES = ROOT / "examples"


def cordon_of(cluster, name):
    (node,) = (each for each in cluster.json("nodes")["nodes"] if each["node"]["name"] == name)
    return node.get("cordon")


def test_a_drain_says_who_is_affected(served, gate):
    for flags in ([], ["--time", "1m"], ["--no-requeue"]):
        served.submit(*flags, *gate.job())
    gate.await_arrivals(3)
    drain = ("drain", "node", "here", "--deadline", "2 hours")
    _, plain, short, final = served.run(*drain, "--dry-run").stdout.splitlines()
    assert plain.endswith("stopped and queued again")
    assert "ends by" in short
    assert final.endswith("stopped for good")
    assert cordon_of(served, "here") is None
    assert [job["short_id"] for job in served.json(*drain)["jobs"]] == ["1", "2", "3"]
    assert "draining" in served.run("nodes").stdout
    assert served.json(*drain[:3])["cordon"]["drain_time_us"] > 0, (
        "a second look keeps the deadline"
    )
    assert "is ambiguous" in served.error(*drain[:-1], "3/4/2099", code=2)


def test_the_example_moves_the_jobs_and_costs_them_no_retry(served, gate):
    job = served.submit("--retries", "0", *gate.job())
    gate.await_arrivals()
    served.agent("spare")
    served.example("maintenance.sh", "here", "now", "touch", "repaired")
    assert (served.folder / "repaired").exists()
    assert cordon_of(served, "here") is None
    gate.open()
    first, second = served.finish(job)["runs"]
    assert first["end"]["message"].endswith("drained local/here: for touch")
    assert (second["node"], second["end"]["exit_code"]) == ("hosts/spare", 0)


def test_a_deadline_outlives_a_restart(served, gate):
    job = served.submit(*gate.job())
    gate.await_arrivals()
    served.run("drain", "node", "here", "--deadline", "1s")
    served.kill_server()
    served.serve("--name", "here")
    until(lambda: served.show(job)["state"] == "queued")


def test_a_node_takes_no_job_while_its_health_check_fails(cluster, gate):
    scratch = cluster.folder / "scratch"
    check = f"sh {EXAMPLES / 'health-check.sh'} {scratch}"
    cluster.serve("--name", "here", "--health-check", check, "--health-interval", "50ms")
    job = cluster.submit(*gate.job())
    assert f"the health check fails: {scratch} is not writable" in cluster.show(job)["reason"]
    scratch.mkdir()
    gate.await_arrivals()
    scratch.rename(cluster.folder / "gone")
    until(lambda: cordon_of(cluster, "here"))
    gate.open()
    assert len(cluster.finish(job)["runs"]) == 1
