"""Among many steps that are equal once masked, a request tries few, and overlooks none."""

import random
import uuid
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from tests.matching.test_clocks import JOURNEYS, SPELLINGS, asked, at
from tests.support.replays import player_of
from tests.support.traffic import NEW_YEAR, chat, exchange, user
from tracer import decode
from tracer.matching.matcher import Matcher

COUNT = 60
KEPT = [uuid.uuid4() for _ in range(COUNT)]


def served(player, text):
    reply = player.answer(decode(chat([user(text)], "")), False)
    assert reply.status == 200, reply.body
    return reply.body


@pytest.fixture
def tried(monkeypatch):
    hits, objection = [], Matcher.objection
    monkeypatch.setattr(Matcher, "objection", lambda *args: hits.append(args) or objection(*args))
    return hits


@pytest.mark.parametrize(
    "own", [lambda n: f"born on {date(1980, 1, 1) + timedelta(days=9 * n)}", KEPT.__getitem__]
)
def test_a_value_that_stays_leads_to_its_step(own, tried):
    def text(number, late):
        now = datetime.fromtimestamp(NEW_YEAR + late, UTC)
        return f"Trace {uuid.uuid4()} at {now.isoformat()}, for the customer {own(number)}"

    steps = [chat([user(text(n, -n))], f"Answer {n}.") for n in range(COUNT)]
    player = player_of(steps)
    for number in random.Random(0).sample(range(COUNT), COUNT):
        assert served(player, text(number, 1)) == steps[number].response_body
    assert len(tried) == COUNT


def test_a_name_that_is_bound_leads_to_its_step(tried):
    steps = [
        chat([user(f"{verb} {name}")], f"{verb} {number}.")
        for verb in ("Open", "Close")
        for number, name in enumerate(KEPT)
    ]
    player, names = player_of(steps), [uuid.uuid4() for _ in KEPT]
    for number, name in enumerate(names):
        assert served(player, f"Open {name}") == steps[number].response_body
    for number in reversed(range(COUNT)):
        assert served(player, f"Close {names[number]}") == steps[COUNT + number].response_body
    assert len(tried) == 2 * COUNT


def test_each_round_gets_equal_steps_in_their_order():
    steps = [chat([user(f"Trace {name}")], f"Answer {n}.") for n, name in enumerate(KEPT[:5])]
    player = player_of(steps, repeat=True)
    for step in steps * 3:
        assert served(player, f"Trace {uuid.uuid4()}") == step.response_body


def test_a_poll_looks_only_at_the_last_answer_and_the_next(tried):
    url = "https://jobs.test/7"
    steps = [exchange(b"", {"done": n}, url, method="GET") for n in range(COUNT)]
    player = player_of(steps)
    for step in [*steps, steps[-1]]:
        assert player.answer(decode(steps[0]), True).body == step.response_body
    assert len(tried) == 2 * COUNT


WEST, EAST = (timezone(timedelta(hours=hours)) for hours in (-12, 14))


@pytest.mark.parametrize(
    ("then", "now", "stored"),
    [
        (*JOURNEYS["into summer time"], False),
        (at("2026-03-01 23:59", WEST), at("2026-05-02 00:01", EAST), True),
    ],
)
def test_no_date_that_would_match_is_left_out(then, now, stored):
    spellings = [*SPELLINGS, lambda moment: f"{moment:%B %Y}", lambda it: f"Today is {it:%A}"]
    shifts = [timedelta(days=days) for days in (-40, -1, 0, 1, 9)]
    steps = [asked(spelt(then + shift), then, stored) for spelt in spellings for shift in shifts]
    matcher, matched = player_of(steps)._matcher, 0
    for spelt in spellings:
        for text in (spelt(now), spelt(now + shifts[0]), spelt(then)):
            request = matcher.read(decode(asked(text, now)), False)
            every, few = (
                [
                    hit
                    for hit in matcher.candidates(request, "all", bindings)
                    if matcher.allows(hit, request, matcher.bindings)
                ]
                for bindings in (None, matcher.bindings)
            )
            assert few == every
            matched += bool(few)
    assert matched > len(spellings)
