"""Submitting and changing jobs through Armada's API, and the events that follow."""

import pytest
from armada_rest import HOST, Rest, job, preemptible
from harness import ROOT, until

UNKNOWN_ID = "01h3w2wtdchtc80hgyp782shrv"
STARTED = "submitted queued leased pending running"


def test_a_job_runs_with_armadas_defaults_variables_and_events(rest):
    script = "echo $ARMADA_JOB_ID $(ARMADA_QUEUE) $ARMADA_JOB_SET_ID {berth:id}"
    labels = {"a": "{JobId}-{{JobId}}"}
    (job_id,) = rest.submit(job("sh", "-c", script, priority=2.6, labels=labels, clientId="c"))
    rest.await_state("SUCCEEDED", job_id)
    assert rest.cluster.run("logs", job_id).stdout == f"{job_id} default s {{berth:id}}\n"
    assert rest.kinds(job_id) == f"{STARTED} succeeded"

    events = dict(rest.events(job_id))
    submitted = events["submitted"]["job"]
    assert submitted == rest.details(job_id)["jobSpec"]
    assert submitted["labels"] == {"a": f"{job_id}-JobId"}
    assert (submitted["priority"], submitted["namespace"], submitted["clientId"]) == (
        3,
        "default",
        "c",
    )
    pod = submitted["podSpec"]
    assert pod["containers"][0]["resources"]["limits"]["ephemeral-storage"] == "8Gi"
    assert (pod["priorityClassName"], pod["activeDeadlineSeconds"]) == ("armada-default", 259200)
    assert pod["terminationGracePeriodSeconds"] == 1
    keys = [each["key"] for each in pod["tolerations"]]
    assert keys == ["armadaproject.io/armada", "armadaproject.io/pc-armada-default"]
    running = events["running"]
    assert (running["clusterId"], running["nodeName"], running["pool"]) == (
        "local",
        "here",
        "default",
    )
    assert running["podName"] == f"armada-{job_id}-0"
    assert set(running["created"]) <= {"seconds", "nanos"}


def test_a_failure_names_its_container_and_category(rest):
    (job_id,) = rest.submit(job("sh", "-c", "exit 2"))
    rest.await_state("FAILED", job_id)
    kind, failed = rest.events(job_id)[-1]
    assert (kind, failed["failureCategory"]) == ("failed", "user_error")
    assert failed["reason"].startswith("Container main failed with exit code 2 because Error: ")
    (status,) = failed["containerStatuses"]
    assert (status["name"], status["exitCode"]) == ("main", 2)
    errors = rest("POST", "/v1/job/errors", {"jobIds": [job_id, UNKNOWN_ID]})["jobErrors"]
    assert errors == {job_id: failed["reason"]}


def test_a_pod_spec_comes_back_whole(cluster):
    rest = Rest(cluster.serve("--no-agent"))
    item = job("x", namespace="n", services=[{"type": "Headless", "ports": [80, 81]}])
    item["ingress"] = [{"ports": [80], "tlsEnabled": True}]
    pod = item["podSpec"]
    pod["containers"][0] |= {
        "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
        "livenessProbe": {"httpGet": {"port": "80"}, "periodSeconds": 5},
        "readinessProbe": {"tcpSocket": {"port": 80}},
        "securityContext": {"runAsUser": 0, "privileged": False},
    }
    pod["containers"][0]["resources"]["requests"]["ephemeral-storage"] = "1e9"
    pod["containers"][0]["resources"]["limits"]["ephemeral-storage"] = "1G"
    pod |= {
        "volumes": [{"name": "v", "emptyDir": {}}, {"name": "c", "configMap": {"name": "m"}}],
        "automountServiceAccountToken": False,
        "hostname": 'quote" \u00e9\U0001f600',
        "priorityClassName": "armada-resilient",
        "activeDeadlineSeconds": 7,
        "terminationGracePeriodSeconds": 9,
    }
    (job_id,) = rest.submit(item)
    cluster.kill_server()
    cluster.serve("--no-agent")
    returned = rest.details(job_id)["jobSpec"]
    assert len(returned["podSpec"].pop("tolerations")) == 1
    assert returned["podSpec"] == pod
    (service,) = returned["k8sService"]
    assert service["metadata"]["name"] == f"armada-{job_id}-0-service-0"
    assert (service["spec"]["clusterIP"], len(service["spec"]["ports"])) == ("None", 1)
    (rule,) = returned["k8sIngress"][0]["spec"]["rules"]
    assert rule["host"] == f"main-80-armada-{job_id}-0.n."
    assert rule["http"]["paths"][0]["backend"]["service"]["name"] == service["metadata"]["name"]
    assert cluster.show(job_id)["spec"]["needs_kubernetes"] == [
        "configMap volume",
        "ingress",
        "services",
        "valueFrom",
    ]


def changed(path, value):
    item = job("true")
    *parents, last = path.split(".")
    place = item
    for key in parents:
        place = place[int(key)] if key.isdigit() else place.setdefault(key, {})
    place[last] = value
    return item


def test_one_bad_job_refuses_the_batch_and_names_its_field(rest):
    resources = "podSpec.containers.0.resources"
    good = job("true")["podSpec"]
    gang = {"armadaproject.io/gangId": "g", "armadaproject.io/gangCardinality": "2"}
    cases = [
        ({}, "podSpec: a job needs exactly one"),
        (changed("podSpecs", [good]), "podSpec: a job needs exactly one"),
        (changed("clientId", "c" * 101), "clientId: it is longer"),
        (changed("podSpec.hostname", "h" * 70_000), "above the limit of 65535"),
        (changed("podSpec.containers", []), "podSpec.containers: a pod needs one"),
        (changed(resources, {}), "containers[0].resources.requests: a container needs"),
        (changed(f"{resources}.limits", {"cpu": 1}), "'memory' has a request but no limit"),
        (changed(f"{resources}.limits.cpu", 2), "requests.cpu: the request and the limit differ"),
        (job("true", cpu="-1"), "requests.cpu: '-1' is negative"),
        (job("true", memory="1Ki"), "requests.memory: it is below the minimum"),
        (
            changed("podSpec.initContainers", good["containers"]),
            "initContainers[0].resources.requests.cpu",
        ),
        (changed("podSpec.priorityClassName", "best"), "podSpec.priorityClassName: "),
        (changed("podSpec.terminationGracePeriodSeconds", 301), "Seconds: 301 is not between"),
        (
            changed("podSpec.containers.0.ports", [{"containerPort": 1}] * 2),
            "ports: 1 is exposed twice",
        ),
        (changed("ingress", [{"ports": []}]), "ingress[0].ports: an ingress needs one"),
        (
            changed(
                "podSpec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
                [{}],
            ),
            "not supported",
        ),
        (changed("annotations", {"armadaproject.io/priceBand": "Z"}), "priceBand: 'Z' is not"),
        (changed("annotations", {"armadaproject.io/gangId": "g"}), "a gang also needs"),
        (changed("annotations", gang | {"armadaproject.io/failFast": "false"}), "can only be true"),
        (changed("podSpec.containers.0.args", ["a\0b"]), "holds a NUL"),
        (changed("priority", "high"), "priority: 'high' is not a number"),
    ]
    for item, message in cases:
        body = {"queue": "default", "jobSetId": "s", "jobRequestItems": [job("true"), item]}
        error = rest.error("POST", "/v1/job/submit", body)
        assert "jobRequestItems[1]" in error
        assert message in error
    unequal = [job("true", annotations=gang), preemptible("true", annotations=gang)]
    assert "differ in" in rest.change("job/submit", status=400, jobRequestItems=unequal)["message"]
    assert "jobSetId" in rest.change("job/submit", job_set="", status=400)["message"]
    refusal = rest.change("job/submit", queue="nope", status=403)
    assert (refusal["code"], refusal["error"]) == (7, 'could not find queue "nope"')
    assert rest.cluster.jobs() == []


def test_a_client_id_gives_its_first_job_whatever_the_job_set_or_spec(rest):
    twins = rest.submit(job("true", clientId="c"), job("true", clientId="c"))
    assert twins[0] < twins[1]
    rest.cluster.await_history()
    rest.cluster.kill_server()
    rest.cluster.serve(*HOST)
    assert rest.submit(job("false", clientId="c"), job_set="other")[0] in twins
    assert rest.messages(job_set="other") == []


def test_a_job_that_can_never_fit_is_accepted_and_rejected(rest):
    rest("PUT", "/v1/executor_settings/local", {"cordoned": True, "cordonReason": "r"})
    huge, waiting = rest.submit(job("true", cpu="64"), job("true"))
    assert (rest.state(huge), rest.state(waiting)) == ("REJECTED", "QUEUED")
    assert rest.kinds(huge) == "submitted queued failed"
    failed = rest.events(huge)[-1][1]
    assert (failed["cause"], failed["failureSubcategory"]) == (4, "job-rejected")
    assert "64 CPUs" in failed["reason"]
    assert [each["id"] for each in rest.cluster.jobs("--state", "rejected")] == [huge]
    rest.await_state("REJECTED", *rest.submit(job("a", cpu="64"), job("b", cpu="64")))


def test_a_gang_waits_for_its_last_member_and_rejects_one_too_many(rest, gate):
    gang = {"armadaproject.io/gangId": "g", "armadaproject.io/gangCardinality": "2"}
    member = job(
        *gate.job(after="test $ARMADA_GANG_ID$ARMADA_GANG_CARDINALITY = g2"), annotations=gang
    )
    (first,) = rest.submit(member)
    assert rest.state(first) == "QUEUED"
    (second,) = rest.submit(member)
    rest.await_state("RUNNING", first, second)
    assert rest.state(*rest.submit(member)) == "REJECTED"
    gate.open()
    rest.await_state("SUCCEEDED", first, second)
    rest.await_state("REJECTED", *rest.submit(*[job("true", cpu="3", annotations=gang)] * 2))


def test_a_gangs_id_is_free_while_its_cancelled_members_are_still_stopping(rest, gate):
    gang = {"armadaproject.io/gangId": "g", "armadaproject.io/gangCardinality": "2"}
    patient = {"terminationGracePeriodSeconds": 300}
    member = job(*gate.job(before="trap '' TERM"), annotations=gang, pod=patient)
    old = rest.submit(member, member)
    until(lambda: len(gate.trace.read_text().split()) == 2)
    rest.change("job/cancel", jobIds=old)
    new = rest.submit(member) + rest.submit(member)
    rest.await_state("RUNNING", *new)
    rest.cluster.kill_server()
    rest.cluster.serve(*HOST)
    gate.open()
    rest.await_state("SUCCEEDED", *new)


def test_cancelling_by_id_by_filter_and_by_job_set(rest, gate):
    (running,) = rest.submit(job(*gate.job(), cpu="4"))
    rest.await_state("RUNNING", running)
    first, second = rest.submit(job("true"), job("true"))
    (foreign,) = rest.submit(job("true"), job_set="other")
    ids = [first, foreign, UNKNOWN_ID, "3"]
    assert rest.change("job/cancel", jobIds=[*ids, first], reason="why") == {"cancelledIds": ids}
    assert rest.kinds(first) == "submitted queued cancelling cancelled"
    assert rest.kinds(UNKNOWN_ID) == "cancelling"
    assert rest.details(first)["cancelReason"] == "why"
    assert (rest.state(second), rest.state(foreign), rest.state("3")) == (
        "QUEUED",
        "QUEUED",
        "UNKNOWN",
    )

    assert rest.change("jobset/cancel", filter={"states": ["RUNNING"]}, status=500)["code"] == 2
    assert rest.change("job/cancel", queue="nope", status=500)["code"] == 2
    assert "reason" in rest.change("job/cancel", reason="r" * 51, status=400)["message"]
    assert rest.change("jobset/cancel", filter={"states": ["QUEUED"]}) == {}
    assert (rest.state(second), rest.state(running)) == ("CANCELLED", "RUNNING")
    assert rest.change("job/cancel") == {"cancelledIds": [""]}
    rest.await_state("SUCCEEDED", foreign)
    assert rest.kinds(running) == f"{STARTED} cancelling cancelled"


def test_preemption_is_final_and_only_for_preemptible_jobs_that_run(rest, gate):
    victim, safe = rest.submit(preemptible(*gate.job(), cpu="2"), job(*gate.job(), cpu="2"))
    rest.await_state("RUNNING", victim, safe)
    results = rest.change("job/preempt", jobIds=[victim, safe], reason="why")
    assert results == {"preemptionResults": {victim: "", safe: ""}}
    rest.cluster.finish(victim)
    assert (rest.state(victim), rest.state(safe)) == ("PREEMPTED", "RUNNING")
    assert rest.kinds(victim) == f"{STARTED} preempting preempted failed"
    assert rest.kinds(safe) == f"{STARTED} preempting"
    preempted = dict(rest.events(victim))["preempted"]
    assert preempted["reason"] == f"Preempted by {preempted['requestor']} - why"
    runs = rest("POST", "/v1/run/details", {"runIds": [preempted["runId"], "x"]})["jobRunDetails"]
    assert [run["state"] for run in runs.values()] == [6]


def test_the_scheduler_preempts_for_fair_share_and_names_the_newcomer(rest, gate):
    rest("POST", "/v1/queue", {"name": "b", "priorityFactor": 1})
    hogs = rest.submit(*[preemptible(*gate.job())] * 4)
    rest.await_state("RUNNING", *hogs)
    (newcomer,) = rest.submit(job("true"), queue="b")
    rest.await_state("SUCCEEDED", newcomer)
    (victim,) = [each for each in hogs if rest.state(each) == "PREEMPTED"]
    assert rest.kinds(victim) == f"{STARTED} preempted failed"
    reason = f"Preempted by scheduler using fair share preemption - preempting job {newcomer}"
    assert dict(rest.events(victim))["preempted"]["reason"] == reason


def test_a_lower_priority_runs_first_and_can_be_changed(rest, gate):
    rest.await_state("RUNNING", *rest.submit(job(*gate.job(), cpu="4"), job_set="first"))
    ids = rest.submit(*[job("true", cpu="4", priority=each) for each in (5, 3, 9)])
    results = rest.change("job/reprioritize", jobIds=ids[1:], newPriority=3)
    assert results == {"reprioritizationResults": dict.fromkeys(ids[1:], "")}
    assert rest.kinds(ids[1]) == "submitted queued reprioritizing"
    assert rest.kinds(ids[2]) == "submitted queued reprioritizing reprioritized"
    whole = rest.change("job/reprioritize", job_set="first", newPriority=7)
    assert whole == {"reprioritizationResults": {"all jobs in job set first": ""}}
    gate.open()
    rest.await_state("SUCCEEDED", *ids)
    leased = [
        each["message"]["leased"]["jobId"]
        for each in rest.messages()
        if "leased" in each["message"]
    ]
    assert leased == [ids[1], ids[2], ids[0]]


def test_a_lost_node_expires_the_lease_but_returns_that_of_a_native_job(cluster, gate):
    rest = Rest(cluster.serve("--no-agent", "--node-grace", "200ms"))
    agent = cluster.agent("a", *HOST[2:-2])
    (pod,) = rest.submit(job(*gate.job()))
    native = cluster.show(cluster.submit("--set", "s", *gate.job()))["id"]
    rest.await_state("RUNNING", pod, native)
    agent.kill()
    rest.await_state("FAILED", pod)
    assert rest.kinds(pod) == f"{STARTED} leaseExpired failed"
    assert rest.events(pod)[-1][1]["failureSubcategory"] == "lease-expired"
    assert rest.kinds(native) == f"{STARTED} leaseReturned"


def test_jobs_are_found_by_external_uri_and_queues_by_activity(rest, gate):
    annotated = job("true", annotations={"armadaproject.io/externalJobUri": "u://1"})
    done, running, _ = rest.submit(
        annotated, job(*gate.job(), externalJobUri="u://1"), job("true", externalJobUri="u://12")
    )
    rest.await_state("SUCCEEDED", done)
    rest.await_state("RUNNING", running)
    rest.cluster.await_history()
    body = {"queue": "default", "jobset": "s", "externalJobUri": "u://1"}
    assert rest("POST", "/v1/job/statusUsingExternalJobUri", body) == {
        "jobStates": {done: 3, running: 2}
    }
    assert rest("POST", "/v1/queues/active") == {
        "activeQueuesByPool": {"default": {"queues": ["default"]}}
    }
    assert "500" in rest.error("POST", "/v1/job/status", {"jobIds": ["x"] * 501}, status=500)


@pytest.mark.parametrize(("options", "lines"), [({}, ["a", "b", "c"]), ({"tailLines": 1}, ["c"])])
def test_logs_are_served_as_lines(rest, options, lines):
    (job_id,) = rest.submit(job("printf", "a\\nb\\nc"))
    rest.await_state("SUCCEEDED", job_id)
    body = {"jobId": job_id, "logOptions": options, "sinceTime": "not a time"}
    assert [each["line"] for each in rest("POST", "/v1/binoculars/log", body)["log"]] == lines
    assert rest("POST", "/v1/binoculars/log", body | {"sinceTime": "2999-01-01T00:00:00Z"}) == {}
    rest.error("POST", "/v1/binoculars/log", {"jobId": UNKNOWN_ID}, status=404)


def test_logs_have_the_time_of_each_line_and_a_limit(rest, gate):
    tick = "s=$(date +%s); until [ $(date +%s) -gt $s ]; do :; done; echo late >&2"
    timed, flood = rest.submit(
        job(*gate.job("echo early", tick)), job("sh", "-c", "yes | head -c 9000000")
    )
    # A line gets its timestamp when the keeper reads it, so wait until the first has been read.
    until(lambda: rest.cluster.run("logs", timed, code=None).stdout == "early\n")
    gate.open()
    rest.await_state("SUCCEEDED", timed, flood)
    early, late = rest("POST", "/v1/binoculars/log", {"jobId": timed})["log"]
    assert (early["line"], late["line"]) == ("early", "late")
    assert early["timestamp"][:19] < late["timestamp"][:19]
    since = {"jobId": timed, "sinceTime": late["timestamp"]}
    assert rest("POST", "/v1/binoculars/log", since)["log"] == [late]
    assert 60_000 < len(rest("POST", "/v1/binoculars/log", {"jobId": flood})["log"]) < 61_000


def test_a_job_file_reads_the_same_from_the_command_line(rest):
    job_id = rest.cluster.show(rest.cluster.submit(ROOT / "examples" / "armada.yaml"))["id"]
    until(lambda: rest.kinds(job_id, job_set="example") == f"{STARTED} succeeded")
    spec = rest.details(job_id)["jobSpec"]
    assert spec["podSpec"]["containers"][0]["env"] == [{"name": "GREETING", "value": "hello"}]
    assert rest.cluster.show(job_id)["spec"]["payload"]["data"] == ""
