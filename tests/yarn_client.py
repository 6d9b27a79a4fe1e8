"""Fake YARN clients, ApplicationMasters and NodeManagers that speak Hadoop IPC.

They produce the repeated calls, faults and exact timing that real programs cannot be made to
produce. tests/interop/test_yarn.py tests with the real programs.
"""

import base64
import hashlib
import hmac
import json
import queue
import re
import socket
import threading
import urllib.error
import urllib.request

from compat.hadoop import ipc_pb2 as ipc
from compat.hadoop import yarn_calls_pb2 as calls
from compat.hadoop import yarn_pb2 as records
from google.protobuf.internal.decoder import _DecodeVarint
from google.protobuf.internal.encoder import _VarintBytes
from harness import PATIENCE, reserve_port, until

CLIENTS = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
MASTERS = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
NODES = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB"
ADMIN = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB"
SASL_CALL, CONTEXT_CALL = -33, -3


class JavaError(Exception):
    """An exception that the server returned. Its text is "ClassName: message"."""


def frame(*messages):
    parts = [each if isinstance(each, bytes) else each.SerializeToString() for each in messages]
    body = b"".join(_VarintBytes(len(part)) + part for part in parts)
    return len(body).to_bytes(4, "big") + body


def read_frame(stream):
    body = stream.read(int.from_bytes(stream.read(4), "big"))
    if not body:
        raise EOFError
    parts = []
    while body:
        size, at = _DecodeVarint(body, 0)
        parts.append(body[at : at + size])
        body = body[at + size :]
    return parts


def header(call_id):
    return ipc.RequestHeader(kind=2, operation=0, call_id=call_id, client_id=bytes(16))


def digest(name, password, nonce, client_nonce, method):
    def md5(data):
        return hashlib.md5(data).hexdigest().encode()

    secret = hashlib.md5(b":".join([name, b"default", base64.b64encode(password)])).digest()
    first = md5(b":".join([secret, nonce, client_nonce]))
    return md5(
        b":".join([first, nonce, b"00000001", client_nonce, b"auth", md5(method + b":/default")])
    )


def directive(name, text):
    return re.search(rb'\b%b="([^"]*)"' % name, text)[1]


def size(memory=1024, vcores=1):
    return records.Resource(memory=memory, vcores=vcores)


def row(count, place="*", priority=1, memory=1024, **more):
    return records.ResourceRequest(
        place=place, count=count, priority={"value": priority}, size=size(memory), **more
    )


class Connection:
    def __init__(self, address, protocol, user="ana", token=None, **options):
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE, **options)
        self.stream = self.socket.makefile("rb")
        self.protocol = protocol
        self.socket.sendall(b"hrpc\x09\0" + (b"\xdf" if token else b"\0"))
        if token:
            self._prove(token)
        context = ipc.ConnectionContext(user={"effective": user}, protocol=protocol)
        self.socket.sendall(frame(header(CONTEXT_CALL), context))

    def _prove(self, token):
        self.socket.sendall(frame(header(SASL_CALL), ipc.Sasl(state=ipc.Sasl.NEGOTIATE)))
        auth = self.receive(ipc.Sasl).auths[0]
        name, nonce = base64.b64encode(token.identifier), directive(b"nonce", auth.challenge)
        proof = digest(name, token.password, nonce, b"c", b"AUTHENTICATE")
        said = b'username="%b",realm="default",nonce="%b",cnonce="c",' % (name, nonce)
        said += b'digest-uri="/default",response=' + proof
        sasl = ipc.Sasl(state=ipc.Sasl.INITIATE, token=said, auths=[auth])
        self.socket.sendall(frame(header(SASL_CALL), sasl))
        self.receive(ipc.Sasl)

    def receive(self, kind):
        head, *body = read_frame(self.stream)
        answer = ipc.ResponseHeader.FromString(head)
        if answer.outcome != answer.SUCCESS:
            raise JavaError(f"{answer.exception_class.rpartition('.')[2]}: {answer.message}")
        return kind.FromString(body[0])

    def __call__(self, method, request=b"", kind=calls.Nothing):
        named = ipc.MethodHeader(method=method, protocol=self.protocol, protocol_version=1)
        self.socket.sendall(frame(header(1), named, request))
        return self.receive(kind)

    def close(self):
        self.stream.close()
        self.socket.close()


class NodeManager:
    """A NodeManager that runs nothing. The test sets its containers and sends its heartbeats."""

    def __init__(self, yarn, host, vcores):
        self.yarn = yarn
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.id = records.NodeId(host=host, port=self.listener.getsockname()[1])
        self.name = f"{host}_{self.id.port}"
        self.capability = size(1024 * vcores, vcores)
        self.containers = {}
        self.launches = queue.Queue()
        self.health = {"is_healthy": True}
        threading.Thread(target=self._serve, daemon=True).start()
        self.register()

    def register(self):
        held = [
            {"id": each.id, "state": each.state, "exit_status": each.exit_status}
            for each in self.containers.values()
        ]
        request = calls.RegisterNodeRequest(
            id=self.id, capability=self.capability, version="3.4.2", containers=held
        )
        self.registration = self.call("registerNodeManager", request, calls.RegisterNodeResponse)
        self.response_id = 0
        self.beat()

    def call(self, *arguments):
        return self.yarn.call(*arguments, protocol=NODES)

    def beat(self):
        status = calls.NodeStatus(
            id=self.id,
            response_id=self.response_id,
            containers=self.containers.values(),
            health=self.health,
        )
        request = calls.HeartbeatRequest(status=status)
        answer = self.call("nodeHeartbeat", request, calls.HeartbeatResponse)
        self.response_id = answer.response_id
        for done in answer.containers_to_forget:
            self.containers.pop(done.SerializeToString(), None)
        return answer

    def start(self, container_id):
        status = records.ContainerStatus(id=container_id, state=records.CONTAINER_RUNNING)
        self.containers[container_id.SerializeToString()] = status

    def end(self, container_id, exit_status):
        self.start(container_id)
        status = self.containers[container_id.SerializeToString()]
        status.state, status.exit_status = records.CONTAINER_COMPLETE, exit_status
        return self.beat()

    def next_master(self):
        """Waits for the server to launch an ApplicationMaster here, starts it, and returns it."""
        start = self.launches.get(timeout=PATIENCE).starts[0]
        container = records.ContainerIdentifier.FromString(start.token.identifier).id
        self.start(container)
        self.beat()
        items, rest = [], start.context.credentials[6:]
        while len(items) < 3:
            items.append(rest[1 : 1 + rest[0]])
            rest = rest[1 + rest[0] :]
        return Master(self.yarn, ipc.Token(identifier=items[1], password=items[2]), container)

    def _serve(self):
        while True:
            try:
                connection, _ = self.listener.accept()
            except OSError:
                return
            with connection, connection.makefile("rb") as stream:
                self.launches.put(self._take_launch(connection, stream))

    def _take_launch(self, connection, stream):
        def answer(message):
            connection.sendall(frame(ipc.ResponseHeader(call_id=0, outcome=0), message))

        stream.read(7)
        read_frame(stream)
        challenge = b'realm="default",nonce="n",qop="auth"'
        auth = {"method": "TOKEN", "mechanism": "DIGEST-MD5", "challenge": challenge}
        answer(ipc.Sasl(state=ipc.Sasl.NEGOTIATE, auths=[auth]))
        said = ipc.Sasl.FromString(read_frame(stream)[1]).token
        name = directive(b"username", said)
        password = hmac.digest(self.registration.node_key.secret, base64.b64decode(name), "sha1")
        proof = digest(name, password, b"n", directive(b"cnonce", said), b"")
        answer(ipc.Sasl(state=ipc.Sasl.SUCCESS, token=b"rspauth=" + proof))
        read_frame(stream)
        request = calls.StartRequest.FromString(read_frame(stream)[2])
        answer(b"")
        return request

    def close(self):
        if self.listener.fileno() >= 0:
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Master:
    def __init__(self, yarn, token, container=None):
        self.yarn, self.token, self.container = yarn, token, container
        self.application = records.MasterIdentifier.FromString(token.identifier).attempt.application
        self.register()

    def call(self, *arguments):
        return self.yarn.call(*arguments, protocol=MASTERS, token=self.token)

    def register(self, tracking_url=""):
        request = calls.RegisterMasterRequest(host="here", tracking_url=tracking_url)
        kind = calls.RegisterMasterResponse
        self.registration = self.call("registerApplicationMaster", request, kind)
        self.response_id = 0

    def allocate(self, *rows, **more):
        request = calls.AllocateRequest(rows=rows, response_id=self.response_id, **more)
        answer = self.call("allocate", request, calls.AllocateResponse)
        self.response_id = answer.response_id
        return answer

    def ends(self):
        return [(each.id.number, each.exit_status) for each in self.allocate().completed]

    def finish(self, tracking_url=""):
        request = calls.FinishMasterRequest(
            final_status=records.FINAL_SUCCEEDED, tracking_url=tracking_url
        )
        assert self.call("finishApplicationMaster", request, calls.Done).done


class StayPut(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


class Yarn:
    def __init__(self, cluster):
        self.cluster = cluster
        self._closing = [reserve_port(), reserve_port()]
        self.address, self.web = (f"127.0.0.1:{port.getsockname()[1]}" for port in self._closing)

    def serve(self, *flags):
        self.flags = flags
        self.cluster.serve(
            "--yarn", self.address, "--yarn-web", self.web, *(flags or ["--no-agent"])
        )
        return self

    def restart(self):
        self.cluster.kill_server()
        self.serve(*self.flags)

    def connect(self, protocol=CLIENTS, **options):
        self._closing.append(Connection(self.address, protocol, **options))
        return self._closing[-1]

    def call(self, *arguments, **options):
        connection = self.connect(**options)
        try:
            return connection(*arguments)
        finally:
            connection.close()

    def node(self, host="localhost", vcores=4):
        self._closing.append(NodeManager(self, host, vcores))
        return self._closing[-1]

    def submit(self, **fields):
        made = self.call("getNewApplication", b"", calls.NewApplication).id
        usual = {"id": made, "size": size(), "master": {"commands": ["master"]}}
        self.call("submitApplication", calls.SubmitRequest(submission=usual | fields))
        return made

    def report(self, application, **options):
        request = calls.OfApplication(id=application)
        kind = calls.ApplicationReports
        return self.call("getApplicationReport", request, kind, **options).reports[0]

    def state(self, application):
        return records.ApplicationState.Name(self.report(application).state)

    def unmanaged(self, **fields):
        return Master(self, self.report(self.submit(unmanaged=True, **fields)).master_token)

    def condition(self):
        found = self.cluster.json("status")["conditions"][1]
        return found["phase"], found["message"]

    def await_condition(self, *wanted):
        until(lambda: self.condition() == wanted, wanted)

    def http(self, path, body=None, method=None, headers=None):
        """Sends a request to YARN's web port. Returns the status, the headers and the text."""
        headers = {"Authorization": f"Bearer {self.cluster.token}"} | (headers or {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{self.web}{path}", data, headers, method=method)
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({}), StayPut).open(
                request
            )
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.headers, answer.read().decode()

    def rest(self, path, body=None, method=None, status=200):
        found, _, text = self.http("/ws/v1/cluster" + path, body, method)
        assert found == status, text
        return text and json.loads(text)

    def close(self):
        for each in self._closing:
            each.close()


def name_of(application):
    return f"application_{application.cluster_timestamp}_{application.id:04}"
