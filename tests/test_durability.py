"""Servers, agents and keepers are killed, and disks fail."""

import contextlib
import os
import re
import signal
import sqlite3
import threading

import grpc
import pytest
from berth.v1 import api_pb2, types_pb2
from harness import is_alive, keeper_of, until


def request(*command, count=1):
    spec = types_pb2.JobSpec(main=[types_pb2.Process(command=command)])
    return api_pb2.SubmitRequest(jobs=[spec] * count)


def test_kill_straight_after_200_acknowledged_submits_loses_none(cluster):
    api = cluster.serve("--no-agent").api()
    acknowledged = [api.Submit(request("echo", str(i))).jobs[0].id for i in range(200)]
    cluster.kill_server()
    cluster.serve()
    assert [job["id"] for job in cluster.jobs("--all")] == acknowledged
    cluster.run("wait")
    assert cluster.run("logs", acknowledged[-1]).stdout == "199\n"


def test_every_job_runs_once_however_often_the_server_is_killed_under_load(cluster):
    trace = cluster.folder / "ran"
    trace.touch()
    job = request("sh", "-c", f"echo $BERTH_JOB_ID >> {trace}", count=5)
    acknowledged = []

    def submit_until_refused(api):
        with contextlib.suppress(grpc.RpcError):
            for _ in range(100):
                acknowledged.extend(accepted.short_id for accepted in api.Submit(job).jobs)

    # With a short retention, the server keeps taking snapshots and truncating the log meanwhile.
    flags = ["--cpus", "8", "--event-retention", "200ms"]
    for crash in range(1, 9):
        submitter = threading.Thread(
            target=submit_until_refused, args=[cluster.serve(*flags).api()]
        )
        submitter.start()
        until(lambda crash=crash: len(trace.read_text().split()) >= 150 * crash)
        cluster.kill_server()
        submitter.join()
    cluster.serve(*flags).run("wait")
    stored = cluster.ids("--all")
    assert set(acknowledged) <= set(stored)
    assert sorted(trace.read_text().split(), key=int) == stored
    assert cluster.json("status")["snapshot_sequence"] > 0


@pytest.mark.parametrize("ends_meanwhile", [False, True])
@pytest.mark.parametrize("victim", ["server with its agent", "server", "agent"])
def test_a_running_job_outlives_a_kill(cluster, gate, victim, ends_meanwhile):
    flags = ["--name", "node"] if victim == "server with its agent" else ["--no-agent"]
    cluster.serve(*flags)
    agent = cluster.agent("node") if "--no-agent" in flags else None
    job = cluster.submit(*gate.job("echo before", "echo after; exit 7"))
    (pid,) = gate.await_arrivals()

    killed = agent if victim == "agent" else cluster.server
    killed.kill()
    killed.wait()
    if ends_meanwhile:
        gate.open()
        until(lambda: not is_alive(pid))
    if ends_meanwhile and victim != "server":
        until(lambda: not keeper_of(cluster.agent_folder("node")), "the idle keeper to exit")
    if victim == "agent":
        cluster.agent("node")
    else:
        cluster.serve(*flags)
    gate.open()

    shown = cluster.finish(job)
    assert (shown["exit_code"], len(shown["runs"]), gate.arrivals()) == (7, 1, [pid])
    assert cluster.run("logs", job).stdout == "before\nafter\n"


def test_if_the_keeper_dies_its_runs_are_killed_and_run_again(served, gate):
    job = served.submit(*gate.job())
    (first,) = gate.await_arrivals()
    os.kill(keeper_of(served.agent_folder("here")), signal.SIGKILL)
    gate.await_arrivals(2)
    assert not is_alive(first)
    gate.open()
    assert [run["end"]["cause"] for run in served.finish(job)["runs"]] == ["lost", "exited"]


def test_a_full_disk_refuses_writes_and_service_resumes_with_room(small_disk, gate):
    cluster = small_disk.serve("--cpus", "2")
    running = cluster.submit(*gate.job(after="exit 7"))
    (pid,) = gate.await_arrivals()
    accepted = cluster.fill_disk(resources={"cpu_millis": 2000})
    assert "log.db is full" in cluster.error("submit", "--", "true")
    assert "is full" in cluster.error("queue", "create", "q")
    assert "is full" in cluster.json("status")["writes_refused"]
    assert is_alive(pid)
    gate.open()
    until(lambda: not is_alive(pid))
    assert cluster.finish(running)["exit_code"] == 7
    assert cluster.show(accepted[0])["state"] == "queued"

    cluster.namespace.resize(cluster.state, "64m")
    until(lambda: not cluster.json("status").get("writes_refused"))
    accepted.append(cluster.submit("--", "true"))
    cluster.run("wait", *accepted)
    cluster.await_history()
    cluster.kill_server()
    assert cluster.serve().ids("--all") == [running, *accepted]
    assert gate.arrivals() == [pid]


def test_output_that_a_full_disk_lost_is_marked(small_disk, gate):
    cluster = small_disk
    server_state = cluster.folder / "server"
    cluster.env["BERTH_STATE"] = str(server_state)
    cluster.serve("--no-agent")
    token = {"BERTH_TOKEN": (server_state / "token").read_text()}
    cluster.agent("node", "--state", cluster.state, "--server", cluster.address, env=token)
    job = cluster.submit(*gate.job("head -c 20M /dev/zero", "echo end"))
    gate.await_arrivals()
    cluster.namespace.resize(cluster.state, "64m")
    gate.open()
    cluster.run("wait", job)
    output = cluster.run("logs", job).stdout.replace("\0", "")
    assert re.fullmatch(r"\n\[berth: [\d.]+Mi of output not kept\]\nend\n", output)


def three_finished_jobs(cluster):
    cluster.serve()
    for _ in range(3):
        cluster.run("run", "--", "true")
    cluster.await_history()
    cluster.run("stop")


def test_a_damaged_row_is_named_and_recovery_up_to_it_is_offered(cluster):
    three_finished_jobs(cluster)
    with contextlib.closing(sqlite3.connect(cluster.state / "log.db")) as log, log:
        (last,) = log.execute("SELECT max(sequence) FROM log").fetchone()
        log.execute("UPDATE log SET data = zeroblob(9) WHERE sequence = ?", [last])
    refusal = cluster.error("serve", *cluster.listen_flags)
    assert f"row {last} of {cluster.state}/log.db is damaged" in refusal
    assert f"--recover-to {last - 1}" in refusal

    cluster.serve("--recover-to", last - 1)
    cluster.run("wait", "1", "2", "3")
    assert int(cluster.submit("--", "true")) > 1_000_000
    assert len(list(cluster.state.glob("log.damaged-*.db"))) == 1


@pytest.mark.parametrize("file", ["log.db", "log.db-wal"])
def test_zeros_near_the_end_of_the_log_are_never_a_silent_loss(cluster, file):
    api = cluster.serve("--no-agent").api()
    for i in range(100):
        api.Submit(request("echo", str(i) * 500))
    cluster.await_history()
    if file == "log.db":
        cluster.run("stop")
    cluster.kill_server()
    with (cluster.state / file).open("r+b") as damaged:
        damaged.seek(len(damaged.read().rstrip(b"\0")) - 24 * 1024)
        damaged.write(bytes(8192))

    row = re.search(r"--recover-to (\d+)", cluster.error("serve", *cluster.listen_flags))[1]
    kept = cluster.serve("--no-agent", "--recover-to", row).ids()
    assert 80 < len(kept) < 100
    assert kept == [str(number + 1) for number in range(len(kept))]


def test_history_is_rebuilt_from_the_log(cluster):
    three_finished_jobs(cluster)
    (cluster.state / "history.db").write_bytes(b"not a database" * 100)
    assert "move it away" in cluster.error("serve", *cluster.listen_flags)
    (cluster.state / "history.db").unlink()
    cluster.serve().await_history()
    assert cluster.ids("--state", "succeeded") == ["1", "2", "3"]


def await_cut(cluster):
    """Waits until a snapshot covers the last row, and retention has truncated the log."""
    last = cluster.json("status")["log_sequence"]
    until(lambda: cluster.json("status")["snapshot_sequence"] >= last)
    with contextlib.closing(sqlite3.connect(cluster.state / "log.db")) as log:
        until(lambda: log.execute("SELECT cut FROM store").fetchone()[0] > 0)


def test_a_snapshot_that_ends_with_a_full_part_is_read_back(cluster):
    script = cluster.folder / "large.sh"
    script.write_text("#!/bin/sh\n" + "# padding\n" * 30_000)
    job = cluster.serve("--no-agent", "--event-retention", "200ms").submit(script)
    await_cut(cluster)
    cluster.kill_server()
    cluster.serve().run("wait", job)


def test_keys_and_watches_are_rebuilt_from_a_log_that_has_been_cut(cluster):
    cluster.serve("--no-agent", "--event-retention", "200ms").submit("--", "true")
    await_cut(cluster)
    cluster.run("stop")
    api = cluster.serve("--no-agent").api()
    keyed = cluster.submit("--set", "s", "--key", "k", "--", "true")
    for _ in range(6):  # This writes enough to cause a snapshot.
        api.Submit(request("echo", "x" * 3_000_000))
    snapshot = cluster.json("status")["log_sequence"]
    until(lambda: cluster.json("status")["snapshot_sequence"] >= snapshot)
    cluster.run("cancel", keyed)
    cluster.run("stop")

    (cluster.state / "history.db").unlink()
    cluster.serve("--no-agent").await_history()
    assert cluster.submit("--set", "s", "--key", "k", "--", "true") == keyed
    watch = api_pb2.WatchRequest(selection={"job_set": "s"}, until_idle=True)
    types = [event.type for response in cluster.api().Watch(watch) for event in response.events]
    assert types == [api_pb2.EVENT_TYPE_SUBMITTED, api_pb2.EVENT_TYPE_CANCELLED]
