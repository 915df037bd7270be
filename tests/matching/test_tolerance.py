import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.replays import replaying
from tests.support.traffic import (
    RESPONSES,
    ask,
    calls,
    chat,
    exchange,
    said,
    step,
    streamed,
    system,
    user,
)  # fmt: skip

THEN = datetime(2025, 3, 4, 9, 5, 7, tzinfo=UTC)
AT_THEN = {"started_at": THEN.timestamp()}
OLD, OTHER_OLD, NEW, OTHER_NEW = (str(uuid.UUID(int=n * 7**40, version=4)) for n in range(1, 5))


def outcome(recorded, live, settings=None, **options):
    with replaying([chat([user(recorded)], "ok", **AT_THEN)], settings, **options) as client:
        return client.ask(ask(user(live)))


def how(*args, **options):
    return outcome(*args, **options).headers["x-tracer-replay"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f+00:00", "%Y-%m-%d %H:%M:%S", "%A, %B %d, %Y", "%d %b %Y",
        "%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S UTC %Y", "%m/%d/%Y at %I:%M %p", "%d.%m.%Y",
        "%Y年%m月%d日", "%Y-%m-%d (%A)", "%H:%M", "%I:%M:%S %p", "%Y%m%d_%H%M%S", "%s",
        "%A, %B %d", "%a %d %b", "%m/%d/%y", "%Y%m%d", "%Y-%m-%d. It is %A", "%Y-%m-%d_%H-%M-%S",
    ],
)  # fmt: skip
def test_a_reading_of_the_clock_is_tolerated(form):
    def text(moment):
        return f"Now:\n{int(moment.timestamp()) if form == '%s' else moment.strftime(form)}. Go."

    assert how(text(THEN), text(datetime.now(UTC))) == "tolerated"


def test_a_date_or_time_that_is_not_the_clock_is_meant():
    now = datetime.now(UTC)
    assert how("Born 1990-01-01", f"Born {now:%F}") == "miss"
    assert how(f"Due {THEN:%F}", f"Due {now + timedelta(days=5):%F}") == "miss"
    assert how("Meet at 15:00", f"Meet at {now + timedelta(minutes=97):%H:%M}") == "miss"
    assert how("15:00 EST", "15:00 PST") == how("10:00-11:00", "10:00-17:02 ") == "miss"
    assert how(f"On {THEN:%B %d}", f"On {now + timedelta(days=5):%B %d}") == "miss"
    assert how(f"Fly on {THEN:%F}. {OLD}", f"Fly on {THEN:%F}. {NEW}") == "tolerated"


def test_drift_hides_no_change_and_is_left_out_of_the_diff():
    message = outcome(
        f"Today is {THEN:%F}.\nBe brief.", f"Today is {datetime.now():%F}.\nBe long."
    ).text
    assert "- Be brief." in message and "Today" not in message


def test_exact_turns_tolerance_off():
    assert (
        how(OLD, NEW)
        == how("cch=1a2b3", "cch=fffff")
        == how(uuid.uuid4().hex, uuid.uuid4().hex)
        == "tolerated"
    )
    assert how(OLD, NEW, exact=True) == "miss"


def test_uuids_bind_one_to_one_for_the_whole_replay():
    assert (
        how(f"{OLD} {OLD}", f"{NEW} {OTHER_NEW}")
        == how(f"{OLD} {OTHER_OLD}", f"{NEW} {NEW}")
        == "miss"
    )
    recorded = [
        chat([user(f"{verb} {id}")], f"{verb} {name}")
        for verb in ("open", "close")
        for id, name in ((OLD, "first"), (OTHER_OLD, "second"))
    ]
    with replaying(recorded) as client:
        assert "open first" in client.ask(ask(user(f"open {NEW}"))).text
        assert "open second" in client.ask(ask(user(f"open {OTHER_NEW}"))).text
        assert "close second" in client.ask(ask(user(f"close {OTHER_NEW}"))).text
        assert "same old one" in client.ask(ask(user(f"close {uuid.uuid4()}"))).text
        assert "tolerated a change of uuid" in next(iter(client.verdict()["notes"]))


def test_the_answer_gets_the_new_value_even_where_the_stream_split_the_old():
    recorded = exchange(
        ask(user(f"Order {OLD}")), streamed("Sent " + OLD[:5], OLD[5:20], OLD[20:] + ".")
    )
    with replaying([recorded]) as client:
        assert (
            step(ask(), client.ask(ask(user(f"Order {NEW}"))).content).response.text
            == f"Sent {NEW}."
        )


def test_each_round_of_a_repeat_may_bring_new_uuids():
    with replaying([chat([user(OLD)], OLD)], repeat=True) as client:
        for new in (NEW, OTHER_NEW):
            assert new in client.ask(ask(user(new))).text


def test_a_volatile_path_reaches_the_tool_call():
    recorded = chat(
        [user("Read /tmp/run-1/a.txt")], calls(("1", "read", '{"path": "/tmp/run-1/a.txt"}'))
    )
    with replaying([recorded], {"volatile": [r"/tmp/run-\d+"]}) as client:
        assert "/tmp/run-22/a.txt" in client.ask(ask(user("Read /tmp/run-22/a.txt"))).text


def test_ignored_parameters():
    with replaying(
        [chat([user("Hi")], "ok", {"seed": 1})],
        {"ignore_params": ["seed", "messages.*.name", "extra.trace"]},
    ) as client:
        assert (
            client.ask(ask({**user("Hi"), "name": "x"}, seed=2, extra={"other": 1})).status_code
            == 400
        )
        assert (
            client.ask(ask({**user("Hi"), "name": "x"}, seed=2, extra={"trace": 1})).status_code
            == 200
        )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("This is request #41 of the day.", "This is request #107 of the day."),
        ("Work in /tmp/pytest-3/test_a0/data.", "Work in /tmp/pytest-14/test_a0/data."),
        ("Saved to /var/cache/tmpab_x/out", "Saved to /var/cache/tmpzzqw/out"),
        ('{"trace": "9f8e7d6c"}', '{"trace": "0a1b2c3d"}'),
    ],
)
def test_a_miss_that_looks_like_a_made_up_value_names_learn(old, new):
    message = outcome(old, new).json()["error"]["message"]
    assert "tracer learn" in message and "volatile" not in message
    assert "tracer learn" not in outcome(old, new + " Stop.").text


def test_learning_is_not_suggested_for_a_changed_word():
    assert "learn" not in outcome("It is sunny.", "It is hail.").text


def test_a_miss_in_a_huge_prompt_fits_on_a_screen():
    words = [f"rule{n}" for n in range(12_000)]
    changed = [word.upper() if n % 1000 == 500 else word for n, word in enumerate(words)]
    with replaying([chat([system(" ".join(words)), user("Hi")], "ok")]) as client:
        for live, word in ((changed, "RULE500"), ([*words[:6000], "NEW", *words[6000:]], "NEW")):
            message = client.ask(ask(system(" ".join(live)), user("Hi"))).json()["error"]["message"]
            assert len(message.splitlines()) <= 12 and len(message) < 1200
            assert "system prompt" in message and word in message


def test_the_nearest_step_is_found_among_many():
    recorded = [
        chat([user(f"Question {n * 7919}: " + "words " * 30 + "and the end")], "ok")
        for n in range(300)
    ]
    with replaying(recorded) as client:
        reply = client.ask(ask(user(f"Question {200 * 7919}: " + "words " * 30 + "and the start")))
    assert "step 201 of 300" in reply.text


def test_server_held_history_is_expanded_before_matching():
    def recorded(number, text, **held):
        answer = {
            "id": f"resp_{number}",
            "status": "completed",
            "output": [said(f"answer {number}")],
        }
        return exchange({"model": "m", "input": text, **held}, answer, RESPONSES)

    steps = [
        recorded(1, "A"),
        recorded(2, "B"),
        recorded(3, "Go on", previous_response_id="resp_1"),
    ]
    with replaying(steps, repeat=True) as client:

        def status(**body):
            return client.post("/v1/responses", json={"model": "m", **body}).status_code

        assert status(input="Go on", previous_response_id="resp_1") == 200
        assert status(input="Go on", previous_response_id="resp_2") == 400
        assert status(input=[user("A"), said("answer 1"), user("Go on")]) == 200
