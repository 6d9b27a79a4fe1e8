"""Tokens, joining, and the accounts under which jobs run."""

import base64
import itertools
import os
import pwd
import shlex
import signal
import stat
from pathlib import Path

import grpc
import pytest
from berth.agent import agent_pb2
from berth.v1 import api_pb2
from harness import until


def pasted(cluster, *flags):
    """Runs `token create`, and returns the arguments of the berth command that it prints."""
    program, *words = shlex.split(cluster.run("token", "create", *flags).stdout)
    assert program == "berth"
    return words


def attach(cluster, token, *messages):
    call = cluster.api().channel.stream_stream(
        "/berth.agent.Agents/Attach",
        agent_pb2.AgentMessage.SerializeToString,
        agent_pb2.ServerMessage.FromString,
    )
    # After the messages, the request stream stays open for as long as the server runs.
    requests = itertools.chain(messages, iter(cluster.server.wait, -signal.SIGKILL))
    return call(requests, metadata=[("authorization", f"Bearer {token}")], timeout=60)


def hello(executor="hosts", version=1):
    node = {"executor": executor, "name": "n", "capacity": {"cpu_millis": 1, "memory_bytes": 1}}
    return agent_pb2.AgentMessage(
        hello={"protocol_version": version, "agent_id": "a", "journal_id": "j", "nodes": [node]}
    )


@pytest.mark.each_store
def test_a_token_outlives_a_restart_and_revoking_it_ends_its_watch(cluster):
    ana = cluster.serve("--no-agent").user("ana", "--group", "lab")
    cluster.kill_server()
    assert cluster.serve("--no-agent").json("login", env=ana) == {
        "user": "ana",
        "groups": ["lab", "everyone"],
        "rights": [],
    }
    watch = cluster.start("watch", cluster.submit("--", "true", env=ana), env=ana)
    assert "submitted" in watch.stdout.readline()
    (token,) = cluster.json("token", "list")["tokens"]
    cluster.run("token", "revoke", token["id"])
    assert "revoked" in watch.communicate(timeout=30)[1]
    assert "revoked" in cluster.error("jobs", env=ana)


def test_replacing_the_administrators_token_ends_its_watch(cluster):
    old = {"BERTH_TOKEN": cluster.serve("--no-agent").token}
    watch = cluster.start("watch", cluster.submit("--", "true"), env=old)
    assert "submitted" in watch.stdout.readline()
    (cluster.state / "token").unlink()
    cluster.run("reload", env=old)
    assert "replaced" in watch.communicate(timeout=30)[1]
    assert "not valid" in cluster.error("jobs", env=old)
    cluster.run("cancel", "1")


def test_a_token_expires(served):
    brief = served.user("ana", "--expires", "1s")
    until(lambda: "expired at" in served.run("jobs", env=brief, code=None).stderr)
    assert "expired" in served.run("token", "list").stdout


def test_basic_takes_a_token_as_the_password_and_ignores_the_name(served):
    pair = base64.b64encode(f"root:{served.mint('--user', 'ana')}".encode()).decode()
    assert served.get("/metrics", Authorization=f"Basic {pair}")[0] in (200, 503)
    assert served.get("/routes", Authorization=f"Basic {pair}") == (
        403,
        "ana is not an administrator\n",
    )


def test_no_secret_is_stored_or_logged_or_left_among_the_arguments(cluster):
    cluster.run("serve", "--detach", "--no-agent", *cluster.listen_flags)
    try:
        secrets = [cluster.mint("--user", "ana"), cluster.mint("--agent")]
        cluster.run("jobs", "--token", secrets[0])
        assert secrets[0] not in cluster.error("token", "revoke", secrets[0])
        agent = cluster.agent("node", f"--token={secrets[1]}")
        assert secrets[1] not in Path(f"/proc/{agent.pid}/cmdline").read_text()
        cluster.run("run", "--", "true")
    finally:
        cluster.run("stop")
    files = [file for file in cluster.state.rglob("*") if file.is_file() and file.name != "token"]
    assert {"server.log", "log.db"} <= {file.name for file in files}
    for secret in [cluster.token, *(each.rpartition("_")[2] for each in secrets)]:
        assert [file for file in files if secret.encode() in file.read_bytes()] == []


def test_a_machine_and_a_colleague_join_with_one_command_each(cluster, another):
    cluster.serve("--tls", "--no-agent")
    machine, laptop = another("machine"), another("laptop")
    agent = machine.start(*pasted(cluster, "--agent"), "--name", "second", stderr=None)
    until((machine.state / "joined.yaml").exists)
    agent.kill()
    agent.wait()
    until(lambda: cluster.node_states() != {"second": "ready"})
    machine.start("agent", "--name", "second", stderr=None)

    me = pwd.getpwuid(os.geteuid()).pw_name
    assert me in laptop.run(*pasted(cluster, "--user", me)).stdout
    assert laptop.run("run", "--", "echo", "hello").stdout == "hello\n"
    assert "not an administrator" in laptop.error("stop", "--cancel-jobs")
    for file in (laptop.folder / ".config/berth/config.yaml", machine.state / "joined.yaml"):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_token_goes_to_no_server_of_another_cluster(cluster, another):
    token = cluster.serve("--tls", "--no-agent").mint("--user", "ana")
    other = another("other").serve("--tls", "--no-agent")
    laptop = another("laptop")
    assert "not of the cluster" in laptop.error(
        "login", "--server", other.address, "--token", token
    )
    assert not (laptop.folder / ".config").exists()


def test_an_agent_can_be_only_its_executor_and_must_speak_the_protocol(cluster):
    token = cluster.serve("--no-agent").mint("--agent", "--executor", "east")
    assert "add --executor east" in cluster.error("agent", "--token", token)
    assert "a user's token" in cluster.error("agent", env=cluster.user("ana"))
    with pytest.raises(grpc.RpcError, match=r"speaks version 99 .* upgrade the older"):
        next(attach(cluster, token, hello("east", version=99)))
    posing = agent_pb2.AgentMessage(
        node_changes=[{"name": "n", "spec": {"executor": "east", "launched_by": "yarn"}}]
    )
    with pytest.raises(grpc.RpcError, match="launched_by"):
        list(attach(cluster, token, hello("east"), posing))
    cluster.agent("node", "--token", token, "--executor", "east")


def test_an_agent_cannot_report_on_the_run_of_another(served, gate):
    job = served.submit(*gate.job())
    gate.await_arrivals()
    forged = hello()
    forged.reports.add(id={"number": int(job), "run": 1}, end={"exit_code": 9})
    assert next(attach(served, served.mint("--agent"), forged)).HasField("welcome")
    gate.open()
    assert served.finish(job)["state"] == "succeeded"


@pytest.mark.usefixtures("_root")
def test_a_root_agent_runs_each_job_as_its_owner_who_reaches_nothing_else(cluster, another):
    cluster.serve("--no-agent")
    machine = another("machine")
    token = {"BERTH_TOKEN": cluster.mint("--agent")}
    agent = machine.start(*pasted(cluster, "--agent"), "--name=node", env=token, stderr=None)
    until((machine.state / "joined.yaml").exists)
    daemon, nobody = cluster.user("daemon"), cluster.user("nobody")
    assert cluster.run("run", "--", "id", "-un", env=daemon).stdout == "daemon\n"

    private = [file for file in machine.state.rglob("*") if not file.is_dir()]
    assert {"joined.yaml", "keeper.socket", "1_0.1.out"} <= {file.name for file in private}
    private += [cluster.state / "token", cluster.state / "log.db", f"/proc/{agent.pid}/environ"]
    script = 'for f; do if test -r "$f" || test -w "$f"; then echo "$f"; fi; done; '
    script += "env | grep TOKEN; id -un"
    assert (
        cluster.run("run", "--", "sh", "-c", script, "sh", *private, env=nobody).stdout
        == "nobody\n"
    )
    assert "another user's" in cluster.error("logs", "1", env=nobody)

    stranger = cluster.finish(cluster.submit("--", "true", env=cluster.user("no-such-account")))
    assert stranger["state"] == "failed"
    assert "no-such-account" in stranger["reason"]


@pytest.mark.usefixtures("_root")
def test_only_its_owner_can_enter_a_job(served, gate):
    served.run("queue", "update", "default", "--permit", "user:daemon=all")
    nobody = served.user("nobody")
    job = served.submit(*gate.job(), env=nobody)
    gate.await_arrivals()
    assert served.run("exec", job, "--", "id", "-un", env=nobody).stdout == "nobody\n"
    assert "another user's" in served.error(
        "exec", job, "--", "id", env=served.user("daemon"), code=125
    )


@pytest.mark.usefixtures("_root")
def test_another_accounts_job_fails_to_start_as_clearly_as_ones_own(served):
    nobody = served.user("nobody")
    assert "not found" in served.error("run", "--", "no-such-program", env=nobody, code=127)
    for path in ("/proc/self/timerslack_ns", "/dev/stdout"):
        for env in (nobody, {}):
            job = served.finish(served.submit("--output", path, "--", "echo", "1", env=env))
            assert (job["state"], path in job["reason"]) == ("failed", True)


def test_an_agent_without_root_takes_others_jobs_only_if_told_to(unprivileged):
    cluster = unprivileged.serve("--name", "here")
    ana = cluster.user("ana")
    cluster.run("run", "--", "true")
    assert "--shared-account" in cluster.error("submit", "--", "true", env=ana)
    cluster.agent("open", "--shared-account")
    assert cluster.run("run", "--", "id", "-un", env=ana).stdout == "nobody\n"


def test_usage_shows_others_only_to_those_who_may_watch(served):
    served.run("run", "--", "true")
    by_user = ("usage", "--by", "user")
    assert served.json(*by_user)["rows"] != []
    assert served.json(*by_user, env=served.user("ana"))["rows"] == []


def test_a_user_is_held_to_the_rate(cluster):
    ana = cluster.api(cluster.serve("--no-agent", "--request-rate", "2").mint("--user", "ana"))
    with pytest.raises(grpc.RpcError, match=r"RESOURCE_EXHAUSTED[\s\S]*a second"):
        all(ana.GetStatus(api_pb2.GetStatusRequest()) for _ in range(1000))
    cluster.run("status", env=cluster.user("bo"))


def test_a_user_is_held_to_the_number_of_open_calls(cluster):
    ana = cluster.api(cluster.serve("--no-agent", "--max-calls", "2").mint("--user", "ana"))
    watches = [ana.Watch(api_pb2.WatchRequest()) for _ in range(2)]
    for watch in watches:
        next(watch)
    with pytest.raises(grpc.RpcError, match="2 calls open"):
        ana.GetStatus(api_pb2.GetStatusRequest())
    cluster.run("status", env=cluster.user("bo"))
