"""Every request passes the access checks, finds its session, and gets that session's decision."""

import re
import time
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from tracer.errors import NoSessionError
from tracer.formats import state
from tracer.matching.routes import host_of
from tracer.model.exchange import Exchange, Headers, Surroundings, header
from tracer.protocols.steps.step import Step
from tracer.replay.reply import REFUSED, Reply, missed, refusal
from tracer.server.access import NO_TOKEN, SESSION_PATH, Access, bearer_of, is_token
from tracer.server.request import CONTROL, Incoming
from tracer.sessions.recorder import Onward
from tracer.sessions.session import Outcome, Session
from tracer.sessions.side_calls import acknowledgement
from tracer.settings import Settings
from tracer.upstreams import NOWHERE

if TYPE_CHECKING:
    from tracer.server.control import Control, DescribeAccess
    from tracer.server.tools.servers import Servers

SESSION_HEADER = "x-tracer-session"
CARRY = "x-tracer-carry"
"""A call that passes to loopback with this header gets its value as `SESSION_HEADER`."""
_CODE = "x-tracer-code"
_NOT_KEPT = frozenset(
    {"host", "proxy-authorization", "proxy-connection"}
    | {SESSION_HEADER, CARRY, _CODE, REFUSED, *state.NAMES}
)
_MOST_FRAMES = 3
_LONGEST_FRAME = 200

_SIGNED = (
    "This request is signed for the address of Tracer's gateway, so AWS refuses it. It needs "
    "the forward proxy: leave the client's endpoint as it is, and run it under `tracer record --`."
)
_IN_A_SESSION = re.compile(rf"{SESSION_PATH}([^/?]*)/?(.*)", re.DOTALL)


class Gateway:
    """A gateway says what a request gets. Only an `Onward` from its own session goes upstream.

    `find` gives the session of a name, or raises `NoSessionError`. A server with one session may
    have a `token`, which is then that session's only name. `carried` gives the id that a session's
    request should take along to a server of the application.
    """

    def __init__(
        self,
        settings: Settings,
        find: Callable[[str | None], Session],
        control: Callable[[], "Control"],
        token: str | None = None,
        carried: Callable[[str | None, tuple[str, int]], str | None] = lambda name, target: None,
    ) -> None:
        self._find, self.token, self._carried = find, token, carried
        self._access = Access(settings)
        self._control = cache(control)

    def admits(self, name: str | None) -> bool:
        return self.token is None or is_token(name, self.token)

    def find(self, name: str | None) -> Session:
        if not self.admits(name):
            raise NoSessionError(NO_TOKEN)
        return self._find(name)

    @cached_property
    def _mcp(self) -> "Servers":
        # It imports httpx, which most replays do without.
        from tracer.server.tools.servers import Servers

        return Servers()

    def cors(self, request: Incoming) -> Headers:
        return [] if request.by_proxy_to else self._access.cors(request.headers)

    async def decide(self, request: Incoming) -> Outcome:
        target, name = request.target, request.login
        if not request.by_proxy_to:
            if reply := self._access.reply(request.method, request.headers, request.own_address[0]):
                return reply
            if prefixed := _IN_A_SESSION.fullmatch(target):
                name, target = prefixed[1], f"/{prefixed[2]}"
        name = header(request.headers, SESSION_HEADER) or name
        if self.token and target.startswith(CONTROL):
            name = name or bearer_of(request.headers)
        if not self.admits(name):
            return without_token(by_proxy=request.by_proxy_to is not None)
        find = partial(self.find, name)
        if target.startswith(CONTROL):
            return await self._control().answer(request, target, name, find)
        try:
            session = find()
        except NoSessionError as error:
            late = _step(request, target)  # Exporters send their last batch after the test.
            return acknowledgement(late) or refusal(late.codec, 404, str(error), "no_session")
        to = request.by_proxy_to
        if not to:
            target = session.upstreams.url_for(target) or f"http://{NOWHERE}/{target.lstrip('/')}"
        step = _step(request, target, session.surroundings)
        if request.is_two_way:
            stop = session.side_calls.stops(target, "a two-way stream of HTTP/2")
            return missed(None, stop) if stop else Onward(None if to else target)
        is_signed = not to and (header(request.headers, "authorization") or "").startswith("AWS4-")
        if is_signed and session.player is None and host_of(step) == NOWHERE:
            return refusal(step.codec, 403, _SIGNED, "signed")
        is_ignored = to and session.scope.ignored.hold(*to)
        if (
            to
            and (moved := session.upstreams.instead_of(target))
            and not (is_ignored or step.service)
        ):
            step, to = step.replace(url=moved), None
        may_be_mcp = not (is_ignored or request.problem) and _may_be_mcp(step, session)
        own_port = request.own_address[1]
        if may_be_mcp and (reply := self._mcp.reply(step.exchange, name, find, own_port)):
            return reply
        outcome = session.decide(step, to, request.problem, await session.look_for(step, to))
        if is_signed and isinstance(outcome, Onward):
            outcome.if_forbidden = _SIGNED
        if to and isinstance(outcome, Onward) and outcome.is_local:
            outcome.carries = header(request.headers, CARRY) or self._carried(name, to)
        return outcome


def _step(request: Incoming, url: str, surroundings: Surroundings | None = None) -> Step:
    exchange = Exchange(
        started_at=time.time(),
        method=request.method,
        url=url,
        request_headers=[pair for pair in request.headers if pair[0].lower() not in _NOT_KEPT],
        request_body=request.body,
        surroundings=surroundings,
        code=_frames(told) if (told := header(request.headers, _CODE)) else (),
        note=f"The request is not kept: {request.problem}." if request.problem else None,
    )
    return Step(exchange)


def _frames(told: str) -> tuple[str, ...]:
    lines = (" ".join(unquote(line).split())[-_LONGEST_FRAME:] for line in told.split(","))
    return tuple(dict.fromkeys(filter(None, lines)))[:_MOST_FRAMES]


def _may_be_mcp(step: Step, session: Session) -> bool:
    headers = step.exchange.request_headers
    if step.call.method == "POST":
        body = step.call.held
        ends = body.head[:200] + (body.tail or body.head)[-200:]
        return b'"jsonrpc"' in ends or header(headers, "mcp-method") is not None
    if header(headers, "mcp-session-id") or header(headers, "mcp-protocol-version"):
        return True
    # The older transport starts as any stream of events does.
    if step.call.method != "GET" or header(headers, "accept") != "text/event-stream":
        return False
    entries = session.player.library.entries if session.player else []
    is_recorded = any(e.step.is_read and e.address.path == step.call.path for e in entries)
    return not is_recorded and (step.call.path.endswith("sse") or step.is_outside)


def without_token(by_proxy: bool) -> Reply:
    reply = refusal(None, 407 if by_proxy else 401, NO_TOKEN, "no_token")
    if by_proxy:
        reply.headers.append(("proxy-authenticate", 'Basic realm="Tracer"'))
    return reply


def gateway_to(
    session: Session | Callable[[], Session],
    settings: Settings,
    served: Iterable[Path] = (),
    describe_access: "DescribeAccess | None" = None,
    token: str | None = None,
) -> Gateway:
    """Make a gateway on which every request is one session's. `served` is where `load` may look."""

    def control() -> "Control":
        # Imported for the first such request, since a replay starts sooner without Starlette.
        from tracer.server.control import Control
        from tracer.server.replay_api import ReplayRoutes
        from tracer.server.tools.routes import tool_routes

        return Control(ReplayRoutes(settings, served).routes | tool_routes(describe_access))

    return Gateway(
        settings, lambda name: session() if callable(session) else session, control, token
    )
