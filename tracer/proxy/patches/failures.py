"""This module tells a client that its upstream failed, and finds which side broke a flow."""

from mitmproxy import http
from mitmproxy.connection import ConnectionState
from mitmproxy.net.http.http1 import assemble_response

from tracer.model.messages import Error
from tracer.replay.live import UNREACHED
from tracer.replay.reply import Reply, error_reply


def bad_gateway(cause: str, status: int = 502) -> Reply:
    error = Error(message=f"Tracer got no answer from the upstream: {cause}", code=UNREACHED)
    return error_reply(None, status, error, [])


def error_response(status_code: int, message: str = "") -> bytes:
    """Return an error as JSON, in place of mitmproxy's HTML page, which an SDK cannot read."""
    reply = bad_gateway(message, status_code)
    headers = [(b"content-type", b"application/json"), (b"connection", b"close")]
    return bytes(assemble_response(http.Response.make(status_code, reply.body, headers)))


def client_hung_up(flow: http.HTTPFlow) -> bool:
    said = flow.error.msg.lower() if flow.error else ""
    return not flow.client_conn.state & ConnectionState.CAN_READ or "client disconnected" in said
