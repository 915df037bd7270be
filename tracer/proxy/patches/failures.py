"""This module tells a client that its upstream failed, and finds which side broke a flow."""

from mitmproxy import http
from mitmproxy.connection import ConnectionState
from mitmproxy.net.http.http1 import assemble_response

from tracer.replay.reply import REFUSED, Reply, unreached


def bad_gateway(cause: str) -> Reply:
    return unreached(f"Tracer got no answer from the upstream: {cause}")


def error_response(status_code: int, message: str = "") -> bytes:
    """Return an error as JSON, in place of mitmproxy's HTML page, which an SDK cannot read."""
    reply = bad_gateway(message)
    headers = [(b"content-type", b"application/json"), (b"connection", b"close")]
    headers += [(REFUSED.encode(), b"true")] if status_code == reply.status else []
    return bytes(assemble_response(http.Response.make(status_code, reply.body, headers)))


def client_hung_up(flow: http.HTTPFlow) -> bool:
    said = flow.error.msg.lower() if flow.error else ""
    has_left = "client disconnected" in said or "stream reset by client" in said
    return has_left or not flow.client_conn.state & ConnectionState.CAN_READ
