"""What the `tracer_recording` fixture gives."""

from pathlib import Path

from tracer.model.runs import Run, ToolUse
from tracer.protocols.decoding.step import Step
from tracer.replay.player import Served
from tracer.testing.traffic import Traffic


class Recording:
    def __init__(self, path: Path, url: str, traffic: Traffic) -> None:
        self.path = path
        """The recording file."""
        self.url = url
        """The address of the proxy and gateway, for a client that reads no variables."""
        self._traffic = traffic

    @property
    def exchanges(self) -> list[Step]:
        """The calls so far, each with the request that was really sent and the answer it got."""
        return [self._traffic.redacted(item) for item in self._traffic.in_order()]

    @property
    def runs(self) -> list[Run]:
        from tracer.store.store import runs_in

        steps = [
            self._traffic.redactor.redact(item.as_instant()) if isinstance(item, Served) else item
            for item in self._traffic.in_order()
        ]
        return runs_in(steps, self.path.stem)

    @property
    def tool_calls(self) -> list[ToolUse]:
        """Each call that the application was asked to run, with the result that it sent back."""
        return [use for run in self.runs for use in run.tool_calls if not use.call.provider_run]
