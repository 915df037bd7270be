"""A script holds a recorded socket, and how far its client has followed it."""

import time
from functools import partial
from itertools import filterfalse, takewhile

from tracer.matching.differences import Change
from tracer.matching.entries import Entry, Keyed
from tracer.matching.explainer import Explainer
from tracer.matching.history import History
from tracer.matching.keys import Key
from tracer.matching.matcher import Asked, Matcher
from tracer.matching.misses import Miss
from tracer.matching.routes import Address
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed, without
from tracer.model.exchange import Exchange, Moment
from tracer.model.jsonio import JsonObject
from tracer.protocols.edits.rewrite import rewrite_payloads
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.steps.socket_events import TURN_STARTS, as_request, event_of, has_turns
from tracer.protocols.steps.sockets import may_end_a_turn
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import TURN, SocketMessage, socket_body
from tracer.redaction.redactor import Redaction
from tracer.replay.sockets.operations import Operations, is_heartbeat, pong_for, speaks_graphql
from tracer.upstreams import NOWHERE

_ADDRESS = Address(NOWHERE, "/responses")


def _messages(entry: Entry) -> list[SocketMessage]:
    every = (SocketMessage.of(frame) for frame in entry.step.frames if frame.name)
    kept = [message for message in every if not (message.from_client and message.kind == "c")]
    return [*filterfalse(is_heartbeat, kept)] if speaks_graphql(entry.step) else kept


def _as_compared(entry: Entry) -> list[tuple[int, SocketMessage]]:
    """Return what the client sent, by position, with no operation's id in it."""
    sent = [(at, message) for at, message in enumerate(_messages(entry)) if message.from_client]
    operations = Operations()
    return [(at, operations.numbered(m)) for at, m in sent] if speaks_graphql(entry.step) else sent


def _starts_a_turn(message: SocketMessage) -> bool:
    may = message.from_client and TURN_STARTS.encode() in message.data
    return may and kind_of(event_of(message)) == TURN_STARTS


def _is_a_greeting(message: SocketMessage) -> bool:
    event = event_of(message._replace(kind="t"))
    return "setupComplete" in event or kind_of(event) in ("connection_ack", "ka")


class Script:
    """What the server said waits until the client has sent what it sent before it.

    `alike` are the sockets with the same handshake. Until a turn has been answered, the client may
    turn out to be following one of those.
    """

    def __init__(
        self, entry: Entry, alike: list[Entry], matcher: Matcher, redaction: Redaction
    ) -> None:
        self.entry, self.speed = entry, matcher.options.speed
        self.played: list[SocketMessage] = []
        """These are the messages so far, as the client sent and got them."""
        self.drifted = False
        self._alike, self._matcher, self._redaction = alike, matcher, redaction
        self._renamed: dict[str, str] = {}
        self._opening: list[Asked] | None = []
        self._number = 0
        self._operations = Operations() if speaks_graphql(entry.step) else None
        self._pongs: list[SocketMessage] = []
        self._follow(entry, 0)

    def _follow(self, entry: Entry, position: int) -> None:
        self.entry, self._recorded, self._position = entry, _messages(entry), position
        self._compared = dict(_as_compared(entry))
        self._recorded_operations = Operations()
        for message in self._recorded[:position] if self._operations else ():
            self._recorded_operations.numbered(message)
        said = enumerate(self._recorded if has_turns(entry.step.call.path) else ())
        self._last_turn = max((at for at, message in said if _starts_a_turn(message)), default=-1)

    def note_progress(self) -> None:
        self.entry.requested = self._position > self._last_turn

    @property
    def is_as_recorded(self) -> bool:
        return self.entry.requested and not self.drifted

    @property
    def is_over(self) -> bool:
        return self._position == len(self._recorded)

    def transcript(self, handshake: Step) -> Step:
        body, chunks = socket_body(list(self.played))
        return handshake.replace(http_status=101, response_body=body, chunks=chunks)

    def answers(self) -> list[SocketMessage]:
        """Return what the server says next, with the values of this run."""
        ahead = (self._recorded[at] for at in range(self._position, len(self._recorded)))
        said = [*takewhile(lambda message: not message.from_client, ahead)]
        self._position += len(said)
        matcher, originals = self._matcher, self._redaction.originals
        if self._renamed or originals or matcher.bindings.changed:
            find = partial(matcher.library.tolerance.edits, self._current)
            payloads = rewrite_payloads([message.data for message in said], find)
            said = [m._replace(data=data) for m, data in zip(said, payloads, strict=True)]
        if self._operations:
            said = [self._operations.renamed(m, self._recorded_operations) for m in said]
        answered = self._number and self._last_turn < 0 and not all(map(_is_a_greeting, said))
        if answered or any(map(may_end_a_turn, said)):
            self._opening = None
        self.played += said
        pongs, self._pongs = self._pongs, []
        return pongs + said

    def refusal(self, message: SocketMessage, text: str) -> SocketMessage:
        """Return an error in answer to `message`, in the form that its client shows."""
        code, event = "tracer_replay_miss", event_of(message)
        said: JsonObject
        if self._operations and "id" in event:
            said = {"id": event["id"], "payload": [{"message": text, "extensions": {"code": code}}]}
        else:
            said = {"error": {"type": "invalid_request_error", "code": code, "message": text}}
            said |= {"stream_id": event["stream_id"]} if "stream_id" in event else {}
        return SocketMessage(False, "t", jsonio.dump_bytes({"type": "error", **said}))

    def _current(self, old: str) -> str:
        new = self._renamed.get(old) or self._matcher.bindings.current(old)
        return self._redaction.originals.get(new, new)

    def _keyed(self, message: SocketMessage, exchange: Exchange) -> Keyed:
        library = self._matcher.library
        if not (event := event_of(message._replace(kind="t"))):
            text = message.data.decode("utf-8", "surrogateescape")
        else:
            event = without(event, ["event_id", *library.ignored])
            if (body := as_request(self.entry.step.call.path, event)) is not None:
                step = Step(exchange.replace(request_body=jsonio.dump_bytes(body)))
                return Keyed(step, *library.read(step, History()))
            text = jsonio.canonical(event)
        return Keyed(Step(exchange), None, Key([Placed(Item("message", text=text))]))

    def _expected(self, entry: Entry, message: SocketMessage) -> Entry:
        socket = entry.step.exchange
        at = socket.started_at + (message.at_ms or 0) / 1000
        exchange = _turn(at).replace(surroundings=socket.surroundings)
        keyed = self._keyed(message, exchange)
        return Entry(keyed.step, keyed.request, keyed.key, entry.source, entry.order, None, 0)

    def hear(self, message: SocketMessage) -> Miss | None:
        operations = self._operations
        if operations and is_heartbeat(message):
            self._pongs += pong_for(message)
            return None
        compared = operations.numbered(message) if operations else message
        if operations and operations.is_a_farewell(message) and not self._is_next(compared):
            return None
        self._number += 1
        redacted = message._replace(data=self._redaction.message(compared.data))
        keyed = self._keyed(redacted, _turn(now := time.time()))
        secrets = self._redaction.originals
        asked = Asked(keyed.step, keyed.request, keyed.key, secrets, _ADDRESS, Moment(now))
        if self._opening is not None:
            self._opening.append(asked)
        expected = self._next()
        if not (expected and self._matcher.fits(expected, asked)):
            if not self._switch():
                return self._miss(expected, asked, redacted)
            expected = self._next()
        assert expected
        mask = self._matcher.library.tolerance.mask
        was, new = mask(expected.key), mask(asked.key)
        became = self._matcher.bindings.bind(was, new, secrets)
        self._renamed |= {old: value for old, value in became.items() if old != value}
        self.drifted |= was.values != new.values
        if operations:
            self._recorded_operations.numbered(self._recorded[self._position])
        self.played.append(message._replace(at_ms=self._recorded[self._position].at_ms))
        self._position += 1
        self.note_progress()
        return None

    def _is_next(self, message: SocketMessage) -> bool:
        return not self.is_over and event_of(self._compared[self._position]) == event_of(message)

    def _next(self) -> Entry | None:
        return None if self.is_over else self._expected(self.entry, self._compared[self._position])

    def _switch(self) -> bool:
        opening = self._opening or []
        for other in self._alike if opening else ():
            sent = _as_compared(other)
            pairs = zip(sent, opening, strict=False)
            fits = (self._matcher.fits(self._expected(other, m), asked) for (_, m), asked in pairs)
            if not other.used and len(sent) >= len(opening) and all(fits):
                self.entry.used = self.entry.requested = False
                other.used = True
                self._follow(other, sent[len(opening) - 1][0])
                return True
        return False

    def _miss(self, expected: Entry | None, asked: Asked, message: SocketMessage) -> Miss:
        if expected:
            miss = Explainer(self._matcher).contrast(expected, asked)
        else:
            added = Change("message", None, message.data.decode(errors="replace"))
            miss = Miss("changed", source=self.entry.source, places=(added,))
        socket = self.entry.step.call.path[:100]
        return miss._replace(subject=f"message {self._number} of the socket {socket}")


def _turn(at: float) -> Exchange:
    return Exchange(uid="", started_at=at, method=TURN, url=f"http://{NOWHERE}{_ADDRESS.path}")
