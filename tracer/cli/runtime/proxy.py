"""This module runs the proxy for `record` and `replay`."""

import os
from collections import Counter
from functools import partial

from tracer.cli.output.terminal import say
from tracer.cli.runtime import process
from tracer.cli.runtime.isolation import INSIDE, Isolation
from tracer.model.hosts import is_loopback
from tracer.proxy.environment import client_variables, placeholder_keys
from tracer.proxy.server import serve_proxy
from tracer.proxy.trust import authority_folder
from tracer.server.access import urls_of
from tracer.server.gateway import Gateway
from tracer.server.listeners import address, in_background
from tracer.sessions.scope import Scope
from tracer.sessions.session import Session


def run_proxy(
    gateway: Gateway,
    session: Session,
    host: str,
    port: int,
    command: tuple[str, ...],
    isolation: Isolation | None = None,
) -> int:
    """Serve for as long as `command` runs, or without one until stopped. Return the exit code."""
    listener = isolation.listener if isolation else None
    with in_background(lambda: serve_proxy(gateway, host, port, listener)) as bound:
        process.settle_memory()
        urls = urls_of(address(host, bound), gateway.token)
        url, code, ignored = urls[0], 0, session.scope.ignored.patterns
        if command:
            say(f"Listening on {url}")
        if isolation:
            # The command's loopback is its own. Any other ignored host it reaches through Tracer.
            own = [*filter(is_loopback, ignored)]
            variables = variables_for(urls_of(address(INSIDE, bound), gateway.token), session, own)
            variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(own))
            code = process.run(command, variables, partial(isolation.start, bound))
        elif command:
            code = process.run(command, variables_for(urls, session, ignored))
        else:
            process.serve_until_stopped(url)
        session.settle()
        session.close()
    _report_what_went_by(session.scope)
    return code


def variables_for(urls: tuple[str, str], session: Session, ignored: list[str]) -> dict[str, str]:
    variables = client_variables(*urls, session.upstreams, ignored, os.environ)
    return variables | placeholder_keys(os.environ, session)


def _some(hosts: Counter[str]) -> str:
    names = [host for host, _ in hosts.most_common(5)]
    left_out = len(hosts) - len(names)
    return ", ".join(names) + (f" and {left_out} more" if left_out else "")


def _report_what_went_by(scope: Scope) -> None:
    if scope.passed:
        say(f"Not recorded, as local calls: {_some(scope.passed)} (see --include-host).")
    if scope.distrusting:
        say(
            f"A client refused Tracer's certificate for {_some(scope.distrusting)}. Make it trust "
            f"{authority_folder() / 'mitmproxy-ca-cert.pem'}, give it a base URL on the gateway, "
            "or let that host by with --ignore-host."
        )
