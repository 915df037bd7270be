import json

import httpx
import pytest

from tests.support import agents
from tests.support.replays import player_of
from tests.support.traffic import RESPONSES, ask, chat, exchange, har, step, user
from tracer import decode
from tracer.replay.live import GoLive


@pytest.mark.slow
def test_hits_are_replayed_misses_go_upstream_and_the_whole_is_a_new_session(
    tracer, provider, monkeypatch
):
    agents.run_at(provider.url, "responses")
    tracer.load(*provider.exchanges)
    original = tracer.exported()
    provider.requests.clear()

    monkeypatch.setitem(agents.TOOLS, "get_weather", ("code", "hail"))
    server = tracer.serve("replay", "last", "--live", "--upstream", provider.url)
    assert agents.run_at(server.url, "responses") == "It is hail in Paris."
    assert server.stop() == 0

    [sent] = [json.loads(seen.body) for seen in provider.requests]
    assert "previous_response_id" not in sent
    assert [item.get("type") for item in sent["input"]] == [
        None,
        *["function_call", "function_call_output"] * 2,
    ]
    assert tracer.exported("s1") == original
    assert tracer.sql("select replayed, origin_id, run_id from exchanges where session_id = 2") == [
        ("exact", 1, 2), ("exact", 2, 2), (None, None, 2),
    ]  # fmt: skip
    assert tracer.sql("select input_tokens from runs") == [(300,), (100,)]


def test_the_control_api_loads_only_from_the_served_folders(tracer):
    for name in ("served/a.har", "served/b.har", "private.har"):
        tracer.write(name, har([chat([user("Hi")], f"from {name}")]))
    tracer.write("served/package.json", "{}")
    server = tracer.serve("replay", "served")
    with httpx.Client(base_url=server.url, verify=False) as client:
        for name in ("../private.har", "private.har", str(tracer.folder / "private.har")):
            assert client.post("/_tracer/load", json={"recording": name}).status_code == 404
        assert (
            "exakt" in client.post("/_tracer/load", json={"recording": "b.har", "exakt": True}).text
        )
        loaded = client.post("/_tracer/load", json={"recording": "b.har"}).json()
        assert (len(loaded["unused"]), loaded["served"]) == (1, 0)
        assert "from served/b.har" in client.post("/v1/chat/completions", json=ask(user("Hi"))).text
        assert client.get("/_tracer/verdict").json()["ok"]
        client.post("/v1/chat/completions", json=ask(user("Ho")))
        assert "+ Ho" in client.get("/_tracer/verdict").json()["misses"][0]
        assert client.post("/_tracer/reset").json()["misses"] == []
    assert server.stop() == 1


def test_history_that_goes_live_has_its_masked_values_back():
    settings = {"redact": [r"\w+@example\.test"]}
    first = decode(
        exchange(
            {"input": "I am bob@example.test"},
            {"id": "r", "status": "completed", "output": []},
            RESPONSES,
        )
    )
    player = player_of([first.exchange], settings, "update")
    assert player.answer(first, False).status == 200
    live = player.answer(
        decode(exchange({"input": "And?", "previous_response_id": "r"}, url=RESPONSES)), False
    )
    assert b"I am bob@example.test" in live.body


@pytest.mark.parametrize(("host", "goes"), [("api.openai.com", False), ("local.test", True)])
def test_the_placeholder_key_is_not_sent_to_a_provider(host, goes):
    """The player only decides. Nothing here opens a connection."""
    headers = [("authorization", "Bearer tracer-replay")]
    asked = step(
        ask(user("Hi")), url=f"https://{host}/v1/chat/completions", request_headers=headers
    )
    decision = player_of([], mode="update").answer(asked, False)
    assert decision == GoLive() if goes else b"Set OPENAI_API_KEY" in decision.body
