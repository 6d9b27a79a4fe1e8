"""FindJobs and GroupJobs, checked against what ListJobs returns for the same jobs."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from harness import until

FIELDS = {"name": "name", "queue": "queue", "job_set": "job_set", "user": "owner"}
EVERYONE = {"all_users": True}


def spec(command, **fields):
    return {"main": [{"command": command.split()}], **fields}


def listed(cluster, selection, token=None):
    parts = cluster.post("ListJobs", token, selection=selection)
    return [job for part in parts for job in part["jobs"]]


def ids(jobs):
    return [job["short_id"] for job in jobs]


def found_ids(cluster, token=None, **request):
    return ids(row["job"] for row in cluster.post("FindJobs", token, **request)["rows"])


def node_of(job):
    return job["runs"][-1]["node"] if job["runs"] else ""


def counted(counts):
    return +Counter(counts)


def settle(cluster, live):
    until(lambda: (now := cluster.post("GetStatus"))["queued"] + now["runs"] == live)
    cluster.await_history()


@pytest.mark.each_store
def test_pages_and_groups_agree_with_the_list_across_blocks_of_history(cluster):
    cluster.serve("--no-agent").agent("sim", "--simulate", "20")
    for queue in ("a", "b"):
        cluster.run("queue", "create", queue, "--permit", "user:ana=submit")
    chance, ana = random.Random(1), cluster.mint("--user", "ana")

    def some(count, **more):
        return [
            spec(
                chance.choice(["true", "true", "false"]),
                name=chance.choice(["Align", "sort", "émile"]),
                queue=chance.choice("ab"),
                job_set=f"set-{chance.randrange(5)}",
                **more,
            )
            for _ in range(count)
        ]

    # The jobs are in three places: a sealed block of history, history's rows after that block, and
    # memory. Each place also has members of arrays.
    members = {"array": [{"first": 3, "last": 21, "step": 3}]}
    for token, count in ((None, 4100), (ana, 150)):
        cluster.post("Submit", token, jobs=some(count) + some(2, **members))
        settle(cluster, live=0)
    cluster.run("cordon", "queue", "a")
    cluster.run("cordon", "queue", "b")
    cluster.post("Submit", ana, jobs=some(40) + some(3, **members))
    cluster.run("cancel", "4296_9", "4297")
    cluster.await_history()

    everything = listed(cluster, EVERYONE)
    assert len(everything) == 4290 + 7 * 7
    for token, selection in [
        (None, EVERYONE),
        (ana, EVERYONE),
        (None, EVERYONE | {"states": ["failed", "queued"], "queue": "a"}),
        (None, EVERYONE | {"search": "ALI", "job_set": "set-2"}),
        (None, EVERYONE | {"node": node_of(everything[0])}),
        (None, EVERYONE | {"since_time_us": everything[4200]["submit_time_us"]}),
        (None, EVERYONE | {"until_time_us": everything[4200]["submit_time_us"]}),
        (None, {"ids": ["7", "4101", "4296", "4253_6"]}),
    ]:
        jobs = listed(cluster, selection, token)
        states = Counter(job["state"] for job in jobs)
        first = cluster.post("FindJobs", token, selection=selection)
        assert (first["total_rows"], counted(first["counts"])) == (len(jobs), states)
        assert ids(row["job"] for row in first["rows"]) == ids(jobs)[:-51:-1]
        for field, key in (FIELDS | {"end_time": "end_time_us"}).items():
            page = {"offset": 5, "limit": 30, "ascending": True}
            found = found_ids(cluster, token, selection=selection, sort_by=field, page=page)
            assert found == ids(sorted(jobs, key=lambda job, key=key: job[key]))[5:35], field
        for field in (*FIELDS, "state", "node"):
            wanted = Counter(
                (node_of(job) if field == "node" else job[FIELDS.get(field, field)], job["state"])
                for job in jobs
            )
            groups = cluster.post("GroupJobs", token, selection=selection, group_by=field)["groups"]
            assert wanted == {
                (group["name"], state): count
                for group in groups
                for state, count in counted(group["counts"]).items()
            }
            sizes = [sum(group["counts"].values()) for group in groups]
            assert sizes == sorted(sizes, reverse=True)


def test_arrays_and_gangs_fold_into_a_row_each(cluster):
    cluster.serve("--no-agent")
    gang = spec("true", gang={"id": "g", "size": 3})
    huge = spec("true", array=[{"first": 1, "last": 10_000_000}])
    cluster.post("Submit", jobs=[huge, spec("true"), gang, gang | {"job_set": "other"}])
    cluster.run("cancel", "1_5")

    def rows(**selection):
        found = cluster.post("FindJobs", fold=True, selection=selection)["rows"]
        return [(row["gang"], row["size"], counted(row["job"].get("members"))) for row in found]

    assert rows() == [
        ("g", 3, {"queued": 2}),
        ("", 0, {}),
        ("", 10_000_000, {"queued": 9_999_999, "cancelled": 1}),
    ]
    assert rows(states=["cancelled"]) == [("", 10_000_000, {"cancelled": 1})]
    assert found_ids(cluster, selection={"gang": "g"}) == ["4", "3"]
    assert found_ids(cluster, page={"offset": 3, "limit": 2}) == ["1_10000000", "1_9999999"]
    assert cluster.post("Cancel", selection={"gang": "g"})["cancelled"] == 2


def test_blocks_expire_with_their_jobs(cluster):
    def blocks():
        with closing(sqlite3.connect(cluster.state / "history.db")) as history:
            return history.execute("SELECT count(*) FROM job_blocks").fetchone()[0]

    cluster.serve("--no-agent").post("Submit", jobs=[spec("true")] * 5000)
    cluster.post("Cancel", selection=EVERYONE)
    cluster.await_history()
    assert (blocks(), cluster.post("FindJobs")["total_rows"]) == (1, 5000)
    cluster.run("stop")
    cluster.serve("--no-agent", "--history-retention", "1s", "--event-retention", "1s")
    until(lambda: blocks() == 0)
    until(lambda: cluster.post("FindJobs")["total_rows"] == 0)


@pytest.mark.parametrize(
    ("method", "request_", "words"),
    [
        ("FindJobs", {"page": {"limit": 1001}}, "above the limit of 1000"),
        ("FindJobs", {"page": {"offset": 2**32 - 1}}, "beyond row 10000"),
        ("FindJobs", {"sort_by": "colour"}, "sort_by"),
        ("GroupJobs", {}, "group_by: choose"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(cluster, method, request_, words):
    error = cluster.serve("--no-agent").post(method, status=400, **request_)["error"]
    assert words in error["message"]
