"""Notices: `submit --notify` and `serve --notify-command`, and the examples for them."""

import email.policy
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from armada_rest import Rest
from harness import ROOT, until

EXAMPLES = ROOT / "examples"
NODE = ("--name", "here", "--cpus", "4", "--memory", "4G", "--metrics-interval", "50ms")
AWKWARD_NAME = "$(touch ran) `x` <!channel> =?utf-8?q?=0ABcc:_eve?="


class Inbox:
    """A file to which a server's command appends its notices."""

    def __init__(self, folder):
        self.path = folder / "notices"
        self.path.touch()
        self.command = f"cat >> {self.path}"

    def wait_for(self, count):
        until(lambda: self.path.read_text().count("\n") >= count, f"{count} notices")
        return [json.loads(line) for line in self.path.read_text().splitlines()]


@pytest.fixture
def inbox(folder):
    return Inbox(folder)


def await_outcome(cluster, outcome, count):
    """Waits until so many notices have had this outcome, and none waits."""

    def is_reached():
        value = Rest(cluster).metrics()
        counted = value("berth_notices_total", outcome=outcome)
        return (counted, value("berth_notices_waiting")) == (count, 0)

    until(is_reached, f"{count} notices to be {outcome}")


def test_a_job_tells_of_its_start_failure_and_end_and_of_no_secret(cluster, inbox):
    cluster.serve(*NODE, "--notify-command", inbox.command)
    flags = ("--notify", "start,end,failure", "--name", AWKWARD_NAME, "--env", "KEY=hunter2")
    job = cluster.submit(*flags, "--", "sh", "-c", "echo hunter2; exit 3")
    notices = inbox.wait_for(3)
    assert [notice["event"] for notice in notices] == ["start", "failure", "end"]
    assert {(notice["short_id"], notice["name"]) for notice in notices} == {(job, AWKWARD_NAME)}
    assert (notices[2]["member"]["state"], notices[2]["member"]["exit_code"]) == ("failed", 3)
    assert "hunter2" not in inbox.path.read_text()
    assert not (cluster.folder / "ran").exists()
    assert "start,end,failure" in cluster.run("show", job).stdout


@pytest.mark.parametrize("group", [("--array", "1-3"), ("--gang", "3")])
def test_an_array_or_a_gang_sends_one_notice_for_each_event(cluster, inbox, group):
    cluster.serve(*NODE, "--notify-command", inbox.command)
    cluster.run("wait", cluster.submit("--notify", "start,end,failure", *group, "--", "true"))
    await_outcome(cluster, "sent", 2)
    start, end = inbox.wait_for(2)
    assert (start["event"], end["event"]) == ("start", "end")
    assert (end["members"], end["succeeded"]) == (3, 3)


def test_a_nearing_limit_is_told_while_the_job_runs(cluster, inbox, gate):
    cluster.serve(*NODE, "--notify-command", inbox.command)
    assert "the job has no --time" in cluster.error("submit", "--notify", "time-limit", *gate.job())
    cluster.submit("--time", "1h", "--notify", "time-limit@59m59s", *gate.job())
    (notice,) = inbox.wait_for(1)
    assert (notice["event"], notice["member"]["state"]) == ("time_limit", "active")


def test_a_job_file_and_an_annotation_can_ask_too(cluster, inbox):
    cluster.serve(*NODE, "--images", "ignore", "--notify-command", inbox.command)
    (cluster.folder / "own").write_text("{command: 'true', notify: [start, end]}")
    size = {"cpu": "1", "memory": "64Mi"}
    container = {
        "name": "main",
        "image": "alpine",
        "command": ["true"],
        "resources": {"requests": size, "limits": size},
    }
    item = {"annotations": {"berth/notify": "start,end"}, "podSpec": {"containers": [container]}}
    (cluster.folder / "pod").write_text(json.dumps({"jobs": [item]}))
    for name in ("own", "pod"):
        assert cluster.show(cluster.submit(name))["spec"]["notify"]["events"] == ["start", "end"]


def test_a_server_without_a_command_says_so(served):
    assert "without --notify-command" in served.error("submit", "--notify", "end", "--", "true")
    (served.folder / "s.sh").write_text("#!/bin/sh\n#SBATCH --mail-type=END\n")
    result = served.run("submit", "s.sh")
    assert "warning: the server sends no notices" in result.stderr
    served.run("wait", result.stdout.strip())


@pytest.mark.parametrize("command", ["exit 1", "exec sleep 600"])
def test_a_command_that_fails_or_hangs_is_counted(cluster, command):
    cluster.serve(*NODE, "--notify-command", command, "--notify-timeout", "200ms")
    cluster.run("wait", cluster.submit("--notify", "start,end", "--", "true"))
    await_outcome(cluster, "failed", 2)


def test_a_slow_command_holds_up_no_job_and_no_other_user(cluster, inbox, gate):
    command = f"tee -a {inbox.path} | grep -q slow && flock -s {gate.path} true; true"
    cluster.serve(*NODE, "--notify-command", command, "--notify-timeout", "10m")
    for _ in range(10):
        cluster.run("wait", cluster.submit("--notify", "end", "--name", "slow", "--", "true"))
    inbox.wait_for(1)
    # Whether ana's job can run here does not matter, so it waits for a node and is cancelled.
    cluster.run("cordon", "node", "here")
    job = cluster.submit("--notify", "end", "--", "true", env=cluster.user("ana"))
    cluster.run("cancel", job)
    assert [notice["short_id"] for notice in inbox.wait_for(2)] == ["1", job]
    gate.open()
    await_outcome(cluster, "sent", 11)


@pytest.mark.each_store
def test_a_restart_sends_what_waited_and_nothing_older(cluster, inbox, gate):
    command = f"tee -a {inbox.path} | grep -q slow && flock -s {gate.path} true; true"
    cluster.serve(*NODE, "--notify-command", command, "--notify-timeout", "10m")
    for name in ("sent", "slow", "waiting"):
        cluster.run("wait", cluster.submit("--notify", "end", "--name", name, "--", "true"))
    inbox.wait_for(2)
    cluster.run("stop")
    cluster.server.wait()

    cluster.serve(*NODE, "--notify-command", inbox.command)
    await_outcome(cluster, "sent", 2)
    notices = inbox.wait_for(4)
    assert [notice["name"] for notice in notices] == ["sent", "slow", "slow", "waiting"]
    assert notices[1] == notices[2]


def test_a_standby_sends_what_waited(postgres, cluster, another, inbox, gate):
    flags = ("--no-agent", "--database", postgres.url, "--lease", "2s", "--notify-command")
    first = another("first").serve(*flags, f"flock -s {gate.path} true")
    another("second").stand_by(*flags, inbox.command)
    job = first.submit("--notify", "end", "--", "true")
    first.run("cancel", job)
    first.kill_server()
    assert inbox.wait_for(1)[0]["summary"] == f"Job {job} (true) was cancelled"


def test_the_example_for_mail(cluster):
    sendmail, mail = cluster.folder / "bin" / "sendmail", cluster.folder / "mail"
    sendmail.parent.mkdir()
    sendmail.write_text(f'#!/bin/sh\necho "$@" > {mail}.to\ncat > {mail}\n')
    sendmail.chmod(0o755)
    example = f"{sys.executable} {EXAMPLES / 'notify-mail.py'} example.org"
    cluster.serve(*NODE, "--notify-command", f"PATH={sendmail.parent}:$PATH {example}")
    job = cluster.submit("--notify", "end", "--name", AWKWARD_NAME, "--", "true")
    await_outcome(cluster, "sent", 1)

    address = f"{cluster.show(job)['owner']}@example.org"
    assert mail.with_suffix(".to").read_text() == f"-i -- {address}\n"
    message = email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
    assert (message["To"], message["Bcc"]) == (address, None)
    assert message["Subject"] == f"[berth] Job {job} ({AWKWARD_NAME}) has succeeded"
    assert f"berth show {job}" in message.get_content()


def test_the_example_for_a_chat(cluster):
    posts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        threading.Thread(target=webhook.handle_request, daemon=True).start()
        url = cluster.folder / "url"
        url.write_text(f"http://127.0.0.1:{webhook.server_port}/hook\n")
        example = f"{sys.executable} {EXAMPLES / 'notify-chat.py'} {url}"
        cluster.serve(*NODE, "--notify-command", example)
        job = cluster.submit("--notify", "failure", "--name", "<!channel> `x`", "--", "false")
        await_outcome(cluster, "sent", 1)
    summary = f"Job {job} (&lt;!channel&gt; 'x') has failed with exit code 1"
    assert posts == [{"text": f"`{cluster.show(job)['owner']}: {summary}`"}]


def test_a_lead_that_is_longer_than_the_time_limit_gets_a_warning(cluster):
    cluster.serve("--no-agent", "--notify-command", "true")
    flags = ("--notify", "time-limit@2m", "--signal", "USR1@5m", "--", "true")
    fitting = cluster.run("submit", "--time", "1h", *flags)
    assert "time limit of only" not in fitting.stderr
    job = fitting.stdout.strip()
    cluster.run("cancel", job)
    for command in (
        ("submit", "--time", "1m", *flags),
        ("retry", job, "--state", "cancelled", "--time", "1m"),
    ):
        said = cluster.run(*command).stderr
        assert "--notify asks for 2m before a time limit of only 1m" in said
        assert "--signal asks for 5m before a time limit of only 1m" in said
