"""Tracer's part of pytest's closing summary."""

import pytest

from tracer.testing import paths

SECTION = "tracer"
UNSEEN = "no recording, and no call came through Tracer"
_IF_UNSEEN = (
    "A client that is built before the test, as at import, calls its provider directly.\n"
    "If yours is, set tracer_early = true in pytest's settings."
)


def unused_lines(config: pytest.Config, items: list[pytest.Item]) -> list[str]:
    unused = [paths.shown(path) for path in paths.unused_recordings(config, items)]
    return ["No test uses these:", *unused] if unused else ["Every recording is used by a test."]


def note_lines(reports: list[pytest.TestReport]) -> list[str]:
    notes = [
        (report.nodeid, line)
        for report in reports
        for title, text in getattr(report, "sections", ())
        if title == f"Captured {SECTION} teardown"
        for line in text.splitlines()
    ]
    lines = [f"{test}: {note}" for test, note in notes if note != UNSEEN]
    if unseen := [test for test, note in notes if note == UNSEEN]:
        others = f" and {len(unseen) - 1} more" if unseen[1:] else ""
        lines += [f"{unseen[0]}{others}: {UNSEEN}.", _IF_UNSEEN]
    return lines
