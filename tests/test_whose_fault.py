"""A node's fault moves the job elsewhere at no cost to it. A job's fault cordons no node."""

import socket
from contextlib import suppress

import pytest
from harness import until
from lab import THIRD, User


def nodes_of(job):
    return [run["node"].split("/")[1] for run in job["runs"]]


def fill(folder):
    with (folder / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(4096))


@pytest.mark.parametrize("disk", ["state", "tmp"])
def test_a_node_with_a_full_disk_is_taken_out_until_it_has_room(lab, cluster, disk):
    lab.serve("--max-requeues", "0")
    full = lab.node("full")
    (full.machine.folder / "tmp").mkdir()
    small = full.mounts.mount_tmpfs(full.machine.folder / disk, "8m")
    full.start("--tmp-dir", full.machine.folder / "tmp")
    lab.node("good").start()
    script = lab.careful.folder / "job.sh"
    script.write_text("#!/bin/sh\necho result > $TMPDIR/file && cat $TMPDIR/file\n")

    fill(small)
    array = lab.careful.submit("--array", "1-40", "--retries", "0", script)
    lab.careful.run("wait", array)
    assert {nodes_of(job)[-1] for job in lab.members(array)} == {"good"}
    assert until(lambda: full.why_out).endswith("is full")
    (small / "filler").unlink()
    lab.careful.run("run", *full.only, "--", "true")


@pytest.mark.parametrize("missing", ["directory", "program", "interpreter", "output"])
def test_jobs_leave_a_node_that_lacks_what_they_name(lab, cluster, missing):
    project = lab.serve("--max-requeues", "0").careful.folder
    (project / "train").write_text("#!/bin/sh\n")
    (project / "train").chmod(0o755)
    blind = lab.node("blind")
    blind.mounts.run("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", project)
    blind.start("--cpus", "16")
    for name in ("b", "c"):
        lab.node(name).start("--cpus", "2")
    (project / "work").mkdir()
    (cluster.folder / "job.sh").write_text("#!/usr/bin/env train\n")
    flags = {
        "interpreter": ["--env", f"PATH={project}", cluster.folder / "job.sh"],
        "directory": ["--chdir", project / "work", "--", "true"],
        "program": ["--", project / "train"],
        "output": ["--output", project / "out-%a", "--", "true"],
    }[missing]

    array = lab.careful.submit("--array", "1-60", "--retries", "0", "--no-requeue", *flags)
    lab.careful.run("wait", array)
    paths = [nodes_of(job) for job in lab.members(array)]
    assert {path[-1] for path in paths} <= {"b", "c"}
    assert 0 < sum(path[0] == "blind" for path in paths) <= 16, "the queued members keep off it"
    assert blind.why_out is None
    lab.careless.run("run", *blind.only, "--chdir", "/", "--", "true")


@pytest.mark.parametrize(("size", "outcome", "runs"), [(2, "succeeded", 2), (3, "failed", 1)])
def test_a_gang_leaves_such_a_node_if_it_can_and_else_fails_once(
    lab, cluster, gate, size, outcome, runs
):
    project = lab.serve().careful.folder
    (project / "work").mkdir()
    blind = lab.node("blind")
    blind.mounts.mount_tmpfs(project, "1m")
    blind.start()
    for name in "bc":
        lab.node(name).start()
    if size == 2:
        cluster.run("cordon", "node", "c")
    gang = lab.careful.submit("--gang", size, "--spread", "--chdir", project / "work", *gate.job())
    until(lambda: all(job["runs"] and job["runs"][0].get("end") for job in lab.members(gang)))
    cluster.run("uncordon", "node", "c", code=None)
    gate.open()
    lab.careful.run("wait", gang, code=None)
    members = lab.members(gang)
    assert outcome in {job["state"] for job in members}
    assert {len(job["runs"]) for job in members} == {runs}


@pytest.mark.parametrize("mistake", ["directory", "program", "format", "memory"])
def test_a_jobs_own_mistake_fails_it_once_and_takes_no_node_out(lab, cluster, gate, mistake):
    lab.serve()
    nodes = [lab.node(name).start("--cpus", "1") for name in "abc"]
    # Fill the other nodes, so that a job which waited to be moved there would wait for ever.
    for node in nodes[1:]:
        lab.careful.submit(*node.only, *gate.job())
    gate.await_arrivals(2)
    broken = lab.careless.folder / "secret-broken"
    broken.write_bytes(b"\x7fELF" + bytes(100))
    broken.chmod(0o755)
    flags = {
        "directory": ["--chdir", "/secret/dta", "--", "true"],
        "program": ["--", "/secret/trian"],
        "format": ["--", broken],
        "memory": ["--memory", "1M", "--", "/usr/bin/python3", "-c", "pass"],
    }[mistake]

    for job in [lab.careless.submit(*flags) for _ in range(25)]:
        shown = cluster.finish(job)
        assert (shown["state"], nodes_of(shown)) == ("failed", ["a"])
    assert [node.why_out for node in nodes] == [None] * 3
    assert "secret" not in lab.careful.run("nodes").stdout


def test_a_node_that_cannot_look_up_accounts_is_taken_out_until_it_can(lab, cluster):
    node = lab.serve("--max-requeues", "0").node("a")
    (cluster.folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\n")
    node.mounts.run("mount", "--bind", cluster.folder / "nsswitch.conf", "/etc/nsswitch.conf")
    node.start()
    # Opening a socket as a file fails, which imitates a directory server (LDAP) that is down.
    with socket.socket(socket.AF_UNIX) as broken:
        broken.bind(str(cluster.folder / "passwd"))
    node.mounts.run("mount", "--bind", cluster.folder / "passwd", "/etc/passwd")

    job = lab.careful.submit("--retries", "0", "--", "true")
    assert until(lambda: node.why_out) == "it cannot look up accounts"
    node.mounts.run("umount", "/etc/passwd")
    assert cluster.finish(job)["state"] == "succeeded"


def test_an_account_that_no_node_has_fails_its_job_once(lab, cluster):
    lab.serve()
    for name in "ab":
        lab.node(name).start()
    job = cluster.finish(cluster.submit("--", "true", env=cluster.user("no-such-account")))
    assert (job["state"], len(job["runs"])) == ("failed", 1)
    assert job["reason"].startswith("there is no account")


def test_arrays_leave_a_node_where_only_they_fail_and_three_users_cordon_it(lab, cluster):
    lab.serve("--node-failures", "3", "--node-rest", "3s")
    bad = lab.node("bad")
    (cluster.folder / "driver").mkdir()
    bad.mounts.mount_tmpfs(cluster.folder / "driver", "1m")
    (cluster.folder / "driver" / "works").touch()
    bad.start("--cpus", "1")
    lab.node("good").start("--cpus", "1")

    for user in (lab.careful, lab.careless, User(cluster, THIRD)):
        assert bad.why_out is None
        array = user.submit("--array", "1-60", "--", "test", "-e", cluster.folder / "driver/works")
        if user.name == THIRD:
            assert until(lambda: bad.why_out).startswith("the arrays of 3 users kept failing there")
        user.run("wait", array, code=1)
        assert {nodes_of(job)[0] for job in lab.members(array)[-10:]} == {"good"}
    cluster.run("run", *bad.only, "--", "true")


def test_an_array_that_fails_everywhere_is_kept_off_no_node(lab, cluster):
    lab.serve("--node-failures", "3")
    nodes = [lab.node(name).start("--cpus", "1") for name in "ab"]
    for user in (lab.careful, lab.careless, User(cluster, THIRD)):
        # A success that came after three failures on the other node would rightly count against
        # that node, so the failures wait until both successes are stored.
        gate = user.folder / "gate"
        wait = f"until test -e {gate}; do sleep 0.01; done"
        script = f"test $BERTH_ARRAY_INDEX -le 2 && exit; {wait}; false"
        array = user.submit("--array", "1-30", "--", "sh", "-c", script)
        user.run("wait", f"{array}_1", f"{array}_2")
        gate.touch()
        user.run("wait", array, code=1)
        members = lab.members(array)
        assert sum(job["state"] == "succeeded" for job in members) == 2
        assert not members[-1]["spec"].get("constraints", {}).get("avoided_nodes")
    assert [node.why_out for node in nodes] == [None, None]
