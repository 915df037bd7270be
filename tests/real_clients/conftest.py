import pytest

from tests.real_clients.stand_in import StandIn


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    """A new network namespace has no route."""
    with open("/proc/net/route") as routes:
        if routes.readlines()[1:]:
            pytest.exit("These tests need a network of their own. Run `make test-clients`.", 2)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("stand-in")) as running:
        yield running
