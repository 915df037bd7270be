"""A link says which earlier exchange a request continues. A false split beats a false merge.

Every exchange leaves keys, which are digests of its ids and histories. A later request looks up
the keys that its parent would have left, so linking costs the same however long the session is.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from typing import Literal

from tracer.model.canonical import LOOSE, digest_of, is_observation, items_of
from tracer.model.identity import same_start
from tracer.model.messages import Media, Message, Request, Response, Status, derived

type Relation = Literal["retry", "regeneration", "branch", "variant"]

_MODULUS = 2**61 - 1
_BASE = 0x1F3D5B79A4C6E801
_LONGEST_LABEL = 60
_COUNTED_ID = re.compile(r"(?:call|tool|toolu|tool_call|id)?\W*_*\d*|\D*\d{1,3}")


@dataclass
class Earlier:
    """An earlier exchange may be the parent of a request."""

    id: int
    thread_id: int
    run_id: int
    status: Status
    history: int
    """This digest covers the exchange's history and its answer."""
    has_child: bool
    retried: bool


type Lookup = Callable[[int], list[Earlier]]
"""A lookup gives the exchanges that left a key and were answered before this one, latest first."""


@dataclass
class Link:
    parent: Earlier | None = None
    reason: str | None = None
    first_new: int = 0
    """The first message that the parent did not already hold is at this position."""
    history: int = 0
    """This digest covers the request's whole history, with what the server holds."""
    held_unseen: bool = False
    """The server holds earlier history, which this session did not see."""
    rewritten: bool = False
    """The parent's request and answer are not a prefix of this request."""
    relation: Relation | None = None
    repeats: Earlier | None = None
    """A retry or a regeneration repeats this attempt."""
    attempt: int = 0
    """The same request, if it were sent again, would look up this key."""


def key(kind: str, value: object) -> int:
    return int.from_bytes(digest_of(kind, str(value))[:8], signed=True)


def _factors(message: Message) -> tuple[int, int]:
    """Return the scale and the offset by which a message extends a history's polynomial digest."""
    scale, offset = 1, 0
    if message.role != "system":
        for item in items_of(message, LOOSE):
            scale = scale * _BASE % _MODULUS
            offset = (offset * _BASE + int.from_bytes(item.digest[:8])) % _MODULUS
    return scale, offset


def _digests(history: int, messages: Iterable[Message]) -> list[int]:
    """Return the digest `history`, and what it becomes with each of the messages."""
    digests = [history]
    for message in messages:
        scale, offset = derived(message, "history", _factors)
        digests.append(history := (history * scale + offset) % _MODULUS)
    return digests


def extend(history: int, *messages: Message) -> int:
    return _digests(history, messages)[-1]


class Histories:
    """This gives a history's running digests, and resumes where it parts from the last history."""

    def __init__(self) -> None:
        self._said: list[Message] = []
        self._digests = [0]

    def digests(self, messages: list[Message]) -> list[int]:
        # A system prompt adds nothing to a digest, and may change at each step.
        start = next((n for n, message in enumerate(messages) if message.role != "system"), 0)
        kept = same_start(self._said, said := messages[start:])
        digests = self._digests[:kept] + _digests(self._digests[kept], said[kept:])
        self._said, self._digests = said, digests
        return [0] * start + digests


def _questions(messages: list[Message]) -> list[int]:
    """Return running digests of the user's words alone, which agents keep as they edit the rest."""
    digests = [0]
    for message in messages:
        asks = message.role == "user" and message.text and not is_observation(message.text)
        digests.append(extend(digests[-1], message) if asks else digests[-1])
    return digests


def _is_unique(call_id: str | None) -> bool:
    return call_id is not None and not _COUNTED_ID.fullmatch(call_id)


def answer_keys(request: Request, response: Response, history: int) -> Iterator[int]:
    """Yield the keys that an answered exchange leaves. `history` is the digest in its link."""
    if response.id:
        yield key("response", response.id)
    if request.conversation_id:
        yield key("conversation", request.conversation_id)
    if history and response.choices:
        yield key("request", history)
    for choice in response.choices:
        ids = [call.id for call in choice.message.tool_calls if _is_unique(call.id)]
        yield from (key("call", call_id) for call_id in ids)
        if answer := extend(0, choice.message):
            yield key("answer", answer)
            yield key("history", extend(history, choice.message))
            if not ids:
                yield key("dialogue", (_questions(request.messages)[-1], answer))


def _best(candidates: list[Earlier]) -> Earlier | None:
    childless = (candidate for candidate in candidates if not candidate.has_child)
    return next(childless, candidates[0] if candidates else None)


def _turns(messages: list[Message]) -> Iterator[tuple[int, int]]:
    """Yield where each run of assistant messages starts and ends, the last one first."""
    end = len(messages)
    while end:
        start = end
        while start and messages[start - 1].role == "assistant":
            start -= 1
        if start < end:
            yield start, end
        end = start - 1 if start else 0


def _held_by_server(request: Request, lookup: Lookup) -> Link | None:
    if request.previous_response_id:
        found = lookup(key("response", request.previous_response_id))
    elif request.conversation_id:
        found = lookup(key("conversation", request.conversation_id))
    else:
        return None
    if not found:
        # Whatever the server holds, it is not what another request with these messages had.
        unseen = key("unseen", request.previous_response_id or request.conversation_id)
        return Link(history=extend(unseen % _MODULUS, *request.messages), held_unseen=True)
    return Link(found[0], "server-held history", 0, extend(found[0].history, *request.messages))


def _inferred(messages: list[Message], lookup: Lookup, histories: Histories) -> Link:
    digests = histories.digests(messages)

    def link(parent: Earlier, reason: str, end: int) -> Link:
        whole = reason == "history prefix" or parent.history == digests[end]
        return Link(parent, reason, end, digests[-1], rewritten=not whole)

    def found_at(start: int, end: int) -> Link | None:
        for call in (call for message in messages[start:end] for call in message.tool_calls):
            if _is_unique(call.id) and len(found := lookup(key("call", call.id))) == 1:
                return link(found[0], "tool call id", end)
        for position in range(end, start, -1):
            if parent := _best(lookup(key("history", digests[position]))):
                return link(parent, "history prefix", position)
        for first in dict.fromkeys((start, end - 1)):
            dialogue = key("dialogue", (questions()[start], extend(0, *messages[first:end])))
            if parent := _best(lookup(dialogue)):
                return link(parent, "edited history", end)
        parent = _best(lookup(key("request", digests[start])))
        return link(parent, "edited answer", end) if parent else None

    questions, last = cache(lambda: _questions(messages)), next(_turns(messages), None)
    best = next(filter(None, starmap(found_at, _turns(messages))), None)
    if last and not (best and best.first_new > last[0]):
        # The last answer alone may tell, if questions were dropped or summed up as well.
        found = lookup(key("answer", extend(0, *messages[last[0] : last[1]])))
        if best and (older := best.parent):
            found = [e for e in found if e.thread_id == older.thread_id and e.id > older.id]
        if len(found) == 1:
            return link(found[0], "trimmed history", last[1])
    return best or Link(history=digests[-1])


def find_link(request: Request, lookup: Lookup, histories: Histories) -> Link:
    link = _held_by_server(request, lookup) or _inferred(request.messages, lookup, histories)
    system = [message.text for message in request.messages[:2] if message.role == "system"]
    link.attempt = key("attempt", f"{link.history} {link.parent and link.parent.id} {system}")
    attempts = lookup(link.attempt)
    if failed := next((a for a in attempts if a.status != "complete" and not a.retried), None):
        link.relation, link.repeats = "retry", failed
    elif link.parent and attempts:
        link.relation, link.repeats = "regeneration", attempts[0]
    elif link.parent and link.parent.has_child:
        link.relation = "branch"
    return link


def _carries_a_file(message: Message) -> bool:
    has_file = any(isinstance(part, Media) for part in message.parts)
    return has_file and len(message.text) <= _LONGEST_LABEL


def starts_run(new_messages: list[Message]) -> bool:
    """Say whether a run starts: user input does, unless it is or comes with a pending result.

    Where a result cannot hold a file, clients send it as the user's, some after a made-up answer.
    """
    latest = new_messages[next(_turns(new_messages), (0, 0))[1] :]
    said = [message for message in latest if message.role == "user"]
    if not said or any(message.role == "tool" for message in latest):
        return False
    if new_messages[0].role == "tool" and all(map(_carries_a_file, said)):
        return False
    return not is_observation(said[0].text)
