"""This module reads the bill of a call that a codec decodes."""

import re

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject, dig
from tracer.model.messages import Opaque, Response, ToolCall, Usage
from tracer.protocols.anthropic import decode as anthropic
from tracer.protocols.bills.bill import (
    Bill,
    Counts,
    Pass,
    amount,
    counts_of,
    names,
    objects,
    reported_in,
)
from tracer.protocols.openai_chat import decode as chat
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import TURN

_TIER_KEYS = ("service_tier", "serviceTier", "serviceTier.type", "trafficType")
_TIERS = {"on_demand_priority": "priority", "on_demand_flex": "flex"}
# The tools that a provider runs for a fee, by their item's type or their name.
_FEES = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "code_execution": "code_executions",
    "bash_code_execution": "code_executions",
    "text_editor_code_execution": "code_executions",
    "nova_code_interpreter": "code_executions",
    "nova_grounding": "web_searches",
}
_OWN_PASSES = ("message", "fallback_message")
_PAYS_FOR_A_PROMPT = re.compile(r"gemini-[12]\b")
_ALWAYS_SEARCHES = re.compile(r"gpt-.*-search-(preview|api)")


def read(step: Step) -> Bill:
    usage, response = step.usage, step.response or Response()
    bill = Bill(names(step.model, step.request and step.request.model), usage)
    bill.terms = _terms(usage.extra, response.extra, step.request and step.request.parameters)
    dropped = _dropped_usage(step)
    bill.reported = reported_in(dropped or usage.extra)
    bill.passes = _passes(usage.replace(extra=dropped) if dropped else usage, response)
    if bill.passes:
        counts = bill.passes[0].counts
        counts |= _fees(response, step.model or "") | counts
    bill.has_more = _has_more(step, response)
    return bill


def _dropped_usage(step: Step) -> JsonObject:
    """Return the usage that codecs drop: the cost of embeddings, and the seconds of xAI's voice."""
    if step.call.method == TURN or (step.codec and not step.codec.conversational):
        for frame in step.frames[-1:]:
            if b'cost"' in frame.data or b"billable_audio_seconds" in frame.data:
                stated = dig(jsonio.loads_or_none(frame.data), "usage")
                return stated if isinstance(stated, dict) else {}
    return {}


def _terms(*sources: Json) -> dict[str, str]:
    """Read the terms. The first source decides, since a provider may not grant what was asked."""
    terms = {}
    if tiers := names(*(dig(source, key) for source in sources if source for key in _TIER_KEYS)):
        tier = tiers[0].lower()
        terms["processing" if tier == "batch" else "service_tier"] = _TIERS.get(tier, tier)
    if speeds := names(*(dig(source, "speed") for source in sources)):
        terms["speed"] = speeds[0]
    return terms


def _passes(usage: Usage, response: Response) -> list[Pass]:
    if billed := dig(usage.extra, "billed_units"):
        units = {unit: amount(billed, unit) for unit in ("input_tokens", "output_tokens")}
        return [Pass({unit: count or 0 for unit, count in units.items()})]
    if parts := objects(dig(response.extra, "usage_breakdown.models")):
        counted = (part for part in parts if isinstance(part.get("usage"), dict))
        return [_pass(part, chat.usage(part["usage"])) for part in counted]
    whole = counts_of(usage)
    if usage.input_tokens is None and "audio_seconds" not in whole:
        return []
    iterations = objects(usage.extra.get("iterations"))
    passes = [_pass(item, anthropic.usage(item)) for item in iterations]
    # The whole leaves out compaction and advisors. And the rate for a long context goes by each
    # pass, so where the model's own are listed too, they take the place of the whole.
    if any(item.get("type") in _OWN_PASSES for item in iterations):
        passes[0].counts.update({unit: n for unit, n in whole.items() if "tokens" not in unit})
        return passes
    return [Pass(whole), *passes]


def _pass(item: JsonObject, usage: Usage) -> Pass:
    return Pass(counts_of(usage), next(iter(names(item.get("model"))), None))


def _provider_tools(response: Response) -> list[str]:
    kinds = []
    for part in response.message.parts:
        if isinstance(part, Opaque):
            kinds.append(part.kind)
        elif isinstance(part, ToolCall) and part.provider_run:
            kind = str(part.extra.get("type", "server_tool_use"))
            # To open a page that a search found is free.
            if dig(part.args, "action.type") not in ("open_page", "find", "find_in_page"):
                kinds.append(part.name if kind == "server_tool_use" else kind)
    return kinds


def _fees(response: Response, model: str) -> Counts:
    """Count the uses of tools that carry a fee and that the usage does not count."""
    fees: Counts = {}
    for kind in _provider_tools(response):
        if unit := _FEES.get(kind):
            fees[unit] = fees.get(unit, 0) + 1
    queries = dig(response.choice.extra, "groundingMetadata.webSearchQueries")
    if isinstance(queries, list) and (searches := len(names(*queries))):
        fees["web_searches"] = 1 if _PAYS_FOR_A_PROMPT.search(model) else searches
    if _ALWAYS_SEARCHES.match(model):
        fees["web_searches"] = 1
    if counted := amount(response.extra, "tool_usage.web_search.num_requests"):
        fees["web_searches"] = counted
    return fees


def _has_more(step: Step, response: Response) -> bool:
    sources = objects(dig(response.choice.extra, "groundingMetadata.groundingChunks"))
    return bool(
        # The last counts of a stream that was cut off never came.
        (step.streamed and step.status != "complete" and response.finish_reason in (None, "error"))
        or "image_generation_call" in _provider_tools(response)
        or any("maps" in source for source in sources)
        or dig(response.extra, "usage_breakdown.models")
        or dig(response.extra, "trace.guardrail")
        or "guardrailConfig" in step.call.body
        or dig(response.extra, "performanceConfig.latency") == "optimized"
        or step.usage.extra.get("inference_geo") == "us"
    )
