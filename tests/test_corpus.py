import base64
import json
import re
from urllib.parse import urlsplit

import pytest

from tests.support import corpus
from tests.support.replays import replaying
from tracer.formats.files import read_file
from tracer.redaction.masks import PLACEHOLDER

pytestmark = corpus.needs_corpus


def total(usage, *paths):
    found = []
    for path in paths:
        value = usage
        for key in path.split("."):
            value = (value or {}).get(key)
        found += [value] * (value is not None)
    return sum(found) if found else None


# The provider's counts that add up to our input and output.
USAGE = {
    "openai-chat": ("prompt_tokens", "completion_tokens"),
    "openai-responses": ("input_tokens", "output_tokens"),
    "anthropic": (
        "input_tokens cache_read_input_tokens cache_creation_input_tokens",
        "output_tokens",
    ),
    "gemini": (
        "promptTokenCount toolUsePromptTokenCount",
        "candidatesTokenCount thoughtsTokenCount",
    ),
    "gemini-interactions": (
        "total_input_tokens total_tool_use_tokens",
        "total_output_tokens total_thought_tokens",
    ),
    "bedrock-converse": ("inputTokens cacheReadInputTokens cacheWriteInputTokens", "outputTokens"),
    "cohere": ("tokens.input_tokens", "tokens.output_tokens"),
    "ollama": ("prompt_eval_count", "eval_count"),
    "embeddings": ("total_tokens", ""),
}


def expected_tokens(expected):
    usage = expected["usage"]
    sent, received = (total(usage, *paths.split()) for paths in USAGE[expected["protocol"]])
    thought = total(usage, "completion_tokens_details.reasoning_tokens")
    if thought and sent + received + thought == usage["total_tokens"]:
        received += thought
    return sent, received


def masked(value, pattern):
    return json.loads(re.sub(pattern, "<masked>", json.dumps(value)))


# The model passes these to a tool as `password`. Nothing else may be masked.
PASSWORDS = r"\b(mellon|radiance)\b"


@pytest.mark.parametrize("group", corpus.GROUPS)
def test_every_entry_gives_its_expected_result(tracer, group):
    tracer("import", *corpus.files(group))
    for path in corpus.files(group):
        rows = tracer.exported(path.stem)
        for row, (entry, expected) in zip(rows, corpus.entries(path), strict=True):
            if entry["response"]["status"] >= 400:
                assert row["status"] == "failed" and row["error"]["message"], path
            if expected is None:
                continue
            row, expected = masked(row, PLACEHOLDER), masked(expected, PASSWORDS)
            for name in ("protocol", "streamed", "text", "reasoning"):
                assert row[name] == expected[name], (path, name)
            assert row["raw_finish_reason"] == expected["finish_reason"], path
            assert row["refusal"] == expected.get("refusal"), path
            assert row["status"] == ("failed" if "error" in expected else "complete"), path
            calls = [
                {
                    "id": c["id"],
                    "name": c["name"],
                    "args": c["arguments"] if c["args"] is None else c["args"],
                }
                for c in row["tool_calls"]
            ]
            assert calls == expected["tool_calls"], path
            assert row["vectors"] == expected.get("vectors"), path
            tokens = row["usage"]["input_tokens"], row["usage"]["output_tokens"]
            assert tokens == expected_tokens(expected), path
    assert tracer.sql("select problem from exchanges where problem like '%failed with%'") == []


def body_of(content):
    encoded = "base64" in (content.get("encoding"), content.get("_encoding"))
    return base64.b64decode(content["text"]) if encoded else content.get("text", "").encode()


@pytest.mark.parametrize("group", corpus.GROUPS)
def test_every_entry_replays_byte_for_byte(group):
    for path in corpus.files(group):
        with replaying(read_file(path)) as client:
            for entry, _ in corpus.entries(path):
                request, url = entry["request"], urlsplit(entry["request"]["url"])
                reply = client.request(
                    request["method"],
                    f"{url.path}?{url.query}",
                    headers=[(item["name"], item["value"]) for item in request["headers"]],
                    content=body_of(request.get("postData", {})),
                )
                assert reply.headers["x-tracer-replay"] == "exact", (path, reply.text)
                assert reply.status_code == entry["response"]["status"], path
                assert reply.content == body_of(entry["response"]["content"]), path


def test_the_tools_that_openai_ran_show_their_results(tracer):
    paths = [p for p in corpus.files("openai-responses") if p.stem[-4:] in ("bb57", "d6d1", "6423")]
    tracer("import", *paths)
    query = "select distinct name, is_error, result from tool_calls where provider_run"
    rows = tracer.sql(query)
    assert {(name, failed) for name, failed, _ in rows} == {
        ("search_events", 1),
        ("ask_question", 0),
        ("code_interpreter", 0),
    }
    results = {name: text for name, _, text in rows}
    assert results["search_events"] == "An unknown error occurred while executing the tool."
    assert "is a Python agent framework" in results["ask_question"]
    assert tracer.sql("select kind from findings") == [("tool_error",)]
