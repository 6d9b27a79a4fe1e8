"""armada-airflow's operator, in a real Airflow."""

import shutil
import subprocess
import sys
from pathlib import Path

from armada_rest import HOST


def test_the_operator_runs_a_job_and_reports_a_failure(cluster):
    # The operator sends a token only over TLS.
    cluster.serve(*HOST, "--tls")
    home = cluster.folder / "airflow"
    (home / "dags").mkdir(parents=True)
    dag = shutil.copy(Path(__file__).with_name("airflow_dag.py"), home / "dags")
    env = cluster.env | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "ARMADA": cluster.address,
        "TOKEN": cluster.token,
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(cluster.state / "ca.crt"),
    }
    for arguments in (["-m", "airflow", "db", "migrate"], [dag]):
        result = subprocess.run(
            [sys.executable, *arguments], env=env, capture_output=True, text=True, check=False
        )
        said = result.stdout + result.stderr
        assert result.returncode == 0, said
    assert "task good: success" in said
    assert "task bad: failed" in said
    assert "Container bad failed with exit code 3" in said
    (good,) = cluster.ids("--name", "good")
    assert cluster.run("logs", good).stdout == "on_berth\n"
