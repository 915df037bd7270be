"""A tab that was opened before a note was saved must not erase that note."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.inspector.test_acting import inspector
from tests.support.traffic import chat, user


@pytest.mark.slow
def test_a_stale_tab_keeps_the_note_and_a_fresh_one_may_change_it(tracer, page):
    def rate(button, note=None):
        header.get_by_text("Feedback").click()
        if note is not None:
            header.get_by_role("textbox").fill(note)
        header.get_by_role("button", name=button).click()

    tracer.load(chat([user("Hi")], "Hello"))
    with inspector(tracer) as url:
        page.goto(f"{url}/-/tracer/r1")
        header = page.locator("main header")
        tracer("feedback", "r1", "up", "--note", 'Too "short"\nand rude')
        rate("Down")
        expect(header.locator(".given")).to_have_text('▼ down Too "short" and rude')
        rate("Up", "")
        expect(header.locator(".given")).to_have_text("▲ up")


@pytest.mark.parametrize(
    ("rating", "seen", "note", "status", "kept"),
    [
        ("down", "", "", 303, ("down", "New\nnote")),
        ("down", "Old", "Old", 303, ("down", "New\nnote")),
        ("down", "Old", "", 303, ("down", "New\nnote")),
        ("down", "Old", "Mine", 303, ("down", "New\nnote\nMine")),
        ("none", "Old", "Old", 409, ("up", "New\nnote")),
        ("down", "New\r\nnote", "Mine", 303, ("down", "Mine")),
    ],
)
def test_only_a_note_that_was_seen_is_replaced(tracer, rating, seen, note, status, kept):
    tracer.load(chat([user("Hi")], "Hello"))
    tracer("feedback", "e1", "up", "--note", "New\nnote")
    with inspector(tracer) as url:
        form = {"rating": rating, "seen": seen, "note": note}
        assert httpx.post(f"{url}/-/tracer/e1/feedback", data=form).status_code == status
    assert tracer.sql("select rating, note from feedback") == [kept]
