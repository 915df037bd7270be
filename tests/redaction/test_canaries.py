"""Secrets planted everywhere, through the real recorder, and then looked for everywhere."""

import base64
import json
import re
import threading

import httpx
import pytest
from botocore.eventstream import EventStreamBuffer
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.support.commands import eventually
from tests.support.replays import replaying
from tests.support.traffic import (
    MESSAGES,
    ask,
    chat,
    chunk,
    exchange,
    sse,
    step,
    streamed,
    user,
)
from tracer import decode, open_store
from tracer.cli.commands.export import FORMATS
from tracer.protocols.wire import eventstream
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings

PLACES = """bearer apikey odd cookie1 cookie2 setcookie query userinfo org project mcp mcpheader
subprotocol init oauth"""
C = {name: f"canary{number}x{name}-7f3a9c1e5b" for number, name in enumerate(PLACES.split())}
KEY, OTHER_KEY = "sk-proj-canary0123456789ABCDEFGHIJ", "AIzaCanary0123456789abcdefghijklmnopqrs"


def everything_written(tracer):
    for file in tracer.folder.rglob("*"):
        if file.is_file():
            yield file.name, file.read_bytes()
    with open_store(tracer.db) as store:
        for kept in store.steps():
            yield "decompressed", repr(dict(kept.exchange)).encode() + repr(kept.response).encode()


def test_no_canary_is_written_anywhere(tracer, provider):
    tracer.write("tracer.toml", r"redact = ['\d{3}-\d\d-\d{4}']")
    with serve(
        lambda socket: socket.recv(), "127.0.0.1", 0, select_subprotocol=lambda *a: None
    ) as sockets:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        upstream = provider.url.replace("//", f"//ann:{C['userinfo']}@")
        ws = f"ws=http://127.0.0.1:{sockets.socket.getsockname()[1]}"
        server = tracer.serve("record", "--upstream", upstream, "--upstream", ws, "-o", "out.json")
        with connect(
            f"ws{server.url[4:]}/ws/graphql",
            subprotocols=[f"openai-insecure-api-key.{C['subprotocol']}"],
        ) as socket:
            socket.send(
                json.dumps({"type": "connection_init", "payload": {"authToken": C["init"]}})
            )
    headers = [
        ("authorization", f"Bearer {C['bearer']}"),
        ("x-api-key", C["apikey"]),
        ("x-our-own-thing", C["odd"]),
        ("cookie", f"a={C['cookie1']}"),
        ("cookie", f"b={C['cookie2']}"),
        ("openai-organization", C["org"]),
        ("openai-project", C["project"]),
    ]
    servers = [
        {"type": "url", "authorization_token": C["mcp"], "headers": {"X-Odd": C["mcpheader"]}}
    ]
    body = ask(user(f"Use\n{KEY} for 078-05-1120"), mcp_servers=servers, stream=True)
    client = httpx.Client(
        base_url=server.url, headers=headers, params={"key": C["query"]}, verify=False
    )
    echoed = " ".join(
        value for name, value in C.items() if name not in ("subprotocol", "init", "oauth")
    )
    provider.will(
        json.dumps({"error": {"message": f"Wrong: {echoed}"}}).encode(),
        401,
        {"set-cookie": f"s={C['setcookie']}"},
    )
    assert C["bearer"] in client.post("/v1/chat/completions", json=body).text
    provider.will(json.dumps({"access_token": C["oauth"]}).encode())
    client.post("/oauth/token")

    # The stream stops in the middle of a key for long enough to be saved so.
    provider.will(
        [
            sse(chunk(content="Try " * 30 + OTHER_KEY[:24])),
            gate := threading.Event(),
            streamed(OTHER_KEY[24:], " or 078-", "05-1120."),
        ]
    )
    with client.stream("POST", "/v1/chat/completions", json=body) as reply:
        eventually(
            lambda: tracer.sql(
                "select 1 from messages where status = 'streaming' and text like 'Try%'"
            )
        )
        midway = list(everything_written(tracer))
        gate.set()
        assert OTHER_KEY in step(body, reply.read()).response.text
    server.stop()

    for kind in FORMATS:
        tracer("export", "--format", kind, "-o", f"export.{kind}")
    replay = tracer.serve("replay", "out.json")
    missed = httpx.post(
        f"{replay.url}/v1/chat/completions", json=body | ask(user(f"Drop {KEY}")), headers=headers
    )
    replay.stop()
    login = base64.b64encode(f"ann:{C['userinfo']}".encode())
    for name, content in [*midway, *everything_written(tracer), ("miss", missed.content)]:
        assert not re.search(rb"(?i)canary\d|078-05-1120|" + re.escape(login), content), name
    assert "Drop [REDACTED:" in missed.text and len(tracer.exported()) == 4


def redacted(*args, **fields):
    return Redactor(Settings()).redact(step(*args, **fields))


def test_a_key_split_over_binary_frames_is_masked_and_the_frames_stay_valid():
    deltas = [
        {"contentBlockIndex": 0, "delta": {"text": text}}
        for text in (KEY[:2], KEY[2:20], KEY[20:] + "!")
    ]
    body = b"".join(eventstream.event("contentBlockDelta", delta) for delta in deltas)
    kept = redacted({"messages": []}, body, "https://llm.test/model/m/converse-stream")
    assert re.fullmatch(r"\[REDACTED:\w+\]!", kept.response.text)
    buffer = EventStreamBuffer()
    buffer.add_data(kept.exchange.response_body)
    assert len(list(buffer)) == 3


def test_what_only_looks_like_a_secret_stays_whole():
    sealed = "gAAAAAB-sk-" + "Zx9" * 30
    content = [
        {
            "type": "thinking",
            "thinking": "A task-oriented-risk-assessment-of-things",
            "signature": sealed,
        },
        {"type": "redacted_thinking", "data": sealed},
        {
            "type": "tool_use",
            "id": "t",
            "name": "f",
            "input": {"secretary": "hunter2", "token": "word"},
        },
    ]
    original = exchange(
        ask(user("The test passed"), max_tokens=5),
        {"content": content},
        MESSAGES,
        request_headers=[("x-api-key", "test")],
    )
    kept = Redactor(Settings()).redact(decode(original)).exchange
    assert (kept.request_body, kept.response_body) == (
        original.request_body,
        original.response_body,
    )


@pytest.mark.parametrize(
    ("first", "second", "served"),
    [
        (KEY, OTHER_KEY, True),
        (OTHER_KEY + "x", KEY + "x", True),
        (OTHER_KEY, KEY + "x", False),
        (KEY, KEY, False),
    ],
)
def test_masked_values_still_match_one_to_one_and_come_back_in_the_answer(first, second, served):
    with replaying([chat([user(f"Swap {KEY} for {OTHER_KEY}")], f"Now {OTHER_KEY}")]) as client:
        reply = client.ask(ask(user(f"Swap {first} for {second}")))
    assert (f'"Now {second}"' in reply.text) == (reply.status_code == 200) == served


@pytest.mark.parametrize("shared", [0, 5, 19])
def test_a_key_is_found_where_a_request_parts_from_the_one_before(shared):
    """Only what is new in a request is scanned, and a key may begin in what is not new."""
    key, history = "sk-proj-" + "A1b2" * 10, "Some words. " * 5000
    redactor = Redactor(Settings())
    for text, masked in ((key[:shared], False), (key, True), (f"{key} and more", True)):
        step = redactor.redact(decode(exchange(ask(user(history + text)))))
        assert ("[REDACTED:" in step.request.messages[0].text) == masked
        assert key.encode() not in step.exchange.request_body
