"""A berth server for one measurement, with nothing switched off."""

import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import grpc
from berth.v1 import api_pb2
from google.protobuf.message import Message

BUILD = Path(__file__).resolve().parent.parent / "build"
BERTH = str(BUILD / "berth")
CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
]

Response = TypeVar("Response", bound=Message)


def until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the server made no progress")
        time.sleep(0.005)


def memory_of(pid: int, field: str, file: str = "status") -> int:
    status = Path(f"/proc/{pid}/{file}").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


class Server:
    def __init__(
        self, state: Path, flags: tuple[str, ...], cleanup: ExitStack, program: str = BERTH
    ) -> None:
        self._program = program
        self._state = state
        self._flags = flags
        self._cleanup = cleanup
        self._env = {
            name: value for name, value in os.environ.items() if not name.startswith("BERTH_")
        }
        self._env |= {"BERTH_STATE": str(state), "XDG_CONFIG_HOME": str(state)}
        self.start()

    def spawn(self, *arguments: str, quiet: bool = False) -> subprocess.Popen[bytes]:
        sink = subprocess.DEVNULL if quiet else None
        process = subprocess.Popen(
            [self._program, *arguments], env=self._env, stdout=sink or subprocess.PIPE, stderr=sink
        )
        self._cleanup.callback(process.communicate)
        self._cleanup.callback(process.kill)
        return process

    def start(self) -> None:
        self._process = self.spawn("serve", "--listen", ":0", "--grpc-listen", ":0", *self._flags)
        self.announcement = ""
        while "State" not in self.announcement:
            if not self._process.stdout or not (line := self._process.stdout.readline()):
                raise RuntimeError("the server did not start")
            self.announcement += line.decode()
        self.address = (self._state / "server.address").read_text().strip()
        self.token = (self._state / "token").read_text().strip()
        self._metadata = (("authorization", f"Bearer {self.token}"),)
        self._channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self._cleanup.callback(self._channel.close)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def command(self, *arguments: str, token: str = "") -> str:
        env = self._env | {"BERTH_TOKEN": token} if token else self._env
        return subprocess.check_output([self._program, *arguments], env=env, text=True).strip()

    def token_for(self, user: str) -> str:
        request = api_pb2.CreateTokenRequest(user=user).SerializeToString()
        return self.call("CreateToken", request, api_pb2.CreateTokenResponse).secret

    def add_nodes(self, name: str, count: int, *flags: str) -> None:
        """Adds the simulated nodes NAME-1, NAME-2 and so on, and waits until they are ready."""
        wanted = self.status().ready_nodes + count
        self.spawn("agent", "--simulate", str(count), "--name", name, *flags, quiet=True)
        until(lambda: self.status().ready_nodes == wanted)

    def call(
        self, method: str, request: bytes, response: type[Response], token: str = ""
    ) -> Response:
        """Takes the request as bytes, so that a measurement need not include making it."""
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._channel.unary_unary(f"/berth.v1.Berth/{method}")
        metadata = (("authorization", f"Bearer {token or self.token}"),)
        return response.FromString(call(request, metadata=metadata))

    def stream(self, path: str, request: bytes) -> Iterator[bytes]:
        """Opens a stream, which stays open until the server stops or the result is dropped."""
        call: grpc.UnaryStreamMultiCallable[bytes, bytes] = self._channel.unary_stream(path)
        return call(request, metadata=self._metadata)

    def _metrics(self) -> str:
        url = f"http://127.0.0.1:{self.http_port}/metrics"
        request = urllib.request.Request(url, headers=dict(self._metadata))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return str(answer.read().decode())

    def metric(self, name: str) -> float:
        """Returns the sum of the metric's series in the server's last snapshot."""
        lines = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", self._metrics(), re.MULTILINE)
        return sum(map(float, lines))

    def histogram(self, name: str) -> dict[float, float]:
        """Returns the count up to each bound, in ascending order, from the last snapshot."""
        lines = re.findall(rf'^{name}_bucket{{le="(.*)"}} (\S+)$', self._metrics(), re.MULTILINE)
        return {float(bound): float(count) for bound, count in lines}

    def status(self) -> api_pb2.ServerStatus:
        return self.call("GetStatus", b"", api_pb2.ServerStatus)

    @cached_property
    def http_port(self) -> int:
        return self.status().http_port

    def await_quiet(self) -> api_pb2.ServerStatus:
        """Waits until history has every row, and the log has not grown for half a second."""
        while True:
            before = self.status()
            time.sleep(0.5)
            if self.status().log_sequence == before.history_sequence:
                return before

    def memory(self, field: str) -> int:
        """Returns bytes. The field VmRSS is the resident size now, and VmHWM is its peak."""
        return memory_of(self._process.pid, field)

    def memory_with_keeper(self) -> tuple[int, int]:
        """Returns the resident bytes of server and keeper: shared pages counted once, and twice."""
        keeper = int(subprocess.check_output(["pgrep", "-f", f"^berth keeper {self._state}/"]))
        own = sum(
            memory_of(keeper, f"Private_{kind}", "smaps_rollup") for kind in ("Clean", "Dirty")
        )
        # The keeper's guard is a fork of it, so only the pages that the guard has changed count.
        guards = subprocess.check_output(["pgrep", "--parent", str(keeper)]).split()
        server = self.memory("VmRSS")
        server += sum(memory_of(int(pid), "Private_Dirty", "smaps_rollup") for pid in guards)
        return server + own, server + memory_of(keeper, "VmRSS")

    def cpu_seconds(self) -> float:
        # The id that clock_getcpuclockid(3) gives. /proc/PID/stat counts only in steps of 10 ms.
        return time.clock_gettime(~self._process.pid << 3 | 2)

    def core_seconds(self) -> float:
        """Returns the CPU time of the core's thread alone."""
        for thread in Path(f"/proc/{self._process.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # Other threads come and go.
                if (thread / "comm").read_text() == "berth-core\n":
                    return int((thread / "schedstat").read_text().split()[0]) / 1e9
        raise RuntimeError("the server has no thread named berth-core")

    def disk_bytes(self) -> int:
        # du fails if a file is deleted while it runs, but still prints the sum.
        counted = subprocess.run(["du", "-sB1", self._state], capture_output=True, check=False)
        return int(counted.stdout.split()[0])


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Makes a temporary folder outside /tmp, which may be in memory, where a sync is free."""
    with tempfile.TemporaryDirectory(
        dir=BUILD, prefix="bench-", ignore_cleanup_errors=True
    ) as name:
        yield Path(name)


@contextmanager
def serving(*flags: str, program: str = BERTH) -> Iterator[Server]:
    with scratch_folder() as state, ExitStack() as cleanup:
        yield Server(state, flags, cleanup, program)
