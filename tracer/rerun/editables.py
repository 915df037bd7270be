"""Editables are the texts of a request that a person may change, whatever its protocol."""

import json
from collections.abc import Callable, Collection, Container, Mapping
from functools import partial
from typing import NamedTuple

from tracer.errors import FormatError, TracerError
from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Message, Opaque, Part, Request, Text, ToolCall, ToolResult
from tracer.rerun.retyping import as_meant

_ROLES = {"system": "System prompt", "user": "User", "assistant": "Assistant", "tool": "Result"}


class Editable(NamedTuple):
    name: str
    label: str
    text: str
    error_flag: str | None = None
    """The last text of a result that is marked as an error has the name of that mark."""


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


def _result(
    result: ToolResult, name: str, label: str, flag: str | None, visit: _Visit
) -> ToolResult:
    # A result that is only a picture, or nothing, still gets a place for a text.
    has_text = any(isinstance(part, Text | Opaque) for part in result.parts)
    before = result.parts if has_text or (result.parts and not flag) else [*result.parts, Text()]
    last = max((n for n, p in enumerate(before) if isinstance(p, Text | Opaque)), default=None)
    parts: list[Part] = []
    for number, part in enumerate(before):
        own = partial(
            Editable, f"{name}.{number}", label, error_flag=flag if number == last else None
        )
        if isinstance(part, Text):
            part = part.replace(text=visit(own(part.text)))
        elif isinstance(part, Opaque):
            old = as_text(part.value)
            if (text := visit(own(old))) != old:
                value = jsonio.loads_or_none(text)
                alike = type(value) is type(part.value)
                part = part.replace(value=value) if alike else Text(text=text)
        parts.append(part)
    return result if parts == before else result.replace(parts=parts)


def _message(
    message: Message,
    name: str,
    called: dict[str | None, str],
    visit: _Visit,
    cleared: Container[str],
) -> Message:
    parts: list[Part] = []
    for number, part in enumerate(message.parts):
        own = f"{name}.{number}"
        if isinstance(part, Text):
            text = visit(Editable(own, _ROLES[message.role], part.text))
            part = part.replace(text=text)
        elif isinstance(part, ToolCall) and not part.provider_run:
            called[part.id], label = part.name, f"Call of {part.name}"
            text = visit(Editable(own, label, part.arguments))
            if text != part.arguments and part.args is not None and not as_object(text, label):
                text = "{}"
            part = part.replace(arguments=text)
        elif isinstance(part, ToolResult):
            tool = part.name or called.get(part.call_id, "a tool")
            # The provider's own tools answer within the assistant's turn, and it judges them.
            flag = own if part.is_error and message.role == "tool" else None
            part = _result(part, own, f"Result of {tool}", flag, visit)
            part = part.replace(is_error=False) if own in cleared else part
        parts.append(part)
    return message.replace(parts=parts)


def _visited(request: Request, visit: _Visit, cleared: Container[str] = ()) -> Request:
    messages: list[Message] = []
    lacks_one = not any(message.role == "system" for message in request.messages)
    if lacks_one and (text := visit(Editable("system", _ROLES["system"], ""))):
        messages.append(Message(role="system", parts=[Text(text=text)]))
    called: dict[str | None, str] = {}
    for number, message in enumerate(request.messages):
        messages.append(_message(message, f"message.{number}", called, visit, cleared))
    tools = [*request.tools]
    for number, tool in enumerate(tools):
        old = Editable(f"tool.{number}", f"Description of {tool.name}", tool.description or "")
        if tool.kind == "function" and (text := visit(old)) != old.text:
            tools[number] = tool.replace(description=text or None)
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


def edited(request: Request, texts: Mapping[str, str], cleared: Collection[str] = ()) -> Request:
    """Return the request with the new `texts`, and without the error flags that are `cleared`.

    Both go by the names that `editables` gave.
    """
    offered = editables(request)
    unknown = texts.keys() - {each.name for each in offered}
    if unknown := unknown | {*cleared} - {each.error_flag for each in offered}:
        raise TracerError(f"The request has nothing called {min(unknown)!r}.")
    return _visited(
        request,
        lambda old: as_meant(old.text, texts[old.name]) if old.name in texts else old.text,
        cleared,
    )
