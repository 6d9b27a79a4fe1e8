"""berth against Hadoop's ResourceManager. docs/performance.md describes the method."""

import json
import re
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from bench.figures import Figure, Settings, require
from bench.server import BERTH, BUILD, until
from tools.local_hadoop import LocalHadoop

JOBS = 3
SCHEDULER = "yarn.scheduler.capacity."


@dataclass
class Side:
    start_seconds: float
    job_seconds: float
    peak_bytes: int


def stock_manager(hadoop: LocalHadoop) -> list[str]:
    """Returns the command for a ResourceManager that, like berth, counts vcores and saves state."""
    settings: dict[str, object] = {
        f"yarn.resourcemanager.{name}.address": hadoop.reserve()
        for name in ("scheduler", "resource-tracker", "admin")
    }
    settings |= {
        "yarn.resourcemanager.recovery.enabled": "true",
        "yarn.resourcemanager.fs.state-store.uri": f"file://{hadoop.folder}/manager",
        f"{SCHEDULER}root.queues": "default",
        f"{SCHEDULER}root.default.capacity": 100,
        f"{SCHEDULER}maximum-am-resource-percent": 0.25,
        f"{SCHEDULER}resource-calculator": (
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
        ),
    }
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    subprocess.run(
        [BERTH, *hadoop.config_arguments(), *flags, "--force"], check=True, capture_output=True
    )
    return hadoop.command("yarn.server.resourcemanager.ResourceManager", options="")


def berth_manager(hadoop: LocalHadoop) -> list[str]:
    subprocess.run([BERTH, *hadoop.config_arguments()], check=True, capture_output=True)
    flags = ["--listen", ":0", "--grpc-listen", ":0", "--no-agent", "--no-auth"]
    yarn = ["--yarn", hadoop.manager, "--yarn-web", hadoop.web]
    return [BERTH, "serve", "--state", str(hadoop.folder / "manager"), *flags, *yarn]


def active_nodes(hadoop: LocalHadoop) -> int | None:
    """Returns the number of active NodeManagers, or None while the REST API does not answer."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{hadoop.web}/ws/v1/cluster/metrics") as answer:
            return int(json.load(answer)["clusterMetrics"]["activeNodes"])
    except OSError:
        return None


def measure(stock: bool) -> Side:
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=BUILD, prefix="bench-"))
        hadoop = cleanup.enter_context(closing(LocalHadoop(Path(folder))))
        command = stock_manager(hadoop) if stock else berth_manager(hadoop)
        start = time.perf_counter()
        manager = hadoop.start("manager", command)
        until(lambda: hadoop.check() and active_nodes(hadoop) is not None)
        start_seconds = time.perf_counter() - start

        hadoop.start_hdfs()
        for _ in range(2):
            hadoop.start_node_manager(hadoop.reserve())
        until(lambda: hadoop.check() and active_nodes(hadoop) == 2)
        admin = "-Dmapreduce.jobhistory.admin.address=127.0.0.1:0"
        hadoop.start("history", hadoop.command("mapreduce.v2.hs.JobHistoryServer", admin))
        for jobs in (1, JOBS):  # The first run only warms up the daemons.
            hadoop.start("mrbench", hadoop.command("mapred.MRBench", "-numRuns", jobs)).wait()
        log = (hadoop.folder / "mrbench.log").read_text()
        require(log.count("completed successfully") == 1 + JOBS, log[-2000:])
        millis = re.findall(r"AvgTime \(milliseconds\)\n.*\t(\d+)", log)[-1]
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{manager.pid}/status").read_text())[0]
        return Side(start_seconds, int(millis) / 1000, 1024 * int(peak))


def side_by_side(settings: Settings) -> list[Figure]:
    rounds = [(measure(stock=False), measure(stock=True)) for _ in range(settings.rounds)]
    figures = []
    for name, field, unit, scale, most in (
        ("an mrbench job", "job_seconds", "s", 1, 1),
        ("start-up", "start_seconds", "s", 1, 0.1),
        ("peak memory", "peak_bytes", "MiB", 2**20, 0.1),
    ):
        pairs = [(getattr(ours, field), getattr(stock, field)) for ours, stock in rounds]
        figures += [
            Figure(f"YARN: {name}, berth", [ours / scale for ours, _ in pairs], unit),
            Figure("  the stock ResourceManager", [stock / scale for _, stock in pairs], unit),
            Figure("  berth against it", [a / b for a, b in pairs], "times", at_most=most),
        ]
    return figures
