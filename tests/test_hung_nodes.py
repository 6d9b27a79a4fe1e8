"""A path that a job names, or the keeper, may hang. That delays only the jobs that need it."""

import os

import pytest
from harness import until


def waits_for(cluster, job):
    runs = cluster.show(job)["runs"]
    return runs[-1]["waits_for"] if runs else ""


def hung_jobs(path):
    return {
        f"its directory {path}/work": ["--chdir", path / "work", "--", "true"],
        f"its program {path}/train": ["--", path / "train"],
        f"its output file {path}/out": ["--output", path / "out", "--", "true"],
    }


@pytest.mark.parametrize("whose", ["a user's", "the agent's"])
def test_only_the_jobs_that_name_a_hung_mount_wait_and_they_can_be_ended(lab, cluster, whose):
    node = lab.serve().node("a").start("--cpus", "32")
    hung = node.hang(cluster.folder / "nfs").path
    submit = lab.careless.submit if whose == "a user's" else cluster.submit
    jobs = {what: submit(*flags) for what, flags in hung_jobs(hung).items()}
    array = submit("--array", "1-12", "--chdir", hung, "--", "true")
    timed = [submit("--time", "2s", *flags) for flags in hung_jobs(hung).values()]
    for what, job in jobs.items():
        until(lambda job=job, what=what: waits_for(cluster, job) == what, what)
        assert f"starting on hosts/a: waiting for {what}" in cluster.run("why", job).stdout

    assert lab.careful.run("run", "--", "echo", "fine").stdout == "fine\n"
    assert cluster.run("run", "--", "echo", "fine").stdout == "fine\n"
    assert [cluster.finish(job)["reason"] for job in timed] == ["timed out after 2s"] * 3
    cluster.run("cancel", array, *jobs.values())
    until(lambda: cluster.json("status")["runs"] == 0)
    assert node.why_out is None


def test_a_look_up_that_hangs_holds_up_only_the_jobs_that_need_it(lab, cluster):
    node = lab.serve().node("a").start()
    fifo = cluster.folder / "passwd"
    os.mkfifo(fifo)
    assert lab.careful.run("run", "--", "true")
    node.mounts.run("mount", "--bind", fifo, "/etc/passwd")
    job, cancelled = (lab.careless.submit("--", "id", "-u") for _ in range(2))
    until(lambda: waits_for(cluster, job) == "the look-up of its account")
    assert lab.careful.run("run", "--", "echo", "known").stdout == "known\n"
    cluster.run("cancel", cancelled)
    assert cluster.finish(cancelled)["runs"][0]["end"]["cause"] == "stopped"
    assert cluster.show(job)["runs"][0]["state"] == "leased"


def test_a_node_whose_keeper_has_stopped_is_taken_out_and_its_unstarted_runs_move(
    lab, cluster, gate
):
    stuck = lab.serve().node("stuck").start()
    running = lab.careful.submit(*gate.job())
    gate.await_arrivals()
    resume = stuck.stop_keeper()
    trace = lab.careful.folder / "trace"
    late = lab.careful.submit("--no-requeue", "--", "sh", "-c", f"echo $BERTH_RUN >> {trace}")
    until(lambda: cluster.show(late)["runs"])
    lab.node("other").start()

    assert [run["node"] for run in cluster.finish(late)["runs"]] == ["hosts/stuck", "hosts/other"]
    assert "keeper" in stuck.why_out
    resume()
    until(lambda: stuck.why_out is None)
    gate.open()
    assert (cluster.finish(running)["state"], len(cluster.show(running)["runs"])) == (
        "succeeded",
        1,
    )
    lab.careful.run("run", *stuck.only, "--", "true")
    assert trace.read_text() == "2\n"
