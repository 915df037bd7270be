"""These hooks load in every project, and put a session round only the tests that need one."""

import atexit
import json
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from . import paths, summary
from .cassettes import Cassettes, still_vcrpy
from .channels import note_channels
from .fixture import SoFar
from .import_watch import Watch
from .orphans import RUNNER, Orphans
from .server import Run, Server, ServerError
from .stage import OFFLINE_MODES, Stage

_RUN = "TRACER_PYTEST_RUN"
_PASSED = pytest.StashKey[bool]()
_HAS_FAILED = pytest.StashKey[bool]()
_SAID = pytest.StashKey[str]()
_USUAL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
# These open a session too, but are the plugin's to give.
_NOT_OPTIONS = {
    *("mode", "recording", "env", "secrets", "test", "test_file", "runner"),
    *("channel", "wording", "orphans", "offline", "fixture", "lenders", "quiet", "cassettes"),
}


@contextmanager
def failing() -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def note_on(
    error: BaseException, failure: Callable[[], str | None], item: pytest.Item | None, phase: str
) -> None:
    """Add to an error what its session has to say."""
    try:
        said = failure()
    except ServerError as stopped:
        said = str(stopped)
    if said and hasattr(error, "add_note"):
        error.add_note(f"\nTracer: {said}")
    elif said and item:  # Python 3.10
        item.add_report_section(phase, "by Tracer in", said)


def _has_no_sockets(item: pytest.Item) -> bool:
    """Say whether pytest-socket forbids what Tracer would otherwise pass on for this test."""
    option, names = item.config.option, {*getattr(item, "fixturenames", ()), *item.keywords}
    if names & {"enable_socket", "socket_enabled"} or getattr(option, "force_enable_socket", False):
        return False
    allows = "allow_hosts" in names or getattr(option, "allow_hosts", None)
    is_off = getattr(option, "disable_socket", False) and not allows
    return bool(is_off or names & {"disable_socket", "socket_disabled"})


class Hooks:
    stage: Stage
    orphans: Orphans

    def __init__(self) -> None:
        # Taken out, so that a pytest which a test starts gets a server of its own.
        given = os.environ.pop(_RUN, None)
        self._run = Run(*json.loads(given)) if given else Run.new()
        self._users: Counter[Path] = Counter()
        self._current: pytest.Item | None = None
        self.running: pytest.Item | None = None
        """This test is running, or ran last, whether it has a session or not."""
        self.mode, self._blocks = "replay", False
        self.cassettes: Cassettes | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        # A conftest.py may build a client as it is imported, which is before pytest_configure.
        self._prepare(early_config, early_config.known_args_namespace)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line(
            "markers", "tracer(path=None, **options): replay this test's LLM traffic."
        )
        if not hasattr(self, "stage"):  # A conftest.py named the plugin.
            self._prepare(config, config.option)

    def _prepare(self, config: pytest.Config, options: Any) -> None:
        self.mode = options.tracer_mode
        places = [config.rootpath, paths.folder_of(config), options.tracer_migrate]
        served = os.path.commonpath([os.path.realpath(place) for place in places if place])
        server = Server(self._run, config.getini("tracer_command"), config.rootpath, served)
        self.orphans = Orphans(config, server)
        self._blocks = options.tracer_block_network or config.getini("tracer_block_network")
        replays = self.mode in OFFLINE_MODES
        offline = options.tracer_offline or config.getini("tracer_offline")
        self.stage = Stage(server, offline or (self._blocks and replays), replays)
        self.stage.limits = {
            "run_max_cost": options.tracer_max_cost,
            "run_max_steps": options.tracer_max_steps,
        }
        # Exporters flush as Python exits, and what is registered first runs last.
        atexit.register(server.close)
        config.add_cleanup(self.stage.release)
        config.add_cleanup(Watch(note_channels, ["grpc"]).stop)
        if getattr(options, "help", False) or getattr(options, "version", False):
            return
        try:
            if config.getini("tracer_early"):
                self.stage.hold(placeholders=self.mode != "record")
            self.stage.begin_unmarked(block_network=self._blocks)
        except ServerError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        """Prepare this process's environment for xdist's workers, which inherit it."""
        self.stage.release()
        os.environ[_RUN] = json.dumps(self._run)
        config.add_cleanup(lambda: os.environ.__delitem__(_RUN))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        source = paths.source_of(collector.path) if isinstance(collector, pytest.Module) else ""
        if not paths.mentions_tracer(source, collector.config):
            return (yield)
        if not (collector.config.option.collectonly or collector.config.option.markexpr):
            self.stage.server.start()  # It loads while the tests are imported.
        with pytest.MonkeyPatch.context() as patch:
            # An SDK that is built at import needs a key. A file that names one may be testing
            # whether it is set.
            for name in _USUAL_KEYS if self.mode in OFFLINE_MODES else ():
                if not (os.environ.get(name) or name in source):
                    patch.setenv(name, "tracer-replay")
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if folder := config.option.tracer_migrate:
            self.cassettes = Cassettes(Path(folder).absolute(), config)
        ours = list(filter(paths.uses_tracer, items))
        paths.refuse_collisions(ours)
        self._users = Counter(map(paths.recording_of, ours))
        self.orphans.tests = ours

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.orphans.note_collected(report)

    def options_of(self, item: pytest.Item) -> dict[str, Any]:
        options: dict[str, Any] = {
            "block_network": self._blocks or _has_no_sockets(item),
            "keep_behaviour": item.config.option.tracer_keep_behaviour,
        }
        for marker in reversed(list(item.iter_markers("tracer"))):
            options |= marker.kwargs
        options.pop("path", None)
        if wrong := sorted(options.keys() & _NOT_OPTIONS):
            raise ServerError(f"@pytest.mark.tracer: {wrong[0]} is not a known key")
        return options

    def _begin(self, item: pytest.Item) -> None:
        options = self.options_of(item)
        path, is_named = paths.recording_of(item), paths.named(item)
        asked: dict[str, Any] = {
            "recording": str(path),
            "mode": self.mode,
            "test": item.nodeid,
            "runner": RUNNER,
            "test_file": str(item.path),
            # A file that a marker names may also be that of a test which is not in this run.
            "shared": (self._users[path] > 1 or None) if is_named else False,
            "orphans": [] if is_named or paths.exists(path) else self.orphans.likely_for(path),
        }
        found = self.cassettes.of(item) if self.cassettes else []
        if found or (self.cassettes and paths.is_from_vcrpy(item)):
            # Each test that opens a named cassette gets its own part of the one file.
            asked |= {"mode": "accept", "cassettes": found, "orphans": []}
        if options.get("script") is not None and not is_named:
            asked = {"test": item.nodeid}
        self.stage.begin(asked | options)
        if paths.is_from_vcrpy(item):
            still_vcrpy(self.stage.patch)
        self._current = item

    @pytest.fixture
    def tracer_recording(self, request: pytest.FixtureRequest) -> SoFar:
        """Replay this test's LLM traffic from its recording, and offer it for assertions."""
        if not (self._current and paths.uses_tracer(request.node)):
            with failing():
                self._begin(request.node)
        session = self.stage.session
        assert session
        path = Path(session.recording or paths.recording_of(request.node))
        return SoFar(self.stage, session, path)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        # Before any fixture, of whatever scope, so that the clients they build come to us.
        item.stash[_PASSED] = item.stash[_HAS_FAILED] = False
        self.running = item
        self.stage.hush_loopback(paths.uses_tracer(item))
        if paths.uses_tracer(item):
            with failing():
                self._begin(item)
        elif self.stage.offline:
            with failing():
                self.stage.begin_unmarked(block_network=self._blocks)
            self._current = item
        else:
            with suppress(ServerError):  # This test may have no use for the server.
                self.stage.begin_unmarked()
        yield from self._explained("setup")

    def _explained(self, phase: str) -> Generator[None]:
        """Run a phase of a test. If it fails, add what the session has to say."""
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:
            if self._current:
                note_on(
                    error, lambda: self.stage.judge("check", False).failure, self._current, phase
                )
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        self.stage.stand_first()
        try:
            yield from self._explained("call")
        finally:
            item.addfinalizer(lambda: self.stage.stand_first(afresh=True))
        if self._current:
            passed = not item.stash[_HAS_FAILED]
            with failing():
                if failure := self.stage.judge("check", passed).failure:
                    item.stash[_SAID] = failure
                    raise ServerError(failure)
            item.stash[_PASSED] = passed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        # The failures of unittest and of subtests are not raised in the call, and show only here.
        if not report.passed:
            item.stash[_PASSED] = False
        if report.failed:
            item.stash[_HAS_FAILED] = True
        said, item.stash[_SAID] = item.stash.get(_SAID, ""), ""
        # unittest's own failure takes the place of the one that the call raised.
        if said and report.failed and said.partition("\n")[0] not in report.longreprtext:
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("Tracer", said)
            else:
                report.longrepr = f"{report.longreprtext}\n\nTracer: {said}"
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        if not self._current:
            return (yield)
        passed = False
        try:
            yield from self._explained("teardown")
            passed = item.stash[_PASSED]
        finally:
            self._current = None
            with failing() if passed else suppress(ServerError):
                verdict = self.stage.finish(passed)
                verdict["notes"], self.stage.notes = [*self.stage.notes, *verdict.notes], []
                summary.add_notes(item, verdict, passed)
                if verdict.failure:
                    raise ServerError(verdict.failure)
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Leave a way open for what clients send as Python exits."""
        self.stage.hush_loopback(True)
        if not self.stage.offline:
            with suppress(ServerError):
                self.stage.begin_unmarked()
