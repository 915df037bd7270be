"""Starting mitmproxy with the addon, and the replay application behind it."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mitmproxy import master, options
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig

from tracer.proxy import trust
from tracer.proxy.addon import Addon
from tracer.proxy.patches import bursts, failures
from tracer.server.serving import cannot_listen, serve_app

MITMPROXY_OPTIONS = {
    # No upstream is contacted before its request is seen, so an offline replay contacts none.
    "connection_strategy": "lazy",
    "upstream_cert": False,
    # An HTTP/2 client in front of an HTTP/1 upstream is held to five streams at a time.
    "http2": False,
    # A model may think in silence for a long time, and mitmproxy has no value for "never".
    "tcp_timeout": 7 * 24 * 3600,
}


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A connection that is cut, by its peer or by our stopping, is no news."""
    error = context.get("exception")
    if isinstance(error, Exception) and not isinstance(error, OSError):
        logging.getLogger(__name__).error("A connection failed with %s.", type(error).__name__)


@asynccontextmanager
async def serve_proxy(addon: Addon, host: str, port: int) -> AsyncIterator[int]:
    """Serve the proxy, and give its port. A process can hold only one."""
    failures.answer_failures_in_json()
    bursts.relay_in_bursts()
    # mitmproxy logs whole URLs, and a URL may hold a key.
    logging.getLogger("mitmproxy").setLevel(logging.CRITICAL)
    folder = trust.authority_folder()
    addon.corporate.forget(port)
    proxy = master.Master(
        options.Options(
            mode=[addon.corporate.mode], listen_host=host, listen_port=port, confdir=str(folder)
        )
    )
    proxy._legacy_log_events.uninstall()
    server = proxyserver.Proxyserver()
    layers = (next_layer.NextLayer(), tlsconfig.TlsConfig())
    proxy.addons.add(core.Core(), disable_h2c.DisableH2C(), server, addon, *layers)
    roots = trust.bundle(folder, *trust.existing_roots(os.environ))
    proxy.options.update(**MITMPROXY_OPTIONS, ssl_verify_upstream_trusted_ca=str(roots))
    loop = asyncio.get_running_loop()
    loop.set_task_factory(asyncio.eager_task_factory)
    loop.set_exception_handler(_report)
    async with AsyncExitStack() as stack:
        if addon.app:
            addon.replay_port = await stack.enter_async_context(serve_app(addon.app))
        if not await server.setup_servers():
            error = next(iter(server.servers)).last_exception
            raise cannot_listen(host, port, error)
        await proxy.running()
        try:
            yield server.listen_addrs()[0][1]
        finally:
            await asyncio.to_thread(addon.captures.wait_until_idle)
            await proxy.done()
            await server.servers.update([])
