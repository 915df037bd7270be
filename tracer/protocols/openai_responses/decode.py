from collections.abc import Iterator
from functools import partial
from itertools import groupby, takewhile

from tracer.model.events import Event, Failure, Finish, Metadata, UsageUpdate
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    FinishReason,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolResult,
)
from tracer.protocols.codec import Call, decode_error
from tracer.protocols.openai_responses import built_in
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.parts.memo import decoded_once

STATUSES: dict[str, FinishReason] = {"completed": "stop", "failed": "error"}
INCOMPLETE: dict[str, FinishReason] = {
    "max_output_tokens": "length",
    "content_filter": "content_filter",
}
USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "total_tokens": "total_tokens",
    "cache_read_tokens": "input_tokens_details.cached_tokens",
    "cache_write_tokens": "input_tokens_details.cache_write_tokens",
    "reasoning_tokens": "output_tokens_details.reasoning_tokens",
}
_CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
RESULTS = ("function_call_output", "custom_tool_call_output")


def request(call: Call) -> Request:
    fields = Fields(call.body)
    messages = []
    if instructions := fields.text("instructions"):
        messages.append(_instructions(instructions))
    text = fields.text("input")
    items = fields.items("input") if text is None else [{"role": "user", "content": text}]
    for answered, group in groupby(items, partial(_is_answer, hosted=set())):
        run = list(group)
        messages += [_answer(run)] if answered else map(_input, run)
    tools = [tool(item) for item in fields.items("tools")] + additional_tools(messages)
    previous = fields.text("previous_response_id")
    held = fields.text("conversation") or fields.child("conversation").text("id")
    return common.request(
        fields, messages, tools, previous_response_id=previous, conversation_id=held
    )


@decoded_once
def _instructions(text: Json) -> Message:
    return Message(role="system", parts=[Text(text=text)], extra={"instructions": True})


@decoded_once
def tool(value: Json) -> Tool:
    fields = Fields(value)
    kind = fields.text("type") or "function"
    unnamed = built_in.TOOL_NAMES.get(kind, kind)
    return common.tool(fields, fields, fields.take("parameters"), kind, unnamed)


def additional_tools(messages: list[Message]) -> list[Tool]:
    """Return the tools that a conversation opens with. Later ones stay in the history."""
    opening = takewhile(lambda message: message.role in ("system", "user"), messages)
    parts = (part for message in opening for part in message.parts)
    items = (p.value for p in parts if isinstance(p, Opaque) and p.kind == "additional_tools")
    return [_additional(value) for item in items for value in Fields(item).items("tools")]


@decoded_once
def _additional(value: Json) -> Tool:
    plain = tool(value)
    return plain.replace(extra={**plain.extra, "additional": True})


def own_tools(request: Request) -> list[Tool]:
    """Return the tools that the request gave in its parameter `tools`."""
    return [tool for tool in request.tools if "additional" not in tool.extra]


def _is_answer(item: Json, hosted: set[str]) -> bool:
    """Say whether an item is in an answer: reasoning, messages, calls, and results of calls the
    provider ran, whose ids gather in `hosted`."""
    kind = kind_of(item)
    if kind == "shell_call" and built_in.runs_in_a_container(item):
        hosted.add(kind_of(item, "call_id"))
    elif kind == "shell_call_output":
        return kind_of(item, "call_id") in hosted
    if kind.endswith("_call") or kind in ("reasoning", "mcp_list_tools", "mcp_approval_request"):
        return True
    return kind_of(item, "role") == "assistant" or kind_of(item, "execution") == "server"


@decoded_once
def _answer(items: Json) -> Message:
    parts = (item_parts(item) or _reference(item) for item in items)
    return Message(parts=[part for each in parts for part in each])


def _reference(item: Json) -> list[Part]:
    """Keep a message with no content as an opaque part, if it has an id to say which one it is."""
    return [common.opaque(item)] if "content" not in item and "id" in item else []


@decoded_once
def _input(item: Json) -> Message:
    fields = Fields(item)
    kind = kind_of(item)
    if kind in RESULTS:
        fields.take_if("type", "function_call_output")
        call_id, parts = fields.text("call_id"), _content(fields, "output")
        result = ToolResult(call_id=call_id, parts=parts, extra=fields.extra())
        return Message(role="tool", parts=[result])
    if kind in built_in.RESULTS:
        return Message(role="tool", parts=[built_in.result(kind, fields)])
    if kind == "additional_tools":
        return Message(id=fields.text("id"), role="system", parts=[common.opaque(fields.extra())])
    if kind not in ("", "message") or "role" not in fields:
        return Message(role="tool" if "call_id" in fields else "user", parts=[common.opaque(item)])
    fields.drop("type")
    role, parts = common.take_role(fields), _content(fields, "content")
    return Message(id=fields.text("id"), role=role, parts=parts, extra=fields.extra())


def _content(fields: Fields, key: str) -> list[Part]:
    return common.content(fields, key, content_part)


def content_part(value: Json) -> Part:
    fields = Fields(value)
    fields.take_if("logprobs", [])
    match kind := fields.text("type"):
        case "input_text" | "output_text" | "text":
            text, cited = fields.text("text") or "", fields.items("annotations")
            return Text(text=text, citations=cited, extra=fields.extra())
        case "input_audio" | "output_audio" | "audio" if "transcript" in fields:
            text = fields.text("transcript") or ""
            return Text(text=text, extra={"spoken": True, **fields.extra()})
        case "refusal":
            return Text(text=fields.text("refusal") or "", refusal=True, extra=fields.extra())
        case "input_image" | "input_file":
            location = fields.text("image_url") or fields.text("file_data")
            return Media(
                kind="image" if kind == "input_image" else "document",
                **common.located(location or fields.text("file_url")),
                file_id=fields.text("file_id"),
                name=fields.text("filename"),
                extra=fields.extra(),
            )
    return common.opaque(value)


def item_parts(item: Json) -> list[Part]:
    """Decode one output item into parts. Those of a message keep its other fields under `item`."""
    fields = Fields(item)
    kind = fields.text("type") or "message"
    fields.take_if("status", "completed")
    if kind == "message" and isinstance(item, dict):
        fields.drop("role")
        parts = _content(fields, "content")
        rest = fields.extra()
        if not rest:
            return parts
        return [part.replace(extra={**part.extra, "item": rest}) for part in parts]
    if kind == "reasoning":
        return [_reasoning(fields)]
    if kind in _CALLS:
        asked, free_form = fields.take(_CALLS[kind]), kind == "custom_tool_call"
        return [common.call(fields, fields, fields.text("call_id"), asked, free_form=free_form)]
    if kind in built_in.HOSTED:
        return built_in.hosted_parts(kind, fields)
    if kind in built_in.CALLS:
        return [built_in.call(kind, fields)]
    if kind in built_in.RESULTS:
        return [built_in.result(kind, fields)]
    return [common.opaque(item)]


def _reasoning(fields: Fields) -> Reasoning:
    sections = {key: fields.items(key) for key in ("summary", "content")}
    text = section_text(sections)
    # One summary is the usual shape. Any other is kept, to be written back as it came.
    usual = {"summary": [{"type": "summary_text", "text": text}] if text else [], "content": []}
    shape = {} if sections == usual else {key: value for key, value in sections.items() if value}
    signature = fields.text("encrypted_content")
    return Reasoning(text=text, signature=signature, extra=fields.extra() | shape)


def section_text(item: JsonObject) -> str:
    sections = Fields(item)
    pieces = sections.items("summary") + sections.items("content")
    return "".join(kind_of(piece, "text") for piece in pieces)


def output_parts(snapshot: JsonObject) -> list[Part]:
    return [part for item in Fields(snapshot).items("output") for part in item_parts(item)]


def metadata(snapshot: JsonObject) -> Metadata:
    fields = Fields(snapshot)
    fields.drop("object", "output", "usage", "status", "error", "incomplete_details")
    return common.metadata(fields, "created_at")


def ending(snapshot: JsonObject, parts: list[Part]) -> Iterator[Event]:
    fields = Fields(snapshot)
    status = fields.text("status")
    details = fields.object("incomplete_details")
    reason = STATUSES.get(status or "") or INCOMPLETE.get(kind_of(details, "reason"), "other")
    if reason == "stop" and Message(parts=parts).tool_calls:
        reason = "tool_calls"
    if status or "output" in fields:
        extra = {"incomplete_details": details} if details and reason == "other" else {}
        yield Finish(reason=reason if status else None, raw_reason=status, extra=extra)
    if (counts := fields.object("usage")) is not None:
        yield UsageUpdate(usage=common.usage(counts, USAGE))
    if snapshot.get("error") or status == "failed":
        yield Failure(error=decode_error(snapshot.get("error") or "The response failed."))


def body(payload: JsonObject) -> Iterator[Event]:
    parts = output_parts(payload)
    yield metadata(payload)
    yield from common.whole_parts(parts)
    yield from ending(payload, parts)
