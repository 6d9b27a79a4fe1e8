"""The export of events to a real Pulsar broker, read back with Pulsar's own client."""

import subprocess
from contextlib import closing

import pulsar
import pytest
from berth.v1 import api_pb2
from compat.armada import control_plane_pb2
from harness import ROOT, reserve_port, until

JARS = ROOT / "build/interop/pulsar/jars"
SETTINGS = """
clusterName=standalone
bindAddress=127.0.0.1
advertisedAddress=127.0.0.1
webSocketServiceEnabled=true
managedLedgerDefaultEnsembleSize=1
managedLedgerDefaultWriteQuorum=1
managedLedgerDefaultAckQuorum=1
defaultRetentionTimeInMinutes=-1
defaultRetentionSizeInMB=-1
defaultNumberOfNamespaceBundles=1
loadBalancerEnabled=false
systemTopicEnabled=false
topicLevelPoliciesEnabled=false
allowLoopback=true
listeningInterface=lo
diskUsageThreshold=0.999
diskUsageWarnThreshold=0.998
journalPreAllocSizeMB=1
maxMessageSize=40000
"""


class Broker:
    def __init__(self, folder):
        self.folder, self._ports = folder / "pulsar", [reserve_port() for _ in range(3)]
        self.port, self.web, self._bookie = (each.getsockname()[1] for each in self._ports)
        self.folder.mkdir()
        ports = f"brokerServicePort={self.port}\nwebServicePort={self.web}\n"
        (self.folder / "standalone.conf").write_text(SETTINGS + ports)
        self._process = None

    def start(self):
        opened = [
            "java.io",
            "java.nio",
            "java.util.zip",
            "sun.net",
            "sun.nio.ch",
            "jdk.internal.misc",
        ]
        java = [
            "java",
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-cp",
            f"{JARS}/*",
        ]
        java += [f"--add-opens=java.base/{each}=ALL-UNNAMED" for each in opened]
        flags = ["--config", "standalone.conf", "--no-functions-worker", "--no-stream-storage"]
        flags += ["--bookkeeper-port", str(self._bookie)]
        self._process = subprocess.Popen(
            [*java, "org.apache.pulsar.PulsarStandaloneStarter", *flags], cwd=self.folder
        )

    def read(self, topic):
        logger = pulsar.ConsoleLogger(pulsar.LoggerLevel.Error)
        with closing(pulsar.Client(f"pulsar://127.0.0.1:{self.port}", logger=logger)) as client:
            reader = client.create_reader(topic, pulsar.MessageId.earliest)
            messages = []
            while reader.has_message_available():
                message = reader.read_next()
                messages.append((message.partition_key(), message.data()))
            return messages

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()


@pytest.fixture
def broker(folder):
    """A Pulsar broker that has not been started yet."""
    with closing(Broker(folder)) as broker:
        yield broker


def await_export(cluster):
    last = cluster.json("status")["log_sequence"]
    until(lambda: cluster.json("status")["export_sequence"] >= last, "the export", 180, 0.2)


@pytest.mark.timeout(400)
def test_both_topics_get_all_in_order_across_outages(cluster, broker):
    flags = ["--pulsar", f"ws://127.0.0.1:{broker.web}", "--pulsar-message-size", "16K"]
    flags += ["--pulsar-job-topic", "jobs", "--event-retention", "1h"]
    cluster.serve(*flags)

    def work(job_set):
        flags = ["--set", job_set, "--array", "1-150", "--env", "KEY=hush"]
        cluster.run("wait", cluster.submit(*flags, "--", "true"))

    # A broker that is down delays nothing else.
    work("a")
    cluster.run("cordon", "executor", "local", "--reason", "repairs")
    cluster.run("uncordon", "executor", "local")
    assert until(lambda: cluster.json("status")["export_fault"])
    broker.start()
    await_export(cluster)
    work("b")
    cluster.kill_server()
    cluster.serve(*flags)
    work("a")
    await_export(cluster)

    messages = broker.read("jobs")
    assert 8000 < max(len(data) for _, data in messages) <= 16 * 1024
    assert not any(b"hush" in data for _, data in messages)
    for job_set in "ab":
        batches = [
            api_pb2.WatchResponse.FromString(data) for key, data in messages if key == job_set
        ]
        # Delivery is at least once. A repeated event has the same cursor, so this removes repeats.
        exported = {event.cursor: event for batch in batches for event in batch.events}
        watch = api_pb2.WatchRequest(selection={"job_set": job_set}, until_idle=True)
        assert list(exported.values()) == [
            event for each in cluster.api().Watch(watch) for event in each.events
        ]

    changes = [
        control_plane_pb2.Event.FromString(data).executorSettingsUpsert
        for _, data in broker.read("control-plane")
    ]
    assert [(each.name, each.cordoned, each.cordonReason, each.setByUser) for each in changes] == [
        ("local", True, "repairs", "root"),
        ("local", False, "", "root"),
    ]


def test_the_log_waits_for_a_broker_only_as_long_as_the_backlog(cluster, broker):
    flags = ["--no-agent", "--pulsar", f"ws://127.0.0.1:{broker.web}", "--event-retention=100ms"]
    cluster.serve(*flags).submit("--set=s", "--", "true")
    last = cluster.json("status")["log_sequence"]
    until(lambda: cluster.json("status")["snapshot_sequence"] >= last)
    assert cluster.json("status")["export_sequence"] < last
    cluster.kill_server()
    cluster.serve(*flags, "--pulsar-backlog=100ms")
    await_export(cluster)
