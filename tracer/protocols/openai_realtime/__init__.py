"""A turn of OpenAI's Realtime API has items and events that are nearly those of Responses."""

from collections.abc import Iterator

from tracer.model.events import Event
from tracer.model.jsonio import JsonObject
from tracer.protocols.codec import Call, Codec
from tracer.protocols.openai_responses import decode, stream
from tracer.protocols.parts.fields import Fields
from tracer.protocols.wire.sockets import TURN


class _Stream(stream.Stream):
    def _end(self, snapshot: JsonObject) -> Iterator[Event]:
        fields = Fields(snapshot)
        details, counts = fields.object("status_details") or {}, fields.object("usage") or {}
        usage = {key.replace("_token_", "_tokens_"): value for key, value in counts.items()}
        renamed = {"usage": usage or None, "incomplete_details": details}
        return super()._end(snapshot | renamed | {"error": details.get("error")})


class OpenAIRealtime(Codec):
    name = "openai-realtime"

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)
    stream_decoder = staticmethod(_Stream)

    def recognises(self, call: Call) -> bool:
        return call.method == TURN and call.path.endswith("/realtime")
