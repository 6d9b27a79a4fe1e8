"""berth submit --every, berth schedules and berth unschedule."""

import time

import pytest
from harness import until

TRUE = ("--", "true")
YEARLY = ("--every", "@yearly")


def schedules(cluster, *flags, **options):
    listed = cluster.json("schedules", *flags, **options)["schedules"]
    return {f"{one['owner']}/{one['name']}": one for one in listed}


def test_firings_outlast_an_outage_and_respect_the_rights_of_the_moment(cluster):
    cluster.serve("--no-agent")
    cluster.run("queue", "create", "night", "--permit", "group:lab=submit")
    users = {name: cluster.user(name, "--group", "lab") for name in ("ana", "bob", "eve")}
    # The steps up to the outage must not straddle a full minute.
    until(lambda: time.time() % 60 < 45, pause=0.2)
    for env in users.values():
        cluster.submit("--every", "* * * * *", "--queue", "night", *TRUE, env=env)
    cluster.run("user", "update", "bob", "--group", "none")
    (token,) = (one for one in cluster.json("token")["tokens"] if one["user"] == "eve")
    cluster.run("token", "revoke", token["id"])
    due = schedules(cluster, "--all-users")["ana/true"]["next_time_us"]

    cluster.kill_server()
    until(lambda: time.time() > due / 1e6, patience=70, pause=0.2)
    cluster.serve("--no-agent")
    until(lambda: schedules(cluster, "--all-users")["eve/true"]["refused"])
    cluster.kill_server()
    cluster.serve("--no-agent")

    (job,) = cluster.ids("--all-users")
    assert (cluster.show(job)["owner"], cluster.show(job)["spec"]["schedule"]) == ("ana", "true")
    table = cluster.run("schedules", "--all-users").stdout
    assert f"job {job}" in table
    assert "refused: bob may not submit in queue 'night'" in table
    assert "refused: eve has no valid token" in table


def test_the_zone_is_the_clients_unless_the_line_names_one(served):
    tokyo = {"TZ": "Asia/Tokyo"}
    assert served.submit(*YEARLY, "--name", "a", *TRUE, env=tokyo) == "a"
    line = "TZ=Europe/Berlin 30 2 * * *"
    said = served.run("submit", "--every", line, "--name", "b", *TRUE, env=tokyo).stderr
    assert "daylight saving skips 02:30" in said
    assert "daylight saving repeats 02:30" in said
    zones = [one["time_zone"] for one in schedules(served).values()]
    assert zones == ["Asia/Tokyo", "Europe/Berlin"]
    assert "name one" in served.error("submit", *YEARLY, *TRUE, env={"TZ": "XYZ-3"}, code=2)


def test_a_script_and_a_pipeline_can_be_scheduled(served):
    (served.folder / "a.sh").write_text("#!/bin/sh\n#BERTH --every '0 3 1 1 *' --name a\ntrue\n")
    (served.folder / "b.yaml").write_text(
        "jobs:\n"
        "- {name: first, command: ['true'], every: '@yearly'}\n"
        "- {name: second, command: ['true'], every: '@yearly', after: first}\n"
    )
    assert served.submit("--dry-run", "a.sh") == ""
    assert served.submit("a.sh") == "a"
    assert served.submit("--set", "nightly", "b.yaml") == "nightly"
    assert served.ids() == []


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (("--every", "0 0 30 2 *"), 2, "never fires"),
        (("--every", "daily"), 2, "a cron line has 5"),
        ((*YEARLY, "--hold"), 1, "cannot go with --hold"),
        ((*YEARLY, "--begin", "2h"), 1, "cannot go with --begin"),
        ((*YEARLY, "--key", "k"), 1, "cannot go with --key"),
        ((*YEARLY, "--after", "1"), 1, "only on each other"),
        ((*YEARLY, "--queue", "nope"), 1, "there is no queue"),
    ],
)
def test_what_makes_no_sense_is_refused(served, flags, code, cause):
    assert cause in served.error("submit", *flags, *TRUE, code=code)
    assert schedules(served) == {}


def test_only_a_submission_makes_a_schedule_and_only_a_schedule_marks_a_job(served):
    assert "berth submit" in served.error("run", *YEARLY, *TRUE, code=None)
    served.error("retry", "1", *YEARLY, code=2)
    served.post("Submit", status=400, jobs=[{"main": [{"command": ["true"]}], "schedule": "a"}])


def test_users_keep_to_their_own_schedules(cluster):
    cluster.serve("--no-agent")
    permits = ("--permit", "user:ana=submit", "--permit", "user:bob=watch")
    cluster.run("queue", "create", "night", *permits)
    ana, bob, eve = (cluster.user(name) for name in ("ana", "bob", "eve"))
    cluster.run("user", "update", "ana", "--queue", "night")
    cluster.submit(*YEARLY, *TRUE, env=ana | {"SECRET": "hush"})
    cluster.submit(*YEARLY, *TRUE, env=eve)
    assert "already" in cluster.error("submit", *YEARLY, *TRUE, env=ana)
    assert "may not submit" in cluster.error("submit", *YEARLY, "--queue", "night", *TRUE, env=eve)

    assert list(schedules(cluster, "--all-users", env=eve)) == ["eve/true"]
    assert schedules(cluster, "--all-users", env=bob)["ana/true"]["command"] == ""
    assert "hush" not in cluster.run("schedules", "--json", "--all-users").stdout
    remove = ("unschedule", "--user", "ana", "true")
    assert "has no schedule" in cluster.error(*remove, env=eve)
    assert "may not cancel" in cluster.error(*remove, env=bob)

    cluster.run("user", "update", "ana", "--queue", "default")
    assert "berth unschedule --user ana" in cluster.error("queue", "delete", "night")
    cluster.run("unschedule", "true", env=ana)
    assert "1 schedule" in cluster.run("remove", "user", "eve").stderr
    assert schedules(cluster, "--all-users") == {}
