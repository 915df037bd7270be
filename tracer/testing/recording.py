"""One test's traffic."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from tracer.formats.recording.write import write_recording
from tracer.model.runs import Run, ToolUse
from tracer.protocols.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Player, Served
from tracer.replay.verdict import listed
from tracer.testing.paths import shown

ADVICE = "To record from this step on: pytest --tracer-mode=update"
_IN_TEARDOWN = ("x-tracer-phase", "teardown")


class Recording:
    """What the `tracer_recording` fixture gives. The names without an underscore are public."""

    def __init__(
        self,
        path: Path,
        url: str,
        mode: str,
        player: Player,
        redactor: Redactor,
        allow_unused: bool,
        settle: Callable[[], None],
    ) -> None:
        self.path = path
        """The recording file."""
        self.url = url
        """The address of the proxy and gateway, for a client that reads no variables."""
        self._mode, self._player, self._redactor = mode, player, redactor
        self._allow_unused, self._settle = allow_unused, settle
        self._traffic: dict[str, Step | Served] = {}
        self._late: set[str] = set()
        self._passed = False
        self._tearing_down = False
        self._reported: set[str] = set()
        player.on_served = lambda served: self._keep(served.step.exchange.uid, served)

    @property
    def exchanges(self) -> list[Step]:
        """The calls so far, each with the request that was really sent and the answer it got."""
        return [self._redacted(item) for item in self._in_order()]

    @property
    def runs(self) -> list[Run]:
        from tracer.store.store import runs_in

        steps = [
            self._redactor.redact(item.as_instant()) if isinstance(item, Served) else item
            for item in self._in_order()
        ]
        return runs_in(steps, self.path.stem)

    @property
    def tool_calls(self) -> list[ToolUse]:
        """Each call that the application was asked to run, with the result that it sent back."""
        return [use for run in self.runs for use in run.tool_calls if not use.call.provider_run]

    def _keep(self, uid: str, item: Step | Served) -> None:
        if self._tearing_down and uid not in self._traffic:
            self._late.add(uid)
        self._traffic[uid] = item

    def _capture(self, step: Step) -> None:
        self._keep(step.exchange.uid, step)

    def _in_order(self) -> list[Step | Served]:
        self._settle()
        return sorted(self._traffic.values(), key=lambda item: _step(item).exchange.started_at)

    def _redacted(self, item: Step | Served) -> Step:
        return self._redactor.redact(item.step) if isinstance(item, Served) else item

    def _misses(self) -> str:
        """Those that have not been reported yet."""
        misses = self._player.verdict.misses
        fresh = misses - Counter({text: misses[text] for text in self._reported})
        self._reported.update(misses)
        return "\n\n".join(listed(fresh, 3))

    def _unused(self, final: bool) -> str:
        if self._mode != "replay" or self._allow_unused or not self._passed:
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
        if not self._traffic:
            lines.append("No call came. For a client built before the test, set tracer_early.")
        return "\n".join(lines)

    def _finish(self) -> list[str]:
        """Write the file if it has changed, and give what there is to report."""
        notes = listed(self._player.verdict.notes, 5)
        stale = bool(self._player.unused()) and not self._allow_unused
        changed = (
            self._player.verdict.live or stale or (self._mode == "record" and self.path.exists())
        )
        if self._mode == "replay" or not changed:
            return notes
        if not self._passed:
            return [*notes, f"{shown(self.path)} was not written, because the test did not pass"]
        if not self._traffic:
            return [*notes, f"no call reached Tracer, so {shown(self.path)} was left as it was"]
        written = write_recording(self.path, list(self._to_write()))
        return notes + [f"wrote {shown(self.path)}"] * written

    def _to_write(self) -> Iterator[Step]:
        """An exact hit stays as it was, so that the diff shows only what changed. Any other takes
        the live request, and keeps its recorded pace by pushing the later steps back."""
        delay = 0.0
        for item in self._in_order():
            if isinstance(item, Served) and item.how in ("exact", "fault"):
                yield from [item.entry.step] if item.entry and item.how == "exact" else []
                continue
            step = self._redacted(item)
            exchange = step.exchange
            headers = [*exchange.request_headers, *[_IN_TEARDOWN] * (exchange.uid in self._late)]
            yield step.replace(started_at=exchange.started_at + delay, request_headers=headers)
            delay += (exchange.duration_ms or 0) / 1000 * isinstance(item, Served)
        # Steps that this test may leave unused could be another test's, in a file they share.
        yield from (entry.step for entry in self._player.unused() if self._allow_unused)


def _step(item: Step | Served) -> Step:
    return item.step if isinstance(item, Served) else item
