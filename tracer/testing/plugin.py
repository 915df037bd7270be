"""pytest's hooks. This module loads in every project, so it imports nothing heavy."""

from __future__ import annotations

import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from tracer.errors import TracerError
from tracer.testing import paths, summary

if TYPE_CHECKING:
    from tracer.testing.recording import Recording
    from tracer.testing.stage import Stage
    from tracer.testing.trial import Trial

_STAGE = pytest.StashKey["Stage"]()
_TRIAL = pytest.StashKey["Trial"]()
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


def _begin(item: pytest.Item) -> Trial:
    if _TRIAL not in item.stash:
        options: dict[str, object] = {}
        for marker in reversed(list(item.iter_markers("tracer"))):
            options |= marker.kwargs
        options.pop("path", None)
        try:
            stage, mode = _stage(item.config), item.config.option.tracer_mode
            item.stash[_TRIAL] = stage.begin(paths.recording_of(item), mode, options)
        except TracerError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
    return item.stash[_TRIAL]


@pytest.fixture
def tracer_recording(request: pytest.FixtureRequest) -> Recording:
    """This test's LLM traffic: replayed from its recording, and here for assertions."""
    from tracer.testing.recording import Recording

    trial = _begin(request.node)
    return Recording(trial.path, _stage(request.config).url, trial.traffic)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    # Before any fixture, of whatever scope, so that the clients they build come to us.
    if _uses_tracer(item):
        _begin(item)
    return (yield)


def _judged(item: pytest.Item, final: bool) -> Generator[None]:
    """Run a phase of a test, and fail it for what the replay holds against it."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        if trial := item.stash.get(_TRIAL, None):
            trial.passed = False
            if complaint := trial.misses():
                error.add_note(f"\nTracer: {complaint}")
        raise
    trial = item.stash.get(_TRIAL, None)
    if trial and (complaint := trial.misses() or trial.unused(final)):
        trial.passed = False
        pytest.fail(complaint, pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    if trial := item.stash.get(_TRIAL, None):
        trial.passed = True
    yield from _judged(item, final=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    trial = item.stash.get(_TRIAL, None)
    if trial is None:
        return (yield)
    trial.traffic.tearing_down = True
    try:
        yield from _judged(item, final=True)
    finally:
        del item.stash[_TRIAL]
        notes = _stage(item.config).end(trial)
        item.add_report_section("teardown", summary.SECTION, "\n".join(notes))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if not report.passed and (trial := item.stash.get(_TRIAL, None)):
        trial.passed = False
    return report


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
