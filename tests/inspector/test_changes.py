"""Compare, and what an exchange's page says of changes and of a stream's parts."""

import pytest
from playwright.sync_api import expect

from tests.analysis.test_findings import PARIS, loop
from tests.support.commands import Tracer
from tests.support.traffic import (
    RESPONSES,
    ask,
    chat,
    chunk,
    exchange,
    said,
    sse,
    system,
    user,
)
from tracer import decode
from tracer.settings import Settings
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

pytestmark = pytest.mark.slow


def responding(number, text, **held):
    output = [{"type": "message", **said([{"type": "output_text", "text": f"Answer {number}"}])}]
    answer = {"id": f"resp_{number}", "object": "response", "status": "completed", "output": output}
    return exchange({"model": "gpt-4o", "input": text, **held}, answer, RESPONSES)


def paragraph(*changed):
    return system(" ".join("CHANGED" if n in changed else f"w{n % 700}" for n in range(4500)))


def calling(index, **function):
    return chunk(tool_calls=[{"index": index, "id": f"c{index}", "function": function}])


STREAM = sse(
    chunk(reasoning_content="Hm."),
    chunk(content="Looking."),
    calling(0, name="find", arguments=""),
    calling(1, name="mail", arguments=""),
    calling(0, arguments='{"id": 1}'),
    calling(1, arguments='{"to": 2}'),
    chunk("tool_calls"),
    b"[DONE]",
)


def sessions():
    broken, mended = (
        loop(("get_weather", '{"code"', "?"), *[(*PARIS, text)] * 2)
        for text in ("unknown", "sunny")
    )
    return {
        "broken": broken,
        "fork": [step.replace(replayed="exact") for step in mended[:2]] + mended[2:],
        "chained": [
            responding(1, "One"),
            responding(2, "Two", previous_response_id="resp_1"),
            responding(3, "Three", previous_response_id="resp_2", temperature=0.5),
        ],
        "conversation": [
            responding(n, text, conversation="conv_1") for n, text in ((4, "A"), (5, "B"))
        ],
        "long": [
            chat([paragraph(), user("Hi")], "Yes"),
            chat([paragraph(9, 2000, 4490), user("Hi"), said("Yes"), user("So?")], "No"),
        ],
        "stream": [exchange(ask(user("Go"), stream=True), STREAM)],
        **{text: [exchange({"say": text}, url="https://odd.test/go")] for text in ("one", "two")},
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("changes")) as tracer:
        with open_writer(tracer.db, Settings(), create=True) as writer:
            for name, exchanges in sessions().items():
                add_session(writer, SessionRow(name=name), map(decode, exchanges))
        yield f"{tracer.serve('ui').url}/-/tracer"


def test_compare_links_the_steps_and_marks_the_replayed(site, page):
    page.goto(f"{site}/diff?a=broken&b=fork")
    marked = page.locator(".heading td").filter(has_text="replayed").get_by_role("link")
    expect(marked).to_have_text(["Step 1", "Step 2"])
    page.get_by_role("link", name="Step 3").last.click()
    expect(page.locator("h1")).to_have_text("Exchange e7")


BROKEN_WORDS = """table => {
  const broken = [], walker = document.createTreeWalker(table, NodeFilter.SHOW_TEXT);
  while (walker.nextNode())
    for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  return broken;
}"""


def test_compare_keeps_words_whole_on_a_phone(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site}/diff?a=broken&b=fork")
    assert page.locator(".compared").evaluate(BROKEN_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_compare_shows_undecoded_calls(site, page):
    page.goto(f"{site}/diff?a=one&b=two")
    expect(page.locator(".findings")).to_contain_text("First divergence at undecoded call 1")
    expect(page.locator(".compared ins")).to_have_text("two")
    expect(page.get_by_role("link", name="Undecoded call 1")).to_have_count(2)


@pytest.mark.parametrize(
    ("ref", "new"), [("e10", ["Two"]), ("e11", ["0.5", "Three"]), ("e13", ["B"])]
)
def test_history_that_the_server_holds_is_no_change(site, page, ref, new):
    page.goto(f"{site}/{ref}")
    expect(page.locator(".pair.change pre")).to_have_text(new)
    expect(page.locator(".pair.change del")).to_have_count(0)


def test_three_small_changes_in_a_long_paragraph_are_three_marks(site, page):
    page.goto(f"{site}/e15")
    prompt = page.locator(".pair.change").filter(has_text="system prompt")
    expect(prompt.locator("del")).to_have_text(["w9", "w600", "w290"])
    expect(prompt.locator("ins")).to_have_text(["CHANGED"] * 3)


def test_a_delta_names_its_part(site, page):
    page.goto(f"{site}/e16")
    deltas = page.locator(".events tr").filter(has_text="part_delta")
    expect(deltas.locator(".part")).to_have_text(
        ["1: reasoning", "2: text", "3: call of find", "4: call of mail"]
    )


def test_a_loop_heads_a_runs_findings(site, page):
    page.goto(f"{site}/r1")
    expect(page.get_by_label("Findings").locator("li").first).to_contain_text("called 2 times")
