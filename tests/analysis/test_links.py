import json

import pytest

from tests.support import corpus
from tests.support.traffic import (
    MESSAGES,
    NEW_YEAR,
    RESPONSES,
    ask,
    calls,
    chat,
    exchange,
    result,
    said,
    system,
    tool_schema,
    user,
    weather_loop,
)  # fmt: skip
from tracer.replay.sources import load_sources
from tracer.settings import Settings


def links(tracer, *exchanges):
    tracer.load(*exchanges)
    return [(row["thread_id"], row["run_id"], row["parent_id"]) for row in tracer.exported()]


def reasons(tracer, column="link_reason"):
    return [row[column] for row in tracer.exported()]


def test_a_tool_loop_is_one_run_and_new_input_starts_the_next(tracer):
    loop = weather_loop()
    history = json.loads(loop[-1].request_body)["messages"]
    more = chat([*history, said("It is sunny in Paris."), user("And Rome?")], "Rain.")
    assert links(tracer, *loop, more) == [
        ("t1", "r1", None), ("t1", "r1", "e1"), ("t1", "r1", "e2"), ("t1", "r2", "e3"),
    ]  # fmt: skip
    assert reasons(tracer) == [None, "tool call id", "tool call id", "history prefix"]


def test_interleaved_agents_with_counted_call_ids_stay_apart(tracer):
    call = calls(("call_0", "look", "{}"))
    first, second = [user("A")], [user("B")]
    done = [call, result("call_0", "seen")]
    steps = chat(first, call), chat(second, call), chat(first + done, "a"), chat(second + done, "b")
    assert [link[2] for link in links(tracer, *steps)] == [None, None, "e1", "e2"]


def test_the_echo_may_be_respelt_and_the_system_prompt_changed(tracer):
    first = chat([system("At 9:00"), user("A")], calls(("1", "look", '{"a": 1, "b": 2}')))
    echo = calls(("renamed", "look", '{"b":2,"a":1.0}'))
    second = chat(
        [system("At 9:01"), user([{"type": "text", "text": "A"}]), echo, result("renamed", "x")],
        "b",
    )
    assert links(tracer, first, second)[1] == ("t1", "r1", "e1")
    assert tracer.sql("select result from tool_calls") == [("x",)]


def test_equal_first_requests_start_separate_threads_and_each_gets_a_child(tracer):
    first, then = chat([user("A")], "a"), chat([user("A"), said("a"), user("B")], "b")
    assert links(tracer, first, first, then, then)[1:] == [
        ("t2", "r2", None), ("t2", "r3", "e2"), ("t1", "r4", "e1"),
    ]  # fmt: skip


def test_a_request_does_not_continue_an_answer_that_came_after_it_began(tracer):
    slow = chat([user("A")], "a", duration_ms=5000)
    early = chat([user("A"), said("a"), user("B")], "b", started_at=NEW_YEAR + 1)
    assert links(tracer, slow, early)[1] == ("t2", "r2", None)


def test_server_held_history(tracer):
    def responses(text, number, **held):
        answer = {"id": f"resp_{number}", "status": "completed", "output": [said("ok")]}
        return exchange({"model": "m", "input": text, **held}, answer, RESPONSES)

    def claude(text, number, thread):
        answer = {"id": f"msg_{number}", "content": [{"type": "text", "text": "ok"}]}
        return exchange(ask(user(text), thread=thread), answer, MESSAGES)

    found = links(
        tracer,
        responses("A", 1),
        responses("A", 2, conversation="conv"),
        claude("A", 3, {"type": "create"}),
        responses("B", 4, previous_response_id="resp_1"),
        responses("B", 5, conversation="conv"),
        responses("C", 6, conversation="conv"),
        claude("B", 7, {"type": "continue", "previous_message_id": "msg_3"}),
        responses("B", 8, previous_response_id="resp_unknown"),
    )
    assert [link[2] for link in found] == [None, None, None, "e1", "e2", "e5", "e3", None]


def test_links_do_not_cross_sessions(tracer):
    first, second, _ = weather_loop()
    tracer.load(first, name="one")
    tracer.load(second, name="two")
    assert reasons(tracer, "parent_id") == [None, None]


def test_a_retry_stays_in_its_run_and_repeats_no_message(tracer):
    first, second, _ = weather_loop()
    failures = [item.model_copy(update={"http_status": 429}) for item in (first, second)]
    assert {
        link[1] for link in links(tracer, failures[0], failures[0], first, failures[1], second)
    } == {"r1"}
    assert reasons(tracer, "retry_of") == [None, "e1", "e2", None, "e4"]
    assert tracer.sql("select count(*) from messages where role in ('user', 'tool')") == [(2,)]


def test_regenerations_and_branches_share_a_thread(tracer):
    start = [user("A"), said("a")]
    steps = [chat([user("A")], "a"), *(chat([*start, user(text)], "x") for text in "BBC")]
    assert links(tracer, *steps)[1:] == [("t1", f"r{number}", "e1") for number in (2, 3, 4)]
    assert reasons(tracer, "relation") == [None, None, "regeneration", "branch"]


def test_an_edited_answer_and_a_trimmed_history(tracer):
    edited = [user("A"), said("a, edited"), user("B")]
    steps = (
        chat([user("A")], "a"),
        chat(edited, "b"),
        chat([user("Summary"), said("b"), user("C")], "c"),
    )
    assert [link[2] for link in links(tracer, *steps)] == [None, "e1", "e2"]
    assert reasons(tracer) == [None, "edited answer", "trimmed history"]


def test_a_trimmed_history_that_fits_two_answers_is_left_apart(tracer):
    steps = chat([user("A")], "ok"), chat([user("B")], "ok"), chat([said("ok"), user("C")], "c")
    assert links(tracer, *steps)[2] == ("t3", "r3", None)


def test_the_headers_override_what_would_be_inferred(tracer):
    def named(messages, **names):
        return chat(messages, "a", request_headers=[(f"X-Tracer-{k}", v) for k, v in names.items()])

    more = [user("A"), said("a"), user("B")]
    steps = [
        named([user("A")], Thread="x", Run="1"),
        named([user("Unrelated")], Thread="x", Run="1"),
        named([user("Other")], Thread="x"),
        named(more, Thread="y", Run="1"),
    ]
    assert links(tracer, *steps) == [
        ("t1", "r1", None),
        ("t1", "r1", None),
        ("t1", "r2", None),
        ("t2", "r3", None),
    ]


@pytest.mark.parametrize("asked", ["Find the height of Everest", "A task in other words"])
def test_a_sub_agent_hangs_under_the_call_that_started_it(tracer, asked):
    call = calls(("call_d3legate", "research", '{"task": "Find the height of Everest"}'))
    tracer.load(
        chat([user("Help")], call),
        chat([user("A stranger")], "Hello"),
        chat([user(asked)], "8,849 m"),
        chat([user("Help"), call, result("call_d3legate", "8,849 m")], "Done"),
    )
    runs = json.loads(tracer("show", "last", "--json").stdout)["runs"]
    assert [run["parent_run_id"] for run in runs] == [None, None, "r1"]
    assert runs[0]["steps"][0]["tool_calls"][0]["sub_runs"] == ["r3"]
    [replayed] = load_sources(["r1"], tracer.db, Settings())
    assert [step.request.messages[0].text for step in replayed.steps] == ["Help", asked, "Help"]


def six_turns(edit, ids="call_x{}y"):
    history, steps = [], []
    for turn in range(6):
        history.append(user(f"Question {turn}"))
        call = calls((call_id := ids.format(turn), "look", "{}"))
        steps.append(chat(edit(history), call, {"tools": [tool_schema("look")]}))
        history += [call, result(call_id, f"Result {turn}")]
        steps.append(chat(edit(history), answer := f"Answer {turn}"))
        history.append(said(answer))
    return steps


def cleared(history):
    old = [message for message in history if message["role"] == "tool"][:-2]
    return [m | {"content": "[cleared]"} if m in old else m for m in history]


def text_only(history):
    start = max(n for n, message in enumerate(history) if message["role"] == "user")
    return [m for m in history[:start] if m["role"] != "tool" and m["content"]] + history[start:]


def middle_dropped(history):
    starts = [n for n, message in enumerate(history) if message["role"] == "user"]
    return history[:4] + history[starts[-2] :] if starts[3:] else history


@pytest.mark.parametrize(
    ("edit", "ids"),
    [
        (cleared, "call_x{}y"),
        (cleared, "call_0"),
        (text_only, "call_x{}y"),
        (middle_dropped, "x{}y"),
    ],
)
def test_an_edited_history_reads_once_and_in_order(tracer, edit, ids):
    found = links(tracer, *six_turns(edit, ids))
    assert found == [("t1", f"r{n // 2 + 1}", f"e{n}" if n else None) for n in range(12)]
    assert set(reasons(tracer, "relation")) == {None}
    spoken = tracer.sql("select text from messages where role != 'tool' and text is not null")
    assert spoken == [(f"{what} {turn}",) for turn in range(6) for what in ("Question", "Answer")]
    kinds = {kind for (kind,) in tracer.sql("select kind from findings")}
    assert kinds == {"history_rewritten", "cache_prefix_broken"}


def test_a_react_loop_is_one_run(tracer):
    first = [user("A")]
    second = [*first, said("Action: look"), user("Observation: seen")]
    third = [*second, said("Done"), user("B")]
    found = links(tracer, chat(first, "Action: look"), chat(second, "Done"), chat(third, "b"))
    assert [run for _, run, _ in found] == ["r1", "r1", "r2"]


def test_a_results_file_starts_no_run_but_the_users_own_does(tracer):
    file = user([{"type": "image_url", "image_url": {"url": "https://files.test/a.png"}}])
    call = calls(("call_f1le", "get_file", "{}"))
    second = [user("A"), call, result("call_f1le", "Attached"), said("OK"), file]
    steps = (
        chat([user("A")], call),
        chat(second, "A cat"),
        chat([*second, said("A cat"), file], "x"),
    )
    assert [run for _, run, _ in links(tracer, *steps)] == ["r1", "r1", "r2"]


@corpus.needs_corpus
@pytest.mark.parametrize(("name", "runs"), [("c199", 2), ("008d", 2), ("b935", 2), ("db62", 1)])
def test_real_hand_overs_are_one_line(tracer, name, runs):
    tracer("import", *corpus.FOLDER.glob(f"*/*-{name}.har"))
    parents = reasons(tracer, "parent_id")
    assert parents == [None, *(f"e{n}" for n in range(1, len(parents)))]
    assert tracer.sql("select count(*) from runs") == [(runs,)]
    twice = "select text from messages where text is not null group by 1 having count(*) > 1"
    assert tracer.sql(twice) == []


def test_a_runs_title_is_what_the_user_asked(tracer):
    parts = ["<system-reminder>Be good.</system-reminder>", "Fix the bug"]
    asked = user([{"type": "text", "text": text} for text in parts])
    tracer.load(chat([asked, user("<session_context>Linux</session_context>")], "Done"))
    assert tracer.sql("select input from runs") == [("Fix the bug",)]


def test_a_clients_request_for_a_title_is_no_run(tracer):
    prompt = system("You are a title generator. You output ONLY a thread title. Nothing else.")
    found = links(tracer, chat([prompt, user("Fix it")], "A fix"), chat([user("Fix it")], "Done"))
    assert [run for _, run, _ in found] == [None, "r1"]
