"""The list of runs, usage, and the links from SQL."""

import re
import threading
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.commands import Tracer
from tests.support.traffic import (
    NEW_YEAR,
    ask,
    calls,
    chat,
    chunk,
    exchange,
    result,
    sse,
    streamed,
    user,
    weather_loop,
)
from tests.support.troubles import troubles
from tracer.settings import Settings
from tracer.store.store import open_writer
from tracer.store.writer import SessionRow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("overview")) as tracer:
        tracer.load(*troubles(), name="troubles")
        with open_writer(tracer.db, Settings()) as writer, writer.transaction():
            for _ in range(120):
                writer.session_id(SessionRow(name="later"))
        tracer.url = tracer.serve("ui").url
        yield tracer


def test_one_providers_failed_calls_and_back(site, page):
    page.goto(site.url)
    page.get_by_label("Provider").select_option("openai")
    page.get_by_label("Status").select_option("failed")
    page.get_by_label("Session").select_option(label="troubles")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".runs tbody tr")).to_contain_text(["1 step failed"])
    expect(page.locator(".calls tbody tr")).to_contain_text(["No quota is left"])
    expect(page.get_by_label("Provider")).to_have_value("openai")
    page.go_back()
    expect(page.locator(".runs tbody tr")).to_have_count(3)
    for label in ("Provider", "Status", "Session"):
        expect(page.get_by_label(label)).to_have_value("")
    page.goto(f"{site.url}/?model=gone&session=s2")
    expect(page.get_by_label("Model")).to_have_value("gone")
    expect(page.get_by_label("Session").locator(":checked")).to_have_text("s2 later")


def test_usage_is_a_table_for_the_period_that_it_names(site, page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{site.url}/-/tracer/usage")
    expect(page.locator("h1")).to_contain_text("from 2026-01-01 to 2026-01-02")
    claude = page.get_by_role("region", name="Days").get_by_role("row", name="claude")
    expect(claude.get_by_role("cell").nth(5)).to_have_text("900")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_label("From").fill("2026-01-02")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("h1")).to_contain_text("on 2026-01-02")
    expect(page.locator("main")).not_to_contain_text(re.compile("claude|web_search"))
    expect(page.locator(".whole")).to_contain_text(["$0.0035"])


@pytest.mark.parametrize(
    ("sql", "links"),
    [
        ("select id, run_id, http_status from exchanges where id = 3", ["e3", "r2"]),
        ("select id, input from runs where id = 2", ["r2"]),
        ("select r.id from exchanges e join runs r on r.id = e.run_id where e.id = 3", ["r2"]),
        ("select id, parent_id, exchange_id from messages where id = 2", ["e2"]),
        ("select id, (select input from runs where id = run_id) from tool_calls", []),
        ("select id, (select max(id) from messages) as n from runs where id = 2", ["r2"]),
        ("select id from runs where id in (select 2 from messages join findings)", ["r2"]),
        ("select (select id from runs) id from tool_calls", []),
        ("select id, ' from runs ' from tool_calls", []),
        ("select id /* from runs */ -- from runs\n from tool_calls", []),
        ("select r.id as run, c.* from runs r join findings c on 1 where r.id = 3", ["e5", "r3"]),
        ("select c.id from runs, tool_calls c", []),
        ("select runs.id from tool_calls runs join runs r", []),
        ('select "r"."id" from messages, main."runs" as "r" where r.id = 2 limit 1;', ["r2"]),
        ("select runs.id from messages left join runs on runs.id = 2 limit 1", ["r2"]),
        ("select id from runs union select id from messages", []),
        ("select id from runs union values (7)", []),
        ("with runs as (select id from messages) select id from runs", []),
        ("select id from (select id from messages) runs", []),
        ("select e.parent_id, m.parent_id from exchanges e, messages m", []),
        ("select steps as id from runs", []),
        ("select 'x' as run_id", []),
    ],
)
def test_ids_in_a_query_link_to_their_pages(site, sql, links):
    page = httpx.get(f"{site.url}/tracer", params={"sql": sql}).raise_for_status()
    assert re.findall(r'href="/-/tracer/([erts]\d+)"', page.text) == links


def test_a_hit_links_to_its_step_on_any_page_of_the_run(tracer, page):
    history, steps = [user("Count.")], []
    for number in range(1, 104):
        steps.append(chat(history, answer := calls((f"call_x{number}y", "count", "{}"))))
        history = [*history, answer, result(f"call_x{number}y", rf'{{"n": "\t<i>got{number}"}}')]
    tracer.load(*steps)
    page.goto(tracer.serve("ui").url + "/?q=got102")
    expect(page.locator(".excerpt")).to_have_text('Step 102 tool: {"n": " <i>got102"}')
    page.get_by_role("link", name="Step 102").click()
    expect(page.locator(":target")).to_contain_text("got102")
    expect(page.locator(":target")).to_be_in_viewport()


def test_usage_says_what_it_lacks_and_spaces_days_by_date(tracer, page):
    silent = exchange(ask(user("Hi"), stream=True), streamed("Hello"))
    days = [chat([user(f"Day {n}")], "Yes", started_at=NEW_YEAR + n * 86400) for n in (0, 1, 10)]
    tracer.load(silent, *days)
    page.goto(tracer.serve("ui").url + "/-/tracer/usage")
    expect(page.locator(".totals")).to_contain_text("at least 3,000 → 300")
    expect(page.locator(".whole td:nth-of-type(4)")).to_have_text(
        ["1,000", "1,000", "at least 1,000"]
    )
    chart = page.locator(".chart").first
    expect(chart).to_contain_text("highest: at least 1,100")
    first, second, last = (day.bounding_box()["x"] for day in chart.locator(".day").all())
    assert (last - first) / (second - first) == pytest.approx(10, abs=0.1)


def test_ids_in_a_table_link_too(site):
    assert 'href="/-/tracer/r3"' in httpx.get(f"{site.url}/tracer/findings").text


def test_a_rating_is_posted_replaced_and_taken_back(site):
    for rating, kept in (("up", [("up",)]), ("down", [("down",)]), ("none", [])):
        reply = httpx.post(f"{site.url}/-/tracer/r1/feedback", data={"rating": rating})
        assert (reply.status_code, site.sql("select rating from feedback")) == (303, kept)


def test_an_open_page_sees_that_the_recorder_was_killed(tracer, provider, page):
    recorder = tracer.serve("record", "--upstream", provider.url)
    page.goto(tracer.serve("ui").url)
    expect(page.locator(".welcome code")).to_contain_text(["tracer demo", "tracer import"])

    def send(body):
        with suppress(httpx.HTTPError):
            httpx.post(f"{recorder.url}/v1/chat/completions", json=body, timeout=60)

    call = {"id": "call_a1b", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    provider.will([sse(chunk("tool_calls", tool_calls=[call]), b"[DONE]")])
    send(ask(user("Between steps"), stream=True))
    provider.will([sse(chunk(content="Half")), gate := threading.Event()])
    (stream := threading.Thread(target=send, args=[ask(user("Streams"), stream=True)])).start()
    statuses = page.locator(".runs td > .badge")
    expect(statuses).to_have_text(["streaming", "waiting"], timeout=15_000)
    recorder.process.kill()
    expect(statuses).to_have_text(["interrupted", "interrupted"], timeout=15_000)
    gate.set()
    stream.join()


def test_a_browser_that_opens_the_printed_url_needs_the_token_no_more(tracer, page):
    tracer.load(*weather_loop())
    url = tracer.serve("ui", "--no-open", "--host", "0.0.0.0").url
    address = url.partition("/_session/")[0]
    assert page.goto(address).status == 401
    page.goto(url)
    page.locator(".runs td a").first.click()
    assert "sunny" in page.inner_text("main") and "_session" not in page.url
