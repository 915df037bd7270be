"""What two runs teach, and what a replay then does with it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.replays import outcome, player_of
from tests.support.traffic import WRITABLE, calls, chat, exchange, result, said, user
from tracer import decode
from tracer.matching.learner import Learner
from tracer.matching.library import Library, Source
from tracer.options import Options
from tracer.policy import Policy
from tracer.protocols.edits.responses import answered_with
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Hooks, Player
from tracer.settings import Settings

CREATE = calls(("c1", "create_order", "{}"))


def lesson_of(recorded, *runs):
    def library():
        return Library([Source("a.json", [*map(decode, recorded)])], Settings())

    seen = [[], []]
    for run, notes in zip(runs, seen, strict=True):
        policy, hooks = Policy("replay", Options()), Hooks(note=notes.append)
        player = Player(library(), Redactor(Settings()), policy, hooks)
        assert [player.answer(decode(each), True).status for each in run] == [200] * len(run)
    return Learner(library()).learn(*seen)


def taught(recorded, *runs):
    lesson = lesson_of(recorded, *runs)
    assert lesson.places and not (lesson.changed or lesson.refused), lesson
    return [each.replace(varies=tuple(lesson.places)) for each in recorded]


def prompt(text, answer="ok"):
    return [chat([user(text)], answer)]


def after_tool(value, answer="ok", more=()):
    text = value if isinstance(value, str) else json.dumps(value)
    return [chat([user("Buy"), CREATE, result("c1", text), *more], answer)]


@pytest.mark.parametrize(
    ("form", "values"),
    [
        (
            "Ticket {} is open.",
            ["V1StGXR8_Z5jdHi6B-myT", "-b_9Qk2LmNoPqRsTuVwXy", "aaBqWeRtYuIoPaSdFgHjK", "x_7-Q"],
        ),
        ("Ticket {}", ["kqzvbw", "mnbvcx", "plokij", "qawsed"]),
        ("pid={}, ready", ["812", "40961", "40975", "77"]),
        ("Serving http://127.0.0.1:{}/a", ["41873", "36001", "52110", "40000"]),
        ("Got <Cart object at {}>", ["0x7f3a2c1b9d50", "0x7fe01c2d3e40", "0x7f1", "0x104b5e2d0"]),
        ("Work in /tmp/agent-{}/out", ["Xk29Qa", "p0ZZtr", "k3j9x0a", "zzTop1"]),
        ("See order-{}.\nThanks", ["17", "18", "19", "2000"]),
        ('{{"rows": [{{"id": {}, "n": 2}}]}}', ["17", "18", "19", "1767225600"]),
        ('{{"log": "started\\n{} workers"}}', ["171", "181", "191", "201"]),
    ],
)
def test_a_value_is_learnt_and_reaches_the_answer(form, values):
    old, first, second, later = values
    answer = f"Its id is {old}."
    recorded = taught(
        prompt(form.format(old), answer), prompt(form.format(first)), prompt(form.format(second))
    )
    how, body = outcome(recorded, *prompt(form.format(later)))
    assert how == "tolerated" and f"Its id is {later}." in body
    assert outcome(recorded, *prompt(form.format(later) + " Stop."))[0] == "miss"
    assert outcome(recorded, *prompt(form.format(later)), exact=True)[0] == "miss"


@pytest.mark.parametrize(
    "written",
    [
        lambda names: json.dumps({"tags": names, "n": 1}),
        lambda names: json.dumps([{"name": name} for name in names]),
        lambda names: "Tags: {" + ", ".join(map(repr, names)) + "}",
        lambda names: f"You may use {', '.join(names)} for this.",
        lambda names: f"Cities: {', '.join(f'New {name}' for name in names)}. Pick one.",
        lambda names: "Rules:\n" + "\n".join(f"- Be {name}." for name in names) + "\n\nGo.",
        lambda names: "\n".join(f"{name} is here" for name in names),
    ],
)
def test_the_order_of_a_set_is_learnt_but_not_its_members(written):
    def run(letters):
        return after_tool(written([letter * 3 for letter in letters]))

    recorded = taught(run("abcd"), run("acbd"), run("abcd"))
    asked = ("dcba", "dcbe", "dcb")
    assert [outcome(recorded, *run(each))[0] for each in asked] == ["tolerated", "miss", "miss"]


def order(id, quantity=7, answer="ok", more=()):
    return after_tool({"id": id, "quantity": quantity}, answer, more)


def test_an_equal_value_elsewhere_is_not_touched():
    ship = calls(("c7", "ship", '{"order_id": 7, "quantity": 7}'))
    ship["content"] = "Order 7 has 7 items, at 7.50 each, due 2020-07-7."
    player = player_of(taught(order(7, answer=ship), order(8), order(9)))
    assert player.answer(decode(*order(12, quantity=12)), False).status == 400
    message = json.loads(player.answer(decode(*order(12)), False).body)["choices"][0]["message"]
    assert message["content"] == "Order 12 has 7 items, at 7.50 each, due 2020-07-7."
    [call] = message["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"order_id": 12, "quantity": 7}
    assert call["id"] == "c7"


@pytest.mark.parametrize(
    ("id", "text", "arguments"),
    [
        (100, "That is $100, or 100 dollars.", '{"order_id": @, "amount": 100}'),
        (1000, "Order @ is made.", '{"id": "@", "limit": 1000}'),
        (3, "It arrives in 3 days, with 3 teas.", "{}"),
        (17, "Created @. Shipping.", '{"invoice": @}'),
        (1, "1. Invoice @ is made.", '{"invoice": @, "page": 1}'),
    ],
)
def test_a_number_with_no_rival_is_told_from_a_measure(id, text, arguments):
    def answer(number):
        made = calls(("c7", "ship", arguments.replace("@", str(number))))
        return made | {"content": text.replace("@", str(number))}

    runs = [after_tool({"id": id + n}, answer(id)) for n in range(4)]
    reply = player_of(taught(*runs[:3])).answer(decode(*runs[3]), False)
    message = json.loads(reply.body)["choices"][0]["message"]
    assert message["content"] == answer(id + 3)["content"]
    assert message["tool_calls"] == answer(id + 3)["tool_calls"]


@pytest.mark.parametrize("nothing", ["None", "undefined"])
def test_a_missing_name_is_no_new_name(nothing):
    recorded = taught(*(prompt(f"Ticket {id}.") for id in ("k3j9x0", "p0ZZt1", "Xk29Qa")))
    assert player_of(recorded).answer(decode(*prompt(f"Ticket {nothing}.")), False).status == 400


def test_a_place_that_also_fits_the_models_own_call_keeps_its_binding():
    def ship(id):
        return calls(("c7", "ship", f'{{"id": {id}}}'))

    def later(id):
        return after_tool({"id": id}, more=[ship(id), result("c7", "sent")])

    first = taught(*(after_tool({"id": id}, ship(17)) for id in (17, 18, 19)))
    place = first[0].varies[0].replace(within="call", tool="ship")
    player = player_of([first[0].replace(varies=(*first[0].varies, place)), *later(17)])
    asked = after_tool({"id": 20}), later(20)
    assert [player.answer(decode(*each), False).status for each in asked] == [200, 200]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("codec", WRITABLE, ids=lambda codec: codec.name)
def test_a_number_reaches_a_call_in_every_protocol(codec, stream):
    def run(number):
        source = decode(chat([user(f"Row {number} is new")], calls(("c1", "get", '{"row": 7}'))))
        request = source.request.replace(stream=stream)
        path, body = codec.encode_request(request)
        asked = decode(exchange(body, url=f"https://llm.test{path}"))
        return [answered_with(asked, source.response).exchange]

    [live] = run(31)
    reply = player_of(taught(run(7), run(8), run(9))).answer(decode(live), False)
    served = decode(live.replace(response_body=reply.body, chunks=[]))
    assert served.response.tool_calls[0].args == {"row": 31}


def test_a_learnt_value_binds_one_to_one_even_if_the_recording_holds_it():
    def run(first, second, again):
        return [*prompt(f"Made row {first}, then row {second}."), *prompt(f"Drop row {again}.")]

    recorded = taught(run(1, 2, 1), run(3, 4, 3), run(5, 6, 5))

    def statuses(*rows):
        player = player_of(recorded)
        return [player.answer(decode(each), False).status for each in run(*rows)]

    assert statuses(2, 3, 2) == [200, 200]
    assert statuses(8, 9, 9) == [200, 400]


def test_an_answer_that_is_sent_back_needs_no_place_of_its_own():
    def later(id):
        return order(id, 1, more=[said(f"Order {id} is made."), user("Thanks")])

    first = taught(order(7, 1, "Order 7 is made."), order(8, 1), order(9, 1))
    player = player_of([*first, *later(7)])
    assert [player.answer(decode(*each), False).status for each in (order(5, 1), later(5))] == [
        200
    ] * 2


def test_only_the_row_that_varies_is_learnt():
    def run(fixed, new):
        return after_tool({"rows": [{"id": fixed}, {"id": new}]})

    recorded = taught(run(1, 20), run(1, 21), run(1, 22))
    assert [outcome(recorded, *run(*ids))[0] for ids in ((1, 50), (2, 50))] == ["tolerated", "miss"]


@pytest.mark.parametrize(
    "texts",
    [
        ("The sky is blue", "The sea was calm", "The dog ate food"),
        ("Status: open", "Status: closed", "Status: pending"),
        ("Status: approved", "Status: rejected", "Status: approved"),
        ("[1, 2]", "[1, 2, 3]", "[1]"),
        ("Ticket a1b2", "Ticket c3d4 is late", "Ticket e5f6"),
    ],
)
def test_more_than_a_value_is_refused(texts):
    lesson = lesson_of(*map(prompt, texts))
    assert lesson.refused and not lesson.places


def test_changed_calls_that_swap_places_do_not_vary():
    def run(*numbers):
        return [each for number in numbers for each in prompt(f"Refund {number} euros")]

    lesson = lesson_of(run(10, 20), run(30, 40), run(40, 30))
    assert len(lesson.changed) == 2 and not lesson.places


SHAPES = [
    lambda values: json.dumps({f"k{n}": value for n, value in enumerate(values)}),
    lambda values: json.dumps({"rows": [{"id": value} for value in values]}),
    lambda values: " and ".join(f"row {value}" for value in values),
    lambda values: " ".join(map(str, values)),
]


@given(
    st.sampled_from(SHAPES),
    st.lists(st.sampled_from(["same", "changed", "varies"]), min_size=1, max_size=8),
    st.randoms(use_true_random=False),
)
def test_a_change_that_was_the_same_in_both_runs_is_never_learnt(shape, fates, chance):
    numbers = iter(chance.sample(range(100, 900), 32))
    old, real = ([next(numbers) for _ in fates] for _ in "ab")

    def run(changed):
        drawn = zip(fates, old, real, strict=True)
        values = (
            next(numbers) if fate == "varies" else new if n in changed else was
            for n, (fate, was, new) in enumerate(drawn)
        )
        return [*values]

    changes = [n for n, fate in enumerate(fates) if fate == "changed"]
    first, second = run(changes), run(changes)
    lesson = lesson_of(*(after_tool(shape(values)) for values in (old, first, second)))
    recorded = [each.replace(varies=tuple(lesson.places)) for each in after_tool(shape(old))]
    assert len(lesson.changed) == len(changes)
    for n in changes:
        assert (
            outcome(recorded, *after_tool(shape([*old[:n], real[n], *old[n + 1 :]])))[0] == "miss"
        )
    if not (changes or lesson.refused):
        assert outcome(recorded, *after_tool(shape(first)))[0] != "miss"


def test_a_volatile_pattern_with_text_around_it_gives_the_answer_the_new_value():
    old, new = "K7Q2M9X4B1", "Z0Z1Z2Z3Z4"
    recorded = after_tool({"id": old}, calls(("c2", "ship", json.dumps({"order": old}))))
    how, body = outcome(recorded, *after_tool({"id": new}), {"volatile": ['id":"[A-Z0-9]{10}']})
    assert how == "tolerated" and new in body and old not in body
