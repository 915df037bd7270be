"""Trying a step again sends only the edit, and loses no answer that was paid for."""

import json
import threading

import httpx
import pytest
from playwright.sync_api import expect

from tests.inspector.test_acting import post, send
from tests.support.traffic import chat, chunk, exchange, sse, user
from tracer.rerun.retyping import as_meant

PAGE = b"<!doctype html><title>Sign in</title>"
VARIANTS = "select status, error from exchanges where origin_id order by id"


def failed_call(url):
    used = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    said = [{"type": "text", "text": "one\r\ntwo\nthree\0\r\n"}]
    outcome = {"type": "tool_result", "tool_use_id": "toolu_1", "content": said, "is_error": True}
    turns = [("user", {"type": "text", "text": "Read"}), ("assistant", used), ("user", outcome)]
    messages = [{"role": role, "content": [block]} for role, block in turns]
    answer = {"content": [{"type": "text", "text": "Sorry"}], "stop_reason": "end_turn"}
    asked = {"model": "claude", "max_tokens": 9, "messages": messages}
    return exchange(asked, answer, f"{url}/v1/messages")


@pytest.mark.slow
def test_one_typed_character_and_a_cleared_flag_are_all_that_changes(tracer, provider, page):
    def sent(count):
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#variants .complete")).to_have_count(count)
        return json.loads(provider.requests[-1].body)

    tracer.load(original := failed_call(provider.url))
    page.goto(f"{tracer.serve('ui').url}/-/tracer/e1/try")
    page.get_by_label("Result of read").press("Control+Home")
    page.keyboard.type("!")
    expected = json.loads(original.request_body)
    [outcome] = expected["messages"][-1]["content"]
    outcome["content"][0]["text"] = "!one\r\ntwo\nthree\0\r\n"
    assert sent(1) == expected
    page.get_by_label("Send it as an error").uncheck()
    del outcome["is_error"]
    assert sent(2) == expected


@pytest.mark.parametrize(
    ("old", "typed", "meant"),
    [
        ("a\r\nb\r\n", "a\nnew\nb\n", "a\r\nnew\r\nb\r\n"),
        ("a\r\nb\nc\rd\r\ne", "A\nb\nc\nd\nE", "A\r\nb\nc\rd\r\nE"),
        ("a\r\nb\r\nc", "a\nc", "a\r\nc"),
        ("a\0b", "a\ufffdb\nc", "a\0b\nc"),
        ("a\r\nb", "", ""),
        ("a\r\nb", "a\rb\n", "a\rb\n"),
    ],
)
def test_line_endings_that_a_browser_changed_are_put_back(old, typed, meant):
    assert as_meant(old, typed) == meant


@pytest.mark.parametrize(
    ("body", "status", "kind"),
    [
        (PAGE, 200, "text/html"),
        (b"", 200, "text/plain"),
        (b'{"status": "ok"}', 200, "application/json"),
        (b"{}", 302, "application/json"),
    ],
)
def test_what_is_no_answer_is_an_error_for_resend_and_rerun(tracer, provider, body, status, kind):
    tracer.load(chat([user("Hi")], "Hello", url=f"{provider.url}/v1/chat/completions"))
    for command, code in ((("rerun", "r1"), 2), (("resend", "e1"), 1)):
        provider.will(body, status, {"content-type": kind})
        said = tracer(*command, code=code).output
        assert f"sent HTTP {status}, but no answer" in said and "same behaviour" not in said
    assert [status for status, _ in tracer.sql(VARIANTS)] == ["interrupted"]


@pytest.fixture
def ui(tracer, provider):
    url = f"{provider.url}/v1/chat/completions"
    tracer.load(chat([user("Hi")], "Hello", {"stream": True}, url=url))
    return tracer.serve("ui")


@pytest.fixture
def gate(provider):
    """The provider stops in the middle of its answer, until this is set."""
    go_on = threading.Event()
    rest = sse(chunk(content=" in full"), chunk("stop"), b"[DONE]")
    provider.will([sse(chunk(content="Paid for")), go_on, rest])
    yield go_on
    go_on.set()


def start(page, ui):
    page.goto(f"{ui.url}/-/tracer/e1/try")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#variants .streaming").first).to_contain_text("Paid for")


@pytest.mark.slow
def test_a_page_of_html_is_shown_as_an_error(ui, provider):
    provider.will(PAGE, headers={"content-type": "text/html"})
    for text in (send(ui.url, "e1").text, httpx.get(f"{ui.url}/-/tracer/e1/try").text):
        assert "but no answer" in text and "&lt;title&gt;Sign in" in text
        assert "same behaviour" not in text


@pytest.mark.slow
def test_a_reloaded_page_follows_the_answer_to_its_end(ui, gate, page):
    start(page, ui)
    page.reload()
    answers = page.locator("#variants .answer")
    expect(answers).to_contain_text("Paid for")
    expect(page.get_by_text("None yet")).to_be_hidden()
    gate.set()
    expect(answers).to_have_id("e2")
    expect(answers).to_contain_text("Paid for in full")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)


@pytest.mark.slow
def test_cancel_ends_a_stalled_call_and_keeps_what_came(tracer, ui, gate, page):
    start(page, ui)
    page.reload()
    cancel = page.get_by_role("button", name="Cancel")
    path = f"e1/try/{cancel.get_attribute('data-cancel')}"
    for action in ("cancel", "follow"):
        assert post(ui.url, f"{path}/{action}", {"origin": "http://other.test"}).status_code == 403
        assert post(ui.url, f"e1/try/unknown/{action}").status_code == 404
    cancel.click()
    expect(page.locator("#variants .answer.cancelled")).to_contain_text("Paid for")
    assert tracer.sql(VARIANTS) == [("cancelled", None)]


@pytest.mark.slow
def test_stopping_the_inspector_keeps_what_came(tracer, ui, gate, page):
    start(page, ui)
    assert ui.stop() == 0
    assert tracer.sql(VARIANTS) == [("interrupted", "Tracer was stopped while this was open.")]
    assert "Paid for" in tracer("show", "e2").stdout
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.locator("#variants .answer")).to_contain_text("Paid for")
