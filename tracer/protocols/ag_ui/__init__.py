"""An AG-UI call is one run of an agent, which a chat front end asks of its back end.

A request is recognised on any path by its `threadId`, `runId` and `messages`. The ids of messages
do not count in a replay. State and snapshot events are kept and replayed, but make no messages.
"""

from collections.abc import Iterable

from tracer.errors import FormatError
from tracer.model.events import Event
from tracer.model.jsonio import JsonObject
from tracer.protocols.ag_ui import decode, stream
from tracer.protocols.codec import Call, Codec
from tracer.protocols.wire.sockets import TURN


class AgUi(Codec):
    name = "ag-ui"
    last_frame_marks = tuple(kind.encode() for kind in stream.ENDINGS)

    decode_request = staticmethod(decode.request)
    stream_decoder = staticmethod(stream.Stream)

    def recognises(self, call: Call) -> bool:
        """Recognise a call by its shape alone, since each application has its own path."""
        if call.method not in ("POST", TURN) or b'"runId"' not in call.held:
            return False
        return decode.run_input(call) is not None

    def decode_body(self, payload: JsonObject) -> Iterable[Event]:
        raise FormatError("the response is not a stream of AG-UI events")
