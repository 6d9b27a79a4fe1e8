"""What counts as a failure. A job that was never needed, or whose retry succeeded, does not."""

import sqlite3
from contextlib import closing

import pytest
from berth.v1 import api_pb2

pytestmark = pytest.mark.usefixtures("_root")
NEVER = "its dependency can no longer be met: "


@pytest.fixture
def shared(served):
    """A server whose commands run with the token of the user "nobody"."""
    served.administrator = {"BERTH_TOKEN": served.token}
    served.env |= served.user("nobody")
    return served


def restart(cluster):
    """Restarts the server, so that settled jobs are in history only, and not in memory."""
    cluster.await_history()
    cluster.kill_server()
    del cluster.env["BERTH_TOKEN"]
    cluster.env |= cluster.serve("--name", "here", "--cpus", "4").user("nobody")


@pytest.mark.parametrize("settled_before", [False, True])
@pytest.mark.parametrize("target", ["2", "2_2", "set:handlers"])
def test_a_job_that_was_never_needed_has_not_failed(shared, gate, target, settled_before):
    shared.submit(*gate.job())
    shared.submit("--set", "handlers", "--array", "1-3", "--after-failure", "1", "--", "true")
    if settled_before:
        gate.open()
        shared.run("wait", "2")
        restart(shared)
    flags = ("--after-failure", "--after", "--after-any")
    on_failure, on_success, on_any = (shared.submit(flag, target, "--", "true") for flag in flags)
    last = shared.submit("--after-failure", on_success, "--", "true")
    gate.open()
    shared.run("wait", "--user", "nobody")

    ran = {job for job in (on_failure, on_success, on_any, last) if shared.show(job)["runs"]}
    if target.startswith("set:"):
        assert ran == {on_success, on_any}
    else:
        assert ran == {on_any}
        assert shared.show(on_success)["reason"] == f"{NEVER}job {target}" + (
            "_1 was not needed" if target == "2" else " was not needed"
        )
        assert shared.show(on_failure)["reason"].endswith(f"job {target} was not needed")
    assert shared.json("retry", "--user", "nobody") == {"jobs": [], "retried": 0, "blocked": 0}


@pytest.mark.parametrize(
    ("codes", "ran", "summary"),
    [
        ((0, 0), "a", "1 succeeded, 3 not needed"),
        ((1, 0), "abd", "2 succeeded, 1 failed, 1 not needed"),
        ((1, 1), "abc", "1 succeeded, 2 failed, 1 cancelled"),
    ],
)
def test_a_chain_of_handlers(shared, codes, ran, summary):
    (shared.folder / "p.yaml").write_text(f"""
      set: p
      jobs:
      - {{name: a, command: 'exit {codes[0]}'}}
      - {{name: b, after-failure: a, array: 1-1, command: 'exit {codes[1]}'}}
      - {{name: c, after-failure: b, command: 'true'}}
      - {{name: d, after-each: b, array: 1-1, command: 'true'}}
    """)
    steps = dict(zip("abcd", shared.submit("p.yaml").split(), strict=True))
    result = shared.run("wait", "--set", "p", code=codes[0])
    assert result.stderr.strip().endswith(summary)
    assert "".join(name for name, job in steps.items() if shared.jobs(job)[0]["runs"]) == ran


def test_a_handler_that_someone_cancelled_has_not_succeeded(shared, gate):
    handler = shared.submit("--after-failure", shared.submit(*gate.job()), "--", "true")
    shared.run("cancel", handler)
    shared.run("wait", handler, code=1)


def sweep(cluster, script):
    return cluster.submit("--set", "s", "--array", "1-9:2", "--", "sh", "-c", script)


def waited(cluster, *selection, code=0):
    counts = cluster.json("wait", *selection, code=code)["counts"]
    return {state: count for state, count in counts.items() if count}


@pytest.mark.each_store
def test_a_retried_job_counts_as_its_latest_retry(shared):
    job = sweep(shared, "[ $BERTH_ARRAY_INDEX -lt 7 -o -e fixed-$BERTH_ARRAY_INDEX ]")
    assert waited(shared, job, code=1) == {"succeeded": 3, "failed": 2}
    (shared.folder / "fixed-7").touch()
    shared.run("retry", job)
    for selection in (job, "--set=s"):
        assert waited(shared, selection, code=1) == {"succeeded": 4, "failed": 1}
    assert waited(shared, f"{job}_7") == {"succeeded": 1}
    assert waited(shared, f"{job}_9", code=1) == {"failed": 1}

    (shared.folder / "fixed-9").touch()
    shared.run("retry", job)
    assert waited(shared, job) == {"succeeded": 5}
    restart(shared)
    for selection in (job, "--set=s"):
        assert waited(shared, selection) == {"succeeded": 5}
    assert waited(shared, job, "2_9") == {"succeeded": 5}
    assert waited(shared, "--set=s", "--state=failed") == {"succeeded": 2}


@pytest.mark.parametrize("selection", [{"ids": ["1"]}, {"job_set": "s", "user": "nobody"}])
def test_a_wait_takes_up_a_retry_that_is_made_meanwhile(shared, gate, selection):
    hold = f"flock -s {gate.path} true"
    job = sweep(shared, f"case $BERTH_ARRAY_INDEX in 1) {hold};; 3) [ -e fixed ];; esac")
    shared.run("wait", f"{job}_3", code=1)
    wait = shared.api().Wait(api_pb2.WaitRequest(selection=selection))
    assert next(wait).counts.failed == 1
    (shared.folder / "fixed").touch()
    shared.run("cordon", "queue", "default", env=shared.administrator)
    shared.run("retry", job)
    gate.open()
    next(each for each in wait if each.counts.succeeded == 4)
    shared.run("uncordon", "queue", "default", env=shared.administrator)
    *_, last = wait
    assert (last.counts.succeeded, last.counts.failed) == (5, 0)


def test_a_gang_counts_as_all_of_its_retry(shared):
    job = shared.submit("--gang", "2", "--", "test", "-e", "fixed")
    shared.run("wait", job, code=1)
    (shared.folder / "fixed").touch()
    shared.run("retry", job)
    assert waited(shared, job) == {"succeeded": 2}


def test_a_retry_fails_if_history_cannot_be_read(shared):
    broken = shared.submit("--", "false")
    blocked = shared.submit("--after", broken, "--", "true")
    shared.run("wait", blocked, code=1)
    restart(shared)
    with closing(sqlite3.connect(shared.state / "history.db")) as history, history:
        history.execute("UPDATE jobs SET record = x'ff' WHERE number = ?", [broken])
    assert "history is damaged" in shared.error("retry", blocked)
    assert shared.submit("--", "true") == "3"


@pytest.mark.parametrize("retry", ["succeeded", "succeeds", "fails"])
@pytest.mark.parametrize("target", ["1", "1_2", "set:sweep"])
def test_a_new_job_takes_a_retried_target_for_its_latest_retry(shared, gate, target, retry):
    mended = shared.folder / "mended"
    passes = f"test $BERTH_ARRAY_INDEX != 2 && exit; test -e {mended} || exit 1"
    job = gate.job(passes, "false" if retry == "fails" else "true")
    shared.run("wait", shared.submit("--set", "sweep", "--array", "1-3", *job), code=1)
    mended.touch()
    shared.run("retry", "1")
    gate.await_arrivals()
    if retry == "succeeded":
        gate.open()
        shared.run("wait", "1")
        restart(shared)
    flags = ("--after", "--after-failure", "--after-any")
    jobs = [shared.submit(flag, target, "--", "true") for flag in flags]
    if retry != "succeeded":
        assert [shared.show(job)["state"] for job in jobs] == ["queued"] * 3
    gate.open()
    ran = [bool(shared.finish(job)["runs"]) for job in jobs]
    assert ran == [retry != "fails", retry == "fails", True]
