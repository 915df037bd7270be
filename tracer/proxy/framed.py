"""This module turns a WebSocket's ASGI events into an upgraded connection's bytes, and back."""

from collections.abc import Iterator

from mitmproxy import http
from wsproto import events
from wsproto.connection import Connection, ConnectionType
from wsproto.utilities import LocalProtocolError, generate_accept_token

from tracer.model.jsonio import MAX_BODY_BYTES
from tracer.server.asgi import Event, response_body, response_start

_TOO_BIG = 1009


def is_upgrade(request: http.Request) -> bool:
    wanted = request.headers.get("upgrade", "").lower() == "websocket"
    return wanted and "sec-websocket-key" in request.headers


class FramedSocket:
    def __init__(self, request: http.Request) -> None:
        offered = request.headers.get("sec-websocket-protocol", "")
        self.subprotocols = offered.replace(",", " ").split()
        self._key = request.headers["sec-websocket-key"].encode(errors="replace")
        self._frames = Connection(ConnectionType.SERVER)
        self._message = bytearray()

    def _framed(self, event: events.Event) -> list[Event]:
        try:
            return [response_body(self._frames.send(event), more=True)]
        except LocalProtocolError:  # The other side has closed meanwhile.
            return []

    def as_http(self, event: Event) -> list[Event]:
        """Turn an event that the application sends into the events of an HTTP response."""
        kind = event["type"].removeprefix("websocket.")
        if kind == "accept":
            headers = [("upgrade", "websocket"), ("connection", "upgrade")]
            headers.append(("sec-websocket-accept", generate_accept_token(self._key).decode()))
            if name := event["subprotocol"]:
                headers.append(("sec-websocket-protocol", name))
            start = response_start(101, headers)
            return [{**start, "headers": start["headers"] + event["headers"]}]
        if kind == "send":
            return self._framed(events.Message(event["text" if "text" in event else "bytes"]))
        if kind == "close":
            return self._framed(events.CloseConnection(event["code"], event["reason"]))
        return [{**event, "type": kind}]

    def hear(self, data: bytes) -> Iterator[Event]:
        """Yield events for the application, and the bodies that answer a ping or a close."""
        self._frames.receive_data(data)
        for event in self._frames.events():
            if isinstance(event, events.Message):
                self._message += event.data.encode() if isinstance(event.data, str) else event.data
                if len(self._message) > MAX_BODY_BYTES:
                    self._message.clear()
                    yield from self._framed(events.CloseConnection(_TOO_BIG))
                    yield {"type": "websocket.disconnect"}
                elif event.message_finished:
                    text = self._message.decode() if isinstance(event.data, str) else None
                    yield {"type": "websocket.receive", "bytes": bytes(self._message), "text": text}
                    self._message.clear()
            elif isinstance(event, events.Ping | events.CloseConnection):
                yield from self._framed(event.response())
                if isinstance(event, events.CloseConnection):
                    yield {"type": "websocket.disconnect"}
