"""What the `tracer_recording` fixture gives."""

from pathlib import Path

from tracer.model.runs import Run, ToolUse
from tracer.protocols.decoding.step import Step
from tracer.sessions.session import Session


class SoFar:
    def __init__(self, path: Path, url: str, session: Session) -> None:
        self.path = path
        """The recording file."""
        self.url = url
        """The address of the gateway, for a client that reads no variables."""
        self._session = session

    @property
    def exchanges(self) -> list[Step]:
        """The calls so far, each with the request that was really sent and the answer it got."""
        self._session.settle()
        return self._session.traffic.exchanges()

    @property
    def runs(self) -> list[Run]:
        self._session.settle()
        return self._session.traffic.runs(self.path.stem)

    @property
    def tool_calls(self) -> list[ToolUse]:
        """Each call that the application was asked to run, with the result that it sent back."""
        return [use for run in self.runs for use in run.tool_calls if not use.call.provider_run]
