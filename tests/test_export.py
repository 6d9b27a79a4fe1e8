"""The export to Pulsar, against a fake broker that enforces only Pulsar's limit on frame size."""

import base64
import hashlib
import http.server
import json
import threading

import pytest
from berth.v1 import api_pb2
from harness import until

LARGEST_FRAME = 1024 * 1024


class Broker(http.server.ThreadingHTTPServer):
    class Producer(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            proof = hashlib.sha1(key.encode(), usedforsecurity=False).digest()
            self.send_response(101)
            self.send_header("Upgrade", "websocket")
            self.send_header("Connection", "Upgrade")
            self.send_header("Sec-WebSocket-Accept", base64.b64encode(proof).decode())
            self.end_headers()
            self.close_connection = True
            while (text := self.receive()) and len(text) <= LARGEST_FRAME:
                if "/events" in self.path:
                    self.server.messages.append(base64.b64decode(json.loads(text)["payload"]))
                answer = b'{"result":"ok"}'
                self.wfile.write(bytes([0x81, len(answer)]) + answer)

        def receive(self):
            text = b""
            while head := self.rfile.read(2):
                size = head[1] & 0x7F
                if size >= 126:
                    size = int.from_bytes(self.rfile.read(2 if size == 126 else 8))
                mask = (self.rfile.read(4) * size)[:size]
                text += (int.from_bytes(self.rfile.read(size)) ^ int.from_bytes(mask)).to_bytes(
                    size
                )
                if head[0] & 0x80:
                    return text
            return None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Producer)
        self.messages = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def count_events(self):
        return sum(len(api_pb2.WatchResponse.FromString(each).events) for each in self.messages)


@pytest.fixture
def broker():
    with Broker() as broker:
        yield broker
        broker.shutdown()


def test_a_batch_is_no_larger_than_the_broker_takes(cluster, broker):
    url = f"ws://127.0.0.1:{broker.server_port}"
    cluster.serve("--no-agent", "--pulsar", url, "--pulsar-message-size", "2M")
    jobs = [{"name": "n" * 900, "main": [{"command": ["true"]}]}] * 2000
    cluster.api(cluster.mint("--user", "ana")).Submit(api_pb2.SubmitRequest(jobs=jobs))
    until(lambda: broker.count_events() == len(jobs), pause=0.1)
    assert max(map(len, broker.messages)) > 512 * 1024
