"""Stock Hadoop and Spark: HDFS, two NodeManagers and the JobHistory server, around one berth.

The tests share that cluster, and so run one after another.
"""

import getpass
import json
import re
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import harness
import pytest
import requests
from harness import ROOT, Cluster, Gate, is_alive
from yarn_api_client import HistoryServer, ResourceManager

from tools.local_hadoop import BRIEF, HOME, LocalHadoop

pytestmark = pytest.mark.timeout(900)
SPARK = ROOT / "build" / "interop" / "spark"


def until(condition, what=None):
    """Waits longer and polls less often than usual: Java is slow, and polling slows it more."""
    return harness.until(condition, what, patience=180, pause=0.2)


class Site:
    """The Hadoop cluster. berth's own agent offers 8 CPUs, and each NodeManager offers 4."""

    def __init__(self, folder):
        self.berth = Cluster(folder)
        self.hadoop = LocalHadoop(folder / "hadoop")
        self.berth.env |= self.hadoop.env | {"JAVA_TOOL_OPTIONS": BRIEF}
        self.nodes = {}

    def start(self):
        self.berth.run(*self.hadoop.config_arguments())
        self.serve()
        assert "the NameNode at" in self.condition()["message"]
        self.hadoop.start_hdfs()
        for _ in range(2):
            self.start_node(self.hadoop.reserve())
        self.await_nodes(2)
        until(self.history_answers, "the JobHistory server")

    def serve(self):
        host = ("--cpus", "8", "--memory", "8G", "--node-grace", "10s")
        self.berth.serve(*host, *self.hadoop.berth_flags)

    def start_node(self, address):
        self.nodes[address] = self.hadoop.start_node_manager(address)

    def condition(self):
        return self.berth.json("status")["conditions"][1]

    def await_nodes(self, count):
        words = f"({count} NodeManager"
        until(lambda: self.hadoop.check() and words in self.condition()["message"], words)

    def history_answers(self):
        try:
            return requests.get(f"http://{self.hadoop.history_web}/ws/v1/history", timeout=9).ok
        except requests.RequestException:
            return False

    @property
    def history_pid(self):
        return int((self.berth.state / "jobhistory.pid").read_text() or 0)

    @property
    def api(self):
        return ResourceManager([f"http://{self.hadoop.web}"], auth=("", self.berth.token))

    def newest(self):
        return self.api.cluster_applications().data["apps"]["app"][0]

    def containers(self):
        jobs = self.berth.jobs("--all-users", "--state", "active")
        return [job for job in jobs if job["owner"].startswith("yarn:")]

    def await_idle(self):
        until(lambda: self.berth.json("status")["runs"] == 0, "all work to end")

    def begin(self, main, *arguments):
        return self.spawn(self.hadoop.command(main, *arguments))

    def spawn(self, command, **env):
        output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        options = {"cwd": self.hadoop.folder, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, env=self.hadoop.env | env, **options)
        process.output = output
        return process

    def finish(self, process, succeeds=True):
        process.wait()
        with process.output as output:
            output.seek(0)
            text = output.read()
        assert (process.returncode == 0) == succeeds, text
        return text

    def run(self, *arguments, succeeds=True):
        return self.finish(self.begin(*arguments), succeeds)

    def cli(self, name, *arguments, succeeds=True):
        return self.run(f"yarn.client.cli.{name}", *arguments, succeeds=succeeds)

    def shell(self, command, *more):
        """Starts DistributedShell."""
        (jar,) = HOME.glob("share/hadoop/common/*distributedshell*.jar")
        sizes = ("-master_memory", 512, "-container_memory", 128)
        client = "yarn.applications.distributedshell.Client"
        return self.begin(client, "-jar", jar, "-shell_command", command, *sizes, *more)

    def sleep_job(self, maps, millis):
        return self.begin("mapreduce.SleepJob", "-m", maps, "-r", 1, "-mt", millis, "-rt", 1)

    def bench(self, *arguments):
        process = self.berth.start("bench", *arguments, "--json")
        out, err = process.communicate()
        assert process.returncode == 0, err
        return json.loads(out)

    def close(self):
        self.berth.close()
        self.hadoop.kill_below(self.berth.folder)
        self.hadoop.close()


@pytest.fixture(scope="module")
def shared_site():
    folder = Path(tempfile.mkdtemp(prefix="berth-")).resolve()
    with closing(Site(folder)) as site:
        site.start()
        yield site
    shutil.rmtree(folder)


@pytest.fixture
def site(shared_site):
    yield shared_site
    for app in shared_site.api.cluster_applications(states=["ACCEPTED", "RUNNING"]).data["apps"][
        "app"
    ]:
        shared_site.api.cluster_application_kill(app["id"])
    shared_site.await_idle()


def test_terasort_sorts_and_its_tracking_url_leads_to_the_history(site):
    result = site.bench("terasort", "--rows", "20000", "--maps", "2", "--reduces", "2")
    assert result["counters"]["Reduce output records"] == 20000
    report = site.run("fs.FsShell", "-cat", "/benchmarks/TeraSort/report/part-r-00000")
    assert "checksum" in report
    assert "error" not in report
    app = site.newest()
    assert (app["name"], app["finalStatus"]) == ("TeraValidate", "SUCCEEDED")
    page = requests.get(app["trackingUrl"], auth=("", site.berth.token), timeout=60)
    job = app["id"].replace("application", "job")
    assert (page.status_code, page.url.rpartition("/")[2]) == (200, job)
    history = HistoryServer(f"http://{site.hadoop.history_web}")
    assert history.job(job).data["job"]["state"] == "SUCCEEDED"


def test_the_yarn_command(site):
    client = site.shell("sleep 600", "-appname", "napper")
    until(lambda: len(site.containers()) == 2, "a master and its container")
    app = site.newest()["id"]
    nodes = re.findall(r"(localhost:\d+)\s+RUNNING", site.cli("NodeCLI", "-list", "-all"))
    assert len(nodes) == 2
    assert "Memory-Capacity : 4096MB" in site.cli("NodeCLI", "-status", nodes[0])
    assert re.search(
        f"{app}\\s+napper.*RUNNING", site.cli("ApplicationCLI", "application", "-list")
    )
    assert "State : RUNNING" in site.cli("QueueCLI", "-status", "default")
    site.cli("RMAdminCLI", "-refreshQueues")
    missing = site.cli(
        "ApplicationCLI", "application", "-status", "application_1_0001", succeeds=False
    )
    assert "doesn't exist" in missing
    assert "Killed application" in site.cli("ApplicationCLI", "application", "-kill", app)
    site.finish(client, succeeds=False)


def test_yarn_api_client(site):
    api = site.api
    assert api.cluster_information().data["clusterInfo"]["haState"] == "ACTIVE"
    assert api.cluster_metrics().data["clusterMetrics"]["totalVirtualCores"] == 8
    queue = api.cluster_scheduler_queue("default")
    assert api.cluster_scheduler_queue_availability(api.cluster_queue_partition(queue, ""), 90)
    node = api.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"][0]
    assert api.cluster_node(node["id"]).data["node"]["version"] == "3.4.2"

    app = api.cluster_new_application().data["application-id"]
    mark = site.hadoop.folder / "mark"
    master = {"commands": {"command": f"echo $CONTAINER_ID > {mark}; sleep 600"}}
    size = {"memory": 128, "vCores": 1}
    api.cluster_submit_application(
        {"application-id": app, "am-container-spec": master, "resource": size}
    )
    container = until(lambda: mark.exists() and mark.read_text().strip(), "the master")
    (attempt,) = api.cluster_application_attempts(app).data["appAttempts"]["appAttempt"]
    assert attempt["containerId"] == container
    ids = (app, attempt["appAttemptId"])
    assert api.cluster_application_attempt_info(*ids).data["id"] == 1
    assert len(api.cluster_application_attempt_containers(*ids).data["container"]) == 1
    found = api.cluster_application_attempt_container_info(*ids, container).data
    assert found["allocatedMB"] == 128
    api.cluster_change_application_priority(app, 3)
    assert api.cluster_get_application_priority(app).data == {"priority": 3}
    api.cluster_change_application_queue(app, "root.default")
    assert api.cluster_get_application_queue(app).data == {"queue": "default"}
    api.cluster_update_application_timeout(app, "LIFETIME", "2100-01-01T01:00:00.250+0100")
    timeout = api.cluster_application_timeout(app, "LIFETIME").data["timeout"]
    assert timeout["expiryTime"] == "2100-01-01T00:00:00.250+0000"
    counts = api.cluster_application_statistics(states=["ACCEPTED"]).data["appStatInfo"]
    assert counts["statItem"][0]["count"] == 1
    api.cluster_application_kill(app)
    assert api.cluster_application_state(app).data == {"state": "KILLED"}
    assert api.cluster_application(app).data["app"]["user"] == getpass.getuser()


@pytest.mark.long
def test_the_rest_of_the_yarn_command(site):
    client = site.shell("sleep 600")
    until(lambda: len(site.containers()) == 2, "a master and its container")
    app = site.newest()["id"]

    def yarn(*arguments):
        return site.cli("ApplicationCLI", *arguments)

    attempt = re.search(r"appattempt\w+", yarn("applicationattempt", "-list", app))[0]
    assert "State : RUNNING" in yarn("applicationattempt", "-status", attempt)
    container = re.findall(r"^(container_\w+)", yarn("container", "-list", attempt), re.MULTILINE)[
        1
    ]
    assert "State : RUNNING" in yarn("container", "-status", container)
    yarn("application", "-appId", app, "-updatePriority", 4)
    yarn("application", "-appId", app, "-updateLifetime", 3600)
    yarn("application", "-appId", app, "-changeQueue", "default")
    status = yarn("application", "-status", app)
    assert "Application Priority : 4" in status
    assert re.search(r"RemainingTime : 35\d\dseconds", status)
    assert "root.default" in site.cli("QueueCLI", "-list", "all")
    assert "prelaunch.out" in site.cli("LogsCLI", "-containerId", container)
    for refresh in (
        "Nodes",
        "UserToGroupsMappings",
        "SuperUserGroupsConfiguration",
        "AdminAcls",
        "ServiceAcl",
    ):
        site.cli("RMAdminCLI", f"-refresh{refresh}")
    assert "ana :" in site.cli("RMAdminCLI", "-getGroups", "ana")
    yarn("container", "-signal", container, "FORCEFUL_SHUTDOWN")
    assert "DSFinalStatus=FAILED" in site.finish(client, succeeds=False)


@pytest.mark.long
def test_the_other_benchmarks(site):
    assert site.bench("mrbench")["results"]["AvgTime (milliseconds)"] > 0
    small = ("--maps", 2, "--reduces", 1, "--files", 20, "--replication", 1, "--delay", 20)
    assert site.bench("nnbench", *small)["results"]["Successful file operations"] == 40
    read = site.bench("testdfsio", "--operation", "read", "--files", 2, "--bytes", "4M")
    assert read["results"]["Total MBytes processed"] == 8


@pytest.mark.long
@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_spark(site, mode):
    (home,) = SPARK.glob("lib/*/site-packages/pyspark")
    script = site.hadoop.folder / "total.py"
    script.write_text(
        "import pyspark\n"
        "with pyspark.SparkContext() as spark:\n"
        "    pairs = spark.parallelize(range(1000), 4).map(lambda n: (n % 2, n))\n"
        "    total = pairs.reduceByKey(lambda a, b: a + b)\n"
        "    assert sorted(total.collect()) == [(0, 249500), (1, 250000)]\n"
    )
    settings = {
        "spark.yarn.jars": f"local:{home}/jars/*",
        "spark.executor.instances": 2,
        "spark.executor.memory": "512m",
        "spark.driver.memory": "512m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
    }
    flags = [word for item in settings.items() for word in ("--conf", "{}={}".format(*item))]
    command = [
        home / "bin" / "spark-submit",
        "--master",
        "yarn",
        "--deploy-mode",
        mode,
        *flags,
        script,
    ]
    site.finish(site.spawn(command, SPARK_HOME=str(home), SPARK_LOCAL_IP="127.0.0.1"))
    app = until(lambda: (app := site.newest())["state"] == "FINISHED" and app)
    assert (app["applicationType"], app["finalStatus"]) == ("SPARK", "SUCCEEDED")
    assert len(site.berth.jobs("--all-users", "--all", "--set", app["id"])) == 3


def running_tasks(site):
    return [job for job in site.containers()[1:] if job["runs"][0]["state"] == "running"]


@pytest.mark.long
def test_a_job_outlives_a_node_manager(site):
    job = site.sleep_job(6, 15_000)
    victim = until(lambda: len(found := running_tasks(site)) == 6 and found[-1], "maps")
    port = victim["runs"][0]["node"].rpartition("_")[2]
    site.nodes[f"127.0.0.1:{port}"].kill()
    site.hadoop.kill_below(site.hadoop.folder / f"node-{port}")
    assert "completed successfully" in site.finish(job)
    assert site.berth.show(victim["id"])["runs"][0]["end"]["cause"] == "lost"
    assert site.api.cluster_metrics().data["clusterMetrics"]["lostNodes"] == 1
    site.start_node(f"127.0.0.1:{port}")
    site.await_nodes(2)


@pytest.mark.long
def test_a_job_outlives_the_server_and_so_does_the_history_server(site):
    job, history = site.sleep_job(10, 8000), site.history_pid
    tasks = until(lambda: len(found := running_tasks(site)) >= 4 and found, "maps")
    site.berth.kill_server()
    site.serve()
    assert "completed successfully" in site.finish(job)
    attempts = site.api.cluster_application_attempts(site.newest()["id"]).data
    assert len(attempts["appAttempts"]["appAttempt"]) == 1
    assert all(site.berth.show(task["id"])["runs"][0]["end"]["cause"] != "lost" for task in tasks)
    assert site.history_pid == history
    subprocess.run(["kill", "-KILL", str(history)], check=True)
    until(lambda: not is_alive(history) and site.history_answers(), "its successor")


@pytest.mark.long
def test_mapreduce_and_native_jobs_share_the_host_by_weight(site, folder):
    def runs():
        queues = site.berth.json("queue", "list")["queues"]
        found = {each["queue"]["name"]: each["runs"] for each in queues}
        assert sum(found.values()) <= 8
        return found["default"], found["native"]

    site.berth.run("queue", "create", "native", "--weight", "3")
    job, gate = site.sleep_job(12, 20_000), Gate(folder)
    until(lambda: runs() == (8, 0), "MapReduce to fill the host")
    native = site.berth.submit("--queue", "native", "--array", "1-20", *gate.job())
    until(lambda: runs() == (2, 6), "shares of 1 to 3")
    gate.open()
    assert site.berth.finish(native)["state"] == "succeeded"
    until(lambda: runs() and job.poll() is not None, "the job to end")
    assert "completed successfully" in site.finish(job)
