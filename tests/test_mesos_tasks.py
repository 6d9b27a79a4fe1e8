"""Tasks as jobs, and their status updates."""

import functools
import http.server
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest
from armada_rest import Rest
from harness import is_alive, until
from mesos_client import amounts, capabilities, ports, scalar, task, value


def states(updates):
    return " ".join(status["state"].removeprefix("TASK_") for status in updates)


def output(cluster, name):
    return cluster.run("logs", *cluster.ids("--name", name)).stdout


def seconds(amount):
    return {"nanoseconds": int(amount * 1e9)}


def test_a_task_is_a_job_with_a_sandbox_and_its_environment(master):
    cluster = master.serve("--metrics-interval", "50ms").cluster
    framework = master.subscribe(role="web")
    script = 'echo "$A $MESOS_FRAMEWORK_ID $MESOS_EXECUTOR_ID"; ls; pwd | grep -x "$MESOS_SANDBOX"'
    command = {
        "value": script,
        "environment": {"variables": [{"name": "A", "value": "{berth:id}"}]},
    }
    labels = {"labels": [{"key": "team", "value": "x"}]}
    offer = framework.offer()
    framework.launch(offer, task("t", command, cpus=0.5, labels=labels) | {"name": "greet"})
    updates = framework.follow("t")
    assert states(updates) == "STARTING RUNNING FINISHED"
    assert len({status["uuid"] for status in updates}) == 3
    assert all(status["agent_id"] == offer["agent_id"] for status in updates)

    said, *files, sandbox = output(cluster, "greet").splitlines()
    assert (said, files) == (f"{{berth:id}} {framework.id['value']} t", ["stderr", "stdout"])
    assert (Path(sandbox) / "stdout").read_text().startswith(said)
    cluster.await_history()
    job = cluster.show(*cluster.ids("--name", "greet"))
    assert (job["queue"], job["job_set"], job["state"]) == (
        "web",
        framework.id["value"],
        "succeeded",
    )
    assert job["spec"]["labels"] == {"team": "x", "mesos/task-id": "t"}
    assert Rest(cluster).metrics()("armada_scheduler_scheduled_jobs", queue="web") == 1
    # The task has ended, so its id can be used again.
    assert framework.run(task("t"))["state"] == "TASK_FINISHED"


def test_a_sandbox_goes_with_the_output_but_not_while_its_task_runs(master, gate):
    framework = master.serve("--output-retention", "1s").subscribe()
    framework.launch(framework.offer(), task("long", gate.job()), task("short", "mkdir -p a/b"))
    framework.follow("short")
    sandboxes = master.cluster.agent_folder("here") / "sandboxes"
    until(lambda: [path.name for path in sandboxes.iterdir()] == ["1_0-1"])


def test_without_a_shell_the_arguments_are_the_whole_argv(master):
    framework = master.serve().subscribe()
    command = {"shell": False, "value": "/bin/cat", "arguments": ["kitten", "/proc/self/cmdline"]}
    framework.run(task("t", command, cpus=0, mem=1))
    assert output(master.cluster, "t") == "kitten\0/proc/self/cmdline\0"


def test_uris_are_fetched_and_unpacked(master, folder):
    files = folder / "files"
    files.mkdir()
    (files / "run me").write_text("#!/bin/sh\ncat a b sub/c\nls kept*\n")
    (files / "c").write_text("3")
    with tarfile.open(files / "a.tar.gz", "w:gz") as archive:
        archive.add(files / "c", "a")
    with zipfile.ZipFile(files / "b.zip", "w") as archive:
        archive.writestr("b", "2")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=files)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{web.server_port}"
        uris = [
            {"value": f"{files}/run me", "executable": True},
            {"value": f"{site}/a.tar.gz?v=[1]"},
            {"value": f"file://{files}/b.zip"},
            {"value": f"{site}/c", "output_file": "sub/c"},
            {"value": f"{site}/c", "output_file": "kept.gz", "extract": False},
        ]
        framework = master.serve().subscribe()
        missing = task("missing", {"value": "true", "uris": [value(f"{site}/none")]})
        framework.launch(framework.offer(), task("t", {"value": "./run*", "uris": uris}), missing)
        assert framework.follow("t")[-1]["state"] == "TASK_FINISHED"
        failed = framework.follow("missing")[-1]
        web.shutdown()
    assert output(master.cluster, "t") == "323kept.gz\n"
    assert (failed["reason"], "404" in failed["message"]) == (
        "REASON_CONTAINER_LAUNCH_FAILED",
        True,
    )


@pytest.mark.parametrize(
    ("info", "reason", "words"),
    [
        (task("t", "exit 3"), None, "Command exited with status 3"),
        (task("t", "kill -9 $$"), None, "signal 9"),
        (
            task("t", {"shell": False, "value": "/none"}),
            "REASON_CONTAINER_LAUNCH_FAILED",
            "/none does not exist",
        ),
        (
            task("t", "sleep 600", max_completion_time=seconds(0.05)),
            "REASON_MAX_COMPLETION_TIME_REACHED",
            "50ms",
        ),
    ],
)
def test_a_failure_is_named_and_never_retried(master, info, reason, words):
    master.serve("--default-retry-policy", "always")
    policy = {"name": "always", "retryLimit": 3, "defaultAction": "Retry"}
    Rest(master.cluster)("POST", "/v1/retry-policy", policy)
    status = master.subscribe().run(info)
    assert (status["state"], status.get("reason")) == ("TASK_FAILED", reason)
    assert words in status["message"]
    assert len(master.cluster.show("1")["runs"]) == 1


@pytest.mark.usefixtures("_root")
def test_memory_is_limited_unless_the_task_lifts_the_limit(master):
    framework = master.serve().subscribe()
    greedy = "head -c 100M /dev/zero | tail"
    framework.launch(
        framework.offer(),
        task("t", greedy, mem=16),
        task("free", greedy + " >/dev/null", mem=16, limits={"mem": value("Infinity")}),
    )
    assert framework.follow("t")[-1]["reason"] == "REASON_CONTAINER_LIMITATION_MEMORY"
    assert framework.follow("free")[-1]["state"] == "TASK_FINISHED"


def test_a_kill_can_shorten_the_grace_period(master, gate):
    framework = master.serve().subscribe(capabilities=capabilities("TASK_KILLING_STATE"))
    stubborn = task(
        "t", gate.job(before="trap '' TERM"), kill_policy={"grace_period": seconds(600)}
    )
    framework.launch(framework.offer(), stubborn)
    (pid,) = gate.await_arrivals()
    until(lambda: master.cluster.show("1")["runs"][0]["state"] == "running")
    framework.call("kill", task_id=value("t"), agent_id=value("another"))
    assert master.cluster.show("1")["state"] == "active"
    framework.call("kill", task_id=value("t"))
    assert states(framework.follow("t", "TASK_KILLING")) == "STARTING RUNNING KILLING"
    assert is_alive(pid)
    framework.call("kill", task_id=value("t"), kill_policy={"grace_period": seconds(0)})
    assert states(framework.follow("t")) == "KILLED"
    framework.call("kill", task_id=value("t"))
    assert states(framework.follow("t")) == "LOST"


@pytest.mark.parametrize(("verb", "expected"), [("cancel", "KILLED"), ("preempt", "LOST")])
def test_an_operator_can_stop_a_task(master, gate, verb, expected):
    framework = master.serve().subscribe()
    framework.launch(framework.offer(), task("t", gate.job()))
    framework.follow("t", "TASK_RUNNING")
    master.cluster.run(verb, "1")
    assert states(framework.follow("t")) == expected


def test_an_invalid_task_gets_its_cause_and_its_resources_return(master):
    master.serve().cluster.run("queue", "create", "web", "--max-cpus", "3")
    framework = master.subscribe(role="web")
    docker = {"type": "DOCKER", "docker": {"image": "alpine"}}
    cases = {
        "a/b": ({}, "slash"),
        "agent": ({"agent_id": value("other")}, "agent_id"),
        "nothing": ({"resources": []}, "needs some"),
        "large": ({"resources": [scalar("mem", 5000)]}, "the offers have 4032 left"),
        "huge": ({"resources": [scalar("cpus", "Infinity")]}, "too large"),
        "negative": ({"resources": [scalar("cpus", -1)]}, "negative"),
        "tiny": ({"resources": [scalar("cpus", 0.0001)]}, "least amount"),
        "half": ({"resources": [scalar("gpus", 0.5)]}, "whole number"),
        "port": ({"resources": [ports((80, 80))]}, "ports [80-80]"),
        "overlap": ({"resources": [ports((31000, 31001), (31001, 31002))]}, "overlap"),
        "role": ({"resources": [scalar("cpus", 1, role="web")]}, "reserved for 'web'"),
        "dynamic": ({"resources": [scalar("cpus", 1, role="web", reservation={})]}, "dynamic"),
        "volume": ({"resources": [scalar("disk", 1, disk={})]}, "volumes"),
        "executor": (
            {"command": None, "executor": {"executor_id": value("e")}},
            "custom executors",
        ),
        "command": ({"command": {}}, "nothing to run"),
        "nul": ({"command": value("a\0b")}, "NUL"),
        "check": ({"health_check": {"type": "TCP"}}, "health_check"),
        "grace": ({"kill_policy": {"grace_period": seconds(-1)}}, "negative"),
        "limit": ({"limits": {"mem": value(1)}}, "less than"),
        "uri": ({"command": {"value": "x", "uris": [value("hdfs://a/b")]}}, "hdfs"),
        "escape": (
            {"command": {"value": "x", "uris": [{"value": "/a", "output_file": "../b"}]}},
            "inside the sandbox",
        ),
        "mount": ({"container": docker | {"volumes": [{}]}}, "volumes"),
        "image": ({"container": docker}, "no support for images"),
        "maximum": ({"resources": [scalar("cpus", 3.1)]}, "allows a job"),
    }
    offer = framework.offer()
    good = task("good", cpus=0.1)
    framework.launch(
        offer, good, *(task(name, cpus=0.1) | fields for name, (fields, _) in cases.items()), good
    )
    for name, (_, words) in cases.items():
        status = framework.update(name)
        assert (status["state"], status["source"], status["reason"]) == (
            "TASK_ERROR",
            "SOURCE_MASTER",
            "REASON_TASK_INVALID",
        )
        assert (words in status["message"], "uuid" in status) == (True, False), status
    assert "in use" in framework.update("good")["message"]
    assert states(framework.follow("good")) == "STARTING RUNNING FINISHED"
    assert amounts(*framework.waiting("offer"))["cpus"] == 4
    assert len(master.cluster.jobs("--queue", "web")) == 1


def test_an_image_is_the_jobs_image(master):
    framework = master.serve("--images", "ignore").subscribe()
    container = {
        "type": "MESOS",
        "mesos": {"image": {"type": "DOCKER", "docker": {"name": "alpine"}}},
    }
    assert framework.run(task("t", container=container))["state"] == "TASK_FINISHED"
    assert master.cluster.show("1")["spec"]["main"][0]["image"] == "alpine"


@pytest.mark.parametrize(
    ("container", "printed"),
    [
        ({"type": "DOCKER", "docker": {"image": "alpine"}}, "one two\n"),
        (
            {"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": "a"}}}},
            "two\n",
        ),
    ],
)
def test_only_the_docker_containerizer_passes_on_the_first_argument(master, container, printed):
    framework = master.serve("--images", "ignore").subscribe()
    command = {"shell": False, "value": "echo", "arguments": ["one", "two"]}
    assert framework.run(task("t", command, container=container))["state"] == "TASK_FINISHED"
    assert master.cluster.run("logs", "1").stdout == printed
    process = master.cluster.show("1")["spec"]["main"][0]
    assert process.get("after_entrypoint", False) == (container["type"] == "DOCKER")


def test_operations_that_berth_lacks_get_errors(master):
    framework = master.serve().subscribe()
    offer = framework.offer()
    group = {"task_group": {"tasks": [task("member", agent_id=offer["agent_id"])]}}
    framework.accept(
        [offer],
        [
            {"type": "RESERVE", "id": value("r")},
            {"type": "CREATE"},
            {"type": "LAUNCH_GROUP", "launch_group": group},
        ],
    )
    reserve, create = (framework.next("update_operation_status")["status"] for _ in range(2))
    assert (reserve["state"], reserve["operation_id"]) == ("OPERATION_ERROR", value("r"))
    assert ("dynamic reservations" in reserve["message"], "volumes" in create["message"]) == (
        True,
        True,
    )
    assert framework.update("member")["reason"] == "REASON_TASK_GROUP_INVALID"
    assert amounts(framework.offer()) == amounts(offer)


def test_a_stale_repeated_or_foreign_offer_launches_nothing(master):
    framework = master.serve("--offer-hold", "1h").subscribe(
        capabilities=capabilities("PARTITION_AWARE")
    )
    other = master.subscribe(suppressed=["*"])
    offer = framework.offer()
    other.launch(offer, task("foreign"))
    assert other.update("foreign")["state"] == "TASK_LOST"
    framework.launch(offer, task("twice"), also=[offer])
    framework.launch(offer, task("stale"))
    assert [framework.update(name)["state"] for name in ("twice", "stale")] == ["TASK_DROPPED"] * 2
    assert amounts(framework.offer()) == amounts(offer)
    assert master.cluster.jobs() == []


def test_an_update_is_repeated_and_holds_back_the_next_until_it_is_acknowledged(master):
    framework = master.serve().subscribe()
    framework.launch(framework.offer(), task("t", cpus=4))
    starting = framework.update("t")
    assert amounts(framework.offer())["cpus"] == 4
    framework.acknowledge(starting | {"uuid": "A" * 22 + "=="})
    framework.reconcile()
    answer = framework.update("t")
    assert (answer["state"], answer["reason"], "uuid" in answer) == (
        "TASK_STARTING",
        "REASON_RECONCILIATION",
        False,
    )
    assert framework.update("t") == starting
    framework.acknowledge(starting)
    framework.acknowledge(starting)
    assert states(framework.follow("t")) == "RUNNING FINISHED"


def test_frameworks_and_updates_survive_a_killed_server(master, gate):
    cluster = master.serve().cluster
    framework = master.subscribe(capabilities=capabilities("PARTITION_AWARE"))
    offer = framework.offer()
    framework.launch(offer, task("runs", gate.job(), more=[ports((31000, 31999))]), task("ended"))
    framework.follow("runs", "TASK_RUNNING")
    starting = framework.update("ended")
    old = framework.offer()
    cluster.finish("2")
    # These scripts are large enough to cause a snapshot, which must preserve the Mesos records.
    script = cluster.folder / "large.sh"
    for number in range(6):
        script.write_text(f"#!/bin/sh\n#{number}" + "x" * 3_000_000)
        cluster.run("wait", cluster.submit(script))
    cluster.kill_server()

    again = master.serve().subscribe(id=framework.id, capabilities=capabilities("PARTITION_AWARE"))
    updates = again.follow("ended")
    assert (updates[0], states(updates)) == (starting, "STARTING RUNNING FINISHED")
    assert amounts(again.offer())["ports"] == [(32000, 32000)]
    again.launch(old, task("late"))
    assert again.update("late")["state"] == "TASK_DROPPED"
    again.reconcile()
    assert again.update("runs")["state"] == "TASK_RUNNING"
    again.call(
        "reconcile",
        tasks=[{"task_id": value("ended"), "agent_id": offer["agent_id"]}, {"task_id": value("x")}],
    )
    assert [again.update(name)["state"] for name in ("ended", "x")] == ["TASK_GONE", "TASK_UNKNOWN"]

    # The task ends under a server that does not listen for Mesos.
    cluster.kill_server()
    cluster.serve("--name", "here")
    gate.open()
    cluster.finish("1")
    cluster.kill_server()
    assert states(master.serve().subscribe(id=framework.id).follow("runs")) == "FINISHED"


def test_a_full_disk_ends_the_streams_and_loses_no_update(small_disk, master, gate):
    framework = master.serve().subscribe()
    framework.launch(framework.offer(), task("t", gate.job()))
    framework.follow("t", "TASK_STARTING")
    running = framework.update("t")
    small_disk.fill_disk()
    assert framework.request("revive")[0] == 503
    small_disk.namespace.resize(small_disk.state, "64m")
    until(framework.ended.is_set)
    until(lambda: small_disk.run("submit", "--", "true", code=None).returncode == 0)
    again = master.subscribe(id=framework.id)
    gate.open()
    updates = again.follow("t")
    assert (updates[0], states(updates)) == (running, "RUNNING FINISHED")
