"""This module finds out the time zone and the folders of an application."""

import os
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from tracer.matching.drift.zones import zone_named
from tracer.model.exchange import Surroundings
from tracer.redaction.redactor import Redactor


@lru_cache(maxsize=16)
def _zone(variable: str) -> str:
    """Return the zone's name, which also tells of daylight saving, or else the present offset."""
    path = variable.removeprefix(":") or os.path.realpath("/etc/localtime")
    name = path.rpartition("zoneinfo/")[2].replace("Etc/UTC", "UTC")
    # In this variable, the sign of `UTC+9` means the opposite.
    if not name.startswith(("UTC+", "UTC-", "GMT+", "GMT-")) and zone_named(name):
        return name
    offset = time.strftime("%z")
    return f"UTC{offset[:3]}:{offset[3:]}"


@lru_cache(maxsize=16)
def _project(working: str) -> str | None:
    above = (Path(working), *Path(working).parents)
    return next((str(folder) for folder in above if os.path.exists(folder / ".git")), None)


def surroundings_of(
    environment: Mapping[str, str], working: str | None, redactor: Redactor
) -> Surroundings:
    working = working or os.getcwd()
    named = {
        "working": working,
        "project": _project(working),
        "home": environment.get("HOME") or environment.get("USERPROFILE"),
        "temporary": environment.get("TMPDIR"),
    }
    bare = {role: (given or "").rstrip("/\\") for role, given in named.items()}
    folders = {role: redactor.text(folder) for role, folder in bare.items() if len(folder) > 2}
    return Surroundings(zone=_zone(environment.get("TZ", "")), folders=folders)
