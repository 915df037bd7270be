"""This module finds the lines of the program's own code that a call comes from.

Tracer also loads this file by itself into the Pythons that it wraps. So it imports nothing of the
plugin, and keeps to Python 3.8.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from types import FrameType
from typing import Any
from urllib.parse import quote

_MOST = 3
_MOST_WAITERS = 100
_HERE = os.path.dirname((lambda: None).__code__.co_filename)
_OF_OTHERS = (_HERE, os.path.dirname(os.__file__))
_ROOT = ""
with suppress(OSError):  # The working folder may have been deleted.
    _ROOT = os.path.join(os.getcwd(), "")


def _is_in(file: str, folder: str) -> bool:
    """Say whether a file lies in a folder. On Windows, the two may differ in case."""
    return os.path.normcase(file).startswith(os.path.normcase(os.path.join(folder, "")))


@lru_cache(maxsize=4096)
def _shown(file: str) -> str | None:
    """Return a short name for a file, or None if it is Python's, a package's or a launcher."""
    if file.startswith("<"):
        return None
    whole = os.path.normpath(os.path.join(_ROOT, file))
    names = whole.split(os.sep)
    is_a_launcher = names[-2] in ("bin", "Scripts") and _is_in(whole, sys.prefix)
    is_installed = "site-packages" in names or "dist-packages" in names or ".exe" in names[-2]
    if is_a_launcher or is_installed or any(_is_in(whole, each) for each in _OF_OTHERS):
        return None
    is_inside = _ROOT and _is_in(whole, _ROOT)
    return whole[len(_ROOT) :].replace(os.sep, "/") if is_inside else names[-1]


def _waiters(task: Any) -> Iterator[Any]:
    """Yield the futures that wait for a task, also through `gather`, `wait` or a task group."""
    found = [task]
    for future in islice(found, _MOST_WAITERS):
        for callback, _ in getattr(future, "_callbacks", None) or ():
            owner = getattr(callback, "__self__", None)
            held: list[Any] = [
                owner,
                getattr(owner, "_parent_task", None),
                *getattr(callback, "args", ()),
            ]
            for cell in getattr(callback, "__closure__", None) or ():
                with suppress(ValueError):  # The cell is still empty.
                    held.append(cell.cell_contents)
            held += [each.cancel_scope._host_task for each in held if _is_anyios_group(each)]
            for each in held:
                if isinstance(each, sys.modules["asyncio"].Future) and each not in found:
                    found.append(each)
                    yield each


def _is_anyios_group(thing: object) -> bool:
    return type(thing).__name__ == "TaskGroup" and type(thing).__module__.startswith("anyio.")


def _suspended(task: Any) -> list[FrameType]:
    frames, coroutine = [], task.get_coro() if hasattr(task, "get_coro") else None
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = coroutine.cr_await  # type: ignore[union-attr]
    return frames[::-1]


def _frames() -> Iterator[FrameType]:
    """Yield the stack, with the tasks that wait for this one in place of the loop's own frames."""
    frame: FrameType | None = sys._getframe()
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    first = task and getattr(task.get_coro(), "cr_frame", None)
    while frame:
        yield frame
        if frame is first:
            yield from chain.from_iterable(map(_suspended, _waiters(task)))
        frame = frame.f_back


def code() -> str:
    """Return the value of the header that tells Tracer where the present call is made."""
    lines = (
        f"{file}:{frame.f_lineno} in {frame.f_code.co_name}"
        for frame in _frames()
        if (file := _shown(frame.f_code.co_filename))
    )
    try:
        return ",".join(quote(line, ":/ ", errors="replace") for line in islice(lines, _MOST))
    except Exception:  # This reads private parts of asyncio, and the call must go on.
        return ""
