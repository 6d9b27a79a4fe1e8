"""Operators' reservations and maintenance windows."""

import pytest
from harness import ROOT, until

LATER = ("--start", "2h", "--end", "1h")
NOW = ("--start", "now", "--end", "1h")


def listed(cluster, **options):
    return cluster.json("reservations", **options).get("reservations", [])


def test_it_says_beforehand_which_jobs_it_may_stop(served, gate):
    for flags in ([], ["--time", "1m"], ["--no-requeue"]):
        served.submit(*flags, *gate.job())
    gate.await_arrivals(3)
    reserve = ("reserve", "disks", "--all-nodes", *LATER, "--maintenance")
    tried = served.run(*reserve, "--dry-run")
    _, plain, final = tried.stdout.splitlines()
    assert plain.endswith("queued again")
    assert final.endswith("lost for good")
    assert "nodes that join later" in tried.stderr
    assert listed(served) == []

    made = served.json(*reserve)
    assert [job["short_id"] for job in made["jobs"]] == ["1", "3"]
    assert made["reservation"]["end_time_us"] - made["reservation"]["start_time_us"] == 3600e6
    assert "maintenance window 'disks' from" in served.run("nodes").stdout
    (seen,) = listed(served, env=served.user("ana"))
    assert (seen.get("jobs", []), seen["unlisted_jobs"]) == ([], 2)


@pytest.mark.each_store
def test_a_window_empties_its_node_and_outlives_a_restart(served, gate):
    job = served.submit("--retries", "0", *gate.job())
    gate.await_arrivals()
    served.run("reserve", "disks", "--node", "here", *NOW, "--maintenance", "--reason", "new disk")
    until(lambda: served.show(job)["state"] == "queued")
    served.kill_server()
    served.serve("--name", "here")
    until(lambda: "disks" in served.run("why", job).stdout)
    served.run("unreserve", "disks")
    gate.open()
    first, second = served.finish(job)["runs"]
    assert first["end"]["message"].endswith("maintenance window 'disks': new disk")
    assert second["end"]["exit_code"] == 0
    events = served.json("executors", "--history")["events"]
    assert [one["action"] for one in events if one["kind"] == "reservation"] == ["set", "delete"]


def test_only_its_subjects_submit_to_a_reservation(cluster):
    cluster.serve("--no-agent", "--grant", "cordon_nodes=user:ben")
    cluster.agent("n", "--simulate", "1")
    cluster.run("queue", "create", "lab", "--permit", "group:everyone=submit")
    ana, ben = cluster.user("ana", "--group", "students"), cluster.user("ben")
    reserve = ("reserve", "class", "--count", "1", *LATER, "--for", "group:students,queue:lab")
    assert "lacks the right cordon_nodes" in cluster.error(*reserve, env=ana)
    assert "lacks the right preempt_any_jobs" in cluster.error(*reserve, env=ben)
    cluster.run(*reserve)
    assert "lacks the right" in cluster.error("unreserve", "class", env=ana)

    job = ("--reservation", "class", "--", "true")
    assert "it is for group:students, queue:lab" in cluster.error("submit", *job, env=ben)
    cluster.submit("--queue", "lab", *job, env=ben)
    assert "passes the end" in cluster.run("submit", "--time", "2h", *job, env=ana).stderr


def test_a_reservation_is_advised_only_to_those_whom_it_is_for(cluster):
    cluster.serve("--no-agent")
    cluster.agent("n", "--simulate", "1")
    until(lambda: list(cluster.node_states().values()) == ["ready"])
    ana, ben = cluster.user("ana", "--group", "students"), cluster.user("ben")
    cluster.run("reserve", "class", "--count", "1", *NOW, "--for", "group:students")

    def is_advised(job, **options):
        return "--reservation class" in cluster.run("why", job, **options).stdout

    assert is_advised(cluster.submit("--", "true", env=ana), env=ana)
    job = cluster.submit("--", "true", env=ben)
    assert not is_advised(job, env=ben)
    assert not is_advised(job), "the administrator could use it, but the job's owner cannot"


def test_a_script_runs_in_a_reservation_and_a_retry_looks_it_up_again(served):
    served.run("reserve", "class", "--node", "here", *NOW, "--for", "group:everyone")
    (served.folder / "s.sh").write_text("#!/bin/sh\n#SBATCH --reservation=class\nexit 1\n")
    job = served.submit("s.sh")
    assert served.finish(job)["state"] == "failed"
    assert ["Reservation", "class"] in map(str.split, served.run("show", job).stdout.splitlines())
    served.run("unreserve", "class")
    assert "--reservation none" in served.error("retry", job)
    served.run("retry", job, "--reservation", "none")


def test_an_update_is_checked_as_a_submission_is(cluster):
    cluster.serve("--no-agent")
    cluster.agent("n", "--simulate", "1")
    cluster.run("queue", "create", "ml", "--permit", "group:everyone=submit")
    cluster.run("reserve", "mon", "--all-nodes", *LATER, "--for", "queue:ml")
    cluster.run("reserve", "tue", "--all-nodes", "--start", "26h", "--end", "1h", "--maintenance")
    ben = cluster.user("ben")
    job = cluster.submit("--hold", "--", "true", env=ben)

    def refusal(*flags):
        return cluster.error("update", job, *flags, env=ben)

    assert "it is for queue:ml" in refusal("--reservation", "mon")
    cluster.run("update", job, "--queue", "ml", "--reservation", "mon", env=ben)
    assert "it is for queue:ml" in refusal("--queue", "default")
    assert "window 'tue'; the longest that fits is --time 1d" in refusal("--time", "2d")
    assert "passes the end" in cluster.run("update", job, "--time", "23h50m", env=ben).stderr
    assert "the longest that fits" in refusal("--begin", "150m")
    cluster.run("update", job, "--queue", "default", "--reservation", "none", env=ben)


def test_a_replacement_keeps_what_is_left_out_and_its_waiting_jobs(served):
    def reserve(*flags):
        return served.json("reserve", "class", *flags)["reservation"]

    times = ("--start", "2037-03-05 18:00 +09:00", "--end", "22:00")
    first = reserve("--node", "here", *times, "--for", "group:everyone", "--reason", "exam")
    assert first["end_time_us"] - first["start_time_us"] == 4 * 3600e6
    job = served.submit("--reservation", "class", "--", "true")
    second = reserve("--replace", "--end", "5h")
    assert second["end_time_us"] - first["end_time_us"] == 3600e6
    for key in ("id", "nodes", "subjects", "reason", "start_time_us"):
        assert second[key] == first[key]
    assert served.show(job)["state"] == "queued"
    assert "releases 1 waiting job" in served.run("unreserve", "class").stderr
    assert served.finish(job)["state"] == "succeeded"

    started = reserve("--node", "here", *NOW, "--maintenance")
    assert reserve("--replace", "--end", "2h")["start_time_us"] == started["start_time_us"]


def test_a_running_job_tells_of_its_stop_and_is_listed_until_it_has_gone(served):
    script = "trap '' TERM; touch ready; until [ -e done ]; do sleep 0.1; done"
    job = served.submit("--no-requeue", "--grace", "2m", "--", "sh", "-c", script)
    until((served.folder / "ready").exists)
    early = served.run("reserve", "disks", "--node", "here", *LATER, "--maintenance")
    assert "may run until" not in early.stdout + early.stderr
    for command in ("why", "show"):
        said = served.run(command, job).stdout
        assert "the maintenance window 'disks' will stop it at" in said
        assert "it is then lost for good" in said

    late = served.run("reserve", "disks", "--replace", *NOW)
    assert "may run until" in late.stdout
    assert "2m past the start" in late.stderr
    until(lambda: "1 job, 1 stopping now" in served.run("reservations").stdout)
    (served.folder / "done").touch()
    until(lambda: "0 jobs" in served.run("reservations").stdout)


def test_bad_input_names_its_cause(served):
    def refusal(*flags, code=1):
        return served.error("reserve", "other", "--node", "here", *flags, code=code)

    served.run("reserve", "disks", "--node", "here", *LATER, "--maintenance")
    assert "local/here is in the maintenance window 'disks'" in refusal(*LATER, "--maintenance")
    assert "'user:nobody-at-all'" in refusal(*NOW, "--for", "user:nobody-at-all")
    assert "not after the start" in refusal("--start", "9h", "--end", "in 8h", "--maintenance")
    assert "--for or --maintenance" in refusal(*NOW, code=2)
    for start, cause in [
        ("2020-01-01 9:00", "in the past"),
        ("2037-03-29 2:30 Europe/Berlin", "does not exist"),
        ("2037-10-25 2:30 Europe/Berlin", "happens twice"),
    ]:
        assert cause in refusal("--start", start, "--end", "1h", "--maintenance", code=2)
    assert "no job runs" in served.error("submit", "--reservation", "disks", "--", "true")
    assert "did you mean 'disks'" in served.error("unreserve", "disk")


def test_a_simulated_window_is_empty_on_time(cluster):
    def figures(*flags):
        workload = ROOT / "examples" / "maintenance-window.yaml"
        return cluster.json("simulate", workload, "--until", "49h", *flags)["reservations"][0]

    window, without = figures("--ignore-limits"), figures("--ignore-reservations")
    assert (window["nodes"], window.get("runs_at_start", 0)) == (8, 0)
    assert without["runs_at_start"] > 0
    assert window["cpu_seconds_before"] > 0
