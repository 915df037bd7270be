"""The replay server on a socket, in this process."""

from contextlib import contextmanager

import httpx

from tracer import decode
from tracer.matching.library import Source
from tracer.options import Options
from tracer.redaction.redactor import Redactor
from tracer.server.app import offline_app
from tracer.server.gateway import gateway_to
from tracer.server.serving import in_background, serve_app
from tracer.sessions.session import Session
from tracer.settings import Settings


def session_of(exchanges, settings=None, mode="replay", **options):
    settings = Settings(**settings or {})
    steps = [Redactor(settings).redact(decode(exchange)) for exchange in exchanges]
    return Session(mode, settings, Options(**options), sources=[Source("weather.json", steps)])


def player_of(*args, **options):
    return session_of(*args, **options).player


@contextmanager
def replaying(exchanges, settings=None, **options):
    """Gives an httpx client for the server."""
    session = session_of(exchanges, settings, **options)
    app = offline_app(gateway_to(session, Settings()))
    with (
        in_background(lambda: serve_app(app)) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", verify=False) as client,
    ):
        client.verdict = lambda: client.get("/_tracer/verdict").json()
        client.url = f"http://127.0.0.1:{port}"
        client.ask = lambda body, **extra: client.post("/v1/chat/completions", json=body, **extra)
        yield client
