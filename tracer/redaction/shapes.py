"""Some secrets are known by their look, wherever they stand."""

import re
import string
from collections.abc import Sequence

from tracer.redaction import signed_urls
from tracer.redaction.escapes import flattened

_SHAPES = (
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,}",
    r"sk-(?=[\w-]{0,64}[A-Z0-9])[\w-]{20,}",
    r"[sr]k_(?:live|test)_\w{16,}",
    r"ek_\w{20,}",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w-]{20,}",
    r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])",
    r"ABSK[A-Za-z0-9+/=]{40,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"glpat-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{16,}",
    r"(?:gsk|hf|r8|npm)_[A-Za-z0-9]{28,}",
    r"(?:xai|pplx|csk|tvly)-[A-Za-z0-9]{28,}",
    r"AGE-SECRET-KEY-(?:PQ-)?1[A-Z0-9]{20,}",
    r"eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{8,}",
)
_ANYWHERE = "|".join(_SHAPES)
# A key starts a word, or follows an escape of JSON or of a URL, or a terminal's colour code.
_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[bfnrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9a-fA-F]{2})"
    r"|(?<=\[m)|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m))"
)
KEYS = re.compile(rf"{_START}(?:{_ANYWHERE})", re.ASCII)
# The start of a key, at the end of a text that may still grow.
UNFINISHED_KEY = re.compile(
    rf"(?=[Acegnprstxyh]){_START}(?:sk-|[sr]k_|ek_|AIza|ya29\.|A[KS]IA|ABSK|gh[pousr]_|github_pat_|glpat-|xox.-"
    r"|(?:gsk|hf|r8|npm)_|(?:xai|pplx|csk|tvly)-|AGE-SECRET-|eyJ)[\w.+/-]{0,8192}\Z"
)

_SIGNATURE_KEYS = re.compile(r"signature$|^encrypted_|^redactedContent$", re.IGNORECASE)
_BASE64 = re.compile(r"(?:data:[^,]{0,200};base64,)?[\w+/=-]{64,}", re.ASCII)

_WORD = re.compile(r"\d{1,6}|(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,14})\d{0,3}")
# People who choose a key themselves often say so in it.
_NO_WORD = re.compile(r"[b-df-hj-np-tv-xz]{5}|^(key|secret|password)$", re.IGNORECASE)

_CANDIDATE = re.compile(_ANYWHERE.encode())
_KEY_BYTES = (string.ascii_letters + string.digits + "_-.+/").encode()
_AS_RUNS = bytes(ord("k") if byte in _KEY_BYTES else ord(" ") for byte in range(256))
_SHORTEST = b" " + b"k" * 20
LONGEST_KEY = 16_384
_AT_ONCE = 4 * 1024 * 1024


def reads_as_words(text: str, fewest: int = 2) -> bool:
    """Say whether a text reads as words, like `PLATFORM-1234`. No machine-made key looks so."""
    pieces = re.split(r"[-_./:]+", text.strip("-_./:"))
    are_words = all(_WORD.fullmatch(piece) and not _NO_WORD.search(piece) for piece in pieces)
    return len(pieces) >= fewest and are_words


def only_looks_like_a_key(found: str) -> bool:
    return found[1:3] in ("k-", "k_") and "-ant-" not in found and reads_as_words(found, 4)


def is_opaque(key: str, text: str) -> bool:
    """Say whether this is a signature, encrypted reasoning or media, key-like only by chance."""
    if _SIGNATURE_KEYS.search(key) and " " not in text:
        return True
    may_be_media = key == "data" or len(text) > 512
    return may_be_media and bool(_BASE64.fullmatch(text)) and not KEYS.match(text)


def may_hold_key(data: bytes, known: Sequence[bytes] = ()) -> bool:
    """Say whether `data` may hold a key, trying the shapes only on long, unbroken runs.

    `known` are pieces of other secrets, to look for behind escapes.
    """
    if (plain := flattened(data)) is data:
        return _may_hold_key(data)
    return any(piece in plain for piece in known) or _may_hold_key(plain)


def _may_hold_key(data: bytes) -> bool:
    if b"PRIVATE KEY" in data or b"PRIVATE+KEY" in data or signed_urls.may_be_in(data):
        return True
    # In pieces, since no other thread runs during one call, and since each is copied.
    starts = range(0, len(data), _AT_ONCE)
    return any(_has_a_candidate(data[at : at + _AT_ONCE + LONGEST_KEY]) for at in starts)


def _has_a_candidate(data: bytes) -> bool:
    runs = b" %b " % data.translate(_AS_RUNS)
    found = set()
    start = len(runs)
    # Backwards, the search compares the rare space first, and takes half the time.
    while (start := runs.rfind(_SHORTEST, 0, start)) >= 0:
        end = runs.find(b" ", start + 1) - 1
        if end - start < LONGEST_KEY:
            found.add(data[start:end])
    return bool(_CANDIDATE.search(b" ".join(found)))
