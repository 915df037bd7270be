"""This module defines the object that the `tracer_recording` fixture gives to a test."""

import base64
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from .script import Call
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

    @property
    def spent(self) -> View:
        """Return the calls, tokens and cost that were really paid for. A replay has none."""
        spent: View = self._stage.server.call(self._route).spent
        return spent

    def expect(
        self,
        *,
        tools: Sequence[str | Call] | None = None,
        order: Literal["exact", "in_order", "any"] = "exact",
        never: Sequence[str | Call] = (),
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        no_findings: bool = False,
    ) -> None:
        """Fail unless the traffic so far is as described. A call's `args` may be only some."""
        expected = {name: value for name, value in locals().items() if name != "self"}
        __tracebackhide__ = True
        if failure := self._stage.server.call(f"{self._route}/expect", expected).failure:
            raise AssertionError(failure)
