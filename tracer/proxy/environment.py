"""This module works out the variables that send a client's traffic through Tracer."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from cachetools import TTLCache

from tracer.model.hosts import is_loopback
from tracer.model.jsonio import JsonObject
from tracer.model.secret_names import STEMS
from tracer.network import BUNDLE_VARIABLES
from tracer.protocols.providers import PROVIDERS, Provider
from tracer.protocols.services import TELEMETRY
from tracer.proxy import java, profiles, trust
from tracer.proxy.stand_ins import SIGNS, cloud_logins
from tracer.replay.live import PLACEHOLDER_KEY
from tracer.sessions.session import Session
from tracer.settings import dotenv
from tracer.upstreams import Upstreams

# The client's file lies in the one place in a wheel, and in the other in a checkout.
_PLACES = Path(__file__).parent, Path(__file__).parents[2] / "clients/node/src"
_NODE_PRELOAD = next(filter(Path.exists, (place / "preload.cjs" for place in _PLACES)))
_PYTHON_PRELOAD = str(Path(__file__).with_name("preload"))
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_ANY_NAME = "name-of-the-session"

_recent: TTLCache[str, dict[str, str]] = TTLCache(16, ttl=1)
"""Variables are cached, as making them reads files and a suite opens many sessions a second."""


def _with_dotenv(environment: Mapping[str, str]) -> dict[str, str]:
    return dotenv(os.getcwd()) | {name: value for name, value in environment.items() if value}


def _logins(provider: Provider) -> set[str]:
    names = provider.key_variable, provider.other_key_variable, provider.token_variable
    return {name for name in names if name}


def _base_urls(
    gateway: str, upstreams: Upstreams, environment: Mapping[str, str]
) -> dict[str, str]:
    variables, configured = {}, _with_dotenv(environment)
    for provider in PROVIDERS:
        # One that the client gets elsewhere is left alone: its traffic comes by proxy.
        elsewhere = any(base.variable in configured for base in provider.base_urls)
        for base in provider.base_urls:
            if path := upstreams.path_for(base, base.always and not elsewhere):
                variables[base.variable] = gateway + path.rstrip("/")
    # Python and Node are diverted whatever their base URLs, so the preloads put the user's back.
    own = {name: "".join(environment.get(name, "").split()) or "-" for name in variables}
    swapped = " ".join(f"{name} {url} {own[name]}" for name, url in variables.items())
    return variables | {"TRACER_BASE_URLS": swapped}


def client_variables(
    gateway: str,
    proxy: str,
    upstreams: Upstreams,
    ignored: Sequence[str],
    environment: Mapping[str, str],
) -> dict[str, str]:
    """Return a client's variables. The preloads leave alone the hosts that match `ignored`."""
    variables = _base_urls(gateway, upstreams, environment)
    bundle = trust.client_bundle(environment)
    for name in _PROXY_VARIABLES:
        variables[name] = variables[name.lower()] = proxy
    # Whatever these list would go unrecorded, and a local model server is usually among it.
    variables["NO_PROXY"] = variables["no_proxy"] = ""
    variables["TRACER_URL"] = gateway
    variables["TRACER_IGNORED_HOSTS"] = ",".join(ignored)
    if proxy != gateway:
        # The proxy's login names the session, and git would send it only after being asked.
        variables["GIT_HTTP_PROXY_AUTHMETHOD"] = "basic"
    variables["NODE_USE_ENV_PROXY"] = "1"
    preload = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
    others = environment.get("NODE_OPTIONS", "").replace(preload, "")
    variables["NODE_OPTIONS"] = f"{others} {preload}".strip()
    folders = environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []
    variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_PYTHON_PRELOAD, *folders]))
    direct = filter(is_loopback, ignored)
    variables["JAVA_TOOL_OPTIONS"] = java.tool_options(proxy, direct, bundle, environment)
    return variables | dict.fromkeys(BUNDLE_VARIABLES, str(bundle))


def placeholder_keys(environment: Mapping[str, str], session: Session) -> dict[str, str]:
    """Return stand-in keys, which SDKs need to start even in a replay. An application may choose
    its provider by the keys that it finds, so only the usual and the recorded ones get one."""
    policy = session.policy
    if policy.rules.keeps and not (policy.rules.plays or policy.is_scripted):
        return {}
    entries = session.player.library.entries if session.player else []
    # Anthropic's client for Bedrock refuses a token beside the credentials that it was given.
    signed = [e for e in entries if (e.step.provider, e.step.protocol) == ("bedrock", "anthropic")]
    recorded = {entry.step.provider for entry in entries} - ({"bedrock"} if signed else set())
    configured = _with_dotenv(environment) if policy.may_go_live else environment
    logged_in = profiles.with_own_login(configured) if policy.may_go_live else set()
    wanted = {"openai", "anthropic", "gemini", *recorded} - logged_in
    remote = (each for each in PROVIDERS if each.name in wanted and not each.local_port)
    keyless = (each.key_variable for each in remote if not any(map(configured.get, _logins(each))))
    keys = dict.fromkeys(filter(None, keyless), PLACEHOLDER_KEY)
    of_clouds = [*signed, *(entry for entry in entries if entry.step.is_outside)]
    hosts = () if policy.logs_in else (entry.address.host for entry in of_clouds)
    return keys | cloud_logins(set(hosts), environment)


def wanted_from_clients() -> JsonObject:
    """Name the variables whose values a session needs, and the keys, of which it needs no value.

    Any other whose name matches `secrets` may hold something that the session should mask.
    """
    bases = [base.variable for provider in PROVIDERS for base in provider.base_urls if base.route]
    extended = ["NODE_OPTIONS", "PYTHONPATH", "JAVA_TOOL_OPTIONS", "SSL_CERT_DIR"]
    # Each name once: a base URL may also be a sign of a login.
    bases = [*dict.fromkeys([*bases, *profiles.VARIABLES, *SIGNS])]
    return {
        "variables": [*bases, "HOME", "TMPDIR", "TZ", "JAVA_HOME", *extended, *BUNDLE_VARIABLES],
        "keys": sorted(name for provider in PROVIDERS for name in _logins(provider)),
        "telemetry": TELEMETRY,
        "secrets": "|".join([*STEMS, "url", "uri", "dsn"]),
    }


def _for_a_session(
    gateway: str, proxy: str, session: Session, environment: Mapping[str, str]
) -> dict[str, str]:
    ignored = session.scope.ignored.patterns
    variables = client_variables(gateway, proxy, session.upstreams, ignored, environment)
    # Java sends a proxy no login, so only a base URL can name its session, and all else is refused.
    # That keeps a replay offline, but where calls may go live it would only be in the way.
    if proxy == gateway:
        return variables
    if not session.goes_live:
        direct = ignored if session.policy.options.block_network else ["localhost", *ignored]
        bundle = Path(variables["SSL_CERT_FILE"])
        variables["JAVA_TOOL_OPTIONS"] = java.tool_options(proxy, direct, bundle, environment)
    else:
        del variables["JAVA_TOOL_OPTIONS"]
    return variables


def describe_access(
    gateway: str, proxy: str, session: Session, own: Mapping[str, str], told: Mapping[str, str]
) -> JsonObject:
    """Return what leads a client of the sessions API, or an MCP server, to its session."""
    environment, name = {**own, **told}, urlsplit(proxy).username or _ANY_NAME
    gateway, proxy = (url.replace(name, _ANY_NAME) for url in (gateway, proxy))
    hosts = session.upstreams.named, session.scope.ignored.patterns
    how = session.policy.options.block_network, session.goes_live
    key = repr((gateway, told, len(own), hosts, how))
    if (alike := _recent.get(key)) is None:
        alike = _recent[key] = _for_a_session(gateway, proxy, session, environment)
    variables = {variable: value.replace(_ANY_NAME, name) for variable, value in alike.items()}
    # A program that is given variables of its own has its own base URLs, too.
    leading = [n for n, value in alike.items() if n == "TRACER_URL" or gateway not in value]
    for variable, value in placeholder_keys(environment, session).items():
        # A client that has said nothing of a key may have a real one, which a live call needs.
        if variable in told or not session.policy.may_go_live:
            variables[variable] = value
    bundle = Path(variables["SSL_CERT_FILE"])
    folder = str(trust.as_folder(bundle)) if sys.platform == "linux" else None
    return {"env": variables, "leading": leading, "roots_folder": folder}
