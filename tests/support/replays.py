"""The replay server on a socket, in this process."""

from contextlib import contextmanager

import httpx

from tracer import decode
from tracer.matching.library import Library, Source
from tracer.options import Options
from tracer.policy import Policy
from tracer.proxy.server import serve_proxy
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Hooks, Player
from tracer.server.app import offline_app
from tracer.server.gateway import gateway_to
from tracer.server.listeners import in_background, serve_app
from tracer.sessions.session import Session
from tracer.settings import Settings


def _sources(exchanges, settings):
    redactor = Redactor(Settings(**settings or {}))
    steps = [*map(redactor.redact_source, map(decode, exchanges))]
    return [Source("weather.json", steps, masks=redactor.masks)]


def session_of(exchanges, settings=None, mode="replay", **options):
    sources = _sources(exchanges, settings)
    return Session(Policy(mode, Options(**options)), Settings(**settings or {}), recorded=sources)


def player_of(*args, **options):
    return session_of(*args, **options).player


SERVERS = {
    "uvicorn": lambda gateway: serve_app(offline_app(gateway)),
    "mitmproxy": lambda gateway: serve_proxy(gateway, "127.0.0.1", 0),
}
server = "uvicorn"
"""The fixture `each_server` changes it."""


@contextmanager
def replaying(exchanges, settings=None, **options):
    """Gives an httpx client for the server."""
    session = session_of(exchanges, settings, **options)
    with (
        in_background(lambda: SERVERS[server](gateway_to(session, Settings()))) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", verify=False) as client,
    ):
        client.verdict = lambda: client.get("/_tracer/verdict").json()
        client.url = f"http://127.0.0.1:{port}"
        client.ask = lambda body, **extra: client.post("/v1/chat/completions", json=body, **extra)
        yield client


def outcome(recorded, live, settings=None, *, by_proxy=False, **options):
    """How a live exchange is served from recorded ones, and the reply's text."""
    recorded = recorded if isinstance(recorded, list) else [recorded]
    library = Library(_sources(recorded, settings), Settings(**settings or {}), live.surroundings)
    player = Player(
        library, Redactor(Settings(**settings or {})), Policy("replay", Options(**options)), Hooks()
    )
    reply = player.answer(decode(live), by_proxy)
    how = dict(reply.headers)["x-tracer-replay"]
    return how, next(iter(player.tally.messages()), None) or reply.body.decode()
