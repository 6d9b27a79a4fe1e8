"""Debian's Prometheus and promtool, with the files of deploy/."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request

import pytest
from armada_rest import job, preemptible
from harness import ROOT, reserve_port, until

PROGRAMS = ROOT / "build" / "interop" / "prometheus" / "usr" / "bin"
DEPLOY = ROOT / "deploy"
# promtool's complaints about metric and label names that berth takes over from Armada.
ARMADAS_NAMING = re.compile(
    r"armada_\w+ (label names should be written in 'snake_case' not 'camelCase'"
    r'|counter metrics should have "_total" suffix'
    r'|non-histogram and non-summary metrics should not have "_count" suffix)'
)


def promtool(*arguments, text=None):
    command = [PROGRAMS / "promtool", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


@pytest.fixture
def busy(rest):
    """A server that has had a job in every state."""
    rest.await_state("FAILED", *rest.submit(job("false")))
    victim, running = rest.submit(*[preemptible("sleep", "600", cpu="2")] * 2)
    rest.await_state("RUNNING", victim, running)
    rest.change("job/preempt", jobIds=[victim])
    rest.submit(job("true", cpu="4"))
    rest.cluster.await_history()
    until(lambda: rest.metrics().all("armada_queue_resource_used"))
    return rest


def test_promtool_accepts_the_rules_and_they_fire():
    for arguments in (
        ("check", "rules", DEPLOY / "alerts.yaml"),
        ("test", "rules", DEPLOY / "alerts_test.yaml"),
    ):
        result = promtool(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_finds_no_fault_but_armadas_naming(busy):
    faults = promtool("check", "metrics", text=busy.metrics().text).stderr.splitlines()
    assert faults
    assert [fault for fault in faults if not ARMADAS_NAMING.fullmatch(fault)] == []


@pytest.fixture
def query(busy, folder):
    config = (DEPLOY / "prometheus.yaml").read_text()
    config = config.replace("127.0.0.1:8080", busy.cluster.http).replace("15s", "200ms")
    (folder / "prometheus.yaml").write_text(config)
    (folder / "berth-token").write_text(busy.cluster.token)
    shutil.copy(DEPLOY / "alerts.yaml", folder)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(expression):
        try:
            with direct.open(
                f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
            ) as response:
                return [
                    each
                    for each in json.load(response)["data"]["result"]
                    if each["value"][1] != "NaN"
                ]
        except OSError:
            return []

    with reserve_port() as port:
        address = f"127.0.0.1:{port.getsockname()[1]}"
        flags = [
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen([PROGRAMS / "prometheus", *flags], cwd=folder, env={}) as process:
            yield ask
            process.kill()


def test_prometheus_scrapes_and_every_query_has_data(busy, query):
    until(lambda: query('up{job="berth"} == 1'), "a scrape")
    busy.submit(job("true"))  # This causes a scheduling round for the metrics to time.
    dashboard = json.loads((DEPLOY / "grafana-dashboard.json").read_text())
    expressions = [
        target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])
    ]
    assert len(expressions) > 15
    in_alerts = re.findall(r"\b(?:armada|berth)_\w+", (DEPLOY / "alerts.yaml").read_text())
    for expression in expressions + in_alerts:
        plain = re.sub(r"\$(queue|pool)", ".*", expression).replace("$__rate_interval", "1m")
        until(lambda plain=plain: query(plain), plain)
    until(lambda: query("armada_queue_size == 2"))
