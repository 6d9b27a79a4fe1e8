import subprocess
import sys

from harness import BERTH, ROOT, until


def test_the_demonstration_cluster_is_busy_and_stops(cluster):
    def demo(action):
        command = [sys.executable, "-m", "tools.demo_cluster", action, BERTH, cluster.state]
        return subprocess.check_output(command, cwd=ROOT, text=True)

    try:
        assert "/ui/#sign-in=" in demo("serve")
        until(lambda: cluster.json("status")["runs"] > 100)
        first = len(cluster.ids("--all-users"))
        until(lambda: len(cluster.ids("--all-users")) > first, "more jobs")
        address = (cluster.state / "server.address").read_text().strip()
    finally:
        demo("stop")
    assert not cluster.state.exists()
    cluster.error("status", "--server", address, "--token", "any")
