"""Two users who submit jobs while faults.py injects faults: a careful one and a careless one."""

import itertools
import json
import random
import threading
import time
from collections import Counter

from lab import CAREFUL, CARELESS, User

# The most seconds that a careful job may take from its submission to its end. This allows for two
# nodes to be lost, one after the other.
ON_TIME = 45


class Worker:
    """Calls `step` on a thread of its own, with a pause after each call."""

    def __init__(self, pause):
        self._enough = threading.Event()
        self._failure = None
        self._thread = threading.Thread(target=self._work, args=(pause,), daemon=True)
        self._thread.start()

    def _work(self, pause):
        try:
            while not self._enough.wait(pause):
                self.step()
        except Exception as failure:
            self._failure = failure

    def stop(self, patience):
        self._enough.set()
        self._thread.join(patience)
        assert not self._thread.is_alive(), "a submission never got through"
        if self._failure:
            raise self._failure


def submit(runner, key, *flags):
    """Submits until it succeeds. The key makes a repeat safe when the outcome is unknown."""
    while (done := runner.run("submit", f"--key={key}", *flags, code=None)).returncode:
        time.sleep(0.05)
    return done.stdout.strip()


class Careful(Worker):
    """Submits well-behaved jobs. Each keeps appending the number of its run to its own file."""

    def __init__(self, client, seed):
        self._user, self._random = User(client, CAREFUL), random.Random(seed)
        self._count = 0
        super().__init__(pause=0.7)

    def step(self):
        self._count += 1
        loop = f"for i in $(seq {self._random.choice([1, 10, 40])}); do"
        script = f"{loop} echo $BERTH_RUN >> ticks-{self._count}; sleep 0.1; done"
        flags = ["--set=careful", "--cpus=0.1", "--retries=0"]
        submit(self._user, self._count, *flags, "--", "sh", "-c", script)

    def check(self):
        """Returns the figures of `check_careful`. Call it once all jobs have ended."""
        listed = self._user.run("jobs", "--json", "--all", "--set=careful")
        ticks = [file.read_text().split() for file in self._user.folder.glob("ticks-*")]
        return check_careful(self._count, json.loads(listed.stdout)["jobs"], ticks)


def check_careful(submitted, jobs, ticks):
    seconds = [(job["end_time_us"] - job["submit_time_us"]) / 1e6 for job in jobs]
    runs = [[*map(int, each)] for each in ticks]
    return {
        "careful jobs": submitted,
        "careful jobs that ran again": sum(len(set(each)) > 1 for each in runs),
        "slowest careful job, in seconds": round(max(seconds), 1),
        "careful jobs that failed": submitted - sum(job["state"] == "succeeded" for job in jobs),
        "careful jobs that were late": sum(each > ON_TIME for each in seconds),
        "jobs on two hosts at once": sum(each != sorted(each) for each in runs),
    }


class Careless(Worker):
    """Submits each kind of harmful job in turn. Each limits itself, in case berth fails to."""

    def __init__(self, client, hung_folder):
        self._user = User(client, CARELESS)
        limit = ["--time=4s", "--grace=1s"]
        shell = ["--", "sh", "-c"]
        mistakes = {
            "hung directory": [*limit, "--array=1-4", "--chdir", hung_folder, "--", "true"],
            "hung output": [*limit, "--output", hung_folder / "out", "--", "true"],
            "flood of output": [*shell, "yes | head -c 100M"],
            "forks": [*limit, *shell, "for i in $(seq 1500); do sleep 5 & done; wait"],
            "too much memory": ["--memory=32M", *shell, "head -c 200M /dev/zero | tail"],
            "misspelt program": ["--array=1-25", "--", "./trian"],
            "missing directory": ["--chdir=/no/such", "--", "true"],
            "ignored SIGTERM": [*limit, *shell, "trap '' TERM; sleep 60"],
            "litter": [*shell, "cd $TMPDIR && seq 500 | xargs touch && chmod 500 ."],
        }
        self._mistakes = itertools.cycle(mistakes.items())
        self.counts = Counter()
        super().__init__(pause=1.5)

    def step(self):
        name, flags = next(self._mistakes)
        submit(self._user, self.counts.total(), "--cpus=0.1", *flags)
        self.counts[name] += 1
