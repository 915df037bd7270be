"""This module turns MCP's HTTP traffic, as another recorder kept it, into calls of tools."""

from collections.abc import Iterator

from tracer.model.exchange import Exchange, header
from tracer.model.tools import log_bytes, request_of
from tracer.protocols import json_rpc
from tracer.protocols.steps.step import Step


def _calls(exchange: Exchange) -> Iterator[Exchange]:
    said = [each for frame in Step(exchange).frames for each in json_rpc.parse(frame.data)]
    for asked in json_rpc.parse(exchange.request_body):
        if "id" in asked and asked.get("method", "ping") != "ping":
            own = (each for each in said if "method" in each or each.get("id") == asked["id"])
            yield request_of(exchange.url, asked["method"], json_rpc.kept_params(asked)).replace(
                started_at=exchange.started_at,
                http_status=exchange.http_status,
                response_body=log_bytes(map(json_rpc.as_line, own)),
            )


def with_tools(exchanges: list[Exchange]) -> list[Exchange]:
    """Return the exchanges, with each MCP request as a call. The rest of MCP is left out."""
    posted = (
        (each.url, json_rpc.parse(each.request_body))
        for each in exchanges
        if b'"jsonrpc"' in each.request
    )
    servers = {url for url, batch in posted if any(map(json_rpc.is_mcp, batch))}
    found = []
    for exchange in exchanges:
        if exchange.url not in servers:
            found.append(exchange)
        elif not header(exchange.response_headers, "location"):
            found += _calls(exchange)
    return found
