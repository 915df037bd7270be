"""This module takes an exception apart, and makes it again without its constructor.

Its class is looked for among those that are loaded, so making one imports nothing.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from types import MemberDescriptorType
from typing import Any


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _slots(kind: type) -> set[str]:
    """Return the names of the attributes that are not in an exception's `vars`, such as `errno`."""
    members = ((base, *each) for base in kind.__mro__ for each in vars(base).items())
    slots = {(base, name) for base, name, it in members if isinstance(it, MemberDescriptorType)}
    return {name for _, name in slots - {(AttributeError, "obj")} if not name.startswith("__")}


def _real_name(kind: type) -> str:
    return next(full_name(base) for base in kind.__mro__ if "_stand_in" not in vars(base))


def is_of_validation(kind: type) -> bool:
    return kind.__module__.startswith("pydantic_core") and hasattr(kind, "from_exception_data")


def held_by(error: Exception) -> dict[str, Any]:
    """Return an exception's attributes, and its `args` unless they are only its message."""
    slots = {name: getattr(error, name, None) for name in sorted(_slots(type(error)))}
    held = {name: value for name, value in slots.items() if value is not None} | vars(error)
    if (args := getattr(error, "args", ())) != (str(error),):
        held["args"] = list(args)
    return held


def are_alike(one: Exception, other: Exception) -> bool:
    return _real_name(type(one)) == _real_name(type(other)) and str(one) == str(other)


def _exceptions(kind: type[Exception] = Exception) -> Iterator[type[Exception]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _exceptions(child)


def _validation_error(kind: Any, described: dict[str, Any]) -> Exception:
    """Remake a validation error through pydantic, which alone can, and words the message itself."""
    custom = sys.modules["pydantic_core"].PydanticCustomError
    lines = [
        line
        if "url" in line
        else line | {"type": custom(line["type"], line["msg"], line.get("ctx"))}
        for line in described["errors"]
    ]
    errors: list[Exception] = [
        kind.from_exception_data(described["title"], lines, mode, hidden)
        for mode, hidden in product(("python", "json"), (False, True))
    ]
    return next((error for error in errors if str(error) == described["message"]), errors[0])


def _not_recorded(name: str) -> Any:
    raise AttributeError(f"The recording does not hold this exception's {name}.")


class _NoFile:
    """This stands in for the file that urllib's `HTTPError` asks for whatever it lacks."""

    def __getattr__(self, name: str) -> Any:
        return _not_recorded(name)


def remade(described: dict[str, Any]) -> Exception:
    """Make an exception again. If its class is not loaded, it gets a new one of the same name."""
    name, message = str(described.get("type", "Exception")), str(described.get("message", ""))
    args, attributes = described.get("args", [message]), described.get("attributes", {})
    lacks = described.get("lacks", [])
    named = (each for each in _exceptions() if full_name(each) == name)
    known = [each for each in named if "_stand_in" not in vars(each)]

    def made(kind: type[Exception]) -> Exception:
        bases = {full_name(base): base for base in kind.__mro__}
        slots, left = _slots(kind), dict(attributes)
        error: Exception
        if group := bases.get("BaseExceptionGroup"):
            make: Any = group.__new__
            error = make(kind, left.pop("message"), left.pop("exceptions"))
        else:
            error = (OSError if "OSError" in bases else Exception).__new__(kind, *args)
        vars(BaseException)["args"].__set__(error, tuple(args))
        for attribute in slots & left.keys():
            object.__setattr__(error, attribute, left.pop(attribute))
        vars(error).update(left)
        if "urllib.error.HTTPError" in bases:
            vars(error)["file"] = _NoFile()
        return error

    def standing_in(base: type[Exception]) -> Exception:
        module, _, short = name.rpartition(".")
        members = {
            **{each: property(lambda _, each=each: _not_recorded(each)) for each in lacks},  # type: ignore[misc]
            "__str__": lambda _: message,
            "__module__": module or "builtins",
            "_stand_in": True,
        }
        return made(type(short, (base,), members))

    for kind in known[-1:]:
        with suppress(Exception):
            if is_of_validation(kind):
                return _validation_error(kind, described)
            # A default of the class must not pass for what the exception held.
            has_defaults = any(hasattr(kind, each) for each in lacks)
            if not has_defaults and str(error := made(kind)) == message:
                return error
        with suppress(Exception):
            return standing_in(kind)
    return standing_in(Exception)
