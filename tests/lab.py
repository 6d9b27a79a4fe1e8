"""A cluster set up as in a lab: root runs the server and the agents, and users have accounts."""

import os
import pwd
import signal
from contextlib import ExitStack, closing

from harness import Cluster, keeper_of, until
from namespaces import HungMount, MountNamespace

# These accounts exist on every Debian system.
CAREFUL, CARELESS, THIRD = "daemon", "nobody", "bin"


class User:
    """Runs commands with an account's token, in a folder that the account owns."""

    def __init__(self, cluster, name):
        self.name, self._cluster = name, cluster
        self.folder = cluster.folder / f"home-{name}"
        self.folder.mkdir()
        os.chown(self.folder, pwd.getpwnam(name).pw_uid, -1)
        self._options = {"env": cluster.user(name), "cwd": self.folder}

    def start(self, *arguments, **options):
        return self._cluster.start(*arguments, **self._options, **options)

    def run(self, *arguments, **options):
        return self._cluster.run(*arguments, **self._options, **options)

    def submit(self, *arguments):
        return self.run("submit", *arguments).stdout.strip()


class Node:
    """An agent with a state folder and a mount namespace of its own."""

    def __init__(self, server, name, stack):
        self.name, self._server, self._stack = name, server, stack
        (server.folder / name).mkdir()
        self.mounts = stack.enter_context(closing(MountNamespace()))
        self.machine = stack.enter_context(closing(Cluster(server.folder / name)))
        self.machine.namespace = self.mounts
        self.machine.env |= {"BERTH_SERVER": server.address, "BERTH_TOKEN": server.token}

    def start(self, *flags):
        self.agent = self.machine.start(
            "agent", "--name", self.name, "--cpus", "4", *flags, stderr=None
        )
        until(lambda: self._server.node_states().get(self.name) not in (None, "disconnected"))
        return self

    def hang(self, path):
        return self._stack.enter_context(closing(HungMount(path, self.mounts.prefix)))

    @property
    def keeper(self):
        return keeper_of(self.machine.agent_folder(self.name))

    def stop_keeper(self):
        """Stops the keeper with SIGSTOP. Returns a function that resumes it."""
        keeper = self.keeper
        os.kill(keeper, signal.SIGSTOP)
        self._stack.callback(os.kill, keeper, signal.SIGCONT)
        return lambda: os.kill(keeper, signal.SIGCONT)

    @property
    def why_out(self):
        """The reason why the node is cordoned, or None if it is not."""
        nodes = self._server.json("nodes")["nodes"]
        (node,) = (each for each in nodes if each["node"]["name"] == self.name)
        return node.get("cordon", {}).get("reason")

    @property
    def only(self):
        """The flags that make a job run on this node only."""
        return ["--select", f"berth/node={self.name}"]


class Lab:
    def __init__(self, cluster):
        self.cluster = cluster
        self._stack = ExitStack()

    def serve(self, *flags):
        self.cluster.serve("--no-agent", *flags)
        self.careful, self.careless = (User(self.cluster, name) for name in (CAREFUL, CARELESS))
        return self

    def node(self, name):
        """Returns a new Node, which has not been started yet."""
        return Node(self.cluster, name, self._stack)

    def members(self, array):
        return [self.cluster.show(member) for member in self.cluster.ids("--all", array)]

    def close(self):
        self._stack.close()
