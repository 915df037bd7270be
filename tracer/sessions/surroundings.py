"""This module finds out the time zone and the folders of an application."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from tracer.matching.drift.zones import zone_named
from tracer.model.exchange import Surroundings, is_of_windows
from tracer.redaction.redactor import Redactor


@lru_cache(maxsize=16)
def _zone(variable: str) -> str | None:
    """Return the zone's name, which also tells of daylight saving. Windows gives none."""
    path = variable.removeprefix(":") or os.path.realpath("/etc/localtime")
    name = re.sub(r".*zoneinfo[^/]*/", "", path).replace("Etc/UTC", "UTC")
    # In this variable, the sign of `UTC+9` means the opposite.
    is_offset = name.startswith(("UTC+", "UTC-", "GMT+", "GMT-"))
    return name if not is_offset and zone_named(name) else None


def _present_offset() -> str:
    offset = datetime.now().astimezone().strftime("%z")
    return f"UTC{offset[:3]}:{offset[3:]}"


@lru_cache(maxsize=16)
def _project(working: str) -> str | None:
    above = (Path(working), *Path(working).parents)
    return next((str(folder) for folder in above if os.path.exists(folder / ".git")), None)


def surroundings_of(
    environment: Mapping[str, str], working: str | None, redactor: Redactor
) -> Surroundings:
    working = working or os.getcwd()
    # A shell on Windows may set HOME, but Python and Node do not read it there.
    homes = ("USERPROFILE", "HOME") if is_of_windows(working) else ("HOME", "USERPROFILE")
    named = {
        "working": working,
        "project": _project(working),
        "home": next(filter(None, map(environment.get, homes)), None),
        "temporary": next(filter(None, map(environment.get, ("TMPDIR", "TEMP", "TMP"))), None),
    }
    bare = {role: (given or "").rstrip("/\\") for role, given in named.items()}
    folders = {role: redactor.text(folder) for role, folder in bare.items() if len(folder) > 2}
    zone = _zone(environment.get("TZ", "")) or _present_offset()
    return Surroundings(zone=zone, folders=folders)
