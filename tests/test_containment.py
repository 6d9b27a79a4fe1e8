"""One job's processes, memory, files and output cannot harm another job."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import keeper_of, until
from lab import CAREFUL, CARELESS, User

PYTHON = "/usr/bin/python3"

# This script stops forking by itself, so that a bug in berth cannot exhaust the test machine.
FORKS = """
import os, signal, sys
for count in range(3000):
    try:
        if os.fork() == 0:
            signal.pause()
    except OSError:
        break
print(count, flush=True)
open(sys.argv[1], "a").write("1\\n")
signal.pause()
"""


@pytest.fixture
def small_machine(_root, cluster):
    """A node limited to 1 GiB and 800 processes, by running its agent as a job with such limits."""
    cluster.serve("--name", "outer", "--cpus", "1", "--memory", "1G", "--max-processes", "800")
    if why_not := cluster.json("nodes")["nodes"][0]["node"]["limits_not_enforced"]:
        pytest.skip(f"needs writable cgroups: {why_not}")
    agent = ["agent", "--name", "inner", "--cpus", "2", "--state", cluster.state]
    cluster.submit("--memory", "1G", "--", cluster.binary, *agent, "--tmp-dir", cluster.folder)
    until(lambda: cluster.node_states().get("inner") == "ready")
    # The careless user gets an account that no other test uses, because an account's limit on
    # processes would count those of other tests too.
    return User(cluster, CAREFUL), User(cluster, "games")


def test_a_job_that_forks_without_end_fails_nobody_else(small_machine, cluster, gate):
    careful, careless = small_machine
    bomb = careless.submit("--", PYTHON, "-c", FORKS, gate.trace)
    gate.await_arrivals()
    array = careful.submit("--array", "1-50", "--", "sh", "-c", "true | true | true")
    careful.run("wait", array)
    assert 100 < int(until(lambda: cluster.run("logs", bomb).stdout)) < 400
    careless.run("cancel", bomb)
    assert cluster.finish(bomb)["state"] == "cancelled"

    greedy = "for i in $(seq 3000); do sleep 600 & done"
    job = cluster.finish(careless.submit("--grace", "0", "--", "sh", "-c", greedy))
    assert "it reached its limit of 300 processes" in job["reason"]


def test_many_small_jobs_that_fork_without_end_fail_nobody_else(small_machine, gate):
    careful, careless = small_machine
    careless.submit("--array", "1-9", "--cpus", "0.1", "--", PYTHON, "-c", FORKS, gate.trace)
    gate.await_arrivals(6)
    careful.run("wait", careful.submit("--array", "1-50", "--", "sh", "-c", "true | true | true"))


def test_a_node_that_cannot_fork_is_taken_out_and_its_job_waits(unprivileged):
    cluster = unprivileged.serve("--name", "here")
    cluster.run("run", "--", "true")
    keeper = keeper_of(cluster.agent_folder("here"))

    def allow(processes):
        command = ["prlimit", f"--pid={keeper}", f"--nproc={processes}:"]
        subprocess.run(command, check=True, **cluster.account)

    allow(1)
    job = cluster.submit("--retries", "0", "--", "true")
    until(lambda: "it cannot start processes" in cluster.run("nodes").stdout)
    allow(1000)
    assert cluster.finish(job)["state"] == "succeeded"


def test_memory_is_taken_from_the_job_that_is_over_its_reservation(small_machine, cluster, gate):
    careful, careless = small_machine
    wait = f"import fcntl; fcntl.flock(open({str(gate.path)!r}), fcntl.LOCK_SH)"
    arrive = f"print(1, file=open({str(gate.trace)!r}, 'a'), flush=True)"
    # This job is larger than any one worker, so the kernel's OOM killer would choose it first.
    within = careful.submit("--", PYTHON, "-c", f"kept = b'x' * (350 << 20); {arrive}; {wait}")
    gate.await_arrivals()
    worker = f"{PYTHON} -c \"import time; kept = b'x' * (100 << 20); time.sleep(2)\""
    over = careless.submit("--", "sh", "-c", f"for i in $(seq 12); do {worker} & done; wait")
    assert cluster.finish(over)["runs"][0]["end"]["cause"] == "out_of_memory"
    gate.open()
    assert cluster.finish(within)["state"] == "succeeded"


def test_each_run_has_a_private_tmpdir_that_goes_with_it(lab, cluster, gate):
    lab.serve().node("a").start()
    precious = lab.careful.folder / "precious"
    precious.mkdir()
    (precious / "file").touch()
    litter = f"mkdir -p a/b; touch a/b/c; chmod 500 a/b a; ln -s {precious} link"
    job = lab.careful.submit(*gate.job(f"cd $TMPDIR && pwd && {litter}"))
    gate.await_arrivals()
    theirs = Path(until(lambda: cluster.run("logs", job).stdout).strip())
    assert (theirs.owner(), theirs.stat().st_mode & 0o777) == (CAREFUL, 0o700)

    nosy = lab.careless.run("run", "--", "sh", "-c", f"echo $TMPDIR; ls {theirs}", code=2)
    assert "Permission denied" in nosy.stderr
    assert not Path(nosy.stdout.strip()).exists()
    gate.open()
    assert cluster.finish(job)["state"] == "succeeded"
    assert (theirs.exists(), (precious / "file").exists()) == (False, True)


def test_a_job_that_fills_its_tmpdir_is_killed_and_its_neighbour_is_not(lab, cluster, gate):
    node = lab.serve().node("a")
    node.mounts.mount_tmpfs(cluster.folder / "scratch", "64m")
    node.start("--tmp-dir", cluster.folder / "scratch")
    # The modest job also exceeds its share of 16M, but by less than the greedy one.
    modest = lab.careful.submit(*gate.job("head -c 18M /dev/zero > $TMPDIR/a", "seq 9 > $TMPDIR/b"))
    gate.await_arrivals()
    greedy = lab.careless.submit(*gate.job("head -c 44M /dev/zero > $TMPDIR/a"))
    # It can be killed before it has written everything.
    held = r"its TMPDIR held [\d.]+Mi, more than its share of 16Mi"
    assert re.search(held, cluster.finish(greedy)["reason"])
    gate.open()
    assert (cluster.finish(modest)["state"], node.why_out) == ("succeeded", None)


@pytest.mark.parametrize(
    "litter",
    [
        "[open(f'{n}', 'w').close() for n in range(2900)]",
        "kept = tempfile.TemporaryFile(); kept.write(bytes(60 << 20)); kept.flush()",
    ],
)
def test_so_is_one_that_fills_it_with_empty_or_nameless_files(lab, cluster, litter):
    node, scratch = lab.serve().node("a"), cluster.folder / "scratch"
    node.mounts.mount_tmpfs(scratch, "64m,nr_inodes=3000")
    node.start("--tmp-dir", scratch)
    code = f"import os, signal, tempfile; os.chdir(os.environ['TMPDIR']); {litter}; signal.pause()"
    job = cluster.finish(lab.careless.submit("--", PYTHON, "-c", code))
    assert "more than its share" in job["reason"]


def test_a_job_may_remove_its_own_tmpdir(lab):
    lab.serve().node("a").start()
    for _ in range(3):
        lab.careful.run("run", "--", "sh", "-ec", "echo > $TMPDIR/file; rm -r $TMPDIR")
        lab.careful.run("run", "--", "sh", "-ec", "rmdir $TMPDIR")
        lab.careful.run("run", "--", "true")


def test_the_submitters_tmpdir_is_not_the_jobs_unless_it_is_asked_for(served):
    show = ("--", "sh", "-c", "echo $TMPDIR")
    assert served.run("run", *show, env={"TMPDIR": "/login"}).stdout.startswith("/tmp/berth-")
    assert served.run("run", "--env", "TMPDIR=/scratch", *show).stdout == "/scratch\n"


def test_jobs_may_lock_memory_and_raise_their_stack_as_far_as_the_agent_can(lab):
    cluster = lab.cluster.serve(prefix=("prlimit", "--memlock=65536:"))
    script = "{ ulimit -Hl unlimited; ulimit -Hs unlimited; } 2>/dev/null; ulimit -Hl; ulimit -Hs"
    most = subprocess.check_output(["bash", "-c", script], text=True).split()
    shown = User(cluster, CAREFUL).run("run", "--", "bash", "-c", "ulimit -Sl; ulimit -Hs")
    assert shown.stdout.split() == most


def test_a_flood_of_output_costs_only_its_owner(mounts, cluster):
    disk = mounts.mount_tmpfs(cluster.state, "400m")
    cluster.serve("--cpus", "24")
    careful, careless = User(cluster, CAREFUL), User(cluster, CARELESS)
    numbers = "".join(f"{number + 1}\n" for number in range(500_000))
    before = careful.submit("--", "seq", "500000")
    careful.run("wait", before)

    flood = careless.submit("--array", "1-20", "--", "sh", "-c", "yes | head -c 40M; echo last")
    assert careful.run("run", "--", "seq", "500000").stdout == numbers
    careless.run("wait", flood)
    assert careful.run("run", "--", "seq", "500000").stdout == numbers
    assert careful.run("logs", before).stdout == numbers
    kept = careless.run("logs", f"{flood}_1").stdout
    assert ("of output not kept" in kept, kept.endswith("y\nlast\n")) == (True, True)
    assert shutil.disk_usage(disk).free > 200 << 20
    assert cluster.json("status")["writes_refused"] == ""


def test_run_does_not_exit_0_when_it_has_missed_output(cluster, gate):
    cluster.serve("--output-limit", "64K")
    running = cluster.start("run", *gate.job("seq 3000000"))
    gate.await_arrivals()  # Nobody has read its output meanwhile.
    gate.open()
    out, err = running.communicate()
    assert ("of output not kept" in out, running.returncode) == (True, 125)
    assert "some of its output is missing" in err


def test_a_job_fails_if_its_output_file_could_not_be_written(lab, cluster):
    node = lab.serve().node("a")
    node.mounts.mount_tmpfs(cluster.folder / "quota", "64k")
    node.start()
    job = lab.careful.submit("--output", cluster.folder / "quota/out", "--", "seq", "100000")
    assert cluster.finish(job)["runs"][0]["end"]["cause"] == "output_failed"
    assert cluster.run("logs", job).stdout.endswith("\n100000\n")


def test_a_retry_keeps_the_output_file_of_the_failed_run(lab, cluster):
    user = lab.serve().careful
    lab.node("a").start()
    script = "test -e mended && echo second || { echo first; false; }"
    array = user.submit("--array", "1-2", "--output", "r-%a.out", "--", "sh", "-c", script)
    user.run("wait", array, code=1)
    (user.folder / "mended").touch()
    user.run("wait", *user.run("retry", f"{array}_1").stdout.split())
    assert (user.folder / "r-1.out").read_text() == "first\nsecond\n"
