"""A real torch.distributed job. PyTorch is large, so this runs only as `./dev interop torch`."""

import os
import re
import signal

from harness import ROOT, until

TORCH = ROOT / "build" / "interop" / "torch" / "bin"


def test_a_gang_over_two_agents_restarts_from_its_checkpoint(cluster):
    cluster.serve("--no-agent")
    for name in ("a", "b"):
        cluster.agent(name, "--cpus", "1", "--advertise", "127.0.0.1")
    flags = ("--gang", "2", "--retries", "1", "--env", "GLOO_SOCKET_IFNAME=lo")
    job = cluster.submit(*flags, "--", TORCH / "torchrun", ROOT / "examples" / "train.py", "1500")
    until((cluster.folder / "checkpoint.pt").exists, patience=180)
    pid = re.search(r"rank 1: process (\d+) of 2 starts at step 0", cluster.run("logs", job).stdout)
    os.kill(int(pid[1]), signal.SIGKILL)

    until(lambda: cluster.show(job)["state"] not in ("queued", "active"), patience=300, pause=0.5)
    members = cluster.jobs(job)
    assert [(member["state"], len(member["runs"])) for member in members] == [("succeeded", 2)] * 2
    assert {member["runs"][1]["node"] for member in members} == {"hosts/a", "hosts/b"}
    logs = cluster.run("logs", job).stdout
    (resumed,) = set(re.findall(r"rank [01]: process \d+ of 2 starts at step (\d+)", logs))
    assert 100 <= int(resumed) < 1500
    assert logs.count("learnt [2.0, -3.0]") == 2
