import csv
import json
from xml.etree import ElementTree

from harness import ROOT

EXAMPLE = ROOT / "examples" / "simulation.yaml"


def test_the_example_writes_a_summary_tables_and_charts(cluster):
    printed = cluster.json("simulate", EXAMPLE, "--output", "results")
    results = cluster.folder / "results"
    assert json.loads((results / "summary.json").read_text()) == printed
    assert printed["succeeded"] == printed["jobs"] == 6030
    assert printed["preemptions"] > 0

    jobs = list(csv.DictReader((results / "jobs.csv").read_text().splitlines()))
    assert len(jobs) == 6030
    assert sum(int(job["preemptions"]) for job in jobs) == printed["preemptions"]
    shares = csv.DictReader((results / "shares.csv").read_text().splitlines())
    late = next(
        row for row in shares if row["queue"] == "training" and float(row["time_seconds"]) > 3700
    )
    assert (float(late["share"]), float(late["fair_share"])) == (0.7, 0.75)
    for chart in ("utilisation", "shares", "queued", "waits"):
        assert ElementTree.parse(results / f"{chart}.svg").find("{*}polyline").get("points")


def test_policy_flags_apply_and_a_terminal_gets_a_progress_bar(cluster):
    assert cluster.json("simulate", EXAMPLE, "--protected-fraction", 10)["preemptions"] == 0
    code, shown = cluster.on_terminal("simulate", EXAMPLE)
    assert code == 0
    assert "/6030  jobs" in shown
    assert "6030 succeeded" in shown


def test_past_use_evens_out_gangs_and_small_jobs_over_eight_weeks(cluster):
    def ratio(*flags):
        workload = ROOT / "examples" / "gangs-and-small-jobs.yaml"
        queues = cluster.json("simulate", workload, "--until", "56d", *flags)["queues"]
        less, more = sorted(queue["mean_share"] for queue in queues)
        assert less + more > 0.5
        return more / less

    assert ratio() < 1.15
    assert ratio("--usage-half-life", 0) > 2


def test_a_bad_line_is_named_and_nothing_is_written(cluster):
    (cluster.folder / "log.swf").write_text("; MaxProcs: 4\n1 0 0 10\n")
    assert "log.swf:2: the line has 4 columns" in cluster.error("simulate", "log.swf", "-o", "out")
    assert not (cluster.folder / "out").exists()


def test_ignored_limits_still_cut_the_runs(cluster):
    (cluster.folder / "log.swf").write_text("1 0 0 500 8 -1 -1 8 60 -1 1 1 1 -1 -1 -1 -1 -1\n")
    summary = cluster.json("simulate", "log.swf", "--nodes", 200_000, "--ignore-limits")
    assert (summary["nodes"], summary["succeeded"], summary["span_seconds"]) == (200_000, 1, 60)
    assert "has no effect" in cluster.run("simulate", EXAMPLE, "--ignore-limits").stderr


def test_jobs_can_be_held_begin_later_be_exclusive_and_recur(cluster):
    (cluster.folder / "a.yaml").write_text("""
clusters:
- name: c
  nodeTemplates: [{number: 2, totalResources: {resources: {cpu: 8, memory: 8Gi}}}]
---
queues:
- name: q
  jobTemplates:
  - &job
    id: held
    number: 1
    hold: 1h
    requirements: {resourceRequirements: {requests: {cpu: 1}}}
    runtimeDistribution: {minimum: 90m}
  - {<<: *job, id: late, hold: 0s, begin: 2h}
  - {<<: *job, id: whole, hold: 0s, number: 3, exclusive: true, earliestSubmitTime: 5h}
  - {<<: *job, id: hourly, hold: 0s, repeat: {numTimes: 3, every: '0 * * * tue'}}
""")
    assert "it was skipped" in cluster.run("simulate", "a.yaml", "--output", "out").stderr
    jobs = csv.DictReader((cluster.folder / "out" / "jobs.csv").read_text().splitlines())
    hours = [job["start_seconds"] and float(job["start_seconds"]) / 3600 for job in jobs]
    assert hours == [1, 2, 5, 5, 6.5, 24, "", 26]


SMALL = """clusters:
- name: c
  nodeTemplates:
  - {number: 2, labels: {rack: a}, totalResources: {resources: {cpu: 1, memory: 1Gi}}}
---
queues:
- name: q
  %s
  jobTemplates:
  - &job
    user: ana
    number: 4
    requirements: {resourceRequirements: {requests: {cpu: 1}}}
    runtimeDistribution: {minimum: 10m}
"""


def small_workload(cluster, more="", setting="weight: 1"):
    (cluster.folder / "a.yaml").write_text(SMALL % setting + more)
    return "a.yaml"


def test_a_reservation_admits_only_its_subjects(cluster):
    more = """  - {<<: *job, reservation: r}
  - {<<: *job, reservation: r, user: ben, number: 1}
  - {<<: *job, reservation: r, user: cy, groups: [lab]}
---
reservations:
- {name: r, start: 1h, end: 3h, allNodes: true, for: ["user:ana", "group:lab"]}
"""
    result = cluster.run("simulate", small_workload(cluster, more))
    assert "refused 1 job;" in result.stderr
    assert "ben may not use the reservation 'r'" in result.stderr
    more += "- {name: s, start: 2h, end: 4h, allNodes: true, maintenance: true}\n"
    assert "'r' from 1h to 3h" in cluster.error("simulate", small_workload(cluster, more))


def test_a_limit_on_an_unknown_resource_names_its_line(cluster):
    workload = small_workload(cluster, setting="userLimits: [gpus2=2]")
    assert "a.yaml:8" in cluster.error("simulate", workload)


def test_users_can_share_a_queue_equally_and_gangs_can_prefer(cluster):
    def first_start_of_ben(setting):
        workload = small_workload(cluster, "  - {<<: *job, id: ben, user: ben}\n", setting)
        cluster.run("simulate", workload, "--output", "out")
        jobs = csv.DictReader((cluster.folder / "out" / "jobs.csv").read_text().splitlines())
        return min(float(job["start_seconds"]) for job in list(jobs)[4:])

    assert first_start_of_ben("fairUsers: true") < first_start_of_ben("fairUsers: false")
    gangs = small_workload(cluster, "  - {<<: *job, gangCardinality: 2, prefer: [rack]}\n")
    (level,) = cluster.json("simulate", gangs)["levels"]
    assert (level["label"], level["gangs"]) == ("rack", 2)
    plain = small_workload(cluster, "  - {<<: *job, prefer: [rack]}\n")
    assert "it is for gangs" in cluster.error("simulate", plain)
