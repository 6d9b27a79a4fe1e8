"""Runs two tasks in Airflow itself, against the server in ARMADA, and prints their states."""

import os

import grpc
from airflow.sdk import DAG
from armada.model import GrpcChannelArgs
from armada.operators.armada import ArmadaOperator
from armada_client.armada.submit_pb2 import JobSubmitRequestItem
from google.protobuf.json_format import ParseDict


class Token(grpc.AuthMetadataPlugin):
    def __call__(self, _context, callback):
        callback([("authorization", f"Bearer {os.environ['TOKEN']}")], None)


with DAG("on_berth") as dag:
    for name, script in (("good", "echo {{ dag.dag_id }}"), ("bad", "exit 3")):
        amounts = {"cpu": {"string": "1"}, "memory": {"string": "64Mi"}}
        container = {"name": name, "image": "alpine", "args": ["sh", "-c", script]}
        container["resources"] = {"requests": amounts, "limits": amounts}
        item = {"namespace": "team", "podSpec": {"containers": [container]}}
        ArmadaOperator(
            task_id=name,
            name=name,
            channel_args=GrpcChannelArgs(os.environ["ARMADA"], auth=Token()),
            armada_queue="default",
            job_request=ParseDict(item, JobSubmitRequestItem()),
            poll_interval=1,
            deferrable=False,
        )

if __name__ == "__main__":
    for task in dag.test().get_task_instances():
        print(f"task {task.task_id}: {task.state}")
