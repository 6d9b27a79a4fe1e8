"""Jobs that are put on hold, jobs with a begin time, and retries with changed flags."""

import pytest

TRUE = ("--", "true")


def test_a_job_on_hold_outlasts_a_restart_and_runs_once_it_is_released(served):
    job = served.submit("--hold", "--array", "1-2", *TRUE)
    served.kill_server()
    served.serve()
    assert "has put it on hold" in served.show(f"{job}_1")["reason"]
    assert f"berth release {job}" in served.run("why", job).stdout
    assert served.json("release", job) == {"released": 2}
    served.run("wait", job)
    assert "no selected job is queued" in served.run("hold", job).stderr


def test_only_an_administrator_lifts_the_hold_of_an_administrator(cluster):
    cluster.serve("--no-agent")
    ana, eve = cluster.user("ana"), cluster.user("eve")
    job = cluster.submit("--begin", "1d", *TRUE, env=ana)
    assert "another user's" in cluster.error("hold", job, env=eve)
    cluster.run("hold", job, "--reason", "fills the disk")
    assert "an administrator's hold" in cluster.run("hold", job, env=ana).stderr
    assert "only an administrator may release" in cluster.error("release", job, env=ana)
    why = cluster.run("why", job, env=ana).stdout
    assert "fills the disk" in why
    assert "another administrator" in why
    assert cluster.json("release", job) == {"released": 1}
    assert "not to begin before" in cluster.show(job)["reason"]


def test_an_owner_cannot_shed_the_hold_of_an_administrator_by_a_retry(cluster):
    cluster.serve("--no-agent")
    ana = cluster.user("ana")
    job, own = (cluster.submit("--hold", *TRUE, env=ana) for _ in range(2))
    cluster.run("hold", job)
    cluster.run("cancel", job, own, env=ana)
    cluster.await_history()
    retry = ("retry", "--state", "cancelled")
    assert "only an administrator may retry" in cluster.error(*retry, job, env=ana)
    assert cluster.json(*retry, own, env=ana)["retried"] == 1
    assert cluster.json(*retry, job)["retried"] == 1


def test_a_begin_time_comes_and_can_be_changed(served):
    served.run("wait", served.submit("--begin", "1s", *TRUE))
    flags = ("--begin", "now+2h", "--key", "nightly", *TRUE)
    job = served.submit(*flags)
    assert served.submit(*flags) == job
    assert f"berth update {job} --begin now" in served.run("why", job).stdout
    served.run("update", job, "--begin", "now")
    served.run("wait", job)


@pytest.mark.parametrize(
    ("time", "code", "cause"),
    [
        ("2020-01-01 9:00", 1, "in the past"),
        ("2036-03-30 2:30 Europe/Berlin", 2, "does not exist, because daylight saving"),
        ("2036-10-26 2:30 Europe/Berlin", 2, "happens twice, because daylight saving"),
        ("9:00 Mars/Olympus", 2, "not a known time zone"),
    ],
)
def test_a_bad_begin_time_is_refused_with_its_cause(served, time, code, cause):
    assert cause in served.error("submit", "--begin", time, *TRUE, code=code)


def test_a_retry_changes_what_its_flags_say_and_keeps_the_rest(served):
    flags = ("--hold", "--memory", "64M", "--time", "1h", "--priority", "3", "--label", "a=1")
    job = served.submit(*flags, "--", "sh", "-c", '[ "$FIXED" = yes ]')
    served.run("release", job)
    served.finish(job)
    assert "it is not a gang" in served.error("retry", job, "--spread")
    served.error("retry", job, "--memory", "8T")

    changes = ("--memory", "128M", "--priority", "0", "--label", "b=2", "--env", "FIXED=yes")
    again = served.run("retry", job, *changes).stdout.strip()
    served.run("wait", again)
    spec = served.show(again)["spec"]
    assert spec["resources"]["memory_bytes"] == 128 << 20
    assert (spec["time_limit_ms"], spec["priority"]) == (3_600_000, 0)
    assert spec["labels"] == {"a": "1", "b": "2"}


def test_the_api_refuses_changes_that_a_retry_cannot_make(served):
    for request in ({"changes": {"key": "k"}}, {"cleared": ["main"]}, {"cleared": ["name.x"]}):
        served.post("Retry", status=400, selection={"job_set": "s"}, **request)
