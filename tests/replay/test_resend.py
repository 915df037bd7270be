import json
import time

import pytest

import tracer as api
from tests.support import agents
from tests.support.traffic import chat, user, weather_loop
from tracer.rerun.destination import key_headers

KEYS = {
    "OPENAI_API_KEY": "openai-key",
    "ANTHROPIC_API_KEY": "claude-key",
    "AZURE_OPENAI_API_KEY": "azure-key",
    "AWS_BEARER_TOKEN_BEDROCK": "aws-key",
}


def test_the_answer_is_a_variant_beside_the_original(tracer, provider):
    tracer.load(*weather_loop())
    before = tracer("show", "r1").stdout
    tracer.env = {**KEYS, "EDITOR": "sed -i s/sunny/hail/", "VISUAL": ""}
    result = tracer("resend", "e3", "--edit", "--model", "other", "--upstream", provider.url)
    assert (result.stdout, provider.requests[0].headers["authorization"]) == (
        "It is hail in Paris.\n",
        "Bearer openai-key",
    )
    [row] = tracer.exported("e4")
    assert [row[key] for key in ("model", "relation", "origin_id", "parent_id", "thread_id")] == [
        "other",
        "variant",
        "e3",
        "e2",
        "t1",
    ]
    assert tracer("show", "r1").stdout == before
    assert len(json.loads(tracer("export", "s1", "--format", "recording").stdout)["steps"]) == 3


def test_python_gets_events_in_another_protocol_with_the_held_history(
    tracer, provider, monkeypatch
):
    agents.run_at(provider.url, "responses", stream=True)
    tracer.load(*provider.exchanges)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "claude-key")
    events = list(api.resend("e3", db=tracer.db, protocol="anthropic", upstream=provider.url))
    sent = provider.requests[-1]
    assert (sent.path, sent.headers["x-api-key"], len(json.loads(sent.body)["messages"])) == (
        "/v1/messages",
        "claude-key",
        5,
    )
    assert api.to_response(events).text == "It is sunny in Paris."
    assert sum(event.type == "part_delta" for event in events) > 1


def test_a_host_that_only_a_file_names_gets_no_key(tracer, provider):
    tracer.load(chat([user("Hi")], "ok", url=f"{provider.url}/v1/chat/completions"))
    tracer.env = KEYS
    provider.will(b'{"error": {"message": "Who are you?"}}', status=401)
    assert "Who are you?" in tracer("resend", "e1", code=1).stderr
    assert "key" not in str(provider.requests[0].headers).lower().replace("keep", "")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1", {"authorization": "Bearer openai-key"}),
        ("http://api.openai.com/v1", {}),
        ("https://api.openai.com.evil.test/v1", {}),
        ("https://api.openai.com@evil.test/v1", {}),
        ("https://api.groq.com/openai/v1", {}),
        ("https://strangers.openai.azure.com/", {}),
        ("https://mine.openai.azure.com/", {"api-key": "azure-key"}),
        ("https://bedrock-runtime.s3.amazonaws.com/", {}),
    ],
)
def test_which_key_may_go_where(url, expected):
    environment = KEYS | {"AZURE_OPENAI_ENDPOINT": "https://mine.openai.azure.com"}
    assert key_headers(url, "openai-chat", False, environment) == expected


@pytest.mark.parametrize("command", ["resend", "rerun"])
def test_loading_the_client_is_not_part_of_the_answers_time(tracer, provider, monkeypatch, command):
    loaded = []
    monkeypatch.setattr("tracer.rerun.resend.trusting", lambda: loaded.append(time.time()) or False)
    tracer.load(chat([user("Hi")], "ok"))
    tracer(command, "e1", "--upstream", provider.url)
    with api.open_store(tracer.db) as store:
        [variant] = store.steps("e2")
    assert loaded[0] <= variant.exchange.started_at


def test_a_list_tells_a_variant_from_what_the_application_ran(tracer, provider):
    tracer.load(chat([user("Hi")], "ok"))
    tracer("resend", "e1", "--upstream", provider.url)
    assert [run["variant_of"] for run in json.loads(tracer("list", "--json").stdout)] == [
        "e1",
        None,
    ]
    assert tracer("list").stdout.count("variant of e1: Hi") == 1
