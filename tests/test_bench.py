import signal

from harness import until


def test_it_measures_the_jobs_that_it_has_run(served):
    found = served.json("bench", "--jobs", "30", "--runs", "3")["results"]
    jobs = served.jobs("--all")
    assert [job["state"] for job in jobs] == ["succeeded"] * 33
    assert 0 < found["started_most_ms"] <= found["ended_most_ms"]
    assert 0 < found["acknowledged_median_ms"] < found["ended_median_ms"]
    span_us = max(job["end_time_us"] for job in jobs) - jobs[3]["submit_time_us"]
    assert 0 < found["jobs_per_second"] < min(found["submits_per_second"], 30e6 / span_us)
    assert "Throughput" in served.run("bench", "--jobs=1", "--runs=1").stdout


def test_an_interrupt_leaves_no_job_behind(served):
    served.run("cordon", "queue", "default")
    bench = served.start("bench")
    until(served.ids)
    bench.send_signal(signal.SIGINT)
    assert "its jobs are cancelled" in bench.communicate()[1]
    assert (bench.returncode, served.show("1")["state"]) == (1, "cancelled")


def test_a_benchmark_refuses_what_is_not_its_own(served):
    assert "--rows is not for mrbench" in served.error("bench", "mrbench", "--rows", "5", code=2)
    assert "--rows is not for cluster" in served.error("bench", "--rows", "5", code=2)
    assert "at most 1000000" in served.error("bench", "--jobs", "1000001", code=2)
    assert "name one of" in served.error("bench", "sort", code=2)
    assert "nowhere" in served.error("bench", "--queue", "nowhere")
    assert "YARN is off" in served.error("bench", "nnbench")
