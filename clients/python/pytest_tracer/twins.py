"""A function's twin records it when it runs, and stands in for it when it does not."""

import asyncio
import inspect
import re
import time
from collections.abc import Callable, Collection, Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from . import in_place, values
from .server import ServerError, View
from .values import UnstorableError

Ask = Callable[[str, dict[str, Any]], View | None]
"""An `Ask` posts to a route of the test's session, and returns None when no test has one."""

# Frameworks pass these to a tool, and the model knows nothing of them.
_CONTEXTS = {"Context", "RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"}
_FRAMEWORKS = re.compile(
    r"(agents|fastmcp|google\.adk|langchain\w*|langgraph|llama_index|mcp|pydantic_ai"
    r"|strands|workflows)\..+"
)
_inside: ContextVar[bool] = ContextVar("inside a tool", default=False)


class ToolError(RuntimeError):
    """A twin raises this for a miss, an injected fault, or a recorded call that never returned."""


def _is_a_frameworks(value: Any) -> bool:
    """Say whether a value is a framework's context. An application's own `Context` is not one."""
    kinds = (kind for kind in type(value).__mro__ if _FRAMEWORKS.fullmatch(kind.__module__))
    return any(kind.__name__.partition("[")[0] in _CONTEXTS for kind in kinds)


class _Call:
    """This object records or replays one call of a twin."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        ignore: Collection[str],
        ask: Ask,
        fail: Callable[[str], None],
        bound: inspect.BoundArguments,
    ) -> None:
        self._function, self._name, self._ask, self._fail = function, name, ask, fail
        counting = ((name, value) for name, value in bound.arguments.items() if name not in ignore)
        self._given = {name: value for name, value in counting if not _is_a_frameworks(value)}
        self._arguments = self._compared()
        self._kinds = {name: {*in_place.kinds_in(value)} for name, value in self._given.items()}

    @contextmanager
    def _storing(self, what: str) -> Generator[None]:
        """Fail the test too if a value is unstorable, as an agent may swallow the exception."""
        try:
            yield
        except UnstorableError as error:
            self._fail(message := f"{what} of {self._name} cannot be stored: it holds {error}.")
            raise UnstorableError(message) from None

    def _compared(self) -> dict[str, Any]:
        arguments = {}
        for name, value in self._given.items():
            with self._storing(f"The argument {name}"):
                arguments[name] = values.stored(value, None)
        return arguments

    def _classes(self, argument: str) -> dict[str, type]:
        return values.classes_of(self._function, argument, self._kinds[argument])

    def _changed(self) -> dict[str, Any]:
        changed = {}
        for name, now in self._compared().items():
            if now != self._arguments[name]:
                with self._storing(f"The changed argument {name}"):
                    changed[name] = values.stored(self._given[name], self._classes(name))
        return changed

    def begin(self) -> View:
        called = {"name": self._name, "arguments": self._arguments, "inside": _inside.get()}
        return self._ask("call", called) or View()

    def replayed(self, answer: View) -> Any:
        if "recorded" not in answer:
            raise ToolError(answer.get("miss") or answer["fault"])
        outcome = answer["recorded"]
        for name in outcome.get("changed", {}).keys() & self._given.keys():
            with self._storing(f"The recorded argument {name}"):
                now = values.restored(outcome["changed"][name], self._classes(name))
            in_place.become(self._given[name], now, is_a_part=False)
        if "error" in outcome:
            raise values.restored_error(outcome["error"])
        if not outcome:
            raise ToolError(f"When it was recorded, {self._name} never returned.")
        with self._storing("The recorded result"):
            return values.restored(outcome["result"], values.classes_of(self._function))

    @contextmanager
    def running(self, answer: View) -> Generator[list[Any]]:
        """Record a live call, whose result the caller must append to the yielded list."""
        returned: list[Any] = []
        outcome: dict[str, Any] = {}
        token = _inside.set(True)
        try:
            yield returned
        except Exception as error:
            if answer:
                with self._storing("The exception"):
                    outcome["error"] = values.stored_error(error)
                outcome["changed"] = self._changed()
            raise
        else:
            if answer:
                with self._storing("The result"):
                    classes = values.classes_of(self._function)
                    outcome["result"] = values.stored(returned[0], classes)
                outcome["changed"] = self._changed()
        finally:
            _inside.reset(token)
            if answer:
                with suppress(ServerError):  # The test has ended meanwhile.
                    self._ask("return", {"call": answer["call"], **outcome})


def twin_of(
    function: Any, name: str | None, ignore: Collection[str], ask: Ask, fail: Callable[[str], None]
) -> Any:
    if not (name := name or getattr(function, "__name__", "<")) or name.startswith("<"):
        raise TypeError(f"{function!r} has no name. Give it one: tool(function, name=...)")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UnstorableError(f"{name} gives a generator, which cannot be stored.")
    ignored = [ignore] if isinstance(ignore, str) else ignore
    bind = inspect.signature(function).bind
    call_with = partial(_Call, function, name, ignored, ask, fail)

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        call = call_with(bind(*args, **kwargs))
        while "stall" in (answer := call.begin()):
            time.sleep(answer["stall"])
        if answer and "call" not in answer:
            time.sleep(answer.get("wait", 0))
            return call.replayed(answer)
        with call.running(answer) as returned:
            returned.append(function(*args, **kwargs))
        return returned[0]

    @wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        call = call_with(bind(*args, **kwargs))
        while "stall" in (answer := call.begin()):
            await asyncio.sleep(answer["stall"])
        if answer and "call" not in answer:
            if answer.get("recorded") == {}:
                await asyncio.Event().wait()  # Until it is cancelled, as it was then.
            if answer.get("wait"):
                await asyncio.sleep(answer["wait"])
            return call.replayed(answer)
        with call.running(answer) as returned:
            returned.append(await function(*args, **kwargs))
        return returned[0]

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return awaited if is_async else plain
