"""Programs that no registry offers."""

import os
import subprocess

import pytest


def given(variable):
    """The path in that variable. Without one the test is skipped."""
    return os.environ.get(variable) or pytest.skip(f"set {variable} to a path")


class GoClient:
    """One of Armada's Go programs, with the config that berth prints."""

    def __init__(self, variable, cluster):
        self.program = given(variable)
        self.cluster = cluster
        (cluster.folder / ".armadactl.yaml").write_text(cluster.run("config", "armada").stdout)

    def __call__(self, *arguments, succeeds=True):
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            env=self.cluster.env,
            cwd=self.cluster.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        assert (result.returncode == 0) == succeeds, result.stdout
        return result.stdout
