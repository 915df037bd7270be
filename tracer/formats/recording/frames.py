"""A stream's frames differ in a word or two, so they are packed small with a shared template."""

import base64
import re
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Container, Sequence
from contextlib import suppress
from itertools import chain, count, zip_longest
from operator import add
from typing import NamedTuple

from tracer.errors import FormatError, LimitError
from tracer.formats.recording.layout import LongText
from tracer.formats.recording.media import SMALLEST, is_media
from tracer.model.jsonio import MAX_BODY_BYTES, TOO_LARGE, Json, to_bytes
from tracer.protocols.wire.frames import Frame

_TOKEN = re.compile(r'"((?:[^"\\]++|\\.?)*+)(?:"(\s*:)?|\Z)|(\d+)', re.DOTALL)
_STRING_OR_STRETCH = re.compile(rb'"(?:[^"\\]++|\\.?)*+(?:"|\Z)|([^"]{1,65536})', re.DOTALL)
_OF_NUMBERS = b"0123456789" + bytes(range(128, 256))
_SHORTEST_TEMPLATE = 40
_LONG_OUTLINE = 2048

type _Skeleton = tuple[str, ...]
type Splits = dict[str, tuple[_Skeleton, list[str]]]


def pack_bytes(data: bytes) -> Json:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def unpack_bytes(value: Json) -> bytes:
    match value:
        case str():
            return value.encode("utf-8", "backslashreplace")
        case {"base64": str(encoded)}:
            with suppress(ValueError):
                return base64.b64decode(encoded, validate=True)
    raise FormatError('content must be text, or {"base64": ...} with valid base64')


def _split(text: str) -> tuple[_Skeleton, list[str]]:
    """Split a frame into what stands between its values, and the values: strings and numbers."""
    between, values, position = [], [], 0
    for match in _TOKEN.finditer(text):
        if match[2] is None:
            start, end = match.span(1 if match[3] is None else 3)
            between.append(text[position:start])
            values.append(text[start:end])
            position = end
    return (*between, text[position:]), values


def _template(skeleton: _Skeleton, rows: list[list[str]]) -> tuple[list[str], list[int]]:
    """Return the fixed pieces, and the positions of the values that vary or go into media files."""
    pieces, holes = [[skeleton[0]]], []
    for position, column in enumerate(zip(*rows, strict=True)):
        if len(set(column)) > 1 or is_media(column[0]):
            holes.append(position)
            pieces.append([])
        else:
            pieces[-1].append(column[0])
        pieces[-1].append(skeleton[position + 1])
    return ["".join(piece) for piece in pieces], holes


class Earlier(NamedTuple):
    """This says how the file being replaced was packed, so a frame that stays keeps its line."""

    templates: Sequence[list[str]] = ()
    whole: Container[str] = ()


class _Template(NamedTuple):
    number: int
    pieces: list[str]
    holes: list[int]


def _fitted(split: Splits, templates: Sequence[list[str]]) -> dict[str, _Template]:
    known = defaultdict(list)
    for number, pieces in enumerate(templates):
        (skeleton, zeros), (_, ones) = (_split(digit.join(pieces)) for digit in "01")
        holes = [n for n, pair in enumerate(zip(zeros, ones, strict=False)) if pair[0] != pair[1]]
        if len(holes) == len(pieces) - 1:
            known[skeleton].append(_Template(number, pieces, holes))
    return {
        text: template
        for text, (skeleton, values) in split.items()
        for template in reversed(known[skeleton])
        if _filled(template.pieces, [values[hole] for hole in template.holes]) == text
    }


def _filled(pieces: list[str], values: list[str]) -> str:
    return "".join(map(add, pieces, values)) + pieces[-1]


def _templates(split: Splits, times: Counter[str], earlier: Earlier) -> dict[str, _Template]:
    chosen = _fitted(split, earlier.templates)
    groups: defaultdict[_Skeleton, list[str]] = defaultdict(list)
    for text in split:
        if text not in chosen:
            groups[split[text][0]].append(text)
    taken = {template.number for template in chosen.values()}
    free = (number for number in count() if number not in taken)
    for skeleton, texts in groups.items():
        rows = [split[text][1] for text in texts]
        if len(rows) > 1 or times[texts[0]] > 1 or any(map(is_media, rows[0])):
            chosen |= dict.fromkeys(texts, _Template(next(free), *_template(skeleton, rows)))
    return chosen


def _outline(raw: bytes) -> tuple[int, bool] | None:
    """Return a checksum of what stands between a frame's values, if that is long, and whether a
    value may be media. Frames that one template fits have the same checksum."""
    checksum = length = 0
    may_hold_media = False
    for match in _STRING_OR_STRETCH.finditer(raw):
        between = (match[1] or b"").translate(None, _OF_NUMBERS)
        checksum, length = zlib.crc32(between, checksum), length + len(between)
        may_hold_media |= not match[1] and match.end() - match.start() >= SMALLEST
    return (checksum, may_hold_media) if length > _LONG_OUTLINE else None


def _loners(steps: list[list[Frame]], earlier: Earlier) -> dict[bytes, LongText]:
    """Return the frames of many values, such as embeddings, that can share no template.

    Split into their values, they would take seven times their size.
    """
    frames = [frame.raw for frame in chain(*steps)]
    known = (to_bytes("0".join(pieces)) for pieces in earlier.templates)
    long = [raw for raw in (*frames, *known) if len(raw) > _LONG_OUTLINE]
    outlines = [(raw, *outline) for raw in long if (outline := _outline(raw))]
    times = Counter(checksum for _, checksum, _ in outlines)
    loners = {}
    for raw, checksum, may_hold_media in outlines:
        if times[checksum] == 1 and not may_hold_media and raw[:1] in b"{[":
            with suppress(UnicodeDecodeError):
                deque((text := LongText(raw)).pieces(), maxlen=0)
                loners[raw] = text
    return loners


def pack(
    steps: list[list[Frame]], splits: list[Splits], earlier: Earlier
) -> tuple[list[list[list[Json]]], list[list[str]]]:
    """Return each step's frames as the file has them, and the templates that they use.

    `splits` keeps, for each step, the frames that were split, for the next time that it is packed.
    """
    loners = _loners(steps, earlier)
    contents: list[list[Json]] = [
        [loners.get(f.raw) or pack_bytes(f.raw) for f in frames] for frames in steps
    ]
    times = Counter(text for text in chain(*contents) if isinstance(text, str))
    split: Splits = {}
    for texts, known in zip(contents, splits, strict=True):
        for text in (text for text in texts if isinstance(text, str)):
            if len(text) >= _SHORTEST_TEMPLATE and text not in earlier.whole:
                split[text] = known[text] = known.get(text) or split.get(text) or _split(text)
    templates = _templates(split, times, earlier)

    packed = []
    for frames, texts in zip(steps, contents, strict=True):
        latest: dict[int, list[str]] = {}
        rows = []
        for frame, content in zip(frames, texts, strict=True):
            row = [content]
            if isinstance(content, str) and content in templates:
                number, _, holes = templates[content]
                values = [split[content][1][hole] for hole in holes]
                pairs = zip_longest(values, latest.get(number, []))
                row = [number, *(None if new == old else new for new, old in pairs)]
                latest[number] = values
            rows.append([None if frame.at_ms is None else int(frame.at_ms), *row])
        packed.append(rows)
    used = {template.number: template.pieces for template in templates.values()}
    return packed, [used.get(number, [""]) for number in range(max(used, default=-1) + 1)]


def unpack(
    rows: list[list[Json]], templates: list[list[str]]
) -> tuple[bytes, list[tuple[int, float]]]:
    """Return a response's body and chunks. A null value is the one that the template last had."""
    body, chunks = bytearray(), []
    latest: dict[int, list[Json]] = {}
    for position, row in enumerate(rows):
        match row:
            case [at, int(number), *given] if 0 <= number < len(templates):
                pairs = zip_longest(given, latest.get(number, []))
                values = latest[number] = [old if new is None else new for new, old in pairs]
                pieces = templates[number]
                if len(values) != len(pieces) - 1 or not all(isinstance(v, str) for v in values):
                    raise FormatError(f"frames[{position}] does not fit template {number}")
                body += unpack_bytes(_filled(pieces, values))
            case [at, str() | dict() as content]:
                body += unpack_bytes(content)
            case _:
                raise FormatError(f"frames[{position}] is not a frame, or its template is missing")
        if len(body) > MAX_BODY_BYTES:
            raise LimitError(TOO_LARGE)
        if isinstance(at, int | float) and 0 <= at < 10**12:
            chunks.append((len(body), float(at)))
    return bytes(body), chunks
