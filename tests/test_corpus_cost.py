"""Each answer's cost, against what genai-prices makes of the body by its own extractors."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from tests.support import corpus
from tracer import decode
from tracer.analysis.cost import cost_of
from tracer.formats.files import read_file

pytestmark = corpus.needs_corpus

# For each protocol: where the usage stands in a body, and the extractors that may read it.
FLAVOURS = {
    "openai-chat": ("usage", "chat", "default"),
    "openai-responses": ("usage", "responses", "default"),
    "anthropic": ("usage", "anthropic", "default"),
    "gemini": ("usageMetadata", "default"),
    "gemini-interactions": ("usage", "decisions"),
    "bedrock-converse": ("usage", "default"),
    "cohere": ("usage", "default"),
    "embeddings": ("usage", "embeddings"),
}


def their_price(step, expected, model=None, usage=None):
    """None where it does not know the host, the model or the shape."""
    root, *flavours = FLAVOURS.get(expected["protocol"], [None])
    url, when = step.exchange.url, datetime.fromtimestamp(step.exchange.started_at, UTC)
    for flavour in flavours:
        for name in [model] if model else [step.model, step.request.model]:
            try:
                provider = get_snapshot().find_provider(None, None, url)
                body = {root: usage or expected["usage"]}
                _, counts = provider.extract_usage(body, api_flavor=flavour)
                price = genai_prices.calc_price(
                    counts, name or "", provider_api_url=url, genai_request_timestamp=when
                )
            except (LookupError, ValueError, AttributeError):  # The last: modalities as numbers.
                continue
            return float(price.total_price)
    return None


def answers(group):
    for path in corpus.files(group):
        for exchange, (_, expected) in zip(read_file(path), corpus.entries(path), strict=True):
            if expected and expected["usage"]:
                yield path.stem[-4:], decode(exchange), expected


def by_hand(step, provider, model=None, **counts):
    """genai-prices' price for counts that it cannot extract itself."""
    when = datetime.fromtimestamp(step.exchange.started_at, UTC)
    usage = genai_prices.Usage(**counts)
    price = genai_prices.calc_price(
        usage, model or step.model, provider_id=provider, genai_request_timestamp=when
    )
    return float(price.total_price)


def plainly(provider, suffix=""):
    """It does not know this host, or has no extractor for this shape at this provider."""

    def price(step, _expected):
        names = ("input_tokens", "output_tokens", "cache_read_tokens")
        counts = {name: getattr(step.usage, name) for name in names}
        return by_hand(step, provider, step.model + suffix, **counts)

    return price


def with_searches(step, expected):
    """OpenAI's usage does not count them: $10 for 1,000 on the web, and $2.50 in files."""
    last = [json.loads(frame.data) for frame in step.frames if frame.data][-1]
    items = last.get("response", last)["output"]
    on_the_web = sum(item.get("action", {}).get("type") == "search" for item in items)
    in_files = sum(item["type"] == "file_search_call" for item in items)
    return their_price(step, expected) + on_the_web * 0.01 + in_files * 0.0025


def with_grounding(step, expected):
    """Nor does Gemini's. Version 2.5 charges $35 for 1,000 prompts that search."""
    return their_price(step, expected) + 0.035 * (
        b"webSearchQueries" in step.exchange.response_body
    )


def with_the_advisor(step, expected):
    """Its pass is outside the usage, and has another model's price."""
    passes = [each for each in expected["usage"].get("iterations", []) if each.get("model")]
    advice = sum(their_price(step, expected, each["model"], each) for each in passes)
    return their_price(step, expected) + advice


def by_its_models(step, expected):
    """Groq's Compound has no price of its own."""
    parts = step.response.extra["usage_breakdown"]["models"]
    return sum(their_price(step, expected, part["model"], part["usage"]) for part in parts)


# Why a file's cost is not what genai-prices reads, each with the sum that is right.
DIFFERENCES = {
    "fc5d f3ef 7ec0 edac a0b2": with_searches,
    "c816": with_grounding,
    "8a70 e5a8": with_the_advisor,
    "eea4": by_its_models,
    # It misses Mistral's `num_cached_tokens`, and the thoughts of Gemini's Interactions.
    "db62": plainly("mistral"),
    "92fe 96ba": plainly("google"),
    # It cannot read modalities that are numbers.
    "d40d 546c": plainly("google"),
    # Hosts that it does not know: Together's newer one, a gateway, and Bedrock's Mantle.
    "e6bd c37c": plainly("together"),
    "7601 ba30 1b88": plainly("anthropic"),
    "6256 41f8 b63f": plainly("aws"),
    "144f 7c65": plainly("aws", "-1:0"),
    # It has no extractor for DeepSeek's Responses, or for these embeddings.
    "9418 eaca 0922 b7ff": plainly("deepseek"),
    "6d71": plainly("voyageai"),
    "414b": plainly("mistral"),
}
EXPLAINED = {name: right for names, right in DIFFERENCES.items() for name in names.split()}


def stated(usage):
    """The provider's own figure, which genai-prices never reads."""
    if "cost_in_usd_ticks" in usage:
        return usage["cost_in_usd_ticks"] / 1e10
    cost = usage.get("cost")
    if usage.get("is_byok"):
        return cost + usage["cost_details"]["upstream_inference_cost"]
    return cost["total_cost"] if isinstance(cost, dict) else cost


@pytest.mark.parametrize("group", [group for group in corpus.GROUPS if group != "other"])
def test_each_cost_is_as_genai_prices_reads_it_or_is_explained(group):
    """For Cohere both go by `billed_units`, and not by the tokens that Tracer shows."""
    checked, listed, differing = 0, set(), set()
    for name, step, expected in answers(group):
        ours, theirs = cost_of(step, {}).dollars, their_price(step, expected)
        if (right := stated(expected["usage"])) is None:
            right = EXPLAINED.get(name, their_price)(step, expected)
        assert ours == (right and pytest.approx(right)), name
        checked += 1
        listed |= {name} & EXPLAINED.keys()
        differing |= {name} if right != theirs else set()
    assert checked and listed <= differing


def test_a_voice_is_billed_by_the_second(tracer):
    tracer("import", *corpus.FOLDER.glob("websocket/*-bfff.har"))
    [row] = json.loads(tracer("stats", "--json").stdout)["models"]
    assert (row["cost"], row["unpriced_calls"]) == (pytest.approx(3 / 3600), 1)
