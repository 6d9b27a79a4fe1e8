"""Queues, executors, bulk actions and reports through Armada's API."""

import json
import re

from armada_rest import HOST, Rest, job
from harness import ROOT, until

FRACTIONS = {"maximumResourceFraction": {"cpu": 0.5, "nvidia.com/gpu": 0.25}}


def test_a_queue_reads_back_as_it_was_written(rest):
    limits = {"armada-default": FRACTIONS | {"maximumResourceFractionByPool": {"p": FRACTIONS}}}
    queue = {"name": "q", "priorityFactor": 49, "cordoned": True, "labels": {"a": "b"}}
    queue["resourceLimitsByPriorityClassName"] = limits
    assert rest("POST", "/v1/queue", queue | {"groupOwners": ["g"]}) == {}
    created = rest("GET", "/v1/queue/q")
    (owners,) = created.pop("permissions")
    assert created == queue
    assert [each["kind"] for each in owners["subjects"]] == ["User", "Group"]
    assert len(owners["verbs"]) == 5

    rest.cluster.run("queue", "update", "q", "--max-cpus", "2")
    rest("PUT", "/v1/queue/q", {"priorityFactor": 1.1})
    assert rest("GET", "/v1/queue/q") == {"name": "q", "priorityFactor": 1.1}
    assert (
        "allows a job"
        in rest.change("job/submit", queue="q", status=400, jobRequestItems=[job("x", cpu="3")])[
            "message"
        ]
    )
    lines = [json.loads(line) for line in rest.open("GET", "/v1/batched/queues?num=1")]
    open_to_all = {"subjects": [{"kind": "Group", "name": "everyone"}], "verbs": ["submit"]}
    first = {"queue": {"name": "default", "priorityFactor": 1, "permissions": [open_to_all]}}
    assert lines == [{"result": {"Event": first}}, {"result": {"Event": {"end": {}}}}]


def test_bad_queues_are_refused_one_by_one(rest):
    subjects = [{"subjects": [{"kind": "Robot"}]}]
    bad = {
        "priorityFactor": {"priorityFactor": 0.5},
        "permissions[0].subjects[0].kind": {"permissions": subjects},
        "labels": {"labels": {"a": ""}},
        "no retry policy": {"retryPolicies": ["nope"]},
    }
    queues = [{"name": "q", "priorityFactor": 1} | fields for fields in bad.values()]
    for message, queue in zip(bad, queues, strict=True):
        assert message in rest.error("POST", "/v1/queue", queue)
    good = {"name": "good", "priorityFactor": 1}
    failed = rest("POST", "/v1/batched/create_queues", {"queues": [*queues, good]})["failedQueues"]
    assert [each["queue"] for each in failed] == queues
    assert rest("GET", "/v1/queue/good")["name"] == "good"
    rest.error("GET", "/v1/queue/q", status=404)


def test_a_deleted_queue_takes_no_jobs_and_goes_with_its_last(rest, gate):
    rest("POST", "/v1/queue", {"name": "q", "priorityFactor": 1})
    (running,) = rest.submit(job(*gate.job()), queue="q")
    assert rest("DELETE", "/v1/queue/q") == rest("DELETE", "/v1/queue/never") == {}
    rest.error("GET", "/v1/queue/q", status=404)
    rest.change("job/submit", queue="q", status=403)
    rest.cluster.kill_server()
    rest.cluster.serve(*HOST)
    gate.open()
    rest.await_state("SUCCEEDED", running)
    until(lambda: len(rest.cluster.json("queue")["queues"]) == 1)


def test_queue_files_are_read_by_the_command_line(rest, folder):
    example = ROOT / "examples" / "armada-queue.yaml"
    rest.cluster.run("queue", "create", "-f", example)
    queue = rest("GET", "/v1/queue/research")
    assert queue["resourceLimitsByPriorityClassName"] == {"armada-default": FRACTIONS}
    assert (queue["priorityFactor"], queue["labels"]) == (2, {"team": "vision"})
    (folder / "q.yaml").write_text(example.read_text().replace("Factor: 2", "Factor: 0"))
    assert "q.yaml:5: priorityFactor: 0 is not" in rest.cluster.error(
        "queue", "create", "-f", "q.yaml"
    )


def history(cluster):
    events = cluster.json("executors", "--history")["events"]
    return [(each["action"], each["kind"], each["name"]) for each in events if each["author"]]


def test_executor_settings_cordon_and_are_kept_in_history(rest):
    cluster = rest.cluster
    assert rest("PUT", "/v1/executor_settings/local", {"cordoned": True}, status=500)["code"] == 2
    for name in ("local", "future"):
        rest("PUT", f"/v1/executor_settings/{name}", {"cordoned": True, "cordonReason": "repairs"})
    (waiting,) = rest.submit(job("true"))
    assert "repairs" in cluster.show(waiting)["reason"]
    assert len(re.findall(r"by \S+ on \d{4}-.*: repairs", cluster.run("executors").stdout)) == 2
    rest("PUT", "/v1/executor_settings/local", {})
    rest.await_state("SUCCEEDED", waiting)
    rest("DELETE", "/v1/executor_settings/future")
    rest("POST", "/v1/binoculars/cordon", {"nodeName": "here"})
    expected = [
        (action, "executor", name)
        for action in ("cordon", "uncordon")
        for name in ("local", "future")
    ]
    expected.append(("cordon", "node", "local/here"))
    assert history(cluster) == expected
    cluster.await_history()
    cluster.kill_server()
    assert history(cluster.serve("--no-agent")) == expected
    assert len(cluster.json("executors", "--history", "--last", "2")["events"]) == 2


def test_a_deleted_executor_returns_with_its_agent(cluster):
    rest = Rest(cluster.serve("--no-agent"))
    cluster.agent("sim", "--simulate", "2").kill()
    until(lambda: "ready" not in cluster.node_states().values())
    rest("DELETE", "/v1/executors/simulated")
    assert cluster.node_states() == {}
    cluster.kill_server()
    cluster.serve("--no-agent").agent("sim", "--simulate", "2")
    rest.await_state("SUCCEEDED", *rest.submit(job("true")))
    assert history(cluster) == [("delete", "executor", "simulated")]


def test_bulk_actions_take_only_what_their_filters_name(cluster):
    rest = Rest(cluster.serve("--no-agent"))
    for name in "ab":
        cluster.agent(name, "--simulate", "1", "--executor", name, "--label", f"at={name}")

    def start(executor, priority_class):
        pod = {"nodeSelector": {"at": executor}, "priorityClassName": priority_class}
        return rest.submit(job("sleep", "600", pod=pod))[0]

    ids = [start(name, f"armada-{kind}") for name in "ab" for kind in ("default", "preemptible")]
    rest.await_state("RUNNING", *ids)
    everyone = {"queues": ["default"]}
    rest("POST", "/v1/executor/cancel/a", {})
    rest("POST", "/v1/executor/cancel/a", everyone | {"pools": ["other"]})
    rest("POST", "/v1/node/cancel/b-1", everyone | {"executor": "a"})
    rest("POST", "/v1/executor/preempt/a", everyone)
    rest(
        "POST",
        "/v1/node/cancel/b-1",
        everyone | {"executor": "b", "priorityClasses": ["armada-default"]},
    )
    assert [rest.state(each) for each in ids] == ["RUNNING", "PREEMPTED", "CANCELLED", "RUNNING"]
    assert rest.kinds(ids[1]).endswith("running preempted failed")
    assert rest.events(ids[1])[-2][1]["reason"] == "Preempted - preemption requested via API"
    assert rest.kinds(ids[2]).endswith("running cancelled")
    assert history(cluster)[-2:] == [("preempt", "executor", "a"), ("cancel", "node", "b/b-1")]
    assert "executor" in rest.error("POST", "/v1/node/preempt/b-1", everyone, status=500)


def report(rest, path):
    """Returns the report's text without the padding that aligns its values."""
    return re.sub(r": +", ": ", rest("GET", path)["report"])


def test_reports_are_laid_out_by_executor(rest, gate):
    rest.cluster.agent(
        "idle", "--simulate", "2", "--executor", "far", "--pool", "far", "--taint", "t"
    )
    (running,) = rest.submit(job(*gate.job(), cpu="3"))
    rest.await_state("RUNNING", running)
    waiting, _ = rest.submit(*[job("true", cpu="2")] * 2)

    far, local = report(rest, "/v1/scheduling-report").split("local:\n")
    assert far.startswith("far:\n")
    assert "  Most recent successful attempt: none\n" in far
    latest, successful = local.split("  Most recent successful attempt:\n")
    assert latest.startswith("  Most recent attempt:\n    Started: 20")
    assert "Jobs scheduled: 0\n" in latest
    assert "Total resources scheduled (by priority): {1000: {cpu: 3, memory: 64Mi, " in successful
    assert "Scheduled queues: [default]\n" in successful
    assert "      default:\n        Scheduled resources: {cpu: 3" in report(
        rest, "/v1/scheduling-report?verbosity=1"
    )
    assert f"Scheduled jobs: [{running}]" in report(rest, "/v1/scheduling-report?verbosity=2")

    of_queue = report(rest, "/v1/queue/%20default/scheduler-report").split("local:\n")[1]
    assert "Total allocated resources after scheduling: {cpu: 3, " in of_queue
    assert "Number of jobs that could not be scheduled: 2\n" in of_queue
    assert re.search(rf"Unschedulable jobs:\n +2: .*CPU.* \(e.g., {waiting}\)", of_queue)
    assert (
        report(rest, "/v1/scheduling-report?mostRecentForQueue.queueName=nope").count(": none") == 4
    )

    far, local = report(rest, f"/v1/job/{waiting}%20/scheduler-report").split("local:\n")
    assert re.search(r"Excluded nodes:\n    2: .*taint", far)
    assert "Number of nodes in cluster: 1\n" in local
    assert report(rest, f"/v1/scheduling-report?mostRecentForJob.jobId={running}").startswith(
        "far: no recent attempt\nlocal:\n"
    )
    assert rest.error("GET", "/v1/job/12/scheduler-report") == "12 is not a valid jobId"


def test_only_so_many_ended_jobs_keep_their_report(cluster):
    rest = Rest(cluster.serve(*HOST, "--reported-jobs", "2"))
    ids = rest.submit(*[job("true", cpu="4")] * 3)
    rest.await_state("SUCCEEDED", *ids)
    until(
        lambda: report(rest, f"/v1/job/{ids[0]}/scheduler-report") == "local: no recent attempt\n"
    )
    assert "  Node: here\n" in report(rest, f"/v1/job/{ids[1]}/scheduler-report")
