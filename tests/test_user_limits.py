"""Limits for each user and on the number of jobs, through the command line.

The C++ tests have the more detailed scenarios.
"""


def test_limits_on_jobs_hold_are_explained_and_can_be_lifted(cluster, gate):
    cluster.serve("--cpus", "8")
    cluster.run("queue", "create", "ml", "--limit", "jobs=3", "--user-limit", "jobs=2")
    assert "limit jobs=3, user limit jobs=2" in cluster.run("queue").stdout
    array = cluster.submit("--queue", "ml", "-a", "1-5", *gate.job())
    gate.await_arrivals(2)
    reason = cluster.json("why", array)["reason"]
    assert "may run 2 jobs at once in queue 'ml', with 2 running" in reason

    cluster.run("queue", "update", "ml", "--user-limit", "jobs=none")
    gate.await_arrivals(3)
    assert "queue 'ml' may run 3 jobs at once" in cluster.json("why", array)["reason"]


def test_bad_limits_and_jobs_above_a_limit_are_refused(cluster):
    cluster.serve("--cpus", "8")
    assert "gpu, jobs, memory" in cluster.error("queue", "create", "q", "--user-limit", "job=1")
    assert "it needs a number" in cluster.error("queue", "create", "q", "--limit", "jobs=50%")
    for limit, words in (
        ("gpu=2,jobs=3", "repeat the flag"),
        ("gpu=many", "'many' is not a number of GPUs"),
        ("jobs=1.5", "'1.5' is not a whole number of jobs"),
    ):
        assert words in cluster.error("queue", "create", "q", "--user-limit", limit, code=2)
    cluster.run("queue", "create", "q", "--user-limit", "cpu=25%")
    refusal = cluster.error("submit", "--queue", "q", "--cpus", "3", "--", "true")
    assert "each user may hold 2 CPUs in queue 'q'" in refusal


def test_less_is_advised_only_where_it_would_start_now(cluster, gate):
    cluster.serve("--cpus", "8")
    cluster.run("queue", "create", "ml", "--user-limit", "cpu=2")
    cluster.submit("--queue", "ml", *gate.job())
    gate.await_arrivals(1)
    job = cluster.submit("--queue", "ml", "--cpus", "2", "--", "true")
    assert cluster.json("why", job)["advice"][0].startswith("ask for at most 1 CPU, or ")
    cluster.run("cancel", job)

    cluster.submit("--queue", "ml", *gate.job())
    gate.await_arrivals(2)
    job = cluster.submit("--queue", "ml", "--", "true")
    assert cluster.json("why", job)["advice"][0].startswith("wait for jobs to end, or ")
