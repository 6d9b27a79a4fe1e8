"""The native API over HTTP, its OpenAPI description, and the calls that serve the web UI."""

import json

import pytest
from berth.v1 import api_pb2
from harness import until
from jsonschema import Draft202012Validator
from mesos_client import task
from openapi_spec_validator import validate
from yarn_client import name_of, row


def test_the_description_is_valid_and_matches_what_is_served(served, gate):
    description = json.loads(served.get("/berth/v1/openapi.json")[1])
    validate(description)
    methods = api_pb2.DESCRIPTOR.services_by_name["Berth"].methods_by_name
    assert set(description["paths"]) == {f"/berth/v1/{name}" for name in methods}

    served.submit(*gate.job())
    gate.await_arrivals()
    served.finish(served.submit("--", "echo", "hello"))
    spec = {"main": [{"command": ["true"]}], "resources": {"cpu_millis": 4000}}
    requests = {
        "Submit": {"jobs": [spec | {"labels": {"a": "b"}, "array": [{"first": 1, "last": 2}]}]},
        **{name: {"id": "2"} for name in ("GetJob", "Logs")},
        "Explain": {"id": "3"},
        "Wait": {"selection": {"ids": ["2"]}},
        "FindJobs": {"fold": True, "sort_by": "end_time"},
        "GroupJobs": {"group_by": "state"},
        "SetCordon": {"kind": "node", "name": "here", "reason": "fan"},
        "GetUsage": {"boundary_times_us": [1, 2**52]},
        **{name: {} for name in methods if name.startswith("List")},
        **{name: {} for name in ("GetReport", "GetStatus", "GetNodeMap", "WhoAmI")},
        "GetTrend": {"span_ms": 60_000},
    }

    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": description["components"]}).validate(value)

    for name, request in requests.items():
        operation = description["paths"][f"/berth/v1/{name}"]["post"]
        check(request, operation["requestBody"])
        answer = served.post(name, **request)
        for one in [{"result": part} for part in answer] if type(answer) is list else [answer]:
            check(one, operation["responses"]["200"])
        check(served.post(name, "guess", 401), operation["responses"]["default"])


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        ('{"id": "7"}', 404, "not_found", "there is no job 7"),
        ('{"idd": "7"}', 400, "invalid_argument", "idd"),
        ('{"id": ', 400, "invalid_argument", "body"),
        ("[" * 100_000, 400, "invalid_argument", "body"),
    ],
    ids=["missing", "misspelt", "cut", "deep"],
)
def test_an_error_has_a_code_and_a_cause(cluster, body, status, code, words):
    bearer = f"Bearer {cluster.serve('--no-agent').token}"
    for method in ("GetJob", "Logs"):
        found, text = cluster.get(f"/berth/v1/{method}", body, Authorization=bearer)
        error = json.loads(text)["error"]
        assert (found, error["code"]) == (status, code)
        assert words in error["message"]


def test_a_sign_in_code_works_once_and_only_on_its_server(cluster):
    code = cluster.serve("--no-agent").run("ui").stdout.strip().partition("/ui/#sign-in=")[2]
    unused = cluster.post("CreateSignInCode")["code"]
    secret = cluster.post("SignIn", "none", code=code)["secret"]
    assert cluster.post("WhoAmI", secret)["rights"] == ["administrator"]
    cluster.post("WhoAmI", unused, 401)
    for wrong in (code, "", unused[:-1]):
        assert "berth ui" in cluster.post("SignIn", "none", 401, code=wrong)["error"]["message"]
    cluster.kill_server()
    cluster.serve("--no-agent", "--no-sign-in").post("SignIn", "none", 401, code=unused)
    assert "sign-in" not in cluster.web_link()
    assert cluster.post("WhoAmI", secret)["rights"] == ["administrator"]


def test_the_map_and_the_trend_show_the_load(cluster):
    cluster.serve("--no-agent", "--metrics-interval", "50ms")
    cluster.agent("n", "--simulate", "1", "--cpus", "4", "--memory", "8G", "--gpus", "A100:2")
    cluster.submit("--cpus=3", "--memory=2G", "--gpus=0.5", "--array=1-3", "--", "sleep", "999")

    def latest():
        points = cluster.post("GetTrend", span_ms=3_600_000)["points"]
        return points and [points[-1][key] for key in ("runs", "queued", "cpu", "memory", "gpu")]

    until(lambda: latest() == [1, 2, 0.75, 0.25, 0.25])
    (node,) = cluster.post("GetNodeMap")["nodes"]
    assert (node["runs"], node["cpu"], node["memory"], sorted(node["gpus"])) == (1, 75, 25, [0, 50])


def test_frameworks_are_listed_for_those_who_may_watch(master, gate):
    cluster = master.serve().cluster
    framework = master.subscribe(name="spark", webui_url="http://127.0.0.1:1/")
    framework.launch(framework.offer(), task("t", gate.job(), cpus=2))
    gate.await_arrivals()
    (found,) = cluster.post("ListFrameworks")["frameworks"]
    assert (found["name"], found["connected"], found["tasks"]) == ("spark", True, 1)
    assert found["allocated"]["cpu_millis"] == 2000
    assert cluster.ids("--set", found["id"]) == ["1"]
    stranger = cluster.mint("--user", "eve")
    assert cluster.post("ListFrameworks", stranger) == {"served": True, "frameworks": []}
    assert cluster.post("ListApplications")["served"] is False


def test_applications_are_listed_and_killed(yarn):
    cluster = yarn.serve().cluster
    yarn.node()
    master = yarn.unmanaged(name="wordcount")
    master.allocate(row(2))
    (found,) = cluster.post("ListApplications")["applications"]
    assert (found["id"], found["name"]) == (name_of(master.application), "wordcount")
    assert (found["state"], found["containers"], found["may_kill"]) == ("RUNNING", 2, True)
    assert cluster.post("ListApplications", cluster.mint("--user", "eve"))["applications"] == []
    cluster.post("KillApplication", id=found["id"], reason="wrong input")
    until(lambda: yarn.state(master.application) == "KILLED")
    assert "wrong input" in cluster.post("ListApplications")["applications"][0]["reason"]
    cluster.post("KillApplication", status=404, id="application_1_0001")
