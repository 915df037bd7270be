"""Renamed tests, pruning, and coming from vcrpy."""

import pytest

from tests.support.traffic import weather_loop

pytestmark = pytest.mark.slow

TESTS = """
import pytest
from agent import ask

@pytest.mark.tracer
@pytest.mark.parametrize("text", "ab")
def test_{0}(text):
    ask("first"), ask(text)

@pytest.mark.tracer
def test_stays():
    ask("stays")
"""
DONE = '{"version": 1, "steps": []}'


def test_a_renamed_and_moved_test_finds_its_recording(project, provider):
    old = project.write("test_old.py", TESTS.format("before"))
    project.pytest("--tracer-mode=update")
    before = project.files()
    old.unlink()
    project.write("test_new.py", TESTS.format("after"))
    provider.requests.clear()

    output = project.pytest("test_new.py::test_after", code=1)
    assert "this test's calls are in recordings/test_old/test_before[b].json" in output
    output = project.pytest("--tracer-mode=update")
    assert (
        "moved recordings/test_old/test_stays.json to recordings/test_new/test_stays.json" in output
    )
    assert project.files() == {
        name.replace("before", "after"): text.replace("before", "after").replace("_old", "_new")
        for name, text in before.items()
    }
    assert not provider.requests and not (project.folder / "recordings/test_old").exists()


def test_prune_deletes_only_after_a_whole_run_that_passed(project):
    test = "import os\ndef test_a(): assert not os.environ.get('FAIL')\ndef test_b(): pass\n"
    project.write("test_one.py", test)
    project.write("test_two.py", test)
    media = project.write(f"recordings/test_two/media/{'a' * 32}.png", "")
    gone = project.write("recordings/test_two/test_gone.json", DONE)
    other = project.write("recordings/notes.json", "{}")
    project.load(*weather_loop())
    project("export", "--format", "recording", "-o", "recordings/test_two/test_exported.json")
    foreign = [project.write(f"recordings/{name}", DONE) for name in ("e2e.json", "a.test/b.json")]
    for args in (["-k", "test_a"], ["test_one.py"], ["test_one.py", "test_two.py::test_a"]):
        assert "Nothing was pruned" in project.pytest("--tracer-prune", *args, code=4)
    project.env["FAIL"] = "1"
    assert "because the run did not pass" in project.pytest("--tracer-prune", code=1)
    assert gone.exists()
    del project.env["FAIL"]
    output = project.pytest("--tracer-prune", "-p", "xdist", "-n", "2")
    assert "deleted recordings/test_two/test_gone.json" in output
    assert (gone.exists(), media.exists(), other.exists()) == (False, False, True)
    assert [*project.files()].count("test_exported.json") and all(f.exists() for f in foreign)


WITH_VCR = """
import pytest, vcr
from agent import ask

@pytest.mark.vcr
@pytest.mark.parametrize("text", ["a b/c", "1.5"])
def test_ids(text):
    assert ask(text) == f"You said: {text}"

class TestGroup:
    @pytest.mark.vcr
    def test_ids(self):
        assert ask("class") == "You said: class"

@pytest.mark.vcr
@pytest.mark.default_cassette("chosen.yaml")
def test_chosen():
    assert ask("chosen") == "You said: chosen"

@vcr.use_cassette("cassettes/named.yaml")
def test_named():
    assert ask("named") == "You said: named"

@vcr.use_cassette(cassette_library_dir="cassettes")
def test_unnamed():
    assert ask("unnamed") == "You said: unnamed"
"""


def test_a_vcrpy_suite_is_migrated_offline(project, provider):
    project.write("test_suite.py", WITH_VCR)
    project.pytest("-p", "recording", "--record-mode=once")
    assert (project.folder / "cassettes/test_suite/test_ids[a b-c].yaml").exists()
    project.write("cassettes/stray.yaml", "interactions: []")
    provider.stop()

    output = project.pytest("--tracer-migrate", "cassettes")
    assert len(project.files()) == 4 and "No test was found for cassettes/stray.yaml" in output
    assert "6 passed" in project.pytest("-o", "tracer_marker=vcr")
    moved = WITH_VCR.replace('mark.default_cassette("chosen.yaml")', 'mark.tracer("chosen.json")')
    moved = moved.replace(
        'vcr.use_cassette("cassettes/named.yaml")', 'pytest.mark.tracer("named.json")'
    )
    lines = [line for line in moved.splitlines() if "@" not in line or "vcr" not in line]
    project.write("test_suite.py", "\n".join([*lines, "pytestmark = pytest.mark.tracer"]))
    assert "6 passed" in project.pytest()


def test_a_second_migration_leaves_a_recording_be(project, provider):
    project.write("test_suite.py", WITH_VCR)
    project.pytest("-p", "recording", "--record-mode=once")
    project.pytest("-p", "recording", "--tracer-migrate", "cassettes")
    written = project.files()
    project.write("test_suite.py", WITH_VCR.replace('ask("unnamed") ==', 'ask("other") !='))
    project.pytest("-p", "recording", "--tracer-migrate", "cassettes", code=1)
    assert project.files() == written


STALE = """
import pytest, vcr
from agent import ask

@pytest.mark.vcr
def test_a():
    assert ask("{0}") == "You said: Hi"

def test_b():
    with vcr.use_cassette("cassettes/named.yaml"):
        assert ask("{0}") == "You said: Hi"

@pytest.mark.vcr
def test_nobody_listens():
    with pytest.raises(OSError, match="refused"):
        ask("Hi", "http://127.0.0.1:1/v1")
"""


def test_a_stale_cassette_stays_green_and_is_told(project, provider):
    project.write("test_suite.py", STALE.format("Hi"))
    project.pytest("-p", "recording", "--record-mode=once")
    project.write("test_skipped.py", "import pytest\npytest.importorskip('absent')")
    project.write("cassettes/test_skipped/test_x.yaml", "interactions: []")
    provider.stop()
    project.write("test_suite.py", STALE.format("Hello"))
    output = project.pytest("-p", "recording", "--tracer-migrate", "cassettes")
    assert "2 tests had a stale cassette: user message" in output and "No test" not in output
    assert (project.folder / "recordings/named.json").exists()
    settled = "-p", "recording", "-o", "tracer_marker=vcr"
    assert "3 steps accepted" in project.pytest(*settled)
    project.write("test_suite.py", STALE.format("Hey"))
    assert "2 failed, 1 passed" in project.pytest(*settled, code=1)


def test_a_test_never_gets_the_cassette_of_another_module(project, provider):
    one = "import pytest, agent\n@pytest.mark.vcr\ndef test_a(): assert agent.ask('Hi')"
    project.write("test_one.py", one)
    project.pytest("-p", "recording", "--record-mode=once")
    project.write("test_two.py", one)
    output = project.pytest("-p", "recording", "--tracer-migrate", "cassettes", code=1)
    assert "FAILED test_two.py" in output and len(project.files()) == len(provider.requests) == 1


HI = "import pytest, agent\n@pytest.mark.tracer\ndef test_hi(): assert '{0}' in agent.ask('{0}')"


def test_two_packages_with_the_same_test_each_keep_their_own_recording(project, provider):
    for package in ("one", "two"):
        project.write(f"{package}/test_chat.py", HI.format(package))
        project.pytest("--tracer-mode=update", package)
    assert "one" in (project.folder / "recordings/test_chat/test_hi.json").read_text()
    provider.stop()
    for chosen in (["one"], ["two"], ["--import-mode=importlib", "--tracer-prune"]):
        assert "deleted" not in project.pytest(*chosen)


def test_a_failed_subtest_writes_nothing(project):
    test = "def test_it(tracer_recording, subtests):\n    with subtests.test(): assert not ask('a')"
    project.write("test_sub.py", f"from agent import ask\n{test}")
    project.pytest("--tracer-mode=update", code=1)
    assert not project.files()
