"""What the `tracer_recording` fixture gives."""

from __future__ import annotations

import base64
from collections.abc import Callable, Collection
from functools import cache
from importlib import import_module, metadata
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


@cache
def has_tracer() -> bool:
    """Whether Tracer itself is installed beside the tests."""
    try:
        return bool(metadata.version("tracer-proxy"))
    except metadata.PackageNotFoundError:
        return False


def _typed(kind: str, values: list[View]) -> list[Any]:
    if not has_tracer():
        return values
    model = getattr(import_module("tracer"), kind)
    return [model.model_validate(value) for value in values]


class SoFar:
    """A test's traffic until now: Tracer's own objects where it is installed, and else views."""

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
    def exchanges(self) -> list[Any]:
        """The calls, each with the request that was really sent and the answer that it got."""
        steps: list[View] = self._read().exchanges
        for step in steps:
            for name in ("request_body", "response_body"):
                step.exchange[name] = base64.urlsafe_b64decode(step.exchange[name])
        if not has_tracer():
            return steps
        return [
            *map(import_module("tracer").decode, _typed("Exchange", [s.exchange for s in steps]))
        ]

    @property
    def runs(self) -> list[Any]:
        return _typed("Run", self._read().runs)

    @property
    def tool_calls(self) -> list[Any]:
        """Each call that the application was asked to run, with the result that it sent back."""
        return _typed("ToolUse", self._read().tool_calls)
