"""What must hold for each parser on any input. A target takes bytes, and raises on a find."""

import asyncio
import random
import re
from contextlib import closing, suppress
from datetime import UTC
from functools import partial
from itertools import combinations, islice, pairwise

from tracer.errors import FormatError
from tracer.formats.recording import delta, read
from tracer.formats.recording import frames as packing
from tracer.formats.recording.layout import laid_out
from tracer.matching.drift.clocks import Clock
from tracer.matching.drift.datetimes import CLOCK
from tracer.matching.drift.zones import zone_named, zones_in
from tracer.model import jsonio
from tracer.model.fold import to_response
from tracer.options import Options
from tracer.policy import Policy
from tracer.protocols import json_rpc
from tracer.protocols.codec import Call, Codec
from tracer.protocols.grpc import calls
from tracer.protocols.grpc.schemas import UNKNOWN, method_at
from tracer.protocols.registry import BUILT_IN
from tracer.protocols.steps.sockets import gemini, graphql, openai, read_all
from tracer.protocols.wire.eventstream import EventStream
from tracer.protocols.wire.frames import Frame, JsonArray, JsonLines, ServerSentEvents, sse
from tracer.protocols.wire.sockets import SocketMessages
from tracer.server.tools.link import Link
from tracer.sessions.session import Session
from tracer.settings import Settings

THEN = 1_767_225_600
FRAMERS = {
    "sse": ServerSentEvents,
    "ndjson": JsonLines,
    "json-array": JsonArray,
    "bedrock": EventStream,
    "socket": SocketMessages,
}
DECODERS = {
    f"decode-{type(codec).__name__}": codec
    for codec in BUILT_IN
    if type(codec).stream_decoder is not Codec.stream_decoder
}
READERS = {
    f"turns-{kind.__name__}": kind
    for kind in (openai.Responses, openai.Realtime, gemini.Live, graphql.Subscriptions)
}


def _framed(kind, data, cuts=()):
    framer, ends = kind(), sorted({0, *cuts, len(data)})
    return [f for a, b in pairwise(ends) for f in framer.feed(data[a:b])] + framer.close()


def _random_cuts(data):
    return random.Random(data).choices(range(len(data) + 1), k=5)


def framing(kind, data):
    frames = _framed(kind, data)
    assert b"".join(frame.raw for frame in frames) == data
    assert _framed(kind, data, _random_cuts(data)) == frames
    start = min(_random_cuts(data))
    assert _framed(kind, data, range(start, min(start + 40, len(data)))) == frames
    for frame in frames:
        if frame.data:
            kind().with_data(frame, b"{}")


def _answer(codec, frames):
    decoder = codec.stream_decoder()
    events = [event for frame in frames for event in decoder.feed(frame)] + decoder.close()
    # As text, since NaN equals nothing.
    return jsonio.dumps(to_response(events).model_dump()), decoder.ended


def decoding(codec, data):
    """Each line is an event, with its name and a tab before it if it has one."""
    lines = (line.rpartition(b"\t") for line in data.split(b"\n"))
    body = b"".join(sse(payload, name.decode(errors="replace")) for name, _, payload in lines)
    frames = _framed(ServerSentEvents, body)
    cut = _framed(ServerSentEvents, body, _random_cuts(body))
    assert _answer(codec, frames) == _answer(codec, cut)
    for frame in frames:
        codec.is_last(frame)


def turns(kind, data):
    """Each line is a message: the client's after `>` and a tab, or else the server's."""
    lines = (line.rpartition(b"\t") for line in data.split(b"\n"))
    frames = [Frame(b"", text, ">t" if side == b">" else "<t") for side, _, text in lines]
    reader = read_all(kind(Call.of("GET", "/?model=m", b""), "socket"), frames, is_socket=True)
    for turn in reader.turns:
        reader.is_ready(turn)
        jsonio.dump_bytes(turn.request)


class _Nowhere:
    """Takes what a link sends to either side."""

    async def answer(self, *sent):
        pass

    forward = tell = answer


async def _converse(session, data):
    link = Link("stdio:server", lambda: session)
    for side, _, raw in (line.rpartition(b"\t") for line in data.split(b"\n")):
        if side != b">":
            assert await link.from_server(raw), "a line of the server's was kept from the client"
            continue
        for message in json_rpc.parse(raw):
            json_rpc.is_mcp(message)
            await link.from_client(message, raw, _Nowhere())
    link.close()


def mcp(data):
    """Lines as for `turns`. They are recorded, and what was kept is made into messages again."""
    with closing(Session(Policy("record", Options()), Settings())) as session:
        kept = {}
        session.tools._sink = lambda step: kept.update({step.exchange.uid: step})
        asyncio.run(_converse(session, data))
    request = {"id": 1, "params": {"_meta": {"progressToken": 1}}}
    for step in kept.values():
        _ = step.tool.text, step.tool.error, step.tool.is_routine, str(step.tool)
        for line in step.tool.log:
            if "result" in line or "error" in line:
                assert json_rpc.parse(json_rpc.response(line, request))
            elif "notify" in line:
                assert json_rpc.parse(json_rpc.notification(line, request))


def grpc(data):
    """The frames of one side of a call. Their JSON must give the same messages back."""

    def heard(data, shape):
        reader = calls.Reader(shape, [("grpc-encoding", "gzip")])
        return jsonio.loads(jsonio.dump_bytes(reader.feed(data) + reader.close()))

    paths = (
        "/xai_api.Chat/GetCompletion",
        "/google.cloud.aiplatform.v1.PredictionService/GenerateContent",
    )
    for shape in (UNKNOWN, *(shape for path in paths for shape in method_at(path)[:2])):
        found = heard(data, shape)
        assert heard(b"".join(calls.framed(each, shape) for each in found), shape) == found
    text = data.decode("latin-1")
    calls.status_of(calls.failure_in([(name, text) for name in calls.OF_THE_STATUS]))


def deltas(data):
    """Each line is a request. It is written against the one before, and also read as a delta."""
    values = map(jsonio.loads_or_none, data.split(b"\n"))
    for base, body in pairwise(value for value in values if isinstance(value, dict)):
        with suppress(FormatError):
            delta.restore(base, body, [])
        old, new = delta.escape(base), delta.escape(body)
        written = jsonio.loads(jsonio.dump_bytes(delta.changes(old, new)), jsonio.MAX_FILE_DEPTH)
        restored = delta.unescape(delta.restore(old, written, [k for k in old if k not in new]))
        assert jsonio.canonical(restored) == jsonio.canonical(body)


def templates(data):
    """Each line is a frame. They are packed anew, and with the templates of their first half."""
    frames = _framed(JsonLines, data)
    _, earlier = packing.pack([frames[: len(frames) // 2]], [{}], packing.Earlier())
    for known in ((), earlier):
        [rows], used = packing.pack([frames], [{}], packing.Earlier(known))
        file = jsonio.loads(laid_out({"frames": rows, "templates": used}))
        assert packing.unpack(file["frames"], file["templates"])[0] == data


def recording(data):
    if isinstance(document := jsonio.loads_or_none(data), dict):
        with suppress(FormatError):
            read.read(document, None)


def clocks(data):
    text = data.decode(errors="replace")
    zones = [zone for name in sorted(zones_in(text)) if (zone := zone_named(name))][:2]
    found = [match[0] for match in islice(re.finditer(f"(?a){CLOCK}", text), 4)]
    for recorder in (None, zone_named("America/New_York")):
        clock = Clock(THEN, THEN + 90_000, recorder, UTC, zones)
        for old, new in [*combinations(found, 2), *zip(found, found, strict=True)]:
            clock.moves(old, new)
            clock.near_miss(old, new)
            clock.keeps_order((old, new), (new, old))
            clock.turns_round((old, new), (new, old))


TARGETS = {
    **{name: partial(framing, kind) for name, kind in FRAMERS.items()},
    **{name: partial(decoding, codec) for name, codec in DECODERS.items()},
    **{name: partial(turns, kind) for name, kind in READERS.items()},
    **{target.__name__: target for target in (mcp, grpc, deltas, templates, recording, clocks)},
}
