"""berth usage."""

import csv
import io
from datetime import datetime

import pytest
from harness import BUILD, until

pytestmark = pytest.mark.each_store

ZONE = {"TZ": "Asia/Kathmandu"}  # This zone's midnight is not on a whole hour of UTC.


class Clock:
    """A fake wall clock for the processes that get `env`. It moves only when it is set."""

    def __init__(self, folder):
        self.file = folder / "clock"
        library = BUILD / "src" / "base" / "libtesting_clock.so"
        self.env = {"LD_PRELOAD": str(library), "TEST_CLOCK": str(self.file)}

    def set(self, local_time):
        seconds = int(datetime.fromisoformat(f"{local_time}+05:45").timestamp())
        self.file.with_suffix(".new").write_text(str(seconds))
        self.file.with_suffix(".new").replace(self.file)


def usage(cluster, *flags):
    return list(csv.DictReader(io.StringIO(cluster.run("usage", "--csv", *flags, env=ZONE).stdout)))


def test_a_job_across_midnight_a_preemption_and_a_restart_is_charged_once(cluster):
    clock = Clock(cluster.folder)
    clock.set("2026-02-28 22:00:00")
    cluster.serve("--no-agent", env=clock.env)
    cluster.agent("sim", "--simulate", "1", "--gpus", "8", env=clock.env)
    job = cluster.submit("--cpus", "4", "--gpus", "2", "--memory", "8G", "--", "sleep", "999999")

    def await_run(number):
        until(
            lambda: [run["state"] for run in cluster.show(job)["runs"]][number - 1 :] == ["running"]
        )

    def by_day():
        columns = ("runs", "requested_cpu_hours", "requested_gpu_hours")
        columns += ("requested_memory_gib_hours", "lost_to_preemption_cpu_hours")
        rows = usage(cluster, "--by", "day", "--since", "Feb 2026", "--until", "1.3.2026")
        return {row["day"]: [float(row[column]) for column in columns] for row in rows}

    await_run(1)
    clock.set("2026-03-01 00:36:00")
    cluster.run("preempt", job)
    await_run(2)
    cluster.kill_server()
    clock.set("2026-03-01 03:00:00")
    cluster.serve("--no-agent", "--history-retention", "1h", env=clock.env)
    expected = {"2026-02-28": [1, 8, 4, 16, 8], "2026-03-01": [1, 12, 6, 24, 2.4]}
    assert by_day() == expected
    until(lambda: cluster.node_states() == {"sim-1": "ready"})
    cluster.run("cancel", job)
    cluster.finish(job)
    assert by_day() == expected

    clock.set("2026-04-01 00:00:00")
    cluster.kill_server()
    cluster.serve("--no-agent", "--history-retention", "1h", env=clock.env)
    until(lambda: cluster.run("show", job, code=None).returncode != 0, "the job to expire")
    assert by_day() == expected
    (night,) = usage(cluster, "--since", "2026-02-28 23:30", "--until", "2026-03-01 1am")
    assert float(night["requested_cpu_hours"]) == 6


def test_a_month_ago_is_in_the_month_before(cluster):
    clock = Clock(cluster.folder)
    clock.set("2026-12-31 12:00:00")
    cluster.serve("--no-agent", env=clock.env)
    said = cluster.run("usage", "--since", "1 month ago", env=clock.env | ZONE).stderr
    assert "from 2026-11-30 12:00:00" in said


def test_groups_filters_and_what_was_used(served):
    served.run("queue", "create", "ml/vision")
    burn = ("--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done")
    served.run("run", "--queue", "ml/vision", "--cpus", "2", "--label", "project==1+1", *burn)
    served.run("run", "--label", "project=a,b", "--", "true")
    served.run("run", "--", "true")
    assert [(row["queue"], row["runs"]) for row in usage(served)] == [
        ("default", "2"),
        ("ml/vision", "1"),
    ]
    (row,) = served.json("usage", "--queue", "ml")["rows"]
    assert 0 < row["used"]["cpu"] < row["requested"]["cpu"]
    assert served.json("usage", "--user", "nobody")["rows"] == []
    assert served.json("usage", "--label", "project=a,b")["rows"][0]["runs"] == 1
    assert served.json("usage", "--since", "yesterday", "--until", "Sunday")["rows"] != []
    sheet = csv.reader(io.StringIO(served.example("monthly-usage.sh", "this month").stdout))
    assert [row[1] for row in sheet] == ["project", "", "'=1+1", "a,b"]
    assert "CPU HOURS" in served.run("usage", "--by", "user,month").stdout


def test_a_lost_node_is_counted_apart(cluster):
    cluster.serve("--no-agent", "--node-grace", "200ms")
    agent = cluster.agent("sim", "--simulate", "1")
    job = cluster.submit("--no-requeue", "--", "sleep", "1000")
    agent.kill()
    cluster.finish(job)
    (row,) = cluster.json("usage")["rows"]
    assert row["lost_to_node_faults"] == row["requested"] != row["lost_to_preemption"]


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (("--since", "3/4/2026"), "ambiguous; write 2026-04-03 or 2026-03-04"),
        (("--since", "today", "--until", "2020"), "is not before the end"),
        (("--by", "team"), "is not one of queue, user, label:KEY"),
    ],
)
def test_bad_flags(cluster, flags, error):
    assert error in cluster.error("usage", *flags, code=2)
