"""This script runs the addon of `tracer record` under `mitmdump -s` and `mitmweb -s`."""

import logging
import os
import re
from collections.abc import Sequence

from mitmproxy import addonmanager, connection, ctx

from tracer.errors import TracerError
from tracer.model.hosts import is_loopback
from tracer.options import Options
from tracer.policy import Policy
from tracer.proxy import patches
from tracer.proxy.addon import Addon
from tracer.proxy.corporate import CorporateProxy
from tracer.proxy.server import mitmproxy_options
from tracer.proxy.upstream_tls import UpstreamTls
from tracer.server.gateway import gateway_to
from tracer.sessions.program import Program
from tracer.sessions.session import Session, Storage
from tracer.settings import database_path, load_settings

log = logging.getLogger(__name__)

_USUAL_PORT = 8080
_OF_UPSTREAM_TLS = re.compile(r"ssl_.*|client_certs|(ciphers|tls_\w+)_server.*")


class RecordScript:
    def __init__(self) -> None:
        self.addons: list[Addon | UpstreamTls] = []
        """mitmproxy gives each of these every event."""
        self._session: Session | None = None
        self._ours: dict[str, object] = {}
        """These options were left to Tracer by the user."""

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("tracer_db", str, "", "The database. Default: as for `tracer record`.")
        loader.add_option("tracer_name", str, "mitmproxy", "The session's name.")
        loader.add_option("tracer_upstream", Sequence[str], [], "[NAME=]URL for the gateway.")
        patches.install()
        self._ours = {
            k: v for k, v in mitmproxy_options().items() if not ctx.options.has_changed(k)
        }
        ctx.options.update(**self._ours)

    def client_connected(self, client: connection.Client) -> None:
        # mitmproxy binds every interface by default, and has done so before a script is loaded.
        chosen = ctx.options.listen_host or client.proxy_mode.custom_listen_host
        if not chosen and not is_loopback(client.peername[0]):
            client.error = "Tracer serves only this machine, unless --listen-host is given."

    def running(self) -> None:
        options = ctx.options
        try:
            settings = load_settings()
            self._session = Session(
                Policy("record", Options.model_validate({"upstream": [*options.tracer_upstream]})),
                settings,
                Program(os.environ, own_port=options.listen_port or _USUAL_PORT),
                storage=Storage(database_path(options.tracer_db), options.tracer_name, "mitmproxy"),
            ).ready()
        except TracerError as error:
            log.error("%s", error)
            return
        # Here an upstream proxy is mitmproxy's own affair: --mode upstream:URL.
        gateway = gateway_to(self._session, settings)
        self.addons = [Addon(gateway, CorporateProxy({}), shows_flows=True)]
        # Only mitmproxy's own connections follow its options for TLS.
        names = filter(_OF_UPSTREAM_TLS.fullmatch, options.keys())
        if all(getattr(options, n) == self._ours.get(n, options.default(n)) for n in names):
            self.addons.append(UpstreamTls())

    def done(self) -> None:
        if self._session:
            self._session.close()
