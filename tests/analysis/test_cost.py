import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.traffic import (
    NEW_YEAR,
    ask,
    chunk,
    completion,
    exchange,
    sse,
    step,
    user,
    weather_loop,
)
from tracer import decode
from tracer.analysis.cost import cost_of, estimate_of
from tracer.inspector.charts import usage_charts
from tracer.settings import Price

OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
SONNET = "claude-sonnet-4-5"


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
    assert "at least $0.0046" in tracer("stats").stdout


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


def chat(model, url=OPENAI, asked=None, more=None, headers=(), **usage):
    """100,000 tokens in and 10,000 out."""
    counts = {"prompt_tokens": 100_000, "completion_tokens": 10_000} | usage
    answer = completion("ok") | {"model": model, "usage": counts} | (more or {})
    request = ask(user("Hi"), model=model, **asked or {})
    return exchange(request, answer, f"{url}/chat/completions", response_headers=list(headers))


def claude(model=SONNET, **usage):
    answer = {"type": "message", "model": model, "content": [], "stop_reason": "end_turn"}
    answer["usage"] = {"input_tokens": 0, "output_tokens": 0} | usage
    request = ask(user("Hi"), model=model, max_tokens=9)
    return exchange(request, answer, "https://api.anthropic.com/v1/messages")


def gemini(model, queries=(), **usage):
    candidate = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": queries}}
    answer = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 0} | usage}
    request = {"contents": [{"parts": [{"text": "Hi"}]}]}
    url = f"{GEMINI}/models/{model}:generateContent"
    return exchange(request, answer, url, started_at=NEW_YEAR + 30 * 86400)


def responses(*items):
    """$0.00225 of tokens."""
    answer = {"object": "response", "status": "completed", "model": "gpt-5", "output": items}
    answer["usage"] = {"input_tokens": 1000, "output_tokens": 100}
    return exchange({"model": "gpt-5", "input": "Hi"}, answer, f"{OPENAI}/responses")


def used(kind, sent, received, **more):
    return {"type": kind, "input_tokens": sent, "output_tokens": received, **more}


def embedded(model):
    vectors = {"data": [], "usage": {"prompt_tokens": 1_000_000}}
    return exchange({"model": model, "input": "Hi"}, vectors, "https://llm.test/v1/embeddings")


def searched(action):
    return {"type": "web_search_call", "id": "ws_1", "action": {"type": action}}


def form(model):
    return f'--x\r\nContent-Disposition: form-data; name="model"\r\n\r\n{model}\r\n--x--'.encode()


def modality(kind, count):
    return [{"modality": kind, "tokenCount": count}]


AN_HOUR = {"ephemeral_1h_input_tokens": 100_000}
COMPACTION = used("compaction", 150_000, 3000)
SANDBOX = responses({"type": "code_interpreter_call", "id": "ci_1", "code": "1"})
SPEECH = exchange({"model": "tts-1", "input": "Hello."}, b"\xff\xfb", f"{OPENAI}/audio/speech")
ROUTER = "https://openrouter.ai/api/v1"
HEARD = {"prompt_tokens_details": {"audio_tokens": 50_000}}
PICTURE = {
    "input_tokens": 300,
    "input_tokens_details": {"text_tokens": 100, "image_tokens": 200},
    "output_tokens": 1000,
}
BILLS = {
    "a cache for an hour": (
        claude(cache_creation_input_tokens=100_000, cache_creation=AN_HOUR),
        0.6,
    ),
    "priority": (chat("gpt-5", more={"service_tier": "priority"}), 0.45),
    "flex": (chat("gpt-5", more={"service_tier": "flex"}), 0.1125),
    "priority that was not granted": (
        chat("gpt-5", asked={"service_tier": "priority"}, more={"service_tier": "default"}),
        0.225,
    ),
    "an image": (
        gemini(
            "gemini-2.5-flash-image",
            promptTokenCount=10,
            candidatesTokenCount=1000,
            candidatesTokensDetails=modality("IMAGE", 1000),
        ),
        0.030003,
    ),
    "an image, by its number": (
        gemini(
            "gemini-2.5-flash-image",
            candidatesTokenCount=1000,
            candidatesTokensDetails=modality(2, 1000),
        ),
        0.03,
    ),
    "compaction": (claude(input_tokens=2000, output_tokens=100, iterations=[COMPACTION]), 0.5025),
    "compaction beside the message": (
        claude(
            input_tokens=2000,
            output_tokens=100,
            iterations=[COMPACTION, used("message", 2000, 100)],
        ),
        0.5025,
    ),
    "two passes, neither of a long context": (
        claude(input_tokens=300_000, iterations=[used("message", 150_000, 0)] * 2),
        0.9,
    ),
    "an advisor": (
        claude(iterations=[used("advisor_message", 1000, 100, model="claude-haiku-4-5")]),
        0.0015,
    ),
    "Anthropic's searches": (claude(server_tool_use={"web_search_requests": 3}), 0.03),
    "OpenAI's searches": (
        responses(searched("search"), searched("open_page"), {"type": "file_search_call"}),
        0.00225 + 0.01 + 0.0025,
    ),
    "a grounded prompt": (gemini("gemini-2.5-flash", ["a", "b"]), 0.035),
    "grounding by the query": (gemini("gemini-3-pro-image-preview", ["a", "b"]), 0.028),
    "audio beside cached text": (
        chat("gpt-realtime", prompt_tokens_details={"audio_tokens": 50_000, "cached_tokens": 1000}),
        (49_000 * 4 + 1000 * 0.4 + 50_000 * 32 + 10_000 * 16) / 1e6,
    ),
    "OpenRouter's figure": (chat("nobodys", ROUTER, cost=0.5), 0.5),
    "the same with one's own key": (
        chat("x", ROUTER, cost=0.1, is_byok=True, cost_details={"upstream_inference_cost": 2}),
        2.1,
    ),
    "the same for embeddings": (
        exchange(
            {"input": "Hi"}, {"usage": {"prompt_tokens": 1, "cost": 0.5}}, f"{ROUTER}/embeddings"
        ),
        0.5,
    ),
    "Perplexity's figure": (chat("sonar", cost={"total_cost": 0.25}), 0.25),
    "xAI's figure": (chat("grok-4", cost_in_usd_ticks=5 * 10**9), 0.5),
    "a figure that is none": (chat("gpt-5", cost=-1, cost_in_usd_ticks="1"), 0.225),
    "a region": (chat("gpt-5", "https://eu.api.openai.com/v1"), 0.225),
    "a reseller": (chat("anthropic/claude-sonnet-4.5", "https://ai-gateway.vercel.sh/v1"), 0.45),
    "a gateway": (chat("openai/gpt-5", "https://llm.test/v1"), 0.225),
    "embeddings behind a gateway": (embedded("text-embedding-3-small"), 0.02),
    "embeddings with their maker's name": (embedded("openai/text-embedding-3-large"), 0.13),
    "Cohere's embeddings behind a gateway": (embedded("cohere/embed-v4.0"), 0.12),
    "Mistral's embeddings behind a gateway": (embedded("mistral/mistral-embed"), 0.1),
    "Mantle": (chat("openai.gpt-oss-20b", "https://bedrock-mantle.us-west-2.api.aws/v1"), 0.01),
    "speech": (SPEECH, 6 * 15 / 1e6),
    "transcription": (
        exchange(form("whisper-1"), {"usage": {"seconds": 60}}, f"{OPENAI}/audio/transcriptions"),
        0.006,
    ),
    "an edited image": (
        exchange(form("gpt-image-1"), {"usage": PICTURE}, f"{OPENAI}/images/edits"),
        0.0425,
    ),
    "a streamed image": (
        exchange(
            {"model": "gpt-image-1"},
            sse({"b64_json": ""}, {"usage": PICTURE}),
            f"{OPENAI}/images/generations",
        ),
        0.0425,
    ),
    "pages": (
        exchange(
            {"model": "mistral-ocr-2505"},
            {"usage_info": {"pages_processed": 20}},
            "https://api.mistral.ai/v1/ocr",
        ),
        0.02,
    ),
    "counts in Bedrock's headers": (
        exchange(
            {"inputText": "Hi"},
            url=f"{BEDROCK}/model/amazon.titan-embed-text-v1/invoke",
            response_headers=[("x-amzn-bedrock-input-token-count", "1000")],
        ),
        0.0001,
    ),
}
CUT_OFF = sse({"type": "message_start", "message": {"usage": {"input_tokens": 1000}}})
FLOORS = {
    "a fee that is not listed": (SANDBOX, 0.00225),
    "a drawing": (responses({"type": "image_generation_call", "id": "ig_1"}), 0.00225),
    "a tier that is not listed": (claude(input_tokens=1000, speed="fast"), 0.003),
    "a tier at a cloud": (
        chat("gpt-5", "https://mine.openai.azure.com/openai/v1", more={"service_tier": "priority"}),
        0.225,
    ),
    "an unknown advisor": (
        claude(input_tokens=1000, iterations=[used("advisor_message", 9, 9, model="nobodys")]),
        0.003,
    ),
    "audio with no rate": (chat("gpt-5", **HEARD), 0.225),
    "counts that contradict": (
        chat("gpt-realtime", prompt_tokens_details={"audio_tokens": 10**6}),
        0.56,
    ),
    "a stream that was cut off": (
        exchange(ask(user("Hi"), model=SONNET), CUT_OFF, claude().url, ending="cancelled"),
        0.003,
    ),
}
UNKNOWN = {
    "a discount that is not listed": chat("gpt-4o", more={"service_tier": "flex"}),
    "open weights at home": chat("qwen/gpt-oss-20b", "http://127.0.0.1:1234/v1"),
    "open embeddings at home": embedded("text-embedding-nomic-embed-text-v1.5"),
    "audio of no stated length": exchange(form("whisper-1"), b"Hi", f"{OPENAI}/audio/translations"),
    "characters where tokens are billed": exchange(
        {"model": "gpt-4o-mini-tts", "input": "Hi"}, b"\xff", SPEECH.url
    ),
    "a batch": exchange({}, {"model": "gpt-5", "usage": {"input_tokens": 0}}, f"{OPENAI}/batches"),
}


@pytest.mark.parametrize("name", [*BILLS, *FLOORS])
def test_the_cost_is_the_bill(name):
    billed, dollars = (BILLS | FLOORS)[name]
    assert cost_of(decode(billed), {}) == (pytest.approx(dollars), name in FLOORS)


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_has_no_price_is_not_free(name):
    assert cost_of(decode(UNKNOWN[name]), {}).dollars is None


def test_hugging_face_is_priced_by_whom_it_asks():
    model, url = "deepseek-ai/DeepSeek-R1", "https://router.huggingface.co"
    ways = [
        chat(model, f"{url}/together/v1"),
        chat(f"{model}:together", f"{url}/v1"),
        chat(model, f"{url}/v1", headers=[("x-inference-provider", "together")]),
    ]
    assert [cost_of(decode(way), {}).dollars for way in ways] == [pytest.approx(0.37)] * 3


def test_own_prices_cover_each_pass_but_no_fee_and_yield_to_the_bill():
    prices = {"*": Price(input=1)}
    fees = {"web_search_requests": 1}
    answer = claude(input_tokens=2000, iterations=[COMPACTION], server_tool_use=fees)
    assert cost_of(decode(answer), prices) == (pytest.approx(0.152), True)
    assert cost_of(decode(chat("x", ROUTER, cost=0.5)), prices) == (0.5, False)


def test_an_estimate_takes_the_old_counts_to_the_new_model():
    original = decode(chat("gpt-4o", cost=7, more={"service_tier": "priority"}))
    url = original.exchange.url
    assert estimate_of(step(ask(user("Hi"), model="gpt-5"), b"", url), original, {}) == 0.225
    assert estimate_of(step(ask(user("Hi")), b"", url), original, {}) == 7


def test_a_floor_is_called_one_wherever_it_is_shown(tracer):
    tracer.load(SANDBOX)
    for command, times in (("stats",), 2), (("list",), 1), (("show", "r1"), 2):
        assert tracer(*command).stdout.count("at least $0.002") == times, command
    assert tracer.exported()[0]["cost_is_floor"] is True
    days = json.loads(tracer("stats", "--json").stdout)["days"]
    charts = usage_charts([(row["day"], [row]) for row in days], ["gpt-5"])
    [chart] = [chart for chart in charts if chart.title == "Cost"]
    assert chart.top.startswith("at least $") and "gpt-5: at least $" in str(chart)


def test_billed_endpoints_count_and_reindex_corrects_old_rows(tracer):
    free = [exchange({"model": "gpt-5"}, url=f"{OPENAI}/{to}") for to in ("files", "moderations")]
    tracer.load(SPEECH, BILLS["priority"][0], UNKNOWN["a batch"], *free)
    with closing(sqlite3.connect(tracer.db)) as db, db:
        db.execute("update exchanges set billed = protocol is not null, cost = 1")
    tracer("reindex")
    [row] = json.loads(tracer("stats", "--json").stdout)["sessions"]
    assert (row["calls"], row["cost"], row["unpriced_calls"]) == (3, pytest.approx(0.45009), 1)
