"""HyperQueue, with a journal and streamed output, as its manual advises for many tasks."""

import shlex
from pathlib import Path

from bench.peers.contender import Contender


class HyperQueue(Contender):
    name = "HyperQueue"
    program: Path

    def start(self) -> None:
        hq = shlex.quote(str(self.program))
        self.jail(
            [
                f"{hq} server start --host 127.0.0.1 --journal journal &",
                f"until {hq} server info; do sleep 0.1; done",
                f"{hq} worker start --cpus {self.cpus} --detect-resources none"
                " --overview-interval 0s --work-dir work &",
            ]
        )
        self.poll(lambda: "RUNNING" in self.command(self.program, "worker", "list"))

    def _submit(self, *arguments: str, patience: float = 120) -> None:
        """It exits with an error unless every task has succeeded."""
        self.command(
            self.program, "submit", "--wait", "--stream=output", *arguments, patience=patience
        )

    def run_many(self) -> None:
        self._submit(f"--array=1-{self.jobs}", "/bin/true")

    def run_one(self) -> None:
        self._submit("true", patience=2)
