"""Running the proxy for `record` and `replay`."""

import os

from tracer.cli import process
from tracer.cli.options import Network
from tracer.cli.terminal import say
from tracer.proxy.addon import Addon
from tracer.proxy.environment import adopt_base_urls, client_variables, placeholder_keys
from tracer.proxy.server import serve_proxy
from tracer.replay.app import ReplayApp
from tracer.replay.routes import Routes
from tracer.replay.serving import address, in_background


def run_proxy(
    addon: Addon,
    routes: Routes,
    network: Network,
    command: tuple[str, ...],
    app: ReplayApp | None = None,
) -> int:
    """Serve for as long as `command` runs, or without one until stopped. Gives the exit code."""
    if command:
        adopt_base_urls(routes, os.environ)
    with in_background(
        lambda: serve_proxy(addon, network.host, network.port_for(command), app)
    ) as port:
        url = address(network.host, port)
        if command:
            say(f"Listening on {url}")
            keys = placeholder_keys(os.environ, app.deck.player) if app else {}
            return process.run(command, client_variables(url, routes, os.environ) | keys)
        process.serve_until_stopped(url)
        return 0
