"""GraphQL subscriptions may carry AG-UI runs, over a socket or as server-sent events.

AG-UI events may lie under any field, as objects, as JSON text, or as a union with names such as
`RunStartedEvent`. The question is read from the variables, or from the `input` of `RUN_STARTED`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.ag_ui.stream import ENDINGS, is_event_type
from tracer.protocols.codec import Call, decode_error
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.steps.sockets.reader import Reader, Turn, holding
from tracer.protocols.wire.sockets import SocketMessage

# The second of each pair is the word of the older `graphql-ws` subprotocol.
SUBSCRIBES = ("subscribe", "start")
COMPLETES = ("complete", "stop")
MARK = re.compile(rb"RUN_STARTED|RunStarted|TEXT_MESSAGE_|TextMessageContent")

_DEEPEST = 5
_QUESTIONS = ("message", "prompt", "question", "text", "content", "input")


def _found(value: Json, wanted: Callable[[JsonObject], bool], depth: int = 0) -> Iterator[Json]:
    """Yield the wanted objects, under any schema's names and wrappers, even in JSON strings."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = jsonio.loads_or_none(value)
    if isinstance(value, dict) and wanted(value):
        yield value
    elif isinstance(value, dict | list) and depth < _DEEPEST:
        for child in value.values() if isinstance(value, dict) else value:
            yield from _found(child, wanted, depth + 1)


def _type_of(value: JsonObject) -> str:
    """Return an event's type. In a union only `__typename` may tell, as in `RunStartedEvent`."""
    name = kind_of(value, "__typename").removesuffix("Event")
    kinds = kind_of(value), re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()
    return next(filter(is_event_type, kinds), "")


def _unwrapped(event: JsonObject) -> JsonObject:
    """Return the event itself, since a wrapper may repeat the type of the event that it holds."""
    kind = _type_of(event)
    inner = _found([*event.values()], lambda value: kind_of(value) == kind)
    return next(inner, event | {"type": kind})


def _events(data: Json) -> Iterator[JsonObject]:
    return map(_unwrapped, _found(data, lambda value: bool(_type_of(value))))


def _run_input(variables: Json, started: JsonObject) -> JsonObject:
    """Return what the client sent, or else what the server says that it was sent."""
    inputs = _found([variables, started.get("input")], lambda v: bool(Fields(v).items("messages")))
    if (given := next(inputs, None)) is None:
        texts = (kind_of(v, key) for v in _found(variables, _asks) for key in _QUESTIONS)
        text = next(filter(None, texts), None)
        messages = [{"role": "user", "content": text}] if text else []
        given = {"messages": messages, "forwardedProps": variables}
    sources = started, given, variables
    ids = {
        key: next(filter(None, (kind_of(s, key) for s in sources)), "")
        for key in ("threadId", "runId")
    }
    return {**given, **ids}


def _asks(variables: JsonObject) -> bool:
    return any(kind_of(variables, key) for key in _QUESTIONS)


@dataclass
class _Operation:
    variables: Json = None
    asked_at: float | None = None
    turn: Turn | None = None


class Subscriptions(Reader):
    """A turn is one AG-UI run. A subscription may carry many, and a socket many at once."""

    def __init__(self, handshake: Call, name: str) -> None:
        super().__init__(handshake, name)
        sent = handshake.body.get("variables") if handshake.raw else None
        variables = sent or jsonio.loads_or_none(handshake.query.get("variables", ""))
        self._operations = {"": _Operation(variables, 0)}

    def read(self, message: SocketMessage, event: JsonObject) -> None:
        kind, name = kind_of(event), str(event.get("id", ""))
        payload = event.get("payload", event)
        if message.from_client and kind in SUBSCRIBES:
            variables = Fields(payload).peek("variables")
            self._operations[name] = _Operation(variables, message.at_ms or 0)
            return
        operation = self._operations.setdefault(name, _Operation())
        if kind in COMPLETES and (turn := operation.turn):
            turn.ended, turn.cancelled, operation.turn = True, message.from_client, None
        elif not message.from_client:
            events = [*_events(Fields(payload).peek("data"))]
            errors = payload if kind == "error" else Fields(payload).peek("errors")
            if errors and not events and operation.turn:
                events = [{"type": "RUN_ERROR", "message": decode_error(errors).message}]
            for each in events:
                self._add(operation, message, each)

    def _add(self, operation: _Operation, message: SocketMessage, event: JsonObject) -> None:
        kind = kind_of(event)
        if kind == "RUN_STARTED" or (not operation.turn and kind.startswith(("TEXT_", "TOOL_"))):
            is_first = operation.asked_at is not None
            request = _run_input(operation.variables if is_first else None, event)
            began = operation.asked_at if is_first else message.at_ms
            self.turns.append(Turn(request, began or 0))
            operation.turn, operation.asked_at = self.turns[-1], None
        if turn := operation.turn:
            turn.events.append(holding(message, event))
            if kind in ENDINGS:
                turn.ended, operation.turn = True, None
