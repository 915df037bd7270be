"""Expectations, the figures that a test sees, and budgets."""

import pytest

from tests.support.commands import Tracer
from tests.support.provider import Provider
from tests.support.sessions import Served
from tests.support.traffic import ask, result, system, tool_schema, user

TOOLS = [tool_schema(name) for name in ("delegate", "read_policy", "refund")]
SCRIPT = [
    {"tool_calls": [{"name": "delegate"}]},
    {"tool_calls": [{"name": "read_policy"}]},
    "It is allowed.",
    {"tool_calls": [{"name": "refund", "args": {"order": 7, "how": {"fast": True, "to": "card"}}}]},
    "Done.",
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("expect")) as tracer, Provider() as provider:
        yield Served(tracer, provider)


def expect(served, session, **expected):
    reply = served.client.post(f"/_tracer/sessions/{session.id}/expect", json=expected).json()
    return reply["error"]["message"] if "error" in reply else reply["failure"]


@pytest.fixture(scope="module")
def done(served):
    session = served.open(None, script=SCRIPT)

    def run(prompt):
        messages = [system(prompt), user("Go")]
        while True:
            body = ask(*messages, tools=TOOLS)
            reply = served.client.post(f"{session.url}/openai/v1/chat/completions", json=body)
            messages.append(said := reply.json()["choices"][0]["message"])
            if not said.get("tool_calls"):
                return said["content"]
            [call] = said["tool_calls"]
            is_delegated = call["function"]["name"] == "delegate"
            messages.append(result(call["id"], run("You read.") if is_delegated else "ok"))

    assert run("You refund.") == "Done."
    return session


def test_a_sub_agents_calls_stand_where_they_happened(done):
    assert [call["name"] for call in done.read()["tool_calls"]] == [
        "delegate",
        "read_policy",
        "refund",
    ]


@pytest.mark.parametrize(
    ("expected", "said"),
    [
        ({"tools": ["delegate", "read_policy", "refund"]}, None),
        ({"tools": ["delegate", "refund"]}, "refund                 | step 2: read_policy"),
        ({"tools": ["read_policy", "refund"], "order": "in_order"}, None),
        ({"tools": ["refund", "read_policy"], "order": "in_order"}, "step 4: refund(order=7"),
        ({"tools": ["refund", "read_policy"], "order": "any"}, None),
        ({"tools": ["refund", "refund"], "order": "any"}, "not those"),
        ({"tools": [{"name": "refund", "args": {"how": {"fast": True}}}], "order": "any"}, None),
        (
            {"tools": [{"name": "refund", "args": {"how": {"fast": 1}}}], "order": "any"},
            "not those",
        ),
        ({"tools": []}, "not those"),
        ({"never": ["send_mail", {"name": "refund", "args": {"order": 8}}]}, None),
        ({"never": "refund"}, "refund should never be called, but was at step 4"),
        ({"max_steps": 5, "max_tokens": 5000, "max_cost": 1, "no_findings": True}, None),
        ({"max_steps": 4}, "It took 5 steps"),
        ({"max_tokens": 10}, "max_tokens is 10"),
        ({"max_cost": 0.000001}, "It cost $0.00"),
        ({"max_step": 4}, "The nearest is `max_steps`"),
        ({}, "expects nothing"),
    ],
)
def test_an_expectation(served, done, expected, said):
    failure = expect(served, done, **expected)
    assert failure is None if said is None else said in failure


def test_a_replay_shows_the_recorded_figures_and_spends_nothing(served):
    seen = []
    for mode in ("update", "replay"):
        session = served.open("figures.json", mode)
        session.ask("Hi", model="gpt-4o")
        [run], spent = session.read()["runs"], session.read()["spent"]
        seen.append((run["input_tokens"], run["cost"], run["steps"][0]["cost"], spent["cost"]))
        session.finish()
    assert seen == [pytest.approx((100, 0.00035, 0.00035, paid)) for paid in (0.00035, 0)]


def test_a_budget_fails_where_figures_are_unknown(served):
    served.write("unknown.json", ("Hi", "Hello"))
    (session := served.open("unknown.json")).say("Hi")
    assert "tokens of 1 call are unknown" in expect(served, session, max_tokens=100)
    assert "price of 1 call is unknown" in expect(served, session, max_cost=100)


@pytest.mark.parametrize(
    ("limit", "model", "paid", "said"),
    [
        ({"max_steps": 2}, "gpt-4o", 2, "has taken its max_steps"),
        ({"max_cost": 0.001}, "gpt-4o", 3, "has spent its max_cost"),
        ({"max_cost": 5}, "my-own", 1, "price are unknown"),
    ],
)
def test_a_live_loop_is_stopped_and_what_was_paid_for_is_kept(served, limit, model, paid, said):
    session, before = served.open("loop.json", "update", **limit), len(served.provider.requests)
    statuses = [session.ask(f"Turn {n}", model=model).status_code for n in range(5)]
    verdict = session.finish()
    assert statuses == [200] * paid + [400] * (5 - paid) and said in verdict["failure"]
    assert len(served.provider.requests) - before == verdict["live"] == paid
    assert len(served.tracer.exported(verdict["kept"])) == paid and not verdict["saved"]
