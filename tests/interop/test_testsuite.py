"""Armada's own testsuite. ARMADA_TESTSUITE is the program, and ARMADA_TESTCASES has the cases."""

from contextlib import closing
from pathlib import Path

import pytest
from kube import Kubernetes, berth_beside
from programs import GoClient, given

from tools.local_kubernetes import PROGRAMS

# The cases that run as pods. basic/ingress, which needs an ingress controller, and the two cases in
# gpu/ are not run.
AS_PODS = {
    "basic": "submit_1x1 submit_2x3 submit_random_clientid priorityclass_default failure_1x1 "
    "cancel_by_id_1x1 cancel_by_ids_1x10 cancel_by_set_1x1 jobset_cancel_by_set_1x5 "
    "jobset_cancel_inactive failure_oom_1x1 failure_errimagepull failure_namespace "
    "submit_fileshare_1x1 gang service_headless",
    "categorization": "user_error oom",
    "preemption": "preempt_by_id_1x1 preempt_by_ids_1x5",
    "reprioritization": "reprioritize_by_id_1x1 reprioritize_by_id_1x5 "
    "reprioritize_by_jobset_1x1 reprioritize_by_jobset_1x5",
    "queue": "crud_1x1 crud_batch_5x5 active_list_1x1",
    "node": "node_cancel_by_name_1x5 node_preempt_by_name_1x5",
}
# These cases run on a host: they have thousands of jobs, and the kubelet starts three a second.
ON_A_HOST = "submit_10x100 submit_1x1K submit_load_1x500 submit_load_5x100"
NAMESPACE = "personal-anonymous"


def run_case(cluster, case):
    cluster.run("queue", "create", "e2e-test-queue")
    file = Path(given("ARMADA_TESTCASES")) / f"{case}.yaml"
    assert "Success: 1\nFailure: 0" in GoClient("ARMADA_TESTSUITE", cluster)(
        "test", "--tests", file
    )


@pytest.fixture(scope="module")
def prepared():
    given("ARMADA_TESTSUITE")
    with closing(Kubernetes()) as kubernetes:
        kubernetes.add_namespace(NAMESPACE)
        # Two cases run kubectl in their pods, to ask the API server about themselves.
        kubernetes.import_image(
            "bitnamilegacy/kubectl:1.33.4", programs=["bash", PROGRAMS / "kubectl"]
        )
        kubernetes.kubectl(
            "create", "role", "look", "-n", NAMESPACE, "--verb=get,list", "--resource=pods,services"
        )
        account = f"--serviceaccount={NAMESPACE}:default"
        kubernetes.kubectl("create", "rolebinding", "look", "-n", NAMESPACE, "--role=look", account)
        kubernetes.kubectl("label", "node", "node-1", "armadaproject.io/node-pool=node-ops")
        yield kubernetes


@pytest.mark.parametrize(
    "case", [f"{group}/{name}" for group, names in AS_PODS.items() for name in names.split()]
)
def test_as_pods(prepared, folder, case):
    with berth_beside(prepared, folder) as cluster:
        cluster.env["KUBECONFIG"] = str(prepared.kubeconfig)
        prepared.start_agent(
            cluster, "--namespace", "*", "--pull-timeout", "2s", executor="local-cluster"
        )
        run_case(cluster, case)
    prepared.clear()


@pytest.mark.timeout(1000)
@pytest.mark.parametrize("case", ON_A_HOST.split())
def test_in_containers_on_a_host(cluster, registry, case):
    given("ARMADA_TESTSUITE")
    registry.push("alpine:3.16")
    if "load" in case:
        registry.push(
            "alexeiled/stress-ng:0.12.05",
            programs=[given("STRESS_NG")],
            Entrypoint=["stress-ng"],
            WorkingDir="/tmp",
        )
    cluster.serve("--images", "container", "--cpus", "8", "--resource", "ephemeral-storage=10T")
    run_case(cluster, f"performance/{case}")
