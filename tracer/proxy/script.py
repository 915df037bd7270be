"""The addon as a script for `mitmdump -s` and `mitmweb -s`."""

import logging
from collections.abc import Sequence

from mitmproxy import addonmanager, connection, ctx

from tracer.errors import TracerError
from tracer.proxy.addon import Addon
from tracer.proxy.corporate import CorporateProxy
from tracer.proxy.patches import failures
from tracer.proxy.server import MITMPROXY_OPTIONS
from tracer.server.access import is_loopback
from tracer.settings import database_path, load_settings
from tracer.store.recorder import Recorder
from tracer.store.writer import SessionRow
from tracer.upstreams import Routes, parse_upstreams

log = logging.getLogger(__name__)


class RecordScript(Addon):
    def __init__(self) -> None:
        self._settings = load_settings()
        self._recorder: Recorder | None = None
        super().__init__(Routes({}), self._settings)
        # Here an upstream proxy is mitmproxy's own affair: --mode upstream:URL.
        self.corporate = CorporateProxy({})

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("tracer_db", str, "", "The database. Default: as for `tracer record`.")
        loader.add_option("tracer_name", str, "mitmproxy", "The session's name.")
        loader.add_option("tracer_upstream", Sequence[str], [], "[NAME=]URL for the gateway.")
        unset = {k: v for k, v in MITMPROXY_OPTIONS.items() if not ctx.options.has_changed(k)}
        ctx.options.update(**unset)

    def client_connected(self, client: connection.Client) -> None:
        # mitmproxy binds every interface by default, and has done so before a script is loaded.
        chosen = ctx.options.listen_host or client.proxy_mode.custom_listen_host
        if not chosen and not is_loopback(client.peername[0]):
            client.error = "Tracer serves only this machine, unless --listen-host is given."

    def running(self) -> None:
        options = ctx.options
        failures.answer_failures_in_json()
        try:
            named = self._settings.upstreams | parse_upstreams(options.tracer_upstream)
            self.routes = Routes(named)
            session = SessionRow(name=options.tracer_name, source="mitmproxy")
            self._recorder = Recorder(database_path(options.tracer_db), session)
        except TracerError as error:
            log.error("%s", error)
            return
        self.sink = self._recorder.save

    def done(self) -> None:
        super().done()
        if self._recorder:
            self._recorder.close()
