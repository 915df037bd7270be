import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pexpect
import pytest
import requests

from tests.support import documents
from tests.support.commands import eventually
from tests.support.traffic import ask, calls, chat, exchange, streamed, user

STRANGER = {"user-agent": "okhttp/4.12.0"}
CLIENT = """
import json, os, urllib.request
for text in "abc":
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    while True:
        try:
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            reply = urllib.request.urlopen(url, json.dumps(request).encode())
            print("GOT", json.load(reply)["choices"][0]["message"]["content"])
            break
        except Exception:
            print("FAILED")
"""


def test_the_prompt_edits_injects_and_goes_live_in_a_terminal(tracer, provider):
    tracer.load(*(chat([user(text)], f"old {text}") for text in "abc"))
    original = tracer.exported()
    tracer.env = {
        "EDITOR": "sed -i s/old/new/",
        "VISUAL": "",
        "OPENAI_BASE_URL": f"{provider.url}/v1",
    }
    child = documents.terminal(
        tracer, f"tracer replay last --step -- {sys.executable} {tracer.write('client.py', CLIENT)}"
    )
    for expected, typed in (
        ("old a", "what"),
        ("until TOOL", "until get_wether"),
        ("No later answer calls 'get_wether'", "edit"),
        ("GOT new a", "fault 500"),
        ("FAILED", "l"),
    ):
        child.expect_exact(expected)
        child.expect_exact("(tracer) ")
        child.sendline(typed)
    child.expect_exact("GOT You said: b\r\nGOT You said: c")
    child.expect(pexpect.EOF)
    assert tracer.exported("s1") == original
    assert [row["replayed"] for row in tracer.exported("s2")] == ["edited", "fault", None, None]


def test_the_api_steps_and_a_pause_outlasts_the_clients_timeout(tracer, provider):
    tracer.load(
        exchange(ask(user("a"), stream=True), streamed("old")),
        chat([user("b")], "old"),
        chat([user("c")], "old"),
    )
    url = tracer.serve("replay", "last", "--step", "--upstream", provider.url).url
    sdk = openai.OpenAI(
        base_url=f"{url}/v1", api_key="test", timeout=1, max_retries=0
    ).chat.completions
    control, pool = httpx.Client(base_url=f"{url}/_tracer", verify=False), ThreadPoolExecutor()

    def decide(wait=0, **command):
        state = eventually(lambda: (now := control.get("/step").json())["paused"] and now)
        time.sleep(wait)
        control.post("/step", json=command).raise_for_status()
        return state

    assert control.post("/step", json={"action": "next"}).status_code == 400
    first = pool.submit(
        lambda: [c.choices[0].delta.content for c in sdk.create(**ask(user("a"), stream=True))]
    )
    assert decide(1.3, action="next")["answer"] == {"text": "old"}
    assert first.result() == ["old", None]

    unrecorded = pool.submit(sdk.create, **ask(user("new")))
    assert "differs" in decide(action="edit", answer={"tool_calls": [{"name": "f"}]})["miss"]
    assert unrecorded.result().choices[0].message.tool_calls[0].function.name == "f"

    second = pool.submit(sdk.create, **ask(user("b")))
    assert decide(1.3, action="live")["step"] == 2
    assert second.result().choices[0].message.content == "You said: b"
    assert len(provider.requests) == 1


def test_with_no_upstream_live_says_so_and_sends_nothing(tracer, provider):
    tracer.load(chat([user("a")], "old"))
    # Whatever left Tracer would come to this proxy.
    tracer.env["HTTP_PROXY"] = provider.url
    url = tracer.serve("replay", "last", "--step").url
    asked = ThreadPoolExecutor().submit(
        httpx.post,
        f"{url}/v1/chat/completions",
        json=ask(user("a")),
        headers={"x-stainless-timeout": "600"},
        timeout=30,
    )
    eventually(lambda: httpx.post(f"{url}/_tracer/step", json={"action": "live"}).is_success)
    assert "no upstream is known" in asked.result().json()["error"]["message"]
    assert not provider.requests


def test_an_upstreams_error_after_a_long_pause_comes_inside_the_stream(tracer, provider):
    tracer.load(exchange(ask(user("a"), stream=True), streamed("old")))
    provider.will(b'{"error": {"message": "Too many"}}', status=429)
    url = tracer.serve("replay", "last", "--step", "--upstream", provider.url).url
    body = ask(user("a"), stream=True)
    with httpx.stream(
        "POST", f"{url}/v1/chat/completions", json=body, headers=STRANGER, timeout=30
    ) as reply:
        httpx.post(f"{url}/_tracer/step", json={"action": "live"}).raise_for_status()
        assert (reply.status_code, b"Too many" in reply.read()) == (200, True)
    assert [row["http_status"] for row in tracer.exported("s2")] == [429]


def test_identical_requests_are_told_apart_and_a_retry_finds_its_pause(tracer):
    tracer.load(*(chat([user("a")], answer) for answer in ("one", "two", "three")))
    url = tracer.serve("replay", "last", "--step").url
    client, pool = httpx.Client(base_url=url, verify=False, timeout=30), ThreadPoolExecutor()

    def send(**more):
        headers = {"x-stainless-timeout": "600"}
        reply = client.post("/v1/chat/completions", json=ask(user("a")), headers=headers, **more)
        return reply.json()["choices"][0]["message"]["content"]

    def waiting(*expected):
        def listed():
            found = client.get("/_tracer/step").json().get("waiting", [])
            return tuple((each["id"], each["answer"]["text"], each["abandoned"]) for each in found)

        eventually(lambda: listed() == expected)

    def decide(**command):
        return client.post("/_tracer/step", json=command)

    first = pool.submit(send)
    waiting(one := (1, "one", False))
    assert isinstance(pool.submit(send, timeout=0.3).exception(), httpx.ReadTimeout)
    waiting(one, (2, "two", True))
    second = pool.submit(send)
    waiting(one, (2, "two", False))

    state = decide(action="edit", id=2, answer={"text": "new"}).json()
    assert (state["id"], state["step"], second.result(), first.done()) == (1, 1, "new", False)
    assert decide(action="next", id=2).json()["error"]["message"] == "Request 2 is not waiting."
    third = pool.submit(send)
    waiting(one, (3, "three", False))
    assert decide(action="continue", id=3).json() == {"paused": False}
    assert (first.result(), third.result()) == ("one", "three")


def test_the_prompt_picks_among_requests_that_wait(tracer):
    tracer.load(*(chat([user(text)], f"old {text}") for text in "ab"))
    child = documents.terminal(tracer, "tracer replay last --step --port 0")
    child.expect(r"Listening on (\S+)\s")
    url, pool, asked = f"{child.match[1]}/v1/chat/completions", ThreadPoolExecutor(), []
    for text, shown in (("a", "old a"), ("b", "Also waiting, for `pick`: 2 (step 2 of 2)")):
        asked.append(pool.submit(httpx.post, url, json=ask(user(text)), timeout=30))
        child.expect_exact(shown)
    for typed, shown in (("pick 9", "Request 9 is not"), ("pick 2", "old b"), ("", "old a")):
        child.sendline(typed)
        child.expect_exact(shown)
    assert "old b" in asked[1].result().text and not asked[0].done()
    child.sendline("next")
    assert "old a" in asked[0].result().text
    child.sendintr()
    child.expect(pexpect.EOF)


class Stepping:
    def __init__(self, tracer, *arguments):
        self.url = tracer.serve("replay", *arguments, "--step").url
        self._pool = ThreadPoolExecutor()

    def send(self, text, post=requests.post, stream=False, timeout=30, **more):
        url, body = f"{self.url}/v1/chat/completions", ask(user(text), stream=stream)
        return self._pool.submit(post, url, json=body, timeout=timeout, **more)

    def paused(self):
        url = f"{self.url}/_tracer/step"
        return eventually(lambda: (now := requests.get(url).json())["paused"] and now)

    def decide(self, action, wait=0, **more):
        """Gives the refusal, if there is one."""
        self.paused()
        time.sleep(wait)
        reply = requests.post(f"{self.url}/_tracer/step", json={"action": action, **more})
        return None if reply.ok else reply.json()["error"]["message"]


def test_a_status_that_is_chosen_late_reaches_the_client(tracer):
    tracer.load(chat([user("a")], "old"), exchange(ask(user("b"), stream=True), streamed("old")))
    replay = Stepping(tracer, "last", "--live")
    asked = [
        replay.send("a", timeout=2),
        replay.send("b", httpx.post, stream=True, timeout=2),
    ]
    time.sleep(2.5)
    assert [replay.decide("fault", fault="429") for _ in asked] == [None, None]
    assert [each.result().status_code for each in asked] == [429, 429]
    retry = replay.send("a", headers={"user-agent": "node"})
    assert replay.decide("fault", wait=1, fault="429") is None
    assert retry.result().status_code == 429
    again = replay.send("a")
    replay.decide("next", wait=1)
    assert again.result().json()["choices"][0]["message"]["content"] == "old"
    assert [row["http_status"] for row in tracer.exported("s2")] == [429, 429, 429, 200]


def test_a_client_that_has_had_its_status_is_not_promised_another(tracer):
    tracer.load(*(chat([user(text)], "old") for text in "ab"))
    replay = Stepping(tracer, "last", "--live", "--fault", "2:503")
    first = replay.send("a", headers=STRANGER)
    assert "too late for a status" in replay.decide("fault", wait=1.5, fault="429")
    replay.decide("next")
    planned = replay.send("b", headers=STRANGER)
    replay.decide("next", wait=1.5)
    assert [first.result().status_code, planned.result().status_code] == [200, 503]
    assert [row["http_status"] for row in tracer.exported("s2")] == [200, 503]


@pytest.mark.parametrize("source", ["last", "script.json"])
def test_a_fault_strikes_as_often_as_told_and_until_needs_a_stop_that_comes(tracer, source):
    names = {"a": "get_city", "b": "get_time", "c": "get_weather"}
    tracer.load(*(chat([user(text)], calls((text, name, "{}"))) for text, name in names.items()))
    script = [{"tool_calls": [{"name": name}], "unoffered": True} for name in names.values()]
    tracer.write("script.json", json.dumps({"script": script}))
    replay = Stepping(tracer, source)

    first = replay.send("a")
    replay.decide("fault", fault="429:3")
    struck = [first.result(), replay.send("a").result(), replay.send("a").result()]
    assert [reply.status_code for reply in struck] == [429] * 3

    fourth = replay.send("a")
    assert replay.decide("until", tool="get_wether") == (
        "No later answer calls 'get_wether'. The nearest: get_weather, get_time."
    )
    assert "No later answer calls 'get_city'" in replay.decide("until", tool="get_city")
    assert replay.decide("until", step=4) == "There is no step 4. The last is 3."
    assert replay.decide("until", tool="get_weather") is None
    assert fourth.result().ok and replay.send("b").result().ok
    last = replay.send("c")
    assert replay.paused()["step"] == 3
    replay.decide("next")
    assert last.result().ok
