"""pytest's hooks. This module loads in every project, so it imports nothing heavy."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from tracer.errors import TracerError
from tracer.testing import paths, summary

if TYPE_CHECKING:
    from tracer.sessions.session import Session
    from tracer.testing.recording import SoFar
    from tracer.testing.stage import Stage

_STAGE = pytest.StashKey["Stage"]()
_SESSION = pytest.StashKey["Session"]()
_PASSED = pytest.StashKey[bool]()
_USERS = pytest.StashKey[Counter[Path]]()
_USED = pytest.StashKey[list[pytest.Item]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracer", "recorded LLM traffic")
    group.addoption(
        "--tracer-mode",
        choices=("replay", "update", "record"),
        default="replay",
        help="replay: never go live (the default). update: go live on a miss. record: all live.",
    )
    group.addoption(
        "--tracer-unused",
        action="store_true",
        help="Run nothing, and list the recordings that no test uses.",
    )
    parser.addini("tracer_recordings", "The folder of the recordings.", default="recordings")
    parser.addini(
        "tracer_early",
        "Start Tracer before any test is imported, for clients that are built that early.",
        type="bool",
        default=False,
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may build a client as it is imported, which is before pytest_configure.
    if early_config.getini("tracer_early"):
        try:
            _stage(early_config).hold_environment(early_config.known_args_namespace.tracer_mode)
        except TracerError as error:
            raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    if config.option.tracer_unused:
        config.option.collectonly = True
        config.option.verbose = -2


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "tracer(path=None, **options): replay this test's LLM traffic."
    )


def _stage(config: pytest.Config) -> Stage:
    if _STAGE not in config.stash:
        # What mitmproxy's dependencies warn of as they load must not fail a strict suite.
        with warnings.catch_warnings(action="ignore"):
            from tracer.testing.stage import Stage

        config.stash[_STAGE] = stage = Stage(config.rootpath)
        config.add_cleanup(stage.close)
    return config.stash[_STAGE]


def _uses_tracer(item: pytest.Item) -> bool:
    marked = item.get_closest_marker("tracer") is not None
    return marked or "tracer_recording" in getattr(item, "fixturenames", ())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    config.stash[_USED] = list(filter(_uses_tracer, items))
    paths.refuse_collisions(config.stash[_USED])
    config.stash[_USERS] = Counter(map(paths.recording_of, config.stash[_USED]))


def _begin(item: pytest.Item) -> Session:
    if _SESSION not in item.stash:
        options: dict[str, object] = {}
        for marker in reversed(list(item.iter_markers("tracer"))):
            options |= marker.kwargs
        options.pop("path", None)
        path = paths.recording_of(item)
        shared = item.config.stash[_USERS][path] > 1 or (None if paths.named(item) else False)
        try:
            stage, mode = _stage(item.config), item.config.option.tracer_mode
            item.stash[_SESSION] = stage.begin(path, mode, options, test=item.nodeid, shared=shared)
        except TracerError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
    return item.stash[_SESSION]


@pytest.fixture
def tracer_recording(request: pytest.FixtureRequest) -> SoFar:
    """This test's LLM traffic: replayed from its recording, and here for assertions."""
    from tracer.testing.recording import SoFar

    session = _begin(request.node)
    return SoFar(paths.recording_of(request.node), _stage(request.config).url, session)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    # Before any fixture, of whatever scope, so that the clients they build come to us.
    if _uses_tracer(item):
        _begin(item)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        if _SESSION in item.stash and (failure := item.stash[_SESSION].check(False).failure):
            error.add_note(f"\nTracer: {failure}")
        raise
    if _SESSION in item.stash and (failure := item.stash[_SESSION].check(True).failure):
        pytest.fail(failure, pytrace=False)
    item.stash[_PASSED] = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    if _SESSION not in item.stash:
        return (yield)
    passed, session = False, item.stash[_SESSION]
    try:
        yield
        passed = item.stash.get(_PASSED, False)
    finally:
        del item.stash[_SESSION]
        verdict = _stage(item.config).end(passed)
        notes = verdict.as_json()["notes"]
        if passed and not (session.traffic or paths.recording_of(item).exists()):
            notes.append(summary.UNSEEN)
        item.add_report_section("teardown", summary.SECTION, "\n".join(notes))
    if passed and verdict.failure:
        pytest.fail(verdict.failure, pytrace=False)


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if config.option.tracer_unused:
        lines = summary.unused_lines(config, config.stash.get(_USED, []))
    else:
        groups = terminalreporter.stats.values()
        lines = summary.note_lines([report for group in groups for report in group])
    if lines:
        terminalreporter.section(summary.SECTION)
        terminalreporter.write_line("\n".join(lines))
