"""Kills, pauses and cuts off real servers, agents and PostgreSQL under load and beside a careless
user, and then checks what the clients saw. It needs root, and stays in namespaces of its own."""

import argparse
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from fault_users import Careful, Careless, Worker, submit
from harness import Cluster, until
from namespaces import HungMount

from tools.local_postgres import Postgres

ENDS = {"succeeded", "failed", "cancelled", "preempted", "rejected"}
PATIENCE = 120
NODE_GRACE = 4
# An outage long enough for the server to notice a silent agent, and then to declare its node lost.
LONG_OUTAGE = NODE_GRACE + 6


def ip(words, prefix=()):
    subprocess.run([*prefix, "ip", *words.split()], check=True)


class Machine:
    """A simulated machine: a network namespace that is connected to the test's bridge."""

    def __init__(self, number):
        self.host, self._link = f"10.77.0.{number}", f"link{number}"
        holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self.prefix = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]
        ip(f"link add name {self._link} up type veth peer name eth0 netns {self._holder.pid}")
        for words in (f"addr add {self.host}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(words, self.prefix)
        self.connect()

    def connect(self):
        ip(f"link set {self._link} master bridge0")

    def cut_off(self):
        """Disconnects the machine, so that packets are dropped and neither end is told."""
        ip(f"link set {self._link} nomaster")

    def close(self):
        self._holder.communicate()


class Daemon:
    """A server or an agent, on a machine of its own."""

    def __init__(self, folder, machine, words):
        folder.mkdir()
        self.cluster, self.machine, self._words = Cluster(folder), machine, words
        self.start()

    def start(self):
        with (self.cluster.folder / "log").open("a") as log:
            options = {"prefix": self.machine.prefix, "stdout": log, "stderr": log}
            self.process = self.cluster.start(*self._words, **options)

    def send_signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.cluster.close()


class Site:
    """PostgreSQL, three servers with TLS, two agents, and a client that knows all the servers."""

    def __init__(self, folder, stack):
        for words in (
            "link set lo up",
            "link add name bridge0 up type bridge",
            "addr add 10.77.0.1/24 dev bridge0",
        ):
            ip(words)
        machines = [stack.enter_context(closing(Machine(number))) for number in range(2, 8)]
        self.database = stack.enter_context(closing(Postgres(machines[0].host, machines[0].prefix)))
        self.database.machine = machines[0]
        (folder / "token").write_text("a token that all the servers share")
        serve = [
            "serve",
            "--no-agent",
            "--lease=1s",
            f"--node-grace={NODE_GRACE}s",
            "--host=0.0.0.0",
            "--database",
            self.database.url,
        ]
        serve += ["--token-file", folder / "token"]

        def daemon(name, machine, words):
            return stack.enter_context(closing(Daemon(folder / name, machine, words)))

        self.servers = [
            daemon(f"server{at}", machine, [*serve, "--public-address", machine.host])
            for at, machine in enumerate(machines[1:4])
        ]
        authority = self.servers[0].cluster.state / "ca.crt"
        until(authority.exists)
        self.client = stack.enter_context(closing(Cluster(folder)))
        servers = ",".join(each.machine.host for each in self.servers)
        self.client.env |= {
            "BERTH_SERVER": servers,
            "BERTH_CA": str(authority),
            "BERTH_TOKEN": (folder / "token").read_text(),
        }
        self.await_leader()
        join = ["agent", "--server", servers, "--token", self.client.mint("--agent"), "--cpus=8"]
        join += ["--output-budget=64M"]
        self.agents = [
            daemon(f"agent{at}", machine, [*join, f"--name=node{at}"])
            for at, machine in enumerate(machines[4:])
        ]
        until(lambda: len(self.client.node_states()) == 2)

    def await_leader(self):
        text = until(
            lambda: self.client.run("status", "--json", code=None).stdout, "a leader", PATIENCE
        )
        return json.loads(text)

    def revive(self):
        """Restarts daemons that exited, as a server does if it starts without its database."""
        for each in self.servers + self.agents:
            if each.process.poll() is not None:
                assert each.process.returncode == 1, (each.cluster.folder / "log").read_text()
                each.start()


class Load(Worker):
    """Keeps submitting jobs through the command line, and cancels some of them."""

    def __init__(self, client, seed):
        self.client, self._random = client, random.Random(seed)
        self.trace = client.folder / "trace"
        self.trace.touch()
        self.acknowledged, self.cancelled = [], set()
        super().__init__(pause=0.02)

    def step(self):
        length, code = self._random.choice([0, 0, 0.1, 2]), self._random.choice([0, 0, 0, 3])
        script = f"echo $BERTH_JOB_ID.$BERTH_RUN >> {self.trace}; sleep {length}; exit {code}"
        flags = ["--set=load", "--cpus=0.1", "--memory=16M", "--", "sh", "-c", script]
        job = submit(self.client, len(self.acknowledged), *flags)
        self.acknowledged.append(job)
        if self._random.random() < 0.1:
            answer = self.client.run("cancel", "--json", job, code=None).stdout
            if answer and json.loads(answer)["cancelled"]:
                self.cancelled.add(job)


def lose_a_node(site, chance, counts):
    """Cuts off the agent with the most runs, for so long that their jobs start on the other."""
    nodes = until(
        lambda: site.client.run("nodes", "--json", code=None).stdout, "a leader", PATIENCE
    )
    busiest = max(json.loads(nodes)["nodes"], key=lambda node: node["runs"])
    machine = site.agents[int(busiest["node"]["name"].removeprefix("node"))].machine
    counts["node lost"] += 1
    machine.cut_off()
    time.sleep(LONG_OUTAGE + chance.random())
    machine.connect()


def strike(site, chance, counts):
    """Injects one or two faults at once, and repairs each after a while."""
    leader = site.await_leader()["pid"]
    leading = [each for each in site.servers if each.process.pid == leader]
    groups = {
        "leader": leading or site.servers,
        "server": site.servers,
        "agent": site.agents,
        "database": [site.database],
    }
    cures = {}
    for _ in range(chance.choice([1, 1, 2])):
        kind, how = (
            chance.choice([*groups, "leader"]),
            chance.choice(["killed", "paused", "cut off"]),
        )
        victim = groups[kind][chance.randrange(6) % len(groups[kind])]
        if victim in cures:
            continue
        counts[f"{kind} {how}"] += 1
        if how == "killed":
            victim.kill()
            cures[victim] = victim.start
        elif how == "paused":
            victim.send_signal(signal.SIGSTOP)
            cures[victim] = lambda victim=victim: victim.send_signal(signal.SIGCONT)
        else:
            victim.machine.cut_off()
            cures[victim] = victim.machine.connect
    time.sleep(chance.uniform(0.1, 2.5))
    for cure in cures.values():
        cure()
    time.sleep(chance.uniform(0.2, 1))
    site.revive()


def check(acknowledged, cancelled, executions, history, watches):
    """Compares what the clients saw with what was stored, and returns the counts.

    `history` has the events that are stored at the end. Each of `watches` has the events that one
    watch received, in order.
    """
    by_job = defaultdict(list)
    for event in history:
        by_job[event["short_id"]].append(event)
    outcomes = {}
    for job, events in by_job.items():
        states = [event["state"] for event in events]
        ends = set(states) & ENDS
        assert len(ends) == 1, f"job {job} went through {states}"
        (outcomes[job],) = ends
        assert set(states[states.index(outcomes[job]) :]) == ends, f"job {job} came back: {states}"
    return {
        "acknowledged": len(acknowledged),
        "outcomes": dict(Counter(outcomes.values())),
        "events": len(history),
        "lost": len(set(acknowledged) - set(outcomes)),
        "stored twice": len(set(outcomes) - set(acknowledged))
        + len(acknowledged)
        - len(set(acknowledged)),
        "cancels undone": sum(outcomes.get(job) != "cancelled" for job in cancelled),
        "runs started twice": len(executions) - len(set(executions)),
        "watches with a gap": sum(seen != history for seen in watches),
    }


FAULTS = ("lost", "stored twice", "cancels undone", "runs started twice", "watches with a gap")
HARMS = ("careful jobs that failed", "careful jobs that were late", "jobs on two hosts at once")


def run(folder, hung_folder, seed, seconds):
    chance, faults = random.Random(seed), Counter()
    with ExitStack() as stack:
        site = Site(folder, stack)
        client, load = site.client, Load(site.client, seed)
        stack.enter_context(closing(HungMount(hung_folder, prefix=())))
        careful, careless = Careful(client, seed), Careless(client, hung_folder)
        watch = ("watch", "--json", "--set=load")
        files = [folder / f"watch{at}" for at in range(2)]
        for file in files:
            client.start(
                *watch, stdout=stack.enter_context(file.open("w")), stderr=subprocess.DEVNULL
            )
        until(lambda: all(file.read_text() for file in files))
        end = time.monotonic() + seconds
        for turn in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            (lose_a_node if turn % 8 == 3 else strike)(site, chance, faults)
        for worker in (load, careful, careless):
            worker.stop(PATIENCE)
        until(
            lambda: (status := site.await_leader())["queued"] + status["runs"] == 0,
            "all jobs to end",
            PATIENCE,
            0.1,
        )
        history = client.run(*watch, "--until-idle").stdout.splitlines()
        last = json.loads(history[-1])["cursor"]
        until(
            lambda: all(
                f'"{last}"' in file.read_text() and file.read_text().endswith("\n")
                for file in files
            ),
            "the watches",
            PATIENCE,
            0.1,
        )
        seen = [[*map(json.loads, file.read_text().splitlines())] for file in files]
        counts = check(
            load.acknowledged,
            load.cancelled,
            load.trace.read_text().split(),
            [*map(json.loads, history)],
            seen,
        )
        return {
            "seed": seed,
            "faults": dict(sorted(faults.items())),
            "epochs": site.await_leader()["epoch"],
            "mistakes": dict(careless.counts),
            **counts,
            **careful.check(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--keep", type=Path, help="an empty folder that keeps the logs")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if not flags.inside:
        own = ["unshare", "--net", "--mount", "--propagation=private"]
        os.execvp("unshare", [*own, sys.executable, *sys.argv, "--inside"])
    with tempfile.TemporaryDirectory(prefix="berth-faults-") as temporary:
        top = Path(temporary)
        (top / "site").mkdir()
        folder = (flags.keep or top / "site").resolve()
        for each in (top, folder):
            each.chmod(0o755)
        try:
            report = run(folder, top / "hung", flags.seed, flags.seconds)
        finally:
            subprocess.run(["umount", "--lazy", "--quiet", top / "hung"], check=False)
    print(json.dumps(report, indent=2))
    return any(report[name] for name in FAULTS + HARMS)


if __name__ == "__main__":
    sys.exit(main())
