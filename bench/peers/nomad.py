"""A server and a client with raw_exec. It has no cgroups, TLS or ACLs, and drops all output."""

import json
import shlex
import urllib.request
import uuid
from pathlib import Path
from typing import Any

from bench.figures import require
from bench.peers.contender import Contender

MHZ = 1000
HERE = "127.0.0.1"
COMMON = {
    "bind_addr": HERE,
    "advertise": {"http": HERE, "rpc": HERE, "serf": HERE},
    "disable_update_check": True,
    "log_level": "WARN",
    "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
}
CLIENT = {
    "enabled": True,
    "servers": [f"{HERE}:4647"],
    "network_interface": "lo",
    "gc_max_allocs": 100_000,
    "gc_disk_usage_threshold": 99,
    "gc_inode_usage_threshold": 99,
    "options": {
        "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
        "driver.allowlist": "raw_exec",
    },
}
TASK = {
    "Name": "true",
    "Driver": "raw_exec",
    "Config": {"command": "/bin/true"},
    "Resources": {"CPU": MHZ, "MemoryMB": 16},
    "LogConfig": {"Disabled": True, "MaxFiles": 1, "MaxFileSizeMB": 1},
}


def get(path: str) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{HERE}:4646/v1/{path}") as answer:
        return json.load(answer)


class Nomad(Contender):
    name = "Nomad"
    program: Path

    @property
    def jobs(self) -> int:
        return min(10 * self.cpus, 160)

    def start(self) -> None:
        agents: dict[str, dict[str, Any]] = {
            "server": {"server": {"enabled": True, "bootstrap_expect": 1}},
            "client": {
                "ports": {"http": 5656},
                "plugin": [{"raw_exec": {"config": {"enabled": True}}}],
                "client": CLIENT | {"cpu_total_compute": MHZ * self.cpus},
            },
        }
        for name, own in agents.items():
            settings = COMMON | own | {"name": name, "data_dir": str(self.folder / name)}
            (self.folder / f"{name}.json").write_text(json.dumps(settings))
            self.jail([f"{shlex.quote(str(self.program))} agent -config {name}.json &"])
            self.poll(lambda: get("status/leader"))
        self.poll(lambda: any(node["Status"] == "ready" for node in get("nodes")))

    def _run(self, count: int, pause: float) -> None:
        group = {
            "Name": "all",
            "Count": count,
            "Tasks": [TASK],
            "EphemeralDisk": {"SizeMB": 10},
            "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
            "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
        }
        name = uuid.uuid4().hex
        job = json.dumps({"ID": name, "Type": "batch", "TaskGroups": [group]})
        self.command(self.program, "job", "run", "-detach", "-json", "-", stdin=job)

        def ended(*states: str) -> int:
            counts = get(f"job/{name}/summary")["Summary"]["all"]
            return sum(counts[state] for state in states)

        self.poll(lambda: ended("Complete", "Failed") >= count, pause)
        require(ended("Failed") == 0, "not all of Nomad's jobs succeeded")

    def run_many(self) -> None:
        self._run(self.jobs, pause=0.1)

    def run_one(self) -> None:
        self._run(1, pause=0.01)
