"""This module turns a protobuf message into JSON and back, with or without a schema.

A field that the schema lacks has its number as its key. Its value is a whole number, a text, a
message, or an object with one key: `float`, `double`, `fixed32`, `fixed64`, `bytes` or `latin1`.

A field that came more than once is a list. `bytes` are in base64. `latin1` holds up to 64 KB of
bytes with text among them, so that the text can be masked.
"""

import base64
import math
import re
import struct
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

from google.protobuf import empty_pb2, json_format, struct_pb2, wrappers_pb2
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tracer.errors import FormatError
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.grpc.schemas import UNKNOWN, Field, Shape

type _Wire = tuple[int, int | bytes]
"""This holds a field's wire type and its data."""

_VARINT, _FIXED64, _LENGTH, _FIXED32 = 0, 1, 2, 5
_HOLDS_TEXT = re.compile(rb"[ -~]{8}")
_LONGEST_MIXED = 64 * 1024
_FIXED = {_FIXED32: ("float", "fixed32", "<f", "<I"), _FIXED64: ("double", "fixed64", "<d", "<Q")}
_OF_JSON = {"Struct": struct_pb2.Struct, "Value": struct_pb2.Value}
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]")
_DEEPEST = 40


def _varint(number: int) -> bytes:
    return wrappers_pb2.UInt64Value(value=number % 2**64).SerializeToString()[1:] or b"\0"


def _written(number: int, wire: _Wire) -> bytes:
    kind, data = wire
    if isinstance(data, bytes):
        return _varint(number << 3 | kind) + _varint(len(data)) + data
    return _varint(number << 3 | kind) + (
        struct.pack(_FIXED[kind][3], data) if kind else _varint(data)
    )


def _fields(data: bytes) -> list[tuple[int, _Wire]]:
    try:
        found = UnknownFieldSet(empty_pb2.Empty.FromString(data))
    except DecodeError:
        raise FormatError("it is no protobuf message") from None
    fields = [(each.field_number, (each.wire_type, each.data)) for each in found]  # type: ignore[attr-defined]
    if not all(number and isinstance(data, int | bytes) for number, (_, data) in fields):
        raise FormatError("it holds a group")
    return fields


def to_json(data: bytes, shape: Shape = UNKNOWN, depth: int = 0) -> JsonObject:
    if depth > _DEEPEST:
        raise FormatError("it is nested too deeply")
    gathered = defaultdict[int, list[_Wire]](list)
    for number, wire in _fields(data):
        gathered[number].append(wire)
    message: JsonObject = {}
    for number, wires in gathered.items():
        with suppress(FormatError, ValueError, DecodeError, json_format.Error):
            if (field := shape.by_number.get(number)) and (field.many or len(wires) == 1):
                message[field.name] = _known(field, wires, depth)
                continue
        values = [_unknown(wire, depth) for wire in wires]
        message[str(number)] = values if values[1:] else values[0]
    return message


def _entry(field: Field) -> Shape:
    return Shape(Field(1, "key", "text"), Field(2, "value", field.type))


def _known(field: Field, wires: list[_Wire], depth: int) -> Json:
    if field.many != "%":
        values = [_typed(field.type, wire, depth) for wire in wires]
        return values if field.many else values[0]
    entries = [_typed(_entry(field), wire, depth) for wire in wires]
    if any(entry.keys() != {"key", "value"} for entry in entries):
        raise FormatError("it is no map")
    # A map's order on the wire is another in each process.
    return {entry["key"]: entry["value"] for entry in sorted(entries, key=lambda it: it["key"])}


def _typed(type: str | Shape | dict[int, str], wire: _Wire, depth: int) -> Json:
    match wire, type:
        case (_, bytes(data)), Shape() as shape:
            return to_json(data, shape, depth + 1)
        case (_, bytes(data)), "text":
            return data.decode()
        case (_, bytes(data)), "bytes":
            return base64.b64encode(data).decode()
        case (_, bytes(data)), "Struct" | "Value" as name:
            return _plain(json_format.MessageToDict(_OF_JSON[name].FromString(data)))  # type: ignore[attr-defined]
        case (0, int(number)), dict(names):
            return names.get(number, _signed(number))
        case (0, int(number)), "int":
            return _signed(number)
        case (0, 0 | 1 as number), "bool":
            return bool(number)
        case (5, int(bits)), "float" if (real := _real(_FIXED32, bits)) is not None:
            return real
    raise FormatError("it has another type than the schema says")


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def _plain(value: Json) -> Json:
    """Sort the keys of a Struct, and give it back its whole numbers, which it holds as doubles."""
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [*map(_plain, value)]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def _real(kind: int, bits: int) -> float | None:
    """Return the shortest number that has these bits, if they are a finite one's."""
    as_real, as_bits = _FIXED[kind][2:]
    packed = struct.pack(as_bits, bits)
    [real] = struct.unpack(as_real, packed)
    with suppress(OverflowError):
        if math.isfinite(real) and bits != 1 << 8 * len(packed) - 1:  # JSON loses a zero's sign.
            short = float(f"{real:.7g}")
            return short if struct.pack(as_real, short) == packed else float(real)
    return None


def _unknown(wire: _Wire, depth: int) -> Json:
    kind, data = wire
    if isinstance(data, int):
        if kind == _VARINT:
            return _signed(data)
        real = _real(kind, data)
        is_likely = real is not None and (real == 0 or 1e-12 < abs(real) < 1e15)
        return {_FIXED[kind][0]: real} if is_likely else {_FIXED[kind][1]: data}
    text = None
    with suppress(UnicodeDecodeError):
        text = None if _CONTROL.search(decoded := data.decode()) else decoded
    with suppress(FormatError):
        fields = _fields(data)
        # Many a short text also reads as a message of numbers, but hardly as one of texts.
        is_likely = text is None or all(isinstance(value, bytes) for _, (_, value) in fields)
        is_in_order = all(a[0] <= b[0] for a, b in pairwise(fields))
        if data and is_likely and is_in_order and b"".join(_written(*f) for f in fields) == data:
            return to_json(data, UNKNOWN, depth + 1)
    with suppress(UnicodeDecodeError):
        return data.decode()
    if len(data) <= _LONGEST_MIXED and _HOLDS_TEXT.search(data):  # Masking sees only text.
        return {"latin1": data.decode("latin-1")}
    return {"bytes": base64.b64encode(data).decode()}


def to_bytes(message: Json, shape: Shape = UNKNOWN) -> bytes:
    """Return a message's bytes. A named field that the schema lacks is left out."""
    try:
        return _message(message, shape)
    except (TypeError, ValueError, AttributeError, OverflowError, struct.error, json_format.Error):
        raise FormatError("a value does not fit its field of the gRPC message") from None


def _message(message: JsonObject, shape: Shape) -> bytes:
    named = {field.name: field for field in shape.by_number.values()}
    wires: list[tuple[int, _Wire]] = []
    for key, value in message.items():
        if key.isdecimal():
            values = value if isinstance(value, list) else [value]
            wires += [(int(key), _untyped(each)) for each in values]
        elif (field := named.get(key)) and (value is not None or field.type == "Value"):
            kind, values = field.type, value if field.many else [value]
            if field.many == "%":
                kind, values = _entry(field), [{"key": k, "value": v} for k, v in value.items()]
            wires += [(field.number, _wire(kind, each)) for each in values]
    return b"".join(_written(*each) for each in sorted(wires, key=lambda each: each[0]))


def _bytes(text: str) -> bytes:
    with suppress(ValueError):
        return base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)
    return text.encode(errors="replace")  # It has been masked.


def _wire(type: str | Shape | dict[int, str], value: Json) -> _Wire:
    if isinstance(type, Shape):
        return _LENGTH, _message(value, type)
    if isinstance(type, dict):
        numbers = {name: number for number, name in type.items()}
        return _VARINT, numbers.get(value.upper(), 0) if isinstance(value, str) else int(value)
    if type in _OF_JSON:
        parsed = json_format.ParseDict(value, _OF_JSON[type]())
        return _LENGTH, parsed.SerializeToString(deterministic=True)
    if type in ("text", "bytes"):
        return _LENGTH, _bytes(value) if type == "bytes" else value.encode(errors="replace")
    return _untyped({"float": value} if type == "float" else int(value))


def _untyped(value: Json) -> _Wire:
    if isinstance(value, int):
        return _VARINT, value
    if isinstance(value, str):
        return _LENGTH, value.encode(errors="replace")
    for kind, (real, whole, as_real, as_bits) in _FIXED.items():
        if real in value:
            return kind, struct.unpack(as_bits, struct.pack(as_real, value[real]))[0]
        if whole in value:
            return kind, int(value[whole])
    if "latin1" in value:
        return _LENGTH, value["latin1"].encode("latin-1", "replace")
    return _LENGTH, _bytes(value["bytes"]) if "bytes" in value else _message(value, UNKNOWN)
