"""This module puts a request or an answer in terms that every protocol can write."""

from collections.abc import Iterator

from tracer.model.canonical import digest_of, without
from tracer.model.messages import (
    Choice,
    Error,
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
from tracer.protocols.codec import Codec
from tracer.protocols.parts.options import read_options, write_options


def made_up_call_id(salt: str, position: int) -> str:
    return f"call_{digest_of(salt, str(position)).hex()[:24]}"


def made_up_response_id(salt: str) -> str:
    return f"resp_{digest_of(salt).hex()}"


def _plain_parts(message: Message, salt: str, dropped: set[str]) -> Iterator[Part]:
    for position, part in enumerate(message.parts):
        match part:
            case Text():
                if part.citations:
                    dropped.add("citations")
                yield Text(text=part.text, refusal=part.refusal)
            case Reasoning():
                if part.signature:
                    dropped.add("reasoning signatures")
                if part.text:
                    yield Reasoning(text=part.text)
            case ToolCall(provider_run=False):
                call_id = part.id or made_up_call_id(salt, position)
                yield part.replace(id=call_id, extra={})
            case ToolCall() | ToolResult():
                dropped.add("tools that the provider ran")
            case _:
                dropped.add(f"{part.kind} content" if isinstance(part, Opaque) else "media")


def portable_response(response: Response, salt: str) -> tuple[Response, set[str]]:
    """Return what every protocol can say of a response, and the names of what is left out.

    Calls that had no id get one that is made from `salt`.
    """
    dropped = {"other choices"} if len(response.choices) > 1 else set()
    if "logprobs" in response.choice.extra:
        dropped.add("log probabilities")
    message = Message(parts=list(_plain_parts(response.message, salt, dropped)))
    plain = Response(
        id=response.id or made_up_response_id(salt),
        model=response.model,
        created=response.created,
        choices=[Choice(message=message, finish_reason=response.finish_reason)],
        usage=response.usage.replace(extra={}) if response.usage else None,
        error=Error(message=response.error.message) if response.error else None,
        status=response.status,
    )
    return plain, dropped


def _plain_inputs(
    message: Message, unanswered: list[ToolCall], dropped: set[str]
) -> Iterator[Part]:
    """Yield plain parts. A result gets its call's id, and that call is taken from `unanswered`."""
    for part in message.parts:
        if isinstance(part, ToolResult):
            call_id = part.call_id
            if call := next((c for c in unanswered if not call_id or call_id == c.id), None):
                unanswered.remove(call)
                call_id = call.id
            if any(isinstance(inner, Media) for inner in part.parts):
                dropped.add("media in tool results")
            yield ToolResult(call_id=call_id, parts=[Text(text=part.text)], is_error=part.is_error)
        elif isinstance(part, Opaque):
            dropped.add(f"{part.kind} content")
        else:
            yield part.replace(extra={})


def _plain_history(messages: list[Message], dropped: set[str]) -> Iterator[Message]:
    unanswered: list[ToolCall] = []
    parts: list[Part]
    for number, message in enumerate(messages):
        if message.role == "assistant":
            said = _plain_parts(message, str(number), dropped)
            parts = [part for part in said if not isinstance(part, Reasoning)]
            unanswered = [part for part in parts if isinstance(part, ToolCall)]
        else:
            parts = [*_plain_inputs(message, unanswered, dropped)]
        # Some providers refuse a text of only white space, which others write before a call.
        if parts := [part for part in parts if not isinstance(part, Text) or part.text.strip()]:
            yield Message(role=message.role, parts=parts)


def portable_request(source: Codec, request: Request, target: Codec) -> tuple[Request, set[str]]:
    """Return a request in terms that `target` can write, and the names of what is left out."""
    options = read_options(source.spellings, request.parameters)
    spelt = {spelling.path.partition(".")[0] for spelling in source.spellings}
    dropped: set[str] = without(request.parameters, source.ignored_parameters).keys() - spelt
    dropped |= options.keys() - {spelling.option for spelling in target.spellings}
    dropped |= {tool.name for tool in request.tools if tool.kind != "function"}
    empty = {"type": "object", "properties": {}}
    plain = Request(
        model=request.model,
        messages=[*_plain_history(request.messages, dropped)],
        tools=[
            Tool(
                name=tool.name,
                description=tool.description,
                parameters=tool.parameters or empty,
                extra=target.required_tool_fields,
            )
            for tool in request.tools
            if tool.kind == "function"
        ],
        parameters=write_options(target.spellings, target.required_options | options),
        stream=request.stream,
    )
    return plain, dropped
