"""A job never runs on two hosts at once, and merely stopping the server pauses no job."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import is_alive, until

GRACE = 3


class Ticker:
    """A job that keeps appending the number of its run to a file, until it is told to stop."""

    def __init__(self, folder):
        self._file, self._enough = folder / "ticks", folder / "enough"
        self._pids = folder / "pids"
        loop = f"until test -e {self._enough}; do echo $BERTH_RUN >> {self._file}; sleep 0.02; done"
        self.job = ["--", "sh", "-c", f"echo $$ >> {self._pids}; {loop}"]

    def ticks(self):
        return [*map(int, self._file.read_text().split())] if self._file.exists() else []

    def await_ticks(self, run=1, more=5):
        before = self.ticks().count(run)
        until(lambda: self.ticks().count(run) >= before + more, f"run {run} to go on")

    @property
    def first_pid(self):
        return int(self._pids.read_text().split()[0])

    def is_paused(self):
        return Path(f"/proc/{self.first_pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"

    def goes_on_beyond_the_grace_period(self):
        end = time.monotonic() + 1.5 * GRACE
        until(lambda: self.is_paused() or time.monotonic() > end)
        return not self.is_paused()

    def end(self):
        self._enough.touch()


@pytest.fixture
def ticking(lab):
    """Starts a server. Returns its node "a", and a Ticker that has not been submitted yet."""
    lab.serve("--node-grace", f"{GRACE}s")
    return lab.node("a").start(), Ticker(lab.careful.folder)


def test_a_node_that_is_cut_off_pauses_its_run_before_the_job_starts_elsewhere(
    lab, cluster, ticking
):
    node, ticker = ticking
    job = lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    lab.node("b").start()
    node.agent.send_signal(signal.SIGSTOP)
    ticker.await_ticks(run=2)
    assert ticker.is_paused()
    node.agent.send_signal(signal.SIGCONT)
    until(lambda: not is_alive(ticker.first_pid))
    ticker.end()
    assert cluster.finish(job)["state"] == "succeeded"
    assert ticker.ticks() == sorted(ticker.ticks())


def test_a_paused_run_that_is_still_wanted_goes_on(lab, cluster, ticking):
    _, ticker = ticking
    job = lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    cluster.server.send_signal(signal.SIGSTOP)
    until(ticker.is_paused)
    cluster.server.send_signal(signal.SIGCONT)
    ticker.await_ticks()
    ticker.end()
    assert [run["end"]["exit_code"] for run in cluster.finish(job)["runs"]] == [0]


def test_a_shell_with_job_control_does_not_notice_a_pause(lab, cluster, ticking, gate):
    _, ticker = ticking
    lab.careful.submit(*ticker.job)
    script = f"set -m; echo $$ >> {gate.trace}; flock -s {gate.path} true; exit $?"
    array = lab.careful.submit("--array", "1-20", "--cpus", "0.1", "--", "bash", "-c", script)
    gate.await_arrivals(20)
    ticker.await_ticks()
    cluster.server.send_signal(signal.SIGSTOP)
    until(ticker.is_paused)
    cluster.server.send_signal(signal.SIGCONT)
    ticker.await_ticks()
    gate.open()
    lab.careful.run("wait", array)


def test_a_keeper_that_was_stopped_still_pauses_its_runs_in_time(lab, ticking):
    node, ticker = ticking
    lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    lab.node("b").start()
    node.stop_keeper()
    node.agent.kill()
    ticker.await_ticks(run=2)
    assert ticker.ticks() == sorted(ticker.ticks())


@pytest.mark.parametrize("flag", ["--may-overlap", "--no-requeue"])
def test_a_run_is_not_paused_if_it_may_overlap_or_has_no_successor(lab, cluster, ticking, flag):
    node, ticker = ticking
    job = lab.careful.submit(flag, *ticker.job)
    ticker.await_ticks()
    node.agent.kill()
    until(lambda: cluster.show(job)["runs"][0].get("end"))
    ticker.await_ticks()


def test_a_server_that_has_been_stopped_pauses_nothing(lab, cluster, ticking):
    node, ticker = ticking
    job = lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    cluster.run("stop")
    assert ticker.goes_on_beyond_the_grace_period()
    node.agent.kill()
    node.agent.wait()
    node.machine.start("agent", "--name", "a", "--cpus", "4")
    assert ticker.goes_on_beyond_the_grace_period()
    cluster.serve("--no-agent", "--node-grace", f"{GRACE}s")
    ticker.end()
    assert len(cluster.finish(job)["runs"]) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_the_servers_own_node_pauses_nothing_while_the_server_is_down(cluster, how):
    ticker = Ticker(cluster.folder)
    cluster.serve("--node-grace", f"{GRACE}s").submit(*ticker.job)
    ticker.await_ticks()
    cluster.server.send_signal(how)
    assert ticker.goes_on_beyond_the_grace_period()


def test_a_shorter_grace_period_counts_only_once_the_node_knows_of_it(lab, cluster, ticking):
    node, ticker = ticking
    lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    lab.node("b").start()
    node.agent.kill()
    cluster.kill_server()
    cluster.serve("--no-agent", "--node-grace", "100ms")
    ticker.await_ticks(run=2)
    assert ticker.ticks() == sorted(ticker.ticks())


def test_a_machine_that_takes_over_a_nodes_name_waits_for_the_former(
    lab, cluster, ticking, another
):
    node, ticker = ticking
    lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    node.agent.kill()
    until(lambda: cluster.node_states()["a"] != "ready")
    another("spare").start(
        "agent", "--name", "a", "--server", cluster.address, "--token", cluster.token
    )
    ticker.await_ticks(run=2)
    assert ticker.ticks() == sorted(ticker.ticks())


def test_runs_die_with_their_keeper_even_if_no_agent_is_left(lab, ticking):
    node, ticker = ticking
    lab.careful.submit(*ticker.job)
    ticker.await_ticks()
    node.agent.kill()
    node.agent.wait()
    os.kill(node.keeper, signal.SIGKILL)
    until(lambda: not is_alive(ticker.first_pid))
