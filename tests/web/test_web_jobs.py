import re

import pytest
from harness import is_alive, until
from playwright.sync_api import expect


def test_find_a_waiting_job_read_why_follow_its_logs_and_cancel_it(served, tab, gate):
    served.submit("--name=hog", "--cpus=4", "--", "sleep", "999")
    script = gate.job(before="echo first; echo oops >&2", after="echo second; exec sleep 999")
    wanted = served.submit("--name=Needle", "--cpus=2", *script)
    served.submit("--name=hay", "--array=1-500", "--cpus=4", "--", "true")

    tab.sign_in().follow("Jobs")
    expect(tab.rows("Jobs")).to_have_count(3)
    tab.get_by_role("button", name="Queued").click()
    tab.keyboard.press("/")
    tab.keyboard.insert_text("needl")
    expect(tab.rows("Jobs")).to_have_count(1)
    tab.follow(f"{wanted} Needle")
    expect(tab.card("Why it waits")).to_contain_text(
        served.json("why", wanted)["reason"], ignore_case=True
    )
    expect(tab.card("Spec")).to_contain_text("2 CPU")

    served.run("cancel", "1")
    log = tab.get_by_role("log")
    expect(log).to_contain_text("oops")
    expect(tab.card("Timeline")).to_contain_text("Run 1 on")
    expect(tab.card("Use against request")).to_be_visible()
    (pid,) = gate.await_arrivals()
    gate.open()
    expect(log).to_have_text(re.compile(r"^(first\soops|oops\sfirst)\ssecond\s$"))

    tab.press("Cancel")
    tab.confirm("Cancel 1 job", "Cancelled 1 job.", Reason="wrong input")
    expect(tab.card("Why it was cancelled")).to_contain_text("wrong input")
    until(lambda: not is_alive(pid))
    with tab.expect_download() as saved:
        tab.press("Download")
    assert sorted(saved.value.path().read_text().split()) == ["first", "oops", "second"]
    tab.go_back()
    expect(tab.get_by_label("Name, job set or id")).to_have_value("needl")
    expect(tab.get_by_text("No job matches")).to_be_visible()


def test_a_failed_job_says_why_and_links_to_what_it_depends_on(served, tab):
    first = served.submit("--name=fetch", "--", "true")
    failed = served.submit(
        "--after", first, "--retries=1", "--", "sh", "-c", "echo $BERTH_RUN; exit 3"
    )
    served.finish(failed)
    tab.sign_in(path=f"jobs/{failed}")
    expect(tab.card("Why it failed")).to_contain_text("Exit code3")
    expect(tab.card("Timeline")).to_contain_text("Queued again")
    expect(tab.get_by_role("log")).to_have_text("2")
    tab.get_by_label("Run", exact=True).select_option("Run 1")
    expect(tab.get_by_role("log")).to_have_text("1")
    tab.card("Depends on").get_by_role("link", name="fetch").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("fetch")


def test_a_run_that_is_slow_to_start_says_what_it_waits_for(served, tab, gate):
    job = served.submit("--may-overlap", *gate.job())
    gate.await_arrivals()
    stalled = served.post("GetJob", id=job)
    stalled["runs"][0] |= {"state": "leased", "waits_for": "its directory /data"}
    tab.route("**/GetJob", lambda route: route.fulfill(json=stalled))
    tab.sign_in(path=f"jobs/{job}")
    expect(tab.card("Timeline")).to_contain_text("Starting; waiting for its directory /data")
    expect(tab.card("Spec")).to_contain_text("May overlapYes")


def test_every_view_has_an_address(cluster, tab):
    cluster.serve("--no-agent").run("queue", "create", "lab")
    for name in "bca":
        cluster.submit("--queue=lab", f"--name={name}", "--", "true")
    cluster.submit("--array=1-120", "--name=sweep", "--", "true")
    cluster.run("cancel", "4_1", "4_2")

    tab.sign_in(path="jobs")
    expect(tab.rows("Jobs").first).to_contain_text("2/120")
    tab.get_by_label("Group", exact=True).select_option("By queue")
    expect(tab.rows("Groups")).to_contain_text(["default120", "lab3"])
    tab.follow("lab")
    tab.follow("Job")
    tab.reload()
    expect(tab.rows("Jobs")).to_contain_text(["3 a", "1 b", "2 c"])
    assert tab.url.endswith("/ui/jobs?queue=lab&sort=name")

    tab.open("jobs?fold=no&page=2")
    tab.follow("Next")
    expect(tab.rows("Jobs")).to_have_count(23)
    tab.open("jobs?group=nonsense&sort=x&page=-1e99&state=a,b&since=__proto__")
    expect(tab.rows("Jobs")).to_have_count(4)
    tab.get_by_label("Name, job set or id").fill("4_7")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("Job 4_7 of array")).to_be_visible()
    tab.open("jobs/99")
    expect(tab.get_by_text("There is no job 99")).to_be_visible()


def test_bulk_changes_are_confirmed_and_touch_only_what_is_selected(cluster, tab):
    cluster.serve("--no-agent").agent("n", "--simulate", "1", "--cpus", "2")
    cluster.submit("--set=keep", "--", "sleep", "999")
    cluster.submit("--set=go", "--array=1-70", "--", "sleep", "999")
    until(lambda: cluster.json("status")["runs"] == 2)
    tab.sign_in(path="jobs?set=go")

    tab.get_by_label("Select job 2").check()
    tab.press("Cancel")
    tab.keyboard.press("Escape")
    tab.press("Reprioritize")
    tab.confirm("Reprioritize 70 jobs", "Reprioritized 70 jobs.", Priority="5")
    assert [cluster.show(job)["spec"]["priority"] for job in ("1", "2_70")] == [0, 5]

    tab.get_by_label("Select job 2").check()
    tab.press("Preempt")
    tab.confirm("Preempt 1 job", "Preempted 1 job.")
    until(lambda: cluster.show("2_1")["runs"][0].get("end", {}).get("cause") == "preempted")

    tab.open("jobs?set=go&fold=no")
    tab.get_by_label("Select this page").check()
    tab.press("Select all 70 jobs that match")
    latecomer = cluster.submit("--set=go", "--", "sleep", "999")
    tab.press("Cancel")
    tab.confirm("Cancel 70 jobs", "Cancelled 70 jobs.")
    assert cluster.ids("--state", "queued,active") == ["1", latecomer]

    tab.open("jobs?id=2_70")
    tab.get_by_label("Select job 2").check()
    tab.press("Retry")
    tab.confirm("Retry 1 job", "Retried 1 job.")
    assert cluster.ids("--expand", "4") == ["4_70"]


@pytest.mark.parametrize(
    ("verbs", "offer"),
    [
        ("submit,cancel", "Select all 2 jobs that match"),
        ("submit,watch", "Select all of mine that match"),
    ],
)
def test_selecting_all_spares_what_is_hidden_or_not_ones_own(cluster, tab, verbs, offer):
    cluster.serve("--no-agent").run("queue", "create", "q", "--permit", f"user:ana={verbs}")
    ana = cluster.user("ana")
    for env in (None, ana, ana):
        cluster.submit("--queue=q", "--", "true", env=env)
    tab.sign_in(ana["BERTH_TOKEN"], "jobs").get_by_label("Select job 3").check()
    tab.press(offer)
    tab.press("Cancel")
    tab.confirm("Cancel 2 jobs", "Cancelled 2 jobs.")
    assert cluster.ids("--all-users", "--state=queued") == ["1"]


def test_preempting_a_member_is_announced_for_its_whole_gang(cluster, tab):
    cluster.serve("--no-agent").agent("n", "--simulate", "1")
    cluster.submit("--gang=3", "--", "sleep", "999")
    tab.sign_in(path="jobs/1_1").press("Preempt")
    tab.confirm("Preempt 3 jobs", "Preempted 3 jobs.")
