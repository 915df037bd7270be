"""This module finds whether a session's file is out of date and what has changed, and writes it.

A failure never replaces an answer, of a model or of a tool, unless `expect_errors` is set. An
existing file stays if no upstream answered. A cassette or a HAR file is never written.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tracer.analysis.figures import count
from tracer.errors import FormatError
from tracer.formats.files import is_foreign
from tracer.matching.entries import Entry
from tracer.matching.library import Library, Source
from tracer.matching.routes import hosts_of
from tracer.matching.text_diff import first_few, shorten
from tracer.model.body import Body
from tracer.model.hosts import is_loopback
from tracer.options import Options
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import BARE, PLACEHOLDER
from tracer.redaction.redactor import Redactor
from tracer.replay.faults import FaultPlan
from tracer.replay.live import was_answered
from tracer.replay.player import Player
from tracer.sessions import leftovers
from tracer.sessions.failures import failures, in_place_of_answers
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.traffic import Traffic
from tracer.sessions.verdict import Verdict
from tracer.settings import Settings
from tracer.upstreams import NOWHERE


@dataclass
class Rewrite:
    """A rewrite brings a session's file up to date. With `anew`, nothing was replayed from it."""

    file: RecordingFile
    traffic: Traffic
    settings: Settings
    options: Options
    anew: bool

    def _is_due(self, verdict: Verdict, moved: bool = False) -> bool:
        # What is borrowed is copied, since its owner may drop it.
        return bool(
            verdict.tally.live
            or verdict.tally.reworded
            or self.traffic.live
            or moved
            or self.file.is_conflicted
            or (verdict.unused and not (self.options.allow_unused or self.file.in_part))
            or (self.anew and (self.traffic or self.file.path.exists()))
            or (self.file.borrowed and self.traffic)
        )

    def check(self, verdict: Verdict, player: Player | None) -> None:
        """Add to `verdict` the problems that are already known before a test's teardown."""
        if self._is_due(verdict):
            steps = self.traffic.to_save(player.superseded() if player else ())
            old = [s for s in self._old if not s.exchange.in_teardown]
            spoilt = self._spoilt(verdict, player, old, steps)
            verdict.problem = verdict.problem or self._obstacle() or spoilt
            if self.options.keep_behaviour:
                self._review(verdict, old, steps)

    def finish(
        self, verdict: Verdict, player: Player | None, late: Redactor | None, moved: list[Entry]
    ) -> None:
        """Write the file if it is out of date and all went well, and tell `verdict`.

        `late` knows secrets that it did not know when the first steps came. `moved` are the
        entries that a fixture's file now holds.
        """
        from tracer.sessions.old_values import with_old_values

        if not self._is_due(verdict, bool(moved)):
            verdict.staying = _named(verdict.unused) if self.file.in_part else []
            return
        file, steps = self.file, self.traffic.to_save(player.superseded() if player else ())
        live, spare = self.traffic.live, self.options.allow_unused
        kept = self._staying(player, steps) if player and not file.borrowed else {}
        kept = {entry: at for entry, at in kept.items() if entry not in moved}
        apart = {each.step for entry in (*kept, *moved) for each in (entry, *entry.inner)}
        old = [step for step in self._old if step not in apart]
        spoilt = self._spoilt(verdict, player, old, steps)
        verdict.problem = self._obstacle() or self._fault_past(steps) or spoilt or verdict.problem
        if not spoilt:
            self._review(verdict, old, steps)
        unreached = live and not (_any_reached(live) or self.options.expect_errors)
        if not (verdict.passed and verdict.ok):
            verdict.unsaved = "failed"
        elif not (steps or kept or moved):
            verdict.unsaved = "silent"
        elif unreached and file.path.is_file():
            verdict.unsaved = "unreached"
        else:
            errors = [] if self.options.expect_errors else failures(steps, overcome_too=True)
            try:
                verdict.moved_from = None if live else file.take_over(steps, spare)
                if old:
                    steps = with_old_values(steps, old, self.traffic.tolerated(), self.settings)
                steps = leftovers.merged(steps, kept)
                steps = [*map(late.redact, steps)] if late else steps
                verdict.saved = bool(verdict.moved_from) or file.save(steps, spare)
            except (OSError, FormatError) as error:
                cause = getattr(error, "strerror", None) or error
                verdict.problem = f"{file.name} could not be written: {cause}"
                return
            verdict.migrated = verdict.saved and file.has_cassettes
            verdict.file, verdict.staying = file.name, _named(kept)
            new_hosts = _outside_hosts(steps) - _outside_hosts(self._old) if verdict.saved else ()
            verdict.new_hosts = sorted(new_hosts)
            verdict.outside_changed = bool(moved) or any(step.is_outside for step in live)
            verdict.errors = [*map(str, errors)] if verdict.saved else []
            verdict.tally.masked = _with_secrets_of_their_own(steps)

    @property
    def _old(self) -> list[Step]:
        return [] if self.file.borrowed else self.file.sources[0].steps

    def _staying(self, player: Player, steps: list[Step]) -> dict[Entry, int]:
        if not self.file.in_part:
            return leftovers.spared(player.library, steps, self.traffic.live)
        # What one side of a conflict was served replaces what the other has in its place.
        live = {
            step.exchange.uid for step in (steps if self.file.is_conflicted else self.traffic.live)
        }
        return leftovers.staying(player.library, Library([Source("", steps)], self.settings), live)

    def _spoilt(
        self, verdict: Verdict, player: Player | None, old: list[Step], new: list[Step]
    ) -> str | None:
        """Return a message if writing would put a failure where the file has an answer."""
        if self.options.expect_errors or not (old and self.traffic.live):
            return None
        served = {e.step for e in player.library.entries if e.requested} if player else ()
        if not (found := in_place_of_answers(old, [s for s in old if s not in served], new)):
            return None
        head = f"{self.file.name} stays as it was, since an error would replace an answer:"
        advice = f"Try again later. If the error is meant: {verdict.wording.expect_errors}"
        return "\n".join(
            [head, *(f"  {line}" for line in first_few([*map(str, found)], 5)), advice]
        )

    def _review(self, verdict: Verdict, old: list[Step], new: list[Step]) -> None:
        from tracer.analysis.sources import compare_sources, shifts_between

        if not (old and new) or verdict.tally.misses or self.file.is_conflicted:
            return
        verdict.behaviour = shifts_between(old, new, self.settings, self.options.allow_unused)
        if not verdict.behaviour:
            found = compare_sources([Source("", old)], [Source("", new)], self.settings)
            verdict.beyond_wording = found.beyond_wording
        if verdict.behaviour and self.options.keep_behaviour:
            headline = f"The behaviour has changed, so {self.file.name} stays as it was."
            verdict.problem = verdict.problem or "\n".join([headline, *verdict.shifts()])

    def _obstacle(self) -> str | None:
        if not is_foreign(self.file.path):
            return None
        return (
            f"{self.file.name} is out of date, but Tracer writes only its own JSON recordings, "
            "and leaves this file alone. Name a .json file instead."
        )

    def _fault_past(self, steps: list[Step]) -> str | None:
        """Return a message if a fault is on a step the file lacks, which a replay would refuse."""
        last = max(FaultPlan(self.options.fault).by_step, default=0)
        if last and steps and last > (made := sum(step.is_numbered for step in steps)):
            return f"There is no step {last} for the fault: the test has {count(made, 'step')}."
        return None


def _named(entries: Iterable[Entry]) -> list[str]:
    """Name each expected entry with its user's last words, by which people know their tests."""
    names = []
    for entry in filter(lambda entry: entry.is_expected, entries):
        said = entry.user_texts
        names.append(f"{entry}: {shorten(' '.join(said[-1].split()), 60)}" if said else str(entry))
    return names


def _outside_hosts(steps: list[Step]) -> set[str]:
    """Return the hosts that are no model's. A local one's port may be new in each run."""
    hosts = hosts_of(step for step in steps if step.is_outside)
    return {re.sub(r":\d+$", "", host) if is_loopback(host) else host for host in hosts - {NOWHERE}}


def _any_reached(live: list[Step]) -> bool:
    """Say whether any live call was answered. A tool's answer cannot stand in for a model's."""
    asked = [step for step in live if not (step.is_tool or step.is_outside)] or live
    return any(was_answered(step) or (step.exchange.http_status or 500) < 400 for step in asked)


def _placeholders(body: bytes | Body) -> set[str]:
    text = bytes(body).decode("latin-1") if BARE.encode() in body else ""
    return set(PLACEHOLDER.findall(text))


def _with_secrets_of_their_own(steps: list[Step]) -> int:
    """Count the answers that hold a placeholder that no request before them has."""
    asked: set[str] = set()
    number = 0
    for step in steps:
        asked |= _placeholders(step.exchange.request)
        given = _placeholders(step.exchange.response_body)
        asked |= given if step.is_login else set()
        number += bool(given - asked)
    return number
