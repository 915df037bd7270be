"""Gemini may stream a function call in pieces, with `partialArgs` and `willContinue`."""

import re
from collections.abc import Iterable
from copy import deepcopy

from tracer.model.jsonio import Json, JsonObject, merge
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of

_STEP = re.compile(r"""\[(\d{1,9})\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\]|([^.\[]+)""")
_DEEPEST = 64


class GrowingCall:
    def __init__(self) -> None:
        self.id = self.name = ""
        self.args: JsonObject = {}
        self.is_open = True
        self._rest: JsonObject = {}

    def add(self, piece: JsonObject) -> None:
        fields = Fields(piece)
        call = fields.child("functionCall")
        self.id = self.id or call.text("id") or ""
        self.name = common.joined_name(self.name, call.text("name") or "")
        self.args = merge(self.args, given := deepcopy(call.object("args") or {}))
        self.args |= {key: None for key, value in given.items() if value is None}
        for argument in call.items("partialArgs"):
            self._set(Fields(argument))
        self.is_open = call.flag("willContinue")
        call.drop("id")
        self._rest = merge(self._rest, fields.extra())

    def _set(self, argument: Fields) -> None:
        steps = _steps(argument.text("jsonPath") or "")
        values = (argument.peek(key) for key in ("stringValue", "numberValue", "boolValue"))
        value = next((value for value in values if value is not None), None)
        if steps:
            self.args = _put(self.args, [str(steps[0]), *steps[1:]], value)

    def whole(self) -> JsonObject:
        """Return the part as it would be had it come at once."""
        call = {"id": self.id or None, "name": self.name, "args": self.args}
        return merge(self._rest, {"functionCall": call})


def _steps(path: str) -> list[str | int]:
    found = _STEP.findall(path.removeprefix("$"))
    if len(found) > _DEEPEST:
        return [path]
    return [
        int(index) if index else bare or re.sub(r"\\(.)", r"\1", single or double)
        for index, single, double, bare in found
    ]


def _put(holder: Json, steps: list[str | int], value: Json) -> Json:
    """Return `holder` with `value` at the end of `steps`. Text is added to any text there."""
    if not steps:
        return holder + value if isinstance(holder, str) and isinstance(value, str) else value
    step, *below = steps
    if isinstance(step, str):
        holder = holder if isinstance(holder, dict) else {}
        holder[step] = _put(holder.get(step), below, value)
    elif step < len(holder := holder if isinstance(holder, list) else []):
        holder[step] = _put(holder[step], below, value)
    else:
        holder.append(_put(None, below, value))
    return holder


class Calls:
    """This gathers those calls of one answer that come in pieces."""

    def __init__(self) -> None:
        self._open: list[GrowingCall] = []

    def take(self, part: Json) -> GrowingCall | None:
        """Add a part to the call that it is a piece of, if it is one."""
        piece = part.get("functionCall") if isinstance(part, dict) else None
        if not isinstance(piece, dict):
            return None
        call = next((c for c in reversed(self._open) if _continues(c, piece)), None)
        if call is None:
            if not (piece.get("willContinue") or piece.get("partialArgs")):
                return None
            self._open.append(call := GrowingCall())
        call.add(part)
        if not call.is_open:
            self._open.remove(call)
        return call


def _continues(call: GrowingCall, piece: JsonObject) -> bool:
    if call.id and piece.get("id"):
        return call.id == kind_of(piece, "id")
    return not (call.args and call.name and piece.get("name"))


def joined(parts: Iterable[Json]) -> list[Json]:
    """Join the pieces of calls in an answer that a client sends back as it was streamed."""
    calls = Calls()
    kept: list[Json] = []
    for part in parts:
        if (call := calls.take(part)) is None:
            kept.append(part)
        elif call not in kept:
            kept.append(call)
    return [part.whole() if isinstance(part, GrowingCall) else part for part in kept]
