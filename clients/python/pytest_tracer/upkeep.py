"""This module looks after the folder of recordings, and writes Tracer's part of the summary."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import paths, summary
from .hooks import Hooks
from .server import ServerError

_ALL_USED = "Every recording is used by a test."


class Upkeep:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._lines: list[str] = []
        self._explained: set[str] = set()
        self._failed = False
        self._deselected = self._incomplete = False
        self._survey: dict[str, Any] = {"partial": "no test was collected"}

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        option = config.option
        if option.tracer_migrate and not Path(option.tracer_migrate).is_dir():
            raise pytest.UsageError(f"--tracer-migrate: {option.tracer_migrate} is not a folder.")
        if option.tracer_unused:
            option.collectonly, option.verbose = True, -2

    def pytest_deselected(self) -> None:
        self._deselected = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._incomplete |= not report.passed

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option, found = session.config.option, self._hooks.orphans
        if cassettes := self._hooks.cassettes:
            is_whole = not (self._deselected or self._incomplete or found.missed)
            picked = self._deselected or any("::" in each for each in session.config.args)
            left = [] if picked else cassettes.left_over(session.items, is_whole)
            self._lines = [f"No test was found for {paths.shown(path)}" for path in left]
        elif option.tracer_unused:
            try:
                unused = [*map(paths.shown, found.ask(found.survey()))]
            except ServerError as error:
                raise pytest.UsageError(str(error)) from None
            self._lines = ["No test uses these:", *unused] if unused else [_ALL_USED]
        elif option.tracer_prune:
            partial = None
            if self._deselected or option.collectonly or getattr(option, "setuponly", False):
                partial = "some tests were not run"
            elif found.missed:
                partial = f"not all of {paths.shown(found.missed)} was run"
            self._survey = {"partial": partial, "asked": found.survey()}
            getattr(session.config, "workeroutput", {})["tracer"] = self._survey

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Take the survey from a worker, since under xdist only the workers collect tests."""
        self._survey = getattr(node, "workeroutput", {}).get("tracer", self._survey)

    def _sum_up(self, config: pytest.Config) -> None:
        told = self._hooks.stage.server.call("summary", {})
        self._lines += told.text.splitlines()
        terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
        if terminal and config.option.tbstyle == "auto":
            self._explained = set(told.explained)
            summary.fold_failures(terminal.stats.get("failed", []), self._explained)

    def _prune(self) -> None:
        try:
            deleted = self._hooks.orphans.ask(self._survey["asked"], delete=True)
        except ServerError as error:
            self._lines.append(str(error))
            self._failed = True
        else:
            self._lines += [f"deleted {paths.shown(path)}" for path in deleted] or [_ALL_USED]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_main = not hasattr(session.config, "workerinput")
        if is_main and self._hooks.stage.server.is_listening:
            with suppress(ServerError):  # Each test has said so.
                self._sum_up(session.config)
        if is_main and session.config.option.tracer_prune:
            if why := "the run did not pass" if session.exitstatus else self._survey["partial"]:
                self._lines.append(f"Nothing was pruned, because {why}.")
                self._failed = True
            else:
                self._prune()
        if self._failed and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [report for group in terminalreporter.stats.values() for report in group]
        if lines := summary.note_lines(reports, self._explained) + self._lines:
            terminalreporter.section(summary.SECTION)
            for line in lines:
                terminalreporter.line(line)
