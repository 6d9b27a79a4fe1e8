"""A simulated cluster that is kept busy: python3 -m tools.demo_cluster serve|stop BERTH FOLDER"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from tools.demo_workload import QUEUES, USERS, Workload

SERVER = """serve --listen 127.0.0.1:0 --grpc-listen 127.0.0.1:0 --no-sign-in --metrics-interval 2s
--history-retention 6h --event-retention 1h --name this-machine --pool local --cpus 2 --memory 1G"""
AGENTS = [
    "--simulate 72 --executor east --name cpu --pool cpu --cpus 32 --memory 128G",
    "--simulate 40 --executor west --name big --pool cpu --cpus 64 --memory 512G",
    "--simulate 24 --executor gpu-hall --name a100 --pool gpu --cpus 96 --memory 1T --gpus A100:8",
]
NODES = 1 + sum(int(flags.split()[1]) for flags in AGENTS)


class Demo:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "BERTH_STATE": str(folder)}

    def berth(self, *arguments: str) -> str:
        return subprocess.check_output([self.binary, *arguments], env=self.env, text=True).strip()

    def start(self, flags: str, cleanup: ExitStack) -> subprocess.Popen[bytes]:
        command = [str(self.binary), *flags.split()]
        process = cleanup.enter_context(
            subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE)
        )
        cleanup.callback(process.terminate)
        return process

    def prepare(self) -> Workload:
        while (status := json.loads(self.berth("status", "--json")))["ready_nodes"] < NODES:
            time.sleep(0.1)
        for name, flags in QUEUES.items():
            self.berth("queue", "create", name, "--permit=group:staff=submit,watch", *flags.split())
        self.berth("cordon", "node", "east/cpu-17", "--reason", "a fan is being replaced")
        self.berth("cordon", "node", "gpu-hall/a100-9", "--reason", "ECC errors on GPU 3")
        tokens = {"": (self.folder / "token").read_text().strip()}
        for user in USERS:
            made = self.berth("token", "create", "--json", "--user", user, "--group", "staff")
            tokens[user] = json.loads(made)["secret"]
        return Workload(status["http_port"], tokens)

    def run(self) -> None:
        """Keeps the cluster busy until the server stops. Closes stdout once the cluster is busy."""
        with ExitStack() as cleanup:
            server = self.start(SERVER, cleanup)
            if not server.stdout or not server.stdout.readline():
                return
            for flags in AGENTS:
                self.start(f"agent {flags}", cleanup)
            workload = self.prepare()
            workload.begin()
            print("ready", flush=True)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            while server.poll() is None:
                time.sleep(1)
                try:
                    workload.step()
                except OSError as error:  # For example, a visitor has deleted the queue.
                    print(error, flush=True)

    def serve(self) -> None:
        self.stop()
        self.folder.mkdir(mode=0o700, parents=True)
        log = self.folder / "demo.log"
        with log.open("w") as errors:
            runner = subprocess.Popen(
                [sys.executable, "-m", "tools.demo_cluster", "run", self.binary, self.folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        if not runner.stdout or not runner.stdout.read():
            sys.exit(f"the demonstration cluster did not start:\n{log.read_text()}")
        print(f"A cluster of {NODES} nodes is running. This link signs you in once:\n")
        print(f"  {self.berth('ui')}\n")
        print(f"For commands, and 'berth ui' for a new link: export BERTH_STATE={self.folder}")
        print("To end it: ./dev demo --stop")

    def stop(self) -> None:
        if not (self.folder / "demo.log").exists():
            return
        # The server may have stopped already.
        command = [str(self.binary), "stop", "--cancel-jobs"]
        subprocess.run(command, env=self.env, capture_output=True, check=False)
        shutil.rmtree(self.folder)


if __name__ == "__main__":
    action, binary, folder = sys.argv[1:]
    demo = Demo(Path(binary).resolve(), Path(folder).resolve())
    {"serve": demo.serve, "stop": demo.stop, "run": demo.run}[action]()
