"""Sound inputs for each target to start from, and the words that its parser looks for."""

import ast
import inspect
import json
from collections import defaultdict
from functools import cache
from pathlib import Path

from fuzz.targets import DECODERS, FRAMERS, READERS
from tests.support.traffic import as_bytes, ask, chunk, said, system, user, weather_loop
from tracer import Message, Reasoning, Request, Response, Text, ToolCall, Usage, decode
from tracer.formats.files import read_file
from tracer.model.messages import Choice
from tracer.protocols.grpc.calls import framed
from tracer.protocols.grpc.schemas import UNKNOWN
from tracer.protocols.wire import eventstream

ROOT = Path(__file__).parents[1]
_PARTS = [Reasoning(text="Hm."), Text(text="Hi."), ToolCall(id="c", name="f", arguments='{"a":1}')]
_ANSWER = Response(
    choices=[Choice(message=Message(role="assistant", parts=_PARTS), finish_reason="tool_calls")],
    usage=Usage(input_tokens=3, output_tokens=2),
)
_SOURCES = {
    "mcp": "protocols/json_rpc",
    "grpc": "protocols/grpc/*",
    "deltas": "formats/recording/delta",
    "templates": "formats/recording/frames",
    "recording": "formats/recording/*",
    "clocks": "matching/drift/[cdz]*",
}
_TIMES = (
    "2026-01-01T00:00:00Z to 2026-01-02T01:00:00.123+09:00 in Asia/Tokyo",
    "Thursday, January 1st, 2026 at 3:16 PM EST and Fri, 02 Jan 2026 01:00:00 GMT",
    "01/02/2026 1.2.2026 20260101_000000 2026年1月1日 3時4分",
    "datetime(2026, 1, 1, 0, 0, 5) datetime.time(1, 2) date(2026, 1, 2) UTC+05:30",
    "1767225600 1767315600000 the year is 2026, March 2026, 2026-01",
    "2026-01-01T00%3A00%3A00Z 3 pm 2026-01-01 00:00:00.5 +0000 UTC m=+0.01 1 Jan",
    "0001-01-01T00:00:00+01:00 9999-12-31T23:59:59-01:00",
)


def _lines(*events):
    """An event in a tuple is the client's."""
    return b"\n".join(
        b">\t" + as_bytes(*each) if isinstance(each, tuple) else as_bytes(each) for each in events
    )


def _of_frames(frames):
    return b"\n".join(
        (frame.name or "").removesuffix("t" if frame.name in (">t", "<t") else "").encode()
        + b"\t"
        + frame.data.replace(b"\n", b" ")
        for frame in frames
        if frame.data
    )


def _encoded(codec):
    request = Request(model="m", messages=[], stream=True)
    body = b"".join(codec.encode_stream(_ANSWER, request))
    framer = codec.framer(codec.stream_content_type(request), body)
    return _of_frames(framer.feed(body) + framer.close())


def _rpc(**fields):
    return {"jsonrpc": "2.0", **fields}


def _by_hand():
    call = {"name": "f", "arguments": {}, "_meta": {"progressToken": 1}}
    done = {"id": "r", "status": "completed", "output": [said([{"text": "Hi"}])], "usage": {}}
    openai = _lines(
        ({"type": "session.update", "session": {"instructions": "Hi", "tools": []}},),
        ({"type": "conversation.item.create", "item": {"id": "i", **user("Hi")}},),
        ({"type": "response.create", "input": "Hi", "response": {}},),
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"},
        {"type": "response.done", "response": done},
        {"type": "response.completed", "response": done},
    )
    parts = [{"text": "Hi"}, {"inlineData": {"mimeType": "audio/pcm", "data": "AA=="}}]
    live = _lines(
        ({"setup": {"model": "m"}},),
        ({"clientContent": {"turns": [{"parts": parts}], "turnComplete": True}},),
        ({"realtimeInput": {"text": "Hi"}},),
        {"serverContent": {"modelTurn": {"parts": parts}, "outputTranscription": {"text": "Hi"}}},
        {"toolCall": {"functionCalls": [{"id": "c", "name": "f", "args": {}}]}},
        ({"toolResponse": {"functionResponses": [{"id": "c", "response": {}}]}},),
        {"serverContent": {"turnComplete": True}, "usageMetadata": {"responseTokenCount": 1}},
    )
    run = [
        {"type": "RUN_STARTED", "runId": "r", "threadId": "t"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "Hi"},
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "f", "delta": "{}"},
        {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "Done"},
        {"type": "RUN_FINISHED", "outcome": {"type": "success"}},
    ]
    return {
        "sse": [
            b'\xef\xbb\xbf: hi\r\n\r\nevent: a\rdata: 1\r\rdata: {"a":\ndata: 1}\n\ndata: 2\n\n'
        ],
        "ndjson": [b'{"a": 1}\r\n\n{"b": 2}\n{'],
        "json-array": [b'[{"a": "}\\"\\\\"},\r\n{"b": {}}]'],
        "bedrock": [eventstream.event("chunk", {"a": 1}) + eventstream.exception("No")],
        "socket": [b">t2 {}\n<b1 \n\n<c4 1000\n"],
        "decode-OpenAIRealtime": [openai],
        "decode-GeminiLive": [live],
        "decode-AgUi": [_lines(*run)],
        "decode-CodeAssist": [
            _lines({"response": {"candidates": [{"content": {"parts": parts}}]}})
        ],
        "decode-Completions": [
            _lines({"choices": [{"text": "Hi"}]}, {"completion": ""}, b"[DONE]")
        ],
        "decode-CohereV1": [
            _lines(
                {"event_type": "text-generation", "text": "Hi"},
                {"event_type": "stream-end", "response": {"text": "Hi", "tool_calls": [call]}},
            )
        ],
        "decode-GeminiInteractions": [
            _lines(
                {"event_type": "step.start", "index": 0, "step": {"type": "function_call"}},
                {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "Hi"}},
                {"event_type": "interaction.completed", "interaction": {"usage": {}}},
            )
        ],
        "turns-Responses": [openai],
        "turns-Realtime": [openai],
        "turns-Live": [live],
        "turns-Subscriptions": [
            _lines(
                ({"id": "1", "type": "subscribe", "payload": {"variables": {"input": {}}}},),
                *({"id": "1", "type": "next", "payload": {"data": {"run": e}}} for e in run),
                {"id": "1", "type": "complete"},
            )
        ],
        "mcp": [
            _lines(
                (_rpc(id=1, method="tools/call", params=call),),
                _rpc(method="notifications/progress", params={"progressToken": 1}),
                _rpc(id=1, method="roots/list"),
                (_rpc(id=1, result={}),),
                _rpc(id=1, result={"content": [{"type": "text", "text": "Hi"}]}),
                (_rpc(method="notifications/cancelled", params={"requestId": 1}),),
            )
        ],
        "grpc": [
            framed({"1": {"1": {"1": "Hi"}, "2": 1}, "2": "m", "14": {"float": 0.5}}, UNKNOWN),
            framed(
                {"2": {"2": {"5": {"1": "f", "2": {"1": {"1": "a", "2": {"3": "b"}}}}}}}, UNKNOWN
            ),
        ],
        "deltas": [
            _lines(*(exchange.request_body for exchange in weather_loop())),
            _lines(*(ask(system("Be careful. " * 20 + end)) for end in "ab")),
            _lines(
                {"a": [1, 2], "b": "text"}, {"a": [{"$items": [0, 1]}], "b": {"$text": [1, "", 1]}}
            ),
        ],
        "templates": [_lines(*(chunk(content=text) for text in ("a", 'b"', "b", "\\")))],
        "recording": [
            as_bytes(json.loads(path.read_bytes()))
            for path in sorted(ROOT.glob("tests/fixtures/recording-*.json"))
        ],
        "clocks": [text.encode() for text in _TIMES],
    }


@cache
def seeds(corpus):
    """The decoders also start from the short streams in the folder `corpus`, if one is given."""
    found = defaultdict(list, _by_hand())
    for name, codec in DECODERS.items():
        if codec.encodes:
            found[name].append(_encoded(codec))
    for path in sorted(Path(corpus).rglob("*.har")) if corpus else ():
        for step in map(decode, read_file(path)):
            if step.codec and step.streamed and len(step.exchange.response_body) < 8000:
                found[f"decode-{type(step.codec).__name__}"].append(_of_frames(step.frames))
    return found


def sources(name):
    """The files that hold a parser."""
    if name in DECODERS:
        own = type(DECODERS[name].stream_decoder()).__mro__[:-3]
        folders = {Path(inspect.getfile(kind)).parent for kind in own}
        shared = [ROOT / "tracer/model/fold.py", ROOT / "tracer/protocols/parts/common.py"]
        return shared + [p for f in folders for p in f.glob("*.py") if p.stem != "encode"]
    if name in READERS or name in FRAMERS:
        return [Path(inspect.getfile((READERS | FRAMERS)[name]))]
    return list(ROOT.glob(f"tracer/{_SOURCES[name]}.py"))


def words(name):
    """The short strings in the source of a parser, which are the keys and tags that it knows."""
    nodes = (node for path in sources(name) for node in ast.walk(ast.parse(path.read_bytes())))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return sorted(text for text in texts if isinstance(text, str) and len(text) < 50)
