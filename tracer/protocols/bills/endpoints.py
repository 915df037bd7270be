"""This module bills endpoints that no codec decodes: images, speech, reranking, jobs and more."""

import re

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject, dig
from tracer.model.messages import Usage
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
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.steps.step import Step

_BILLED = re.compile(
    r"/(responses/compact|images/(generations|edits|variations)|rerank|ocr"
    r"|audio/(speech|transcriptions|translations)|(fim|agents)/completions)$"
    r"|/v\d\w*/(videos(/(generations|edits|extensions|[^/]+/remix))?|batches|batch/jobs"
    r"|messages/batches|fine_tuning/jobs|cachedContents"
    r"|classify|generate|summarize|(multimodal|contextualized)embeddings)$"
    r"|/threads/([^/]+/)?runs(/[^/]+/submit_tool_outputs)?$"
    r"|/locations/[^/]+/(cachedContents|batchPredictionJobs|tuningJobs)$"
    r"|/models/(?!count-tokens)[^/]+:(predict(LongRunning)?|(streamR|r)awPredict"
    r"|batchGenerateContent|asyncBatchEmbedContent)$"
    r"|/model/.+/invoke(-with-response-stream)?$|^/async-invoke$|/guardrail/.+/apply$"
    r"|/api/v1/services/(aigc|embeddings|rerank)/"
)
# These only start a job. Its usage comes later, if at all, and may be fetched many times.
_JOB = re.compile(r"(batches|[/a-z][jJ]obs|:batchGenerateContent|:asyncBatchEmbedContent)$")
_MODEL_IN_PATH = re.compile(r"/model/(.+)/invoke|/models/([^/]+):|/deployments/([^/]+)/")
_MODEL_IN_FORM = re.compile(rb'name="model"\r\n(?:[^\r\n]+\r\n)*\r\n([^\r\n]{1,200})\r\n')
_USAGE = ("amazon-bedrock-invocationMetrics", "usage", "usageMetadata", "meta.billed_units")
_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "inputTokenCount", "promptTokenCount")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "outputTokenCount",
    "candidatesTokenCount",
)
_CACHED = ("input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens")
_UNITS = {
    "meta.billed_units.search_units": ("rerank_searches",),
    "usage_info.pages_processed": ("input_document_pages",),
    "duration": ("audio_seconds", "input_audio_seconds"),
}
_HEADERS = {
    "x-amzn-bedrock-input-token-count": "inputTokenCount",
    "x-amzn-bedrock-output-token-count": "outputTokenCount",
    "x-amzn-bedrock-cache-read-input-token-count": "cacheReadInputTokenCount",
    "x-amzn-bedrock-cache-write-input-token-count": "cacheWriteInputTokenCount",
}


def read(step: Step) -> Bill | None:
    call = step.call
    if call.method != "POST" or not _BILLED.search(call.path):
        return None
    answered = (step.exchange.http_status or 400) < 400 and not _JOB.search(call.path)
    answer = _answer(step) if answered else {}
    stated = _stated_usage(step, answer)
    bill = Bill(names(answer.get("model"), *_asked_models(step)), _usage(stated))
    bill.reported = reported_in(stated)
    if answered and (counts := _other_units(step, answer) | counts_of(bill.usage)):
        bill.passes = [Pass(counts)]
    if tiers := names(answer.get("service_tier")):
        bill.terms["service_tier"] = tiers[0]
    # A cache is also paid for by the hour, and an assistant's tools by the use.
    uses_tools = any(tool.get("type") != "function" for tool in objects(answer.get("tools")))
    bill.has_more = call.path.endswith("/cachedContents") or uses_tools
    return bill


def _answer(step: Step) -> JsonObject:
    """Return the parsed body, or the last frame of a stream that tells of usage."""
    for frame in reversed(step.frames):
        if not step.streamed or b'"usage' in frame.data or b"invocationMetrics" in frame.data:
            payload = jsonio.loads_or_none(frame.data)
            return payload if isinstance(payload, dict) else {}
    return {}


def _asked_models(step: Step) -> list[Json]:
    in_path = _MODEL_IN_PATH.search(step.call.path)
    in_form = None if step.call.body else _MODEL_IN_FORM.search(step.call.raw)
    return [
        re.sub(r"^(.*/)?models/", "", kind_of(step.call.body, "model")[:400]),
        in_form and in_form[1].decode(errors="replace"),
        *(in_path.groups() if in_path else ()),
    ]


def _stated_usage(step: Step, answer: JsonObject) -> JsonObject:
    if found := objects([dig(answer, path) for path in _USAGE]):
        return found[0]
    predictions = objects(answer.get("predictions"))
    embedded = [amount(item, "embeddings.statistics.token_count") for item in predictions]
    if any(embedded):
        return {"input_tokens": sum(filter(None, embedded))}
    stated = ((_HEADERS.get(n.lower()), value) for n, value in step.exchange.response_headers)
    return {
        name: int(value) for name, value in stated if name and re.fullmatch(r"[0-9]{1,15}", value)
    }


def _usage(stated: JsonObject) -> Usage:
    def count(*paths: str) -> int | None:
        return None if (found := amount(stated, *paths)) is None else int(found)

    sent, received = count(*_INPUT), count(*_OUTPUT)
    if sent is None and received is None:
        sent = count("total_tokens", "totalTokenCount")
    # Bedrock counts these outside the input.
    read, written = count("cacheReadInputTokenCount"), count("cacheWriteInputTokenCount")
    return Usage(
        input_tokens=None if sent is None else sent + (read or 0) + (written or 0),
        output_tokens=received,
        cache_read_tokens=read or count(*_CACHED),
        cache_write_tokens=written,
        reasoning_tokens=count("output_tokens_details.reasoning_tokens"),
        extra=stated,
    )


def _other_units(step: Step, answer: JsonObject) -> Counts:
    asked = step.call.body
    found = ((units, amount(answer, path)) for path, units in _UNITS.items())
    counts = {unit: count for units, count in found if count for unit in units}
    annotates = asked.get("document_annotation_format") or asked.get("bbox_annotation_format")
    if "input_document_pages" in counts and annotates:
        counts["input_annotated_document_pages"] = counts["input_document_pages"]
    if step.call.path.endswith("/audio/speech") and isinstance(asked.get("input"), str):
        counts["input_characters"] = len(asked["input"])
    return counts
