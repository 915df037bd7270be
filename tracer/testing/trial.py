"""Judging a test by its replay, and writing its recording."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tracer.formats.recording.write import write_recording
from tracer.protocols.decoding.step import Step
from tracer.replay.player import Player, Served
from tracer.replay.verdict import listed
from tracer.testing.paths import shown
from tracer.testing.summary import UNSEEN
from tracer.testing.traffic import Traffic

ADVICE = "To record from this step on: pytest --tracer-mode=update"
_IN_TEARDOWN = ("x-tracer-phase", "teardown")


class Trial:
    def __init__(
        self, path: Path, mode: str, player: Player, traffic: Traffic, allow_unused: bool
    ) -> None:
        self.path, self.traffic = path, traffic
        self.passed = False
        self._mode, self._player, self._allow_unused = mode, player, allow_unused
        self._reported: set[str] = set()

    def misses(self) -> str:
        """Those that have not been reported yet."""
        misses = self._player.verdict.misses
        fresh = misses - Counter({text: misses[text] for text in self._reported})
        self._reported.update(misses)
        return "\n\n".join(listed(fresh, 3))

    def unused(self, final: bool) -> str:
        if self._mode != "replay" or self._allow_unused or not self.passed:
            return ""
        unused = [
            str(entry)
            for entry in self._player.unused()
            if final or _IN_TEARDOWN not in entry.step.exchange.request_headers
        ]
        if not unused:
            return ""
        lines = [
            f"{shown(self.path)} holds steps that were never requested",
            *(f"  {line}" for line in listed(Counter(unused), 5)),
            "To drop them: pytest --tracer-mode=update",
            "To allow them: @pytest.mark.tracer(allow_unused=True)",
        ]
        if not self.traffic.items:
            lines.append("No call came. For a client built before the test, set tracer_early.")
        return "\n".join(lines)

    def finish(self) -> list[str]:
        """Write the file if it has changed, and give what there is to report."""
        notes = listed(self._player.verdict.notes, 5)
        if self.passed and not (self.traffic.in_order() or self.path.exists()):
            return [*notes, UNSEEN]
        stale = bool(self._player.unused()) and not self._allow_unused
        changed = (
            self._player.verdict.live or stale or (self._mode == "record" and self.path.exists())
        )
        if self._mode == "replay" or not changed:
            return notes
        if not self.passed:
            return [*notes, f"{shown(self.path)} was not written, because the test did not pass"]
        if not self.traffic.items:
            return [*notes, f"no call reached Tracer, so {shown(self.path)} was left as it was"]
        written = write_recording(self.path, list(self._to_write()))
        return [*notes, f"wrote {shown(self.path)}"] if written else notes

    def _to_write(self) -> Iterator[Step]:
        """An exact hit stays as it was, so that the diff shows only what changed. Any other takes
        the live request, and keeps its recorded pace by pushing the later steps back."""
        delay = 0.0
        for item in self.traffic.in_order():
            if isinstance(item, Served) and item.how in ("exact", "fault"):
                yield from [item.entry.step] if item.entry and item.how == "exact" else []
                continue
            step = self.traffic.redacted(item)
            exchange = step.exchange
            headers = exchange.request_headers
            if exchange.uid in self.traffic.late:
                headers = [*headers, _IN_TEARDOWN]
            yield step.replace(started_at=exchange.started_at + delay, request_headers=headers)
            if isinstance(item, Served):
                delay += (exchange.duration_ms or 0) / 1000
        # Steps that this test may leave unused could be another test's, in a file they share.
        yield from (entry.step for entry in self._player.unused() if self._allow_unused)
