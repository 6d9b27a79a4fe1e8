"""`berth run`, and what a job finds when it starts."""

import os
import signal

import pytest
from harness import until


def test_prints_the_output_and_exits_with_the_code(served):
    result = served.run("run", "--", "sh", "-c", "echo hi; echo oh >&2; exit 3", code=3)
    assert (result.stdout, result.stderr) == ("hi\n", "oh\n")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--", "sh", "-c", "kill -SEGV $$"], 139, "killed by SIGSEGV"),
        (["--time", "50ms", "--", "sleep", "60"], 124, "timed out after 50ms"),
        (["--", "no-such-program"], 127, "the command 'no-such-program' is not found on here"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--chdir", "/data/x", "--", "true"], 125, "/data/x does not exist on here"),
        (["--cpus", "5", "--", "true"], 125, "it needs 5 CPUs, and the largest node has 4 CPUs"),
        (["--image", "alpine", "--", "true"], 125, "--images ignore"),
        (["--memory", "4", "--", "true"], 2, "write 4M or 4G"),
    ],
)
def test_every_other_ending_is_named(served, arguments, code, message):
    assert message in served.error("run", *arguments, code=code)


def test_no_shell_is_involved(served):
    words = ["$HOME", "a b", "", "*", "--cpus", "--", "é;ls"]
    assert served.run("run", "printf", "%s\\n", *words).stdout.splitlines() == words


def test_output_is_passed_on_byte_for_byte(served):
    data = os.urandom(5_000_000)
    (served.folder / "data").write_bytes(data)
    assert served.run("run", "--", "cat", "data", text=False).stdout == data


def environment(cluster, *flags, env):
    output = cluster.run("run", *flags, "--", "env", "-0", env=env).stdout
    return dict(variable.split("=", 1) for variable in output.split("\0")[:-1])


def test_the_callers_environment_is_captured_and_the_agents_is_not(cluster):
    cluster.serve("--cpus", "4", env={"AGENTS_OWN": "x"})
    mine = {"CONDA": "a\nb", "TMPDIR": "/x", "RANK": "3", "CUDA_VISIBLE_DEVICES": "0"}
    seen = environment(cluster, "--cpus", "1.5", "--set", "s", "--env", "A=1", env=mine)
    assert {"AGENTS_OWN", "RANK", "BERTH_STATE", "BERTH_ARRAY_INDEX"}.isdisjoint(seen)
    assert seen["TMPDIR"] != "/x"
    wanted = {
        "CONDA": "a\nb",
        "A": "1",
        "BERTH_JOB_ID": "1",
        "BERTH_RUN": "1",
        "BERTH_QUEUE": "default",
        "BERTH_JOB_SET": "s",
        "BERTH_CPUS": "1.5",
        "OMP_NUM_THREADS": "2",
        "CUDA_VISIBLE_DEVICES": "",
    }
    assert {name: seen.get(name) for name in wanted} == wanted
    assert environment(cluster, env={"OMP_NUM_THREADS": "7"})["OMP_NUM_THREADS"] == "7"

    clean = environment(cluster, "--clean-env", "--env", "RANK", env=mine)
    assert (
        environment(cluster, "--env", "CUDA_VISIBLE_DEVICES", env=mine)["CUDA_VISIBLE_DEVICES"]
        == "0"
    )
    assert ("CONDA" in clean, clean["RANK"], "PATH" in clean) == (False, "3", True)


def test_values_of_variables_are_shown_only_on_request(served):
    job = served.submit("--env", "GIVEN=secret1", "--", "true", env={"CAUGHT": "secret2"})
    for command in (["show", job], ["show", job, "--json"], ["jobs", "--json"], ["watch", job]):
        assert "secret" not in served.run(*command).stdout
    shown = served.run("show", job, "--env").stdout
    assert "GIVEN=secret1" in shown
    assert "CAUGHT=secret2" in shown


def test_the_directory_and_the_umask_are_the_callers(served):
    place = served.folder / "a place"
    place.mkdir()
    result = served.run("run", "--", "sh", "-c", "pwd; umask", cwd=place, umask=0o027)
    assert result.stdout == f"{place}\n0027\n"


def test_a_job_inherits_no_descriptor_and_no_signal_setting(served):
    assert served.run("run", "--", "sh", "-c", "ls /proc/$$/fd").stdout.split() == ["0", "1", "2"]
    masks = served.run("run", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
    standard_signals = (1 << 31) - 1
    assert [int(mask, 16) & standard_signals for mask in masks.split()[1::2]] == [0, 0]


def test_says_why_it_waits_and_cancels_on_an_interrupt(served, gate):
    served.submit("--cpus", "4", *gate.job())
    waiting = served.start("run", "--", "true")
    assert "job 2 is waiting: needs 1 CPU, and local/here is full" in waiting.stderr.readline()
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait() == 130
    assert served.show("2")["state"] == "cancelled"


def test_cancels_when_nobody_reads_its_output(served):
    running = served.start("run", "--", "sh", "-c", "while echo y; do sleep 0.01; done")
    assert running.stdout.readline() == "y\n"
    running.stdout.close()
    running.stdout = None
    assert running.wait() == 141
    assert served.show("1")["state"] == "cancelled"


def test_can_be_interrupted_while_the_server_does_not_answer(served, gate):
    running = served.start("run", *gate.job("echo up"))
    running.stdout.readline()
    served.server.send_signal(signal.SIGSTOP)
    until(lambda: os.waitid(os.P_PID, served.server.pid, os.WSTOPPED | os.WNOHANG), "its stop")
    running.send_signal(signal.SIGTERM)
    assert running.wait() == 143
    assert "job 1 is not cancelled" in running.stderr.read()


def test_outlasts_a_restart_of_the_server(served, gate):
    running = served.start("run", *gate.job("echo before", "echo after; exit 7"))
    assert running.stdout.readline() == "before\n"
    served.kill_server()
    gate.open()
    served.serve("--name", "here")
    assert running.stdout.read() == "after\n"
    assert running.wait() == 7


def test_a_lost_client_does_not_cancel_its_job(served, gate):
    running = served.start("run", *gate.job())
    gate.await_arrivals()
    running.kill()
    running.wait()
    gate.open()
    until(lambda: served.show("1")["state"] == "succeeded")


def test_an_array_gives_each_members_output_and_the_first_failure(served):
    command = ["sh", "-c", "printf $BERTH_JOB_ID; exit $BERTH_ARRAY_INDEX"]
    result = served.run("run", "--array", "0-4:2", "--", *command, code=2)
    assert result.stdout == "1_0: 1_0\n1_2: 1_2\n1_4: 1_4\n"
