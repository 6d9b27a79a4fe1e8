"""`serve --topology` and `submit --prefer`. The C++ tests have the more detailed scenarios."""

from harness import ROOT, until


def serve_racks(cluster, *flags):
    """Two racks of two nodes, each with one CPU."""
    cluster.serve("--no-agent", *flags)
    for rack in ("a", "b"):
        cluster.agent(rack, "--simulate", 2, "--cpus", 1, "--label", f"rack={rack}")
    until(lambda: list(cluster.node_states().values()) == ["ready"] * 4)


def occupy(cluster, rack):
    job = cluster.submit("--select", f"rack={rack}", "--", "sleep", "600")
    until(lambda: cluster.show(job)["state"] == "active")
    return job


def test_a_gang_takes_one_rack_and_show_says_so_after_its_end(cluster):
    serve_racks(cluster, "--topology", "rack")
    occupy(cluster, "a")
    gang = cluster.submit("--gang", 2, "--", "true")
    cluster.finish(gang)
    cluster.await_history()
    assert "1 domain of rack: b" in cluster.run("show", gang).stdout
    assert cluster.show(f"{gang}_1")["runs"][0]["layout"]["levels"][0]["names"] == ["b"]


def test_a_gang_that_prefers_a_rack_waits_and_then_takes_what_there_is(cluster):
    serve_racks(cluster)
    occupy(cluster, "a")
    occupy(cluster, "b")
    patient = cluster.submit("--gang", 2, "--prefer", "rack", "--", "true")
    assert "waits for the fewest domains of rack until" in cluster.run("why", patient).stdout
    cluster.run("cancel", patient)

    gang = cluster.submit("--gang", 2, "--prefer", "rack", "--prefer-wait", "1s", "--", "true")
    cluster.finish(gang)
    assert "2 domains of rack: a, b; 1 would hold it" in cluster.run("show", gang).stdout


def test_a_retry_can_drop_the_preference(cluster):
    serve_racks(cluster)
    occupy(cluster, "a")
    occupy(cluster, "b")
    gang = cluster.submit("--gang", 2, "--prefer", "rack", "--prefer-wait", "1h", "--", "true")
    cluster.run("cancel", gang)
    again = cluster.run("retry", gang, "--state", "cancelled", "--prefer", "none").stdout.strip()
    assert cluster.finish(again)["state"] == "succeeded"


def test_bad_preferences_are_refused_with_their_cause(cluster):
    serve_racks(cluster)

    def refusal(*flags, code):
        return cluster.error("submit", "--gang", 2, *flags, "--", "true", code=code)

    assert "no node has the label 'rak'" in refusal("--prefer", "rak", code=1)
    assert "named twice" in refusal("--prefer", "rack,rack", code=2)
    assert "from 0 to 24h" in refusal("--prefer", "rack", "--prefer-wait", "2d", code=2)


def test_the_simulator_counts_racks_and_topology_halves_the_excess(cluster):
    workload = ROOT / "examples" / "gangs-on-racks.yaml"

    def excess(*flags):
        summary = cluster.json("simulate", workload, "--until", "2d", *flags)
        return summary["levels"][0]["excess_domains"]

    assert 2 * excess("--topology", "rack") < excess("--count-domains", "rack")
    assert "no node has the label 'row'" in cluster.error("simulate", workload, "--topology", "row")
