"""This module finds a user's own login to a provider, which a placeholder key would hide."""

import os
from collections.abc import Mapping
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


def with_own_login(environment: Mapping[str, str]) -> set[str]:
    home = Path(environment.get("HOME") or os.path.expanduser("~"))
    # Anthropic's SDKs differ on the usual folder of its profiles.
    above = [environment.get("APPDATA"), environment.get("XDG_CONFIG_HOME"), home / ".config"]
    chosen = environment.get("ANTHROPIC_CONFIG_DIR")
    folders = [Path(chosen)] if chosen else [Path(each, "anthropic") for each in above if each]
    files = {
        "anthropic": [
            f / name for f in folders for name in ("active_config", "configs/default.json")
        ],
        "gemini": [home / ".gemini" / "oauth_creds.json"],
    }
    return {
        provider
        for provider, names in _OTHER_LOGINS.items()
        if any(environment.get(name, "").lower() not in ("", "0", "false") for name in names)
        or any(map(os.path.exists, files.get(provider, ())))
    }
