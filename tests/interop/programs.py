"""Programs that no package registry offers. Environment variables give their paths."""

import os
import subprocess

import pytest


def given(variable):
    """Returns the path in that environment variable, or skips the test if it is not set."""
    return os.environ.get(variable) or pytest.skip(f"set {variable} to a path")


class GoClient:
    """One of Armada's Go programs, set up with the output of `berth config armada`."""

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
