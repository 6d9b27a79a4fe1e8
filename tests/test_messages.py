"""What berth says is true, complete, and of use to whoever reads it."""

import pytest
from harness import until


def test_advice_is_enough_and_possible_for_its_reader(cluster):
    cluster.serve("--no-agent")
    agent = cluster.agent("n", "--simulate", "1")
    student = cluster.user("nobody")
    cluster.run("cordon", "node", "n-1")
    job = cluster.submit("--", "true", env=student)
    agent.kill()
    until(lambda: cluster.node_states() != {"n-1": "ready"})
    why = cluster.json("why", job, env=student)
    assert "is not connected, and cordoned" in why["reason"]
    assert why["advice"] == ["ask an administrator to bring back simulated/n-1"]
    assert cluster.json("why", job)["advice"] == [
        "start the agent of simulated/n-1, and lift the cordon: berth uncordon node simulated/n-1"
    ]
    cluster.run("cordon", "queue", "default")
    advice = cluster.json("why", job, env=student)["advice"]
    assert [("ask an administrator" in line) for line in advice] == [True, True]


def test_full_nodes_are_called_full(cluster):
    cluster.serve("--no-agent")
    cluster.agent("n", "--simulate", "3", "--cpus", "1")
    array = cluster.submit("--array", "1-4", "--", "sleep", "1000")
    until(lambda: cluster.show(f"{array}_4")["reason"] == "needs 1 CPU, and 3 nodes are full")


def test_our_own_names_are_not_shown(served):
    job = served.submit("--time", "100ms", "--", "sleep", "1000")
    assert served.finish(job)["runs"][0]["end"]["subcategory"] == "active-deadline"
    assert "active-deadline" not in served.run("show", job).stdout
    refusal = served.error("usage", "--by", "day", "--since", "1980", code=2)
    assert "limit of 9999 days; use a later --since, or --by month" in refusal
    served.run("usage", "--since", "1970", env={"TZ": "Asia/Tokyo"})


def test_a_report_names_the_first_of_jobs_that_are_all_held(served, gate):
    first = served.submit(*gate.job())
    gate.await_arrivals()
    held = served.submit("--after", first, "--", "true")
    assert f"the first is {held}: it waits for job {first}" in served.run("report").stdout


def test_why_answers_for_a_whole_array(served, gate):
    array = served.submit("--array", "1-5%3", "--cpus", "2", *gate.job())
    gate.await_arrivals(2)
    why = served.json("why", array)
    assert why["short_id"] == array
    assert why["reason"] == (
        "for 2 members, its array runs at most 3 members at once; "
        "for 1 member, needs 2 CPUs, and local/here is full"
    )
    assert "3 queued, 2 active" in served.run("why", array).stdout

    ended = served.submit("--array", "1-2", "--", "sh", "-c", "[ $BERTH_ARRAY_INDEX = 1 ]")
    gate.open()
    served.finish(ended)
    why = served.json("why", ended)
    assert (why["state"], why["reason"].split(":")[0]) == ("failed", f"{ended}_2")


def test_no_unrelated_flag_is_suggested(cluster):
    assert "did you mean" not in cluster.error("submit", "--cron", "@daily", "x", code=2)


@pytest.mark.parametrize(
    ("kind", "step"),
    [("Job", "spec.template.spec in a file as 'jobs: [{podSpec"), ("Queue", "queue create -f")],
)
def test_a_manifest_gets_a_next_step(cluster, kind, step):
    (cluster.folder / "f").write_text(f"apiVersion: v1\nkind: {kind}\n")
    assert step in cluster.error("submit", "f")


def test_a_flag_of_berths_after_a_script_is_pointed_out(served):
    (served.folder / "job.sh").write_text('#!/bin/sh\necho "$@"\n')
    said = served.run("submit", "job.sh", "--time", "2h", "--seed", "1").stderr
    assert "--time goes to job.sh, not to berth" in said
    assert "--seed" not in said


def test_a_list_says_that_it_leaves_out_others_jobs(served):
    served.submit("--", "true")
    student = served.user("nobody")
    for command in (("jobs", "--all-users"), ("wait", "--user", "root"), ("usage",)):
        assert "others' jobs are left out" in served.run(*command, env=student, code=None).stderr
        assert "left out" not in served.run(*command).stderr
    assert "left out" not in served.run("jobs", env=student).stderr


def test_one_name_cannot_spoil_a_table(served):
    for name in ("x" * 1024, "a\u202eb"):
        served.submit("--name", name, "--", "true")
    table = served.run("jobs").stdout
    assert max(map(len, table.splitlines())) < 160
    assert "a\\u202eb" in table


def test_nodes_are_sorted(cluster):
    cluster.serve("--no-agent")
    cluster.agent("z", "--simulate", "1")
    cluster.agent("n", "--simulate", "10")
    names = [line.split()[0] for line in cluster.run("nodes").stdout.splitlines()[1:]]
    assert names == [f"simulated/n-{n}" for n in range(1, 11)] + ["simulated/z-1"]
