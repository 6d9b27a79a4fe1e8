import os
from contextlib import closing

import pytest
from images import Registry
from kube import Kubernetes, berth_beside


@pytest.fixture(scope="module")
def shared_kubernetes():
    with closing(Kubernetes()) as kubernetes:
        yield kubernetes


@pytest.fixture
def kubernetes(shared_kubernetes):
    yield shared_kubernetes
    shared_kubernetes.clear()


@pytest.fixture
def own_kubernetes():
    """A Kubernetes cluster that is not shared, for a test that damages it."""
    with closing(Kubernetes()) as kubernetes:
        yield kubernetes


@pytest.fixture
def beside(kubernetes, folder):
    """A server in the Kubernetes cluster's network, with no agent yet."""
    with berth_beside(kubernetes, folder) as cluster:
        yield cluster


@pytest.fixture
def berth(kubernetes, beside):
    """A server that has the Kubernetes cluster as its executor "k8s"."""
    kubernetes.start_agent(beside, "--pull-timeout", "2s")
    return beside


@pytest.fixture
def registry(folder):
    if os.geteuid() != 0:
        pytest.skip("containers need root")
    with closing(Registry(folder)) as registry:
        registry.push("alpine:latest")
        yield registry
