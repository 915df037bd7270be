from itertools import groupby

from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from tracer.protocols.codec import Call, NamedRequest
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of

_MEDIA = ("image", "audio", "video", "document")
_SOURCES = {"data": "data", "url": "url", "file": "file_id"}


def run_input(call: Call) -> JsonObject | None:
    """Return the run's input, if any. CopilotKit's single endpoint takes it under `body`."""
    for given in (call.body, call.body.get("body")):
        if not (isinstance(given, dict) and {"threadId", "runId"} <= given.keys()):
            continue
        if isinstance(given.get("messages"), list):
            around = {} if given is call.body else {"envelope": call.body | {"body": None}}
            return {**given, **around}
    return None


def request(call: Call) -> NamedRequest:
    given = run_input(call) or {}
    fields = Fields(given)
    offered = map(Fields, fields.items("tools"))
    tools = [common.tool(each, each, each.take("parameters")) for each in offered]
    messages = _history(fields.items("messages"), {tool.name for tool in tools})
    return NamedRequest(
        messages=messages,
        tools=tools,
        stream=True,
        # Nothing but its path tells one agent of a back end from another.
        parameters=fields.extra() | {"agent": _agent(call.path)},
        thread=kind_of(given, "threadId"),
        run=kind_of(given, "runId"),
    )


def _agent(path: str) -> str:
    return path.removesuffix("/run").rpartition("/")[2]


def _history(items: list[Json], own_tools: set[str]) -> list[Message]:
    """Decode a history. A back end's run is one answer, with the results of the tools it ran.

    The front end runs the tools that it offers, and gave any results that end the history.
    """
    messages = [_message(Fields(item)) for item in items]
    end = max((n for n, message in enumerate(messages) if message.role != "tool"), default=0)
    calls = {call.id for m in messages for call in m.tool_calls if call.name not in own_tools}
    ran = calls & {result.call_id for m in messages[:end] for result in m.tool_results}

    def is_answer(message: Message) -> bool:
        return message.role == "assistant" or any(r.call_id in ran for r in message.tool_results)

    history: list[Message] = []
    for answered, group in groupby(messages, is_answer):
        run = list(group)
        history += [_answer(run, ran)] if answered else run
    return history


def _answer(messages: list[Message], ran: set[str | None]) -> Message:
    parts = [part for message in messages for part in message.parts]
    parts = [
        p.replace(provider_run=True) if p.type == "tool_call" and p.id in ran else p for p in parts
    ]
    extra = {str(n): message.extra for n, message in enumerate(messages) if message.extra}
    return Message(id=messages[0].id, name=messages[0].name, parts=parts, extra=extra)


def _message(fields: Fields) -> Message:
    message_id, name = fields.text("id"), fields.text("name")
    parts: list[Part]
    if fields.take_if("role", "reasoning"):
        text, signature = fields.text("content") or "", fields.text("encryptedValue")
        parts = [Reasoning(text=text, signature=signature)]
        return Message(id=message_id, name=name, parts=parts, extra=fields.extra())
    if fields.peek("role") == "activity":
        return Message(id=message_id, name=name, extra=fields.extra())
    role = common.take_role(fields)
    parts = [result(fields)] if role == "tool" else common.content(fields, "content", _part)
    parts += [_call(Fields(item)) for item in fields.items("toolCalls")]
    return Message(id=message_id, role=role, name=name, parts=parts, extra=fields.extra())


def result(fields: Fields) -> ToolResult:
    parts, error = common.content(fields, "content", _part), kind_of(fields.extra(), "error")
    parts = parts or common.without_blanks([Text(text=error)])
    return ToolResult(call_id=fields.text("toolCallId"), parts=parts, is_error=bool(error))


def _call(fields: Fields) -> ToolCall:
    fields.take_if("type", "function")
    function = fields.child("function")
    return common.call(fields, function, fields.text("id"), function.take("arguments"))


def _part(value: Json) -> Part:
    fields = Fields(value)
    kind = fields.text("type") or ""
    if kind == "text":
        fields.drop("id")
        return Text(text=fields.text("text") or "", extra=fields.extra())
    if kind == "binary":
        media_type = fields.text("mimeType")
        return Media(
            kind=common.media_kind(media_type),
            media_type=media_type,
            data=fields.text("data"),
            url=fields.text("url"),
            name=fields.text("filename"),
            extra=fields.extra(),
        )
    if kind in _MEDIA and (place := _SOURCES.get(kind_of(fields.peek("source")))):
        source = fields.child("source")
        source.drop("type")
        media = Media(kind=common.media_kind(kind), media_type=source.text("mimeType"))
        return media.replace(**{place: source.text("value"), "extra": fields.extra()})
    return common.opaque(value)
