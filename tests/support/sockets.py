"""Sockets written out message by message."""

import json
import uuid

from tracer import Exchange, decode
from tracer.protocols.wire.sockets import SocketMessage, socket_body


def sent(event):
    return SocketMessage(True, "t", json.dumps(event).encode())


def got(event, kind="t"):
    return SocketMessage(False, kind, json.dumps(event).encode())


def socket_of(path, *messages, ending="closed", **more):
    body, chunks = socket_body([m._replace(at_ms=10 * n) for n, m in enumerate(messages, 1)])
    exchange = Exchange(
        uid=uuid.uuid4().hex,
        started_at=1_790_000_000,
        method="GET",
        url=f"https://app.test{path}",
        http_status=101,
        response_body=body,
        chunks=chunks,
        ending=ending,
        **more,
    )
    return decode(exchange)
