import csv

from harness import until
from mesos_client import task
from playwright.sync_api import expect
from yarn_client import name_of, row


def test_cordon_an_executor_and_drain_a_node(cluster, tab):
    cluster.serve("--no-agent").agent("n", "--simulate", "2", "--executor", "east")
    cluster.submit("--name=resident", "--", "sleep", "999")
    node = until(lambda: cluster.show("1")["runs"])[0]["node"]
    tab.sign_in(path="nodes").press("Cordon east")
    tab.confirm("Cordon", "Cordoned executor east.", Reason="new kernel")
    expect(tab.card("Executor east")).to_contain_text("new kernel")
    expect(tab.rows("Nodes")).to_contain_text(["Cordoned"] * 2)
    assert "new kernel" in cluster.json("why", cluster.submit("--", "true"))["reason"]
    tab.follow("Scheduling")
    expect(tab.card("Queues")).to_contain_text("new kernel")

    tab.follow("Nodes")
    tab.get_by_role("img", name="The load of 2 nodes").click(
        position={"x": 10 if node.endswith("1") else 60, "y": 10}
    )
    expect(tab.card("Jobs here")).to_contain_text("resident")
    tab.press(f"Drain {node}")
    tab.confirm("Drain", f"Draining node {node}.", Reason="fan", Minutes="0")
    until(lambda: cluster.show("1")["state"] == "queued")

    tab.follow("Nodes")
    tab.press("Uncordon east")
    tab.confirm("Uncordon", "Uncordoned executor east.")
    assert cluster.finish("2")["state"] == "succeeded"
    tab.follow("History")
    expect(tab.rows("Changes")).to_contain_text(["Uncordon", "fan", "new kernel"])


def test_a_queue_is_made_changed_and_deleted(served, tab):
    tab.sign_in(path="queues").press("New queue")
    tab.get_by_role("dialog").get_by_label("Name").fill("no spaces")
    tab.press("Create")
    expect(tab.get_by_role("dialog").get_by_role("alert")).to_contain_text("no spaces")
    tab.confirm("Create", "Created queue lab.", Name="lab", Weight="3")
    tab.press("Edit")
    served.run("queue", "update", "lab", "--weight", "7")
    tab.confirm("Save", "Changed queue lab.", **{"Most CPUs": "2.5"})
    expect(tab.card("Settings")).to_contain_text("Weight7")
    assert "2.5" in served.error("submit", "--queue=lab", "--cpus=3", "--", "true")
    tab.press("Delete")
    tab.confirm("Delete", "Deleted queue lab.")
    expect(tab.rows("Queues")).to_have_count(1)


def test_the_overview_shows_use_and_shares(cluster, tab):
    cluster.serve("--no-agent", "--metrics-interval", "100ms")
    tab.sign_in()
    expect(tab.get_by_text("berth token create --agent")).to_be_visible()
    cluster.agent("n", "--simulate", "1", "--cpus", "4", "--memory", "16G")
    cluster.submit("--cpus=3", "--array=1-3", "--", "sleep", "999")
    expect(tab.get_by_role("link", name="Queued")).to_contain_text("Queued2")
    expect(tab.card("Pool default")).to_contain_text("CPU3 of 475%")
    expect(tab.card("Pool default").get_by_role("listitem")).to_contain_text("default75%")
    expect(tab.card("Utilisation").locator("canvas")).to_be_visible()


def test_usage_downloads_as_the_command_prints_it(served, tab):
    served.finish(served.submit("--label", 'project==1+2,"x"', "--", "sleep", "0.1"))
    served.await_history()
    tab.sign_in(path="usage?label=project")
    expect(tab.rows("Usage")).to_have_count(1)
    with tab.expect_download() as saved:
        tab.press("Download CSV")
    text = saved.value.path().read_text()
    assert text == served.run("usage", "--csv", "--by", "queue,label:project").stdout
    assert next(csv.DictReader(text.splitlines()))["project"] == '\'=1+2,"x"'


def test_a_framework_leads_to_its_tasks(master, tab, gate):
    master.serve()
    tab.sign_in(path="frameworks")
    expect(tab.get_by_text("No framework has subscribed")).to_be_visible()
    framework = master.subscribe(name="chronos")
    framework.launch(framework.offer(), task("nightly", gate.job()))
    expect(tab.rows("Frameworks")).to_contain_text("Connected")
    tab.follow("chronos")
    expect(tab.rows("Jobs")).to_contain_text("nightly")


def test_an_application_is_killed(yarn, tab):
    yarn.serve().node()
    master = yarn.unmanaged(name="wordcount")
    master.allocate(row(1))
    name = name_of(master.application)
    tab.sign_in(path="applications").press(f"Kill {name}")
    tab.confirm("Kill", f"Killed {name}.")
    expect(tab.rows("Applications")).to_contain_text("Killed")
    assert yarn.state(master.application) == "KILLED"
