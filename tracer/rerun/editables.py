"""Editables are the texts of a request that a person may change, whatever its protocol."""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tracer.errors import FormatError, TracerError
from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Message, Opaque, Part, Request, Text, ToolCall, ToolResult

_ROLES = {"system": "System prompt", "user": "User", "assistant": "Assistant", "tool": "Result"}


class Editable(NamedTuple):
    name: str
    label: str
    text: str


type _Visit = Callable[[Editable], str]
"""A visitor is given an editable, and returns the text that is to stand in its place."""


def as_text(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def as_object(text: str, label: str) -> JsonObject:
    try:
        if isinstance(value := jsonio.loads(text.strip() or "{}"), dict):
            return value
        raise FormatError("not a JSON object")
    except FormatError as error:
        raise TracerError(f"{label}: {error}.") from None


def _result(result: ToolResult, name: str, label: str, visit: _Visit) -> ToolResult:
    parts: list[Part] = []
    for number, part in enumerate(result.parts or [Text()]):
        if isinstance(part, Text):
            text = visit(Editable(f"{name}.{number}", label, part.text))
            part = part.replace(text=text)
        elif isinstance(part, Opaque):
            old = as_text(part.value)
            if (text := visit(Editable(f"{name}.{number}", label, old))) != old:
                value = jsonio.loads_or_none(text)
                alike = type(value) is type(part.value)
                part = part.replace(value=value) if alike else Text(text=text)
        parts.append(part)
    return result if parts == (result.parts or [Text()]) else result.replace(parts=parts)


def _message(message: Message, name: str, called: dict[str | None, str], visit: _Visit) -> Message:
    parts: list[Part] = []
    for number, part in enumerate(message.parts):
        own = f"{name}.{number}"
        if isinstance(part, Text):
            text = visit(Editable(own, _ROLES[message.role], part.text))
            part = part.replace(text=text)
        elif isinstance(part, ToolCall) and not part.provider_run:
            called[part.id], label = part.name, f"Call of {part.name}"
            text = visit(Editable(own, label, part.arguments))
            if text != part.arguments and part.args is not None:
                as_object(text, label)
            part = part.replace(arguments=text)
        elif isinstance(part, ToolResult):
            tool = part.name or called.get(part.call_id, "a tool")
            part = _result(part, own, f"Result of {tool}", visit)
        parts.append(part)
    return message.replace(parts=parts)


def _visited(request: Request, visit: _Visit) -> Request:
    messages: list[Message] = []
    lacks_one = not any(message.role == "system" for message in request.messages)
    if lacks_one and (text := visit(Editable("system", _ROLES["system"], ""))):
        messages.append(Message(role="system", parts=[Text(text=text)]))
    called: dict[str | None, str] = {}
    messages += (_message(m, f"message.{n}", called, visit) for n, m in enumerate(request.messages))
    tools = [*request.tools]
    for number, tool in enumerate(tools):
        old = Editable(f"tool.{number}", f"Description of {tool.name}", tool.description or "")
        if tool.kind == "function" and (text := visit(old)) != old.text:
            tools[number] = tool.replace(description=text)
    text = visit(Editable("parameters", "Parameters", as_text(request.parameters)))
    changed = {"messages": messages, "tools": tools, "parameters": as_object(text, "Parameters")}
    return request.replace(**changed)


def editables(request: Request) -> list[Editable]:
    found: list[Editable] = []

    def note(editable: Editable) -> str:
        found.append(editable)
        return editable.text

    _visited(request, note)
    return found


def edited(request: Request, texts: Mapping[str, str]) -> Request:
    """Return the request with the new `texts`, which go by the names that `editables` gave."""
    left = dict(texts)
    changed = _visited(request, lambda editable: left.pop(editable.name, editable.text))
    if left:
        raise TracerError(f"The request has no text called {next(iter(left))!r}.")
    return changed
