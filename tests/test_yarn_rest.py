"""YARN's REST API, and tracking URLs."""

import http.server
import threading
from xml.etree import ElementTree

import pytest
from yarn_client import name_of, records, row


def test_it_needs_the_token_except_for_the_page_that_clients_probe(yarn):
    anonymous = {"Authorization": ""}
    assert yarn.serve().http("/cluster", headers=anonymous)[0] == 200
    for path in ("/ws/v1/cluster/apps", "/proxy/application_1_0001/"):
        assert yarn.http(path, headers=anonymous)[0] == 401


def test_a_submission_reaches_the_node_whole(yarn):
    node = yarn.serve().node()
    made = yarn.rest("/apps/new-application", b"")
    assert made["maximum-resource-capability"] == {"memory": 4096, "vCores": 4}
    jar = {"resource": "hdfs://nn:8020/a.jar", "type": "FILE", "visibility": "PUBLIC", "size": 7}
    body = {
        "application-id": made["application-id"],
        "application-name": "<b>&",
        "unmanaged-AM": False,
        "resource": {"memory": 512, "vCores": 2},
        "am-container-spec": {
            "commands": {"command": "run it"},
            "environment": {"entry": [{"key": "A", "value": "b"}]},
            "local-resources": {"entry": [{"key": "a.jar", "value": jar}]},
            "credentials": {"tokens": None, "secrets": {"entry": {"key": "s", "value": "eHl6"}}},
        },
    }
    status, headers, _ = yarn.http("/ws/v1/cluster/apps?user.name=bo", body)
    assert (status, headers["Location"].rpartition("/")[2]) == (202, made["application-id"])
    launch = node.launches.get().starts[0].context
    assert (launch.commands, launch.environment[0].value) == (["run it"], b"b")
    url = records.LocalResource.Url(scheme="hdfs", host="nn", port=8020, file="/a.jar")
    assert launch.local_resources[0].resource.url == url
    assert launch.credentials.endswith(b"\1\1s\3xyz")
    text = yarn.http("/ws/v1/cluster/apps", headers={"Accept": "application/xml"})[2]
    app = ElementTree.fromstring(text).find("app")
    assert [app.findtext(key) for key in ("name", "user", "allocatedVCores")] == ["<b>&", "bo", "2"]


def test_lists_are_filtered_and_sums_are_right(yarn, cluster):
    yarn.serve().node(vcores=8)
    cluster.run("queue", "create", "default/a", "--weight", "3")
    cluster.run("queue", "create", "default/b", "--limit", "cpu=2", "--limit", "memory=2G")
    busy, done = yarn.unmanaged(queue="a", type="SPARK", tags=["x"]), yarn.unmanaged()
    busy.allocate(row(3))
    done.finish()
    first, second = name_of(busy.application), name_of(done.application)
    for query, expected in {
        "states=running,FINISHED": [second, first],
        "finalStatus=SUCCEEDED": [second],
        "finalStatus=UNDEFINED&limit=1": [first],
        "applicationTypes=spark": [first],
        "applicationTags=X,y": [first],
        "queue=default.a": [first],
        "finishedTimeBegin=1": [second],
        "user=bo": [],
    }.items():
        assert [app["id"] for app in yarn.rest(f"/apps?{query}")["apps"]["app"]] == expected, query
    metrics = yarn.rest("/metrics")["clusterMetrics"]
    keys = ("appsRunning", "appsCompleted", "allocatedMB", "availableVirtualCores", "activeNodes")
    assert [metrics[key] for key in keys] == [1, 1, 3072, 5, 1]
    (top,) = yarn.rest("/scheduler")["scheduler"]["schedulerInfo"]["queues"]["queue"]
    keys = ("queueName", "capacity", "usedCapacity", "maxCapacity", "numContainers")
    assert [[queue[key] for key in keys] for queue in top["queues"]["queue"]] == [
        ["default.a", 75, 50, 100, 3],
        ["default.b", 25, 0, 25, 0],
    ]


@pytest.mark.parametrize(
    ("path", "body", "method", "status", "words"),
    [
        ("/apps/nonsense", None, None, 400, "not the id of an application"),
        ("/apps/application_1_0001", None, None, 404, "there is no application_1_0001"),
        ("/apps?states=asleep", None, None, 400, "'asleep'"),
        ("/apps?limit=0", None, None, 400, "limit"),
        ("/nodes/a:1", None, None, 404, "there is no node"),
        ("/apps", b"{", None, 400, "body"),
        ("/apps", b"null", None, 400, "application-id"),
        ("/apps", {"resource": {"memroy": 1}}, None, 400, "did you mean 'memory'"),
        ("/apps/APP/state", {"state": "RUNNING"}, "PUT", 400, "can only become KILLED"),
        ("/apps/APP/queue", {"queue": "other"}, "PUT", 400, "no queue 'other'"),
    ],
)
def test_errors_are_in_hadoops_form(yarn, path, body, method, status, words):
    path = path.replace("APP", name_of(yarn.serve().submit()))
    error = yarn.rest(path, body, method, status)["RemoteException"]
    assert words in error["message"]
    assert error["exception"] == ("NotFoundException" if status == 404 else "BadRequestException")


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Authorization']}".encode())


def test_a_tracking_url_shows_the_masters_pages_and_then_leads_to_the_history(yarn):
    master = yarn.serve().unmanaged()
    path = f"/proxy/{name_of(master.application)}/"
    assert yarn.report(master.application).tracking_url == f"http://{yarn.web}{path}"
    with http.server.HTTPServer(("127.0.0.1", 0), Pages) as pages:
        threading.Thread(target=pages.handle_request, daemon=True).start()
        master.register(f"127.0.0.1:{pages.server_port}")
        status, headers, text = yarn.http(path + "jobs/1?a=b")
    assert (status, text) == (200, "/jobs/1?a=b None")
    assert headers["Content-Security-Policy"].startswith("sandbox")
    master.finish("http://history:19888/jobhistory/job/job_1")
    assert yarn.http(path)[1]["Location"] == "http://history:19888/jobhistory/job/job_1"
    odd = yarn.unmanaged()
    odd.finish("http://a/\r\nSet-Cookie: x")
    location = yarn.http(f"/proxy/{name_of(odd.application)}")[1]["Location"]
    assert location == f"/ws/v1/cluster/apps/{name_of(odd.application)}"
