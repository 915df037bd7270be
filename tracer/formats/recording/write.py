"""This module writes a recording. The same exchanges always give the same bytes in a new file."""

import marshal
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from tracer.errors import FormatError
from tracer.formats import age_files, conflicts, state
from tracer.formats.recording import delta, frames, media, tools, where
from tracer.formats.recording.layout import Laid, laid_out
from tracer.formats.recording.shape import VERSION, Owner, Recording
from tracer.model import jsonio
from tracer.model.canonical import digest_of
from tracer.model.exchange import Headers, header, timestamp
from tracer.model.identity import ByIdentity
from tracer.model.jsonio import Json, JsonObject
from tracer.model.places import Place
from tracer.protocols.edits.answer import Answer, answer_of
from tracer.protocols.headers import BEHAVIOUR_HEADERS, choosing_headers, size_told
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import BARE, is_mask
from tracer.settings import Settings

# These belong to the connection or the network in between, and no program reads them.
_RESPONSE_HEADERS = re.compile(
    r"(?!(access-control-.*|age|alt-svc|cf-.*|connection|content-(encoding|length|security-.*)|date"
    r"|keep-alive|nel|report-to|server(-timing)?|strict-transport-security|trailer|transfer-encoding"
    r"|upgrade|vary|via|sec-websocket-(accept|extensions)|x-content-type-options|x-envoy-.*"
    r"|x-frame-options|x-robots-tag|x-tracer-.*|x-xss-protection)$).*",
    re.IGNORECASE,
)
_REQUEST_HEADERS = re.compile(
    f"{BEHAVIOUR_HEADERS.pattern}|content-type|x-tracer-.*", re.IGNORECASE
)
_VAULTS = re.compile("x-vault-token", re.IGNORECASE)


def checksum(answer: Answer) -> str:
    return digest_of(jsonio.canonical(answer.model_dump(exclude_none=True))).hex()[:12]


def _kept(headers: Headers, names: re.Pattern[str]) -> dict[str, str]:
    wanted = sorted({n.lower() for n, v in headers if names.fullmatch(n) and not is_mask(v)})
    return {name: header(headers, name) or "" for name in wanted}


def _given(fields: JsonObject) -> JsonObject:
    return {key: value for key, value in fields.items() if value not in (None, {}, [], "")}


def _traits(body: JsonObject, marks: ByIdentity[Json, bytes]) -> list[bytes]:
    """Return the digests of the elements of a body's lists, with those of the longest list last."""
    lists = sorted((v for v in body.values() if isinstance(v, list)), key=len)
    return [*chain.from_iterable(map(marks.each, lists))]


def _requests(steps: list[Step]) -> Iterator[JsonObject]:
    bodies: dict[int, JsonObject] = {}
    holders: dict[bytes, int] = {}
    latest_at: dict[str, int] = {}
    escaped, marks = ByIdentity(delta.escape), ByIdentity(delta.mark)
    for number, step in enumerate(steps, 1):
        exchange, body = step.exchange, delta.by_items(delta.escape, escaped, step.call.body)
        headers = _as_written(step).request_headers
        method = None if exchange.method == "POST" else exchange.method
        fields = {"method": method, "url": exchange.url}
        if not body:
            raw = frames.pack_bytes(exchange.request_body)
            yield _given({**fields, "headers": headers, "raw": raw})
            continue
        traits = _traits(body, marks)
        # The base is the step that holds the latest of this one's messages.
        known = (holders[trait] for trait in reversed(traits) if trait in holders)
        base = next(known, latest_at.get(exchange.url))
        old = bodies[base] if base else {}
        if base and steps[base - 1].exchange.url == exchange.url:
            del fields["url"]
        changed, without = delta.changes(old, body, marks), [key for key in old if key not in body]
        bodies[number] = delta.in_order(old, body)
        holders.update(dict.fromkeys(traits, number))
        latest_at[exchange.url] = number
        head = _given({"base": base, **fields, "headers": headers, "without": without})
        yield {**head, "body": changed}


class _Written(NamedTuple):
    """This is what a file says of a step, whichever steps stand beside it."""

    recorded_at: str
    request_headers: dict[str, str]
    shown: JsonObject
    wire: JsonObject
    splits: frames.Splits


_written: WeakKeyDictionary[Step, _Written] = WeakKeyDictionary()
"""Each test that shares a file writes the steps of all the others again."""


def _request_headers(step: Step) -> dict[str, str]:
    exchange = step.exchange
    chosen = choosing_headers(exchange.request_headers, step.request is not None)
    headers = _kept(state.request_headers(exchange), _REQUEST_HEADERS)
    headers |= dict(sorted(chosen.items())) | where.as_headers(exchange)
    if step.is_login:  # Vault is known by these, which are masked.
        headers |= {n.lower(): BARE for n, _ in exchange.request_headers if _VAULTS.match(n)}
    if step.call.body:
        headers.pop("content-type", None)
    return headers


def _as_written(step: Step) -> _Written:
    if known := _written.get(step):
        return known
    exchange = step.exchange
    answer = answer_of(step) if step.codec and step.codec.conversational and step.request else None
    wire = {
        "checksum": checksum(answer) if answer else None,
        "status": exchange.http_status,
        "headers": _kept(exchange.response_headers, _RESPONSE_HEADERS) | size_told(exchange),
        "ending": None if exchange.ending == "closed" else exchange.ending,
        "note": exchange.note,
        "duration_ms": None if exchange.duration_ms is None else int(exchange.duration_ms),
    }
    shown = {"answer": delta.escape(answer.model_dump(exclude_none=True))} if answer else {}
    at, headers = timestamp(exchange.started_at), _request_headers(step)
    return _written.setdefault(step, _Written(at, headers, shown, _given(wire), {}))


def _step(number: int, step: Step, request: JsonObject, rows: list[list[Json]]) -> JsonObject:
    written = _as_written(step)
    head = {"step": number, "recorded_at": written.recorded_at, "request": request}
    return {**head, **written.shown, "wire": written.wire | _given({"frames": rows})}


@lru_cache(maxsize=2048)
def _laid(step: bytes) -> Laid:
    return Laid(marshal.loads(step), depth=2)


def _in_file(step: JsonObject, files: dict[str, bytes] | None) -> Json:
    """Return a step less its media. One that is too small for any is laid out only once."""
    with suppress(ValueError):  # It holds a `LongText`.
        if len(small := marshal.dumps(step, 2)) < media.SMALLEST:
            return _laid(small)
    if files is None:
        return step
    return media.take_out(step | {"wire": media.bundled(step["wire"], files)}, files)


def to_bytes(
    steps: list[Step],
    files: dict[str, bytes] | None = None,
    earlier: frames.Earlier | None = None,
    owner: Owner | None = None,
    varies: Iterable[Place] = (),
) -> bytes:
    """Return the recording of redacted steps. Large media go into `files`, or else stay inline."""
    places = dict.fromkeys([*varies, *(place for step in steps for place in step.exchange.varies)])
    after = accumulate(not step.is_tool for step in steps)
    called = [tools.written(s, int(n)) for s, n in zip(steps, after, strict=True) if s.is_tool]
    steps = [step for step in steps if not step.is_tool]
    splits = [_as_written(step).splits for step in steps]
    packed, templates = frames.pack([s.frames for s in steps], splits, earlier or frames.Earlier())
    parts = zip(steps, _requests(steps), packed, strict=True)
    listed = [_in_file(_step(number, *each), files) for number, each in enumerate(parts, 1)]
    called = called if files is None else media.take_out(called, files)
    head: JsonObject = {"owner": owner.model_dump(exclude_none=True)} if owner else {}
    head |= _given({"varies": [place.model_dump(exclude_defaults=True) for place in places]})
    document = {"version": VERSION, **head, "steps": listed}
    document |= _given({"tools": called, "templates": templates})
    return laid_out(document)


def _as_it_is(path: Path) -> Recording | None:
    for side in (1, 2) if age_files.on_disk(path).is_file() else ():
        with suppress(OSError, FormatError, ValidationError):
            content = conflicts.side_of(age_files.read(path), side)
            return Recording.model_validate(jsonio.loads(content, jsonio.MAX_FILE_DEPTH))
    return None


def _packing_of(old: Recording) -> frames.Earlier:
    rows = (row for step in old.steps if step.wire for row in step.wire.frames)
    return frames.Earlier(old.templates, {row[-1] for row in rows if _is_whole(row)})


def _is_whole(row: list[Json]) -> bool:
    return len(row) == 2 and isinstance(row[1], str)


def write_recording(
    path: Path,
    steps: list[Step],
    settings: Settings,
    *,
    owner: Owner | None = None,
    clear: bool = False,
    **how: Any,
) -> bool:
    """Write a recording, media first so that it never lacks them, and say whether it changed.

    It is encrypted if the settings say so or it was before, unless the user asked for it `clear`.
    It keeps its learnt places, and without `owner` its owner. The caller holds the folder's lock.
    """
    files: dict[str, bytes] = {}
    old = _as_it_is(path)
    packing, earlier_owner = (_packing_of(old), old.owner) if old else (None, None)
    content = to_bytes(steps, files, packing, owner or earlier_owner, old.varies if old else ())
    sealed = not clear and age_files.is_to_be_sealed(path, settings)
    present = age_files.read(path) if old else b""
    before = media.names_in(present)
    if not sealed and present.replace(b"\r\n", b"\n") == content:
        content = present  # Git has checked it out so, and nothing else differs.
    for name, data in files.items():
        age_files.write(path.parent / name, data, sealed, settings, **how)
    changed = age_files.write(path, content, sealed, settings, **how)
    if before - files.keys():
        media.drop_unused(path.parent)
    return changed
