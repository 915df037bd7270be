import pytest

from tests.support.traffic import (
    MESSAGES,
    RESPONSES,
    WEATHER_TOOLS,
    ask,
    calls,
    chat,
    completion,
    exchange,
    result,
    said,
    system,
    tool_schema,
    user,
    weather_loop,
)  # fmt: skip
from tracer.analysis.failures import looks_failed
from tracer.store.store import open_store


def loop(*moves, tools=WEATHER_TOOLS):
    """Each move is a tool's name, its arguments and its result."""
    history, steps = [user("Go")], []
    for number, (name, arguments, outcome) in enumerate(moves):
        steps.append(chat(history, answer := calls((f"call_a{number}b", name, arguments)), tools))
        history = [*history, answer, result(f"call_a{number}b", outcome)]
    return [*steps, chat(history, "Done", tools)]


def findings(tracer, exchanges):
    tracer.load(*exchanges)
    return tracer.sql("select kind, exchange_id, message from findings order by exchange_id, id")


PARIS = ("get_weather", '{"code": "PAR"}')
TWO = calls(("call_one1x", *PARIS), ("call_two2x", "get_weather", '{"code": "ROM"}'))
HEALTHY = {
    "a tool loop": weather_loop(),
    "polling": loop((*PARIS, "pending"), (*PARIS, "sunny")),
    "a poll that gets on": loop(*((*PARIS, f"{n}0% done") for n in range(9))),
    "a look at the clock, before and after": loop((*PARIS, "09:00:01"), (*PARIS, "09:00:07")),
    "a result that only speaks of errors": loop(
        (*PARIS, '{"error": null, "note": "No Error: fine"}')
    ),
    "a default in the echoed arguments": [
        chat([user("Go")], calls(("call_a1b", *PARIS)), WEATHER_TOOLS),
        chat(
            [
                user("Go"),
                calls(("call_a1b", "get_weather", '{"code": "PAR", "all": false}')),
                result("call_a1b", "sunny"),
            ],
            "Done",
            WEATHER_TOOLS,
        ),
    ],
    "a forced call for structured output": [
        chat([user("Go")], TWO, {**WEATHER_TOOLS, "tool_choice": "required"})
    ],
    "a schema that points elsewhere": loop(
        ("f", '{"a": 1}', "ok"),
        tools={"tools": [tool_schema("f", a={"$ref": "https://schema.test/a"})]},
    ),
}
UNHEALTHY = {
    "repeated_call": (
        loop((*PARIS, "sunny"), ("get_weather", '{"code":"PAR"}', "sunny")),
        2,
        'code="PAR"',
    ),
    "long_run": (
        loop(*(("get_weather", f'{{"code": "{n}"}}', "sunny") for n in range(44))),
        41,
        "40 steps",
    ),
    "bad_arguments": (loop(("get_weather", '{"code"', "?")), 1, "not valid JSON"),
    "schema_violation": (loop(("get_weather", '{"code": 7}', "?")), 1, "code: 7 is not of type"),
    "unknown_tool": (loop(("launch", "{}", "?")), 1, "launch"),
    "unanswered_call": (
        [
            chat([user("Go")], TWO, WEATHER_TOOLS),
            chat([user("Go"), TWO, result("call_one1x", "a")], "Done", WEATHER_TOOLS),
        ],
        1,
        'code="ROM"',
    ),
    "orphan_result": ([chat([user("Go"), result("call_ghost", "a")], "Done")], 1, "call_ghost"),
    "tool_error": (loop((*PARIS, "ConnectionError: no route")), 1, "no route"),
    "cut_short": ([exchange(ask(user("Go")), completion("It", "length"))], 1, "token limit"),
    "history_rewritten": (
        [chat([user("A")], "yes"), chat([user("A"), said("no"), user("B")], "b")],
        2,
        "- yes\n+ no",
    ),
    "cache_prefix_broken": (
        [
            chat([system("At 9:00."), user("A")], "a"),
            chat([system("At 9:01."), user("A"), said("a"), user("B")], "b"),
        ],
        2,
        "- At 9:00.\n+ At 9:01.",
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_none(tracer, name):
    assert findings(tracer, HEALTHY[name]) == []


@pytest.mark.parametrize("kind", UNHEALTHY)
def test_each_finding_points_at_its_step(tracer, kind):
    exchanges, step, words = UNHEALTHY[kind]
    [found] = findings(tracer, exchanges)
    assert found[:2] == (kind, step) and words in found[2]
    assert words.splitlines()[0] in tracer("show", f"e{step}").stdout


@pytest.mark.parametrize(
    ("times", "outcome", "likeness"),
    [
        (45, "pending", "the same result"),
        (45, '{{"at": "2026-01-01T09:00:{:02}Z"}}', "results that differ only in numbers"),
        (3, '{{"at": "2026-01-01T09:00:{:02}Z"}}', "results that differ only in the time"),
        (4, "pending at 17672256{:02}.5", "results that differ only in the time"),
    ],
)
def test_a_loop_is_one_finding_that_counts_it(tracer, times, outcome, likeness):
    before = [("get_city_code", f'{{"city": "{city}"}}', city) for city in "AB"]
    moves = [(*PARIS, outcome.format(n)) for n in range(times)]
    found = [each for each in findings(tracer, loop(*before, *moves)) if each[0] != "long_run"]
    said = f"was called {times} times, steps 3 to {times + 2}, with {likeness}"
    assert found == [("repeated_call", 4, f'get_weather(code="PAR") {said}')]


def test_two_loops_that_take_turns_are_counted_apart(tracer):
    moves = [(*PARIS, "no"), ("get_weather", '{"code": "ROM"}', "no")] * 3
    assert [message.partition(", with")[0] for _, _, message in findings(tracer, loop(*moves))] == [
        'get_weather(code="PAR") was called 3 times, steps 1 to 5',
        'get_weather(code="ROM") was called 3 times, steps 2 to 6',
    ]


def test_a_call_that_the_session_ends_on_was_never_answered(tracer):
    assert [found[:2] for found in findings(tracer, weather_loop()[:2])] == [("unanswered_call", 2)]


@pytest.mark.parametrize(
    "text",
    [
        '{"success": false}',
        '{"id": 7, "status": "ERROR"}',
        '{"code": 7, "error": {"message": "No"}}',
        "{'ok': False}",
        "Fetching...\nrequests.exceptions.ConnectTimeoutError: no route\n",
        "KeyError('city')",
        "An error occurred while running the tool. Please try again. Error: x",
        "Error executing tool get_weather: x",
        "1 validation error\n\nFix the errors and try again.",
    ],
)
def test_how_tools_usually_fail(text):
    assert looks_failed(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"success": true, "error": ""}',
        '{"error": 0.02, "jobs": [{"status": "failed"}]}',
        "try:\n    go()\nexcept KeyError: pass",
        "Errors are handled as follows: badly",
        "The log says KeyError: x, which is fixed.",
    ],
)
def test_what_only_speaks_of_failure(text):
    assert not looks_failed(text)


def test_a_guess_is_kept_apart_from_what_the_protocol_said(tracer):
    def claude(*messages, content):
        return exchange(ask(*messages), {"content": content}, MESSAGES)

    call = [{"type": "tool_use", "id": "toolu_a1b", "name": "f", "input": {}}]
    failed = [
        {"type": "tool_result", "tool_use_id": "toolu_a1b", "content": "No", "is_error": True}
    ]
    history = user("Hi"), said(call), user(failed)
    told = claude(history[0], content=call), claude(*history, content=[])
    found = findings(tracer, [*told, *loop((*PARIS, '{"success": false}'))])
    assert tracer.sql("select is_error, error_is_guess from tool_calls") == [(1, 0), (1, 1)]
    assert [message.partition(":")[0] for kind, _, message in found if kind == "tool_error"] == [
        "f() failed",
        'get_weather(code="PAR") seems to have failed',
    ]


@pytest.mark.parametrize("as_instructions", [False, True])
def test_the_server_holds_a_system_message_but_not_instructions(tracer, as_instructions):
    def responses(number, **asked):
        answer = {"id": f"resp_{number}", "status": "completed", "output": [said("ok")]}
        tools = [{"type": "function", "name": "f"}]
        return exchange({"model": "m", "tools": tools, **asked}, answer, RESPONSES)

    first = {"input": [system("Be brief."), user("A")]}
    first = {"instructions": "Be brief.", "input": "A"} if as_instructions else first
    steps = responses(1, **first), responses(2, input="B", previous_response_id="resp_1")
    kinds = [kind for kind, _, _ in findings(tracer, steps)]
    assert kinds == ["cache_prefix_broken"] * as_instructions


def counting(times, arguments, outcome, step=1):
    """`#` stands for the counter."""
    texts = ([t.replace("#", str(n * step)) for t in (arguments, outcome)] for n in range(times))
    return loop(*(("f", *each) for each in texts), tools={"tools": [tool_schema("f")]})


@pytest.mark.parametrize(
    ("times", "arguments", "outcome"),
    [
        (3, '{"job": 7, "attempt": #}', "The job is busy"),
        (12, '{"job": 7, "retryCount": #}', "pending"),
        (4, '{"query": "lost order, try #"}', "Try # found nothing"),
        (5, '{"page": #}', '{"page": #, "items": []}'),
        (5, '{"page_number": #}', "Ann, Bob"),
        (10, '{"n": #}', "No results"),
    ],
)
def test_calls_that_differ_only_in_a_counter_are_a_loop(tracer, times, arguments, outcome):
    [(kind, step, message)] = findings(tracer, counting(times, arguments, outcome))
    assert (kind, step) == ("repeated_call", 2)
    assert f"called {times} times, steps 1 to {times}, with only a counter changed" in message


@pytest.mark.parametrize(
    ("times", "arguments", "outcome"),
    [
        (12, '{"page": #}', '{"items": ["order #"]}'),
        (12, '{"offset": #}', "Rows from #"),
        (12, '{"attempt": #}', "running, #% done"),
        (12, '{"order": #}', "Shipped"),
        (12, '{"page": #}', '{"ok": true}'),
        (5, '{"customer": #}', "[]"),
        (2, '{"attempt": #}', "pending"),
    ],
)
def test_pages_and_batches_that_get_on_are_no_loop(tracer, times, arguments, outcome):
    assert findings(tracer, counting(times, arguments, outcome, step=5)) == []


def test_a_loop_comes_first_among_the_findings(tracer):
    tracer.load(*loop(("get_weather", '{"code"', "?"), (*PARIS, "no"), (*PARIS, "no")))
    with open_store(tracer.db) as store:
        [run] = store.runs()
    assert [finding.kind for finding in run.findings] == ["repeated_call", "bad_arguments"]
