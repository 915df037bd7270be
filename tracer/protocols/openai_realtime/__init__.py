"""A turn of OpenAI's Realtime API. Its items and events are nearly those of Responses."""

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
        details = fields.object("status_details") or {}
        usage = {
            key.replace("_token_", "_tokens_"): value
            for key, value in (fields.object("usage") or {}).items()
        }
        renamed = {
            "usage": usage or None,
            "incomplete_details": details,
            "error": details.get("error"),
        }
        return super()._end(snapshot | renamed)


class OpenAIRealtime(Codec):
    name = "openai-realtime"

    decode_request = staticmethod(decode.request)
    decode_body = staticmethod(decode.body)

    def recognises(self, call: Call) -> bool:
        return call.method == TURN and call.path.endswith("/realtime")

    def stream_decoder(self) -> stream.Stream:
        return _Stream()
