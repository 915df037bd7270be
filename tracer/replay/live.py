"""Sending a request upstream in the middle of a replay."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from tracer.errors import TracerError
from tracer.matching.history import History
from tracer.model import jsonio
from tracer.protocols.decoding.step import Step
from tracer.protocols.providers import provider_at
from tracer.protocols.writing.rewrite import Finder, rewrite_payloads

PLACEHOLDER_KEY = "tracer-replay"


@dataclass
class GoLive:
    body: bytes | None = None
    """What to send instead of the client's own body."""


class CannotGoLiveError(TracerError):
    """Its lines say why, and what to do."""


def go_live(incoming: Step, history: History, unmask: Finder | None) -> GoLive:
    """The provider never saw the replayed steps, so it cannot hold them as history."""
    exchange = incoming.exchange
    provider = provider_at(urlsplit(exchange.url).hostname)
    if provider and any(value.endswith(PLACEHOLDER_KEY) for _, value in exchange.request_headers):
        variable = provider.key_variable or "your API key"
        raise CannotGoLiveError(f"  it has only Tracer's placeholder for a key\nSet {variable}.")
    codec, request = incoming.codec, incoming.request
    if not (codec and request) or (whole := history.expand(codec, request)) is request:
        return GoLive()
    if whole.conversation_id or not codec.encodes:
        raise CannotGoLiveError(
            "  the provider never saw its earlier steps, and they cannot be sent along\n"
            "Record it all anew."
        )
    body = jsonio.dump_bytes(codec.encode_request(codec.standalone(whole))[1])
    return GoLive(rewrite_payloads([body], unmask)[0] if unmask else body)
