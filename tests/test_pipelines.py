"""Dependencies and named steps."""

import pytest
from armada_rest import job as pod
from harness import ROOT, until

EXAMPLES = ROOT / "examples"
NEVER = "its dependency can no longer be met: "


def submit_file(cluster, text):
    (cluster.folder / "p.yaml").write_text(text)
    return cluster.submit("p.yaml").split()


@pytest.mark.parametrize("flags", [(), ("--event-retention", "200ms")], ids=["log", "snapshot"])
def test_the_example_survives_restarts_with_no_step_lost_or_run_twice(cluster, flags):
    # The rate limit ensures that the server has started only some shards, however late it is
    # killed.
    some = ("--rate-limit", "0.001:200")
    cluster.serve("--cpus", "4", *flags, *some)
    _, shard, _, report, alarm = cluster.submit(EXAMPLES / "pipeline.yaml").split()
    for least, limit in ((100, some), (250, ())):
        until(lambda least=least: len(list(cluster.folder.glob("shards/*"))) >= least, pause=0.001)
        cluster.kill_server()
        assert not (cluster.folder / "merged").exists()
        cluster.serve("--cpus", "4", *flags, *limit)
    cluster.run("wait", report)
    journal = (cluster.folder / "journal").read_text()
    assert journal == "prepared\nmerged\n500 shards add up to 41791750\n"
    assert {len(job["runs"]) for job in cluster.jobs(shard)} == {1}
    reason = cluster.finish(alarm)["reason"]
    assert reason == f"{NEVER}it waited for a failure, and job {report} succeeded"


@pytest.mark.parametrize("settled_before", [False, True])
@pytest.mark.parametrize("target", ["1", "1_2", "set:first"])
@pytest.mark.parametrize("code", [0, 1])
def test_each_condition_on_each_target(served, gate, target, code, settled_before):
    end = f"[ $BERTH_ARRAY_INDEX != 2 ] || exit {code}"
    served.submit("--set", "first", "--array", "1-3", *gate.job(after=end))
    if settled_before:
        gate.open()
        served.finish("1")
        served.await_history()
    flags = ("--after", "--after-failure", "--after-any")
    jobs = [served.submit(flag, target, "--", "true") for flag in flags]
    if not settled_before:
        assert all(served.show(job)["reason"].startswith("it waits for ") for job in jobs)
        gate.open()
    ended = [served.finish(job) for job in jobs]
    assert ended.pop(1 - code)["reason"].startswith(NEVER)
    assert [job["state"] for job in ended] == ["succeeded"] * 2


def test_index_to_index(served, gate):
    wait = f"[ $BERTH_ARRAY_INDEX != 3 ] || flock -s {gate.path} true"
    first = served.submit(
        "--array", "1-3", "--", "sh", "-c", f"{wait}; [ $BERTH_ARRAY_INDEX != 2 ]"
    )
    second = served.submit("--array", "1-3", "--after-each", first, "--", "true")
    served.run("wait", f"{second}_1")
    assert served.finish(f"{second}_2")["reason"] == f"{NEVER}job {first}_2 did not succeed"
    assert served.show(f"{second}_3")["reason"] == f"it waits for job {first}_3 to succeed"
    gate.open()
    served.run("wait", f"{second}_3")
    error = served.error("submit", "--array", "2-4", "--after-each", first, "--", "true")
    assert "has no member with the index 4" in error


@pytest.mark.parametrize(
    ("jobs", "error"),
    [
        (
            "{name: a, after: b}, {name: b, after-any: a}",
            "a cycle: 'a' waits for 'b' waits for 'a'",
        ),
        ("{name: a, after: a}", "a cycle: 'a' waits for 'a'"),
        ("{name: a, set: s, after: b}, {name: b, after: 'set:s'}", "there is a cycle"),
        ("{name: merge}, {after: marge}", "did you mean 'merge'?"),
        ("{name: 1}, {after: 1}", "could be an id or the name of a step"),
        ("{after: 99}", "there is no job 99"),
        ("{after: 'set:typo'}", "no job has been submitted to the job set 'typo'"),
        ("{after: ''}", "empty"),
    ],
)
def test_what_could_never_start_is_refused(served, jobs, error):
    (served.folder / "p.yaml").write_text(f"command: 'true'\njobs: [{jobs}]")
    message = served.error("submit", "p.yaml")
    assert error in message
    assert "p.yaml:2" in message
    assert served.jobs() == []


@pytest.mark.parametrize("merge_after", ["check", "set:p"])
def test_a_retry_takes_the_pipeline_up_where_it_broke(served, merge_after):
    steps = f"""
      set: p
      jobs:
      - {{name: shard, array: 1-4, command: '[ -e fixed -o $BERTH_ARRAY_INDEX != 3 ]'}}
      - {{name: check, array: 1-4, after-each: shard, command: 'echo $BERTH_ARRAY_INDEX >> ran'}}
      - {{name: merge, after: '{merge_after}', command: 'sort ran > merged'}}
    """
    *_, merge = submit_file(served, steps)
    served.run("wait", "--set", "p", code=1)
    assert served.show(merge)["state"] == "cancelled"
    assert served.json("retry", merge) == {"jobs": [], "retried": 0, "blocked": 1}
    (served.folder / "fixed").touch()
    again = served.run("retry", "--set", "p").stdout.split()
    served.run("wait", *again)
    assert [served.show(job)["name"] for job in again] == ["shard", "check", "merge"]
    assert (served.folder / "merged").read_text() == "1\n2\n3\n4\n"


def test_a_repeated_step_stands_for_the_job_that_had_its_key(served):
    first = "- {name: a, key: k, command: 'false'}\n"
    (job,) = submit_file(served, first)
    served.finish(job)
    served.await_history()
    same, second = submit_file(served, first + "- {after: a, command: 'true'}")
    assert same == job
    assert served.finish(second)["reason"] == f"{NEVER}job {job} did not succeed"


def test_armadas_clients_use_annotations(rest):
    def annotated(*command, **flags):
        return pod(*command, annotations={f"berth/{k}": v for k, v in flags.items()})

    (shards,) = rest.submit(annotated("sh", "-c", "[ $BERTH_RUN = 2 ]", array="1-3%1", retries="1"))
    (merge,) = rest.submit(annotated("true", after=shards))
    (alarm,) = rest.submit(annotated("true", **{"after-failure": merge}))
    rest.await_state("SUCCEEDED", shards, merge)
    rest.await_state("CANCELLED", alarm)
    assert rest.cluster.show("1")["members"]["succeeded"] == 3
    body = {"queue": "default", "jobSetId": "s", "jobRequestItems": [annotated("true", aftr="1")]}
    assert "did you mean 'after'" in rest("POST", "/v1/job/submit", body, status=400)["message"]


def test_a_pipeline_can_be_retried_again_and_again(served):
    first = served.submit("--set", "p", "--", "test", "-e", "fixed")
    served.submit("--set", "p", "--after", first, "--", "true")
    for _ in range(10):
        served.run("wait", "--set", "p", code=1)
        again = served.run("retry", "--set", "p").stdout.split()
        assert [each["id"] for each in served.show(again[1])["spec"]["dependencies"]] == again[:1]
    served.run("wait", "--set", "p", code=1)
    (served.folder / "fixed").touch()
    served.run("wait", *served.run("retry", "--set", "p").stdout.split())


@pytest.mark.parametrize("target", ["shard", "set:p"])
def test_a_step_waits_for_the_retries_of_many_jobs(cluster, target):
    cluster.serve("--no-agent").agent("sim", "--simulate", "1")
    shards = "- {name: shard, command: ['false']}\n" * 600
    submit_file(cluster, f"set: p\njobs:\n{shards}- {{after: '{target}', command: ['true']}}")
    cluster.run("wait", "--set", "p", code=1)
    *_, merge = again = cluster.run("retry", "--set", "p").stdout.split()
    assert len(again) == 601
    assert cluster.finish(merge)["reason"].startswith(NEVER)


def test_a_handler_of_a_failure_is_retried_too(served):
    broken, needed = served.submit("--", "false"), served.submit("--", "test", "-e", "fixed")
    handler = served.submit("--after-failure", broken, "--after", needed, "--", "true")
    served.run("wait", broken, handler, code=1)
    (served.folder / "fixed").touch()
    _, again = served.run("retry", needed, handler).stdout.split()
    served.run("wait", again)


def test_a_gang_cannot_wait_for_itself_across_requests(rest):
    gang = {"armadaproject.io/gangId": "g", "armadaproject.io/gangCardinality": "2"}
    (first,) = rest.submit(pod("true", annotations=gang))
    (between,) = rest.submit(pod("true", annotations={"berth/after": first}))
    last = pod("true", annotations=gang | {"berth/after": between})
    body = {"queue": "default", "jobSetId": "s", "jobRequestItems": [last]}
    assert "there is a cycle" in rest.error("POST", "/v1/job/submit", body)
