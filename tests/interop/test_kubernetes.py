"""Jobs as real pods, run by an agent that has only the permissions that deploy/ gives it."""

import json
import signal

import pytest
from armada_rest import job
from harness import until
from kube import (
    ACCOUNT,
    DEPLOY,
    SLEEPER,
    SMALL,
    await_running,
    berth_beside,
    end_of,
    executor_status,
)


def pod_job(*command, container=None, **options):
    item = job(*command, **{"cpu": "100m", **options})
    item["podSpec"]["containers"][0] |= {"imagePullPolicy": "IfNotPresent", **(container or {})}
    return item


def test_a_native_job_runs_as_a_pod_and_its_output_outlives_that(berth, kubernetes):
    script = 'echo "$BERTH_JOB_ID $A $(pwd) $$"; echo oops >&2; printf unfinished'
    result = berth.run(
        "run", *SMALL, "--env", "A=$(B)", "--chdir", "/tmp", "--", "sh", "-c", script
    )
    assert sorted(result.stdout.replace("oops\n", "").split("\n")) == [
        "1 $(B) /tmp 1",
        "unfinished",
    ]
    until(lambda: not kubernetes.get("pods"), "the pod to go")
    assert berth.run("logs", "1").stdout == result.stdout
    assert "oops" in result.stdout

    file = berth.folder / "job.sh"
    file.write_text('#!/bin/sh\necho "script $1"\n')
    script_job = berth.submit(*SMALL, file, "argument")
    assert berth.finish(script_job)["state"] == "succeeded"
    assert berth.run("logs", script_job).stdout == "script argument\n"
    assert "no way to run without an image" in berth.error("submit", "--", "true")


def test_an_armada_job_keeps_its_whole_spec_and_gets_armadas_names(berth, kubernetes):
    kubernetes.apply({"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "hush"}})
    secret = {"name": "S", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    init = {
        "name": "init",
        "image": "alpine:3.20.0",
        "args": ["sh", "-c", "echo first; echo x > /v/f"],
        **mounts,
    }
    pod = {
        "volumes": [{"name": "v", "emptyDir": {}}],
        "initContainers": [
            init | {"resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "100m"}}}
        ],
        "hostname": "mine",
    }
    script = (
        "echo $S $ARMADA_JOB_ID $ARMADA_QUEUE $ARMADA_JOB_SET_ID `hostname` `cat /v/f`; sleep 600"
    )
    (job_id,) = berth.rest.submit(
        pod_job(
            "sh",
            "-c",
            script,
            pod=pod,
            container={"env": [secret], **mounts},
            labels={"mine": "{JobId}"},
        )
    )
    until(
        lambda: (
            berth.run("logs", job_id, code=None).stdout
            == f"first\nhush {job_id} default s mine x\n"
        )
    )

    made = kubernetes.pod_of(job_id)
    assert (made["metadata"]["name"], made["spec"]["nodeName"]) == (f"armada-{job_id}-0", "node-1")
    wanted = {
        "mine": job_id,
        "armada_queue_id": "default",
        "armada_job_run_id": f"{job_id}-1",
        "armada_pod_count": "1",
    }
    assert wanted.items() <= made["metadata"]["labels"].items()
    assert made["metadata"]["annotations"]["armada_jobset_id"] == "s"


def test_failures_are_named(berth):
    cases = {
        ("--", "sh", "-c", "echo why; exit 42"): ("exited", 42),
        ("--", "tail", "/dev/zero"): ("out_of_memory", 137),
        ("--", "nonesuch"): ("start_failed", 127),
        ("--time", "2s", "--", "sleep", "600"): ("timed_out", None),
        ("--image", "absent:1", "--", "true"): ("no_image", None),
        ("--image", "absent:1", "--pull", "never", "--", "true"): ("no_image", None),
        ("--image", "Not Valid", "--", "true"): ("no_image", None),
    }
    jobs = {berth.submit(*SMALL, *flags): wanted for flags, wanted in cases.items()}
    for job_id, (cause, code) in jobs.items():
        ended = berth.finish(job_id)
        assert (ended["state"], ended["runs"][0]["end"]["cause"]) == ("failed", cause), ended
        assert code in (None, ended.get("exit_code"))
    assert "why" in berth.run("show", "1").stdout.split("Last output")[1]
    assert "absent:1" in berth.show("5")["reason"]


def test_what_the_api_server_refuses_fails_with_its_message(beside, kubernetes):
    kubernetes.start_agent(
        beside, "--namespace", "default", "--namespace", "absent", "--pull-timeout", "1s"
    )
    kubernetes.kubectl(
        "create", "clusterrolebinding", "anywhere", "--clusterrole=berth-run", ACCOUNT
    )
    missing = {
        "env": [{"name": "S", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}]
    }
    cases = [
        (pod_job("true", namespace="absent"), "no_namespace", 'namespaces "absent" not found'),
        (pod_job("true", labels={"a": "not a label"}), "refused", "metadata.labels: Invalid value"),
        (pod_job("true", container=missing), "start_failed", 'secret "absent" not found'),
    ]
    for item, cause, words in cases:
        ended = beside.finish(*beside.rest.submit(item))
        assert [run["end"]["cause"] for run in ended["runs"]] == [cause]
        assert words in ended["reason"]
    kubernetes.kubectl("delete", "clusterrolebinding", "anywhere")


def test_a_submitter_gets_only_what_the_agent_opens(beside, kubernetes):
    kubernetes.add_namespace("team")
    beside.run("queue", "create", "ml")
    kubernetes.start_agent(
        beside, "--namespace", "ml=team", "--namespace", "default", "--allow", "host-paths"
    )
    refused = {
        "no namespace 'team' open to queue 'default'": pod_job("true", namespace="team"),
        "no --allow host-namespaces": pod_job("true", pod={"hostPID": True}),
        "no --allow privileged": pod_job(
            "true", container={"securityContext": {"privileged": True}}
        ),
        "no --allow service-account=admin": pod_job("true", pod={"serviceAccountName": "admin"}),
    }
    for words, item in refused.items():
        ended = beside.finish(*beside.rest.submit(item))
        assert (ended["state"], words in ended["reason"]) == ("rejected", True), ended

    volumes = {"volumes": [{"name": "v", "hostPath": {"path": str(beside.folder)}}]}
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    item = pod_job("touch", "/v/made", namespace="team", pod=volumes, container=mounts)
    assert beside.finish(*beside.rest.submit(item, queue="ml"))["state"] == "succeeded"
    assert (beside.folder / "made").exists()
    native = beside.show(beside.submit(*SMALL, "--queue", "ml", *SLEEPER))["id"]
    assert kubernetes.pod_of(native)["metadata"]["namespace"] == "team"


def test_cancel_keeps_the_last_words_and_following_sees_them(berth, kubernetes):
    job_id = berth.submit(*SMALL, "--grace", "20s", *SLEEPER)
    follower = berth.start("logs", "-f", job_id)
    assert follower.stdout.readline() == "hello\n"
    berth.run("cancel", job_id)
    end = end_of(berth, job_id)
    assert (end["cause"], end["exit_code"]) == ("stopped", 3)
    assert follower.communicate()[0] == "bye\n"
    until(lambda: not kubernetes.get("pods"), "the pod to go")


def test_a_forced_cancel_shortens_the_grace_of_a_pod_that_is_leaving(berth, kubernetes):
    stubborn = ("--", "sh", "-c", "trap '' TERM; echo hello; sleep 15")
    job_id = berth.submit(*SMALL, "--grace", "10m", *stubborn)
    assert berth.start("logs", "-f", job_id).stdout.readline() == "hello\n"
    berth.run("cancel", job_id)
    until(lambda: "deletionTimestamp" in kubernetes.get("pods")[0]["metadata"])
    berth.run("cancel", "--force", job_id)
    until(lambda: kubernetes.get("pods")[0]["metadata"]["deletionGracePeriodSeconds"] == 1)
    until(lambda: not kubernetes.get("pods"), "the pod to go")
    assert end_of(berth, job_id)["cause"] == "stopped"


def test_an_urgent_job_preempts_and_the_victim_runs_again(berth):
    victim = berth.submit(*SMALL, "--cpus", "2", "--preemptible", *SLEEPER)
    await_running(berth, victim)
    urgent = berth.submit(*SMALL, "--class", "urgent", "--", "true")
    assert berth.finish(urgent)["state"] == "succeeded"
    assert end_of(berth, victim)["cause"] == "preempted"
    await_running(berth, victim, run=2)


def test_much_output_arrives_whole(berth):
    # The job does not exit, because containerd drops the output that it has not copied by then.
    job = berth.submit(*SMALL, "--", "sh", "-c", "seq 200000; exec sleep 600")
    until(lambda: berth.run("logs", job, code=None).stdout.endswith("\n200000\n"), patience=90)
    berth.run("cancel", job)
    until(lambda: berth.json("status")["runs"] == 0)
    assert berth.run("logs", job).stdout.split() == [str(number) for number in range(1, 200001)]


def test_a_rule_between_pods_goes_through_kube_scheduler(berth):
    rule = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}
    berth.run("wait", *berth.rest.submit(pod_job("true", pod={"affinity": apart})))
    assert berth.show("1")["runs"][0]["node"] == "k8s/node-1"


def test_a_gang_starts_whole(berth):
    blocker = berth.submit(*SMALL, "--cpus", "1", *SLEEPER)
    marks = {
        "gangId": "g",
        "gangCardinality": "3",
        "gangNodeUniformityLabel": "kubernetes.io/hostname",
    }
    script = "echo $ARMADA_GANG_CARDINALITY $ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE"
    item = pod_job(
        "sh",
        "-c",
        script,
        cpu="500m",
        annotations={f"armadaproject.io/{key}": value for key, value in marks.items()},
    )
    members = berth.rest.submit(item, item, item)
    assert "its gang needs room for 3 members" in berth.show(members[0])["reason"]
    berth.run("cancel", blocker)
    berth.run("wait", *members)
    assert {berth.run("logs", member).stdout for member in members} == {"3 node-1\n"}


def test_a_gangs_leader_is_found_through_a_service(berth, kubernetes):
    gang = berth.submit(*SMALL, "--gang", "2", "--", "sh", "-c", "echo $MASTER_ADDR; sleep 600")
    await_running(berth, f"{gang}_0")
    name = until(lambda: berth.run("logs", f"{gang}_1").stdout.strip())
    leader = until(lambda: kubernetes.pod_of(berth.show(f"{gang}_0")["id"])["status"].get("podIP"))
    slices = f"-lkubernetes.io/service-name={name}"
    until(lambda: leader in json.dumps(kubernetes.get("endpointslices", slices)))
    assert "only a job on a host" in berth.error("exec", f"{gang}_0", code=125)
    assert "its output files" in berth.error("submit", *SMALL, "-o", "x", "--", "true")
    berth.run("cancel", gang)
    until(lambda: not kubernetes.get("services", "-larmada_job_run_id"))


def test_services_and_ingresses_come_and_go_with_their_pod(berth, kubernetes):
    ports = {"ports": [{"containerPort": 80}, {"containerPort": 81}]}
    exposed = {"services": [{"type": "NodePort", "ports": [80]}], "ingress": [{"ports": [81]}]}
    (job_id,) = berth.rest.submit(pod_job("sleep", "600", container=ports, **exposed))
    await_running(berth, job_id)
    first, second = kubernetes.get("services", f"-larmada_job_id={job_id}")
    assert [first["metadata"]["name"], second["spec"]["clusterIP"]] == [
        f"armada-{job_id}-0-service-0",
        "None",
    ]
    assert dict(berth.rest.events(job_id))["ingressInfo"]["ingressAddresses"] == {
        "80": f"10.88.0.1:{first['spec']['ports'][0]['nodePort']}",
        "81": f"main-81-armada-{job_id}-0.default.svc",
    }
    slices = f"-lkubernetes.io/service-name={first['metadata']['name']}"
    until(
        lambda: (
            kubernetes.pod_of(job_id)["status"]["podIP"]
            in json.dumps(kubernetes.get("endpointslices", slices))
        )
    )
    berth.run("cancel", job_id)
    until(lambda: not kubernetes.get("services,ingresses", f"-larmada_job_id={job_id}"))


def test_a_pod_that_someone_deletes_fails_its_job(berth, kubernetes):
    job_id = berth.submit(
        *SMALL, "--", "sh", "-c", "trap 'exit 0' TERM; echo hello; sleep 600 & wait"
    )
    kubernetes.kubectl("delete", "pod", f"armada-{await_running(berth, job_id)}-0")
    ended = berth.finish(job_id)
    assert (ended["state"], ended["reason"]) == ("failed", "its pod was deleted by someone else")
    assert berth.run("logs", job_id).stdout == "hello\n"


def test_an_evicted_job_goes_to_another_node(berth, kubernetes):
    job_id = berth.submit(*SMALL, *SLEEPER)
    name = f"armada-{await_running(berth, job_id)}-0"
    kubernetes.add_fake_node("other")
    until(lambda: "other" in berth.node_states())
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    kubernetes.kubectl(
        "create",
        f"--raw=/api/v1/namespaces/default/pods/{name}/eviction",
        "-f-",
        text=json.dumps(eviction),
    )
    assert end_of(berth, job_id)["cause"] == "evicted"
    until(
        lambda: [run["node"] for run in berth.show(job_id)["runs"]] == ["k8s/node-1", "k8s/other"]
    )
    assert berth.show(job_id)["spec"]["constraints"]["avoided_nodes"] == ["k8s/node-1"]


def test_stuck_pods_are_given_up(beside, kubernetes):
    kubernetes.add_fake_node("dead")
    agent = kubernetes.start_agent(beside, "--pending-timeout", "8s", "--terminating-timeout", "1s")
    beside.run("cordon", "node", "node-1", "--reason", "not yet")
    pending, terminating = (beside.submit(*SMALL, "--", "true") for _ in range(2))
    kubernetes.pod_of(beside.show(terminating)["id"])
    beside.run("uncordon", "node", "node-1")
    beside.run("cancel", terminating)
    assert end_of(beside, terminating)["cause"] == "stuck_terminating"
    runs = beside.finish(pending)["runs"]
    assert [(run["node"], run["end"]["cause"]) for run in runs] == [
        ("k8s/dead", "stuck_pending"),
        ("k8s/node-1", "exited"),
    ]
    until(lambda: not kubernetes.get("pods"), "the pods to go")
    agent.send_signal(signal.SIGTERM)
    assert agent.wait() == 0


def test_nodes_are_followed_with_what_others_take(berth, kubernetes):
    def node():
        return next(
            (each for each in berth.json("nodes")["nodes"] if each["node"]["name"] == "fake"), {}
        )

    kubernetes.add_fake_node("fake", cpu="4", pods="3", **{"armadaproject.io/pool": "p"})
    theirs = {"name": "c", "image": "i", "resources": {"requests": {"cpu": "3"}}}
    kubernetes.apply(
        {
            "kind": "Pod",
            "metadata": {"name": "theirs"},
            "spec": {"nodeName": "fake", "containers": [theirs]},
        }
    )
    until(
        lambda: (
            node() and node()["node"]["capacity"]["cpu_millis"] == 1000 and "cordon" not in node()
        )
    )
    large = berth.submit(*SMALL, "--pool", "p", "--cpus", "4", "--", "true")
    assert "taken by pods that are not berth's" in berth.show(large)["reason"]
    berth.run("cancel", large)

    array = berth.submit(*SMALL, "--pool", "p", "--array", "1-4", "--", "true")
    assert "k8s/fake has as many pods as it may" in berth.show(f"{array}_3")["reason"]
    kubernetes.kubectl("cordon", "fake")
    until(
        lambda: "cordoned by Kubernetes: it is unschedulable" in berth.show(f"{array}_3")["reason"]
    )
    kubernetes.kubectl("taint", "node", "fake", "a=b:NoSchedule")
    until(lambda: node()["node"]["taints"] == [{"key": "a", "value": "b", "effect": "NoSchedule"}])

    kubernetes.kubectl("delete", "node", "fake")
    assert end_of(berth, f"{array}_1")["message"] == "k8s/fake was lost: it has left its cluster"
    assert not node()


def test_use_is_measured(berth, kubernetes):
    kubernetes.kubectl("apply", "-f", DEPLOY / "kubelet-rights.yaml")
    await_running(berth, berth.submit(*SMALL, *SLEEPER))
    until(
        lambda: any(
            value > 0
            for _, value in berth.rest.metrics().all(
                "armada_queue_resource_used", resourceType="memory"
            )
        ),
        patience=90,
    )
    kubernetes.kubectl("delete", "-f", DEPLOY / "kubelet-rights.yaml")


@pytest.mark.parametrize("keeps_state", [True, False])
def test_a_restarted_agent_adopts_its_pods_and_no_others(beside, kubernetes, keeps_state):
    agent = kubernetes.start_agent(beside)
    script = "echo before; until [ -e /tmp/go ]; do sleep 0.1; done; echo after; exit 7"
    ending, lasting = (
        beside.submit(*SMALL, "--", "sh", "-c", script),
        beside.submit(*SMALL, *SLEEPER),
    )
    ulid, other = await_running(beside, ending), await_running(beside, lasting)
    until(lambda: beside.run("logs", ending).stdout == "before\n")
    uid = kubernetes.pod_of(other)["metadata"]["uid"]
    agent.kill()
    agent.wait()

    # This pod looks like one that a running Armada, or another berth, has made.
    foreign = ulid[:-8] + "1" + ulid[-7:]
    labels = {
        "armada_job_id": foreign,
        "armada_job_run_id": f"{foreign}-1",
        "berth/owner": "another",
    }
    containers = [{"name": "c", "image": "alpine:3.20.0", "args": ["true"]}]
    spec = {"nodeName": "node-1", "restartPolicy": "Never", "containers": containers}
    kubernetes.apply(
        {"kind": "Pod", "metadata": {"name": f"armada-{foreign}-0", "labels": labels}, "spec": spec}
    )
    kubernetes.kubectl("exec", f"armada-{ulid}-0", "--", "touch", "/tmp/go")
    until(lambda: kubernetes.pod_of(ulid)["status"]["phase"] == "Failed")

    elsewhere = (
        "--state",
        beside.folder / "new",
        "--server",
        beside.address,
        "--token",
        beside.token,
    )
    kubernetes.start_agent(beside, *(() if keeps_state else elsewhere))
    assert beside.finish(ending)["exit_code"] == 7
    assert beside.run("logs", ending).stdout == "before\nafter\n"
    assert [run["state"] for run in beside.show(lasting)["runs"]] == ["running"]
    until(lambda: len(kubernetes.get("pods")) == 2, "the ended pod to go")
    assert kubernetes.pod_of(other)["metadata"]["uid"] == uid
    assert "deletionTimestamp" not in kubernetes.pod_of(foreign)["metadata"]


def test_jobs_outlive_an_outage_of_the_api_server(own_kubernetes, folder):
    kubernetes = own_kubernetes
    with berth_beside(kubernetes, folder) as berth:
        kubernetes.start_agent(berth)
        lasting, cancelled = (berth.submit(*SMALL, *SLEEPER) for _ in range(2))
        await_running(berth, lasting)
        await_running(berth, cancelled)
        kubernetes.script("api-down")
        until(lambda: "cannot connect to" in executor_status(berth, "k8s")["unreachable"])
        waiting = berth.submit(*SMALL, "--", "true")
        assert "k8s/node-1 could hold it but is unreachable" in berth.show(waiting)["reason"]
        berth.run("cancel", cancelled)

        kubernetes.script("api-up")
        assert berth.finish(waiting)["state"] == "succeeded"
        assert end_of(berth, cancelled)["cause"] == "stopped"
        assert [run["state"] for run in berth.show(lasting)["runs"]] == ["running"]
        assert executor_status(berth, "k8s")["unreachable"] == ""
