"""A function's arguments, results and exceptions as JSON, and back.

A recording only ever names a class. It is looked for among those that the function's own annotation
mentions, or for an exception among those that are loaded, so reading one runs and imports nothing.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import decimal
import enum
import json
import math
import pathlib
import typing
import uuid
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

_TAG = "$type"
_DEEPEST = 100
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: str(span.total_seconds()),
        lambda text: datetime.timedelta(seconds=float(text)),
    ),
    "Decimal": (decimal.Decimal, str, decimal.Decimal),
    "UUID": (uuid.UUID, str, uuid.UUID),
    "Path": (pathlib.PurePath, str, pathlib.Path),
    "float": (float, repr, float),
}
_MAPPINGS: dict[str, type] = {"Counter": Counter, "OrderedDict": OrderedDict, "dict": dict}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, **_MAPPINGS}


class UnstorableError(TypeError):
    pass


def _is_model(kind: type) -> bool:
    return hasattr(kind, "model_dump") and hasattr(kind, "model_validate_json")


def _has_fields(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _given_fields(kind: Any) -> list[str]:
    """Those that its constructor takes."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return list(kind._fields)


def _with_fields(kind: Any, fields: dict[str, Any]) -> Any:
    """A constructor may draw an id or change what it is given, so the fields are set after it."""
    made = kind(**{name: fields[name] for name in _given_fields(kind) if name in fields})
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if field.name in fields:
            object.__setattr__(made, field.name, fields[field.name])
    return made


def _hints(thing: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(thing)
    except (NameError, TypeError):  # A name that is imported only for a type checker.
        pass
    hints: dict[str, Any] = {}
    for name, hint in getattr(thing, "__annotations__", {}).items():
        alone = SimpleNamespace(__annotations__={name: hint})
        with suppress(NameError, TypeError):
            hints |= typing.get_type_hints(alone, getattr(thing, "__globals__", {}))
    return hints


def classes_of(function: Callable[..., Any]) -> dict[str, type]:
    """Those that its result may be made of, by their names."""
    found: dict[str, type] = {}
    waiting = [_hints(function).get("return")]
    while waiting:
        waiting += typing.get_args(hint := waiting.pop())
        kind = typing.get_origin(hint) or hint
        if isinstance(kind, type) and kind.__name__ not in found:
            found[kind.__name__] = kind
            waiting += [] if _is_model(kind) else _hints(kind).values()
    return found


def stored(value: Any, classes: dict[str, type] | None, depth: int = 0) -> Any:
    """With no `classes` the value is only to be compared, and is written as plainly as can be."""
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if depth > _DEEPEST:
        raise UnstorableError(f"a {kind.__name__} that holds itself, or is nested too deeply")

    def inner(child: Any) -> Any:
        return stored(child, classes, depth + 1)

    if kind is list:
        return [*map(inner, value)]
    is_plain = isinstance(value, dict) and (classes is None or kind not in (Counter, OrderedDict))
    if is_plain and _TAG not in value and all(type(key) is str for key in value):
        return {key: inner(child) for key, child in value.items()}
    name, content = _tagged(value, inner)
    if classes is None:
        return content
    if name not in {**_AS_TEXT, **_COLLECTIONS} and classes.get(name) is not kind:
        raise UnstorableError(f"a {name}, which the function's return annotation does not name")
    return {_TAG: name, "value": content}


def _tagged(value: Any, inner: Callable[[Any], Any]) -> tuple[str, Any]:
    kind = type(value)
    if isinstance(value, enum.Enum):
        return kind.__name__, inner(value.value)
    if _is_model(kind):
        try:
            return kind.__name__, value.model_dump(mode="json", by_alias=True, round_trip=True)
        except ValueError as error:
            raise UnstorableError(f"a {kind.__name__}: {error}") from None
    if _has_fields(kind):
        fields = {name: inner(getattr(value, name)) for name in _given_fields(kind)}
        for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
            with suppress(UnstorableError, AttributeError):  # Its constructor makes it anew.
                fields |= {} if field.init else {field.name: inner(getattr(value, field.name))}
        return kind.__name__, fields
    for name, (base, write, _) in _AS_TEXT.items():
        if isinstance(value, base):
            return name, write(value)
    if isinstance(value, dict):
        name = kind.__name__ if kind in _MAPPINGS.values() else "dict"
        return name, [[inner(key), inner(child)] for key, child in value.items()]
    if kind in _COLLECTIONS.values():
        items = [*map(inner, value)]
        return kind.__name__, items if kind is tuple else sorted(items, key=repr)
    raise UnstorableError(f"a value of type {kind.__module__}.{kind.__qualname__}")


def restored(value: Any, classes: dict[str, type]) -> Any:
    if isinstance(value, list):
        return [restored(child, classes) for child in value]
    if not isinstance(value, dict):
        return value
    if _TAG not in value:
        return {key: restored(child, classes) for key, child in value.items()}
    name, content = str(value[_TAG]), value["value"]
    if name in _AS_TEXT:
        return _AS_TEXT[name][2](content)
    if name in _MAPPINGS:
        return _MAPPINGS[name](dict(restored(content, classes)))
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](restored(content, classes))
    kind: Any = classes.get(name)
    if kind and _is_model(kind):
        return kind.model_validate_json(json.dumps(content))
    if kind and issubclass(kind, enum.Enum):
        return kind(restored(content, classes))
    if kind and _has_fields(kind):
        return _with_fields(kind, restored(content, classes))
    raise UnstorableError(f"a {name}, which the function's return annotation does not name")


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _built_in(kind: type) -> tuple[str, ...]:
    """The attributes that are not among an exception's `vars`."""
    return ("errno", "strerror", "filename", "filename2") if issubclass(kind, OSError) else ()


def stored_error(error: Exception) -> dict[str, Any]:
    described: dict[str, Any] = {"type": _full_name(type(error)), "message": str(error)}
    with suppress(UnstorableError):
        if error.args != (str(error),):
            described["args"] = stored(list(error.args), {})
    built_in = {name: getattr(error, name) for name in _built_in(type(error))}
    for name, value in ({k: v for k, v in built_in.items() if v is not None} | vars(error)).items():
        with suppress(UnstorableError):
            described.setdefault("attributes", {})[name] = stored(value, {})
    return described


def _exceptions(kind: type[Exception] = Exception) -> Iterator[type[Exception]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _exceptions(child)


def restored_error(described: dict[str, Any]) -> Exception:
    """Made without its constructor. If its class is not loaded, it gets one of the same name."""
    name, message = str(described.get("type", "Exception")), str(described.get("message", ""))
    args = restored(described.get("args", [message]), {})
    known = [
        each for each in _exceptions() if _full_name(each) == name and "_stand_in" not in vars(each)
    ]

    def made(kind: type[Exception]) -> Exception:
        error = (OSError if issubclass(kind, OSError) else Exception).__new__(kind, *args)
        error.args = tuple(args)
        vars(error).update(restored(described.get("attributes", {}), {}))
        for attribute in vars(error).keys() & _built_in(kind):
            setattr(error, attribute, vars(error).pop(attribute))
        return error

    def standing_in(base: type[Exception]) -> Exception:
        module, _, short = name.rpartition(".")
        members = {
            "__str__": lambda _: message,
            "__module__": module or "builtins",
            "_stand_in": True,
        }
        return made(type(short, (base,), members))

    for kind in known[-1:]:
        with suppress(Exception):
            if str(error := made(kind)) == message:
                return error
        with suppress(Exception):
            return standing_in(kind)
    return standing_in(Exception)
