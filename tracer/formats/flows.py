"""This module reads mitmproxy's own flow files."""

import io
import re
from typing import TYPE_CHECKING

from tracer.errors import FormatError
from tracer.model.compression import decompress
from tracer.model.exchange import Exchange, Headers, decoded_headers
from tracer.protocols.wire.sockets import SocketMessage, socket_body

if TYPE_CHECKING:
    from mitmproxy import http
    from mitmproxy.websocket import WebSocketMessage


def is_flow_file(content: bytes) -> bool:
    return re.match(rb"\d+:\d+:", content) is not None


def read(content: bytes) -> list[Exchange]:
    from mitmproxy import exceptions, http
    from mitmproxy.io import FlowReader

    try:
        flows = list(FlowReader(io.BytesIO(content)).stream())
    except (
        exceptions.FlowReadException,
        KeyError,
        AssertionError,
        AttributeError,
        RecursionError,
        MemoryError,
    ) as error:
        raise FormatError(f"not a whole mitmproxy flow file: {error}") from None
    return [_exchange(flow) for flow in flows if isinstance(flow, http.HTTPFlow)]


def headers_of(message: "http.Message") -> Headers:
    return decoded_headers(message.headers.fields)


def body_of(message: "http.Message") -> bytes:
    return decompress(message.raw_content or b"", message.headers.get("content-encoding"))


def _socket_message(message: "WebSocketMessage", began: float) -> SocketMessage:
    kind, at_ms = "t" if message.is_text else "b", (message.timestamp - began) * 1000
    return SocketMessage(message.from_client, kind, message.content, at_ms)


def _exchange(flow: "http.HTTPFlow") -> Exchange:
    request, response, began = flow.request, flow.response, flow.request.timestamp_start
    body, chunks = (body_of(response) if response else b""), list[tuple[int, float]]()
    if flow.websocket:
        body, chunks = socket_body([_socket_message(m, began) for m in flow.websocket.messages])
    note = flow.error.msg if flow.error else None
    if response and response.raw_content is None:
        note = "mitmproxy streamed the response and did not keep it"
    ended = response.timestamp_end if response else None
    return Exchange(
        started_at=began,
        method=request.method,
        url=request.pretty_url,
        request_headers=headers_of(request),
        request_body=body_of(request),
        http_status=response.status_code if response else None,
        response_headers=headers_of(response) if response else [],
        response_body=body,
        chunks=chunks,
        duration_ms=(ended - began) * 1000 if ended else None,
        ending="broken" if note or not response else "closed",
        note=note or None,
    )
