"""`tracer replay --step --ui`, with a real SDK on one side and a browser on the other."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from playwright.sync_api import expect

from tests.support.commands import Tracer
from tests.support.traffic import WEATHER_TOOLS, ask, calls, chat, result, user

pytestmark = pytest.mark.slow

HOSTILE = "</textarea><img src=x onerror=alert(1)>"
LOOKUP = calls(("call_1", "get_weather", '{"price": 19.90}'))
HISTORY = [user("Weather?"), LOOKUP, result("call_1", "sunny")]
HTTP = httpx.Client(verify=False, timeout=30)
expect.set_options(timeout=15_000)


def page_of(server):
    return re.search(r"Step through it at (\S+)", server.output)[1]


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("step")) as tracer:
        tracer.write("pyproject.toml", '[tool.tracer]\nallow_origins = ["http://app.test"]\n')
        tracer.load(
            chat([user("Hello there")], HOSTILE),
            chat(HISTORY[:1], LOOKUP, WEATHER_TOOLS),
            chat(HISTORY, "It is sunny.", WEATHER_TOOLS),
        )
        server = tracer.serve("replay", "last", "--step", "--ui")
        yield server
        server.stop()


@pytest.fixture
def send(replay):
    HTTP.post(f"{replay.url}/_tracer/reset").raise_for_status()
    sdk = openai.OpenAI(base_url=f"{replay.url}/v1", api_key="test", max_retries=0, timeout=60)
    create, pool = sdk.chat.completions.create, ThreadPoolExecutor()
    return lambda *said, **more: pool.submit(
        lambda: create(**ask(*said, **more)).choices[0].message
    )


def press(card, *names):
    for name in names:
        card.get_by_role("button", name=name).click()


def test_requests_side_by_side_are_each_decided_and_a_draft_survives(replay, send, page):
    page.goto(page_of(replay))
    hello, lookup = (page.locator(".pause", has_text=f"step {n} of 3") for n in (1, 2))
    first = send(user("Hello there"))
    expect(hello.locator(".answer")).to_contain_text(HOSTILE)
    press(hello, "Edit")
    expect(hello.get_by_label("Text")).to_have_value(HOSTILE)
    hello.get_by_label("Text").fill("A draft")

    second = send(*HISTORY[:1], **WEATHER_TOOLS)
    expect(page.locator("#state")).to_have_text("2 requests are waiting.")
    press(lookup, "Edit")
    expect(lookup.get_by_label("Arguments")).to_have_value('{"price": 19.90}')
    lookup.get_by_label("Arguments").fill('{"price": ')
    press(lookup, "Serve this answer")
    expect(lookup.get_by_role("alert")).to_contain_text("are not JSON")
    lookup.get_by_label("Arguments").fill('{"price": 20.10}')
    press(lookup, "Serve this answer")
    [call] = second.result().tool_calls
    assert (call.id, call.function.arguments, first.done()) == ("call_1", '{"price": 20.10}', False)

    expect(lookup).to_have_count(0)
    press(hello, "Serve this answer")
    assert first.result().content == "A draft"
    expect(page.locator("#decided")).to_contain_text("step 1 of 3: edit")


def test_a_miss_a_fault_until_and_next(replay, send, page):
    page.goto(page_of(replay))
    card, missed = page.locator(".pause"), send(user("Hello world"))
    expect(card.locator("pre del")).to_have_text("there")
    expect(card.locator("pre ins")).to_have_text("world")
    press(card, "Answer it", "Add a tool call")
    card.get_by_label("Tool", exact=True).fill("wave")
    press(card, "Serve this answer")
    assert missed.result().tool_calls[0].function.name == "wave"

    failed = send(user("Hello there"))
    expect(card).to_contain_text("step 1 of 3")
    press(card, "Fault")
    card.get_by_label("Fail with").fill("nonsense")
    press(card, "Serve the fault")
    expect(card.get_by_role("alert")).to_contain_text("'nonsense' is not a fault")
    card.get_by_label("Fail with").fill("429")
    press(card, "Serve the fault")
    assert isinstance(failed.exception(), openai.RateLimitError)

    expect(card).to_have_count(0)
    retried = send(user("Hello there"))
    press(card, "Until")
    card.get_by_label("A step's number").fill("get_wether")
    press(card, "Run to it")
    expect(card.get_by_role("alert")).to_contain_text("The nearest: get_weather.")
    card.get_by_label("A step's number").fill("3")
    press(card, "Run to it")
    assert retried.result().content == HOSTILE
    [called] = send(*HISTORY[:1], **WEATHER_TOOLS).result().tool_calls
    assert called.function.name == "get_weather"
    last = send(*HISTORY, **WEATHER_TOOLS)
    expect(card.locator(".asked > .message")).to_contain_text(re.compile(r"get_weather\s+sunny"))
    page.keyboard.press("Enter")
    assert last.result().content == "It is sunny."


def test_no_other_site_can_decide(replay, send, page):
    page.goto(url := page_of(replay))
    waiting = send(user("Hello there"))
    expect(page.locator(".pause")).to_have_count(1)
    for headers in (
        {},
        {"origin": "null"},
        {"origin": "http://other.test"},
        {"origin": "http://app.test"},
        {"origin": replay.url},
        {"origin": "http://rebound.test", "host": "rebound.test"},
    ):
        reply = HTTP.post(f"{url}/decide", json={"action": "live"}, headers=headers)
        assert reply.status_code == 403, headers
    assert HTTP.get(f"{url}/decide?action=next").status_code == 405
    assert "frame-ancestors 'none'" in HTTP.get(url).headers["content-security-policy"]

    # A decision that is made elsewhere shows on the page.
    HTTP.post(f"{replay.url}/_tracer/step", json={"action": "next"}).raise_for_status()
    assert waiting.result().content == HOSTILE
    expect(page.locator(".pause")).to_have_count(0)


def test_live_names_its_upstream_first_and_the_page_ends_with_the_command(tracer, provider, page):
    tracer.load(chat([user("a")], "old"))
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    client = (
        "import os, urllib.request as r; url = os.environ['OPENAI_BASE_URL'] + '/chat/completions';"
        """print(r.urlopen(url, b'{"model": "gpt-4o", "messages": """
        """[{"role": "user", "content": "a"}]}').read())"""
    )
    server = tracer.serve("replay", "last", "--step", "--ui", "--", sys.executable, "-c", client)
    page.goto(page_of(server))
    press(page, "Live…")
    expect(page.locator("[data-action=live] b")).to_have_text(provider.url.removeprefix("http://"))
    assert not provider.requests
    press(page, "Go live")
    expect(page.locator("#state")).to_contain_text("The replay has ended")
    assert (server.process.wait(30), "You said: a" in server.output) == (0, True)


def test_ui_needs_step(tracer):
    assert "--ui goes with --step" in tracer("replay", "last", "--ui", code=2).output


def test_every_page_leads_back_to_the_stepping(replay, page):
    page.goto(page_of(replay).replace("/step", "/r1"))
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Step").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Step through a replay")
