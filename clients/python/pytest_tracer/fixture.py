"""This module defines the object that the `tracer_recording` fixture gives to a test."""

import base64
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from .server import View
from .stage import Stage

F = TypeVar("F", bound=Callable[..., Any])


class SoFar:
    """This object shows a test its own traffic until now."""

    def __init__(self, stage: Stage, session: View, path: Path) -> None:
        self.path = path
        """This is the path of the recording file."""
        self.url = session.url
        """This is the URL of the session's gateway, for a client that reads no variables."""
        self._stage, self._route = stage, f"sessions/{session.id}"

    def tool(self, function: F, *, name: str | None = None, ignore: Collection[str] = ()) -> F:
        """Return a twin of `function`. A replay gives its recorded result and runs nothing.

        `ignore` names the arguments that are not stored and do not count.
        """
        from .twins import twin_of

        twin: F = twin_of(function, name, ignore, self._stage.ask, self._stage.problems.append)
        return twin

    @property
    def exchanges(self) -> list[View]:
        """Return the calls, each with the request really sent and the answer that it got."""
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
        """Return each call that the application was asked to run, with the result it sent back."""
        return list(self._stage.server.call(self._route).tool_calls)
