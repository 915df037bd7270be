"""Requests that differ and mean the same, and some that look the same and do not."""

import base64
import json
import struct

import pytest

from tests.support.replays import outcome, player_of
from tests.support.traffic import MESSAGES, ask, chat, exchange, system, user
from tracer import decode
from tracer.formats.files import read_file

HI = [user("Hi")]
EMBEDDINGS = "https://llm.test/v1/embeddings"


@pytest.mark.parametrize(
    ("default", "other"),
    [
        ({"n": 1}, {"n": 2}),
        ({"tool_choice": "auto"}, {"tool_choice": "none"}),
        ({"response_format": {"type": "text"}}, {"response_format": {"type": "json_object"}}),
        ({"presence_penalty": 0.0, "stop": []}, {"temperature": 1}),
    ],
)
def test_a_default_equals_a_parameter_that_is_left_out(default, other):
    assert outcome(chat(HI, "ok"), chat(HI, "", default))[0] == "exact"
    assert outcome(chat(HI, "ok", default), chat(HI, ""))[0] == "exact"
    assert outcome(chat(HI, "ok"), chat(HI, "", other))[0] == "miss"


def test_an_empty_system_prompt_is_none():
    assert outcome(chat(HI, "ok"), chat([system(""), *HI], ""))[0] == "exact"
    old, new = (
        exchange(ask(*HI, max_tokens=9, **more), url=MESSAGES) for more in ({}, {"system": ""})
    )
    assert outcome(old, new)[0] == "exact"


def offering(names="ab", required="xy", enum="pq"):
    schema = {"properties": {"x": {"enum": [*enum]}, "y": {}}, "required": [*required]}
    tools = [{"type": "function", "function": {"name": n, "parameters": schema}} for n in names]
    return chat(HI, "ok", {"tools": tools})


def test_the_order_of_tools_required_and_enum():
    others = ({"required": "yx"}, {"names": "ba"}, {"enum": "qp"}, {"enum": "pr"})
    found = [outcome(offering(), offering(**other))[0] for other in others]
    assert found == ["exact", "tolerated", "tolerated", "miss"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (chat([user("One"), user("Two")], "ok"), chat([user("Two"), user("One")], "", {"seed": 1})),
        (chat([user('{"a": ["One", "Two"]}')], "ok"), chat([user('{"a": ["Two", "One"]}')], "")),
    ],
)
def test_a_miss_says_if_only_an_order_differs(old, new):
    message = outcome(old, new)[1]
    assert "only the order of" in message and "- One, Two\n  + Two, One" in message
    assert "{" not in message


def embeddings(texts, **more):
    data = [{"index": n, "embedding": [float(len(text)), 0.5]} for n, text in enumerate(texts)]
    answer = {"data": data, "usage": {"prompt_tokens": 4 * len(texts)}}
    return exchange({"model": "e", "input": texts, **more}, answer, EMBEDDINGS)


def test_embeddings_match_text_by_text():
    player = player_of([embeddings(["a", "bb"]), embeddings(["ccc"])])
    reply = player.answer(decode(embeddings(["ccc", "a"], encoding_format="base64")), False)
    data = json.loads(reply.body)["data"]
    vectors = [struct.unpack("<2f", base64.b64decode(each["embedding"])) for each in data]
    assert vectors == [(3, 0.5), (1, 0.5)] and [each["index"] for each in data] == [0, 1]
    assert len(player.unused()) == 1
    assert player.answer(decode(embeddings(["bb"])), False).status == 200
    assert not player.unused()


def test_embeddings_of_another_text_or_size_miss():
    message = outcome(embeddings(["a", "bb"]), embeddings(["a", "new"]))[1]
    assert "input" in message and "+ new" in message and "user message" not in message
    assert outcome(embeddings(["a"]), embeddings(["a"], dimensions=1))[0] == "miss"


def test_an_error_for_embeddings_is_the_same_in_each_encoding():
    failed = embeddings(["a"]).replace(http_status=404, response_body=b'{"error":{"message":"No"}}')
    asked = decode(embeddings(["a"], encoding_format="base64"))
    assert player_of([failed]).answer(asked, False).status == 404


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("x-tenant-id", "miss"),
        ("x-org-id", "miss"),
        ("helicone-prompt-id", "miss"),
        ("x-portkey-config", "miss"),
        ("x-request-id", "exact"),
        ("x-portkey-api-key", "exact"),
    ],
)
def test_a_header_that_selects_something_counts(name, how):
    old, new = (chat(HI, "ok", request_headers=[(name, value)]) for value in ("acme", "globex"))
    assert outcome(old, new)[0] == how


def test_a_cassette_that_was_filtered_of_a_header_matches_any_value(tmp_path):
    body = ask(*HI, max_tokens=9)
    request = {"method": "POST", "uri": MESSAGES, "body": json.dumps(body), "headers": {}}
    response = {"status": {"code": 200}, "headers": {}, "body": {"string": "{}"}}
    path = tmp_path / "a.yaml"
    path.write_text(json.dumps({"interactions": [{"request": request, "response": response}]}))
    live = exchange(body, url=MESSAGES, request_headers=[("anthropic-beta", "files")])
    assert outcome(read_file(path), live)[0] == "exact"
    assert outcome(exchange(body, url=MESSAGES), live)[0] == "miss"
