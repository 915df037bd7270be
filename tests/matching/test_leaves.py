"""Any one changed leaf of a request misses, unless the manual lists it as bookkeeping."""

import json
import re
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings

from tests.support import strategies
from tests.support.commands import ROOT
from tests.support.mutations import leaves, other_than, with_value
from tests.support.replays import player_of
from tests.support.traffic import WRITABLE, exchange, user
from tracer import decode
from tracer.protocols.registry import BUILT_IN


def documented():
    """The rows of the manual's table, as protocols and the paths that do not count in them."""
    text = (ROOT / "docs" / "matching.md").read_text().partition("## Bookkeeping")[2]
    rows = [
        line.split("|")[1:3] for line in text.partition("\n## ")[0].splitlines() if "| `" in line
    ]
    return [[re.findall(r"`(.+?)`", cell) for cell in row] for row in rows]


def is_documented(protocol, path):
    dotted = ".".join(map(str, path))
    return any(
        fnmatchcase(dotted, pattern) or fnmatchcase(dotted, f"{pattern}.*")
        for protocols, patterns in documented()
        for pattern in patterns
        if protocol in protocols or not protocols
    )


def check(url, body, method="POST"):
    recorded = exchange(body, url=f"https://llm.test{url}", method=method)
    player, protocol = player_of([recorded], repeat=True), decode(recorded).protocol
    assert protocol
    for path, value in leaves(body):
        changed = json.dumps(with_value(body, path, other_than(value))).encode()
        reply = player.answer(decode(recorded.model_copy(update={"request_body": changed})), False)
        how = dict(reply.headers)["x-tracer-replay"]
        assert how == "miss" or is_documented(protocol, path), (protocol, path)


@pytest.mark.slow
@pytest.mark.parametrize("codec", WRITABLE, ids=lambda codec: type(codec).__name__)
@settings(max_examples=8)
@given(request=strategies.requests())
def test_in_any_conversation(codec, request):
    check(*codec.encode_request(request))


NEW = {"novel": {"id": "a", "status": "completed", "instructions": "b", "logprobs": 1, "user": "c"}}
OF_OPENAI = {
    "metadata": {"a": "b"}, "user": "u", "store": True, "safety_identifier": "s", **NEW,
    "prompt_cache_key": "k", "prompt_cache_retention": "24h", "service_tier": "flex",
    "prompt_cache_options": {"mode": "implicit", "ttl": "30m", "prewarm": False, **NEW},
    "stream_options": {"include_usage": True, "include_obfuscation": True, **NEW},
}  # fmt: skip
TEXT = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "5m"}, **NEW}
TURNS = [{"role": "user", "content": [TEXT], **NEW}]
OF_GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hi", **NEW}]}], "labels": {"a": "b"}}
ITEMS = [
    {"type": "message", "id": "m1", "status": "completed", **TURNS[0]},
    {"type": "reasoning", "id": "r1", "encrypted_content": "e", "summary": [], **NEW},
    {"type": "function_call", "id": "f1", "call_id": "c1", "name": "t", "arguments": "{}", **NEW},
    {"type": "function_call_output", "id": "o1", "call_id": "c1", "output": "x", **NEW},
    {"role": "assistant", "id": "m2", "status": "completed", "phase": "final", "content": "Hi"},
    {"type": "web_search_call", "id": "w1", "status": "completed", "action": {"query": "q"}},
    {"type": "computer_call", "call_id": "c2", "pending_safety_checks": [{"id": "s1"}]},
    {"type": "computer_call_output", "call_id": "c2", "status": "completed", **NEW},
    {"type": "item_reference", "id": "i1"},
]
WITH_EXTRAS = {
    "/v1/chat/completions": {"messages": TURNS, **OF_OPENAI},
    "/v1/responses": {"input": ITEMS, "instructions": "Be kind", **OF_OPENAI},
    "/v1/completions": {"prompt": "Hi", **OF_OPENAI},
    "/v1/embeddings": {"input": ["a", "b"], "user": "u", "dimensions": 8},
    "/v1/messages": {
        "messages": TURNS,
        "metadata": {"user_id": "u"},
        "thread": {"type": "create", **NEW},
        "diagnostics": {"previous_message_id": "m"},
    },
    "/v1beta/models/g:generateContent": OF_GEMINI,
    "/v1internal:generateContent": {
        "project": "p",
        "user_prompt_id": "u",
        "request": {**OF_GEMINI, "session_id": "s"},
    },
    "/v1beta/interactions": {"input": [{"type": "user_input", "content": [TEXT]}], "store": True},
    "/model/m/converse": {
        "messages": [
            {"role": "user", "content": [{"text": "Hi", **NEW}, {"cachePoint": {"a": 1}}]}
        ],
        "requestMetadata": {"a": "b"},
    },
    "/api/chat": {"messages": [{**user("Hi"), **NEW}], "keep_alive": "5m"},
    "/api/generate": {"prompt": "Hi", "system": "Be kind", "keep_alive": "5m"},
    "/v2/chat": {"messages": TURNS},
    "/v1/chat": {"message": "Hi", "chat_history": [{"role": "CHATBOT", "message": "a", **NEW}]},
}


@pytest.mark.parametrize("url", WITH_EXTRAS)
def test_among_bookkeeping_and_unknown_fields(url):
    check(url, {"model": "m", **WITH_EXTRAS[url], **NEW})


def test_in_a_turn_of_a_socket():
    check("/v1/realtime", {"model": "m", "input": TURNS, "voice": "a"}, "WS")


def test_the_manual_lists_each_ignored_parameter():
    for codec in BUILT_IN:
        for path in codec.ignored_parameters:
            spelt = path.replace("sessionId", "request.session_id")
            assert "=" in path or is_documented(codec.name, [spelt]), (codec.name, path)
