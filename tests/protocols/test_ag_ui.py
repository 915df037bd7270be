"""The streams between a chat front end and its back end."""

import json
import uuid

import pytest
from ag_ui import core
from ag_ui.encoder import EventEncoder
from websockets.sync.client import connect

from tests.support.replays import replaying
from tests.support.sockets import got, sent, socket_of
from tracer import Exchange, decode
from tracer.formats import ag_ui
from tracer.protocols.steps.turns import turns_of
from tracer.settings import Settings
from tracer.store.store import runs_in

QUESTION = {"id": "m1", "role": "user", "content": "Weather?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"at":1}'}}
CALLED = {"id": "m2", "role": "assistant", "toolCalls": [CALL]}
RESULT = {"id": "m3", "role": "tool", "toolCallId": "c1", "content": "sunny"}
CALLING = [
    core.ToolCallStartEvent(tool_call_id="c1", tool_call_name="weather"),
    core.ToolCallArgsEvent(tool_call_id="c1", delta='{"at"'),
    core.ToolCallArgsEvent(tool_call_id="c1", delta=":1}"),
    core.ToolCallEndEvent(tool_call_id="c1"),
]
RAN = core.ToolCallResultEvent(message_id="m3", tool_call_id="c1", content="sunny")
GRAPHQL = [("sec-websocket-protocol", "graphql-transport-ws")]


def saying(*pieces):
    deltas = [core.TextMessageContentEvent(message_id="m4", delta=piece) for piece in pieces]
    start = core.TextMessageStartEvent(message_id="m4", role="assistant")
    return [start, *deltas, core.TextMessageEndEvent(message_id="m4")]


def run_of(asked, *events):
    ids = {"thread_id": asked["threadId"], "run_id": asked["runId"]}
    return [core.RunStartedEvent(**ids), *events, core.RunFinishedEvent(**ids)]


def asking(*messages, thread="t1", run="r1", **more):
    return {"threadId": thread, "runId": run, "messages": list(messages), "state": {}, **more}


def posted(body, frames, path="/agent", at=0):
    return Exchange(
        uid=uuid.uuid4().hex,
        started_at=1_790_000_000 + at,
        method="POST",
        url=f"https://app.test{path}",
        request_body=json.dumps(body).encode(),
        http_status=200,
        response_headers=[("content-type", "text/event-stream")],
        response_body="".join(frames).encode(),
    )


def over_sse(asked, *events, **more):
    return posted(asked, map(EventEncoder().encode, run_of(asked, *events)), **more)


def as_json(event):
    return event.model_dump(mode="json", by_alias=True)


def test_a_conversation_is_a_thread_with_a_run_for_each_question():
    answer = {"id": "m4", "role": "assistant", "content": "Sunny."}
    again = {"id": "m5", "role": "user", "content": [{"type": "text", "text": "Sure?"}]}
    exchanges = [
        over_sse(asking(QUESTION), *CALLING, RAN, *saying("Sun", "ny.")),
        over_sse(asking(QUESTION, thread="t2"), *saying("Rain."), at=1),
        over_sse(asking(QUESTION, CALLED, RESULT, answer, again, run="r2"), *saying("Yes."), at=2),
        over_sse(asking(again, thread="t2", run="r2"), *saying("No."), at=3),
    ]
    runs = runs_in([*map(decode, exchanges)], "test", Settings())
    assert [(run.thread_id, run.input, run.text, run.findings) for run in runs] == [
        ("t1", "Weather?", "Sunny.", []),
        ("t2", "Weather?", "Rain.", []),
        ("t1", "Sure?", "Yes.", []),
        ("t2", "Sure?", "No.", []),
    ]
    assert [(use.args, use.result) for use in runs[0].tool_calls] == [({"at": 1}, "sunny")]
    assert [message.text for message in runs[2].steps[0].added] == ["Sure?"]
    exported = decode(posted(asking(QUESTION), (f.decode() for f in ag_ui.stream(runs[0]))))
    kinds = [part.type for part in exported.response.message.parts]
    assert kinds == ["tool_call", "tool_result", "text"]


def test_a_tool_of_the_front_end_gets_its_result_from_the_next_request():
    tools = [{"name": "weather", "description": "", "parameters": {}}]
    first = over_sse(asking(QUESTION, tools=tools), *CALLING)
    asked = asking(QUESTION, CALLED, RESULT, run="r2", tools=tools)
    runs = runs_in(
        [decode(first), decode(over_sse(asked, *saying("Sunny."), at=1))], "test", Settings()
    )
    assert (runs[0].steps[0].finish_reason, runs[0].tool_calls[0].result) == ("tool_calls", "sunny")
    assert [run.findings for run in runs] == [[], []]


def test_chunks_reasoning_and_an_error():
    events = [
        core.ReasoningMessageContentEvent(message_id="m0", delta="Hm."),
        core.TextMessageChunkEvent(message_id="m1", role="user", delta="Weather?"),
        core.TextMessageChunkEvent(message_id="m2", delta="Let me "),
        core.TextMessageChunkEvent(delta="see."),
        core.ToolCallChunkEvent(tool_call_id="c1", tool_call_name="weather", delta="{"),
        core.ToolCallChunkEvent(delta="}"),
        core.RunErrorEvent(message="Down.", code="busy"),
    ]
    wrapped = {"method": "agent/run", "body": asking(QUESTION)}
    step = decode(posted(wrapped, map(EventEncoder().encode, events)))
    response = step.response
    assert (response.reasoning, response.text) == ("Hm.", "Let me see.")
    assert response.tool_calls[0].arguments == "{}"
    assert (step.status, step.error.message, step.error.code) == ("failed", "Down.", "busy")


def test_a_run_replays_with_the_new_ids_and_only_for_its_own_agent_and_state():
    def fresh(**more):
        question = QUESTION | {"id": uuid.uuid4().hex[:7]}
        return asking(question, thread=str(uuid.uuid4()), run=str(uuid.uuid4())) | more

    with replaying([over_sse(fresh(), *saying("Sunny."))]) as client:
        assert "parameter state" in client.post("/agent", json=fresh(state={"city": "Oslo"})).text
        assert "parameter agent" in client.post("/other", json=fresh()).text
        text = client.post("/agent", json=(asked := fresh())).text
    assert text == over_sse(asked, *saying("Sunny.")).response_body.decode()


def subscribe(name, **variables):
    payload = {"query": "subscription { agent }", "variables": variables}
    return {"id": name, "type": "subscribe", "payload": payload}


def next_of(name, value):
    return {"id": name, "type": "next", "payload": {"data": {"agent": value}}}


def as_union(event):
    fields = {key: value for key, value in as_json(event).items() if key != "type"}
    return {"__typename": type(event).__name__, **fields}


def as_wrapped(event):
    return {"type": event.type.value, "payload": json.dumps(as_json(event))}


@pytest.mark.parametrize("form", [as_json, as_union, as_wrapped])
def test_subscriptions_that_share_a_socket_are_runs_of_their_own(form):
    one, other = asking(QUESTION), asking(QUESTION | {"content": "Time?"}, thread="t2")
    slow = [next_of("a", form(e)) for e in run_of(one, *CALLING, RAN, *saying("Sunny."))]
    quick = [next_of("b", form(e)) for e in run_of(other, *saying("Noon."))]
    socket = socket_of(
        "/graphql",
        *(sent(subscribe("a", input=one)), sent(subscribe("b", input=other)), sent(subscribe("c"))),
        *map(got, [*slow[:3], next_of("c", {"type": "PRICE"}), *quick, *slow[3:]]),
    )
    assert [
        (r.thread_id, r.input, r.tool_chain, r.text) for r in runs_in([socket], "test", Settings())
    ] == [
        ("t1", "Weather?", ["weather"], "Sunny."),
        ("t2", "Time?", [], "Noon."),
    ]


@pytest.mark.parametrize(
    ("last", "status"),
    [
        (sent({"id": "a", "type": "complete"}), "cancelled"),
        (got({"id": "a", "type": "complete"}), "interrupted"),
        (got({"id": "a", "type": "error", "payload": [{"message": "Down."}]}), "failed"),
    ],
)
def test_a_subscription_that_ends_before_its_run(last, status):
    begun = [got(next_of("a", as_json(e))) for e in run_of(asking(), *saying("Sun"))[:3]]
    [turn] = turns_of(socket_of("/graphql", sent(subscribe("a", prompt="Hi")), *begun, last))
    assert (turn.request.messages[0].text, turn.response.text, turn.status) == ("Hi", "Sun", status)


def test_a_subscription_over_sse_carries_one_run_after_another():
    events = []
    for name in ("One", "Two"):
        asked = asking(QUESTION | {"content": f"{name}?"}, run=name)
        started, *rest = map(as_json, run_of(asked, *saying(f"{name}.")))
        events += [started | {"input": asked}, *rest]
    frames = [f"event: next\ndata: {json.dumps({'data': {'agent': e}})}\n\n" for e in events]
    exchange = posted(subscribe("a", threadId="t1")["payload"], frames, "/graphql")
    assert [
        (r.thread_id, r.input, r.text) for r in runs_in([decode(exchange)], "test", Settings())
    ] == [
        ("t1", "One?", "One."),
        ("t1", "Two?", "Two."),
    ]


def test_any_subscription_replays_under_other_operation_ids():
    def recorded(first):
        return socket_of(
            "/graphql",
            *(sent({"type": "connection_init"}), got({"type": "connection_ack"})),
            *(sent(subscribe("1", of=first)), sent({"type": "ping"}), got({"type": "pong"})),
            *(sent(subscribe("2", of="tin")), got(next_of("2", {"id": "1"}))),
            *(got(next_of("1", first)), got({"id": "1", "type": "complete"})),
            *(sent(subscribe("1", of="zinc")), got(next_of("1", 30))),
            response_headers=GRAPHQL,
        ).exchange

    with replaying([recorded("lead"), recorded("gold")]) as client:
        with connect(f"ws{client.url[4:]}/graphql", subprotocols=[GRAPHQL[0][1]]) as socket:

            def reply_to(*events):
                for event in events:
                    socket.send(json.dumps(event))
                return json.loads(socket.recv(10))

            assert reply_to({"type": "connection_init"}) == {"type": "connection_ack"}
            assert reply_to({"type": "ping"}) == {"type": "pong"}
            both = subscribe("2", of="gold"), subscribe("x", of="tin")
            assert reply_to(*both) == next_of("x", {"id": "1"})
            assert [reply_to(), reply_to()] == [
                next_of("2", "gold"),
                {"id": "2", "type": "complete"},
            ]
            last = {"id": "2", "type": "complete"}, subscribe("y", of="zinc")
            assert reply_to(*last) == next_of("y", 30)
            refusal = reply_to(subscribe("z", of="iron"))
        assert (refusal["id"], refusal["type"]) == ("z", "error")
        assert "iron" in refusal["payload"][0]["message"]
