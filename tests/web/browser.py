"""Drives the web UI of a real server in a real browser."""

from harness import ROOT
from playwright.sync_api import expect

AXE = ROOT / "web/node_modules/axe-core/axe.min.js"
SECTIONS = ["", "jobs", "queues", "nodes", "scheduling", "usage", "frameworks", "applications"]
SECTIONS += ["history"]


class Tab:
    def __init__(self, page, cluster):
        self.page, self.cluster = page, cluster
        self.origin = f"http://{cluster.http}"
        self.faults = []
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        page.on("console", self._hear)
        page.on("request", self._see)

    def _hear(self, message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)

    def _see(self, request):
        if not request.url.removeprefix("blob:").startswith(self.origin):
            self.faults.append(request.url)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def sign_in(self, token=None, path=""):
        self.page.goto(f"{self.origin}/ui/{path}")
        self.page.get_by_label("Token").fill(token or self.cluster.token)
        self.press("Sign in")
        self.await_loaded()
        return self

    def open(self, path):
        self.page.goto(f"{self.origin}/ui/{path}")
        self.await_loaded()

    def await_loaded(self):
        expect(self.page.get_by_role("navigation", name="Pages")).to_be_visible()
        expect(self.page.locator(".loading")).to_have_count(0)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def rows(self, table):
        return self.page.get_by_role("table", name=table, exact=True).locator("tbody tr")

    def confirm(self, button, notice, **fields):
        dialog = self.page.get_by_role("dialog")
        for label, text in fields.items():
            dialog.get_by_label(label).fill(text)
        dialog.get_by_role("button", name=button, exact=True).click()
        expect(self.page.get_by_role("status")).to_have_text(notice)
        expect(dialog).to_have_count(0)

    def barriers(self):
        """Returns the accessibility violations that axe-core rates as serious or critical."""
        self.page.evaluate(f"() => {{ if (!window.axe) {{ {AXE.read_text()} }} }}")
        found = self.page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        return [
            (self.page.url, fault["id"], node["html"], node["failureSummary"])
            for fault in found["violations"]
            if fault["impact"] in ("serious", "critical")
            for node in fault["nodes"][:3]
        ]

    def overflows(self):
        """Returns the elements that make the page wider than the window."""
        return self.page.evaluate("""() => document.documentElement.scrollWidth <= innerWidth ? [] :
            [...document.querySelectorAll("main *:not(.scroll *)")]
            .filter(one => one.getBoundingClientRect().right > innerWidth).map(one => one.outerHTML)
            .concat("the page")""")
