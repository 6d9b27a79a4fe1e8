"""How an agent reaches its cluster, and several clusters under one server."""

import subprocess
from contextlib import closing

import pytest
from harness import BERTH, Cluster, until
from kube import DEPLOY, SLEEPER, SMALL, await_running, berth_beside, end_of, executor_status

pytestmark = pytest.mark.timeout(240)


def test_a_client_certificate_is_enough(beside, kubernetes):
    etc = kubernetes.folder / "etc"
    kubernetes.start_agent(
        beside, **{"client-certificate": f"{etc}/tls.crt", "client-key": f"{etc}/tls.key"}
    )
    beside.run("run", *SMALL, "--", "true")


@pytest.mark.parametrize("way", ["file", "plugin"])
def test_a_rotated_token_is_taken_up(beside, kubernetes, way):
    def new_token(name):
        """Replaces the agent's token with one that is valid while the Secret `name` exists."""
        kubernetes.kubectl("create", "secret", "generic", "-n", "berth", name)
        bound = ("--bound-object-kind=Secret", f"--bound-object-name={name}")
        (beside.folder / "new").write_text(
            kubernetes.kubectl("create", "token", "-n", "berth", "berth-agent", *bound)
        )
        return (beside.folder / "new").replace(beside.folder / "token").read_text()

    def is_refused(token):
        config = kubernetes.write_kubeconfig(beside.folder / "old.kubeconfig", token=token)
        return "Unauthorized" in kubernetes.script(
            "exec", "sh", "-c", f"kubectl --kubeconfig {config} get nodes 2>&1; true"
        )

    old = new_token(f"first-{way}")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", """printf '{"status": {"token": "%s"}}' "$(cat "$FILE")" """],
        "env": [{"name": "FILE", "value": str(beside.folder / "token")}],
    }
    kubernetes.start_agent(
        beside, **({"exec": plugin} if way == "plugin" else {"tokenFile": "token"})
    )
    new_token(f"second-{way}")
    kubernetes.kubectl("delete", "secret", "-n", "berth", f"first-{way}")
    until(lambda: is_refused(old), "the old token to be refused")
    beside.run("run", *SMALL, "--", "true")


def test_what_keeps_an_agent_from_its_cluster_is_shown(beside, kubernetes):
    config = kubernetes.write_kubeconfig(beside.folder / "config", token="wrong")
    assert "there is no context 'y'" in beside.error(
        "agent", "--kubernetes", "--kubeconfig", config, "--context", "y"
    )
    beside.start("agent", "--kubernetes", "--kubeconfig", config)
    until(
        lambda: (
            "unreachable: the API server does not accept the credentials"
            in beside.run("executors").stdout
        )
    )
    second = (
        "agent",
        "--kubernetes",
        "--kubeconfig",
        config,
        "--state",
        "other",
        "--server",
        beside.address,
        "--token",
        beside.token,
    )
    assert "choose another --executor" in beside.error(*second)


def test_the_manifests_run_an_agent_in_the_cluster(own_kubernetes, folder):
    kubernetes = own_kubernetes
    library = subprocess.check_output(["gcc", "-print-file-name=libcurl.so.4"], text=True).strip()
    kubernetes.import_image("berth:0.1.0", programs=[BERTH], libraries=[library])
    with kubernetes.network(), closing(Cluster(folder)) as cluster:
        cluster.address = cluster.address.replace("127.0.0.1", "10.88.0.1")
        token = cluster.serve("--no-agent").mint("--agent", "--executor", "kubernetes")
        secret = (f"--from-literal=server={cluster.address}", f"--from-literal=token={token}")
        kubernetes.kubectl("create", "secret", "generic", "-n", "berth", "berth-agent", *secret)
        kubernetes.kubectl("apply", "-f", DEPLOY / "agent.yaml")
        until(lambda: executor_status(cluster, "kubernetes").get("ready_nodes"), "the agent")
        assert cluster.run("run", *SMALL, "--", "echo", "hello").stdout == "hello\n"


def test_pods_of_a_lost_cluster_are_killed_when_it_returns(kubernetes, folder):
    with berth_beside(kubernetes, folder, "--node-grace", "1s") as berth:
        agent = kubernetes.start_agent(berth)
        job = berth.submit(*SMALL, *SLEEPER)
        ulid = await_running(berth, job)
        agent.kill()
        assert end_of(berth, job)["cause"] == "lost"
        kubernetes.start_agent(berth)
        await_running(berth, job, run=2)
        assert kubernetes.pod_of(ulid)["metadata"]["labels"]["armada_job_run_id"] == f"{ulid}-2"


def test_two_clusters_and_a_host_serve_one_queue(kubernetes, own_kubernetes, registry, folder):
    east, west = kubernetes, own_kubernetes
    with east.network():
        subprocess.run(
            ["ip", "link", "add", "link0", "type", "veth", "peer", "link0", "netns", str(west.pid)],
            check=True,
        )
    for side, address in ((east, "10.200.0.1/24"), (west, "10.200.0.2/24")):
        side.script(
            "exec",
            "ip",
            "-batch",
            "-",
            text=f"address add {address} dev link0\nlink set link0 up\n",
        )

    # The registry is outside the cluster's network, so the host's agent caches the image first.
    host = ("--name", "host", "--cpus", "2", "--images", "container")
    with closing(Cluster(folder)) as cluster:
        cluster.serve(*host).run("run", "--image", "alpine", "--", "true")

    with east.network(), closing(Cluster(folder)) as berth:
        berth.address = berth.address.replace("127.0.0.1", "10.200.0.1")
        berth.serve(*host)
        east.start_agent(berth, executor="east")
        west.start_agent(berth, executor="west")

        def executors_of(array):
            members = berth.jobs(array, "--expand")
            return sorted(run["node"].split("/")[0] for member in members for run in member["runs"])

        script = "trap 'exit 0' USR1 TERM; sleep 600 & wait"
        first = berth.submit(*SMALL, "--cpus", "1.5", "--array", "1-3", "--", "sh", "-c", script)
        ulids = [await_running(berth, f"{first}_{index}") for index in (1, 2, 3)]
        assert executors_of(first) == ["east", "local", "west"]

        berth.run("cordon", "executor", "west", "--reason", "upgrade")
        second = berth.submit(*SMALL, "--cpus", "0.5", "--array", "1-6", "--", "true")
        berth.run("wait", second)
        assert set(executors_of(second)) == {"east", "local"}

        (pod,) = west.get("pods")
        own = pod["metadata"]["labels"]["armada_job_id"]
        assert own in ulids
        west.script(
            "exec", "sh", "-c", f"kubectl exec {pod['metadata']['name']} -- kill -USR1 1; true"
        )
        assert berth.finish(own)["state"] == "succeeded"
