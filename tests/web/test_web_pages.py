"""Checks of every page, on a cluster where each text that users can choose has HTML in it."""

import shlex
from contextlib import closing
from urllib.parse import quote

import pytest
from browser import SECTIONS
from harness import until
from mesos_client import Master
from playwright.sync_api import expect


def markup(what):
    return f"""'"><img data-planted src=x onerror=alert(1)></pre><script>alert(2)</script>{what}"""


@pytest.fixture
def pages(cluster, yarn, gate):
    """Maps each page's path to the texts that the page must show."""
    with closing(Master(cluster)) as mesos:
        node = ["--name=here", "--executor=east", "--cpus=4", "--memory=4G"]
        label = f"--label=rack={markup('rack')}"
        yarn.serve("--mesos", mesos.address, "--metrics-interval=100ms", label, *node)
        output = f"echo {shlex.quote(markup('output'))}"
        texts = [
            f"--name={markup('name')}",
            f"--set={markup('set')}",
            f"--label=note={markup('label')}",
            f"--env=V={markup('variable')}",
        ]
        cluster.submit(*texts, *gate.job(before=output))
        gate.await_arrivals()
        cluster.submit(*texts, "--after=1", "--array=1-3", "--", "echo", markup("argument"))
        cluster.run("cancel", "2_2", "--reason", markup("cancel"))
        cluster.finish(cluster.submit("--", markup("program")))
        for kind, name in (("executor", "east"), ("node", "here"), ("queue", "default")):
            cluster.run("cordon", kind, name, "--reason", markup(kind))
        cluster.submit("--", "true")
        mesos.subscribe(name=markup("framework"), webui_url="javascript:alert(3)")
        yarn.submit(name=markup("application"), type=markup("")[:20])
        until(lambda: len(cluster.post("GetTrend", span_ms=60_000)["points"]) > 1)
        yield dict.fromkeys(SECTIONS, "") | {
            "jobs": "name set",
            "jobs?group=job_set": "set",
            f"jobs?name={quote(markup('address'))}": "address",
            "jobs/1": "name set label output",
            "jobs/2": "argument name",
            "jobs/2_2": "cancel",
            "jobs/3": "program",
            "jobs/4": "queue",
            "queues/default": "queue name",
            "nodes": "executor",
            "nodes/east/here": "rack name",
            "scheduling": "queue",
            "usage?label=note": "label",
            "frameworks": "framework",
            "applications": "application",
            "history": "executor node queue",
        }


def test_markup_is_shown_as_text_and_narrow_pages_do_not_overflow(pages, tab):
    tab.sign_in().set_viewport_size({"width": 375, "height": 700})
    for path, texts in pages.items():
        tab.open(path)
        for what in texts.split():
            # A command is shown quoted for a shell.
            expect(tab.get_by_role("main")).to_contain_text(markup(what)[1:])
        assert tab.locator("[data-planted], main script, a[href^=javascript]").count() == 0
        assert tab.overflows() == [], path

    tab.open("jobs/4")
    tab.press("Cancel")
    tab.confirm("Cancel 1 job", "Cancelled 1 job.", Reason=markup("typed"))
    expect(tab.card("Why it was cancelled")).to_contain_text(markup("typed"))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_no_serious_fault(pages, tab, theme):
    tab.emulate_media(color_scheme=theme)
    tab.goto(f"{tab.origin}/ui/")
    expect(tab.get_by_label("Token")).to_be_visible()
    found = tab.barriers()
    tab.sign_in()
    for path in pages:
        tab.open(path)
        found += tab.barriers()
    tab.open("jobs")
    tab.get_by_label("Select this page").check()
    found += tab.barriers()
    tab.press("Cancel")
    expect(tab.get_by_role("dialog").locator("button.danger")).to_be_enabled()
    assert found + tab.barriers() == []


def test_the_policy_stops_markup_that_a_bug_would_let_in(cluster, tab):
    cluster.serve("--no-agent")
    tab.sign_in()
    with pytest.raises(Exception, match="TrustedHTML"):
        tab.evaluate("text => { document.body.innerHTML = text }", markup(""))
    tab.faults.clear()


def test_a_job_is_cancelled_and_the_theme_changed_by_keyboard_alone(cluster, tab):
    cluster.serve("--no-agent").submit("--", "true")
    tab.sign_in()

    def reach(locator, key="Enter"):
        expect(locator).to_be_enabled()
        for _ in range(60):
            if locator.evaluate("element => element === document.activeElement"):
                return tab.keyboard.press(key)
            tab.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {locator}")

    reach(tab.get_by_role("link", name="Jobs", exact=True))
    reach(tab.get_by_label("Select job 1"), "Space")
    reach(tab.button("Cancel"))
    reach(tab.button("Cancel 1 job"))
    expect(tab.rows("Jobs")).to_contain_text("Cancelled")
    reach(tab.button("Dark theme"))
    tab.reload()
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")
