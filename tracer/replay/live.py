"""Sending a request upstream in the middle of a replay."""

from dataclasses import dataclass

from tracer.errors import TracerError
from tracer.model import jsonio
from tracer.protocols.rewrite import Finder, rewrite_payloads
from tracer.protocols.step import Step
from tracer.replay.history import History


@dataclass
class GoLive:
    body: bytes | None = None
    """What to send instead of the client's own body."""


class HistoryLostError(TracerError):
    """The request rests on replayed steps that cannot be sent along."""


def go_live(incoming: Step, history: History, unmask: Finder | None) -> GoLive:
    """The provider never saw the replayed steps, so it cannot hold them as history."""
    codec, request = incoming.codec, incoming.request
    if not (codec and request) or (whole := history.expand(codec, request)) is request:
        return GoLive()
    if whole.conversation_id or not codec.encodes:
        raise HistoryLostError(
            "the provider never saw its earlier steps, and they cannot be sent along"
        )
    body = jsonio.dump_bytes(codec.encode_request(codec.standalone(whole))[1])
    return GoLive(rewrite_payloads([body], unmask)[0] if unmask else body)
