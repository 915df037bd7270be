import pytest

from tests.support.serving import Served


@pytest.fixture
def served(tracer, provider):
    return Served(tracer, provider)
