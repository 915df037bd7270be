"""This module finds time zones by the names that settings, recordings and prompts give them."""

import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

_KNOWN_AS = {
    "America/New_York": "EST EDT Eastern",
    "America/Chicago": "CST CDT Central",
    "America/Denver": "MST MDT Mountain",
    "America/Los_Angeles": "PST PDT Pacific",
    "America/Anchorage": "AKST AKDT",
    "Pacific/Honolulu": "HST",
    "Europe/London": "GMT BST",
    "Europe/Lisbon": "WET WEST",
    "Europe/Berlin": "CET CEST",
    "Europe/Athens": "EET EEST",
    "Europe/Moscow": "MSK",
    "Asia/Kolkata": "IST",
    "Asia/Singapore": "SGT HKT",
    "Asia/Tokyo": "JST KST",
    "Australia/Sydney": "AEST AEDT",
    "Pacific/Auckland": "NZST NZDT",
}
_SHORT = {short: name for name, shorts in _KNOWN_AS.items() for short in shorts.split()}
_OFFSET = r"(?:UTC|GMT)([+-])(\d\d?):?(\d\d)?"
_MENTION = (
    r"\b(?:(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)(?:/[\w-]+){1,2}"
    rf"|{_OFFSET}|(?:{'|'.join(_SHORT)})(?:(?<=[A-Z])|(?= (?:\w+ )?[Tt]ime)))\b"
)


@lru_cache(maxsize=256)
def zone_named(name: str | None) -> tzinfo | None:
    """Return the zone for a name such as `Asia/Tokyo`, `JST` or `UTC+09:00`, if there is one."""
    with suppress(ValueError, KeyError, OSError):
        if found := re.fullmatch(_OFFSET, name or ""):
            ahead = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(ahead if found[1] == "+" else -ahead)
        if name:
            return UTC if name == "UTC" else ZoneInfo(_SHORT.get(name, name))
    return None


@lru_cache(maxsize=8)
def zones_in(text: str) -> frozenset[str]:
    return frozenset(found[0] for found in re.finditer(_MENTION, text))
