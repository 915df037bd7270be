"""These routes open, read and finish the sessions of `tracer serve`.

docs/sessions.md has what every client needs. The rest is for one that diverts requests itself.

`GET /_tracer/` gives the `api` number, the `variables` that are worth sending in `env`, a pattern
for the names of `secrets`, one that `METHOD host/path` matches if a call may be `telemetry`, and
the names of the API `keys`.

In the answer to an opening, `leading` names the variables of `env` that are neither a base URL nor
a key. On Linux, `roots_folder` holds the roots of `SSL_CERT_FILE`, for `SSL_CERT_DIR`. A client
leaves alone the hosts that match a pattern in `ignored`. Those in `providers` are models' hosts.

Before a call that it cannot divert, a client posts its `url`, and as `way` what it goes by, to
`/_tracer/direct` under the session's `url`. If the answer has a `stop`, it fails the call with that
message. A request to loopback with the header `X-Tracer-Carry: ID` arrives with `X-Tracer-Session:
ID`, which the local server can send along with its own calls.

`POST /_tracer/doors` takes a `channel`, the URLs of the application as `apps`, and any proxy that
the browser must use as `via`. The answer's `url` is a proxy for the browser, which adds the
session's header to requests to the application. A server can also make itself known, by a post to
`/_tracer/apps/PORT` under a session's `url`.

`POST /_tracer/orphans` takes a `Survey` (sessions/owners.py), and gives the `orphans`.
"""

import asyncio
import re
from collections.abc import Callable
from functools import partial

from pydantic import ValidationError

from tracer.errors import TracerError
from tracer.formats.age_files import plain_name
from tracer.model.hosts import target_of
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Typed
from tracer.protocols.edits.scripts import with_nearest_key
from tracer.protocols.providers import PROVIDERS
from tracer.replay.reply import Reply
from tracer.server.access import bearer_of, is_token
from tracer.server.control import (
    Control,
    ControlRequest,
    DescribeAccess,
    Handler,
    RefusedError,
    json_reply,
)
from tracer.server.doors import Door
from tracer.server.gateway import Gateway
from tracer.server.listeners import address
from tracer.server.replay_api import ReplayRoutes
from tracer.server.tools.routes import tool_routes
from tracer.sessions.described import described
from tracer.sessions.expectation import Expectation
from tracer.sessions.owners import Survey
from tracer.sessions.readings import SMALL
from tracer.sessions.registry import SessionRequest, Sessions
from tracer.sessions.summary import Summary
from tracer.settings import Settings
from tracer.upstreams import checked_url

API = 1
"""The version rises only if a client written for the present routes would no longer work."""

_PROVIDER_HOSTS = [host for provider in PROVIDERS for host in provider.hosts]


class TestOutcome(Typed):
    passed: bool
    secrets: dict[str, str] = {}


class Conversion(Typed):
    sources: list[str]
    recording: str


class DoorRequest(Typed):
    channel: str
    apps: list[str] = []
    via: str | None = None


class SessionRoutes:
    def __init__(
        self, sessions: Sessions, describe_access: DescribeAccess, token: str | None
    ) -> None:
        self._sessions, self._describe_access, self._token = sessions, describe_access, token
        self._summary = Summary()
        handlers: dict[str, Handler] = {
            "POST sessions": self._open,
            "GET sessions/{ID}": self._read,
            "POST sessions/{ID}/check": self._check,
            "POST sessions/{ID}/expect": self._expect,
            "POST sessions/{ID}/finish": self._finish,
            "POST summary": self._sum_up,
            "POST orphans": self._find_orphans,
            "POST convert": self._convert,
            "POST doors": self._open_a_door,
        }
        self.routes: dict[str, Handler] = {
            name: partial(self._guarded, each) for name, each in handlers.items()
        }
        self.routes["POST apps/{ID}"] = self._note_app
        self._doors: dict[tuple[str, str | None], tuple[Door, int]] = {}

    async def _guarded(self, handler: Handler, request: ControlRequest) -> JsonObject | Reply:
        if self._token and not is_token(bearer_of(request.incoming.headers), self._token):
            raise RefusedError(
                401,
                "This server needs the token that it printed at its start. "
                "Send it as `Authorization: Bearer TOKEN`.",
            )
        return await handler(request)

    async def _open(self, request: ControlRequest) -> Reply:
        asked = SessionRequest.model_validate(request.body)
        opening = partial(self._sessions.open, asked, request.incoming.own_address[1])
        slow = self._sessions.size_of(asked) > SMALL or bool(asked.orphans)
        id, session = await _run(opening, slow)
        url, proxy = request.urls_of(asked.channel or id)
        access = self._describe_access(url, proxy, session, self._sessions.environment, asked.env)
        providers = [*_PROVIDER_HOSTS, *session.upstreams.hosts]
        hosts = {"ignored": session.scope.ignored.patterns, "providers": providers}
        path = str(plain_name(session.file.path)) if session.file else None
        return json_reply(201, {"id": id, "url": url, "recording": path, **access, **hosts})

    async def _read(self, request: ControlRequest) -> JsonObject:
        return await asyncio.to_thread(described, self._sessions.find(request.id))

    async def _expect(self, request: ControlRequest) -> JsonObject:
        try:
            expected = Expectation.model_validate(request.body)
        except ValidationError as error:
            raise TracerError(f"expect: {with_nearest_key(error, Expectation)}.") from None
        session = self._sessions.find(request.id)
        await asyncio.to_thread(session.settle)
        figures = await asyncio.to_thread(session.traffic.as_recorded, "session")
        return {"failure": expected.failure(figures)}

    async def _check(self, request: ControlRequest) -> JsonObject:
        outcome, session = TestOutcome.model_validate(request.body), self._sessions.find(request.id)
        session.note_secrets(outcome.secrets)
        verdict = await _run(partial(session.check, outcome.passed), session.policy.may_go_live)
        return verdict.as_json()

    async def _finish(self, request: ControlRequest) -> JsonObject:
        outcome, session = TestOutcome.model_validate(request.body), self._sessions.take(request.id)
        session.note_secrets(outcome.secrets)
        slow = session.policy.may_go_live or session.policy.writes
        verdict = await _run(partial(session.finish, outcome.passed), slow)
        self._summary.add(session.program.test, verdict)
        return verdict.as_json()

    async def _sum_up(self, request: ControlRequest) -> JsonObject:
        summary, self._summary = self._summary, Summary()
        return summary.as_json()

    async def _find_orphans(self, request: ControlRequest) -> JsonObject:
        survey = Survey.model_validate(request.body)
        return {"orphans": await asyncio.to_thread(self._sessions.orphans, survey)}

    async def _note_app(self, request: ControlRequest) -> JsonObject:
        request.session()  # An application has no token, but knows a session.
        if not request.id.isdecimal():
            raise TracerError("The route should end in a port's number.")
        self._sessions.note_app(("localhost", int(request.id[:9])))
        return {}

    async def _open_a_door(self, request: ControlRequest) -> JsonObject:
        asked = DoorRequest.model_validate(request.body)
        for url in asked.apps:
            self._sessions.note_app(target_of(checked_url(url, "apps")), is_tested=True)
        if (key := (asked.channel, asked.via)) not in self._doors:
            via = asked.via and checked_url(re.sub(r"^(?!\w+://)", "http://", asked.via), "via")
            door = Door(self._sessions, asked.channel, via)
            self._doors[key] = door, await door.open()
        return {"url": address("127.0.0.1", self._doors[key][1])}

    async def _convert(self, request: ControlRequest) -> JsonObject:
        asked = Conversion.model_validate(request.body)
        steps = await asyncio.to_thread(self._sessions.convert, asked.sources, asked.recording)
        return {"steps": steps}


async def _run[T](work: Callable[[], T], slow: bool) -> T:
    """Run `slow` work (a large read, a write, a wait for live calls) in a thread, to spare others.
    For anything else, a thread would cost more than the work does."""
    return await asyncio.to_thread(work) if slow else work()


def serving_gateway(
    sessions: Sessions,
    settings: Settings,
    describe_access: DescribeAccess,
    about: JsonObject,
    token: str | None,
) -> Gateway:
    routes = ReplayRoutes(settings, [sessions.folder]).routes
    routes |= SessionRoutes(sessions, describe_access, token).routes
    control = Control(routes | tool_routes(describe_access), {"api": API, **about})
    return Gateway(settings, sessions.find, lambda: control, carried=sessions.carried)
