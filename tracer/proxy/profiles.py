"""This module finds a user's own set-up for a provider, which our variables would override."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_OTHER_LOGINS = {
    # Some clients use Azure or Vertex only for as long as they find no key for the plain API.
    "openai": ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL"),
    "anthropic": ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"),
    "gemini": ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_GCA"),
}
VARIABLES = (
    *(name for names in _OTHER_LOGINS.values() for name in names),
    "ANTHROPIC_CONFIG_DIR",
    "APPDATA",
    "XDG_CONFIG_HOME",
)


def _home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or os.path.expanduser("~"))


def _anthropic_folders(environment: Mapping[str, str]) -> list[Path]:
    """Return the folders that may hold Anthropic's profiles. The SDKs differ on the usual one."""
    if chosen := environment.get("ANTHROPIC_CONFIG_DIR"):
        return [Path(chosen)]
    above = [environment.get("APPDATA"), environment.get("XDG_CONFIG_HOME")]
    return [Path(each, "anthropic") for each in [*above, _home(environment) / ".config"] if each]


def _anthropic_base_urls(environment: Mapping[str, str]) -> Iterator[object]:
    """Yield the base URL of every profile, since the application may choose any in its code."""
    for folder in _anthropic_folders(environment):
        with suppress(OSError, ValueError):
            for profile in (folder / "configs").iterdir():
                with suppress(OSError, ValueError, AttributeError):
                    yield json.loads(profile.read_bytes()).get("base_url")


def _is_on(variable: str, environment: Mapping[str, str]) -> bool:
    return environment.get(variable, "").lower() not in ("", "0", "false")


def _gemini_cli_is_logged_in(environment: Mapping[str, str]) -> bool:
    login = _home(environment) / ".gemini" / "oauth_creds.json"
    return _is_on("GOOGLE_GENAI_USE_GCA", environment) or os.path.exists(login)


def with_own_address(environment: Mapping[str, str]) -> set[str]:
    """Return the providers whose calls a base URL of ours might divert from their destination."""
    found = {
        "anthropic": any(_anthropic_base_urls(environment)),
        # Gemini CLI leaves Code Assist when it finds a base URL.
        "gemini": _gemini_cli_is_logged_in(environment),
    }
    return {name for name, has in found.items() if has}


def with_own_login(environment: Mapping[str, str]) -> set[str]:
    """Return the providers for which the user has a login that a placeholder key would hide."""
    files = ("active_config", "configs/default.json")
    active = (folder / name for folder in _anthropic_folders(environment) for name in files)
    on_disk = {
        "anthropic": any(map(os.path.exists, active)),
        "gemini": _gemini_cli_is_logged_in(environment),
    }
    told = (p for p, names in _OTHER_LOGINS.items() if any(_is_on(n, environment) for n in names))
    return {*told, *filter(on_disk.get, on_disk)}
