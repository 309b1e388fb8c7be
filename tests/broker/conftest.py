import os

import pytest

from support.broker import Broker, missing_tools
from support.copies import Deployment


@pytest.fixture(scope="session")
def tools():
    if missing := missing_tools():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"a real Kafka broker needs {' and '.join(missing)} on the PATH")


@pytest.fixture(scope="session")
def broker(tools, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def deploy(broker, tmp_path):
    """Makes deployments, and kills their copies after the test."""
    made = []

    def make(topics, *options, **named):
        made.append(Deployment(broker, tmp_path, topics, options, **named))
        return made[-1]

    yield make
    for deployment in made:
        deployment.kill_all()
