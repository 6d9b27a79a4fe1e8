"""Selections, tables, help, and finding the server."""

import json
import re
import signal

import pytest
from harness import assert_peak_memory_below

COMMANDS = "run submit jobs show logs watch wait cancel queue nodes status serve agent stop"


@pytest.mark.parametrize("command", COMMANDS.split())
def test_help_has_examples_and_needs_no_server(cluster, command):
    assert f"  {command} " in cluster.run("--help").stdout
    assert f"berth {command}" in cluster.run(command, "--help").stdout.split("Examples:")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sumbit"], "did you mean 'submit'?"),
        (["jobs", "--stat", "failed"], "did you mean '--state'?"),
        (["jobs", "--state", "done"], "is not one of queued, active"),
        (["cancel"], "name the jobs"),
        (["cancel", "--all-users", "--set", ""], "--set: the value is empty"),
        (["show", "twelve"], "is not a job id"),
        (["submit", "--time", "90", "--", "true"], "write 90s, 90m or 90h"),
        (["queue", "create"], "name one queue"),
        (["serve", "--no-agent", "--cpus", "2"], "there is none with --no-agent"),
    ],
)
def test_misuse_exits_with_2(cluster, arguments, message):
    assert message in cluster.error(*arguments, code=2)


def test_without_a_server_it_says_how_to_start_one(cluster):
    assert "berth serve --detach" in cluster.error("jobs")
    assert "berth serve --detach" in cluster.error("wait", "1", "--server", cluster.address)
    assert "berth serve --detach" in cluster.error("run", "--", "true", code=125)


def test_a_server_is_found_by_flag_then_environment_then_config(served):
    elsewhere = {"BERTH_STATE": str(served.folder / "none")}
    config = served.folder / ".config/berth/config.yaml"
    config.parent.mkdir(parents=True)
    config.write_text(f"server: {served.address}\ntoken: {served.token}\n")
    served.run("status", env=elsewhere)
    assert "not valid" in served.error("status", env=elsewhere | {"BERTH_TOKEN": "wrong"})

    wrong = elsewhere | {"BERTH_SERVER": served.http}
    assert served.http in served.error("status", env=wrong)
    served.run("status", "--server", served.address, env=wrong)


def test_a_state_folder_that_is_named_never_leads_to_another_server(served):
    env = {"BERTH_SERVER": served.address, "BERTH_TOKEN": served.token}
    assert "no server is running in" in served.error("stop", "--state", "unused", env=env)
    served.run(
        "status", "--state", served.state, env={"BERTH_SERVER": "wrong:1", "BERTH_TOKEN": "x"}
    )


def test_filters_combine_over_live_and_finished_jobs(served, gate):
    served.run("queue", "create", "q")
    good = served.submit("--set", "a", "--name", "x", "--", "true")
    bad = served.submit("--set", "a", "--queue", "q", "--", "false")
    served.run("wait", code=1)
    served.await_history()
    array = served.submit("--set", "b", "--name", "x", "--cpus", "4", "-a", "1-2", *gate.job())

    assert served.ids() == [good, bad, array]
    assert served.ids("--set", "a") == [good, bad]
    assert served.ids("--name", "x") == [good, array]
    assert served.ids("--queue", "q", "--state", "failed,queued") == [bad]
    assert served.ids("--state", "queued") == [f"{array}_2"]
    assert served.ids("--node", "here") == [good, bad, f"{array}_1"]
    assert served.ids(array, good, f"{array}_1") == [good, f"{array}_1", f"{array}_2"]
    assert served.ids(served.show(bad)["id"]) == [bad]
    assert served.ids("--since", "1h", "--all-users") == [good, bad, array]
    assert served.ids("--since", "2999-01-01") == served.ids("--user", "other") == []
    assert "there is no job 99" in served.error("jobs", "99")


def test_a_bare_list_has_the_live_jobs_and_the_last_20_that_ended(served, gate):
    early = served.submit(*gate.job())
    (served.folder / "many.json").write_text(json.dumps([{"command": ["true"]}] * 25))
    many = served.submit("many.json", "--set", "many", "--cpus", "3").split()
    served.run("wait", "--set", "many")
    assert served.ids() == [early, *many[5:]]
    gate.open()
    served.run("wait", early)
    served.await_history()
    assert served.ids() == [early, *many[6:]]
    assert served.ids("--all") == [early, *many]


def test_wait_succeeds_only_if_something_was_selected_and_all_of_it_succeeded(served):
    job = served.submit("--array", "0-1", "--", "sh", "-c", "exit $BERTH_ARRAY_INDEX")
    assert served.error("wait", job) == "berth: 1 succeeded, 1 failed\n"
    served.run("wait", f"{job}_0")
    assert "no jobs match" in served.error("wait", "--set", "empty")


def waiting_array(served, size):
    served.run("cordon", "queue", "default")
    return served.submit("--array", f"1-{size}", "--", "true")


def test_a_long_table_has_each_row_once_and_columns_that_only_widen(served):
    job = waiting_array(served, 20_000)
    heading, *rows = served.run("jobs", job).stdout.splitlines()
    assert [row.split()[0] for row in rows] == [f"{job}_{n}" for n in range(1, 20_001)]
    columns = [row.index("queued") for row in rows]
    assert columns[0] == heading.index("STATE")
    assert columns == sorted(columns)
    assert len(set(columns)) == 2


@pytest.mark.parametrize("ignores_sigpipe", [False, True])
def test_a_huge_table_streams_and_a_closed_pipe_ends_it_quietly(served, ignores_sigpipe):
    job = waiting_array(served, 1_000_000)
    # Python ignores SIGPIPE, and passes that on unless it restores the signals.
    listing = served.start("jobs", job, restore_signals=not ignores_sigpipe)
    assert listing.stdout.readline().startswith("ID ")
    assert_peak_memory_below(listing, 100)
    listing.stdout.close()
    assert listing.stderr.read() == ""
    assert listing.wait() == -signal.SIGPIPE


def test_tables_are_aligned_and_users_text_cannot_drive_the_terminal(served):
    served.submit("--name", "a\x1b[2J\nb", "--", "true")
    served.finish(served.submit("--name", "é", "--", "sh", "-c", r"printf '\033[2J'; false"))
    served.run("wait", "1")
    heading, *rows = served.run("jobs").stdout.splitlines()
    assert [row.index("local/here") for row in rows] == [heading.index("NODE")] * 2
    for command in (["jobs"], ["show", "1", "2"], ["watch", "1"]):
        assert "\x1b" not in served.run(*command).stdout


def test_a_terminal_gets_colour_a_progress_bar_and_a_question(served, gate):
    served.run("run", "--", "true")
    assert "\x1b[32msucceeded" in served.on_terminal("jobs")[1]
    assert "\x1b" not in served.on_terminal("jobs", env={"NO_COLOR": "1"})[1]
    assert re.search(r"\[#+\] 1/1", served.on_terminal("wait", "1")[1])

    job = served.submit("--set", "s", "--array", "1-3", *gate.job())
    code, shown = served.on_terminal("cancel", "--set", "s", typed=b"n\n")
    assert (code, "Cancel 3 jobs?" in shown, served.show(job)["state"]) == (1, True, "active")
    assert served.on_terminal("cancel", "--set", "s", "--reason", "why", typed=b"y\n")[0] == 0
    assert served.show(f"{job}_1")["reason"].endswith(": why")


def test_show_marks_defaults_and_prints_a_failures_last_output(served):
    job = served.submit("--cpus", "2", "--", "sh", "-c", "seq 100000; exit 1")
    served.run("wait", job, code=1)
    facts, tail = served.run("show", job).stdout.split("Last output\n")
    assert re.search(r"CPUs +2\n", facts)
    assert re.search(r"Grace +30s \(default\)\n", facts)
    assert (len(tail), tail[-13:]) == (16 * 1024, "99999\n100000\n")
