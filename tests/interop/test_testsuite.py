"""Armada's own testsuite, in ARMADA_TESTSUITE, on its folder of cases, in ARMADA_TESTCASES."""

from pathlib import Path

import pytest
from armada_rest import CATEGORIES, HOST
from programs import GoClient, given

# The others need a container or a cluster.
CASES = {
    "basic": "submit_1x1 submit_2x3 submit_random_clientid priorityclass_default failure_1x1 "
    "cancel_by_id_1x1 cancel_by_ids_1x10 cancel_by_set_1x1 jobset_cancel_by_set_1x5 "
    "jobset_cancel_inactive failure_oom_1x1",
    "categorization": "user_error oom",
    "preemption": "preempt_by_id_1x1 preempt_by_ids_1x5",
    "reprioritization": "reprioritize_by_id_1x1 reprioritize_by_id_1x5 "
    "reprioritize_by_jobset_1x1 reprioritize_by_jobset_1x5",
    "queue": "crud_1x1 crud_batch_5x5 active_list_1x1",
    "performance": "submit_10x100 submit_1x1K",
}


@pytest.mark.parametrize(
    "case", [f"{group}/{name}" for group, names in CASES.items() for name in names.split()]
)
def test_case(request, cluster, case):
    prefix = ()
    if "oom" in case:
        request.getfixturevalue("_root")
        # One of them fills /dev/shm, so it gets its own.
        script = 'mount -t tmpfs tmpfs /dev/shm && exec "$@"'
        prefix = ("unshare", "--mount", "sh", "-c", script, "sh")
    file = Path(given("ARMADA_TESTCASES")) / f"{case}.yaml"
    cluster.serve(*HOST, "--error-categories", CATEGORIES, prefix=prefix)
    cluster.run("queue", "create", "e2e-test-queue")
    assert "Success: 1\nFailure: 0" in GoClient("ARMADA_TESTSUITE", cluster)(
        "test", "--tests", file
    )
