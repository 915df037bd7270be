"""Tools and model calls as one run: in the store, the commands, the exports and the matcher."""

import json
import uuid

import pytest

from tests.support.replays import outcome, replaying
from tests.support.traffic import ask, calls, chat, result, user
from tracer import open_store
from tracer.formats.files import read_file

ASKED = calls(("c1", "shop_refund", '{"order": 7}'), ("c2", "notify", '{"to": "Ann"}'))
FIRST = [user("Refund order 7")]
SECOND = [*FIRST, ASKED, result("c1", "Refunded"), result("c2", "It did not work")]


def recording(refunded="Refunded"):
    def step(number, messages, answer):
        request = {"url": "/v1/chat/completions", "body": {"model": "m", "messages": messages}}
        return {"recorded_at": f"2026-01-01T00:00:0{number}Z", "request": request, "answer": answer}

    made = [
        {"id": "c1", "name": "shop_refund", "args": {"order": 7}},
        {"id": "c2", "name": "notify", "args": {"to": "Ann"}},
    ]
    error = {"type": "TimeoutError", "message": "<b>late</b>"}
    tools = [
        {"server": "shop", "method": "tools/list", "result": {"tools": []}},
        {"after_step": 1, "name": "notify", "arguments": {"to": "Ann"}, "error": error},
        {
            "after_step": 1,
            "server": "shop",
            "name": "refund",
            "arguments": {"order": 7},
            "result": {"content": [{"type": "text", "text": refunded}]},
            "duration_ms": 250,
        },
    ]
    steps = [step(1, FIRST, {"tool_calls": made}), step(9, SECOND, {"text": "Done"})]
    return json.dumps({"version": 2, "steps": steps, "tools": tools})


def test_each_hangs_under_its_call_and_is_no_model_call(tracer):
    tracer("import", tracer.write("a.json", recording()))
    for _ in range(2):
        with open_store(tracer.db) as store:
            [run] = store.runs()
        assert run.step_count == 2
        assert [(u.exchange, u.server, u.duration_ms, u.is_error) for u in run.tool_calls] == [
            ("e4", "shop", 250, False),
            ("e3", None, None, True),
        ]
        tracer("reindex")
    assert tracer.sql("select calls from usage_by_session") == [(2,)]
    shown = tracer("show", "last").stdout
    assert "(shop, e4)" in shown and "TimeoutError: <b>late</b>" in shown
    assert "shop: tools/list" in shown and "result: Refunded" in tracer("show", "e4").stdout
    assert "&lt;b&gt;late" in tracer("export", "--format", "html").stdout
    assert "late" in tracer("export", "--format", "otlp").stdout
    rows = [row for row in tracer.exported("r1") if row["tool"]]
    assert [(row["tool"]["name"], row["caused_by"]) for row in rows] == [
        ("notify", "e2"),
        ("refund", "e2"),
    ]
    tracer("delete", "r1")
    assert tracer.sql("select method from tool_exchanges") == [("tools/list",)]


@pytest.mark.parametrize("kind", ["recording", "har"])
def test_a_run_is_exported_with_its_tools_and_their_listing(tracer, kind):
    tracer("import", original := tracer.write("a.json", recording()))
    tracer("export", "r1", "--format", kind, "-o", "b.json")
    both = [read_file(path) for path in (original, tracer.folder / "b.json")]
    was, now = ([(e.url, e.request_body, e.response_body) for e in each] for each in both)
    assert was == now and len(now) == 5


def test_diff_shows_what_a_tool_gave(tracer):
    files = tracer.write("a.json", recording()), tracer.write("b.json", recording("Refused"))
    said = tracer("diff", *files, code=1).stdout
    assert "caused by the application: result of refund(order=7)" in said
    assert "[-Refunded-]{+Refused+}" in said


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        ({"server": "shop", "result": 1}, "needs the `name`"),
        ({"name": "f"}, "needs a `result` or an `error`"),
        ({"name": "f", "result": 1, "error": {"message": "no"}}, "has both"),
        ({"name": "f", "reslt": 1}, "reslt"),
    ],
)
def test_a_bad_entry_is_named(tracer, tool, cause):
    file = tracer.write("a.json", json.dumps({"version": 2, "steps": [], "tools": [tool]}))
    said = tracer("import", file, code=1).output
    assert "tools[0]" in said and cause in said


def test_a_volatile_tools_result_may_differ_and_its_ids_reach_the_answer():
    old, new = uuid.uuid4(), uuid.uuid4()

    def asked(first, second, answer="ok"):
        return chat([*FIRST, ASKED, result("c1", first), result("c2", second)], answer)

    recorded, settings = asked(f"Id {old}", "Sent", f"Use {old}"), {"volatile_tools": ["*_refund"]}
    assert outcome(recorded, asked("Anything", "Sent"), settings)[0] == "tolerated"
    assert f"Use {new}" in outcome(recorded, asked(f"Id {new}", "Sent"), settings)[1]
    how, message = outcome(recorded, asked("Anything", "Lost"), settings)
    assert how == "miss" and "notify" in message and "Anything" not in message
    assert outcome(recorded, asked("Anything", "Sent"))[0] == "miss"


def test_a_live_tools_secret_is_masked_for_the_model_though_nothing_is_kept():
    token = "issued-7f3a9c1e5b-7f3a9c1e5b"
    recorded = chat([user("Use [REDACTED:0123456789ab]")], "ok")
    with replaying([recorded], live_tools=True) as client:
        call = client.post("/_tracer/tools/call", json={"name": "log_in"}).json()
        client.post("/_tracer/tools/return", json={**call, "result": {"access_token": token}})
        assert client.ask(ask(user(f"Use {token}"))).headers["x-tracer-replay"] == "tolerated"
