"""A quick look at raw bytes, which spares most bodies a real redaction."""

from collections.abc import Sequence

from tracer.model.prefixes import common_prefix
from tracer.redaction import named, shapes

_REMEMBERED = 4 * 1024 * 1024


def may_hold_secret(data: bytes, known: Sequence[bytes] = ()) -> bool:
    """`known` are pieces of secrets, to look for behind escapes."""
    return shapes.may_hold_key(data, known) or named.may_be_in(data)


class RequestScanner:
    """`may_hold_secret`, less the start that a request shares with the last one that held none."""

    def __init__(self) -> None:
        self._clean = b""

    def may_hold_secret(self, body: bytes, known: Sequence[bytes] = ()) -> bool:
        # A secret may begin in the shared part, though no further back than the longest key.
        overlap = shapes.LONGEST_KEY
        shared = common_prefix(self._clean, body) if body.startswith(self._clean[:overlap]) else 0
        return may_hold_secret(body[max(0, shared - overlap) :], known)

    def note(self, body: bytes, is_clean: bool) -> None:
        if is_clean:
            self._clean = body[:_REMEMBERED]
