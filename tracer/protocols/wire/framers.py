"""This module tells how a response is framed."""

from tracer.protocols.wire import eventstream
from tracer.protocols.wire.frames import Framer, JsonLines, ServerSentEvents

SNIFF_BYTES = 12


def first_bytes(head: bytes) -> bytes:
    return head[:4096].lstrip(b"\xef\xbb\xbf \t\r\n")


def framer_for(content_type: str, head: bytes) -> Framer | None:
    """Return the framer for a body that starts with `head`, or None for a whole body.

    The first bytes count for more than the label, which providers get wrong both ways.
    """
    start = first_bytes(head)
    if eventstream.CONTENT_TYPE in content_type or eventstream.is_prelude(head):
        return eventstream.EventStream()
    if start.startswith((b"data:", b"event:", b":", b"id:", b"retry:")):
        return ServerSentEvents()
    if any(label in content_type for label in ("ndjson", "jsonl", "stream+json")):
        return JsonLines()
    if "text/event-stream" in content_type and not start.startswith(b"{"):
        return ServerSentEvents()
    return None
