"""A real cluster of one node, from local-kubernetes.sh, for tests and benchmarks."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRIPT = Path(__file__).resolve().with_name("local-kubernetes.sh")
PROGRAMS = SCRIPT.parent.parent / "build/interop/kubernetes/bin"


def why_impossible() -> str:
    if os.geteuid() != 0 or not Path("/sys/fs/cgroup/memory").is_dir():
        return "a local cluster needs root and version 1 cgroups"
    return ""


def enter_network(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")


class LocalKubernetes:
    def __init__(self, mode: str = "full") -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="berth-kubernetes-"))
        self.kubeconfig = self.folder / "kubeconfig"
        self._env = {"PATH": "/usr/bin:/bin", "LK_MODE": mode}
        self.script("up")
        self.pid = int((self.folder / "init.pid").read_text())

    def script(self, verb: str, *words: str | Path, text: str = "") -> str:
        command = [SCRIPT, verb, self.folder, *words]
        result = subprocess.run(
            command, input=text, env=self._env, capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            raise RuntimeError(f"{verb} {words}: {result.stderr}")
        return result.stdout

    def kubectl(self, *words: str | Path, text: str = "") -> str:
        return self.script("exec", "kubectl", *words, text=text)

    @contextmanager
    def network(self) -> Iterator[None]:
        """Puts this thread, and whatever it starts, in the cluster's network for a `with` block."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.pid}/ns/net") as theirs:
            enter_network(theirs.fileno())
            try:
                yield
            finally:
                enter_network(own.fileno())

    def close(self) -> None:
        self.script("down")
        shutil.rmtree(self.folder)
