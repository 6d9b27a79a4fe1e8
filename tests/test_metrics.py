"""The values on /metrics, against clusters whose state is known."""

import pytest
from armada_rest import HOST, Rest, job, preemptible
from harness import until

GIB = 1 << 30
INGESTED = "armada_event_ingester_armada_scheduler_ingester_events_processed"


def test_gauges_and_counters_describe_the_cluster(cluster):
    rest = Rest(
        cluster.serve("--no-agent", "--metrics-interval", "50ms", "--floating", "licence=3")
    )
    size = ("--cpus", "4", "--memory", "8G")
    cluster.agent("n", "--simulate", "2", *size, "--label", "armadaproject.io/node-type=small")
    cluster.agent(
        "g", "--simulate", "1", *size, "--gpus", "2", "--pool", "gpu", "--executor", "far"
    )
    rest("PUT", "/v1/executor_settings/far", {"cordoned": True, "cordonReason": 'say "why"\n'})
    for name, factor in (("a", 1), ("b", 3), ("idle", 1)):
        rest("POST", "/v1/queue", {"name": name, "priorityFactor": factor})
    rest.await_state("FAILED", *rest.submit(job("false"), queue="a"))
    (victim,) = rest.submit(preemptible("sleep", "600"), queue="a")
    rest.await_state("RUNNING", victim)
    rest.change("job/preempt", queue="a", jobIds=[victim])
    rest.await_state("PREEMPTED", victim)
    running = []
    for cpu in "1313":  # One by one, or the small ones would go first and share a node.
        running += rest.submit(job("sleep", "600", cpu=cpu, memory="1Gi"), queue="a")
        rest.await_state("RUNNING", running[-1])
    rest.submit(*[job("true", cpu=cpu) for cpu in ("500m", "1", "2", "4")], queue="b")
    cluster.submit("--queue", "b", "--gpus", "1", "--array", "1-3", "--", "true")
    cluster.await_history()
    value = rest.metrics()

    sizes = [value("armada_queue_size", queueName=name, queue=name) for name in ("a", "b", "idle")]
    assert sizes == [0, 7, 0]
    of_b = {"pool": "default", "priorityClass": "armada-default", "queueName": "b", "queue": "b"}
    assert value.all("armada_queue_resource_queued", **of_b, resourceType="cpu") == [
        (of_b | {"resourceType": "cpu"}, 7.5)
    ]
    spread = [
        value(f"armada_queue_resource_queued_{each}", **of_b, resourceType="cpu")
        for each in ("min", "median", "max", "count")
    ]
    assert spread == [0.5, 1.5, 4, 4]
    assert value("armada_queue_resource_queued", pool="gpu", resourceType="nvidia.com/gpu") == 3
    assert value("armada_job_queued_seconds_bucket", **of_b, le="600") == 4
    assert value("armada_job_queued_seconds_count", pool="gpu") == 3
    assert (
        0
        < value("armada_job_queued_seconds_min", **of_b)
        < value("armada_job_run_time_seconds_max")
    )
    assert value("armada_job_run_time_seconds_count", queue="a") == 4

    spread = [
        value(f"armada_queue_resource_allocated_{each}", queue="a", resourceType="cpu")
        for each in ("min", "median", "max")
    ]
    assert spread == [1, 2, 3]
    small = {"cluster": "simulated", "pool": "default", "nodeType": "small"}
    assert (
        value("armada_queue_resource_allocated", **small, queueName="a", resourceType="memory")
        == 4 * GIB
    )
    assert value("armada_queue_leased_pod_count", **small, phase="Running") == 4
    assert value("armada_cluster_capacity", **small, resourceType="nodes") == 2
    assert value("armada_cluster_available_capacity", **small, resourceType="cpu") == 8
    assert value("armada_cluster_capacity", cluster="far", resourceType="nvidia.com/gpu") == 2
    assert value("armada_cluster_available_capacity", cluster="far", resourceType="cpu") == 0
    assert value("armada_cluster_capacity", cluster="floating", resourceType="licence") == 3
    assert value("armada_cluster_cordoned_status", cluster="far", reason=r"say \"why\"\n") == 1
    assert value("armada_cluster_cordoned_status", cluster="simulated") == 0

    def shares(name):
        return [value(f"armada_scheduler_{name}", pool="default", queue=each) for each in "ab"]

    assert shares("fair_share") == shares("adjusted_fair_share") == pytest.approx([0.75, 0.25])
    assert shares("actual_share") == [1, 0]
    assert shares("demand") == pytest.approx([1, 7.5 / 8])
    assert value("armada_scheduler_schedule_cycle_times_count") > 0
    assert (
        value(
            "armada_scheduler_scheduled_jobs", priority_class="armada-default", type="no-preemption"
        )
        == 5
    )
    assert value("armada_scheduler_preempted_jobs", queue="a", pool="default", type="api") == 1
    assert value("armada_scheduler_failed_jobs", queue="a") == 1
    assert value(INGESTED, queue="b", eventType="jobSet", msgType="SubmitJob") == 7
    assert (
        value(INGESTED, queue="N/A", eventType="controlPlane", msgType="ExecutorSettingsUpsert")
        == 1
    )


@pytest.mark.parametrize("kind", ["cluster", "unprivileged"])
def test_use_is_what_the_agent_measures(request, kind):
    cluster = request.getfixturevalue(kind)
    rest = Rest(cluster.serve(*HOST))
    # dd holds one buffer of 50M, and keeps one CPU busy.
    (job_id,) = rest.submit(
        job("dd", "if=/dev/zero", "of=/dev/null", "bs=50M", cpu="3", memory="1Gi")
    )

    def used():
        page = rest.metrics()
        amounts = {
            labels["resourceType"]: value
            for labels, value in page.all("armada_queue_resource_used", cluster="local")
        }
        return amounts if amounts.get("memory", 0) > 50 << 20 else None

    amounts = until(used)
    assert amounts["memory"] < 100 << 20
    assert 0 < amounts["cpu"] < 1.5
    rest.change("job/cancel")
    cluster.finish(job_id)
    assert rest.metrics().all("armada_queue_resource_used") == []
