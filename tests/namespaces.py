"""Mounts that only a test's own processes can see."""

import os
import subprocess
from pathlib import Path


class HungMount:
    """A FUSE file system that never answers. Closing it makes all calls that wait for it fail.

    Any process that touches it hangs, so `prefix` must enter a mount namespace of the test's own,
    unless the caller is in one already.
    """

    def __init__(self, path, prefix):
        path.mkdir(exist_ok=True)
        self.path = path
        self._device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self._device},rootmode=40000,user_id=0,group_id=0,allow_other"
        command = ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse", "-o", options]
        subprocess.run([*prefix, *command, "hung", path], pass_fds=[self._device], check=True)

    def close(self):
        os.close(self._device)


class MountNamespace:
    """A private mount namespace. It ends once it is closed and its last process has exited."""

    def __init__(self):
        # The holder exits when its input closes, so it cannot outlive a test that is killed.
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation", "private", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline(), "could not make a mount namespace"
        enter = f'exec nsenter --mount --target {self._holder.pid} --wdns="$PWD" -- "$@"'
        # A command after this prefix runs in the namespace, and keeps its process id and directory.
        self.prefix = ("sh", "-c", enter, "sh")

    def run(self, *command, **options):
        return subprocess.run([*self.prefix, *map(str, command)], check=True, **options)

    def reach(self, path):
        """Translates `path` inside the namespace to a path that the test can open from outside."""
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def mount_tmpfs(self, path, size):
        """Mounts a tmpfs of a size such as "16m" at `path`. Returns reach(path)."""
        self.reach(path).mkdir(parents=True, exist_ok=True)
        self.run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path)
        return self.reach(path)

    def resize(self, path, size):
        self.run("mount", "-o", f"remount,size={size}", path)

    def close(self):
        self._holder.communicate()
