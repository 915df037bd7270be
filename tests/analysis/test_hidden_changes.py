"""A comparison shows what tolerance, or a look at the texts alone, would hide."""

import json
import uuid

import anthropic
import pytest

from tests.analysis.test_behaviour import shifts
from tests.analysis.test_compare import changes, diff
from tests.analysis.test_findings import loop
from tests.support.traffic import (
    CHAT,
    MESSAGES,
    ask,
    calls,
    chat,
    completion,
    exchange,
    said,
    tool_schema,
    user,
)
from tracer import Text, ToolCall, decode
from tracer.analysis.sources import compare_sources
from tracer.matching.library import Source
from tracer.model.tools import log_bytes, request_of
from tracer.settings import Settings

ANN, BOB, CY, DI = (str(uuid.uuid4()) for _ in range(4))


def compared(a, b):
    return compare_sources(*([Source("", [*map(decode, side)])] for side in (a, b)), Settings())


def told(a, b):
    found = compared(a, b)
    return [(p.a, c.cause, c.label, *c.texts) for p in found.pairs for c in p.changes]


def run_agent(server, *results):
    """A result that starts with `!` is an error."""
    messages, tools = [user("Refund me.")], [{"name": "look", "input_schema": {"type": "object"}}]
    with anthropic.Anthropic(base_url=server.url, api_key="dummy") as client:
        for given in [*results, None]:
            answer = client.messages.create(model="m", max_tokens=9, messages=messages, tools=tools)
            if given:
                result = {"type": "tool_result", "tool_use_id": answer.content[0].id}
                result |= {"content": given.lstrip("!"), "is_error": given[0] == "!"}
                messages += said(answer.content), user([result])
    server.stop()


@pytest.mark.slow
def test_forks_of_a_real_agent(tracer, provider):
    def brain(request):
        results = [each.text for message in request.messages for each in message.tool_results]
        if len(results) == 2:
            return [Text(text=f"Refunded {results[1]}.")]
        return [ToolCall(id=f"toolu_{uuid.uuid4().hex}", name="look", arguments="{}")]

    def fork(name, *results, code=1):
        run_agent(tracer.serve("replay", name, "--live-from", 3, *upstream), *results)
        return tracer("diff", name, "last", code=code).stdout

    provider.brain, upstream = brain, ("--upstream", provider.url)
    run_agent(tracer.serve("record", "--name", "ann", *upstream), "shop", ANN)
    blamed = "First divergence at step 3, caused by the application: result of look()."
    shown = fork("ann", "shop", BOB)
    assert blamed in shown and f"[-{ANN}-]{{+{BOB}+}}" in shown
    shown = fork("ann", "shop", f"!{ANN}")
    assert blamed in shown and "{+is_error: true+}" in shown
    run_agent(tracer.serve("record", "--name", "fresh", *upstream), CY, ANN)
    assert "No difference." in fork("fresh", DI, BOB, code=0)


def forked(steps, live_from):
    return [s.replace(replayed="exact") if n < live_from else s for n, s in enumerate(steps, 1)]


def find(name):
    return "find", "{}", f"customer {name}"


def order(name):
    return "order", "{}", f"order {name}"


def refund(name):
    return "refund", json.dumps({"id": name}), "ok"


MAIL = "mail", "{}", "ok"
OTHER_CUSTOMER = "application", "result of find()", f"customer {ANN}", f"customer {BOB}"
FIRST_CHANGES = {
    "a fork's model goes on with the other customer": (
        loop(find(ANN), refund(ANN)),
        forked(loop(find(BOB), refund(BOB)), 2),
        (2, *OTHER_CUSTOMER),
    ),
    "a fork's model answers otherwise, among fresh names": (
        loop(order(CY), find(ANN), refund(ANN)),
        forked(loop(order(DI), find(BOB), MAIL, refund(BOB)), 3),
        (3, *OTHER_CUSTOMER),
    ),
    "a replay let the name pass, and the first live answer differs": (
        loop(find(ANN), MAIL, refund(ANN)),
        forked(loop(find(BOB), MAIL, MAIL), 3),
        (3, *OTHER_CUSTOMER),
    ),
    "the only name changed in a run of its own, and the answer with it": (
        loop(find(ANN), refund(ANN)),
        loop(find(BOB), MAIL),
        (2, *OTHER_CUSTOMER),
    ),
    "the name stayed elsewhere": (
        loop(order(ANN), find(ANN)),
        loop(order(ANN), find(BOB)),
        (3, *OTHER_CUSTOMER),
    ),
    "one name became two": (
        loop(order(ANN), find(ANN)),
        loop(order(CY), find(BOB)),
        (3, *OTHER_CUSTOMER),
    ),
}


@pytest.mark.parametrize(("a", "b", "first"), FIRST_CHANGES.values(), ids=FIRST_CHANGES)
def test_another_things_name_is_a_change(a, b, first):
    assert told(a, b)[0] == first


def test_fresh_names_are_no_change_and_take_no_blame():
    old = loop(order(CY), find(ANN), refund(ANN))
    assert told(old, loop(order(DI), find(BOB), refund(BOB))) == []
    assert told(loop(find(ANN), MAIL), loop(find(BOB), MAIL)) == []
    assert told(loop(find(ANN), MAIL), forked(loop(find(BOB), MAIL), 3)) == []
    assert told(old, loop(order(DI), find(BOB), MAIL))[0][:2] == (3, "model")
    assert told(old, loop(order(DI), find(BOB), refund(DI)))[0][:2] == (3, "model")


def test_a_model_that_picks_another_known_name_behaves_otherwise():
    a, b = (loop(find(f"{ANN} {BOB}"), refund(name)) for name in (ANN, BOB))
    assert shifts(a, b) == [f'2 refund: id "{ANN}" → "{BOB}"']


def test_parallel_calls_with_fresh_names_keep_their_partners():
    low, known, high = (digit + ANN[1:] for digit in "18f")
    a, b = (
        [chat([user("Go")], calls(("c1", *refund(known)[:2]), ("c2", *refund(name)[:2])))]
        for name in (low, high)
    )
    assert shifts(a, b) == []


def test_nothing_drifts_in_a_step_that_was_sent_again():
    a, b = (chat([user(f"Refund {name}")], "ok") for name in (ANN, BOB))
    assert told([a], [b]) == []
    assert told([a], [b.replace(origin=a.uid)])[0][1:3] == ("application", "user message")


def claude(failed):
    use = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}}
    given = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "No", "is_error": failed}
    return exchange(ask(user("Hi"), said([use]), user([given])), {"content": []}, MESSAGES)


def gemini(failed):
    given = {"name": "f", "response": {"error" if failed else "output": "No"}}
    contents = [
        {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": given}]},
    ]
    url = "https://llm.test/v1beta/models/gemini:generateContent"
    return exchange({"contents": contents}, {"candidates": []}, url)


def bedrock(failed):
    given = {"toolUseId": "t1", "content": [{"text": "No"}]} | (
        {"status": "error"} if failed else {}
    )
    messages = [
        said([{"toolUse": {"toolUseId": "t1", "name": "f", "input": {}}}]),
        user([{"toolResult": given}]),
    ]
    answer = {"output": {"message": said([{"text": "ok"}])}}
    return exchange({"messages": messages}, answer, "https://llm.test/model/m/converse")


@pytest.mark.parametrize("step", [claude, gemini, bedrock])
def test_the_flag_of_an_error_counts(step):
    [(_, cause, label, old, new)] = told([step(False)], [step(True)])
    assert (cause, label) == ("application", "result of f()")
    assert "is_error" not in old and "is_error: true" in new
    assert shifts([step(False)], [step(True)]) == ["1 f: is_error false → true"]


def test_the_flag_of_a_recorded_tool_counts():
    def run(failed):
        outcome = {"result": {"content": [{"type": "text", "text": "No"}], "isError": failed}}
        call = request_of("stdio:shop", "tools/call", {"name": "f"})
        return [chat([user("Hi")], "ok"), call.replace(response_body=log_bytes([outcome]))]

    assert told(run(False), run(True)) == [(1, "application", "failure of f", "", "{} failed")]
    assert shifts(run(False), run(True)) == ["1 f: is_error false → true"]


def picture(detail):
    image = {"type": "image_url", "image_url": {"url": "https://a.test/a.png", "detail": detail}}
    return [chat([user([image])], "ok")]


def thinking(echoed):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": uuid.uuid4().hex}
    text = {"type": "text", "text": "Yes"}
    history = user("Hi"), said([thought, text] if echoed else [text]), user("Sure?")
    return [
        exchange(ask(history[0]), {"content": [thought, text]}, MESSAGES),
        exchange(ask(*history), {"content": [text]}, MESSAGES),
    ]


def served_by(host):
    return [exchange({"messages": [user("Hi")]}, completion("ok"), CHAT.replace("llm", host))]


def offering(*names):
    tool = tool_schema("f", **{name: {"type": "string"} for name in names})
    return [chat([user("Hi")], "ok", {"tools": [tool]})]


BESIDE_THE_TEXT = {
    "attached image": (picture("low"), picture("high")),
    "reasoning": (thinking(True), thinking(False)),
    "address": (served_by("small"), served_by("large")),
    "order of the properties in the tool f": (offering("why", "what"), offering("what", "why")),
}


@pytest.mark.parametrize("label", BESIDE_THE_TEXT)
def test_what_is_no_text_counts_too(label):
    assert [found[1:3] for found in told(*BESIDE_THE_TEXT[label])] == [("application", label)]


def test_a_signature_is_the_models_own():
    assert told(thinking(True), thinking(True)) == []


def unknown(prompt, answer, url="https://odd.test/generate"):
    return exchange({"say": prompt}, answer if isinstance(answer, bytes) else {"is": answer}, url)


@pytest.mark.parametrize("url", ["https://odd.test/go", "https://llm.test/v1/images/generations"])
def test_undecoded_calls_are_compared(tracer, url):
    a = [unknown(*each, url) for each in (("one", "1"), ("two", "2"), ("three", b"\xff\x01"))]
    b = [unknown(*each, url) for each in (("one", "1"), ("too", "2"), ("three", b"\xff\x02"))]
    found = diff(tracer, a, [*b, unknown("four", "4", url)])
    assert changes(found) == [
        (2, 2, "application", "body"),
        (3, 3, "model", "answer"),
        (None, 4, "application", "a call that only B has"),
    ]
    assert not any(pair["decoded"] for pair in found["pairs"])
    shown = tracer("diff", "a", "b", code=1).stdout
    assert "First divergence at undecoded call 2" in shown and "[-two-]{+too+}" in shown
    assert "were not compared" in tracer("diff", "a", "b", "--behaviour").stdout
    assert "No difference." in tracer("diff", "a", "a").stdout


def test_an_undecoded_call_among_steps_and_an_undecoded_answer_are_compared():
    url = "https://llm.test/v1/audio/speech"
    a, b = ([chat([user("Hi")], "ok"), unknown(text, "x", url)] for text in ("one", "two"))
    assert compared(a, b).beyond_wording == "undecoded calls changed"
    pages = ([exchange(ask(user("Hi")), page, CHAT)] for page in (b"<p>Up", b"<p>Down"))
    assert told(*pages) == [(1, "model", "answer", "<p>Up", "<p>Down")]
