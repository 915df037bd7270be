"""This module writes HAR. What HAR has no field for goes under `_tracer`, which import reads."""

import base64
from importlib.metadata import version
from urllib.parse import parse_qsl, urlsplit

from tracer.formats import state
from tracer.formats.recording.layout import laid_out
from tracer.model.exchange import Headers, header, timestamp
from tracer.model.jsonio import JsonObject
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage


def _pairs(pairs: Headers) -> list[JsonObject]:
    return [{"name": name, "value": value} for name, value in pairs]


def _message(headers: Headers, body: bytes) -> JsonObject:
    # The bodies here are decompressed.
    kept = [h for h in headers if h[0].lower() not in ("content-encoding", "content-length")]
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": _pairs(kept),
        "headersSize": -1,
        "bodySize": len(body),
    }


def _content(headers: Headers, body: bytes, encoding_key: str) -> JsonObject:
    label = {"mimeType": header(headers, "content-type") or ""}
    try:
        return label | {"text": body.decode()}
    except UnicodeDecodeError:
        return label | {"text": base64.b64encode(body).decode(), encoding_key: "base64"}


def _socket_message(message: SocketMessage, began: float) -> JsonObject:
    data = base64.b64encode(message.data) if message.kind == "b" else message.data
    return {
        "type": "send" if message.from_client else "receive",
        "time": began + (message.at_ms or 0) / 1000,
        "opcode": {"t": 1, "b": 2, "c": 8}[message.kind],
        "data": data.decode(errors="replace"),
    }


def _entry(step: Step) -> JsonObject:
    exchange, took = step.exchange, step.exchange.duration_ms or 0
    sent, body = exchange.request_body, b"" if step.is_socket else exchange.response_body
    waited = min(exchange.chunks[0][1], took) if exchange.chunks else took
    around = exchange.shareable_surroundings()
    messages = [SocketMessage.of(frame) for frame in step.frames] if step.is_socket else []
    return {
        "startedDateTime": timestamp(exchange.started_at),
        "time": took,
        "request": {
            "method": exchange.method,
            "url": exchange.url,
            "queryString": _pairs(parse_qsl(urlsplit(exchange.url).query)),
            **_message(state.request_headers(exchange), sent),
            **({"postData": _content(exchange.request_headers, sent, "_encoding")} if sent else {}),
        },
        "response": {
            "status": exchange.http_status or 0,
            "statusText": "",
            "redirectURL": header(exchange.response_headers, "location") or "",
            **_message(exchange.response_headers, body),
            "content": {"size": len(body), **_content(exchange.response_headers, body, "encoding")},
        },
        "cache": {},
        "timings": {"send": 0, "wait": waited, "receive": round(took - waited, 3)},
        "_tracer": {
            "ending": exchange.ending,
            "note": exchange.note,
            "chunks": [*map(list, exchange.chunks)],
            **({"surroundings": dict(around)} if around else {}),
        },
        **(
            {"_webSocketMessages": [_socket_message(m, exchange.started_at) for m in messages]}
            if messages
            else {}
        ),
    }


def to_bytes(steps: list[Step]) -> bytes:
    creator = {"name": "Tracer", "version": version("tracer-proxy")}
    log = {"version": "1.2", "creator": creator, "entries": [*map(_entry, steps)]}
    return laid_out({"log": log})
