"""All that touches the private parts of mitmproxy and h11. Both are capped in pyproject.toml."""

from mitmproxy import master
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1

from tracer.errors import TracerError
from tracer.proxy.patches import answering, bursts, failures

REPLACED = (
    (http, "Http1Client", bursts.Gathering),
    (http, "Http1Server", bursts.Scattering),
    (http, "HttpStream", answering.AnsweringStream),
    (_http1, "make_error_response", failures.error_response),
)


def install() -> None:
    """mitmproxy has no option or hook for any of these."""
    for module, name, ours in REPLACED:
        if not hasattr(module, name):
            raise TracerError(f"This mitmproxy has no {name}, which Tracer replaces. Use 12.3.")
        setattr(module, name, ours)


def without_log_hooks(proxy: master.Master) -> None:
    """Otherwise each log record of the whole process would go through the addons."""
    proxy._legacy_log_events.uninstall()
