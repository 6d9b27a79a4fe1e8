"""Runs faults.py for a minute, and shows that its checks can fail."""

import json
import os
import subprocess
import sys

import fault_users
import faults
import pytest


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("_root")
def test_a_minute_of_faults_loses_nothing(capsys):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, faults.__file__], env=env, stdout=subprocess.PIPE, check=False
    )
    report = json.loads(done.stdout)
    with capsys.disabled():
        print(f"\n{report}", file=sys.stderr)
    assert [name for name in faults.FAULTS + faults.HARMS if report[name]] == []
    assert (report["careful jobs"] > 10, report["faults"]["node lost"] > 0) == (True, True)
    assert (report["acknowledged"] > 10, report["epochs"] > 3) == (True, True)


def events(job, *states):
    return [{"short_id": job, "state": state} for state in states]


def test_the_checks_notice_planted_faults():
    history = events("1", "queued", "succeeded") + events("3", "queued", "failed")
    report = faults.check(["1", "2"], {"1"}, ["1.1", "1.1"], history, [history, history[1:]])
    assert [report[name] for name in faults.FAULTS] == [1] * 5
    for states in (["queued"], ["failed", "succeeded"], ["failed", "queued", "failed"]):
        with pytest.raises(AssertionError, match="job 1"):
            faults.check(["1"], set(), [], events("1", *states), [])


def test_the_checks_notice_planted_harm():
    late = {"state": "succeeded", "submit_time_us": 0, "end_time_us": 100e6}
    failed = {"state": "failed", "submit_time_us": 0, "end_time_us": 1e6}
    report = fault_users.check_careful(2, [late, failed], [["1", "2", "1"], ["1", "1", "2"]])
    assert [report[name] for name in faults.HARMS] == [1] * 3
