"""Some secrets are known by their look, wherever they stand."""

import re
import string
from collections.abc import Sequence

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from tracer.redaction import signed_urls
from tracer.redaction.escapes import flattened

# Each shape has the texts that it may start with, and a pattern for the rest.
_SHAPES = {
    "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-": r"[\w-]{16,}",
    "sk-": r"(?=[\w-]{0,64}[A-Z0-9])[\w-]{20,}",
    "sk_live_ sk_test_ rk_live_ rk_test_": r"\w{16,}",
    "ek_": r"\w{20,}",
    "AIza": r"[\w-]{30,}",
    "ya29.": r"[\w-]{20,}",
    "AKIA ASIA": r"[A-Z0-9]{16}(?![A-Za-z0-9])",
    "ABSK": r"[A-Za-z0-9+/=]{40,}",
    "ghp_ gho_ ghu_ ghs_ ghr_": r"[A-Za-z0-9]{30,}",
    "github_pat_": r"\w{30,}",
    "glpat-": r"[\w-]{20,}",
    "xox": r"[abeprs]-[\w-]{16,}",
    "gsk_ hf_ r8_ npm_": r"[A-Za-z0-9]{28,}",
    "xai- pplx- csk- tvly-": r"[A-Za-z0-9]{28,}",
    "AGE-SECRET-KEY-": r"(?:PQ-)?1[A-Z0-9]{20,}",
    "eyJ": r"[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}
_ANYWHERE = "|".join(
    f"(?:{'|'.join(map(re.escape, starts.split()))}){rest}" for starts, rest in _SHAPES.items()
)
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

_STARTS = BytesAhoCorasick(" ".join(_SHAPES).encode().split(), MatchKind.LeftmostFirst)
_CANDIDATE = re.compile(_ANYWHERE.encode())
_KEY_BYTES = (string.ascii_letters + string.digits + "_-.+/").encode()
_AS_RUNS = bytes(ord("k") if byte in _KEY_BYTES else ord(" ") for byte in range(256))
_SHORTEST = b" " + b"k" * 20
LONGEST_KEY = 16_384
_AT_ONCE = 1024 * 1024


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
    if not _STARTS.find_matches_as_indexes(data):
        return False
    runs = b" %b " % data.translate(_AS_RUNS)
    found = set()
    start = len(runs)
    # Backwards, the search compares the rare space first, and takes half the time.
    while (start := runs.rfind(_SHORTEST, 0, start)) >= 0:
        end = runs.find(b" ", start + 1) - 1
        if end - start < LONGEST_KEY:
            found.add(data[start:end])
    return bool(_CANDIDATE.search(b" ".join(found)))
