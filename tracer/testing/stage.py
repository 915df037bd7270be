"""The proxy of a pytest process, and the environment that leads each test's clients to it."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from pydantic import Field, ValidationError, field_validator

from tracer.errors import TracerError, explain
from tracer.matching.library import Source
from tracer.matching.options import Options
from tracer.proxy.addon import Addon
from tracer.proxy.environment import adopt_base_urls, client_variables, placeholder_keys
from tracer.proxy.server import serve_proxy
from tracer.proxy.trust import as_folder
from tracer.redaction.redactor import Redactor
from tracer.replay.deck import Deck
from tracer.replay.player import Player
from tracer.replay.sources import file_source
from tracer.server.app import ReplayApp
from tracer.server.serving import address, in_background
from tracer.sessions.scope import Scope
from tracer.settings import load_settings, make_settings
from tracer.testing.paths import shown
from tracer.testing.traffic import Traffic
from tracer.testing.trial import ADVICE, Trial
from tracer.upstreams import Routes, parse_upstreams


class Marker(Options):
    allow_unused: bool = False
    live_from: int | None = Field(default=None, ge=1)
    block_network: bool = False
    include_host: list[str] = Field(default_factory=list)
    ignore_host: list[str] = Field(default_factory=list)
    upstream: list[str] = Field(default_factory=list)
    volatile: list[str] = Field(default_factory=list)
    ignore_params: list[str] = Field(default_factory=list)

    @field_validator(
        "fault",
        "include_host",
        "ignore_host",
        "upstream",
        "volatile",
        "ignore_params",
        mode="before",
    )
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class Stage:
    def __init__(self, root: Path) -> None:
        self._settings = load_settings(root)
        self._redactor = Redactor(self._settings)
        self._routes = Routes(self._settings.upstreams)
        self._deck = Deck(self._settings)
        self._addon = Addon(self._routes, self._settings, app=ReplayApp(self._deck, self._routes))
        self._stack = ExitStack()
        self._for_the_test = pytest.MonkeyPatch()
        self._before_holding: dict[str, str | None] = {}
        port = self._stack.enter_context(
            in_background(lambda: serve_proxy(self._addon, "127.0.0.1", 0))
        )
        self.url = address("127.0.0.1", port)

    def close(self) -> None:
        self._stack.close()

    def _own_environment(self) -> dict[str, str]:
        """The environment as it would be without Tracer."""
        merged = {**os.environ, **self._before_holding}
        return {name: value for name, value in merged.items() if value is not None}

    def _lead_clients_here(
        self, patch: pytest.MonkeyPatch, mode: str, upstreams: list[str]
    ) -> list[str]:
        environment = self._own_environment()
        self._routes.named = Routes(self._settings.upstreams | parse_upstreams(upstreams)).named
        adopt_base_urls(self._routes, environment)
        variables = client_variables(self.url, self._routes, environment)
        if mode != "record":
            variables |= placeholder_keys(os.environ, self._deck.player)
        for name, value in variables.items():
            patch.setenv(name, value)
        if sys.platform == "linux":
            # httpx parses a whole bundle for each proxy variable, in each client that a test makes.
            folders = as_folder(Path(variables["SSL_CERT_FILE"])), environment.get("SSL_CERT_DIR")
            patch.setenv("SSL_CERT_DIR", ":".join(str(folder) for folder in folders if folder))
            patch.delenv("SSL_CERT_FILE")
        return [*variables, "SSL_CERT_DIR"]

    def hold_environment(self, mode: str) -> None:
        """For the whole session. Tests without a recording then pass through to their upstream."""
        before = dict(os.environ)
        patch = self._stack.enter_context(pytest.MonkeyPatch.context())
        self._before_holding = {
            name: before.get(name) for name in self._lead_clients_here(patch, mode, [])
        }

    def begin(self, path: Path, mode: str, given: dict[str, Any]) -> Trial:
        try:
            marker = Marker.model_validate(given)
        except ValidationError as error:
            known = ", ".join(["path", *Marker.model_fields])
            raise TracerError(
                f"@pytest.mark.tracer: {explain(error)}. It takes: {known}."
            ) from None
        added = {
            name: [*getattr(self._settings, name), *getattr(marker, name)]
            for name in ("volatile", "ignore_params")
        }
        settings = make_settings(dict(self._settings) | added, "@pytest.mark.tracer")
        source = Source(shown(path), [])
        if mode != "record" and path.exists():
            source = file_source(path, self._redactor, shown(path))
        player = Player(
            [source],
            settings,
            marker,
            live=mode != "replay",
            live_from=marker.live_from if mode == "update" else None,
            advice=ADVICE,
        )
        traffic = Traffic(self._redactor, self._addon.captures.wait_until_idle)
        player.on_served = traffic.keep
        self._addon.scope = Scope(
            settings,
            marker.include_host,
            marker.ignore_host,
            marker.block_network and mode == "replay",
        )
        self._deck.player, self._addon.sink = player, traffic.keep
        self._lead_clients_here(self._for_the_test, mode, marker.upstream)
        return Trial(path, mode, player, traffic, marker.allow_unused)

    def end(self, trial: Trial) -> list[str]:
        try:
            return trial.finish()
        finally:
            self._deck.player = self._addon.sink = None
            self._for_the_test.undo()
