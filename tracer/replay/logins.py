"""This module fits a recorded login to the present, as each real one gives a new token."""

import re
import time
from datetime import UTC, datetime, timedelta

from tracer.protocols.steps.step import Step

_EXPIRY = re.compile(
    rb'(?i)((?:expir\w*|not_before|refresh_on)(?:": ?"?|>))'
    rb"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\d{13}\b|\d{10}\b)"
)


def with_new_expiry(login: Step) -> Step:
    """Move the answer's times of expiry on by as long as it has been since it was recorded."""
    passed = int(time.time() - login.exchange.started_at)

    def moved(found: re.Match[bytes]) -> bytes:
        name, when = found.groups()
        if when.isdigit():
            return b"%b%d" % (name, int(when) + passed * (1000 if when[10:] else 1))
        try:
            then = datetime.fromisoformat(when.decode()).replace(tzinfo=UTC)
            now = then + timedelta(seconds=passed)
        except (ValueError, OverflowError):
            return found[0]
        return name + now.isoformat(when[10:11].decode())[:19].encode()

    return login.replace(response_body=_EXPIRY.sub(moved, login.exchange.response_body))


def form_of(login: Step) -> tuple[int | None, set[bytes]]:
    """Return what two answers to a login share, though each has a token of its own."""
    keys = re.findall(rb'([\w-]+)\\*":', login.exchange.response_body)
    return login.exchange.http_status, set(keys)
