"""mesos-rxjava's example framework, Sleepy. SLEEPY_CLASSPATH has it and its libraries."""

import subprocess
from pathlib import Path

import pytest
from harness import until
from programs import given

MAIN = "com.mesosphere.mesos.rx.java.example.framework.sleepy.Sleepy"


@pytest.fixture
def sleepy(master):
    class_path, started = given("SLEEPY_CLASSPATH"), []

    def start(role, seconds):
        uri = f"http://sleepy:{master.cluster.token}@{master.address}/api/v1/scheduler"
        env = master.cluster.env | {"SLEEP_SECONDS": seconds}
        started.append(
            subprocess.Popen(["java", "-cp", class_path, MAIN, uri, "0.5", role], env=env)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def count(cluster, queue, state):
    return len(cluster.ids("--queue", queue, "--state", state, "--expand"))


def sleeps(seconds):
    found = 0
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += file.read_bytes() == f"sleep\0{seconds}\0".encode()
        except OSError:
            continue
    return found


RESERVED = ("--reserve", "naps:cpus=1", "--reserve", "naps:mem=512")


@pytest.mark.parametrize(("role", "queue"), [("*", "default"), ("naps", "naps")])
def test_it_sees_its_tasks_finish_and_launches_more(master, sleepy, role, queue):
    master.serve(*RESERVED)
    sleepy(role, "0.1")
    until(lambda: master.page("/metrics/snapshot")["master/tasks_finished"] >= 20)
    first = master.cluster.show("1")
    assert (first["queue"], first["state"]) == (queue, "succeeded")
    assert "SLEEP_SECONDS=0.1\n" in master.cluster.run("logs", "1").stdout
    metrics = master.page("/metrics/snapshot")
    assert metrics["master/tasks_error"] == metrics["master/tasks_failed"] == 0


def test_when_it_is_killed_its_tasks_end_and_the_room_returns(master, sleepy):
    master.serve()
    process = sleepy("*", "86399")
    until(lambda: sleeps("86399") == 8)
    process.kill()
    master.cluster.run("run", "--cpus", "4", "--", "true")
    assert (sleeps("86399"), count(master.cluster, "default", "cancelled")) == (0, 8)


def test_it_shares_equally_with_a_queue_and_a_cordon_stops_its_offers(master, sleepy):
    cluster = master.serve().cluster
    cluster.run("queue", "create", "native")
    sleepy("*", "1")
    until(lambda: count(cluster, "default", "active") == 8)
    # These jobs outlast the test, so they would keep any CPUs that they took beyond their half.
    cluster.submit("--queue", "native", "--cpus", "0.5", "--array", "1-100", "--", "sleep", "600")
    until(lambda: count(cluster, "default", "succeeded") >= 30)
    until(
        lambda: (count(cluster, "default", "active"), count(cluster, "native", "active")) == (4, 4)
    )

    cluster.run("cordon", "node", "here", "--reason", "r")
    launched = len(cluster.ids("--queue", "default"))
    until(lambda: count(cluster, "default", "active") == 0)
    assert master.page("/metrics/snapshot")["master/outstanding_offers"] == 0
    assert len(cluster.ids("--queue", "default")) == launched
