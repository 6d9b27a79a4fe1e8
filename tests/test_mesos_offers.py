"""What frameworks are offered, and when that is taken back."""

import pytest
from harness import until
from mesos_client import amounts, capabilities, ports, scalar, task

# These flags keep offers open, so that no test depends on how soon it answers one.
PATIENT = ("--offer-hold", "1h", "--offer-timeout", "1h")


def test_an_offer_has_all_that_is_free_and_the_nodes_labels(master):
    flags = (
        "--resource",
        "ephemeral-storage=2G",
        "--resource",
        "licence=3",
        "--ports",
        "80,9000-9009",
    )
    offer = master.serve(*flags, "--label", "rack=7", "--label", "release=1.10").subscribe().offer()
    assert amounts(offer) == {
        "cpus": 4,
        "mem": 4096,
        "disk": 2048,
        "licence": 3,
        "ports": [(80, 80), (9000, 9009)],
    }
    assert {resource["role"] for resource in offer["resources"]} == {"*"}
    assert (offer["hostname"], "allocation_info" in offer) == ("here", False)
    assert offer["attributes"][1:] == [
        {"name": "rack", "type": "SCALAR", "scalar": {"value": 7}},
        {"name": "release", "type": "TEXT", "text": {"value": "1.10"}},
    ]


def test_amounts_are_exact_and_freed_room_passes_a_filter(master, gate):
    framework = master.serve(*PATIENT, node=("--cpus", "0.3", "--memory", "1G")).subscribe()
    tasks = [
        task(f"t{i}", gate.job(), cpus=0.1, mem=100.1, more=[ports((31005 + i, 31005 + i))])
        for i in range(3)
    ]
    framework.launch(framework.offer(), *tasks, task("more", cpus=0.001), refuse=3600)
    assert "the offers have 0 left" in framework.update("more")["message"]
    assert framework.waiting("offer") == []
    framework.call("kill", task_id=tasks[1]["task_id"])
    freed = amounts(framework.offer())
    assert (freed["cpus"], freed["mem"]) == (0.1, 823.8)
    assert freed["ports"] == [(31000, 31004), (31006, 31006), (31008, 32000)]


def test_filters_suppress_and_revive(master):
    framework = master.serve(*PATIENT).subscribe()
    framework.decline(framework.offer(), refuse=0)
    framework.decline(framework.offer())
    assert framework.waiting("offer") == []
    framework.call("revive", roles=["*", "not-its-role"])
    assert framework.waiting("offer") == []
    framework.call("revive")
    offer = framework.offer()
    framework.call("suppress")
    framework.launch(offer, task("t"))
    assert framework.follow("t")[-1]["state"] == "TASK_FINISHED"
    assert framework.waiting("offer") == []
    framework.call("revive", roles=["*"])
    assert amounts(framework.offer())["cpus"] == 4


def test_roles_are_queues_that_share_by_weight(master):
    master.serve(*PATIENT).cluster.run("queue", "create", "a", "--weight", "3")
    info = {"user": "u", "name": "f", "capabilities": capabilities("MULTI_ROLE")}
    framework = master.subscribe(**info, roles=["a", "b/c", "idle"], suppressed=["idle"])
    offers = {offer["allocation_info"]["role"]: offer for offer in framework.waiting("offer")}
    assert {role: amounts(offer)["cpus"] for role, offer in offers.items()} == {"a": 3, "b/c": 1}
    assert offers["a"]["resources"][0]["allocation_info"] == {"role": "a"}
    assert amounts(*offers.values())["ports"] == [(31000, 31750), (31751, 32000)]

    def update(**fields):
        return framework.request(
            "update_framework", {"framework_info": info | {"id": framework.id} | fields}
        )[0]

    assert update(user="other") == 400
    assert update(roles=["a"]) == 200
    assert framework.next("rescind") == {"offer_id": offers["b/c"]["id"]}
    framework.launch(offers["a"], task("t", cpus=4), also=[framework.offer()])
    assert framework.follow("t")[-1]["state"] == "TASK_FINISHED"
    assert master.cluster.jobs("--name", "t")[0]["queue"] == "a"


@pytest.mark.parametrize("role", ["*", "own"])
def test_a_framework_that_sits_on_its_offers_keeps_only_its_share(master, gate, role):
    sitter = master.serve(*PATIENT).subscribe(role=role)
    whole = sitter.offer()
    master.cluster.submit("--array", "1-9", *gate.job())
    gate.await_arrivals(2)
    assert sitter.next("rescind") == {"offer_id": whole["id"]}
    assert amounts(*sitter.waiting("offer"))["cpus"] == 2
    sitter.launch(whole, task("late"))
    status = sitter.update("late")
    assert (status["state"], status["reason"], "uuid" in status) == (
        "TASK_LOST",
        "REASON_INVALID_OFFERS",
        False,
    )


def test_an_offer_that_is_not_answered_soon_yields_to_anyone(master, gate):
    master.serve("--offer-hold", "50ms", "--offer-timeout", "1h").subscribe().offer()
    # The second framework has the same name, so fair share gives it no claim to the offer.
    other = master.subscribe()
    assert amounts(other.offer())["cpus"] == 4
    master.cluster.submit("--array", "1-4", *gate.job())
    gate.await_arrivals(4)


def test_a_new_framework_gets_its_share_at_once_and_what_it_declines_goes_on(master):
    first = master.serve(*PATIENT).subscribe(name="first")
    first.offer()
    second = master.subscribe(name="second")
    half = second.offer()
    assert amounts(half)["cpus"] == amounts(first.offer())["cpus"] == 2
    second.decline(half)
    assert amounts(first.offer())["cpus"] == 2


def test_a_framework_that_declines_its_share_is_offered_what_nobody_wants(master):
    first = master.serve(*PATIENT).subscribe(name="first")
    first.decline(first.offer())
    second = master.subscribe(name="second")
    offers = second.waiting("offer")
    second.launch(offers[0], task("t", "sleep 600", cpus=2, mem=2048), refuse=3600, also=offers[1:])
    assert second.waiting("offer") == []
    info = {"user": "u", "name": "second", "id": second.id}
    assert second.request("update_framework", {"framework_info": info})[0] == 200
    assert second.waiting("offer") == []
    second.call("kill", task_id={"value": "t"})
    assert amounts(second.offer())["cpus"] == 4
    assert "4 CPUs offered" in master.cluster.run("nodes").stdout
    assert "4 CPUs of that, to frameworks" in master.cluster.run("report").stdout


def test_an_offer_times_out_and_is_made_again(master):
    framework = master.serve("--offer-timeout", "100ms").subscribe()
    offer = framework.offer()
    assert framework.next("rescind") == {"offer_id": offer["id"]}
    assert amounts(framework.offer()) == amounts(offer)


@pytest.mark.parametrize("target", [("node", "here"), ("executor", "local"), ("queue", "web")])
def test_a_cordon_stops_the_offers(master, target):
    framework = master.serve(*PATIENT).subscribe(role="web")
    offer = framework.offer()
    master.cluster.run("cordon", *target, "--reason", "r")
    assert framework.next("rescind") == {"offer_id": offer["id"]}
    assert framework.waiting("offer") == []
    master.cluster.run("uncordon", *target)
    assert amounts(framework.offer()) == amounts(offer)


def test_a_queues_limits_and_its_deletion_hold_for_offers(master):
    limits = ("--limit", "cpu=1.5", "--limit", "memory=1G")
    master.serve(*PATIENT).cluster.run("queue", "create", "web", *limits)
    framework = master.subscribe(role="web")
    (offer,) = framework.waiting("offer")
    assert (amounts(offer)["cpus"], amounts(offer)["ports"]) == (1.5, [(31000, 32000)])
    master.cluster.run("queue", "update", "web", "--limit", "cpu=2", "--limit", "memory=2G")
    assert amounts(framework.offer())["cpus"] == 0.5
    master.cluster.run("queue", "delete", "web")
    assert framework.next("rescind") == {"offer_id": offer["id"]}
    framework.call("revive")
    assert amounts(framework.offer())["cpus"] == 4


def test_reserved_resources_count_in_no_limit(master):
    master.serve(*PATIENT, "--reserve", "web:cpus=2", "--reserve", "web:mem=64")
    master.cluster.run("queue", "create", "web", "--limit", "cpu=1")
    framework = master.subscribe(role="web")
    framework.launch(framework.offer(), task("t", "sleep 600"))
    assert amounts(framework.offer(), role="web") == {"cpus": 2, "mem": 64}


def test_nodes_with_gpus_go_only_to_frameworks_that_ask(master):
    plain = master.serve(*PATIENT, "--gpus", "3", "--reserve", "ml:gpus=2").subscribe()
    assert plain.waiting("offer") == []
    framework = master.subscribe(role="ml", capabilities=capabilities("GPU_RESOURCES"))
    offer = framework.offer()
    assert (amounts(offer)["gpus"], amounts(offer, role="ml")["gpus"]) == (1, 2)
    reserved = scalar("gpus", 1, role="ml")
    framework.launch(
        offer,
        task("both", "test $CUDA_VISIBLE_DEVICES = 0,1", more=[scalar("gpus", 1), reserved]),
        task("last", "test $CUDA_VISIBLE_DEVICES = 2", more=[reserved]),
    )
    assert [framework.follow(name)[-1]["state"] for name in ("both", "last")] == [
        "TASK_FINISHED"
    ] * 2


def test_reserved_resources_are_for_their_role_alone(master, gate):
    flags = (
        *PATIENT,
        "--reserve",
        "web:cpus=3",
        "--reserve",
        "web:mem=1024",
        "--reserve",
        "web:ports=80",
    )
    cluster = master.serve(*flags).cluster
    assert "also for role web (3 CPUs, 1Gi of memory, ports 80-80)" in cluster.run("nodes").stdout
    assert "never start" in cluster.error("submit", "--cpus", "2", "--", "true")
    other = master.subscribe(role="website")
    assert {resource["role"] for resource in other.offer()["resources"]} == {"*"}
    other.call("teardown")
    cluster.submit("--memory", "1G", *gate.job())

    framework = master.subscribe(role="web/front", failover_timeout=60)
    offer = framework.offer()
    assert amounts(offer, role="web") == {"cpus": 3, "mem": 1024, "ports": [(80, 80)]}
    assert "mem" not in amounts(offer)
    own = [
        scalar("cpus", 2, role="web"),
        scalar("mem", 24, role="web"),
        ports((80, 80), role="web"),
    ]
    framework.launch(offer, task("t", gate.job(), 0, 0, own), task("unreserved"))
    assert framework.update("unreserved")["state"] == "TASK_ERROR"
    gate.await_arrivals(2)

    cluster.kill_server()
    refined = capabilities("RESERVATION_REFINEMENT")
    framework = master.serve(*flags).subscribe(
        role="web/front", id=framework.id, capabilities=refined
    )
    left = [one for one in framework.offer()["resources"] if "reservations" in one]
    stack = [{"role": "web", "type": "STATIC"}]
    assert left == [scalar("cpus", 1, reservations=stack), scalar("mem", 1000, reservations=stack)]


def test_a_node_that_is_wholly_reserved_is_still_offered(master):
    framework = master.serve("--reserve", "web:cpu=4", "--reserve", "web:memory=4G").subscribe(
        role="web"
    )
    whole = [scalar("cpus", 4, role="web"), scalar("mem", 4096, role="web")]
    assert framework.run(task("t", "true", 0, 0, whole))["state"] == "TASK_FINISHED"
    assert amounts(framework.offer(), role="web") == {"cpus": 4, "mem": 4096}
    assert "never start" in master.cluster.error("submit", "--", "true")


def test_bad_reservations_are_refused(cluster):
    for flag, words in [
        ("cpus=1", "ROLE:NAME=AMOUNT"),
        ("*:cpus=1", "not a valid name"),
        ("a:ports=9-1", "not a port"),
        ("a:cpus=5", "more than the node has left"),
    ]:
        result = cluster.run(
            "serve", *cluster.listen_flags, "--cpus", "4", "--reserve", flag, code=None
        )
        assert (result.returncode != 0, words in result.stderr) == (True, True), result.stderr


def test_a_lost_node_rescinds_its_offer_and_loses_its_tasks(master, gate):
    master.serve(*PATIENT, "--node-grace", "200ms", node=["--no-agent"])
    agent = master.cluster.agent("far", "--cpus", "2")
    framework = master.subscribe(capabilities=capabilities("PARTITION_AWARE"))
    framework.launch(framework.offer(), task("t", gate.job()))
    rest = framework.offer()
    framework.follow("t", "TASK_RUNNING")
    agent.kill()
    assert framework.next("rescind") == {"offer_id": rest["id"]}
    assert framework.next("failure") == {"agent_id": rest["agent_id"]}
    (status,) = framework.follow("t")
    assert (status["state"], status["reason"]) == ("TASK_GONE", "REASON_AGENT_REMOVED")
    until(lambda: master.cluster.jobs("--name", "t")[0]["state"] == "failed")
