import json

from tests.analysis.test_findings import loop
from tests.support import agents
from tests.support.traffic import NEW_YEAR, chat, system, user

CODE = ("get_city_code", '{"city": "Paris"}', "PAR")
SUNNY = ("get_weather", '{"code": "PAR"}', "sunny")


def diff(tracer, a, b, code=1):
    tracer.load(*a, name="a")
    tracer.load(*b, name="b")
    return json.loads(tracer("diff", "a", "b", "--json", code=code).stdout)


def changes(found):
    return [
        (pair["a"], pair["b"], c["cause"], c["label"])
        for pair in found["pairs"]
        for c in pair["changes"]
    ]


def test_the_model_diverges_and_its_echo_is_not_blamed_on_the_application(tracer):
    found = diff(
        tracer, loop(CODE, SUNNY), loop(CODE, ("get_weather", '{"code": "Paris"}', "sunny"))
    )
    assert changes(found) == [(2, 2, "model", "call of get_weather")]
    shown = tracer("diff", "a", "b", code=1).stdout
    assert '{"code":"[-PAR-]{+Paris+}"}' in shown and "3,000 → 300" in shown


def test_a_changed_result_is_the_applications_doing_and_is_reported_once(tracer):
    found = diff(tracer, loop(CODE, SUNNY), loop((*CODE[:2], "CDG"), SUNNY))
    assert changes(found) == [(2, 2, "application", 'result of get_city_code(city="Paris")')]


def test_steps_align_again_after_an_extra_one(tracer):
    found = diff(
        tracer, loop(CODE, SUNNY), loop(CODE, ("get_city_code", '{"city": "Rome"}', "ROM"), SUNNY)
    )
    assert [(pair["a"], pair["b"]) for pair in found["pairs"]] == [
        (1, 1),
        (None, 2),
        (2, 3),
        (3, 4),
    ]
    assert found["first_divergence"] == {"a": None, "b": 2, "cause": "model"}


def test_todays_date_is_no_difference(tracer):
    days = [
        [
            chat(
                [system(f"Today is 2026-01-{day:02}."), user("Hi")],
                "ok",
                started_at=NEW_YEAR + (day - 1) * 86400,
            )
        ]
        for day in (1, 20)
    ]
    assert diff(tracer, *days, code=0)["same"]


def test_the_same_loop_in_two_protocols_is_the_same(tracer, provider):
    for api in ("chat", "responses"):
        agents.run_at(provider.url, api)
    assert diff(tracer, provider.exchanges[:3], provider.exchanges[3:], code=0)["same"]
    tracer("diff", "a", "nothing", code=2)


def test_a_result_that_ends_a_loop_sooner_is_the_applications_doing(tracer):
    timeout = (*SUNNY[:2], "Error: timeout")
    found = diff(tracer, loop(timeout, timeout, timeout), loop(SUNNY))
    assert found["first_divergence"] == {"a": 2, "b": 2, "cause": "application"}
    assert changes(found)[0][3] == 'result of get_weather(code="PAR")'
    assert {cause for a, b, cause, _ in changes(found) if b is None} == {"application"}


def prompted(text, exchanges):
    def with_prompt(each):
        body = json.loads(each.request_body)
        body["messages"].insert(0, system(text))
        return each.model_copy(update={"request_body": json.dumps(body).encode()})

    return [*map(with_prompt, exchanges)]


def test_a_prompt_after_which_the_model_picks_another_tool_is_the_cause(tracer):
    found = diff(tracer, prompted("Slow", loop(CODE, SUNNY)), prompted("Quick", loop(SUNNY)))
    assert changes(found)[0] == (1, 1, "application", "system prompt")


def test_a_call_that_the_application_adds_shifts_no_other(tracer):
    main = [chat([user(question)], "ok") for question in ("One", "Two")]
    found = diff(tracer, main, [chat([user("Is it safe?")], "yes"), *main])
    assert changes(found) == [(None, 1, "application", "a step that only B has")]
