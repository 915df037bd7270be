"""This module makes what Tracer adds to pytest's reports."""

from collections.abc import Collection

import pytest

from . import paths
from .server import View

SECTION = "tracer"
_MOST_NOTES = 5
_UNSEEN = "no recording, and no call came through Tracer"


def own_notes(verdict: View) -> list[str]:
    """Return the notes of a verdict that the server's summary will not tell."""
    return [note for note in verdict.notes if note not in verdict.summarised]


def add_notes(item: pytest.Item, verdict: View, passed: bool) -> None:
    """Add a verdict's notes to the test's report, which takes them from a worker to the summary."""
    *notes, last = own_notes(verdict) or [""]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"… and {len(notes) - _MOST_NOTES} more"]
    silent = passed and not (verdict.served or verdict.live or verdict.get("tools_live"))
    if silent and paths.uses_tracer(item) and not paths.exists(paths.recording_of(item)):
        last = _UNSEEN
    item.add_report_section("teardown", SECTION, "\n".join(filter(None, [*notes, last])))


def fold_failures(reports: list[pytest.TestReport], explained: Collection[str]) -> None:
    """Drop the tracebacks that would bury a cause which the summary tells once for them all."""
    for report in reports:
        if report.nodeid in explained:
            report.longrepr = "missed, as the tracer section says"
            vars(report)["_pdbshown"] = True  # pytest's mark for a failure that was shown already.


def note_lines(reports: list[pytest.TestReport], but: Collection[str]) -> list[str]:
    notes = [
        (report.nodeid, line)
        for report in reports
        for title, text in getattr(report, "sections", ())
        if title == f"Captured {SECTION} teardown" and report.nodeid not in but
        for line in text.splitlines()
    ]
    lines = [f"{test}: {note}" for test, note in notes if note != _UNSEEN]
    if unseen := [test for test, note in notes if note == _UNSEEN]:
        others = f" and {len(unseen) - 1} more" if unseen[1:] else ""
        lines.append(f"{unseen[0]}{others}: {_UNSEEN}.")
    return lines
