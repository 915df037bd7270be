"""The replay server on a socket, in this process."""

from contextlib import contextmanager

import httpx

from tracer import decode
from tracer.matching.library import Source
from tracer.matching.options import Options
from tracer.redaction.redactor import Redactor
from tracer.replay.deck import Deck
from tracer.replay.player import Player
from tracer.server.app import ReplayApp
from tracer.server.serving import in_background, serve_app
from tracer.settings import Settings
from tracer.upstreams import Routes


def player_of(exchanges, settings=None, **options):
    settings = Settings(**settings or {})
    steps = [Redactor(settings).redact(decode(exchange)) for exchange in exchanges]
    return Player([Source("weather.json", steps)], settings, Options(**options))


@contextmanager
def replaying(exchanges, settings=None, **options):
    """Gives an httpx client for the server."""
    deck = Deck(Settings())
    deck.player = player_of(exchanges, settings, **options)
    app = ReplayApp(deck, Routes({}))
    with (
        in_background(lambda: serve_app(app)) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", verify=False) as client,
    ):
        client.verdict = deck.player.verdict
        client.url = f"http://127.0.0.1:{port}"
        client.ask = lambda body, **extra: client.post("/v1/chat/completions", json=body, **extra)
        yield client
