"""Stock Hadoop daemons on loopback, for the interop tests and the benchmark."""

import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

HOME = Path(__file__).resolve().parent.parent / "build" / "interop" / "hadoop"
OPENS = "--add-opens=java.base/java.lang=ALL-UNNAMED"
# These programs run only for seconds, so they are fastest with the JVM's quick JIT compiler.
BRIEF = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
LOG4J = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
"""


class LocalHadoop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.conf = folder / "conf"
        self.conf.mkdir(parents=True)
        (self.conf / "log4j.properties").write_text(LOG4J)
        self._holders: list[socket.socket] = []
        self._daemons: list[tuple[str, subprocess.Popen[bytes]]] = []
        java = Path("/usr/bin/java").resolve().parent.parent
        self.env = {
            "PATH": "/usr/bin:/bin",
            "JAVA_HOME": os.environ.get("JAVA_HOME", str(java)),
            "HADOOP_CONF_DIR": str(self.conf),
        } | {f"HADOOP{part}_HOME": str(HOME) for part in ("", "_COMMON", "_MAPRED", "_YARN")}
        self.name_node, self.manager, self.web, self.history, self.history_web = (
            self.reserve() for _ in range(5)
        )

    def reserve(self) -> str:
        """Returns a loopback address, and holds its port so that no other program is given it."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._holders.append(holder)
        return f"127.0.0.1:{holder.getsockname()[1]}"

    @property
    def berth_flags(self) -> list[str]:
        return [
            *("--yarn", self.manager, "--yarn-web", self.web),
            *("--yarn-namenode", self.name_node, "--hadoop-home", str(HOME)),
            *("--yarn-history", self.history, "--yarn-history-web", self.history_web),
        ]

    def config_arguments(self) -> list[str]:
        """Returns the arguments with which berth writes the site files of a small cluster."""
        properties = {
            "hadoop.tmp.dir": self.folder / "tmp",
            "dfs.replication": 1,
            "dfs.namenode.safemode.extension": 0,
            "yarn.nodemanager.hostname": "localhost",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            "yarn.scheduler.minimum-allocation-mb": 512,
            "yarn.app.mapreduce.am.resource.mb": 1024,
            "yarn.app.mapreduce.am.command-opts": f"-Xmx512m {BRIEF}",
            # A master tries for 3 minutes to stop its tasks on a NodeManager that has died.
            "yarn.client.nodemanager-connect.max-wait-ms": 5000,
            "yarn.client.nodemanager-connect.retry-interval-ms": 1000,
            "mapreduce.task.io.sort.mb": 16,
            "mapreduce.client.completion.pollinterval": 200,
            "mapreduce.client.progressmonitor.pollinterval": 200,
        }
        for task in ("map", "reduce"):
            properties[f"mapreduce.{task}.memory.mb"] = 512
            properties[f"mapreduce.{task}.java.opts"] = f"-Xmx256m {BRIEF}"
        settings = [f"--set={name}={value}" for name, value in properties.items()]
        return ["config", "hadoop", str(self.conf), *self.berth_flags, *settings]

    def command(self, main: str, *arguments: object, options: str = BRIEF) -> list[str]:
        """Returns the command that runs `main`, a class name relative to org.apache.hadoop."""
        path = f"{self.conf}:{HOME}/share/hadoop/common/*"
        java = [f"{self.env['JAVA_HOME']}/bin/java", OPENS, *options.split(), "-cp", path]
        return [*java, f"org.apache.hadoop.{main}", *map(str, arguments)]

    def start(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        """Starts a daemon, and sends its output to NAME.log."""
        with (self.folder / f"{name}.log").open("ab") as log:
            daemon = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=log, stderr=log
            )
        self._daemons.append((name, daemon))
        return daemon

    def start_hdfs(self) -> None:
        for pages in ("hdfs", "datanode", "static"):  # The jars lack them, and empty ones will do.
            (self.conf / "webapps" / pages).mkdir(parents=True)
        name_node = "hdfs.server.namenode.NameNode"
        self.start("format", self.command(name_node, "-format", "-nonInteractive")).wait()
        self.start("namenode", self.command(name_node, "-Ddfs.namenode.http-address=127.0.0.1:0"))
        ports = [f"-Ddfs.datanode.{kind}address=127.0.0.1:0" for kind in ("", "http.", "ipc.")]
        self.start("datanode", self.command("hdfs.server.datanode.DataNode", *ports))

    def start_node_manager(self, address: str, vcores: int = 4) -> subprocess.Popen[bytes]:
        name = "node-" + address.rpartition(":")[2]
        settings = {
            "address": address,
            "localizer.address": self.reserve(),
            "webapp.address": self.reserve(),
            "local-dirs": self.folder / name / "files",
            "log-dirs": self.folder / name / "logs",
            "resource.cpu-vcores": vcores,
            "resource.memory-mb": 1024 * vcores,
        }
        options = [f"-Dyarn.nodemanager.{key}={value}" for key, value in settings.items()]
        main = "yarn.server.nodemanager.NodeManager"
        return self.start(name, self.command(main, "-Dmapreduce.shuffle.port=0", *options))

    def check(self) -> bool:
        """Raises if a daemon has failed by itself."""
        for name, daemon in self._daemons:
            if (daemon.poll() or 0) > 0:
                raise RuntimeError((self.folder / f"{name}.log").read_text()[-3000:])
        return True

    def kill_below(self, folder: Path) -> None:
        """Kills the processes that work below `folder`. Containers outlive their NodeManager."""
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(folder):
                    os.kill(int(process.name), signal.SIGKILL)

    def close(self) -> None:
        for _, daemon in self._daemons:
            daemon.kill()
            daemon.wait()
        self.kill_below(self.folder)
        for holder in self._holders:
            holder.close()
