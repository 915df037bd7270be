"""This module turns a function's arguments, results and exceptions into JSON, and back.

A recording only ever names a class. It is looked for among those that the function's annotation
mentions or its arguments hold, or for an exception among those that are loaded. So reading a
recording imports nothing.

Besides JSON it keeps tuples, sets, `Counter`, `OrderedDict`, `deque`, a `defaultdict` of a built-in
type, bytes, dates and times, `Decimal`, `Fraction`, `UUID`, IP addresses, paths, exceptions,
dataclasses, named tuples, enums and pydantic models. A model comes back with the fields that it
excludes from its JSON too. A subclass of `dict` or `datetime` is refused, and so is a `SecretStr`.
"""

import base64
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import ipaddress
import json
import math
import pathlib
import typing
import uuid
import zoneinfo
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from . import errors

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
    **{
        kind.__name__: (kind, str, kind)
        for kind in (
            complex,
            fractions.Fraction,
            ipaddress.IPv4Interface,
            ipaddress.IPv6Interface,
            ipaddress.IPv4Address,
            ipaddress.IPv6Address,
            ipaddress.IPv4Network,
            ipaddress.IPv6Network,
        )
    },
}
_MAPPINGS: dict[str, type] = {"Counter": Counter, "OrderedDict": OrderedDict, "dict": dict}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, **_MAPPINGS}
_FACTORIES = {kind.__name__: kind for kind in (list, int, float, str, bool)} | _COLLECTIONS
_OWN_TAGS = {*_AS_TEXT, *_COLLECTIONS, "defaultdict", "deque", "Exception"}


class UnstorableError(TypeError):
    pass


def _is_model(kind: type) -> bool:
    return hasattr(kind, "model_dump") and hasattr(kind, "model_validate_json")


def _has_fields(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _is_url(kind: type) -> bool:
    return kind.__module__.startswith("pydantic") and hasattr(kind, "unicode_string")


def _tag(kind: type) -> str:
    """Return a class's tag: its full name if, like an application's `Path`, it would clash."""
    return errors.full_name(kind) if kind.__name__ in _OWN_TAGS else kind.__name__


def _field_names(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields)


def _attributes(value: Any) -> dict[str, Any]:
    """Return a value's own attributes, without those that are worked out on demand."""
    kind, own = type(value), getattr(value, "__dict__", {})
    cached = {n for n in own if isinstance(getattr(kind, n, None), functools.cached_property)}
    return {n: child for n, child in own.items() if not n.startswith("__") and n not in cached}


def _with_fields(kind: Any, fields: dict[str, Any]) -> Any:
    """Build a value. Its constructor may draw ids or alter fields, so it only fills in gaps."""
    names = _field_names(kind)
    if not dataclasses.is_dataclass(kind):
        return tuple.__new__(kind, [(kind._field_defaults | fields)[name] for name in names])
    make: Any = kind
    if fields.keys() >= set(names):
        made: Any = object.__new__(make)
    else:
        given = [field.name for field in dataclasses.fields(kind) if field.init]
        made = make(**{name: fields[name] for name in given if name in fields})
    for name, child in fields.items():
        if name in names:
            object.__setattr__(made, name, child)
        else:
            vars(made)[name] = child
    return made


def _stored_model(model: Any, inner: Callable[[Any], Any]) -> dict[str, Any]:
    """Return what a model itself holds, which serializers and validators may rename or change."""
    fields = _attributes(model)
    more = {
        "unset": [name for name in fields if name not in model.model_fields_set],
        "extra": model.__pydantic_extra__,
        "private": model.__pydantic_private__,
    }
    return {"fields": inner(fields)} | {key: inner(part) for key, part in more.items() if part}


def _restored_model(kind: Any, parts: dict[str, Any]) -> Any:
    fields, extra = parts["fields"], parts.get("extra", {})
    given = {*fields, *extra} - set(parts.get("unset", ()))
    for name, field in kind.model_fields.items():
        if name not in fields:
            if field.is_required():
                raise UnstorableError(f"a {kind.__name__} without its field {name}")
            fields[name] = field.get_default(call_default_factory=True)
    state = {
        "__dict__": fields,
        "__pydantic_fields_set__": given,
        "__pydantic_extra__": extra if kind.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": parts.get("private", {} if kind.__private_attributes__ else None),
    }
    (model := kind.__new__(kind)).__setstate__(state)
    return model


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


def _mentioned(hint: Any) -> Iterator[Any]:
    yield from typing.get_args(hint)
    yield typing.get_origin(hint)
    if isinstance(hint, enum.Enum):
        yield type(hint)
    elif not isinstance(hint, type):
        # Of a `type` statement, a `NewType` and a `TypeVar`.
        for name in ("__value__", "__supertype__", "__bound__"):
            with suppress(NameError):
                yield getattr(hint, name, None)
    elif _is_model(hint):
        yield from (field.annotation for field in getattr(hint, "model_fields", {}).values())
    else:
        yield from _hints(hint).values()


def _hint(function: Any, name: str) -> Any:
    """Find an annotation, even for a partial or a callable object, which has none of its own."""
    if isinstance(function, functools.partial):
        return _hint(function.func, name)
    return _hints(function).get(name) or _hints(type(function).__call__).get(name)


def classes_of(
    function: Callable[..., Any], name: str = "return", given: Iterable[type] = ()
) -> dict[str, type]:
    """Return the classes that a function's result or argument may be made of, by their names."""
    found: dict[str, type] = {}
    seen: dict[int, Any] = {}
    waiting: list[Any] = [_hint(function, name), *given]
    while waiting:
        if id(hint := waiting.pop()) not in seen:
            seen[id(hint)] = hint
            is_class = isinstance(hint, type) and not typing.get_origin(hint)
            if not is_class or found.setdefault(_tag(hint), hint) is hint:
                waiting += _mentioned(hint)
    return found


def stored(value: Any, classes: dict[str, type] | None, depth: int = 0) -> Any:
    """Return a value as JSON. With no `classes` it is only compared, so it is written plainly."""
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if depth > _DEEPEST:
        raise UnstorableError(f"a {kind.__name__} that holds itself, or is nested too deeply")

    def inner(child: Any) -> Any:
        return stored(child, classes, depth + 1)

    if kind is list:
        return [*map(inner, value)]
    is_plain = kind is dict or (classes is None and isinstance(value, dict))
    if is_plain and _TAG not in value and all(type(key) is str for key in value):
        return {key: inner(child) for key, child in value.items()}
    if classes is None:
        return _compared(value, inner)
    if isinstance(value, Exception):
        return {_TAG: "Exception", "value": stored_error(value, depth + 10)}
    if not (isinstance(value, enum.Enum) or _is_model(kind) or _has_fields(kind) or _is_url(kind)):
        return _stored_standard(value, inner)
    if classes.get(name := _tag(kind)) is not kind:
        raise _unnamed(name)
    if _is_model(kind):
        return {_TAG: name, **_stored_model(value, inner)}
    if isinstance(value, enum.Enum) or _is_url(kind):
        return {_TAG: name, "value": _compared(value, inner)}
    fields = {field: getattr(value, field) for field in _field_names(kind) if hasattr(value, field)}
    return {_TAG: name, "value": inner(fields | _attributes(value))}


def _unknown(kind: type) -> UnstorableError:
    return UnstorableError(f"a value of type {kind.__module__}.{kind.__qualname__}")


def _unnamed(name: str) -> UnstorableError:
    return UnstorableError(f"a {name}, which the function's annotation does not name")


def _compared(value: Any, inner: Callable[[Any], Any]) -> Any:
    kind: Any = type(value)
    if isinstance(value, enum.Enum):
        return inner(value.value)
    if _is_url(kind):
        return str(value)
    if _is_model(kind):
        try:
            dumped = value.model_dump(mode="json", by_alias=True, round_trip=True)
        except ValueError as error:
            raise UnstorableError(f"a {kind.__name__}: {error}") from None
        for name in (name for name, field in kind.model_fields.items() if field.exclude):
            with suppress(UnstorableError):
                dumped[name] = inner(getattr(value, name))
        return dumped
    if _has_fields(kind):
        fields = {}
        later = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        for name in _field_names(kind):
            optional = any(field.name == name and not field.init for field in later)
            with suppress(*(UnstorableError, AttributeError) if optional else ()):
                fields[name] = inner(getattr(value, name))
        return fields
    for base, write, _ in _AS_TEXT.values():
        if isinstance(value, base):
            return write(value)
    if isinstance(value, dict):
        return [[inner(key), inner(child)] for key, child in value.items()]
    if kind in (tuple, deque):
        return [*map(inner, value)]
    if kind in (set, frozenset):
        return sorted(map(inner, value), key=repr)
    raise _unknown(kind)


def _zone(moment: Any) -> dict[str, Any]:
    """Return the zone and the fold of a time, which ISO's spelling leaves out."""
    zone, fold = moment.tzinfo, {"fold": 1} if moment.fold else {}
    if isinstance(zone, zoneinfo.ZoneInfo) and zone.key:
        return {"zone": zone.key, **fold}
    if zone is not None and zone.utcoffset(None) is None:
        raise UnstorableError(f"a time in a zone of type {errors.full_name(type(zone))}")
    return fold


def _stored_standard(value: Any, inner: Callable[[Any], Any]) -> dict[str, Any]:
    """Store a standard type's value, and refuse a subclass, which would come back as its base."""
    kind = type(value)
    for name, (base, write, read) in _AS_TEXT.items():
        if isinstance(value, base):
            with suppress(ValueError):
                back = read(text := write(value))
                is_same = type(back) is kind or kind.__module__.startswith("freezegun")
                if is_same and (base is not datetime.timedelta or back == value):
                    more = _zone(value) if name in ("datetime", "time") else {}
                    return {_TAG: name, "value": text, **more}
            raise _unknown(kind)
    if kind is defaultdict:
        if (factory := value.default_factory) not in (None, *_FACTORIES.values()):
            raise UnstorableError("a defaultdict with a factory of its own. Return a dict")
        more = {"factory": factory and factory.__name__}
    elif kind is deque:
        more = {"maxlen": value.maxlen}
    elif kind in _COLLECTIONS.values():
        more = {}
    else:
        raise _unknown(kind)
    return {_TAG: kind.__name__, "value": _compared(value, inner), **more}


def restored(value: Any, classes: dict[str, type]) -> Any:
    if isinstance(value, list):
        return [restored(child, classes) for child in value]
    if not isinstance(value, dict):
        return value
    if value.get(_TAG) == "Exception":
        return restored_error(value["value"])
    kind: Any = classes.get(name := str(value.get(_TAG))) if _TAG in value else None
    if kind and _is_model(kind) and "value" in value:
        return kind.model_validate_json(json.dumps(value["value"]))
    parts = {key: restored(child, classes) for key, child in value.items()}
    if _TAG not in value:
        return parts
    if kind and _is_model(kind):
        return _restored_model(kind, parts)
    content: Any = parts.get("value")
    if name in _AS_TEXT:
        back = _AS_TEXT[name][2](content)
        back = back.replace(tzinfo=zoneinfo.ZoneInfo(parts["zone"])) if "zone" in parts else back
        return back.replace(fold=1) if parts.get("fold") else back
    if name == "defaultdict":
        return defaultdict(_FACTORIES.get(parts.get("factory", "")), content)
    if name == "deque":
        return deque(content, parts.get("maxlen"))
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](dict(content) if name in _MAPPINGS else content)
    if kind and (issubclass(kind, enum.Enum) or _is_url(kind)):
        return kind(content)
    if kind and _has_fields(kind):
        return _with_fields(kind, content)
    raise _unnamed(name)


def stored_error(error: Any, depth: int = 0) -> dict[str, Any]:
    described: dict[str, Any] = {"type": errors.full_name(type(error)), "message": str(error)}
    if errors.is_of_validation(type(error)):
        described |= {"title": error.title, "errors": stored(error.errors(), {}, depth)}
    for name, value in errors.held_by(error).items():
        try:
            written = stored(value, {}, depth)
        except UnstorableError:
            described.setdefault("lacks", []).append(name)
        else:
            place = described if name == "args" else described.setdefault("attributes", {})
            place[name] = written
    if not errors.are_alike(restored_error(described), error):
        raise UnstorableError(f"a {described['type']}, which cannot be made again")
    return described


def restored_error(described: dict[str, Any]) -> Exception:
    return errors.remade(restored(described, {}))
