"""PyPI's mesoshttp, which speaks JSON, and mesos-go's msh, which speaks protobuf."""

import queue
import subprocess
import threading

import pytest
from harness import PATIENCE, ROOT, until
from mesos_client import task, value
from mesoshttp.client import MesosClient


def test_mesoshttp_runs_reconciles_and_kills_tasks(master, gate, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    cluster = master.serve().cluster
    client = MesosClient([f"http://{master.address}"], frameworkName="né", max_reconnect=1)
    client.requests_auth = ("anyone", cluster.token)
    client.set_role("python")
    tasks = [task("quick", "echo é"), task("slow", gate.job())]
    updates = queue.Queue()

    def launch(offers):
        for offer in offers:
            own = [each | {"agent_id": offer.get_offer()["agent_id"]} for each in tasks]
            tasks.clear()
            offer.accept(own) if own else offer.decline()

    def await_states(*wanted):
        left = set(wanted)
        while left:
            status = updates.get(timeout=PATIENCE)["status"]
            left.discard((status["task_id"]["value"], status["state"]))

    client.on(MesosClient.OFFERS, launch)
    client.on(MesosClient.UPDATE, updates.put)
    thread = threading.Thread(target=client.register, daemon=True)
    thread.start()
    await_states(("quick", "TASK_FINISHED"), ("slow", "TASK_RUNNING"))
    assert cluster.run("logs", *cluster.ids("--name", "quick")).stdout == "é\n"
    agent = master.page("/state")["slaves"][0]["id"]
    client.get_driver().reconcile([{"task_id": value("slow"), "agent_id": value(agent)}])
    await_states(("slow", "TASK_RUNNING"))
    client.get_driver().kill(agent, "slow")
    await_states(("slow", "TASK_KILLED"))
    client.get_driver().tearDown()
    until(lambda: not thread.is_alive())
    assert [each["name"] for each in master.page("/state")["completed_frameworks"]] == ["né"]


@pytest.mark.parametrize(
    ("flags", "script", "code"), [([], "echo $0", 0), ([], "exit 1", 3), (["-pod"], "true", 3)]
)
def test_msh(master, flags, script, code):
    # msh cannot send a password.
    cluster = master.serve("--no-auth").cluster
    command = [
        ROOT / "build/interop/msh",
        "-master",
        master.address,
        *flags,
        "--",
        "/bin/sh",
        "-c",
        script,
        "hi",
    ]
    result = subprocess.run(
        command, env=cluster.env, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert result.returncode == code, result.stderr
    if code == 0:
        assert cluster.run("logs", "1").stdout == "hi\n"
    assert ("no task groups" in result.stderr) == bool(flags)
