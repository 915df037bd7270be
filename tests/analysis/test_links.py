import json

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
    user,
    weather_loop,
)  # fmt: skip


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
