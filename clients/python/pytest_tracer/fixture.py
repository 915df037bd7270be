"""What the `tracer_recording` fixture gives."""

import base64
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from .server import View
from .stage import Stage

F = TypeVar("F", bound=Callable[..., Any])


class SoFar:
    """This is a test's traffic until now."""

    def __init__(self, stage: Stage, session: View, path: Path) -> None:
        self.path = path
        """The recording file."""
        self.url = session.url
        """The session's gateway, for a client that reads no variables."""
        self._stage, self._route = stage, f"sessions/{session.id}"

    def tool(self, function: F, *, name: str | None = None, ignore: Collection[str] = ()) -> F:
        """A twin of `function`, which in a replay gives the recorded result and runs nothing.

        `ignore` names the arguments that are not stored and do not count.
        """
        from .twins import twin_of

        twin: F = twin_of(function, name, ignore, self._stage.ask, self._stage.problems.append)
        return twin

    @property
    def exchanges(self) -> list[View]:
        """The calls, each with the request that was really sent and the answer that it got."""
        steps: list[View] = self._stage.server.call(self._route).exchanges
        for step in steps:
            for name in ("request_body", "response_body"):
                step.exchange[name] = base64.urlsafe_b64decode(step.exchange[name])
        return steps

    @property
    def runs(self) -> list[View]:
        return list(self._stage.server.call(self._route).runs)

    @property
    def tool_calls(self) -> list[View]:
        """Each call that the application was asked to run, with the result that it sent back."""
        return list(self._stage.server.call(self._route).tool_calls)
