"""A fixture that outlives a test has a recording of its own."""

import itertools
import json
import re

import pytest

from tracer import Text

pytestmark = pytest.mark.slow

CONFTEST = """
import os, subprocess, sys, urllib.request
import pytest
from agent import ask

SERVER = '''
import http.server
from agent import ask
booted = ask("boot")
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = ask(booted + self.path)
        self.send_response(200), self.end_headers(), self.wfile.write(answer.encode())
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
'''

@pytest.fixture(scope="session")
def index():
    yield (made := ask("index"))
    ask(f"drop {made}")

@pytest.fixture(scope="session")
def service():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as child:
        port = int(child.stdout.readline())
        yield lambda path: urllib.request.build_opener().open(f"http://127.0.0.1:{port}/{path}").read()
        child.kill()
"""
TESTS = """
import pytest
from agent import ask

@pytest.fixture(scope="module", params=["small", "large"])
def model(request):
    return request.param

@pytest.fixture(scope="module")
def warm(model):
    return ask(f"warm {model}")

def test_unmarked(index):
    assert index

@pytest.mark.tracer
def test_a(index, service):
    assert ask(f"a {index}") and service("a")

@pytest.mark.tracer
def test_b(index, service):
    assert ask(f"b {index}") and service("b")

@pytest.mark.tracer
class TestGroup:
    @classmethod
    def setup_class(cls):
        cls.said = ask("class")

    def test_c(self, warm):
        assert ask(f"c {warm} {self.said}")
"""
PAIR = """
import pytest
from agent import ask

@pytest.fixture(scope="module")
def index():
    yield (made := ask("index"))
    ask(f"drop {made}")

@pytest.mark.tracer
def test_a(index):
    assert ask(f"a {index}")

@pytest.mark.tracer
def test_b(index):
    assert index
"""


@pytest.fixture(autouse=True)
def never_the_same(provider):
    numbers = itertools.count()
    provider.brain = lambda request: [Text(text=f"Answer{next(numbers)}")]


@pytest.mark.parametrize("how", [[], ["-p", "xdist", "-n2"]], ids=["alone", "xdist"])
def test_tests_that_share_fixtures_pass_alone_together_and_in_any_order(project, provider, how):
    project.write("conftest.py", CONFTEST)
    project.write("test_x.py", TESTS)
    project.pytest("--tracer-mode=record", *how)
    assert len(provider.requests) == 12
    files = project.files()
    assert sorted(name for name in files if "fixture" in name) == [
        "TestGroup.fixture._xunit_setup_class_fixture_TestGroup.json",
        "fixture.index.json",
        "fixture.index.teardown.json",
        "fixture.service.json",
        "fixture.warm[large].json",
        "fixture.warm[small].json",
    ]
    project.pytest("--tracer-mode=update", "test_x.py::test_b")
    project.pytest("-p", "xdist", "-n2")
    project.pytest("test_x.py::TestGroup::test_c[large]", "test_x.py::test_b", "test_x.py::test_a")
    assert "Every recording is used" in project.pytest("--tracer-prune")
    assert len(provider.requests) == 12 and project.files() == files

    project.write("conftest.py", CONFTEST.replace('"index"', '"other"'))
    said = project.pytest("test_x.py::test_b", code=1)
    assert "differs from recordings/conftest/fixture.index.json" in said
    project.write("test_x.py", TESTS.partition("@pytest.mark.tracer\nclass")[0])
    assert "fixture.warm[small].json" in project.pytest("--tracer-unused")


@pytest.mark.parametrize("updated", [[], ["test_x.py::test_b"]], ids=["all", "one"])
def test_calls_in_the_tests_own_files_replay_and_move_for_nothing(project, provider, updated):
    project.write("test_x.py", PAIR)
    project.pytest("--tracer-mode=update", "-p", "no:tracer-shared-fixtures")
    before = project.files()
    assert [len(json.loads(before[f"test_{n}.json"])["steps"]) for n in "ab"] == [2, 1]
    project.pytest()
    assert project.files() == before
    project.pytest("--tracer-mode=update", *updated)
    project.pytest()
    project.pytest("--tracer-mode=update")
    steps = {name: len(json.loads(text)["steps"]) for name, text in project.files().items()}
    assert steps == {"test_a.json": 1, "fixture.index.json": 1, "fixture.index.teardown.json": 1}
    project.pytest("test_x.py::test_b", "test_x.py::test_a")
    assert len(provider.requests) == 3


def test_a_fixture_that_swallows_its_miss_fails_all_the_same(project, provider):
    swallowing = re.sub(r"    yield \(made.*\n.*", "    with suppress(OSError): ask('new')", PAIR)
    project.write("test_x.py", f"from contextlib import suppress\n{swallowing}")
    assert "fixture index: nothing is recorded" in project.pytest(code=1)
    assert not provider.requests


FACTORY = """
import pytest
from agent import ask

@pytest.fixture(scope="module")
def make(request):
    return lambda name: request.addfinalizer(lambda: ask(f"drop {name}"))

@pytest.fixture(scope="module")
def unavailable():
    pytest.skip(ask("Is it there?"))

@pytest.mark.tracer
@pytest.mark.parametrize("name", "ab")
def test_made(make, name):
    make(name)

@pytest.mark.tracer
def test_skipped(unavailable):
    pass
"""


def test_a_fixture_may_clean_up_after_only_some_tests_or_skip(project, provider):
    project.write("test_x.py", FACTORY)
    project.pytest("--tracer-mode=update")
    files = project.files()
    assert sorted(files) == ["fixture.make.teardown.json", "fixture.unavailable.json"]
    project.pytest("test_x.py::test_made[a]")
    project.pytest("--tracer-mode=update", "test_x.py::test_made[b]")
    assert "2 passed, 1 skipped" in project.pytest()
    assert len(provider.requests) == 3 and project.files() == files
