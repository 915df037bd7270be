import json

import pytest

from tests.support.traffic import ask, chunk, completion, exchange, sse, step, user, weather_loop


def priced(model, **usage):
    answer = completion("ok") | {"model": model}
    answer["usage"] |= usage
    return exchange(ask(user(model), model=model), answer)


def test_listed_own_and_unknown_prices(tracer):
    tracer.write("tracer.toml", '[prices."mine-*"]\ninput = 1\noutput = 10\ncache_read = 0.1\n')
    cached = {"prompt_tokens_details": {"cached_tokens": 400}}
    tracer.load(priced("gpt-4o", **cached), priced("mine-7b", **cached), priced("nobodys"))
    assert [row["cost"] for row in tracer.exported()] == [
        pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6),
        pytest.approx((600 * 1 + 400 * 0.1 + 100 * 10) / 1e6),
        None,
    ]
    assert "cost unknown" in tracer("show", "r3").stdout
    assert "≥ $0.0046" in tracer("stats").stdout


def test_a_run_sums_its_steps_and_its_time_in_tools(tracer):
    steps = [
        item.model_copy(update={"started_at": 1e9 + 3 * n, "duration_ms": 1000})
        for n, item in enumerate(weather_loop())
    ]
    tracer.load(*steps)
    [run] = json.loads(tracer("list", "--json").stdout)
    assert (run["cost"], run["duration_ms"], run["tool_ms"]) == (pytest.approx(0.0105), 7000, 4000)


def test_tokens_per_second_count_from_the_first_token():
    opening, first = sse(chunk(role="assistant", content="")), sse(chunk(content="a"))
    body = opening + first + sse(chunk("stop") | {"usage": {"completion_tokens": 50}})
    chunks = [(len(opening), 100), (len(opening + first), 500), (len(body), 2500)]
    decoded = step(ask(), body, chunks=chunks, duration_ms=2500)
    assert (decoded.first_token_ms, decoded.tokens_per_second) == (500, 25)
