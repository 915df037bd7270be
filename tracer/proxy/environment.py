"""The variables that send a client's traffic through Tracer."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tracer.protocols.providers import OLLAMA_PORT, PROVIDERS
from tracer.proxy import trust
from tracer.replay.live import PLACEHOLDER_KEY
from tracer.replay.player import Player
from tracer.upstreams import Routes


class BaseUrl(NamedTuple):
    variable: str
    route: str
    """The first segment of its path on the gateway."""
    suffix: str = ""
    """What the client expects its base URL to end in."""
    always: bool = False
    """Set even where the user had not. Merely setting the others changes what a client does."""


_BASE_URLS = (
    BaseUrl("OPENAI_BASE_URL", "openai", "/v1", always=True),
    BaseUrl("OPENAI_API_BASE", "openai-api-base", "/v1"),
    BaseUrl("AZURE_OPENAI_ENDPOINT", "azure"),
    BaseUrl("ANTHROPIC_BASE_URL", "anthropic", always=True),
    BaseUrl("ANTHROPIC_API_URL", "anthropic-api-url"),
    BaseUrl("GOOGLE_GEMINI_BASE_URL", "gemini", always=True),
    BaseUrl("GOOGLE_VERTEX_BASE_URL", "vertex"),
    BaseUrl("OLLAMA_HOST", "ollama"),
)
_NODE_PRELOAD = Path(__file__).with_name("node_preload.cjs")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def adopt_base_urls(routes: Routes, environment: Mapping[str, str], own_port: int = 0) -> None:
    """A base URL that is already set becomes that provider's upstream, unless one was named."""
    for base in _BASE_URLS:
        url = environment.get(base.variable, "").strip()
        if base.route == "ollama" and url and "://" not in url:
            host = f"127.0.0.1{url}" if url.startswith(":") else url
            url = f"http://{host}" if ":" in host else f"http://{host}:{OLLAMA_PORT}"
        # After `tracer env`, the environment names this very server.
        ours = re.match(rf"http://(127\.0\.0\.1|localhost|\[::1]):{own_port}\b", url)
        if url and not ours and base.route not in routes.named:
            named = routes.named.get(base.route.partition("-")[0])
            if named:
                routes.named[base.route] = named
            else:
                routes.add_base_url(base.route + base.suffix, url, base.variable)


def _set_in(environment: Mapping[str, str]) -> set[str]:
    return {name for name, value in environment.items() if value}


def _in_dotenv() -> set[str]:
    """The variables that the nearest .env may set, unless we get there first."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        with suppress(OSError):
            dotenv = (folder / ".env").read_text(encoding="utf-8-sig", errors="replace")
            return {*re.findall(r"^[ \t]*(?:export +)?(\w+) *= *[^\s#]", dotenv, re.MULTILINE)}
    return set()


def client_variables(proxy: str, routes: Routes, environment: Mapping[str, str]) -> dict[str, str]:
    variables, configured = {}, _set_in(environment) | _in_dotenv()
    for base in _BASE_URLS:
        routed = base.route in routes.named or base.route + base.suffix in routes.named
        # One that the client gets elsewhere is left alone: its traffic comes by proxy.
        family = {other.variable for other in _BASE_URLS if other.route.startswith(base.route)}
        if routed or (base.always and not family & configured):
            plain = not routed and "" in routes.named
            variables[base.variable] = proxy + ("" if plain else f"/{base.route}") + base.suffix
    for name in _PROXY_VARIABLES:
        variables[name] = variables[name.lower()] = proxy
    # Whatever these list would go unrecorded, and a local model server is usually among it.
    variables["NO_PROXY"] = variables["no_proxy"] = ""
    variables["TRACER_URL"] = proxy
    variables["NODE_USE_ENV_PROXY"] = "1"
    preload = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
    others = environment.get("NODE_OPTIONS", "").replace(preload, "")
    variables["NODE_OPTIONS"] = f"{others} {preload}".strip()
    return variables | dict.fromkeys(trust.BUNDLE_VARIABLES, str(trust.client_bundle(environment)))


def placeholder_keys(environment: Mapping[str, str], player: Player | None) -> dict[str, str]:
    """The SDKs will not start without a key, though a replay needs none. An application may choose
    its provider by the keys that it finds, so only the usual and the recorded ones get one."""
    recorded = {entry.step.provider for entry in player.library.entries} if player else set()
    needs_real_keys = player is None or player.may_go_live
    configured = _set_in(environment) | (_in_dotenv() if needs_real_keys else set())
    other_ways = {"ANTHROPIC_API_KEY": "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY": "GOOGLE_API_KEY"}
    return {
        name: PLACEHOLDER_KEY
        for provider in PROVIDERS
        if provider.name in {"openai", "anthropic", "gemini", *recorded}
        and (name := provider.key_variable)
        and not {name, other_ways.get(name)} & configured
    }
