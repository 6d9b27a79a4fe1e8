"""Arrays made from ranges, lines and rows; their limits; and retrying the members that failed."""

import pytest
from berth.v1 import api_pb2, types_pb2
from harness import ROOT, until

EXAMPLES = ROOT / "examples"


def counts(cluster, job):
    return {state: n for state, n in cluster.show(job)["members"].items() if n}


def test_the_example_runs_a_job_for_each_row(served):
    job = served.submit("--each-row", EXAMPLES / "parameters.csv", EXAMPLES / "fit.sh")
    served.run("wait", job)
    assert [path.read_text() for path in sorted(served.folder.glob(f"logs/fit-{job}-*.out"))] == [
        "fitting small at 0.1 (quick)\n",
        "fitting small at 0.01 (slow, but steady)\n",
        "fitting large at 0.1\n",
        "fitting large at 0.01 (the default)\n",
    ]
    served.await_history()
    assert served.show(f"{job}_3")["spec"]["table"]["values"] == ["large", "0.1", ""]
    assert "4 succeeded" in served.run("jobs").stdout.splitlines()[1]


@pytest.mark.parametrize(
    "saved",
    [
        b'a,b\n1,"x\ny"\n2,5" disk\n',
        b'\xef\xbb\xbfa;b;;\r\n;;;\r\n1;"x\r\ny";;\r\n\r\n2;"5"" disk";;\r\n;;;\r\n',
        'a\tb\r\n1\t"x\ny"\r\n2\t5" disk'.encode("utf-16"),
        b'sep=;\n"a"; "b"\n 1 ;"x\ny"\n2;5" disk\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(served, saved):
    (served.folder / "t.csv").write_bytes(saved)
    shown = served.run("run", "--each-row", "t.csv", "--", "sh", "-c", 'echo "$a=$b"').stdout
    assert shown == '1_1: 1=x\n1_1: y\n1_2: 2=5" disk\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a,b\n1,2\n1,2,3\n", "t.csv:3: the line has 3 cells"),
        ('a,b\n1,"2\n3,4\n', "t.csv:2: a quote is not closed"),
        ("a,a\n1,2\n", "t.csv:1: there are two columns 'a'"),
        ("1,2\n3,4\n", "the first row must name the columns"),
        ("PATH\n/x\n", "would replace a variable"),
        ("a, b;a b\n1,5;2\n", "there are two columns 'a_b'"),
        ("Title\na,b\n1,2\n", "t.csv:2: the line has 2 cells"),
        ("Title;;\na;b\n1;2\n", "t.csv:2: column 2 has no name"),
        ("a,b\n", "has no row below its header"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(served, text, error):
    (served.folder / "t.csv").write_text(text)
    assert error in served.error("submit", "--each-row", "t.csv", "--", "true")


def test_lines_stay_text_and_outlive_a_restart(cluster):
    cluster.serve("--no-agent", "--event-retention", "1s")
    (cluster.folder / "in").write_text("a b\n\n$(touch hacked)\r\n")
    with (cluster.folder / "in").open() as lines:
        job = cluster.submit("--each-line", "-", "--", "printenv", "BERTH_LINE", stdin=lines)
    until(lambda: (now := cluster.json("status"))["snapshot_sequence"] == now["log_sequence"])
    cluster.kill_server()
    cluster.serve().run("wait", job)
    assert cluster.run("logs", job).stdout == "1_1: a b\n1_2: $(touch hacked)\n"


def test_a_cap_holds_members_back_and_can_be_changed(served, gate):
    job = served.submit("--array", "1-20:2%2", "--cpus", "0.1", *gate.job())
    gate.await_arrivals(2)
    assert counts(served, job) == {"active": 2, "queued": 8}
    assert served.json("why", job)["reason"] == "its array runs at most 2 members at once"
    served.run("update", job, "--at-once", "5")
    gate.await_arrivals(5)
    assert counts(served, job) == {"active": 5, "queued": 5}
    gate.open()
    served.run("wait", job)


def test_a_sweep_stops_after_its_failures_and_a_retry_reruns_only_the_rest(served):
    (served.folder / "in").write_text("a\nb\nc\nd\ne\nf\n")
    script = 'echo "$BERTH_LINE" >> ran; [ -e fixed ] || [ $((BERTH_ARRAY_INDEX % 2)) = 1 ]'
    flags = ("--each-line", "in", "--at-once", "1", "--max-failures", "2")
    job = served.submit(*flags, "--", "sh", "-c", script)
    served.finish(job)
    assert counts(served, job) == {"succeeded": 2, "failed": 2, "cancelled": 2}
    assert served.show(f"{job}_6")["reason"] == "its array stopped after 2 failures"

    second = served.run("retry", job).stdout.strip()
    assert counts(served, served.finish(second)["short_id"]) == {"failed": 2, "cancelled": 2}
    (served.folder / "fixed").touch()
    served.await_history()
    third = served.run("retry", job).stdout.strip()
    served.run("wait", third)
    assert served.show(third)["spec"]["retry_of"] == int(second)
    assert served.ids(third) == [f"{third}_{index}" for index in (2, 4, 5, 6)]
    assert (served.folder / "ran").read_text().split() == list("abcd" + "bd" + "bdef")
    assert "no selected job is left to retry" in served.run("retry", job).stderr


def test_what_someone_cancelled_is_retried_only_if_asked_for(served, gate):
    job = served.submit(*gate.job())
    served.run("cancel", job)
    assert served.json("retry", job)["retried"] == 0
    assert served.json("retry", job, "--state", "cancelled")["retried"] == 1


def test_a_sweep_over_the_api(served):
    spec = types_pb2.JobSpec(
        main=[{"command": ["printenv", "seed"]}],
        table={"columns": ["seed"], "values": ["7", "8"]},
        at_once=1,
    )
    (job,) = served.api().Submit(api_pb2.SubmitRequest(jobs=[spec])).jobs
    served.run("wait", job.short_id)
    assert served.run("logs", job.short_id).stdout == "1_1: 7\n1_2: 8\n"


def test_only_an_array_has_a_cap(served):
    assert "only an array" in served.error("submit", "--at-once", "2", "--", "true")


def test_a_cap_that_comes_while_a_member_stops_lets_the_rest_go_on(served, gate):
    job = served.submit("--array", "1-3", "--cpus", "4", *gate.job(before="trap '' TERM"))
    gate.await_arrivals()
    served.run("cancel", f"{job}_1")
    served.run("update", job, "--at-once", "1")
    gate.open()
    assert counts(served, served.finish(job)["short_id"]) == {"cancelled": 1, "succeeded": 2}


def test_an_array_of_many_ranges_is_whole_after_an_update_and_in_history(cluster):
    cluster.serve("--no-agent", "--event-retention", "1s")
    job = cluster.submit("--array", ",".join(str(n * n) for n in range(3000)), "--", "true")
    cluster.run("update", f"{job}_25", "--cpus", "2")
    cluster.run("update", job, "--time", "1h")
    until(lambda: (now := cluster.json("status"))["snapshot_sequence"] == now["log_sequence"])
    cluster.kill_server()
    cluster.serve("--no-agent").run("cancel", job)
    cluster.await_history()
    cluster.kill_server()
    assert len(cluster.serve("--no-agent").show(f"{job}_36")["spec"]["array"]) == 3000
    assert sum(path.stat().st_size for path in cluster.state.glob("*.db")) < 10 << 20
