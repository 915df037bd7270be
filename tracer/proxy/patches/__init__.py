"""Only this package touches private parts of mitmproxy and h11. pyproject.toml caps them both."""

import inspect
import logging
from collections.abc import Callable
from functools import cache

from mitmproxy import hooks, master
from mitmproxy.proxy import mode_servers
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1, _http2

from tracer.errors import TracerError
from tracer.proxy.patches import bursts, failures, http2

log = logging.getLogger(__name__)

REPLACED = (
    (http, "Http1Client", bursts.BurstReader),
    (http, "Http1Server", bursts.BurstWriter),
    (http, "HttpStream", http2.ConversingStream),
    (http, "HttpClient", http2.Upstream),
    (http, "GetHttpConnection", http2.UsableConnection),
    (_http2, "BufferedH2Connection", http2.Draining),
    (mode_servers, "ProxyConnectionHandler", http2.Handler),
    (_http1, "make_error_response", failures.error_response),
)


def install() -> None:
    """Replace the parts of mitmproxy in `REPLACED`, for which it has no option or hook."""
    for module, name, ours in REPLACED:
        if not hasattr(module, name):
            raise TracerError(f"This mitmproxy has no {name}, which Tracer replaces. Use 12.3.")
        setattr(module, name, ours)


def trim(proxy: master.Master) -> None:
    """Speed up our own mitmproxy, whose addons never change and never look at logs or updates.

    mitmproxy would offer each event, and then an update, to every addon in turn. That would
    add about 7% to the CPU of a replayed call, and 2% to that of a recorded one.
    """
    proxy._legacy_log_events.uninstall()
    addons = list(proxy.addons.chain)

    @cache
    def handlers(name: str) -> list[Callable[..., object]]:
        return [getattr(addon, name) for addon in addons if hasattr(addon, name)]

    async def handle(event: hooks.Hook) -> None:
        for handler in handlers(event.name):
            try:
                if inspect.isawaitable(result := handler(*event.args())):
                    await result
            except Exception as error:
                log.error("The hook %s failed with %s.", event.name, type(error).__name__)

    proxy.addons.handle_lifecycle = handle  # type: ignore[method-assign]
