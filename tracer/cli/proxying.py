"""Running the proxy for `record` and `replay`."""

import os
from collections import Counter

from tracer.cli import process
from tracer.cli.terminal import say
from tracer.proxy.environment import client_variables, placeholder_keys
from tracer.proxy.server import serve_proxy
from tracer.proxy.trust import authority_folder
from tracer.server.gateway import Gateway
from tracer.server.serving import address, in_background
from tracer.sessions.scope import Scope
from tracer.sessions.session import Session


def run_proxy(
    gateway: Gateway, session: Session, host: str, port: int, command: tuple[str, ...]
) -> int:
    """Serve for as long as `command` runs, or without one until stopped. Gives the exit code."""
    with in_background(lambda: serve_proxy(gateway, host, port)) as bound:
        process.settle_memory()
        url, code = address(host, bound), 0
        if command:
            say(f"Listening on {url}")
            variables = client_variables(url, url, session.upstreams, os.environ)
            code = process.run(command, variables | placeholder_keys(os.environ, session))
        else:
            process.serve_until_stopped(url)
        session.settle()
        session.close()
    _report_what_went_by(session.scope)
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
