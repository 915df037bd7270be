import pytest

from tests.analysis.test_findings import loop
from tests.support.traffic import NEW_YEAR, ask, calls, chat, completion, exchange, user
from tracer import decode
from tracer.analysis.sources import shifts_between
from tracer.settings import Settings

LOOKUP, REFUND = ("lookup", '{"id": 7}', "ok"), ("refund", '{"amount": 20}', "ok")
A, B = ("call_1", "a", "{}"), ("call_2", "b", "{}")


def shifts(old, new, spare=False):
    found = shifts_between([*map(decode, old)], [*map(decode, new)], Settings(), spare)
    return [f"{shift.step} {shift}" for shift in found]


def one(answer, question="Hi", **fields):
    return [chat([user(question)], answer, **fields)]


def since(day):
    call = calls(("call_1", "orders", f'{{"since": "2026-01-{day:02}"}}'))
    return one(call, started_at=NEW_YEAR + (day - 1) * 86400)


CASES = {
    "wording": (one("Hello."), one("Good day."), []),
    "spelling": (loop(LOOKUP), loop(("lookup", '{ "id":7.0 }', "ok")), []),
    "a result": (
        loop(LOOKUP),
        loop(("lookup", '{ "id":7.0 }', "other")),
        ["1 lookup: result ok → other"],
    ),
    "parallel order": (one(calls(A, B)), one(calls(B, A)), []),
    "a retry": (one("x"), [exchange(ask(user("Hi")), http_status=429), *one("x")], []),
    "side by side": (one(calls(A)) + one("x", "Yo"), one("y", "Yo") + one(calls(A)), []),
    "a clock reading": (since(1), since(9), []),
    "a skipped tool": (loop(LOOKUP, REFUND), loop(REFUND), ["1 tools: lookup, refund → refund"]),
    "no tool": (one(calls(A, B)), one("No."), ["1 tools: a + b → none"]),
    "an argument": (
        loop(LOOKUP, REFUND),
        loop(LOOKUP, ("refund", '{"amount": 999, "to": {"iban": "X"}}', "ok")),
        ["2 refund: amount 20 → 999", '2 refund: to absent → {"iban":"X"}'],
    ),
    "a number as text": (
        loop(LOOKUP),
        loop(("lookup", '{"id": "7"}', "ok")),
        ['1 lookup: id 7 → "7"'],
    ),
    "cut short": (
        one("x"),
        [exchange(ask(user("Hi")), completion("x", "length"))],
        ["1 finish: stop → length"],
    ),
    "a refusal": (one("x"), one({"refusal": "No."}), ["1 finish: stop → refusal"]),
    "late in a long loop": (
        loop(*[LOOKUP] * 20),
        loop(*[LOOKUP] * 20, REFUND),
        ["21 tools: …, lookup → …, lookup, refund"],
    ),
}


@pytest.mark.parametrize(("old", "new", "expected"), CASES.values(), ids=CASES)
def test_what_is_behaviour(old, new, expected):
    assert shifts(old, new) == expected


def test_a_conversation_that_is_gone_counts_unless_the_file_may_hold_others():
    old = one("x") + one(calls(A), "Yo")
    assert shifts(old, one("x")) == ["2 tools: a → none"]
    assert shifts(old, one("x"), spare=True) == []
