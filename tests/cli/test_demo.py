import json

import pytest

from tracer import open_store


@pytest.mark.slow
def test_the_demo_has_tokens_a_cost_tools_and_a_finding_which_outlive_a_reindex(tracer):
    output = tracer.run("demo").stdout
    assert "script, not a real model" in output and "its price are made up" in output
    assert "The replay gave the same answers." in output and "unknown" not in output
    costs = []
    for command in ("list", "reindex"):
        tracer(command)
        with open_store(tracer.db) as store:
            [run] = store.runs("demo")
        assert [step.streamed for step in run.steps] == [True] * 4
        assert run.input_tokens == sum(step.usage.input_tokens for step in run.steps)
        assert run.input_tokens > run.output_tokens > 0 and run.unpriced_steps == 0
        assert [bool(use.exchange) for use in run.tool_calls] == [True] * 3
        assert [finding.kind for finding in run.findings] == ["tool_error"]
        costs.append(run.cost)
    assert costs[0] == costs[1] > 0
    [context] = json.loads(tracer("show", "demo", "--context", "--json").stdout)["runs"]
    assert [tool["name"] for tool in context["unused_tools"]] == ["get_forecast"]
    assert context["cached_tokens"] == sum(step.usage.cache_read_tokens for step in run.steps) > 0
    assert 0 < context["largest"][0]["resend_cost"] < run.cost
