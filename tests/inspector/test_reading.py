"""Reading a run in a browser: its text as it was sent, its outline, its notes and its export."""

import base64
import json
import random
import re
import threading

import httpx
import pytest
from playwright.sync_api import expect

from tests.inspector.test_pages import PIXEL, SVG, rich_thread
from tests.support.commands import Tracer
from tests.support.traffic import (
    MESSAGES,
    ask,
    calls,
    chat,
    chunk,
    exchange,
    long_loop,
    result,
    said,
    sse,
    streamed,
    system,
    user,
)
from tracer.inspector.templates import folded
from tracer.model.json_text import indented

pytestmark = pytest.mark.slow

TYPED = "Open __init__.py and src/*/*.py\n\n    in C:\\Users\\me\\.env"
NUMBERS = '{"price":19.90,"count":1e3,"exact":0.1234567890123456789}'
TABLE = "**Sums**\n\n" + "| 1234567.89 " * 9 + "|\n" + "|---" * 9 + "|\n" + "| 7654321.01 " * 9
PHOTO = base64.b64encode(random.Random(1).randbytes(230_000)).decode()
LARGE = (
    b'{"model":"gpt-4o",  "stream":true,"top_p":0.50,"messages":[%b]}'
    % (
        json.dumps(user([{"type": "image_url", "image_url": {"url": f"data:;base64,{PHOTO}"}}]))
    ).encode()
)


def with_numbers(value):
    return json.dumps(value).replace('"NUMBERS"', NUMBERS).encode()


def anthropic_steps():
    def image(call_id, kind, data):
        source = {"type": "base64", "media_type": f"image/{kind}", "data": data}
        content = [{"type": "image", "source": source}]
        return {"type": "tool_result", "tool_use_id": call_id, "content": content}

    uses = [
        {"type": "tool_use", "id": "toolu_left01", "name": "shot", "input": "NUMBERS"},
        {"type": "tool_use", "id": "toolu_right2", "name": "shot", "input": {"side": "right"}},
    ]
    results = [image("toolu_right2", "svg+xml", SVG), image("toolu_left01", "png", PIXEL)]
    for history, content, reason in (
        ([], uses, "tool_use"),
        ([said(uses), user(results)], [{"type": "text", "text": "Seen."}], "end_turn"),
    ):
        answer = {"type": "message", **said(content), "stop_reason": reason}
        request = ask(user("Look twice"), *history, max_tokens=9)
        yield exchange(with_numbers(request), with_numbers(answer), MESSAGES)


def gemini_steps():
    url = "https://llm.test/v1beta/models/gemini-2.5-flash:generateContent"
    call = {"role": "model", "parts": [{"functionCall": {"name": "sum", "args": "NUMBERS"}}]}
    done = {"role": "user", "parts": [{"functionResponse": {"name": "sum", "response": "NUMBERS"}}]}
    for history, content in (
        ([], call),
        ([call, done], {"role": "model", "parts": [{"text": "A"}]}),
    ):
        request = {"contents": [{"role": "user", "parts": [{"text": "Add"}]}, *history]}
        answer = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        yield exchange(with_numbers(request), with_numbers(answer), url)


def turns(count):
    history = [system("Count along.")]
    for number in range(count):
        history += [user(f"Say {number}"), said(f"It is {number}")]
        yield chat(history[:-1], history[-1])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("reading")) as tracer:
        priced = calls(("call_pr1ce", "price", NUMBERS))
        sessions = {
            "rich": rich_thread(),
            "typed": [
                chat([user(TYPED)], priced),
                chat([user(TYPED), priced, result("call_pr1ce", NUMBERS)], TABLE),
            ],
            "anthropic": anthropic_steps(),
            "gemini": gemini_steps(),
            "large": [exchange(LARGE, streamed(*(f"w{n} " for n in range(2010))))],
            "turns": turns(23),
            "long": long_loop(102),
            "runless": [
                exchange(
                    {"model": "text-embedding-3-small", "input": "a needle"},
                    {"error": {"message": "No such model"}},
                    "https://llm.test/v1/embeddings",
                    http_status=404,
                )
            ],
        }
        for name, exchanges in sessions.items():
            tracer.load(*exchanges, name=name)
        tracer.url = tracer.serve("ui").url + "/-/tracer"
        tracer.last = lambda name, key="run_id": tracer.exported(name)[-1][key]
        yield tracer


def test_only_answers_are_rendered_and_a_table_scrolls_by_itself(site, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{site.url}/{site.last('typed')}")
    assert page.locator(".from-user .typed").inner_text() == TYPED
    assert page.locator("div.tool pre").all_text_contents() == [NUMBERS, NUMBERS]
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator(".prose .sideways").evaluate("box => box.scrollWidth > box.clientWidth")
    assert page.locator(".prose td").first.bounding_box()["height"] < 45
    page.get_by_label("Plain text").check()
    expect(page.locator(".prose")).to_be_hidden()
    expect(page.locator(".step").get_by_text("**Sums**")).to_be_visible()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == TABLE


@pytest.mark.parametrize(("name", "times"), [("typed", 2), ("anthropic", 1), ("gemini", 2)])
def test_digits_are_as_sent_where_a_protocol_sends_objects_too(site, name, times):
    assert site("show", name).stdout.count(NUMBERS) == times


def test_indenting_changes_only_white_space():
    text = '{"a":[%s,{},[]],"a":"x, \\"y\\": {z}\\\\","b":%s}' % (NUMBERS, NUMBERS)  # noqa: UP031
    assert '\n      "price": 19.90,\n' in indented(text)
    assert "".join(indented(text).split()) == "".join(text.split())
    assert json.loads(indented(text)) == json.loads(text)
    assert indented(text[:-1]) == text[:-1]


def test_a_long_text_is_folded_and_not_cut():
    html = folded("<b> " * 60_000 + "the end")
    assert html.count("&lt;b&gt; ") == 60_000 and html.endswith("the end</details>")


def test_images_stand_with_their_calls(site, page):
    page.goto(f"{site.url}/{site.last('anthropic')}")
    left, right = page.locator("div.tool").all()
    assert left.locator("img").get_attribute("src").endswith(PIXEL)
    assert right.locator("img").get_attribute("src").endswith(SVG)
    expect(page.locator(".from-tool")).to_have_count(0)


def test_an_exchange_has_its_true_bytes_and_every_event(site, page):
    url = f"{site.url}/{site.last('large', 'id')}"
    assert httpx.get(f"{url}/request").content == LARGE
    assert httpx.get(f"{url}/response").content.endswith(b"[DONE]\n\n")
    page.goto(f"{url}?page=2")
    raw = page.locator("[aria-label='Raw request'] .usual pre")
    assert raw.text_content() == LARGE.decode() and len(raw.inner_text()) < 300
    expect(page.locator(".events")).to_contain_text("w2009")
    expect(page.locator(".pager a").first).to_have_text("← Earlier events")


def test_the_outline_marks_what_happened_and_keys_move_along_it(site, page):
    page.goto(f"{site.url}/t1")
    expect(page.locator(".outline li")).to_contain_text(
        ["failed", "branch r4", "sub-agent r3", "No.", "branch"]
    )
    expect(page.locator("#outline-r1 li").last).to_contain_text("retry")
    expect(page.locator("#outline-r2 li").first).to_contain_text("finding")
    for key, step in ("j", "e1"), ("j", "e2"), ("n", "e3"), ("k", "e2"):
        page.keyboard.press(key)
        expect(page.locator(".outline [aria-current]")).to_have_attribute("href", f"#{step}")
    page.locator("#e5").get_by_role("link", name="Step 2").click()
    expect(page).to_have_url(f"{site.url}/r2#e5")


def test_a_long_run_comes_in_pages_that_links_and_keys_cross(site, page):
    first = site.exported("long")[100]
    page.goto(f"{site.url}/{first['run_id']}#{first['id']}")
    expect(page.locator(".step h3")).to_have_text(["Step 101", "Step 102"])
    expect(page.locator(".outline li")).to_have_count(102)
    expect(page.locator(".outline [aria-current] b")).to_have_text("101")
    page.keyboard.press("k")
    expect(page.locator(".turn:target h3")).to_have_text("Step 100", timeout=15_000)
    expect(page.locator(".step")).to_have_count(100)


def test_a_run_opens_its_thread_at_its_own_place(site, page):
    run = site.last("turns")
    page.goto(f"{site.url}/{run}")
    expect(page.locator(".context summary")).to_contain_text("Count along.")
    page.get_by_role("link", name=site.last("turns", "thread_id"), exact=True).click()
    expect(page.locator(f"#{run}")).to_be_in_viewport()
    expect(page.locator("article")).to_have_count(3)
    page.get_by_role("link", name="Earlier").first.click()
    expect(page.locator("article")).to_have_count(20)


def test_an_export_is_enough_for_a_bug_report(site, page):
    site("export", "r2", "runless", "--format", "html", "-o", "report.html")
    page.goto((site.folder / "report.html").as_uri())
    expect(page.locator(".run-head h2")).to_have_text(["Run r1", "Run r2", "Run r3"])
    expect(page.locator("#all-r2 .turns > .context")).to_contain_text(["Be thorough.", "research"])
    page.locator("div.tool").get_by_role("link", name="r3").click()
    expect(page.locator("#r3")).to_be_in_viewport()
    page.get_by_text("1 earlier run").click()
    expect(page.locator("#e1 .from-user")).to_be_visible()
    expect(page.locator(".sides pre")).to_contain_text(["a needle", "No such model"])


@pytest.mark.slow
def test_a_note_outlives_a_stream_and_a_restart(tracer, provider, page):
    recorder, inspector = tracer.serve("record", "--upstream", provider.url), tracer.serve("ui")
    gate = threading.Event()
    ending = sse(chunk("length", content=" and more"), b"[DONE]")
    provider.will([sse(chunk(content="Some")), gate, ending])
    sent = {"json": ask(user("Go"), stream=True), "timeout": 60}
    client = threading.Thread(
        target=httpx.post, args=[f"{recorder.url}/v1/chat/completions"], kwargs=sent
    )
    client.start()
    page.goto(inspector.url)
    page.get_by_role("link", name="Go", exact=True).click()
    step = page.locator(".step")
    step.get_by_text("Feedback").click()
    note = step.get_by_role("textbox")
    note.fill("too short")
    note.press("Home")
    gate.set()
    client.join()
    expect(step.locator(".findings")).to_be_visible()
    page.keyboard.type("just ")
    expect(note).to_have_value("just too short")

    inspector.stop()
    step.get_by_role("button", name="Down").click()
    expect(step.get_by_role("alert")).to_contain_text("Not saved")
    tracer.start(tracer.program, "ui", "--port", httpx.URL(inspector.url).port)
    step.get_by_role("button", name="Down").click()
    expect(step.locator(".given")).to_have_text("▼ down just too short")
    page.reload()
    step.get_by_text("Feedback").click()
    expect(note).to_have_value("just too short")
    step.get_by_role("button", name="Remove").click()
    expect(step.locator(".given")).to_have_count(0)


def test_small_loops_do_not_push_a_large_one_out_of_a_runs_head(tracer):
    history, steps = [user("Look")], []
    for number, tool in enumerate("aabbcc" + "d" * 11):
        steps.append(chat(history, asked := calls((f"call_{number}", tool, "{}"))))
        history = [*history, asked, result(f"call_{number}", f"Nothing in {tool}")]
    tracer.load(*steps, chat(history, "I give up."))
    html = tracer("export", "r1", "--format", "html").stdout
    head = html.partition('aria-label="Findings"')[2].partition("</ul>")[0]
    assert re.findall(r"(\w)\(\S*\) was called (\d+)", head) == [
        ("d", "11"),
        ("a", "2"),
        ("b", "2"),
    ]
    assert "and 1 more of this kind" in head
