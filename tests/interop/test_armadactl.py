"""Armada's armadactl and load tester, whose paths are in ARMADACTL and ARMADA_LOAD_TESTER."""

import json
import re

import pytest
from armada_rest import job, preemptible
from harness import ROOT
from programs import GoClient


@pytest.fixture
def ctl(rest):
    return GoClient("ARMADACTL", rest.cluster)


def submit(ctl, *jobs, queue="default"):
    file = ctl.cluster.folder / "jobs.json"
    file.write_text(json.dumps({"queue": queue, "jobSetId": "s", "jobs": jobs}))
    return re.findall(r"\b[0-9a-z]{26}\b", ctl("submit", file))


def test_jobs(rest, ctl):
    victim, first, second = submit(ctl, *[preemptible("sleep", "600", cpu="4")] * 3)
    rest.await_state("RUNNING", victim)
    assert first in ctl("reprioritize", "job", "default", "s", first, "7")
    assert rest.events(first)[-1][1]["newPriority"] == 7
    ctl("reprioritize", "job-set", "default", "s", "8")
    assert rest.events(second)[-1][1]["newPriority"] == 8
    ctl("cancel", "job", "default", "s", first)
    ctl("preempt", "job", "default", "s", victim, "why")
    rest.await_state("RUNNING", second)
    ctl("cancel", "job-set", "default", "s")
    assert [rest.state(each) for each in (victim, first, second)] == [
        "PREEMPTED",
        "CANCELLED",
        "CANCELLED",
    ]
    assert "could not find queue" in ctl("cancel", "job-set", "nope", "s", succeeds=False)


def test_a_watch_ends_when_its_jobs_have(ctl):
    submit(ctl, job("true"), job("false"), job("true", cpu="64"))
    last = [
        line
        for line in ctl("watch", "default", "s", "--exit-if-inactive").splitlines()
        if "Succeeded:" in line
    ][-1]
    assert re.search(r"Succeeded: +1, Failed: +2", last)


def test_queues(rest, ctl):
    ctl("create", "queue", "q", "--priority-factor", "2", "--labels", "a=b")
    ctl("create", "-f", ROOT / "examples" / "armada-queue.yaml")
    assert "nvidia.com/gpu: 0.25" in ctl("get", "queue", "research")
    ctl("update", "queue", "q", "--priority-factor", "3", "--labels", "a=b")
    assert "priorityFactor: 3" in ctl("get", "queue", "q")
    assert re.findall(r"^[ -] name: (\S+)", ctl("get", "queues"), re.MULTILINE) == [
        "default",
        "q",
        "research",
    ]

    running, victim = submit(ctl, job("sleep", "600"), preemptible("sleep", "600"), queue="q")
    rest.await_state("RUNNING", running, victim)
    ctl("cordon", "queues", "--match-labels", "a=b")
    (waiting,) = submit(ctl, job("true"), queue="q")
    ctl("preempt", "queues", "q", "--priority-classes", "armada-preemptible")
    ctl("cancel", "queues", "q", "--job-states", "running", "--priority-classes", "armada-default")
    assert [rest.state(each) for each in (running, victim, waiting)] == [
        "CANCELLED",
        "PREEMPTED",
        "QUEUED",
    ]
    ctl("uncordon", "queues", "q")
    rest.await_state("SUCCEEDED", waiting)
    ctl("delete", "queue", "q")
    ctl("get", "queue", "q", succeeds=False)


@pytest.mark.parametrize("target", [["executor", "local"], ["node", "here", "--executor", "local"]])
def test_bulk_actions(rest, ctl, target):
    plain, victim = submit(ctl, job("sleep", "600"), preemptible("sleep", "600"))
    rest.await_state("RUNNING", plain, victim)
    ctl("preempt", *target, "--priority-classes", "armada-preemptible")
    ctl("cancel", *target, "--priority-classes", "armada-default")
    assert (rest.state(plain), rest.state(victim)) == ("CANCELLED", "PREEMPTED")


def test_executors_and_reports(rest, ctl):
    ctl("cordon", "executor", "local", "repairs")
    (waiting,) = submit(ctl, job("true"))
    assert "repairs" in ctl("get", "job-report", waiting)
    assert "repairs" in ctl("get", "scheduling-report", "--job-id", waiting)
    ctl("uncordon", "executor", "local")
    rest.await_state("SUCCEEDED", waiting)
    assert "Most recent successful attempt:" in ctl("get", "scheduling-report")
    assert waiting in ctl("get", "scheduling-report", "-vv")
    assert waiting in ctl("get", "scheduling-report", "--queue", "default")
    assert waiting in ctl("get", "queue-report", "default")
    ctl("delete", "executor", "local")
    assert rest.cluster.json("executors", "--history")["events"][-1]["action"] == "delete"


def test_retry_policies(ctl, folder):
    policy = {"apiVersion": "armadaproject.io/v1beta1", "kind": "RetryPolicy", "name": "p"}
    growth = {"resources": {"memory": {"factor": 1.5}}}
    policy |= {
        "defaultAction": "Fail",
        "rules": [{"action": "Retry", "onCategory": "oom", "mutate": growth}],
    }
    for verb, limit in (("create", 2), ("update", 3)):
        (folder / "p.json").write_text(json.dumps(policy | {"retryLimit": limit}))
        ctl(verb, "retry-policy", "-f", "p.json")
        assert f"retryLimit: {limit}" in ctl("get", "retry-policy", "p")
    assert "factor: 1.5" in ctl("get", "retry-policies")
    ctl("delete", "retry-policy", "p")
    ctl("get", "retry-policy", "p", succeeds=False)


def test_the_load_tester_finishes(rest, folder):
    tester = GoClient("ARMADA_LOAD_TESTER", rest.cluster)
    jobs = [{"name": "j", "count": 200, "namespace": "n", "spec": job("true")["podSpec"]}]
    submission = {
        "queuePrefix": "load",
        "jobSetPrefix": "s",
        "count": 3,
        "queuePriorityFactor": 1,
        "jobs": jobs,
    }
    (folder / "load.json").write_text(json.dumps({"submissions": [submission]}))
    tester("loadtest", "load.json", "--watch", "--checkSuccess")
    assert rest.cluster.json("wait")["counts"]["succeeded"] == 600
