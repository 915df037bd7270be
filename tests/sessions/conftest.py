import pytest

from tests.support.commands import Tracer
from tests.support.provider import Provider, weather
from tests.support.sessions import Served


@pytest.fixture(scope="package")
def _server(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("served")) as tracer, Provider() as provider:
        yield (running := Served(tracer, provider))
        assert running.server.stop() == 0


@pytest.fixture
def served(_server):
    """One server for all these tests, as a suite would have."""
    _server.provider.requests.clear()
    _server.provider.brain = weather
    return _server
