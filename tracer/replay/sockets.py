"""Replaying a WebSocket in step with its client."""

import asyncio
import json
import time
from functools import partial
from itertools import groupby

from tracer.matching.differences import explain
from tracer.matching.keys import Key
from tracer.matching.library import Entry
from tracer.matching.matcher import Matcher
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed
from tracer.model.exchange import header
from tracer.protocols.framing.sockets import SocketMessage
from tracer.protocols.writing.rewrite import rewrite_payloads
from tracer.redaction.redactor import Redaction
from tracer.replay.verdict import Verdict
from tracer.server.asgi import Event, Receive, Send

_POLICY_VIOLATION = 1008
_SENDABLE_CODES = {*range(1000, 1004), *range(1007, 1015), *range(3000, 5000)}


def _key(data: bytes) -> Key:
    value = jsonio.loads_or_none(data)
    if isinstance(value, dict):
        text = jsonio.canonical({key: child for key, child in value.items() if key != "event_id"})
    else:
        text = data.decode("utf-8", "surrogateescape")
    return Key([Placed(Item("message", text=text))])


class SocketReplay:
    """What the server said waits until the client has sent what it sent before it."""

    def __init__(self, entry: Entry, mask: Redaction, matcher: Matcher, verdict: Verdict) -> None:
        self._entry, self._mask, self._verdict = entry, mask, verdict
        self._speed, self._bindings = matcher.options.speed, matcher.bindings
        self._tolerance = None if matcher.options.exact else matcher.library.tolerance
        self._renamed: dict[str, str] = {}

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        step = self._entry.step
        chosen = header(step.exchange.response_headers, "sec-websocket-protocol")
        offered = chosen in scope["subprotocols"]
        await send(
            {
                "type": "websocket.accept",
                "subprotocol": chosen if offered else None,
                "headers": [(b"x-tracer-replay", b"exact")],
            }
        )
        messages = [SocketMessage.of(frame) for frame in step.frames if frame.name]
        clock, number = 0.0, 0
        for from_client, run in groupby(messages, lambda message: message.from_client):
            for message in list(run) if from_client else self._with_new_values(list(run)):
                if from_client and message.kind != "c":
                    number += 1
                    if not await self._expect(message, number, receive, send):
                        return
                elif not from_client:
                    waited = ((message.at_ms or 0) - clock) / 1000
                    await asyncio.sleep(waited / self._speed if self._speed else 0)
                    await send(_outgoing(message))
                    if message.kind == "c":
                        return
                clock = message.at_ms or 0
        if step.exchange.ending != "broken":
            await self._expect(None, number + 1, receive, send)

    def _with_new_values(self, messages: list[SocketMessage]) -> list[SocketMessage]:
        renamed = {old: self._mask.originals.get(new, new) for old, new in self._renamed.items()}
        if not (self._tolerance and any(old != new for old, new in renamed.items())):
            return messages
        payloads = rewrite_payloads(
            [m.data for m in messages], partial(self._tolerance.edits, renamed)
        )
        return [m._replace(data=data) for m, data in zip(messages, payloads, strict=True)]

    async def _expect(
        self, recorded: SocketMessage | None, number: int, receive: Receive, send: Send
    ) -> bool:
        event = await receive()
        if event["type"] != "websocket.receive":
            return False
        new = _key(self._mask.message(event.get("bytes") or (event.get("text") or "").encode()))
        old = _key(recorded.data) if recorded else None
        if old and self._matches(old, new):
            return True
        place = f"message {number} of the socket {self._entry} differs from {self._entry.source}"
        lines = explain([(old.items[0] if old else None, new.items[0])])
        self._verdict.miss(said := "\n  ".join([place, *lines]))
        error = {"type": "invalid_request_error", "code": "tracer_replay_miss", "message": said}
        await send(
            {"type": "websocket.send", "text": json.dumps({"type": "error", "error": error})}
        )
        await send(
            {"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": "Tracer: replay miss"}
        )
        return False

    def _matches(self, old: Key, new: Key) -> bool:
        if self._tolerance is None:
            return old.digest == new.digest
        was, now = self._tolerance.mask(old), self._tolerance.mask(new)
        recorded_at = self._entry.step.exchange.started_at
        if was.digest != now.digest or not self._bindings.allow(was, recorded_at, now, time.time()):
            return False
        self._bindings.bind(was, now)
        self._renamed |= {a.text: b.text for a, b in zip(was.values, now.values, strict=True)}
        if was.values != now.values:
            self._verdict.note(f"{self._entry}: tolerated drift in a message")
        return True


def _outgoing(message: SocketMessage) -> Event:
    if message.kind == "c":
        code, _, reason = message.data.decode(errors="replace").partition(" ")
        known = code.isdecimal() and int(code[:9]) in _SENDABLE_CODES
        return {"type": "websocket.close", "code": int(code) if known else 1000, "reason": reason}
    if message.kind == "t":
        return {"type": "websocket.send", "text": message.data.decode(errors="replace")}
    return {"type": "websocket.send", "bytes": message.data}
