"""Watches, and the native API as another client sees it."""

import json

import grpc
import pytest
from berth.v1 import api_pb2, types_pb2
from harness import until

pytestmark = pytest.mark.each_store


def spec(**fields):
    return types_pb2.JobSpec(main=[types_pb2.Process(command=["true"])], **fields)


def watch(api, cursor="", **selection):
    request = api_pb2.WatchRequest(
        selection=api_pb2.Selection(**selection), cursor=cursor, until_idle=True
    )
    return [event for response in api.Watch(request) for event in response.events]


def test_a_watch_resumes_after_any_event_across_a_restart(cluster):
    api = cluster.serve("--no-agent").api()
    cluster.agent("sim", "--simulate", "4")
    for _ in range(3):
        for job_set in ("mine", "other"):
            api.Submit(api_pb2.SubmitRequest(jobs=[spec(job_set=job_set)] * 1200))
    events = watch(api, job_set="mine")
    by_job = {}
    for event in events:
        by_job.setdefault(event.id, []).append(api_pb2.EventType.Name(event.type))
    assert len(by_job) == 3600
    life = ["EVENT_TYPE_SUBMITTED", "EVENT_TYPE_LEASED", "EVENT_TYPE_RUN_ENDED"]
    assert all(types == life for types in by_job.values())

    cluster.await_history()
    cluster.kill_server()
    api = cluster.serve("--no-agent").api()
    for position in (0, 777, 5000, len(events) - 1):
        assert watch(api, events[position].cursor, job_set="mine") == events[position + 1 :]


def test_a_watch_gets_past_many_rows_about_other_things(served):
    api = served.api()
    stream = api.Watch(api_pb2.WatchRequest(selection=api_pb2.Selection(job_set="rare")))
    start = next(stream).cursor
    for number in range(600):
        api.CreateQueue(types_pb2.Queue(name=f"q{number}"))
    job = served.submit("--set", "rare", "--", "true")
    assert next(response for response in stream if response.events).events[0].short_id == job
    served.await_history()
    assert watch(api, start, job_set="rare")[0].short_id == job


def test_an_idle_moment_in_the_past_does_not_end_a_watch(served, gate):
    served.run("run", "--set", "s", "--", "true")
    late = served.submit("--set", "s", *gate.job())
    watching = served.start("watch", "--set", "s", "--until-idle", "--json")
    events = map(json.loads, watching.stdout)
    next(event for event in events if (event["short_id"], event["type"]) == (late, "started"))
    served.kill_server()
    served.serve("--name", "here")
    gate.open()
    assert [(event["type"], event["state"]) for event in events] == [("run_ended", "succeeded")]
    assert watching.wait() == 0


def test_wait_also_waits_for_jobs_that_join_the_set(served, gate):
    first = served.submit("--set", "s", "--", "sleep", "600")
    progress = served.api().Wait(api_pb2.WaitRequest(selection=api_pb2.Selection(job_set="s")))
    assert next(progress).counts.active == 1
    served.submit("--set", "s", *gate.job())
    served.run("cancel", first)
    assert not next(response for response in progress if response.counts.cancelled == 1).done
    gate.open()
    assert list(progress)[-1] == api_pb2.WaitResponse(
        counts=api_pb2.JobCounts(succeeded=1, cancelled=1), done=True
    )


def test_a_reader_who_stalls_delays_nobody(served):
    served.submit("--array", "1-10000000", "--cpus", "4", "--", "sleep", "600")
    stalled = served.api().ListJobs(api_pb2.ListJobsRequest())
    assert next(stalled).jobs[0].short_id == "1_1"
    served.run("cancel", "1")
    served.run("run", "--", "true")
    # The stalled listing still shows the jobs as they were when it began.
    assert next(stalled).jobs[0].state == types_pb2.JOB_STATE_QUEUED


BAD_REQUESTS = {
    "no jobs": ("Submit", api_pb2.SubmitRequest(), "INVALID_ARGUMENT", "nothing to submit"),
    "negative": (
        "Submit",
        api_pb2.SubmitRequest(jobs=[spec(), spec(resources={"cpu_millis": -1000})]),
        "INVALID_ARGUMENT",
        "jobs[1]: resources: cpu_millis: -1000 is negative",
    ),
    "too many": (
        "Submit",
        api_pb2.SubmitRequest(jobs=[spec()] * 100_001),
        "INVALID_ARGUMENT",
        "limit of 100000",
    ),
    "too large": (
        "Submit",
        api_pb2.SubmitRequest(env=["A=" + "x" * (65 << 20)]),
        "RESOURCE_EXHAUSTED",
        "larger than max",
    ),
    "cancel all": ("Cancel", api_pb2.CancelRequest(), "INVALID_ARGUMENT", "say which jobs"),
    "no such job": ("GetJob", api_pb2.GetJobRequest(id="7"), "NOT_FOUND", "there is no job 7"),
    "bad cursor": ("Watch", api_pb2.WatchRequest(cursor="1.2"), "INVALID_ARGUMENT", "cursor"),
    "future cursor": (
        "Watch",
        api_pb2.WatchRequest(cursor="999"),
        "OUT_OF_RANGE",
        "beyond the end",
    ),
    "bad state": (
        "Wait",
        api_pb2.WaitRequest(selection={"states": [99]}),
        "INVALID_ARGUMENT",
        "not a state",
    ),
}


def test_a_bad_request_gets_its_cause_and_changes_nothing(served):
    api = served.api()
    before = served.json("status")["log_sequence"]
    for name, (method, request, code, message) in BAD_REQUESTS.items():
        with pytest.raises(grpc.RpcError) as refusal:
            list(getattr(api, method)(request))
        assert refusal.value.code().name == code, name
        assert message in refusal.value.details(), name
    with pytest.raises(grpc.RpcError, match=r"is not a valid berth\.v1\.SubmitRequest"):
        api.channel.unary_unary("/berth.v1.Berth/Submit")(b"\xff\xff", metadata=api.metadata)
    assert served.json("status")["log_sequence"] == before


def test_queued_jobs_come_back_whole_from_a_snapshot(cluster):
    flags = ["--no-agent", "--event-retention", "200ms"]
    api = cluster.serve(*flags).api()
    jobs = [
        spec(name=f"job {i}", priority=i % 3, labels={"k": "v"}, inherit_env=i % 2, key=f"key {i}")
        for i in range(3000)
    ]
    api.Submit(api_pb2.SubmitRequest(jobs=jobs, env=["A=1"]))
    array = cluster.submit("--array", "1-99:7", "--", "true")
    cluster.run("cancel", f"{array}_15")

    def everything():
        return cluster.jobs("--all", "--expand"), cluster.run(
            "show", "--env", "1", "2", array
        ).stdout

    before = everything()
    until(lambda: (status := cluster.json("status"))["snapshot_sequence"] == status["log_sequence"])
    cluster.kill_server()
    api = cluster.serve(*flags).api()
    assert everything() == before
    assert all(job.duplicate for job in api.Submit(api_pb2.SubmitRequest(jobs=jobs)).jobs)
