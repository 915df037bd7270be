"""This module tells MCP from other HTTP, and finds the connection that a request belongs to."""

from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qs, urlsplit

from cachetools import LRUCache

from tracer.model.exchange import Exchange, header
from tracer.protocols import json_rpc
from tracer.replay.reply import Reply
from tracer.server.tools.link import Link
from tracer.server.tools.over_http import LINK, Connection, HttpWay
from tracer.server.tools.upstream import SESSION_ID, looks_old_style
from tracer.sessions.session import Session

_MOST_CONNECTIONS = 1024


class Servers:
    """This class holds one gateway's MCP connections, by their session's name and their token.

    The token is an MCP session's id, the older transport's endpoint, or else the server's URL.
    """

    def __init__(self) -> None:
        self._known: LRUCache[tuple[str | None, str], Connection] = LRUCache(_MOST_CONNECTIONS)

    def reply(
        self, request: Exchange, name: str | None, find: Callable[[], Session], own_port: int
    ) -> Reply | None:
        """Return the reply to an MCP request, unless the session leaves that server alone."""
        session, url, headers = find(), request.url, request.request_headers
        tools = session.tools
        token = header(headers, SESSION_ID) or parse_qs(urlsplit(url).query).get(LINK, [""])[0]
        marked = bool(token or header(headers, "mcp-protocol-version"))
        connection = self._known.get((name, token or url))
        if request.method == "POST":
            batch = json_rpc.parse(request.request_body)
            if not (batch and (connection or marked or any(map(json_rpc.is_mcp, batch)))):
                return None
            tools.redactor.note_secrets([], url, headers, in_path=True)
            opens = any(message.get("method") == "initialize" for message in batch)
            if connection is None or (opens and not connection.old_style):
                if not session.policy.rules.keeps:
                    return None
                connection = self._known[name, token or url] = Connection(Link(url, find))
        elif not marked and request.method == "GET":
            tools.redactor.note_secrets([], url, headers, in_path=looks_old_style(url))
            is_missing = looks_old_style(url) and not tools.goes_live
            replayed = (tools.holds(url) or is_missing) and not tools.options.live_tools
            if not (replayed or (tools.goes_live and session.policy.rules.keeps)):
                return None
            connection = Connection(Link(url, find), old_style=True)
            connection.is_ours, connection.as_http = replayed, partial(session.overhear, request)
        elif connection is None or not marked:
            return None
        elif not (connection.is_ours or connection.link.is_live):
            return Reply(405, [])
        remember = partial(self._remember, name, connection)
        return Reply(200, [], app=HttpWay(request, connection, own_port, remember).serve)

    def _remember(self, name: str | None, connection: Connection, token: str) -> None:
        self._known[name, token] = connection
