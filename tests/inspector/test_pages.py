"""The inspector in a real browser. One database and one server serve the whole module."""

import base64
import json
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.commands import Tracer
from tests.support.traffic import (
    NEW_YEAR,
    WEATHER_TOOLS,
    ask,
    calls,
    chat,
    chunk,
    completion,
    exchange,
    result,
    said,
    sse,
    streamed,
    system,
    tool_schema,
    user,
    weather_loop,
)  # fmt: skip
from tracer.inspector.views.curl import curl_command

pytestmark = pytest.mark.slow

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8"
    "z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SVG = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" onload="top.owned=1"/>').decode()
HOSTILE = (
    "<script>owned=1</script><img src=x onerror='owned=1'> [click](javascript:owned=1) "
    "![pixel](https://tracker.test/a.png) </pre></textarea>"
)


def picture(url):
    return {"type": "image_url", "image_url": {"url": url}}


def rich_thread():
    first = [
        system("Be brief."),
        user([{"type": "text", "text": "我的颜色?"}, picture(f"data:image/png;base64,{PIXEL}")]),
    ]
    delegate = calls(("call_d3legate", "research", '{"task": "Find the colour of this pixel"}'))
    second = [system("Be thorough."), first[1], said("**Blue**"), user("Sure?")]
    billed = completion(delegate)
    billed["usage"]["completion_tokens_details"] = {"reasoning_tokens": 64}
    tools = {"tools": [tool_schema("look"), tool_schema("research")]}
    return [
        exchange(ask(*first), {"error": {"message": "Slow down"}}, http_status=429),
        chat(
            first,
            {**said("**Blue**"), "reasoning_content": "It looks blue."},
            {"tools": [tool_schema("look")]},
        ),
        exchange(ask(*second, **tools), billed),
        chat([user("Find the colour of this pixel")], "Red"),
        chat([*second, delegate, result("call_d3legate", "Error: too dark")], "No.", tools),
        chat([*second[:3], user("Why?")], "Because.", tools),
    ]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("site")) as tracer:
        timed = enumerate(weather_loop(duration_ms=500))
        tracer.load(
            *(item.model_copy(update={"started_at": NEW_YEAR + n}) for n, item in timed),
            name="weather",
        )
        tracer.load(*rich_thread(), name="rich")
        shown = [
            {"type": "text", "text": HOSTILE},
            *map(
                picture,
                [
                    f"data:image/svg+xml;base64,{SVG}",
                    "https://tracker.test/b.png",
                    "javascript:owned=1",
                ],
            ),
        ]
        answer = {**calls((HOSTILE, HOSTILE, HOSTILE)), "content": HOSTILE, "reasoning": HOSTILE}
        tracer.load(
            exchange(ask(system(HOSTILE), user(shown)), completion(answer) | {"model": HOSTILE}),
            name="hostile",
        )
        tracer.url = tracer.serve("ui").url
        yield tracer


def test_home_lists_filters_and_searches_by_keyboard(site, page):
    page.goto(site.url)
    row = page.get_by_role("row", name="What is the weather in Paris?")
    for text in (
        "get_city_code → get_weather",
        "gpt-4o",
        "complete",
        "3,000 → 300",
        "$0.0105",
        "2.5 s",
    ):
        expect(row).to_contain_text(text)
    page.keyboard.press("/")
    page.keyboard.type("颜色\n")
    expect(page.locator(".runs .input a")).to_have_text(["我的颜色?", "Step 1"])
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Session").select_option(label="rich")
    page.get_by_label("With findings").check()
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".runs .input a")).to_have_text(["Why?", "Sure?"])


def test_a_run_shows_each_thing_once_with_a_waterfall(site, page):
    page.goto(f"{site.url}/-/tracer/r1")
    expect(page.locator(".step")).to_have_count(3)
    expect(page.locator(".message")).to_have_count(1)
    expect(page.locator(".context summary")).to_contain_text(["System prompt", "2 tools"])
    expect(page.locator("div.tool").nth(1)).to_contain_text(
        'get_weather 500 ms Arguments{"code": "PAR"} Resultsunny'
    )
    assert (
        page.locator(".waterfall i.tool").first.get_attribute("style") == "left:20.0%;width:20.0%"
    )
    page.get_by_role("link", name="This page's rows").click()
    expect(page.get_by_text("3 rows where run_id = 1")).to_be_visible()
    expect(page.locator(".metadata-description")).to_contain_text("One request and its response")


def test_a_thread_shows_retries_changes_sub_agents_and_branches(site, page):
    page.goto(f"{site.url}/-/tracer/t2")
    for text in (
        "retry of e4",
        "HTTP 429: Slow down",
        "64 reasoning tokens were billed",
        "branch after e5",
    ):
        expect(page.get_by_text(text)).to_be_visible()
    expect(page.locator(".prose strong")).to_have_text("Blue")
    expect(page.locator(".reasoning .prose")).to_be_hidden()
    page.locator(".reasoning summary").press("Enter")
    expect(page.locator(".reasoning .prose")).to_be_visible()
    assert page.locator(".message img").evaluate("image => image.naturalWidth") == 1
    expect(page.locator("#e6 .change")).to_contain_text(["+ Be thorough.", "tool research is new"])
    expect(page.locator("#r3 .findings")).to_contain_text("too dark")
    page.locator("div.tool").get_by_role("link", name="r4").click()
    expect(page.get_by_text("sub-agent of r3")).to_be_visible()


def test_an_exchange_has_both_forms_its_changes_and_curl(site, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{site.url}/-/tracer/e3")
    expect(page.get_by_label("Unified response")).to_contain_text("It is sunny in Paris.")
    expect(page.get_by_label("Raw response")).to_contain_text('"object": "chat.completion"')
    expect(page.locator(".pair.change ins").last).to_have_text("sunny")
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == curl_command(weather_loop()[2])


@pytest.mark.parametrize("text", ["'$(touch owned)'`touch owned`", "\x1b[2J"])
def test_the_curl_command_sends_the_request_and_runs_nothing_else(provider, tool, tmp_path, text):
    tool("curl")
    headers = [("authorization", "REDACTED"), ("x-note", "'; touch owned; '")]
    recorded = exchange(
        f"@{text}".encode(),
        url=f"{provider.url}/a?b=$(touch%20owned)[1-2]",
        request_headers=headers,
    )
    subprocess.run(
        f"API_KEY=mine\n{curl_command(recorded)}",
        shell=True,
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    [seen] = provider.requests
    assert (seen.body, seen.headers["authorization"]) == (recorded.request_body, "Bearer mine")
    assert not list(tmp_path.iterdir())


def test_usage_has_charts_and_views_and_a_dark_scheme(site, page):
    page.goto(f"{site.url}/-/tracer/usage")
    expect(page.locator(".chart b")).to_have_text(["Tokens", "Cost", "Mean latency", "Errors"])
    assert (
        page.locator(".chart").last.locator("i").get_attribute("title") == "2026-01-01 · gpt-4o: 1"
    )
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.get_by_role("link", name="usage_by_tool").click()
    expect(page.get_by_role("cell", name="get_weather")).to_be_visible()


def test_feedback_from_the_page(site, page):
    page.goto(f"{site.url}/-/tracer/r4")
    page.locator(".step").get_by_text("Feedback").click()
    page.get_by_label("Note on e7").fill("It is <b>blue</b>")
    page.locator(".step").get_by_role("button", name="Down").click()
    expect(page.locator(".step .given")).to_have_text("▼ down It is <b>blue</b>")
    assert site.exported("e7")[0]["feedback"][0]["rating"] == "down"


@pytest.mark.parametrize("path", ["", "/r6", "/e10", "/usage", "?q=<script>owned"])
def test_recorded_text_stays_text_and_nothing_is_fetched(site, browser, path):
    # Without the content security policy, which is only the second line of defence.
    with browser.new_context(bypass_csp=True) as context:
        page, asked = context.new_page(), []
        context.route(
            lambda url: not url.startswith(site.url),
            lambda route: (asked.append(route.request.url), route.abort()),
        )
        page.goto(f"{site.url}/-/tracer{path}")
        assert "<script>owned=1" in page.locator("main").text_content()
        assert (page.evaluate("window.owned"), asked) == (None, [])
        expect(
            page.locator("main script, main svg, [href^='javascript'], img:not([src^='data:'])")
        ).to_have_count(0)


def test_plain_datasette_shows_the_same_pages(site):
    server = site.start(
        Path(sys.executable).with_name("datasette"),
        site.db,
        "-p",
        "0",
        ready=r"running on (http://\S+)",
    )
    assert "What is the weather in Paris?" in httpx.get(server.url, timeout=60).text
    calls = httpx.get(f"{server.url}/tracer/tool_calls", timeout=60)
    assert "Each call that a model made" in calls.text
    assert httpx.get(f"{server.url}/-/tracer/r999").status_code == 404
    assert httpx.get(server.url, headers={"host": "evil.test"}).status_code == 403


def first_event(url, last_id):
    with httpx.stream("GET", url, headers={"last-event-id": str(last_id)}, timeout=30) as feed:
        lines = (line for line in feed.iter_lines() if line.startswith(("id:", "data:")))
        return next(lines)[4:], json.loads(next(lines)[6:])


def test_a_run_appears_and_grows_live_and_the_feed_resumes(tracer, provider, page):
    recorder, url = tracer.serve("record", "--upstream", provider.url), tracer.serve("ui").url
    page.goto(url)
    expect(page.get_by_text("No runs yet")).to_be_visible()

    def send(*messages):
        body = ask(user("Live?"), *messages, stream=True, **WEATHER_TOOLS)
        httpx.post(f"{recorder.url}/v1/chat/completions", json=body, timeout=60)

    gate, answer = threading.Event(), calls(("call_l1ve", "get_weather", '{"code": "PAR"}'))
    provider.will(
        [
            sse(chunk(content="Looking")),
            gate,
            sse(chunk("tool_calls", content=" it up", tool_calls=answer["tool_calls"]), b"[DONE]"),
        ]
    )
    (first := threading.Thread(target=send)).start()
    page.get_by_role("link", name="Live?").click()
    expect(page.locator(".step.streaming .prose")).to_have_text("Looking")
    page.evaluate("window.same = true")
    gate.set()
    first.join()
    expect(page.locator(".step.complete .prose")).to_have_text("Looking it up")

    history = [{**answer, "content": "Looking it up"}, result("call_l1ve", "sunny")]
    provider.will(
        [
            sse(
                chunk(
                    "tool_calls",
                    tool_calls=calls(("call_2nd", "get_city_code", '{"city": "x"}'))["tool_calls"],
                )
            )
        ]
    )
    send(*history)
    assert len(tracer.exported()) == 2
    seen, _ = first_event(f"{url}/-/tracer/r1/feed", 0)
    provider.will([streamed("Sunny", ".")])
    send(*history, calls(("call_2nd", "get_city_code", '{"city": "x"}')), result("call_2nd", "X"))
    assert len(tracer.exported()) == 3
    assert [step["id"] for step in first_event(f"{url}/-/tracer/r1/feed", seen)[1]["steps"]] == [
        "e2",
        "e3",
    ]
    expect(page.locator(".step")).to_contain_text(["Resultsunny", "ResultX", "Sunny."])
    expect(page.locator(".step")).to_have_count(3)
    assert page.evaluate("window.same")

    page.goto(f"{url}/-/tracer/e3")
    expect(page.locator(".events tbody tr").filter(has_text="part_delta").first).to_contain_text(
        " ms1: textpart_deltaSunny"
    )
    recorder.stop()
    assert "gpt-4o · complete" in recorder.output and "1 run · " in recorder.output


def test_two_runs_side_by_side(site, page):
    page.goto(f"{site.url}/-/tracer/r3")
    page.get_by_role("link", name="Compare with").click()
    page.get_by_placeholder("a session's name").fill("r5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("First divergence at step 1")).to_be_visible()
    expect(page.locator(".compared ins").first).to_be_visible()


def test_the_html_export_is_one_file_that_needs_nothing(site, page):
    site("export", "r1", "r6", "--format", "html", "-o", "report.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((site.folder / "report.html").as_uri())
    expect(page.locator(".step")).to_have_count(4)
    expect(page.locator(".step").first).to_have_css("border-radius", "10px")
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    expect(page.locator("script, form")).to_have_count(0)


def test_every_table_can_be_browsed(site):
    with httpx.Client(base_url=site.url, timeout=60) as client:
        names = [table["name"] for table in client.get("/tracer.json").json()["tables"]]
        assert {"exchanges", "search"} <= {*names}
        for name in names:
            # Datasette's own count gives up after 5 ms, so it may be missing on a busy machine.
            counted = client.get("/tracer.json", params={"sql": f"select count(*) from [{name}]"})
            assert counted.json()["rows"] == [[*site.sql(f"select count(*) from [{name}]")[0]]]
            assert client.get(f"/tracer/{name}").status_code == 200


def test_the_compare_page_follows_the_prices(tracer):
    tracer.load(*weather_loop())
    tracer.load(chat([user("What is the weather in Paris?")], "Rainy."), name="second")
    page = f"{tracer.serve('ui').url}/-/tracer/diff?a=r1&b=r2"
    assert "$60.00" not in httpx.get(page).text
    tracer.write("tracer.toml", '[prices]\n"*" = { input = 0, output = 200000 }\n')
    tracer("reindex")
    assert "$60.00" in httpx.get(page).text
