"""A cloud's SDK asks for a token only once it has credentials, so a replay lends it dummy ones."""

import json
import re
from collections.abc import Collection, Mapping

from tracer.replay.live import PLACEHOLDER_KEY
from tracer.settings import private_folder

_GOOGLES = "GOOGLE_APPLICATION_CREDENTIALS"
# The hosts of each cloud, and its variables. The first one shows whether the user has set any.
_CLOUDS = {
    r".*\.amazonaws\.com(\.cn)?": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    r"login\.microsoftonline\.\w+": ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"),
    r"oauth2\.googleapis\.com": (_GOOGLES,),
}
SIGNS = [names[0] for names in _CLOUDS.values()]


def _googles_file() -> str:
    fields = dict.fromkeys(("client_id", "client_secret", "refresh_token"), PLACEHOLDER_KEY)
    if not (path := private_folder() / f"google.{PLACEHOLDER_KEY}").exists():
        path.write_text(json.dumps({"type": "authorized_user", **fields}), encoding="utf-8")
    return str(path)


def cloud_logins(hosts: Collection[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for each cloud that the recording calls and the user has none for."""
    return {
        name: _googles_file() if name == _GOOGLES else PLACEHOLDER_KEY
        for pattern, names in _CLOUDS.items()
        if not environment.get(names[0]) and any(re.fullmatch(pattern, host) for host in hosts)
        for name in names
    }
