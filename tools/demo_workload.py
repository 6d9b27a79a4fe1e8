"""The jobs of the demonstration cluster. They come in waves, so that its charts have a shape."""

import json
import math
import random
import time
import urllib.request
from typing import Any

QUEUES = {
    "genomics": "--weight 3 --max-time 2d",
    "analytics": "--weight 2 --fair-users",
    "ci": "--limit cpu=20% --default-time 30m",
    "ml": "--weight 4",
    "ml/vision": "--weight 2",
    "ml/speech": "--limit gpu=96",
}
USERS = ["sequencer", "dashboards", "etl", "builder", "vision-team", "speech-team"]
WAVE_SECONDS = 240
MOST_QUEUED = 3000
# This script runs as a real process, so that the web UI has logs and resource use to show.
TRAINING = """for step in $(seq 1 120); do
  echo "step $step/120  loss 0.$((90000 / (step + 9) + 1000))"
  [ $((step % 20)) -ne 0 ] || echo "saved a checkpoint" >&2
  sleep 1
done"""

Spec = dict[str, Any]


def job(name: str, queue: str, seconds: int, cpus: int, gib: int, gpus: float = 0) -> Spec:
    """Builds a job. On a simulated node, "sleep N" lasts N seconds and "false" fails."""
    return {
        "name": name,
        "queue": queue,
        "main": [{"command": ["sleep", str(seconds)]}],
        "resources": {
            "cpu_millis": 1000 * cpus,
            "memory_bytes": gib << 30,
            "gpu_millis": round(1000 * gpus),
        },
        "time_limit_ms": 2000 * seconds,
        "constraints": {"pool": "gpu" if gpus else "cpu"},
    }


def array(members: int) -> Spec:
    return {"array": [{"first": 1, "last": members}]}


class Workload:
    def __init__(self, http_port: int, tokens: dict[str, str]) -> None:
        """`tokens` are by user, with the administrator's under the empty name."""
        self._url = f"http://127.0.0.1:{http_port}/berth/v1/"
        self._tokens = tokens
        self._random = random.Random(1)
        self._began = time.monotonic()
        self._steps = 0

    def begin(self) -> None:
        for _ in range(4):
            for submit in (self._sequence, self._query, self._build, self._train, self._tune):
                submit()
        self._run_here()

    def step(self) -> None:
        """Advances the workload. Call it once a second."""
        self._steps += 1
        if self._call("GetStatus", {})["queued"] > MOST_QUEUED:
            return
        wave = 1 + 0.7 * math.sin(2 * math.pi * (time.monotonic() - self._began) / WAVE_SECONDS)
        for submit, rate in (
            (self._sequence, 0.045),
            (self._query, 0.25),
            (self._build, 0.3),
            (self._train, 0.035),
            (self._tune, 0.05),
        ):
            if self._random.random() < rate * wave:
                submit()
        if self._steps % 90 == 0:
            self._run_here()

    def _call(self, method: str, body: Spec, user: str = "") -> Any:
        headers = {"Authorization": f"Bearer {self._tokens[user]}"}
        request = urllib.request.Request(self._url + method, json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def _submit(self, user: str, job_set: str, *jobs: Spec) -> None:
        self._call("Submit", {"jobs": [one | {"job_set": job_set} for one in jobs]}, user)

    def _sequence(self) -> None:
        between = self._random.randint
        self._submit(
            "sequencer",
            f"flowcell-{between(100, 999)}",
            job("align-reads", "genomics", between(30, 70), 8, 24)
            | array(between(40, 160))
            | {"preemptible": True},
            job("call-variants", "genomics", between(20, 50), 16, 96)
            | {"dependencies": [{"step": "align-reads"}]},
        )

    def _query(self) -> None:
        between, choice = self._random.randint, self._random.choice
        name = choice(["sessionize", "daily-rollup", "backfill-orders", "churn-features"])
        spec = job(name, "analytics", between(20, 60), choice([4, 8, 16]), choice([16, 32, 96]))
        if self._random.random() < 0.08:
            spec |= {"time_limit_ms": 15_000, "retries": 1}
        elif self._random.random() < 0.5:
            spec |= array(between(8, 32))
        self._submit(choice(["dashboards", "etl"]), "warehouse", spec)

    def _build(self) -> None:
        between = self._random.randint
        build = job("build", "ci", between(10, 30), 16, 32)
        if self._random.random() < 0.1:
            build["main"] = [{"command": ["false"]}]
        tests = job("test-shards", "ci", between(10, 40), 4, 8) | array(12)
        tests["dependencies"] = [{"step": "build"}]
        self._submit("builder", f"change-{between(4000, 4999)}", build, tests)

    def _train(self) -> None:
        name = self._random.choice(["train-detector", "train-segmenter"])
        spec = job(name, "ml/vision", self._random.randint(70, 150), 48, 400, gpus=8)
        spec["gang"] = {"size": self._random.choice([2, 2, 4])}
        self._submit("vision-team", "perception", spec | {"labels": {"project": "perception"}})

    def _tune(self) -> None:
        gpus = self._random.choice([0.5, 1, 1, 2])
        spec = job("tune-decoder", "ml/speech", self._random.randint(40, 90), 6, 48, gpus)
        spec |= array(self._random.randint(8, 24)) | {"priority_class": "background"}
        self._submit("speech-team", "decoder-sweep", spec | {"labels": {"project": "dictation"}})

    def _run_here(self) -> None:
        spec = job("fit-small-model", "ml", 120, 1, 0)
        spec["constraints"]["pool"] = "local"
        spec["resources"]["memory_bytes"] = 64 << 20
        self._submit("", "notebooks", spec | {"main": [{"command": ["sh", "-c", TRAINING]}]})
