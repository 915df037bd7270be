"""Running the proxy for `record` and `replay`."""

import os
from collections import Counter

from tracer.cli import process
from tracer.cli.options import Network
from tracer.cli.terminal import say
from tracer.proxy.addon import Addon
from tracer.proxy.environment import adopt_base_urls, client_variables, placeholder_keys
from tracer.proxy.server import serve_proxy
from tracer.proxy.trust import authority_folder
from tracer.server.serving import address, in_background
from tracer.sessions.scope import Scope
from tracer.settings import Settings


def run_proxy(
    addon: Addon,
    settings: Settings,
    network: Network,
    command: tuple[str, ...],
    block: bool = False,
) -> int:
    """Serve for as long as `command` runs, or without one until stopped. Gives the exit code."""
    addon.scope = Scope(settings, network.include_host, network.ignore_host, block)
    adopt_base_urls(addon.routes, os.environ, network.port_for(command))
    with in_background(lambda: serve_proxy(addon, network.host, network.port_for(command))) as port:
        process.settle_memory()
        url, code = address(network.host, port), 0
        if addon.app and addon.app.deck.player and (stepper := addon.app.deck.player.stepper):
            stepper.proxy_url = url
        if command:
            say(f"Listening on {url}")
            keys = placeholder_keys(os.environ, addon.app.deck.player) if addon.app else {}
            code = process.run(command, client_variables(url, addon.routes, os.environ) | keys)
        else:
            process.serve_until_stopped(url)
    _report_what_went_by(addon.scope)
    return code


def _some(hosts: Counter[str]) -> str:
    names = [host for host, _ in hosts.most_common(5)]
    left_out = len(hosts) - len(names)
    return ", ".join(names) + (f" and {left_out} more" if left_out else "")


def _report_what_went_by(scope: Scope) -> None:
    if scope.passed:
        say(f"Not recorded, as no model calls: {_some(scope.passed)} (see --include-host).")
    if scope.unreadable:
        say(f"Not recorded, as gRPC: {_some(scope.unreadable)}. Use the client's REST transport.")
    if scope.distrusting:
        say(
            f"A client refused Tracer's certificate for {_some(scope.distrusting)}. Make it trust "
            f"{authority_folder() / 'mitmproxy-ca-cert.pem'}, give it a base URL on the gateway, "
            "or let that host by with --ignore-host."
        )
