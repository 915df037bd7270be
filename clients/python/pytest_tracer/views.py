"""What the `tracer_recording` fixture gives."""

from __future__ import annotations

import base64
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class View(dict[str, Any]):
    """A JSON object whose keys also read as attributes, as those of Tracer's own classes do."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"There is no {name!r} here, only: {', '.join(self)}") from None


class SoFar:
    """This is a test's traffic until now."""

    def __init__(
        self, path: Path, url: str, read: Callable[[], View], twin: Callable[..., Any]
    ) -> None:
        self.path = path
        """The recording file."""
        self.url = url
        """The session's gateway, for a client that reads no variables."""
        self._read, self._twin = read, twin

    def tool(self, function: F, *, name: str | None = None, ignore: Collection[str] = ()) -> F:
        """A twin of `function`, which in a replay gives the recorded result and runs nothing.

        `ignore` names the arguments that are not stored and do not count.
        """
        twin: F = self._twin(function, name, ignore)
        return twin

    @property
    def exchanges(self) -> list[View]:
        """The calls, each with the request that was really sent and the answer that it got."""
        steps: list[View] = self._read().exchanges
        for step in steps:
            for name in ("request_body", "response_body"):
                step.exchange[name] = base64.urlsafe_b64decode(step.exchange[name])
        return steps

    @property
    def runs(self) -> list[View]:
        return list(self._read().runs)

    @property
    def tool_calls(self) -> list[View]:
        """Each call that the application was asked to run, with the result that it sent back."""
        return list(self._read().tool_calls)
