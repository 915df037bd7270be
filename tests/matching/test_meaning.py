"""What means something must miss, wherever in a request it stands."""

import json

import pytest

from tests.support.replays import outcome, player_of
from tests.support.traffic import MESSAGES, RESPONSES, ask, chat, exchange, tool_schema, user
from tracer import decode
from tracer.formats.files import read_file
from tracer.formats.recording.write import write_recording
from tracer.matching.differences import shown_change
from tracer.model.canonical import Item, Placed
from tracer.model.exchange import Surroundings
from tracer.settings import Settings

HERE = {"surroundings": Surroundings(zone="UTC")}


def responses(*items, **parameters):
    return exchange({"model": "m", "input": [user("Hi"), *items], **parameters}, url=RESPONSES)


def claude(**parameters):
    return exchange({"model": "m", "messages": [user("Hi")], **parameters}, url=MESSAGES)


def schema(names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names.split()}}


def output(names):
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema(names)}}
    return exchange(ask(user("Hi"), response_format=shape))


def sent(url, *headers, body=b"", **fields):
    return exchange(body, url=url, request_headers=list(headers), **HERE | fields)


NO_MODEL = {"messages": [user("Hi")]}
KINDS = {
    "an output's status": (
        lambda s: responses({"type": "apply_patch_call_output", "call_id": "c", "status": s}),
        "completed", "failed",
    ),
    "a result's status": (
        lambda s: responses({"type": "function_call_output", "call_id": "c", "status": s}),
        "completed", "incomplete",
    ),
    "a hosted call's status": (
        lambda s: responses({"type": "mcp_call", "id": "c", "name": "a", "status": s}),
        "completed", "failed",
    ),
    "a message by id": (lambda n: responses({"role": "assistant", "id": n}), "msg_1", "msg_2"),
    "an input by id": (lambda n: responses({"role": "user", "id": n}), "msg_1", "msg_2"),
    "an image by id": (lambda n: responses({"type": "image_generation_call", "id": n}), "a", "b"),
    "a call by id": (lambda n: responses({"type": "function_call", "id": n}), "fc_1", "fc_2"),
    "prewarm": (lambda on: responses(prompt_cache_options={"prewarm": on}), False, True),
    "an unknown stream option": (lambda n: responses(stream_options={"new": n}), 1, 2),
    "an unknown kind of thread": (lambda kind: claude(thread={"type": kind}), "create", "fork"),
    "diagnostics": (lambda asked: claude(diagnostics=asked), None, {"previous_message_id": None}),
    "unloading a model": (
        lambda time: sent("http://o.test/api/generate", body={"model": "m", "keep_alive": time}),
        "5m", 0,
    ),
    "an output's order": (output, "why answer", "answer why"),
    "an output's order, from sorted": (output, "answer why", "why answer"),
    "a tool's order": (
        lambda names: claude(tools=[{"name": "t", "input_schema": schema(names)}]), "b a", "a b"
    ),
    "an undecoded order": (
        lambda names: sent("https://a.test/v1/x", body={"schema": schema(names)}), "b a", "a b"
    ),
    "a deployment's header": (
        lambda name: sent(
            "https://a.test/v1/chat/completions", ("azureml-model-deployment", name), body=NO_MODEL
        ),
        "small", "large",
    ),
    "a gateway's header": (
        lambda name: sent("https://a.test/v3/ai/language-model", ("ai-language-model-id", name)),
        "a/small", "a/large",
    ),
    "a host, with no model": (
        lambda host: sent(f"https://{host}.test/chat/completions", body=NO_MODEL), "small", "large"
    ),
    "a host that serves one model": (
        lambda host: sent(f"https://{host}.us.models.ai.azure.com/chat/completions", body=ask()),
        "small", "large",
    ),
    "a route in the path": (
        lambda route: sent(f"https://a.test/{route}/v1/chat/completions", body=ask()), "one", "two"
    ),
    "an endpoint": (
        lambda name: sent(f"https://a.test/serving-endpoints/{name}/invocations", body=NO_MODEL),
        "small", "large",
    ),
    "a deployment of Responses": (
        lambda name: sent(
            f"https://a.test/deployments/{name}/responses", body={"model": "m", "input": "Hi"}
        ),
        "small", "large",
    ),
    "a key of data": (
        lambda key: sent(f"https://a.test/v1/x?issue_key={key}"), "PLATFORM-1234", "PLATFORM-9999"
    ),
    "words as a key": (lambda key: sent(f"https://a.test/get?key=reports/{key}.csv"), "q1", "q2"),
    "a tenant": (lambda name: sent(f"https://a.test/tenants/{name}/v1/items"), "acme", "globex"),
    "an operation's header": (
        lambda name: sent("https://a.test/", ("X-Amz-Target", f"DynamoDB_20120810.{name}")),
        "GetItem", "DeleteItem",
    ),
    "a form of answer": (
        lambda kind: sent("https://a.test/pulls/1", ("Accept", kind)), "*/*", "application/x-diff"
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_change_of_meaning_misses(kind, by_proxy, tmp_path):
    make, old, new = KINDS[kind]
    write_recording(file := tmp_path / "a.json", [decode(make(old))], Settings())
    for recorded in (make(old), *read_file(file)):
        assert outcome(recorded, make(old), by_proxy=by_proxy)[0] == "exact"
        how, message = outcome(recorded, make(new), by_proxy=by_proxy)
        assert how == "miss" and len(message.splitlines()) > 2, message


def test_a_bare_gateway_knows_no_host_and_part_of_a_path():
    def how(recorded, path, body=b""):
        return outcome(sent(recorded, body=body), sent(f"http://gateway{path}", body=body))[0]

    tenant = "https://a.test/tenants/acme/v1/items"
    assert how(tenant, "/v1/items") == how(tenant, "/tenants/acme/v1/items") == "exact"
    assert how(tenant, "/tenants/globex/v1/items") == "miss"
    assert how("https://small.test/chat/completions", "/v1/chat/completions", NO_MODEL) == "exact"
    assert how("https://a.test/x/v1/chat/completions", "/y/v1/chat/completions", ask()) == "exact"


def test_a_recording_with_no_value_for_a_header_keeps_replaying():
    def asked(*headers, **fields):
        return sent("https://a.test/v1/chat/completions", *headers, body=ask(), **fields)

    live = asked(("azureml-model-deployment", "small"))
    in_a_database = asked(("azureml-model-deployment", "REDACTED"), ("user-agent", "a"))
    assert outcome(asked(surroundings=None), live)[0] == outcome(in_a_database, live)[0] == "exact"
    assert outcome(asked(), live)[0] == outcome(live, asked())[0] == "miss"


def test_a_recording_whose_keys_a_formatter_sorted_keeps_replaying(tmp_path):
    live = exchange(ask(user("Hi"), tools=[tool_schema("t", why={}, answer={})]))
    write_recording(file := tmp_path / "a.json", [decode(live)], Settings())
    file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True))
    assert outcome(read_file(file), live)[0] == "exact"


def test_retries_with_features_stripped_are_folded_into_the_first_miss():
    player = player_of([chat([user("Be brief")], "ok", {"thinking": True, "seed": 1})])
    changed = [user("Be long")]
    replies = [
        player.answer(decode(chat(changed, "", parameters)), False)
        for parameters in (
            {"thinking": True, "seed": 1},
            {"seed": 1},
            {"model": "other"},
            {"thinking": True, "seed": 1, "messages": [user("Be kind")]},
        )
    ]
    first, other = player.tally.messages()
    assert "+ Be long" in first and "2 more requests" in first and "thinking" not in first
    assert "+ Be kind" in other
    last_seen = json.loads(replies[2].body)["error"]["message"]
    assert last_seen.index("Be long") < last_seen.index("retried") < last_seen.index("other")


@pytest.mark.parametrize("new", ["gpt-5-mini", "gpt-5.1", "openai/gpt-5"])
def test_a_changed_name_is_shown_whole(new):
    _, words = shown_change(*(Placed(Item("model", text=name)) for name in ("gpt-5", new)))
    assert words == [("removed", "gpt-5"), ("added", new)]


def test_the_beta_of_a_login_does_not_count():
    def asked(*betas):
        return sent(MESSAGES, *(("anthropic-beta", beta) for beta in betas), body=ask())

    assert outcome(asked("oauth-2025-04-20"), asked())[0] == "exact"
    assert outcome(asked("oauth-2025-04-20,new"), asked())[0] == "miss"


@pytest.mark.parametrize(
    "name",
    ["x-portkey-provider", "x-portkey-azure-deployment-id", "x-lora-adapter", "x-http-method"],
)
def test_a_header_that_chooses_counts_and_a_key_beside_it_does_not(name, tmp_path):
    def asked(value, key):
        headers = (name, value), ("x-portkey-api-key", key), ("x-portkey-provider-key", key)
        return sent("https://a.test/v1/chat/completions", *headers, body=ask())

    write_recording(file := tmp_path / "a.json", [decode(asked("small", "dummy-1"))], Settings())
    assert "dummy-1" not in file.read_text()
    assert outcome(read_file(file), asked("small", "dummy-2"))[0] == "exact"
    assert outcome(read_file(file), asked("large", "dummy-1"))[0] == "miss"
