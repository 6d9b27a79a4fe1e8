"""Retries, as set by a job's own --retries and by its queue's retry policy."""

import itertools

import pytest
from armada_rest import CATEGORIES, HOST, Rest, job
from harness import ROOT, until

pytestmark = pytest.mark.each_store

POLICY = {
    "name": "p",
    "retryLimit": 2,
    "defaultAction": "Fail",
    "rules": [
        {"action": "Retry", "onCategory": "network", "onSubcategory": "connection"},
        {
            "action": "Retry",
            "onCategory": "oom",
            "mutate": {"resources": {"memory": {"static": "96Mi"}}},
        },
        {
            "action": "Retry",
            "onCategory": "uncategorized",
            "mutate": {"affinity": {"avoidSameNode": True}},
        },
    ],
}
REFUSED = ("sh", "-c", "echo Connection refused >&2; exit 1")


@pytest.fixture
def guarded(rest):
    rest("POST", "/v1/retry-policy", POLICY)
    rest("PUT", "/v1/queue/default", {"priorityFactor": 1, "retryPolicies": ["p"]})
    return rest


def test_a_job_runs_again_until_it_succeeds_or_its_retries_are_used(served):
    assert (
        served.run(
            "run", "--retries", "3", "--", "sh", "-c", "echo $BERTH_RUN; test $BERTH_RUN = 2"
        ).stdout
        == "1\n2\n"
    )
    hopeless = served.finish(served.submit("--retries", "2", "--", "false"))
    assert (hopeless["state"], len(hopeless["runs"])) == ("failed", 3)
    assert hopeless["reason"] == "exited with code 1; no retry is left of 2"


def test_a_policy_retries_by_category(guarded):
    fast = job(*REFUSED, annotations={"armadaproject.io/failFast": "true"})
    ids = guarded.submit(job(*REFUSED), job("false"), fast)
    guarded.await_state("FAILED", *ids)
    failures = [
        [
            fields.get("retryable", False)
            for kind, fields in guarded.events(each)
            if kind == "failed"
        ]
        for each in ids
    ]
    assert failures == [[True, True, False], [False], [False]]
    assert guarded.kinds(ids[0]).count("queued") == 1
    assert [run["runId"] for run in guarded.details(ids[0])["jobRuns"]] == [
        f"{ids[0]}-{n}" for n in (3, 2, 1)
    ]
    assert "(network/connection)" in guarded.cluster.run("show", ids[0]).stdout


@pytest.mark.usefixtures("_root")
def test_a_retry_gets_more_memory(guarded):
    (job_id,) = guarded.submit(
        job("dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1", memory="32Mi")
    )
    guarded.await_state("SUCCEEDED", job_id)
    failed = dict(guarded.events(job_id))["failed"]
    assert (failed["cause"], failed["failureCategory"]) == (2, "oom")
    assert "ask for more memory" in failed["reason"]
    runs = guarded.cluster.show(job_id)["runs"]
    assert [run["reserved_memory_bytes"] >> 20 for run in runs] == [32, 128]


def test_a_retry_avoids_nodes_until_none_is_left(guarded):
    guarded.cluster.agent("there", *HOST[2:-2])
    (job_id,) = guarded.submit(job("sh", "-c", "exit 9"))
    ended = guarded.cluster.finish(job_id)
    assert sorted(run["node"] for run in ended["runs"]) == ["hosts/there", "local/here"]
    assert "could never start" in ended["reason"]


def test_the_server_has_a_default_policy_and_a_cap(cluster):
    flags = ("--error-categories", CATEGORIES, "--default-retry-policy", "p", "--max-retries", "1")
    Rest(cluster.serve(*HOST, *flags))("POST", "/v1/retry-policy", POLICY)
    cluster.kill_server()
    cluster.serve(*HOST, *flags)
    assert len(cluster.finish(cluster.submit("--", *REFUSED))["runs"]) == 2


def test_policies_are_checked_read_back_and_detached(guarded):
    assert guarded("GET", "/v1/retry-policies") == {"retryPolicies": [POLICY]}
    growth = {
        "action": "Retry",
        "onCategory": "c",
        "mutate": {"resources": {"memory": {"factor": 1}}},
    }
    for fields, message in [
        ({"name": "P"}, "name: "),
        ({"defaultAction": 0}, "defaultAction: "),
        ({"rules": [{"action": "Fail"}]}, "rules[0].onCategory: "),
        ({"rules": [growth]}, "must be above 1"),
    ]:
        assert message in guarded.error("POST", "/v1/retry-policy", POLICY | fields)
    guarded.error("PUT", "/v1/retry-policy/other", POLICY, status=404)
    guarded("PUT", "/v1/retry-policy/p", POLICY | {"retryLimit": 9})
    assert guarded("GET", "/v1/retry-policy/p")["retryLimit"] == 9
    assert guarded("DELETE", "/v1/retry-policy/p") == guarded("DELETE", "/v1/retry-policy/p") == {}
    assert "retryPolicies" not in guarded("GET", "/v1/queue/default")


def test_a_bad_file_of_categories_names_its_line(cluster):
    (cluster.folder / "c.yaml").write_text(
        CATEGORIES.read_text().replace("(refused|", "((refused|")
    )
    error = cluster.error("serve", "--error-categories", "c.yaml")
    assert "c.yaml:10: categories[1].rules[0].onTerminationMessage: " in error


def test_the_example_backs_off(served):
    job = served.finish(served.submit(ROOT / "examples" / "flaky.sh"))
    assert job["state"] == "succeeded"
    runs = job["runs"]
    gaps = [b["lease_time_us"] - a["end"]["end_time_us"] for a, b in itertools.pairwise(runs)]
    assert [gap >= least for gap, least in zip(gaps, (100_000, 200_000), strict=True)] == [True] * 2


def test_only_the_named_causes_are_retried(served):
    script = "case $BERTH_RUN in 1) exit 75;; 2) kill -9 $$;; *) exit 1;; esac"
    job = served.finish(served.submit("--retry-on", "75,signal", "--", "sh", "-c", script))
    assert job["reason"] == "exited with code 1; its rules do not retry this"
    assert len(job["runs"]) == 3


def test_a_job_says_when_its_retry_is_due(served):
    job = served.submit("--retry-delay", "1h", "--", "false")
    until(lambda: "retry 1 of 3 in 1h" in served.show(job)["reason"])
    assert served.json("why", job)["estimated_start_time_us"] > 0


@pytest.mark.usefixtures("_root")
def test_more_memory_after_an_out_of_memory_kill(served):
    hog = ("dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1")
    job = served.finish(served.submit("--memory", "40M", "--retry-memory", "2x", "--", *hog))
    assert job["state"] == "succeeded"
    assert [run["reserved_memory_bytes"] >> 20 for run in job["runs"]] == [40, 80, 160]


def test_preemption_has_a_cap_of_its_own(cluster, gate):
    cluster.serve("--max-preemptions", "2")
    job = cluster.submit("--retries", "0", *gate.job())
    for run in (1, 2, 3):
        gate.await_arrivals(run)
        cluster.run("preempt", job)
    assert cluster.finish(job)["reason"].endswith("used its 2 requeues after preemption")
