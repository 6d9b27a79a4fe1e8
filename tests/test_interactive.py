"""Input, terminals, exec, output files, and changing a job."""

import fcntl
import hashlib
import os
import pty
import random
import signal
import struct
import subprocess
import termios

import pytest
from harness import ROOT, is_alive, until

EXAMPLES = ROOT / "examples"


def read_until(terminal, wanted):
    shown = b""
    while wanted not in shown:
        shown += os.read(terminal, 4096)
    return shown


def test_the_example(served):
    assert served.example("interactive.sh").stdout == "apple\npear\nwarm-up\n"


@pytest.mark.parametrize("entered", [False, True])
def test_a_large_input_passes_through_whole(served, gate, entered):
    data = random.Random(1).randbytes(8 << 20)
    command = ["run"]
    if entered:
        command = ["exec", served.submit(*gate.job())]
        gate.await_arrivals()
    process = served.start(*command, "--", "cat", stdin=subprocess.PIPE, text=False)
    out, _ = process.communicate(data, timeout=60)
    assert (process.returncode, hashlib.md5(out).digest()) == (0, hashlib.md5(data).digest())


def test_input_goes_on_after_a_restart_and_starts_anew_with_a_retry(served):
    script = 'read -r a; echo "$a"; read -r b; echo "$b"; [ "$BERTH_RUN" = 2 ]'
    run = served.start("run", "--retries", "1", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    print("one", file=run.stdin, flush=True)
    assert run.stdout.readline() == "one\n"
    served.kill_server()
    served.serve("--name", "here")
    assert run.communicate("two\n", timeout=60)[0] == "two\none\ntwo\n"
    assert run.returncode == 0


def test_no_input_leaves_stdin_alone(served):
    run = served.start("run", "--no-input", "--", "cat", stdin=subprocess.PIPE)
    assert run.wait(timeout=30) == 0


def test_a_closed_stdin_is_empty_and_one_that_is_not_passed_on_is_warned_of(served):
    served.run("run", "--", "cat", preexec_fn=lambda: os.close(0))
    result = served.run("run", "--array", "1-2", "--", "cat", stdin=subprocess.PIPE)
    assert "stdin is not passed" in result.stderr


def test_signals_are_passed_on(served):
    script = "trap 'exit 7' USR1; echo ready; while :; do sleep 0.02; done"
    run = served.start("run", "--", "sh", "-c", script)
    assert run.stdout.readline() == "ready\n"
    run.send_signal(signal.SIGUSR1)
    assert run.wait(timeout=30) == 7


@pytest.mark.parametrize("entered", [False, True])
def test_a_shell_on_a_terminal(served, gate, entered):
    command = ["run", "--pty"]
    if entered:
        command = ["exec", served.submit(*gate.job())]
        gate.await_arrivals()
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(ours)
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    shell = served.start(*command, stdin=theirs, stdout=theirs, stderr=theirs)
    until(lambda: termios.tcgetattr(ours) != before, "raw mode")
    os.write(ours, b"PS1='after-$?> '; stty size; echo job-$BERTH_JOB_ID; cat\n")
    assert b"30 100" in read_until(ours, b"job-1")
    os.write(ours, b"ping\n")
    read_until(ours, b"ping\r\nping")
    os.write(ours, b"\x03")  # Ctrl-C ends cat, but not the job.
    # A cat that has not yet acted on the signal would still swallow the next line.
    read_until(ours, b"after-130> ")
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 90, 0, 0))
    shell.send_signal(signal.SIGWINCH)
    os.write(ours, b'until [ "$(stty size)" = "40 90" ]; do :; done; exit 5\n')
    assert shell.wait(timeout=30) == 5
    assert termios.tcgetattr(ours) == before
    os.close(ours)
    os.close(theirs)


def test_exec_is_inside_the_job_and_ends_with_it(cluster, gate):
    cluster.serve("--no-agent").agent("far")
    job = cluster.submit("--chdir", "/usr", "--env", "A=b", *gate.job())
    (pid,) = gate.await_arrivals()
    script = f"pwd; echo $A >&2; cmp /proc/self/cgroup /proc/{pid}/cgroup && exit 4"
    result = cluster.run("exec", job, "--", "sh", "-c", script, code=4)
    assert (result.stdout, result.stderr) == ("/usr\n", "b\n")
    assert "'nope' is not found" in cluster.error("exec", job, "--", "nope", code=125)
    visitor = cluster.start("exec", job, "--", "sh", "-c", "echo $$; exec sleep 1000")
    visitor_pid = int(visitor.stdout.readline())
    gate.open()
    cluster.run("wait", job)
    assert not is_alive(visitor_pid)
    assert visitor.wait(timeout=30) != 0
    assert "has ended" in cluster.error("exec", job, code=125)
    assert cluster.run("logs", job).stdout == ""


def test_output_also_goes_to_files(served):
    script = "echo out $BERTH_RUN; echo err >&2; [ $BERTH_RUN = 2 ]"
    flags = ("-J", "a/b", "--array", "7", "--retries", "1", "--error", "100%%.%j")
    (served.folder / "100%.1_7").write_text("old")
    job = served.submit(*flags, "-o", "new/%x-%A-%3a", "--", "sh", "-c", script)
    served.run("wait", job)
    assert (served.folder / "new" / "a_b-1-007").read_text() == "out 1\nout 2\n"
    assert (served.folder / "100%.1_7").read_text() == "err\nerr\n"
    assert served.run("logs", f"{job}_7").stdout == "out 2\n"
    assert "'%q' is not one of" in served.error("submit", "-o", "%q", "--", "true", code=2)
    assert "/usr" in served.error("run", "-o", "/usr", "--", "true", code=125)


def test_a_waiting_job_can_be_changed(served, gate):
    served.run("queue", "create", "short", "--max-time", "1h")
    served.submit("--cpus", "3", *gate.job())
    job = served.submit("--cpus", "4", "--", "printenv", "BERTH_CPUS", "BERTH_QUEUE")
    waiter = served.start("watch", "--queue", "short", "--set", served.show(job)["job_set"])
    assert "could never start" in served.error("update", job, "--cpus", "5")
    assert "1h that queue 'short' allows" in served.error(
        "update", job, "--queue", "short", "-t", "2h"
    )
    served.run("update", job, "--queue", "short", "--cpus", "1", "--memory", "64M")
    served.run("wait", job)
    assert served.run("logs", job).stdout == "1\nshort\n"
    assert served.show(job)["spec"]["time_limit_ms"] == 3_600_000
    assert "updated" in waiter.stdout.readline()
    assert "has ended" in served.error("update", job, "--cpus", "2")


def test_a_running_job_can_be_given_more_time_even_while_its_agent_is_away(cluster, gate):
    agent = cluster.serve("--no-agent").agent("far", "--cpus", "2")
    # The time limit leaves the agent enough time to restart, even under a sanitizer.
    job, other = (cluster.submit("--time", "15s", *gate.job()) for _ in range(2))
    gate.await_arrivals(2)
    assert "can only be extended" in cluster.error("update", job, "--time", "1s")
    assert "can only be given more time" in cluster.error("update", job, "--cpus", "2")
    agent.kill()
    agent.wait()
    cluster.run("update", job, "--time", "1h")
    cluster.agent("far", "--cpus", "2")
    assert "timed out" in cluster.finish(other)["reason"]
    gate.open()
    cluster.run("wait", job)


def test_show_says_when_a_request_was_far_too_large(served):
    served.run("run", "--cpus", "4", "--memory", "4G", "--time", "2d", "--", "sleep", "0.1")
    served.run("run", "--", "true")
    shown = served.run("show", "1").stdout
    assert "CPU time" in shown
    assert "try --cpus 1" in shown
    assert "it asked for 2d" in shown
    assert ("try --memory 64Mi" in shown) == ("Peak memory" in shown)
    assert served.show("2")["advice"] == []
