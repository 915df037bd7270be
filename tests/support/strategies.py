"""Requests and responses in the unified model that every protocol can express."""

from hypothesis import strategies as st

from tracer import (
    Choice,
    Media,
    Message,
    Reasoning,
    Request,
    Response,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)  # fmt: skip
from tracer.model.jsonio import dumps

awkward = st.sampled_from(["\u2028", "\r\n\r\n", "data: [DONE]", '"', "\\", "😀", "}]", "\0", " "])
texts = st.lists(st.text(min_size=1, max_size=8) | awkward, min_size=1, max_size=4).map("".join)
names = st.from_regex(r"[a-z][a-z_]{0,8}", fullmatch=True)
scalars = st.none() | st.booleans() | st.integers(-(10**6), 10**6) | texts
json_values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def answers(draw, reasoning=True):
    parts = [Reasoning(text=draw(texts))] if reasoning and draw(st.booleans()) else []
    arguments = draw(st.lists(st.dictionaries(names, json_values, max_size=3), max_size=3))
    if not arguments or draw(st.booleans()):
        parts.append(Text(text=draw(texts)))
    for number, args in enumerate(arguments):
        parts.append(ToolCall(id=f"call_{number}", name=draw(names), arguments=dumps(args)))
    return Message(parts=parts)


@st.composite
def responses(draw, endings=("stop", "length")):
    message = draw(answers())
    reason = "tool_calls" if message.tool_calls else draw(st.sampled_from(endings))
    sent, received = draw(st.integers(1, 10**6)), draw(st.integers(1, 10**6))
    return Response(
        id="resp_1",
        model="m",
        choices=[Choice(message=message, finish_reason=reason)],
        usage=Usage(input_tokens=sent, output_tokens=received, total_tokens=sent + received),
    )


@st.composite
def requests(draw):
    messages = [Message(role="system", parts=[Text(text=draw(texts))])] * draw(st.booleans())
    for _ in range(draw(st.integers(1, 3))):
        image = [Media(media_type="image/png", data="iVBORw0KGgo=")] * draw(st.booleans())
        messages.append(Message(role="user", parts=[Text(text=draw(texts)), *image]))
        messages.append(answer := draw(answers(reasoning=False)))
        for call in answer.tool_calls:
            outcome = ToolResult(call_id=call.id, parts=[Text(text=draw(texts))])
            messages.append(Message(role="tool", parts=[outcome]))
    schema = {"type": "object", "properties": {draw(names): {"type": "string", "default": None}}}
    tools = [
        Tool(name=n, description=draw(texts), parameters=schema)
        for n in draw(st.sets(names, max_size=2))
    ]
    return Request(model="m", messages=messages, tools=tools, stream=draw(st.booleans()))
