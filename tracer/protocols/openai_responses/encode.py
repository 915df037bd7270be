from collections.abc import Iterator
from itertools import groupby

from tracer.model.jsonio import Json, JsonObject, merge
from tracer.model.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Response,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from tracer.protocols.openai_responses import built_in
from tracer.protocols.openai_responses.decode import INCOMPLETE, USAGE, own_tools, section_text
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.wire.frames import sse

_ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "apply_patch_call": "apc",
    "computer_call": "cu",
    "local_shell_call": "lsh",
    "shell_call": "sh",
}
_NEED_AN_ID = ("computer_call", "local_shell_call")
# By kind of item or content: the field that is streamed, and the name of its events.
_STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
    "output_text": ("text", "response.output_text"),
    "refusal": ("refusal", "response.refusal"),
    "summary_text": ("text", "response.reasoning_summary_text"),
    "reasoning_text": ("text", "response.reasoning_text"),
}


def request(request: Request) -> tuple[str, JsonObject]:
    messages = list(request.messages)
    instructions = messages.pop(0) if messages and "instructions" in messages[0].extra else None
    known = {
        "model": request.model,
        "instructions": instructions and instructions.text,
        "input": [item for message in messages for item in _input_items(message)],
        "tools": [_tool(tool) for tool in own_tools(request)] or None,
        "stream": request.stream or None,
        "previous_response_id": request.previous_response_id,
        "conversation": request.conversation_id,
    }
    return "/v1/responses", merge(request.parameters, known)


def standalone(request: Request) -> Request:
    """Drop the ids that name stored items, and unencrypted reasoning, which is only such a name."""

    def unnamed(part: Part) -> Part:
        extra = {key: value for key, value in part.extra.items() if key not in ("id", "item")}
        if phase := kind_of(part.extra.get("item"), "phase"):
            extra["item"] = {"phase": phase}
        kept = isinstance(part, Reasoning) or kind_of(part.extra) in _NEED_AN_ID
        return part if kept else part.replace(extra=extra)

    def detached(message: Message) -> Message:
        kept = (part for part in message.parts if not isinstance(part, Reasoning) or part.signature)
        return message.replace(id=None, parts=[*map(unnamed, kept)])

    return request.replace(messages=[*map(detached, request.messages)])


def _tool(tool: Tool) -> JsonObject:
    usual = built_in.TOOL_NAMES.get(tool.kind, tool.kind)
    name = None if tool.name == usual != "function" else tool.name
    known = {"name": name, "description": tool.description, "parameters": tool.parameters}
    return merge(tool.extra, {"type": tool.kind, **known})


def _input_items(message: Message) -> list[Json]:
    match message.parts:
        case _ if message.role in ("assistant", "tool"):
            return [said for item in _items(message.parts) for said in _as_input(item)]
        case [Opaque(kind=kind, value=value)] if not kind.startswith("input_"):
            return [merge(value, {"id": message.id}) if message.id else value]
    content = [_content_part(part, "input_text") for part in message.parts]
    return [merge({"role": message.role, **message.extra}, {"id": message.id, "content": content})]


def _as_input(item: Json) -> list[Json]:
    """Write an answer that has no id as plain texts. Only a stored one has the form of output."""
    if kind_of(item) != "message" or "id" in item or not isinstance(item.get("content"), list):
        return [item]
    texts = [kind_of(piece, "text") for piece in item["content"]]
    plain = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    return [item | {"content": text} for text in texts] if item["content"] == plain else [item]


def _content_part(part: Part, text_type: str) -> Json:
    known: JsonObject
    match part:
        case Text(refusal=True):
            known = {"type": "refusal", "refusal": part.text}
        case Text():
            cited = part.citations if text_type == "output_text" else None
            known = {"type": text_type, "text": part.text, "annotations": cited}
        case Media(kind="image"):
            location = common.location_of(part)
            known = {"type": "input_image", "image_url": location, "file_id": part.file_id}
        case Media():
            known = {
                "type": "input_file",
                "file_url" if part.url else "file_data": common.location_of(part),
                "file_id": part.file_id,
                "filename": part.name,
            }
        case _:
            return part.value if isinstance(part, Opaque) else None
    return merge({key: value for key, value in part.extra.items() if key != "item"}, known)


def _message_fields(part: Part) -> JsonObject | None:
    """Return the fields of the message item that holds `part`, or None if it is an item itself."""
    fields = part.extra.get("item")
    return fields if isinstance(fields, dict) else {} if isinstance(part, Text | Media) else None


def _items(parts: list[Part]) -> list[Json]:
    items: list[Json] = []
    for fields, group in groupby(parts, _message_fields):
        if fields is None:
            items += (_item(part, parts) for part in group if not _is_inside_its_call(part))
        else:
            content = [_content_part(part, "output_text") for part in group]
            items.append({"type": "message", "role": "assistant", **fields, "content": content})
    return items


def _is_inside_its_call(part: Part) -> bool:
    return isinstance(part, ToolResult) and kind_of(part.extra) in built_in.HOSTED


def _item(part: Part, among: list[Part]) -> Json:
    known: JsonObject
    match part:
        case Reasoning():
            summary = [{"type": "summary_text", "text": part.text}] if part.text else []
            item = {"type": "reasoning", "summary": [], **part.extra}
            if section_text(item) != part.text:
                item.pop("content", None)
                item["summary"] = summary
            return merge(item, {"encrypted_content": part.signature})
        case ToolCall() if kind_of(part.extra) in built_in.HOSTED:
            later = among[next(n for n, other in enumerate(among) if other is part) :]
            results = (p for p in later if isinstance(p, ToolResult) and p.call_id == part.id)
            return built_in.hosted_item(part, next(results, None))
        case ToolCall() if kind_of(part.extra) in built_in.CALLS:
            return built_in.call_item(part)
        case ToolResult() if kind_of(part.extra) in built_in.RESULTS:
            return built_in.result_item(part)
        case ToolCall():
            kind = "custom_tool_call" if part.free_form else "function_call"
            arguments = {_STREAMED[kind][0]: part.arguments}
            known = {"type": kind, "call_id": part.id, "name": part.name, **arguments}
        case ToolResult():
            content = [_content_part(item, "input_text") for item in part.parts]
            plain = len(content) <= 1 and all(isinstance(item, Text) for item in part.parts)
            output = part.text if plain else content
            known = {"type": "function_call_output", "call_id": part.call_id, "output": output}
        case _:
            return part.value if isinstance(part, Opaque) else None
    return merge(merge({}, known), part.extra)


def _output(response: Response) -> list[Json]:
    """Return the output items, each with the id and the status that the SDKs need."""
    items = _items(response.message.parts)
    for position, item in enumerate(items):
        if isinstance(item, dict) and (prefix := _ID_PREFIXES.get(item.get("type", ""))):
            needed = {"id": f"{prefix}_{response.id or ''}_{position}"}
            items[position] = needed | ({} if prefix == "rs" else {"status": "completed"}) | item
    return items


def response(response: Response) -> JsonObject:
    choice, error, usage = response.choice, response.error, response.usage
    cut = {reason: word for word, reason in INCOMPLETE.items()}.get(choice.finish_reason or "stop")
    status = "failed" if error else "incomplete" if cut else "completed"
    if choice.finish_reason == "other" and isinstance(choice.raw_finish_reason, str):
        status = choice.raw_finish_reason
    return {
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        **response.extra,
        "id": response.id or "",
        "object": "response",
        "created_at": response.created or 0,
        "model": response.model or "",
        "status": status,
        "error": error and merge(error.extra, error.model_dump(exclude={"extra"})),
        "incomplete_details": cut and {"reason": cut},
        **choice.extra,
        "output": _output(response),
        "usage": usage and common.write_usage(usage, USAGE),
    }


def stream(answer: Response, request: Request) -> Iterator[bytes]:
    for number, event in enumerate(_events(response(answer))):
        yield sse({**event, "sequence_number": number}, event["type"])


def _events(whole: JsonObject) -> Iterator[JsonObject]:
    unknown = dict.fromkeys(("usage", "error", "incomplete_details"))
    opening = {**whole, **unknown, "status": "in_progress", "output": []}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for position, item in enumerate(whole["output"]):
        yield from _item_events(item, position)
    if whole["error"]:
        yield {"type": "error", "error": whole["error"]}
    ending = whole["status"] if whole["status"] in ("failed", "incomplete") else "completed"
    yield {"type": f"response.{ending}", "response": whole}


def _item_events(item: JsonObject, position: int) -> Iterator[JsonObject]:
    lists = [key for key in ("summary", "content") if isinstance(item.get(key), list)]
    opening = {**_emptied(item), **{key: [] for key in lists}}
    yield {"type": "response.output_item.added", "output_index": position, "item": opening}
    place = {"item_id": item.get("id"), "output_index": position}
    yield from _text_events(item, place)
    for key in lists:
        name = "response.reasoning_summary_part" if key == "summary" else "response.content_part"
        for index, piece in enumerate(item[key]):
            inside = {**place, f"{key}_index": index}
            yield {"type": f"{name}.added", **inside, "part": _emptied(piece)}
            yield from _text_events(piece, inside)
            yield {"type": f"{name}.done", **inside, "part": piece}
    yield {"type": "response.output_item.done", "output_index": position, "item": item}


def _emptied(piece: JsonObject) -> JsonObject:
    streamed = _STREAMED.get(piece.get("type", ""))
    return {**piece, streamed[0]: ""} if streamed else piece


def _text_events(piece: JsonObject, place: JsonObject) -> Iterator[JsonObject]:
    if streamed := _STREAMED.get(piece.get("type", "")):
        field, name = streamed
        place = {**place, "logprobs": []} if piece["type"] == "output_text" else place
        for word in common.words(piece[field]):
            yield {"type": f"{name}.delta", **place, "delta": word}
        yield {"type": f"{name}.done", **place, field: piece[field]}
