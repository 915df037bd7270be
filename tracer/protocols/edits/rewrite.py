"""This module changes text inside raw bodies, and leaves every other byte as it was.

This works on JSON strings and not on the unified model, so it also serves traffic that is not
decoded, and it finds a value that a stream has split over several frames.
"""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from tracer.model import jsonio
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.frames import ServerSentEvents

type Edit = tuple[int, int, str]
"""An edit says where a piece of text starts and ends, and what replaces it."""
type Finder = Callable[[str, str], Iterable[Edit]]
"""A finder takes a JSON key and the text under it, and gives the edits to make, in order."""

STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+(?:"|\Z)', re.DOTALL)
_SIDE_LINE = re.compile(rb"^(?:id)?:[^\r\n]*", re.MULTILINE)
_STRING_OR_KEY = re.compile(rb"(%b)(\s*:)?" % STRING.pattern, re.DOTALL)
_decode = json.JSONDecoder(strict=False).decode
_PLACE = re.compile(
    rb'[iI]ndex"\s*:\s*(\d+)|"(?:type|item_id)"\s*:\s*"([^"]*[._]delta|\w+_\w{8,})"'
)
STREAMED_KEYS = frozenset(
    {
        "arguments",
        "completion",
        "content",
        "delta",
        "input",
        "partial_json",
        "reasoning",
        "reasoning_content",
        "refusal",
        "response",
        "summary",
        "text",
        "thinking",
        "token",
        "tool_plan",
        "transcript",
        "value",
    }
)


@dataclass(slots=True)
class Literal:
    payload: int
    start: int
    end: int
    key: str
    text: str
    changed: bool = False


def apply(text: str, edits: Iterable[Edit]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, replacement in edits:
        pieces += text[position:start], replacement
        position = end
    return "".join(pieces) + text[position:]


def _text_of(literal: bytes) -> str:
    text = literal.decode("utf-8", "surrogateescape")
    if "\\" in text:
        with suppress(ValueError):
            return str(_decode(text))
    return text.strip('"')


def _literals(number: int, data: bytes) -> Iterator[Literal]:
    key = ""
    for match in _STRING_OR_KEY.finditer(data):
        text = _text_of(match[1])
        if match[2]:
            key = text
        yield Literal(number, match.start(), match.end(1), "" if match[2] else key, text)


def channels(payloads: list[bytes]) -> list[list[Literal]]:
    """Return the payloads' strings, with the pieces of each streamed text gathered in order."""
    gathered: defaultdict[Hashable, list[Literal]] = defaultdict(list)
    for number, data in enumerate(payloads):
        place = tuple(_PLACE.findall(data)) if len(payloads) > 1 else ()
        seen: dict[str, int] = {}
        for literal in _literals(number, data):
            if literal.key in STREAMED_KEYS and len(payloads) > 1:
                seen[literal.key] = seen.get(literal.key, 0) + 1
                gathered[literal.key, seen[literal.key], place].append(literal)
            else:
                gathered[number, literal.start].append(literal)
    return list(gathered.values())


def _edit_channel(channel: list[Literal], find: Finder) -> None:
    """Edit a text's pieces. A replacement goes whole into the one where the old value began."""
    starts = [0, *accumulate(len(literal.text) for literal in channel)]
    edits: defaultdict[int, list[Edit]] = defaultdict(list)
    for start, end, replacement in find(channel[0].key, "".join(item.text for item in channel)):
        index = bisect_right(starts, start) - 1
        while index < len(channel) and starts[index] < end:
            edits[index].append((max(start - starts[index], 0), end - starts[index], replacement))
            index, replacement = index + 1, ""
    for index, own in edits.items():
        channel[index].text = apply(channel[index].text, own)
        channel[index].changed = True


def rewrite_text(data: bytes, find: Finder) -> bytes:
    text = data.decode("utf-8", "surrogateescape")
    return apply(text, find("", text)).encode("utf-8", "surrogateescape")


def rewrite_payloads(payloads: list[bytes], find: Finder) -> list[bytes]:
    is_json = [data[:64].lstrip()[:1] in (b"{", b"[") for data in payloads]
    changed: defaultdict[int, list[Literal]] = defaultdict(list)
    documents = [data if ok else b"" for data, ok in zip(payloads, is_json, strict=True)]
    for channel in channels(documents):
        _edit_channel(channel, find)
        for literal in channel:
            if literal.changed:
                changed[literal.payload].append(literal)
    results = []
    for number, data in enumerate(payloads):
        pieces: list[bytes] = []
        position = 0
        for literal in sorted(changed[number], key=lambda literal: literal.start):
            pieces += data[position : literal.start], jsonio.dump_bytes(literal.text)
            position = literal.end
        whole = b"".join(pieces) + data[position:]
        results.append(whole if is_json[number] else rewrite_text(data, find))
    return results


def rewrite_response(step: Step, find: Finder) -> Step:
    """Return `step` with the edits made in its response, each frame keeping its time."""
    framer, frames = step.framer(), step.frames
    raws = []
    for frame, data in zip(frames, rewrite_payloads([f.data for f in frames], find), strict=True):
        if framer is None or not frame.data:
            raws.append(data or rewrite_text(frame.raw, find))
        else:
            raw = frame.raw if data == frame.data else framer.with_data(frame, data)
            if isinstance(framer, ServerSentEvents):
                raw = _SIDE_LINE.sub(lambda line: rewrite_text(line[0], find), raw)
            raws.append(raw)
    body = b"".join(raws)
    if body == step.exchange.response_body:
        return step
    ends = zip(accumulate(map(len, raws)), frames, strict=True)
    chunks = [(end, frame.at_ms) for end, frame in ends if frame.at_ms is not None]
    return step.replace(response_body=body, chunks=chunks)
