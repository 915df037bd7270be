"""A fixture that outlives a test has sessions of its own, one to set up and one to tear down."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from . import paths, summary
from .hooks import Hooks, failing, note_on
from .orphans import RUNNER
from .stage import OFFLINE_MODES

# The test that happens to come first lends the fixture these of its options.
_LENT = {
    *("ignore_host", "include_host", "upstream", "block_network", "keep_behaviour"),
    *("volatile", "volatile_tools", "ignore_params", "timezone", "portable", "live_tools"),
}


def _label(request: Any) -> str:
    plain = isinstance(request.param, str | int | float | None)
    return str(request.param if plain else f"{request.fixturename}{request.param_index}")


class SharedFixtures:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._used: defaultdict[object, set[str]] = defaultdict(set)
        """Under each node of the collection, marked tests use the fixtures of these names."""
        self._labels: dict[str, list[str]] = {}
        """Each fixture was last set up with these parameters, its own or those of what it uses."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in filter(paths.uses_tracer, items):
            for node in item.listchain():
                self._used[node].update(getattr(item, "fixturenames", ()))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        hooks, name = self._hooks, fixturedef.argname
        hooks.stage.stand_first()
        labels = [label for used in fixturedef.argnames for label in self._labels.get(used, ())]
        labels += [_label(request)] if hasattr(request, "param") else []
        self._labels[name] = [*dict.fromkeys(labels)]
        item, node = hooks.running, request.node
        is_shared = fixturedef.scope != "function" and not isinstance(node, pytest.Item)
        if not (item and is_shared and (paths.uses_tracer(item) or name in self._used[node])):
            return (yield)
        file, recording = paths.of_fixture(fixturedef, node, self._labels[name])
        asked = {key: value for key, value in hooks.options_of(item).items() if key in _LENT}
        asked |= {"runner": RUNNER, "test_file": file and str(file), "shared": False}
        asked |= {
            "fixture": True,
            "test": f"{node.nodeid or recording.parent.name}::fixture {name}",
        }
        is_wide = fixturedef.scope in ("session", "package")
        near = paths.folder_of(item.config) if is_wide else recording.parent
        finalizers: list[Callable[[], object]] = fixturedef._finalizers
        before = len(finalizers)

        def tear_down(own: list[Callable[[], object]]) -> None:
            # What a fixture cleans up depends on which tests ran.
            path, lenient = recording.with_suffix(".teardown.json"), {"allow_unused": True}
            with ExitStack() as stack:
                if own:
                    stack.enter_context(self._session(asked | lenient, path, near))
                for finalizer in own:
                    stack.callback(finalizer)

        try:
            with self._session(asked, recording, near):
                return (yield)
        finally:
            own = finalizers[before:]
            finalizers[before:] = [lambda: tear_down(own)]
            request.addfinalizer = own.append  # A factory adds more while the tests run.

    @contextmanager
    def _session(self, asked: dict[str, Any], recording: Path, near: Path) -> Iterator[None]:
        hooks, stage = self._hooks, self._hooks.stage
        item, mode = hooks.running, hooks.mode
        lenders = [*([paths.recording_of(item)] if item else []), near]
        with ExitStack() as stack:
            # Workers often take turns at a fixture, so that only one of them makes its calls.
            is_one_of_many = bool(item and hasattr(item.config, "workerinput"))
            if mode not in OFFLINE_MODES:
                # All the tests of a run must be recorded on the same answers.
                is_one_of_many = stack.enter_context(
                    stage.server.turn_at(str(recording), stage.channel)
                )
                mode = "update" if is_one_of_many else mode
            more = {"recording": recording, "lenders": lenders, "allow_unused": is_one_of_many}
            with failing():
                stack.enter_context(stage.aside(more | asked | {"mode": mode}))
            try:
                yield
            except pytest.skip.Exception:
                self._finish(asked["test"])  # A replay must come to the same decision.
                raise
            except (Exception, pytest.fail.Exception) as error:
                note_on(error, lambda: stage.finish(False).failure, item, "setup")
                raise
            self._finish(asked["test"])

    def _finish(self, name: str) -> None:
        stage = self._hooks.stage
        with failing():
            verdict = stage.finish(True)
        stage.notes += summary.own_notes(verdict)
        if verdict.failure:
            pytest.fail(f"{name}: {verdict.failure}", pytrace=False)
