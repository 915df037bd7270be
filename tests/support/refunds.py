"""A shop's model, which looks an order up before it refunds it, unless it is told to be quick."""

import uuid

from tracer import Text, ToolCall


def assistant(request, shy=False):
    def call(name, arguments):
        return [ToolCall(id=f"call_{uuid.uuid4().hex}", name=name, arguments=arguments)]

    prompt, question = (message.text for message in request.messages[:2])
    done = [call.name for message in request.messages for call in message.tool_calls]
    wants_refund, quick = "Refund" in question, "quick" in prompt
    if not done and not (wants_refund and quick):
        return call("lookup_order", '{"id": 7}')
    if wants_refund and "refund" not in done:
        if shy or "mini" in request.model:
            return [Text(text="I cannot do that.")]
        return call("refund", '{"amount": 999}' if quick else '{"amount": 20}')
    return [Text(text="Done.")]
