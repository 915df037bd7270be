import re
from itertools import groupby

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolResult,
    Usage,
)
from tracer.protocols.codec import Call
from tracer.protocols.gemini import built_in, pieces
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.parts.memo import decoded_once

_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_OF_IMAGES = ("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION")
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "MISSING_THOUGHT_SIGNATURE")
# The numbers are those of enum-encoding=int.
FINISH_REASONS: common.Reasons = {
    **dict.fromkeys(("STOP", 1), "stop"),
    **dict.fromkeys(("MAX_TOKENS", 2), "length"),
    **dict.fromkeys((*_FILTERS, *_OF_IMAGES, 3, 4), "content_filter"),
    **dict.fromkeys((*_MALFORMED, "TOO_MANY_TOOL_CALLS", "UNEXPECTED_TOOL_CALL"), "error"),
    "OTHER": "other",
}
USAGE = {
    "input_tokens": "promptTokenCount",
    "output_tokens": "candidatesTokenCount",
    "total_tokens": "totalTokenCount",
    "cache_read_tokens": "cachedContentTokenCount",
    "reasoning_tokens": "thoughtsTokenCount",
}
_SCHEMAS = ("parameters", "parametersJsonSchema", "responseJsonSchema", "responseSchema")
_USER_DATA = frozenset({"args", "labels", "response", *_SCHEMAS})
_WRAPPERS = frozenset({"content", "error", "output", "result", "return_value"})
_STANDARD_ALPHABET = str.maketrans("-_", "+/")


def camel(value: Json) -> Json:
    """Put field names in camel case. The API takes snake case as well, and clients mix the two."""
    if isinstance(value, list):
        return [camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = {
        re.sub(r"_([a-z])", lambda m: m[1].upper(), k) if "_" in k else k: v
        for k, v in value.items()
    }
    return {key: child if key in _USER_DATA else camel(child) for key, child in named.items()}


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def request(call: Call) -> Request:
    body = dict(call.body)
    contents, tools = _listed(body.pop("contents", None)), _listed(body.pop("tools", None))
    fields = Fields(camel(body))
    messages = []
    if (system := fields.object("systemInstruction")) is not None:
        # Clients give it the role "user", or none.
        odd = {} if system.get("role") in (None, "user", "system") else {"given": system["role"]}
        messages += _content({**system, **odd, "role": "system"})
    # A client that streams keeps each chunk of an answer as a content of its own.
    for from_model, group in groupby(contents, lambda item: kind_of(item, "role") == "model"):
        run = list(group)
        messages += [_answer(run)] if from_model else [m for item in run for m in _content(item)]
    model, _, action = call.path.rpartition("/")[2].rpartition(":")
    declared = [tool for item in tools for tool in _tools(item)]
    return common.request(
        fields, messages, declared, model=model, stream=action.startswith("stream")
    )


@decoded_once
def _tools(value: Json) -> list[Tool]:
    fields, tools = Fields(camel(value)), []
    for item in map(Fields, _listed(fields.take("functionDeclarations"))):
        openapi = {"openapi": True} if "parameters" in item else {}
        tool = common.tool(
            item, item, item.take("parameters" if openapi else "parametersJsonSchema")
        )
        tools.append(tool.replace(extra=tool.extra | openapi))
    hosted = (Tool(kind=key, name=key, extra={key: rest}) for key, rest in fields.extra().items())
    return [*tools, *hosted]


@decoded_once
def _content(value: Json) -> list[Message]:
    fields = Fields(camel(value))
    role = common.take_role(fields)
    parts = common.without_blanks(map(content_part, _listed(fields.take("parts"))))
    return common.split_results("user" if role == "tool" else role, parts, fields.extra())


@decoded_once
def _answer(contents: Json) -> Message:
    given: list[Json] = []
    extra: JsonObject = {}
    for fields in map(Fields, camel(contents)):
        fields.drop("role")
        given += _listed(fields.take("parts"))
        extra |= fields.extra()
    parts = map(built_in.Pairs().named, map(content_part, pieces.joined(given)))
    return Message(parts=common.without_blanks(parts), extra=extra)


def content_part(value: Json) -> Part:
    fields = Fields(value)
    # Clients echo bytes in the other base64 alphabet.
    signature = (fields.text("thoughtSignature") or "").translate(_STANDARD_ALPHABET) or None
    signed = {"thoughtSignature": signature} if signature else {}
    if (text := fields.text("text")) is not None:
        if fields.flag("thought"):
            return Reasoning(text=text, signature=signature, extra=fields.extra())
        return Text(text=text, extra=fields.extra() | signed)
    if "functionCall" in fields:
        call = fields.child("functionCall")
        made = common.call(fields, call, call.text("id"), call.object("args") or {})
        return made.replace(extra=made.extra | signed)
    if "functionResponse" in fields:
        return _result(fields)
    for key in built_in.KEYS:
        if isinstance(fields.peek(key), dict):
            return built_in.decode(key, fields, signed)
    if "inlineData" in fields or "fileData" in fields:
        source = fields.child("inlineData" if "inlineData" in fields else "fileData")
        media_type, data = source.text("mimeType"), source.text("data")
        return Media(
            kind=common.media_kind(media_type),
            media_type=media_type,
            data=data and data.translate(_STANDARD_ALPHABET),
            url=source.text("fileUri"),
            extra=fields.extra() | signed,
        )
    return Opaque(kind=next(iter(fields.extra()), "signature"), value=fields.extra() | signed)


def _result(fields: Fields) -> ToolResult:
    """Decode a result. It must be an object, so clients wrap a tool's value under some one key."""
    result = fields.child("functionResponse")
    value, key = result.take("response"), None
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= _WRAPPERS:
        [(key, value)] = value.items()
    shape = {"key": key or "", "json": not isinstance(value, str)}
    unusual = {} if shape == {"key": "output", "json": False} else {"shape": shape}
    files = map(content_part, result.items("parts"))
    return ToolResult(
        call_id=result.text("id"),
        name=result.text("name"),
        parts=[Text(text=jsonio.dumps(value) if shape["json"] else value), *files],
        is_error=key == "error",
        extra=fields.extra() | unusual,
    )


def usage(value: JsonObject) -> Usage:
    return common.usage_with_thoughts(value, USAGE, Fields(value).number("toolUsePromptTokenCount"))
