"""Jobs that have a whole node to themselves. The C++ tests have the scheduling scenarios."""

NODE = ("--name", "here", "--cpus", "4", "--memory", "1G", "--gpus", "2")


def test_the_job_gets_all_of_its_node(cluster):
    cluster.serve(*NODE)
    script = "echo $BERTH_CPUS $CUDA_VISIBLE_DEVICES"
    assert cluster.run("run", "--exclusive", "--", "sh", "-c", script).stdout == "4 0,1\n"


def test_it_waits_for_an_empty_node_and_says_what_it_got(cluster, gate):
    cluster.serve(*NODE)
    cluster.submit(*gate.job())
    gate.await_arrivals(1)
    job = cluster.submit("--exclusive", "--", "true")
    assert "needs a whole node" in cluster.run("why", job).stdout
    gate.open()
    assert cluster.finish(job)["state"] == "succeeded"
    assert "got 4 CPUs" in cluster.run("show", job).stdout


def test_a_slurm_script_can_ask_for_it(cluster, folder):
    cluster.serve(*NODE)
    script = folder / "whole.sh"
    script.write_text("#!/bin/sh\n#SBATCH --exclusive\n#SBATCH --mem=0\necho $SLURM_CPUS_ON_NODE\n")
    job = cluster.submit(str(script))
    cluster.finish(job)
    assert cluster.run("logs", job).stdout == "4\n"


def test_a_limit_on_gpus_cannot_be_got_around(cluster):
    cluster.serve(*NODE)
    cluster.run("queue", "create", "small", "--limit", "gpus=1")
    error = cluster.error("submit", "--queue", "small", "--exclusive", "--", "true")
    assert "with --exclusive it needs 2 GPUs" in error
