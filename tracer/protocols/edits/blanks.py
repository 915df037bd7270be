"""Providers refuse an empty text or message, so one that an edit has emptied is left out."""

from tracer.errors import TracerError
from tracer.model.messages import Message, Part, Request, Text, ToolResult
from tracer.protocols.parts.common import without_blanks


def _parts(message: Message) -> list[Part]:
    return [
        part.replace(parts=without_blanks(part.parts)) if isinstance(part, ToolResult) else part
        for part in message.parts
        if not isinstance(part, Text) or part.text
    ]


def _asks(messages: list[Message]) -> bool:
    return any(message.role != "system" for message in messages)


def without_emptied(request: Request, before: Request) -> Request:
    """Return an edited request less its empty texts. A message that is as `before` stays so."""
    messages = []
    for message in request.messages:
        parts = _parts(message)
        if (parts and parts == message.parts) or message in before.messages:
            messages.append(message)
        elif parts:
            messages.append(message.replace(parts=parts))
    if _asks(before.messages) and not _asks(messages):
        raise TracerError("The change leaves no message to send.")
    return request.replace(messages=messages)
