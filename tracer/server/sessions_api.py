"""The routes that open, read and finish the sessions of `tracer serve`."""

import asyncio
from collections.abc import Callable
from functools import partial

from tracer.formats.sealing import plain_name
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Typed
from tracer.protocols.providers import PROVIDERS
from tracer.replay.reply import Reply
from tracer.server.access import bearer_of, is_token
from tracer.server.control import Control, Handler, Leading, Order, RefusedError, json_reply
from tracer.server.gateway import Gateway
from tracer.server.playing import PlayingRoutes
from tracer.server.tools.routes import tool_routes
from tracer.sessions.described import described
from tracer.sessions.owners import Survey
from tracer.sessions.registry import Opening, Sessions
from tracer.sessions.saving import SMALL
from tracer.sessions.summary import Summary
from tracer.settings import Settings

API = 1
"""Rises only if a client that is written for the routes of today would no longer work."""

_PROVIDER_HOSTS = [host for provider in PROVIDERS for host in provider.hosts]


class Ending(Typed):
    passed: bool
    secrets: dict[str, str] = {}


class Conversion(Typed):
    sources: list[str]
    recording: str


class SessionRoutes:
    def __init__(self, sessions: Sessions, leading: Leading, token: str | None) -> None:
        self._sessions, self._leading, self._token = sessions, leading, token
        self._summary = Summary()
        handlers: dict[str, Handler] = {
            "POST sessions": self._open,
            "GET sessions/{ID}": self._read,
            "POST sessions/{ID}/check": self._check,
            "POST sessions/{ID}/finish": self._finish,
            "POST summary": self._sum_up,
            "POST orphans": self._find_orphans,
            "POST convert": self._convert,
        }
        self.routes: dict[str, Handler] = {
            name: partial(self._guarded, each) for name, each in handlers.items()
        }

    async def _guarded(self, handler: Handler, order: Order) -> JsonObject | Reply:
        if self._token and not is_token(bearer_of(order.request.headers), self._token):
            raise RefusedError(
                401,
                "This server needs the token that it printed at its start. "
                "Send it as `Authorization: Bearer TOKEN`.",
            )
        return await handler(order)

    async def _open(self, order: Order) -> Reply:
        asked, own_port = Opening.model_validate(order.body), order.request.own_address[1]
        opening = partial(self._sessions.open, asked, own_port)
        id, session = await _run(
            opening, slow=self._sessions.size_of(asked) > SMALL or bool(asked.orphans)
        )
        url, proxy = order.urls_of(asked.channel or id)
        leading = self._leading(url, proxy, session, self._sessions.environment, asked.env)
        hosts = {
            "ignored": session.scope.ignored.patterns,
            "providers": [*_PROVIDER_HOSTS, *session.upstreams.hosts],
        }
        path = str(plain_name(session.file.path)) if session.file else None
        return json_reply(201, {"id": id, "url": url, "recording": path, **leading, **hosts})

    async def _read(self, order: Order) -> JsonObject:
        return await asyncio.to_thread(described, self._sessions.find(order.id))

    async def _check(self, order: Order) -> JsonObject:
        ending, session = Ending.model_validate(order.body), self._sessions.find(order.id)
        session.note_secrets(ending.secrets)
        passed = ending.passed
        return (await _run(partial(session.check, passed), session.policy.may_go_live)).as_json()

    async def _finish(self, order: Order) -> JsonObject:
        ending, session = Ending.model_validate(order.body), self._sessions.take(order.id)
        session.note_secrets(ending.secrets)
        passed = ending.passed
        verdict = await _run(
            partial(session.finish, passed), session.policy.may_go_live or session.policy.writes
        )
        self._summary.add(session.program.test, verdict)
        return verdict.as_json()

    async def _sum_up(self, order: Order) -> JsonObject:
        summary, self._summary = self._summary, Summary()
        return summary.as_json()

    async def _find_orphans(self, order: Order) -> JsonObject:
        survey = Survey.model_validate(order.body)
        return {"orphans": await asyncio.to_thread(self._sessions.orphans, survey)}

    async def _convert(self, order: Order) -> JsonObject:
        asked = Conversion.model_validate(order.body)
        return {
            "steps": await asyncio.to_thread(self._sessions.convert, asked.sources, asked.recording)
        }


async def _run[T](work: Callable[[], T], slow: bool) -> T:
    """Reading a large file, waiting for live calls or writing must not hold up other sessions.
    For anything else, a thread would cost more than the work does."""
    return await asyncio.to_thread(work) if slow else work()


def serving_gateway(
    sessions: Sessions, settings: Settings, leading: Leading, about: JsonObject, token: str | None
) -> Gateway:
    routes = {
        **PlayingRoutes(settings, [sessions.folder]).routes,
        **SessionRoutes(sessions, leading, token).routes,
    }
    control = Control(routes | tool_routes(leading), {"api": API, **about})
    return Gateway(settings, sessions.find, lambda: control)
