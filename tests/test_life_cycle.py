"""berth status, /ready, and what Hadoop needs before it can join."""

import json
import urllib.error
import urllib.request
from xml.etree import ElementTree

import pytest
from harness import is_alive, reserve_port, until
from yarn_client import calls


def condition(cluster):
    found = cluster.json("status")["conditions"][0]
    return found["phase"], found["message"]


def ready(cluster):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f"http://{cluster.http}/ready").status
    except urllib.error.HTTPError as error:
        return error.status


def properties(folder):
    found = {}
    for file in folder.glob("*-site.xml"):
        for each in ElementTree.parse(file).getroot():
            found[each.findtext("name")] = each.findtext("value")
    return found


def test_the_phases_of_a_server(cluster):
    waiter = cluster.start("status", "--wait", "--json")
    cluster.serve("--no-agent")
    assert (condition(cluster), ready(cluster)) == (("waiting", "no node has joined yet"), 200)
    assert "no node has joined yet" in cluster.error("status", "--wait", "--timeout", "1s")
    assert waiter.poll() is None
    agent = cluster.agent("a", "--simulate", "3")
    assert json.loads(waiter.communicate()[0])["conditions"][0]["message"] == "ready (3 nodes)"
    assert "active: ready (3 nodes)" in cluster.run("status").stdout
    executor = cluster.json("executors")["executors"][0]["name"]
    cluster.run("cordon", "executor", executor, "--reason", "new kernel")
    assert condition(cluster) == (
        "maintenance",
        f"no node takes work; {executor} is cordoned: new kernel",
    )
    agent.kill()
    until(lambda: condition(cluster) == ("waiting", "no node is connected"))
    assert "without --yarn" in cluster.error("status", "--wait", "yarn")
    (cluster.state / "log.db").unlink()
    assert condition(cluster) == ("blocked", f"the database is missing: {cluster.state}/log.db")
    assert ready(cluster) == 503


def test_yarn_is_ready_only_with_a_node_manager(yarn, cluster):
    yarn.serve("--cpus", "1")
    assert (condition(cluster)[0], *yarn.condition()) == (
        "active",
        "waiting",
        "no NodeManager has joined yet",
    )
    assert "no NodeManager has joined yet" in cluster.error("bench", "mrbench")
    node = yarn.node()
    shown = cluster.run("status", "--wait", "yarn").stdout
    assert "active: ready (1 NodeManager); Hadoop 3.4.2" in shown
    node.call("unRegisterNodeManager", calls.OfNode(id=node.id))
    assert yarn.condition() == ("waiting", "no NodeManager is connected")
    assert "no NodeManager is connected" in cluster.error("bench", "terasort")


def test_the_ports_stay_closed_without_the_name_node(yarn):
    with reserve_port() as nobody:
        address = f"127.0.0.1:{nobody.getsockname()[1]}"
        yarn.serve("--no-agent", "--yarn-namenode", f"hdfs://{address}/")
        yarn.await_condition(
            "waiting", f"the NameNode at {address} is not ready: Connection refused"
        )
    with pytest.raises(ConnectionRefusedError):
        yarn.connect()


def test_a_history_server_that_fails_is_only_a_warning(yarn, cluster):
    yarn.serve("--no-agent", "--hadoop-home", cluster.folder).node()
    until(lambda: "is not a Hadoop home" in cluster.json("status")["conditions"][1]["warning"])
    assert yarn.condition()[0] == "active"


def test_a_killed_server_leaves_its_history_server_to_the_next_but_not_its_ports(yarn, cluster):
    home = cluster.folder
    (home / "share/hadoop/common").mkdir(parents=True)
    (home / "share/hadoop/common/hadoop-common-3.4.2.jar").touch()
    (home / "bin").mkdir()
    (home / "bin/java").write_text("#!/bin/sh\nexec sleep 100\n")
    (home / "bin/java").chmod(0o755)
    cluster.env["JAVA_HOME"] = str(home)
    with reserve_port() as history:
        yarn.serve(
            "--no-agent", "--hadoop-home", home, "--yarn-history", f":{history.getsockname()[1]}"
        )
        pid_file = cluster.state / "jobhistory.pid"
        pid = int(until(lambda: pid_file.exists() and pid_file.read_text()))
        yarn.restart()
    assert (is_alive(pid), int(pid_file.read_text())) == (True, pid)
    cluster.run("stop")
    until(lambda: not is_alive(pid))


def test_site_files_follow_the_config_file_or_the_server_and_replace_nothing(yarn, cluster):
    conf, config = cluster.folder / "conf", cluster.folder / "berth.yaml"
    config.write_text("cpus: 2\nyarn: true\nyarn-allow: [10.0.0.0/8]\nyarn-namenode: nn\n")
    for _ in range(2):
        cluster.run(
            "config", "hadoop", conf, "--config", config, "--name", "head", "--set", "a.b=<&>"
        )
    found = properties(conf)
    assert found["yarn.resourcemanager.scheduler.address"] == "head:8032"
    assert (found["fs.defaultFS"], found["a.b"]) == ("hdfs://nn:8020", "<&>")
    yarn.serve()
    assert "has other settings" in cluster.error("config", "hadoop", conf)
    assert properties(conf) == found
    cluster.run("config", "hadoop", conf, "--force")
    assert properties(conf)["yarn.resourcemanager.address"] == yarn.address
