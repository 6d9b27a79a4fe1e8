"""A client for Armada's REST API and for /metrics, built on Python's own HTTP client."""

import http.client
import json
import re

from harness import ROOT, until

CATEGORIES = ROOT / "examples" / "error-categories.yaml"
# Flags for a server whose node runs the commands of pods.
HOST = ("--name", "here", "--cpus", "4", "--memory", "4G", "--images", "ignore")
HOST += ("--resource", "ephemeral-storage=1T", "--metrics-interval", "50ms")


def job(*command, cpu="1", memory="64Mi", pod=None, **item):
    """Builds a job for Armada's API. `command` may also be the words that Gate.job returns."""
    amounts = {"cpu": cpu, "memory": memory}
    container = {
        "name": "main",
        "image": "alpine",
        "args": [word for word in command if word != "--"],
        "resources": {"requests": amounts, "limits": dict(amounts)},
    }
    return {"podSpec": {"containers": [container], **(pod or {})}, **item}


def preemptible(*command, **options):
    return job(*command, pod={"priorityClassName": "armada-preemptible"}, **options)


class Rest:
    def __init__(self, cluster):
        self.cluster = cluster

    def open(self, verb, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.cluster.http, timeout=60)
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        token = {"Authorization": f"Bearer {self.cluster.token}"}
        connection.request(verb, path, data, token if headers is None else headers)
        response = connection.getresponse()
        response.connection = connection
        return response

    def __call__(self, verb, path, body=None, status=200):
        response = self.open(verb, path, body)
        text = response.read()
        assert response.status == status, text
        return json.loads(text)

    def error(self, verb, path, body=None, status=400):
        return self(verb, path, body, status)["message"]

    def submit(self, *jobs, queue="default", job_set="s"):
        body = {"queue": queue, "jobSetId": job_set, "jobRequestItems": jobs}
        return [item["jobId"] for item in self("POST", "/v1/job/submit", body)["jobResponseItems"]]

    def change(self, action, queue="default", job_set="s", status=200, **fields):
        return self(
            "POST", f"/v1/{action}", {"queue": queue, "jobSetId": job_set, **fields}, status
        )

    def state(self, job_id):
        """Returns the name of the job's state, such as "RUNNING"."""
        names = "QUEUED PENDING RUNNING SUCCEEDED FAILED UNKNOWN SUBMITTED LEASED PREEMPTED"
        number = self("POST", "/v1/job/status", {"jobIds": [job_id]})["jobStates"][job_id]
        return f"{names} CANCELLED REJECTED".split()[number]

    def await_state(self, state, *job_ids):
        until(lambda: all(self.state(each) == state for each in job_ids), state)

    def details(self, job_id):
        body = {"jobIds": [job_id], "expandJobSpec": True, "expandJobRun": True}
        return self("POST", "/v1/job/details", body)["jobDetails"][job_id]

    def stream(self, queue="default", job_set="s", **fields):
        return self.open("POST", f"/v1/job-set/{queue}/{job_set}", fields)

    def messages(self, **options):
        return [json.loads(line)["result"] for line in self.stream(**options)]

    def events(self, job_id, **options):
        """Returns the job's events, each as a pair of its type and its fields."""
        pairs = [next(iter(each["message"].items())) for each in self.messages(**options)]
        return [(kind, fields) for kind, fields in pairs if fields["jobId"] == job_id]

    def kinds(self, job_id, **options):
        return " ".join(kind for kind, _ in self.events(job_id, **options))

    def metrics(self):
        """Returns metrics that the server began to collect after this call was made."""
        stamps = set()

        def fresh():
            response = self.open("GET", "/metrics")
            page = Metrics(response.read().decode())
            if response.status == 200:
                stamps.add(page("berth_metrics_timestamp_seconds"))
            return page if len(stamps) == 3 else None

        return until(fresh, "a fresh snapshot")


class Metrics:
    def __init__(self, text):
        self.text = text

    def all(self, name, **labels):
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.text, re.MULTILINE)
        pairs = [
            (dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', own)), value) for own, value in samples
        ]
        return [(own, float(value)) for own, value in pairs if labels.items() <= own.items()]

    def __call__(self, name, **labels):
        """Returns the value of the one sample that has this name and these labels."""
        ((_, value),) = self.all(name, **labels)
        return value
