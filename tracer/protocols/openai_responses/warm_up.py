"""A socket's turn with `generate: false` has the server read a prompt ahead of time."""

from tracer.protocols.codec import Call
from tracer.protocols.openai_responses import OpenAIResponses
from tracer.protocols.wire.sockets import TURN


class WarmUp(OpenAIResponses):
    """A warm-up's tokens count, but it asks nothing, so it is no step of a run."""

    conversational = False

    def recognises(self, call: Call) -> bool:
        is_turn = call.method == TURN and call.path.endswith("/responses")
        return is_turn and call.body.get("generate") is False
