"""A script stands in for a provider here. There is no model behind it."""

import uuid

from tracer.model import jsonio
from tracer.model.messages import (
    Choice,
    Message,
    Part,
    Request,
    Response,
    Text,
    Tool,
    ToolCall,
    Usage,
)
from tracer.protocols.codec import Call
from tracer.protocols.openai_chat import OpenAIChat
from tracer.replay.reply import Reply
from tracer.server.asgi import Event, Receive, Send, read_body
from tracer.server.responses import send_reply

MODEL = "scripted-demo"
_SECONDS_PER_FRAME = 0.02
# Made up, in dollars for a million tokens.
_INPUT, _CACHED, _OUTPUT = 5, 1.25, 15


def _next_move(request: Request) -> list[Part]:
    def call(name: str, **args: str) -> ToolCall:
        return ToolCall(id=f"call_{uuid.uuid4().hex[:12]}", name=name, arguments=jsonio.dumps(args))

    match [result.text for message in request.messages for result in message.tool_results]:
        case []:
            # A mistake on purpose, so that the run has a finding.
            return [call("get_weather", code="Paris")]
        case [_]:
            return [Text(text="First I need the city's code."), call("get_city_code", city="Paris")]
        case [_, code]:
            return [call("get_weather", code=code)]
        case results:
            return [Text(text=f"It is {results[-1]} in Paris.")]


def _text(thing: Message | Tool) -> str:
    if isinstance(thing, Tool):
        return thing.model_dump_json(exclude_defaults=True)
    calls = [call.name + call.arguments for call in thing.tool_calls]
    return "".join([thing.text, *calls, *(result.text for result in thing.tool_results)])


def _tokens(*things: Message | Tool) -> int:
    return sum(4 + len(_text(thing)) // 4 for thing in things)


def _usage(request: Request, answer: Message) -> Usage:
    """Return a usage that states its own cost, as some providers' do, so it outlives a reindex."""
    sent, said = _tokens(*request.tools, *request.messages), _tokens(answer)
    sent_before = request.messages[:-2]
    cached = _tokens(*request.tools, *sent_before) if sent_before else 0
    cost = ((sent - cached) * _INPUT + cached * _CACHED + said * _OUTPUT) / 1_000_000
    return Usage(
        input_tokens=sent,
        output_tokens=said,
        cache_read_tokens=cached,
        total_tokens=sent + said,
        extra={"cost": round(cost, 8)},
    )


async def scripted_provider(scope: Event, receive: Receive, send: Send) -> None:
    codec = OpenAIChat()
    request = codec.decode_request(Call.of("POST", scope["path"], await read_body(receive, [])))
    message = Message(parts=_next_move(request))
    choice = Choice(message=message, finish_reason="tool_calls" if message.tool_calls else "stop")
    name, usage = f"demo-{uuid.uuid4().hex[:12]}", _usage(request, message)
    response = Response(id=name, model=MODEL, choices=[choice], usage=usage)
    frames = codec.encode_stream(response, request)
    pieces = [(number * _SECONDS_PER_FRAME, frame) for number, frame in enumerate(frames, 1)]
    await send_reply(Reply(200, [("content-type", "text/event-stream")], pieces), receive, send)
