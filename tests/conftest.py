import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support import replays
from tests.support.commands import IS_WINDOWS, IS_WINE, Tracer
from tests.support.corpus import needs_corpus
from tests.support.projects import as_project
from tests.support.provider import Provider
from tests.support.world import World
from tests.windows.left_out import ON_WINDOWS, UNDER_WINE

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TRACER_EXAMPLES", 30)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

collect_ignore = [] if IS_WINDOWS else ["windows"]

_OF_THE_DEVELOPER = (
    "OPENAI_",
    "ANTHROPIC_",
    "AZURE_",
    "GOOGLE_",
    "GEMINI_",
    "OLLAMA_",
    "AWS_",
    "CO_",
)


def pytest_itemcollected(item):
    """Whatever goes through the whole corpus is one of the slow tests. Windows skips some."""
    if needs_corpus.mark in item.iter_markers():
        item.add_marker("slow")
    left_out = (ON_WINDOWS if IS_WINDOWS else {}) | (UNDER_WINE if IS_WINE else {})
    for reason, names in left_out.items():
        if item.nodeid.removeprefix("tests/").startswith(tuple(names)):
            item.add_marker(pytest.mark.skip(reason))


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test sees the developer's keys, proxy, database or certificate authority."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(_OF_THE_DEVELOPER) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name in ("TRACER_DB", "TRACER_KEY", "TRACER_KEY_FILE"):
            patch.delenv(name, raising=False)
        patch.setenv("TRACER_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def tracer(tmp_path):
    """The command line, run in an empty folder."""
    with Tracer(tmp_path) as commands:
        yield commands


@pytest.fixture(scope="session")
def tool():
    """Finds a program on the PATH, or skips the test and says so."""

    def find(*names):
        if found := next(filter(None, map(shutil.which, names)), None):
            return found
        give_up = pytest.fail if os.environ.get("TRACER_REQUIRE_TOOLS") else pytest.skip
        return give_up(f"{names[0]} is not installed")

    return find


@pytest.fixture
def project(tracer, provider):
    """The same folder, set up for pytest."""
    return as_project(tracer, provider)


@pytest.fixture(params=replays.SERVERS)
def each_server(request, monkeypatch):
    """A plain replay is served by uvicorn, and pytest and `replay -- COMMAND` by mitmproxy."""
    monkeypatch.setattr(replays, "server", request.param)


@pytest.fixture
def world(tracer, provider):
    """The outside hosts. Ask for it after whatever sets `tracer.env`."""
    with World(tracer.folder, provider) as running:
        tracer.env = tracer.env | running.env
        yield running
