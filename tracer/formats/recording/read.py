"""This module reads a recording, which people may have edited."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from tracer.errors import FormatError, TracerError, at, explain
from tracer.formats import age_files, conflicts, state
from tracer.formats.recording import delta, frames, media, tools, where
from tracer.formats.recording.shape import VERSION, Owner, RecordedStep, RecordedWire, Recording
from tracer.formats.recording.write import checksum
from tracer.model import jsonio
from tracer.model.body import Body, Dumper
from tracer.model.exchange import Exchange
from tracer.model.identity import ByIdentity
from tracer.model.jsonio import Json, JsonObject
from tracer.model.tools import FUNCTION, MCP
from tracer.protocols.edits.answer import Answer, with_answer
from tracer.protocols.steps.step import Step


def is_recording(document: Json) -> bool:
    if not isinstance(document, dict):
        return False
    return "steps" in document or type(document.get("version")) is int


def document_of(path: Path) -> JsonObject | None:
    """Return a recording's JSON, if the file is a recording and can be read."""
    with suppress(OSError, TracerError):
        document = jsonio.loads(conflicts.side_of(age_files.read(path), 1), jsonio.MAX_FILE_DEPTH)
        if isinstance(document, dict) and {"version", "steps"} <= document.keys():
            return document
    return None


def owner_of(path: Path) -> Owner | None:
    with suppress(ValidationError):
        return Owner.model_validate((document_of(path) or {}).get("owner"))
    return None


def read(document: JsonObject, folder: Path | None) -> list[Exchange]:
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise FormatError(
            f"its `version` is {version}, newer than this Tracer's {VERSION}. Upgrade to read it"
        )
    # Most files have neither media nor escaped keys, and a search is quicker than a walk.
    text = jsonio.dumps_quickly(document)
    try:
        whole = media.put_back(document, folder, {}) if '"$file"' in text else document
        recording = Recording.model_validate(whole)
    except ValidationError as error:
        raise FormatError(explain(error)) from None
    unescape = delta.unescape if '"$$' in text else lambda value: value
    reader, numbered = _Reader(recording, unescape), []
    for position, step in enumerate(recording.steps, 1):
        with at(f"step {(number := step.step or position)}"):
            numbered.append((position, reader.exchange(number, step)))
    positions = {n: n for n, _ in numbered}
    positions |= {step.step: n for n, step in enumerate(recording.steps, 1) if step.step}
    for index, tool in enumerate(recording.tools):
        # If its step was deleted by hand, it follows the one before.
        after = positions.get(max((n for n in positions if n <= tool.after_step), default=0), 0)
        with at(f"tools[{index}]"):
            numbered.append((after, tools.read(tool, reader.clock, unescape)))
    found = [state.from_headers(each) for _, each in sorted(numbered, key=lambda pair: pair[0])]
    if varies := tuple(recording.varies):
        found = [exchange.replace(varies=varies) for exchange in found]
    is_old = recording.version < 3
    return [
        e.replace(lacks="selectors")
        if is_old and e.surroundings and e.method not in (MCP, FUNCTION)
        else e
        for e in found
    ]


class _Reader:
    def __init__(self, recording: Recording, unescape: Callable[[Json], Json]) -> None:
        self._unescape = unescape
        self._dump, self._unescaped = Dumper(), ByIdentity(unescape)
        self._templates = recording.templates
        self._requests: dict[int, tuple[str, JsonObject]] = {}
        times = (step.recorded_at.timestamp() for step in recording.steps if step.recorded_at)
        self.clock = next(times, None) or time.time()

    def _request(self, number: int, step: RecordedStep) -> tuple[str, Body]:
        request = step.request
        if request.base is not None and request.base not in self._requests:
            raise FormatError(f"its `base` is step {request.base}, which is not before it")
        url, body = ("", {}) if request.base is None else self._requests[request.base]
        if not (url := request.url or url):
            raise FormatError("its request needs a `url`, or a `base` to take one from")
        body = delta.restore(body, request.body or {}, request.without)
        # A step added by hand has no number, and must not take one that later steps refer to.
        if step.step is not None or number not in self._requests:
            self._requests[number] = url, body
        if request.raw is not None or not body:
            return url, Body.of(frames.unpack_bytes(request.raw or ""))
        return url, self._dump(delta.by_items(self._unescape, self._unescaped, body))

    def exchange(self, number: int, step: RecordedStep) -> Exchange:
        if step.answer is None and step.wire is None:
            raise FormatError("it needs an `answer`")
        url, body = self._request(number, step)
        wire = step.wire or RecordedWire()
        response, chunks = frames.unpack(wire.frames, self._templates)
        self.clock = step.recorded_at.timestamp() if step.recorded_at else self.clock
        headers, surroundings = where.from_headers(step.request.headers)
        exchange = Exchange(
            started_at=self.clock,
            method=step.request.method.upper(),
            url=url,
            request_headers=headers,
            request_body=body,
            http_status=wire.status,
            response_headers=list(wire.headers.items()),
            response_body=response,
            chunks=chunks,
            duration_ms=wire.duration_ms,
            ending="broken" if wire.ending == "open" else wire.ending,
            note=wire.note,
            surroundings=surroundings,
        )
        if step.answer is None:
            return exchange
        answer = Answer.model_validate(self._unescape(step.answer.model_dump()))
        if wire.checksum == checksum(answer):
            return exchange
        return with_answer(Step(exchange), answer, f"{number} {bytes(body)!r}").exchange
