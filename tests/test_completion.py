"""Completion in bash and zsh."""

import os
import pty
import subprocess

import pytest
from harness import until

SET_UP = {
    "bash": (["bash", "--norc"], ""),
    "zsh": (["zsh", "-f"], "autoload compinit; compinit -u -D; "),
}


@pytest.mark.parametrize("shell", SET_UP)
def test_a_real_shell_completes_a_line(served, shell):
    served.run("queue", "create", "research")
    program, first = SET_UP[shell]
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env = served.shell_env | {"TERM": "xterm"}
    with subprocess.Popen(program, env=env, cwd=served.folder, **streams) as process:
        os.close(theirs)
        typed = f"{first}source <(berth completion {shell}); echo ready-$((1 + 1))\n"
        os.write(ours, typed.encode())
        shown = b""
        while b"ready-2" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"berth subm\t--que\tres\t-- true; exit\n")
        assert process.wait(timeout=30) == 0
    os.close(ours)
    assert served.show("1")["queue"] == "research"


@pytest.mark.parametrize(
    ("words", "candidates"),
    [
        (["res"], ["reservations", "reserve", "restore"]),
        (["show", ""], ["1"]),
        (["drain", ""], ["node"]),
        (["drain", "node", ""], ["here"]),
        (["cordon", "--reason", "x", "executor", ""], ["local"]),
        (["queue", "delete", ""], ["default"]),
        (["jobs", "--state", "=", "fa"], ["failed"]),
        (["run", "--", "--"], []),
        (["submit", ""], []),
    ],
)
def test_candidates(served, words, candidates):
    served.submit("--", "true")
    # Completion gives up if the server takes over a second, so the test may have to ask again.
    until(lambda: served.run("__complete", *words).stdout.split() == candidates)
