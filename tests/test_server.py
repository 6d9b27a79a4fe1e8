"""Starting, stopping and configuring a server, and who may call it."""

import re
import signal
import stat
import subprocess

import pytest
from berth.v1 import api_pb2
from harness import BERTH, ROOT, is_alive, terminate, until


def test_health_needs_no_token_and_foreign_origins_are_refused(served):
    assert served.get("/health")[0] == 204
    assert served.get("/nothing")[0] == 404
    assert served.get("/health", Origin="http://elsewhere.example")[0] == 403


def test_no_file_in_the_state_folder_is_open_to_others(cluster):
    cluster.serve(umask=0).run("run", "--", "echo", "hi")
    modes = {
        file.name: stat.S_IMODE(file.stat().st_mode)
        for file in cluster.state.rglob("*")
        if not file.is_dir()
    }
    assert {"token", "log.db", "keeper.socket", "1_0.1.out"} <= modes.keys()
    assert set(modes.values()) == {0o600}


def test_no_auth_takes_anyone_but_checks_the_host(cluster):
    assert cluster.serve("--no-auth").api("").GetStatus(api_pb2.GetStatusRequest()).epoch == 1
    assert cluster.get("/health")[0] == 204
    assert cluster.get("/health", Host="rebound.example")[0] == 403


def test_no_auth_is_refused_beyond_loopback(cluster):
    assert "loopback only" in cluster.error("serve", "--host", "0.0.0.0", "--insecure", "--no-auth")


def test_two_servers_cannot_open_one_folder_or_one_port(served):
    assert "another server is running" in served.error(
        "serve", "--listen", ":0", "--grpc-listen", ":0"
    )
    other = ["serve", "--detach", "--no-agent", "--state", "other", "--listen", ":0"]
    assert "the port is in use" in served.error(*other, "--grpc-listen", served.address)
    served.run("run", "--", "true")


@pytest.mark.usefixtures("_root")
def test_a_busy_default_port_is_replaced_for_good(cluster):
    # The server runs in its own network namespace, where nothing else uses the default ports.
    first = cluster.start(
        "serve", "--no-agent", "--state", "first",
        prefix=["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"],
    )  # fmt: skip
    assert "127.0.0.1:50051" in first.stdout.readline() + first.stdout.readline()
    inside = ["nsenter", f"--net=/proc/{first.pid}/ns/net"]

    def port_of_second():
        second = cluster.start("serve", "--no-agent", prefix=inside)
        banner = second.stdout.readline() + second.stdout.readline()
        cluster.run("stop", prefix=inside)
        return re.search(r":(\d+)", banner)[1]

    picked = port_of_second()
    assert picked != "50051"
    assert port_of_second() == picked


def test_detach_returns_when_ready_and_stop_leaves_jobs_running(cluster, gate):
    assert cluster.address in cluster.run("serve", "--detach", *cluster.listen_flags).stdout
    server = cluster.json("status")["pid"]
    try:
        job = cluster.submit(*gate.job())
        (pid,) = gate.await_arrivals()
        assert "1 job still running" in cluster.run("stop").stderr
        until(lambda: not is_alive(server))
    finally:
        terminate(server)
    assert is_alive(pid)

    cluster.serve().run("stop", "--cancel-jobs")
    assert cluster.server.wait() == 0
    assert not is_alive(pid)
    assert cluster.serve().show(job)["state"] == "cancelled"


def test_a_signal_stops_it_cleanly_while_clients_are_connected(served, gate):
    served.submit(*gate.job("echo up"))
    for client in (served.start("logs", "-f", "1"), served.start("watch", "1")):
        assert client.stdout.readline()
    served.server.send_signal(signal.SIGTERM)
    assert served.server.wait() == 0


def test_flags_win_over_the_config_file(cluster):
    config = cluster.folder / "berth.yaml"
    config.write_text("cpus: 3\nmemory: 5G\nno_auth: false\nresource: {seat: 2}\n")
    capacity = cluster.serve("--config", config, "--cpus", "7").json("status")["capacity"]
    assert (capacity["cpu_millis"], capacity["memory_bytes"], capacity["named"]["seat"]) == (
        7000,
        5 << 30,
        2,
    )

    config.write_text("cpus: 3\nnode-grase: 1m\n")
    message = f"{config}:2: node-grase: unknown key; did you mean 'node-grace'?"
    assert message in cluster.error("serve", "--config", config)


def test_history_expires_but_numbers_are_never_used_again(cluster, gate):
    flags = ["--history-retention", "300ms", "--event-retention", "300ms", "--cpus", "2"]
    cluster.serve(*flags)
    live = cluster.submit(*gate.job())
    old = cluster.submit("--", "true")
    until(lambda: "past the retention" in cluster.run("show", old, code=None).stderr)
    until(
        lambda: (
            "past retention"
            in cluster.run(
                "watch", "--cursor", "1", "--set", "none", "--until-idle", code=None
            ).stderr
        )
    )
    cluster.kill_server()
    assert cluster.serve(*flags).ids() == [live]
    assert cluster.submit("--", "true") == "3"


def test_the_demo_runs_and_cleans_up(folder):
    env = {"PATH": "/usr/bin:/bin", "TMPDIR": folder}
    demo = subprocess.run(
        [ROOT / "tools/demo.sh", BERTH], env=env, capture_output=True, text=True, check=True
    )
    assert "3_4: teaching finished part 4" in demo.stdout
    assert "12 succeeded" in demo.stdout
    assert list(folder.iterdir()) == []
