"""This module starts mitmproxy with Tracer's addon."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, closing
from typing import Any

import tracer.proxy.lean  # noqa: F401

# isort: split
from mitmproxy import master, options
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig

from tracer.network import existing_roots
from tracer.proxy import patches, trust
from tracer.proxy.addon import Addon
from tracer.proxy.corporate import CorporateProxy
from tracer.proxy.patches import backlog
from tracer.proxy.upstream_tls import UpstreamTls
from tracer.server.gateway import Gateway
from tracer.server.listeners import cannot_listen

_OPTIONS = {
    # No upstream is contacted before its request is seen, so an offline replay contacts none.
    "connection_strategy": "lazy",
    "upstream_cert": False,
    # The addon chooses HTTP/2, only for a client that needs it.
    "http2": False,
    # A model may think in silence for a long time, and mitmproxy has no value for "never".
    "tcp_timeout": 7 * 24 * 3600,
}


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log an error of the loop, unless a connection was only cut, by its peer or our stopping."""
    error = context.get("exception")
    if isinstance(error, Exception) and not isinstance(error, OSError):
        logging.getLogger(__name__).error("A connection failed with %s.", type(error).__name__)


def _eager_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    """Make a task. asyncio's eager factory refuses the `eager_start` of uvloop on Python 3.13.

    Only mitmproxy's tasks start at once. Those of anyio, under httpx, would break.
    """
    frame = getattr(work, "cr_frame", None)
    eager = frame is not None and frame.f_globals.get("__name__", "").startswith("mitmproxy")
    return asyncio.Task(work, loop=loop, **{**options, "eager_start": eager})


def mitmproxy_options() -> dict[str, Any]:
    """Return the options. The roots in them serve only where `UpstreamTls` gives no connection."""
    roots = trust.bundle(trust.authority_folder(), *existing_roots(os.environ))
    return {**_OPTIONS, "ssl_verify_upstream_trusted_ca": str(roots)}


async def _also_serve(server: proxyserver.Proxyserver, listener: Future[socket.socket]) -> None:
    handle = next(iter(server.servers)).handle_stream
    also = await asyncio.start_server(handle, sock=await asyncio.wrap_future(listener))
    with closing(also):
        await asyncio.Event().wait()


@asynccontextmanager
async def serve_proxy(
    gateway: Gateway, host: str, port: int, listener: Future[socket.socket] | None = None
) -> AsyncIterator[int]:
    """Serve the proxy, and give its port. A process can hold only one.

    It also serves on `listener`, once there is one.
    """
    patches.install()
    # mitmproxy logs whole URLs, and a URL may hold a key.
    logging.getLogger("mitmproxy").setLevel(logging.CRITICAL)
    corporate, folder = CorporateProxy.read(port), str(trust.authority_folder())
    proxy = master.Master(
        options.Options(mode=[corporate.mode], listen_host=host, listen_port=port, confdir=folder)
    )
    server, addon = proxyserver.Proxyserver(), Addon(gateway, corporate)
    layers = (next_layer.NextLayer(), UpstreamTls(), tlsconfig.TlsConfig())
    proxy.addons.add(core.Core(), disable_h2c.DisableH2C(), server, addon, *layers)
    patches.trim(proxy)
    proxy.options.update(**mitmproxy_options())
    loop = asyncio.get_running_loop()
    loop.set_task_factory(_eager_task)
    loop.set_exception_handler(_report)
    if not await server.setup_servers():
        raise cannot_listen(host, port, next(iter(server.servers)).last_exception)
    await proxy.running()
    also = asyncio.create_task(_also_serve(server, listener)) if listener else None
    try:
        with backlog.in_crowds(server):
            yield server.listen_addrs()[0][1]
    finally:
        if also:
            also.cancel()
        await proxy.done()
        await server.servers.update([])
