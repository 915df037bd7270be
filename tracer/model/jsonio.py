"""This module reads and writes JSON, within Tracer's limits."""

import json
from typing import Any

from pydantic_core import from_json, to_json

from tracer.errors import FormatError, LimitError

type Json = Any
type JsonObject = dict[str, Any]

MAX_BODY_BYTES = 128 * 1024 * 1024
MAX_DEPTH = 200
MAX_FILE_DEPTH = MAX_DEPTH + 8
"""A file wraps a request in a few levels of its own."""
TOO_LARGE = "a body is larger than the limit of 128 MiB"
TOO_DEEP = f"JSON is nested deeper than the limit of {MAX_DEPTH}"

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_sorted = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def loads(source: str | bytes, max_depth: int = MAX_DEPTH) -> Json:
    try:
        # Twice as fast, and with one more pair of brackets it stops within our depth. It refuses
        # lone surrogates, which real traffic has, so its refusal is not the last word.
        [value] = from_json(f"[{source}]" if isinstance(source, str) else b"[%b]" % source)
        return value
    except (ValueError, TypeError):
        pass
    try:
        value = json.loads(source)
    except RecursionError:
        raise LimitError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise FormatError(f"not valid JSON at {place}: {error.msg}") from None
    except ValueError as error:
        raise FormatError(f"not valid JSON: {error}") from None
    if len(source) > 2 * max_depth:
        _check_depth(value, max_depth)
    return value


def loads_or_none(source: str | bytes) -> Json:
    try:
        return loads(source)
    except FormatError:
        return None


def _check_depth(value: Json, max_depth: int) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise LimitError(TOO_DEEP)


def dumps(value: Json) -> str:
    return _compact(value)


def dumps_quickly(value: Json) -> str:
    """Write JSON ten times as fast as `dumps` on an image. Numbers may be spelt differently."""
    try:
        return to_json(value).decode()
    except ValueError:  # A lone surrogate.
        return dumps(value)


def to_bytes(text: str) -> bytes:
    """Encode `text` as UTF-8, with a lone surrogate written as the escape that JSON reads back."""
    return text.encode("utf-8", "backslashreplace")


def dump_bytes(value: Json) -> bytes:
    text = _compact(value)
    # Line readers such as httpx's would end a line at these.
    for separator in "" if text.isascii() else "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return to_bytes(text)


def canonical(value: Json) -> str:
    """Return one spelling for equal values: keys sorted, no white space, and 1 for 1.0."""
    return _sorted(_whole_numbers(value))


def _whole_numbers(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _whole_numbers(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(child) for child in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def merge(base: JsonObject, top: JsonObject) -> JsonObject:
    """Return `top` laid over `base`, object by object. A None in `top` sets nothing."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        elif value is not None:
            merged[key] = value
    return merged


def dig(value: Json, path: str) -> Json:
    """Return the value at a dotted path, or None if there is none."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def nest(values: JsonObject) -> JsonObject:
    """Build an object from dotted paths and their values, leaving out each None."""
    nested: JsonObject = {}
    for path, value in values.items():
        if value is not None:
            for key in reversed(path.split(".")):
                value = {key: value}
            nested = merge(nested, value)
    return nested
