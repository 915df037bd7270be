import pytest

from tests.support.sessions import Served


@pytest.fixture
def served(tracer, provider):
    return Served(tracer, provider)
