"""Replaying a WebSocket in step with its client."""

import asyncio
import json
import time
from functools import partial
from itertools import groupby
from typing import Protocol

from tracer.matching.differences import change_of
from tracer.matching.keys import Key
from tracer.matching.library import Entry
from tracer.matching.matcher import Matcher
from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed
from tracer.model.exchange import header
from tracer.protocols.framing.sockets import SocketMessage
from tracer.protocols.writing.rewrite import rewrite_payloads
from tracer.redaction.redactor import Redaction
from tracer.replay.tally import Tally

_POLICY_VIOLATION = b"1008 Tracer: replay miss"


class Peer(Protocol):
    """The client of a socket."""

    async def receive(self) -> bytes | None:
        """Its next message, or None once it has gone."""

    async def send(self, message: SocketMessage) -> None: ...


def _key(data: bytes) -> Key:
    value = jsonio.loads_or_none(data)
    if isinstance(value, dict):
        text = jsonio.canonical({key: child for key, child in value.items() if key != "event_id"})
    else:
        text = data.decode("utf-8", "surrogateescape")
    return Key([Placed(Item("message", text=text))])


class SocketReplay:
    """What the server said waits until the client has sent what it sent before it."""

    def __init__(self, entry: Entry, redaction: Redaction, matcher: Matcher, tally: Tally) -> None:
        self.subprotocol = header(entry.step.exchange.response_headers, "sec-websocket-protocol")
        self._entry, self._redaction, self._tally = entry, redaction, tally
        self._speed, self._bindings = matcher.options.speed, matcher.bindings
        self._tolerance = None if matcher.options.exact else matcher.library.tolerance
        self._renamed: dict[str, str] = {}

    async def play(self, peer: Peer) -> None:
        step = self._entry.step
        messages = [SocketMessage.of(frame) for frame in step.frames if frame.name]
        clock, number = 0.0, 0
        for from_client, run in groupby(messages, lambda message: message.from_client):
            for message in list(run) if from_client else self._with_new_values(list(run)):
                if from_client and message.kind != "c":
                    number += 1
                    if not await self._expect(message, number, peer):
                        return
                elif not from_client:
                    waited = ((message.at_ms or 0) - clock) / 1000
                    await asyncio.sleep(waited / self._speed if self._speed else 0)
                    await peer.send(message)
                    if message.kind == "c":
                        return
                clock = message.at_ms or 0
        if step.exchange.ending != "broken":
            await self._expect(None, number + 1, peer)

    def _with_new_values(self, messages: list[SocketMessage]) -> list[SocketMessage]:
        renamed = {
            old: self._redaction.originals.get(new, new) for old, new in self._renamed.items()
        }
        if not (self._tolerance and any(old != new for old, new in renamed.items())):
            return messages
        payloads = rewrite_payloads(
            [m.data for m in messages], partial(self._tolerance.edits, renamed)
        )
        return [m._replace(data=data) for m, data in zip(messages, payloads, strict=True)]

    async def _expect(self, recorded: SocketMessage | None, number: int, peer: Peer) -> bool:
        if (data := await peer.receive()) is None:
            return False
        new = _key(self._redaction.message(data))
        old = _key(recorded.data) if recorded else None
        if old and self._matches(old, new):
            return True
        change = change_of(old.items[0] if old else None, new.items[0])
        subject = f"message {number} of the socket {self._entry}"
        self._tally.miss(miss := Miss("changed", subject, self._entry.source, places=(change,)))
        error = {
            "type": "invalid_request_error",
            "code": "tracer_replay_miss",
            "message": miss.message,
        }
        said = json.dumps({"type": "error", "error": error}).encode()
        await peer.send(SocketMessage(False, "t", said))
        await peer.send(SocketMessage(False, "c", _POLICY_VIOLATION))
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
            self._tally.note(f"{self._entry}: tolerated drift in a message")
        return True
