"""No input crashes a command or loses the raw exchange."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.mutations import with_value
from tests.support.replays import player_of
from tests.support.traffic import (
    CASSETTE_REQUEST,
    as_bytes,
    exchange,
    sse,
    weather_loop,
)
from tracer import (
    Choice,
    Media,
    Message,
    Reasoning,
    Request,
    Response,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    TracerError,
    Usage,
    decode,
)
from tracer.formats import ag_ui, har_export, jsonl
from tracer.formats.files import read_file, read_steps
from tracer.formats.recording.write import to_bytes
from tracer.inspector.templates import standalone_page
from tracer.protocols.edits.responses import answered_with
from tracer.protocols.registry import BUILT_IN
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings
from tracer.store.read import queries
from tracer.store.read.refs import Ref
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

JUNK = st.sampled_from(
    [
        None,
        True,
        -1,
        1.5,
        10**30,
        "",
        "\0",
        "\ud800",
        "new_kind",
        [],
        [[]],
        [None],
        ["x"],
        {},
        {"type": "new"},
        {"type": []},
    ]
)
CALL = ToolCall(id="call_abc1x", name="f", arguments='{"a": 1}')
ANSWER = Response(
    id="r",
    choices=[
        Choice(
            message=Message(parts=[Reasoning(text="Hm", signature="s"), Text(text="So"), CALL]),
            finish_reason="tool_calls",
        )
    ],
    usage=Usage(input_tokens=5, output_tokens=2, cache_read_tokens=1),
)
HISTORY = [
    Message(role="system", parts=[Text(text="Be brief.")]),
    Message(role="user", parts=[Text(text="Hi"), Media(media_type="image/png", data="iVBOR")]),
    ANSWER.message,
    Message(role="tool", parts=[ToolResult(call_id=CALL.id, parts=[Text(text="ok")])]),
]


def samples():
    for codec in (codec for codec in BUILT_IN if codec.encodes):
        for stream in (False, True):
            request = Request(
                model="gpt-4o",
                messages=HISTORY,
                tools=[Tool(name="f", parameters={"type": "object"})],
                stream=stream,
            )
            path, body = codec.encode_request(request)
            yield answered_with(decode(exchange(body, url=f"https://llm.test{path}")), ANSWER)
    for path, body, answer in (
        (
            "/v1/chat",
            {"message": "Hi", "chat_history": [{"role": "USER", "message": "A"}]},
            {"text": "B", "tool_calls": [{"name": "f"}]},
        ),
        ("/v1/completions", {"prompt": "Hi"}, sse({"choices": [{"text": "B"}]})),
        (
            "/v1/embeddings",
            {"input": ["Hi"]},
            {"data": [{"embedding": [1.0]}], "usage": {"prompt_tokens": 1}},
        ),
        (
            "/v1beta/interactions",
            {"model": "m", "input": [{"type": "text", "text": "Hi"}]},
            {"steps": [{"type": "thought", "summary": [{"text": "B"}]}]},
        ),
    ):
        yield decode(exchange(body, answer, f"https://llm.test{path}"))


SAMPLES = list(samples())


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(child, (*path, key))


def spoilt_json(draw, value):
    return (
        with_value(value, draw(st.sampled_from(list(places(value)))), draw(JUNK))
        if value
        else value
    )


def spoilt_bytes(draw, data):
    start = draw(st.integers(0, len(data)))
    return (
        data[:start]
        + draw(st.sampled_from([b"", b"\xff", b"\0", b'"', b"\n\n", b"{"]))
        + data[start + draw(st.sampled_from([0, 1, len(data)])) :]
    )


@st.composite
def spoilt_exchanges(draw):
    sample = draw(st.sampled_from(SAMPLES))
    request, response = sample.exchange.request_body, sample.exchange.response_body
    how = draw(
        st.sampled_from(
            ["request field", "response field", "response field", "request bytes", "response bytes"]
        )
    )
    if how == "request field":
        request = as_bytes(spoilt_json(draw, sample.call.body))
    elif how == "response field":
        frame = draw(st.sampled_from([f for f in sample.frames if f.data.startswith(b"{")]))
        data, framer = as_bytes(spoilt_json(draw, json.loads(frame.data))), sample.framer()
        response = response.replace(frame.raw, framer.with_data(frame, data) if framer else data)
    else:
        request, response = (
            (spoilt_bytes(draw, request), response)
            if "request" in how
            else (request, spoilt_bytes(draw, response))
        )
    return exchange(
        request, response, sample.exchange.url, response_headers=sample.exchange.response_headers
    )


@pytest.fixture(scope="module")
def writer():
    return open_writer(None, Settings())


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples * 12)
@given(spoilt=spoilt_exchanges())
def test_a_spoilt_exchange_is_stored_whole_and_goes_through_every_reader(
    writer, tmp_path_factory, spoilt
):
    step = Redactor(Settings()).redact(decode(spoilt))
    session_id = add_session(writer, SessionRow(name="spoilt"), [step])
    [(number, problem)] = writer.db.execute(
        "select id, problem from exchanges where session_id = ?", session_id
    )
    assert "failed with" not in (problem or "")
    assert writer.wire.read(number) == spoilt
    runs = queries.runs_of(writer.db, Ref("session", session_id))
    page = standalone_page(runs, title="Runs", earlier=[], others=[], in_force={})
    assert page.count('<section class="step ') == sum(len(run.steps) for run in runs)
    assert page.endswith("</html>") and "<script" not in page
    for run in runs:
        kinds = [json.loads(frame.removeprefix(b"data:"))["type"] for frame in ag_ui.stream(run)]
        ending = "RUN_FINISHED" if run.steps[-1].status == "complete" else "RUN_ERROR"
        assert (kinds[0], kinds[-1]) == ("RUN_STARTED", ending)
    line = json.loads(json.dumps(jsonl.describe(step, {})))
    assert (line["url"], line["status"]) == (spoilt.url, step.status)
    for name, write in (("spoilt.json", to_bytes), ("spoilt.har", har_export.to_bytes)):
        (path := tmp_path_factory.getbasetemp() / name).write_bytes(write([step]))
        [again] = read_file(path)
        assert (again.url, again.response_body) == (spoilt.url, spoilt.response_body)
        assert decode(again).request == step.request
    assert player_of([spoilt]).answer(decode(spoilt), False).body == spoilt.response_body
    assert player_of([SAMPLES[0].exchange], portable=True).answer(decode(spoilt), False).status in (
        200,
        400,
    )


FILES = {
    "a.har": json.loads(har_export.to_bytes([decode(item) for item in weather_loop()[:1]])),
    "a.json": json.loads(to_bytes([decode(item) for item in weather_loop()[:2]])),
    "a.yaml": {
        "interactions": [
            {
                "request": CASSETTE_REQUEST,
                "response": {"status": {"code": 200}, "body": {"string": "{}"}},
            }
        ]
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
@settings(max_examples=settings.default.max_examples * 5)
@given(data=st.data())
def test_a_spoilt_file_is_read_or_refused_by_name(writer, tmp_path_factory, name, data):
    path = tmp_path_factory.getbasetemp() / name
    dump = yaml.safe_dump if "yaml" in name else json.dumps
    if data.draw(st.booleans()):
        path.write_bytes(spoilt_bytes(data.draw, dump(FILES[name]).encode()))
    else:
        path.write_text(dump(spoilt_json(data.draw, FILES[name])))
    try:
        number = add_session(writer, SessionRow(name=name), read_steps(path, Redactor(Settings())))
    except TracerError as error:
        assert str(error).startswith(str(path))
    else:
        urls = writer.db.column("select url from exchanges where session_id = ?", number)
        assert len(urls) == len(read_file(path))
