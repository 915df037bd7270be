"""A signed URL lets whoever holds it fetch a file, so this module finds its secrets."""

import re

from tracer.redaction.escapes import Span

_IN_URL = r"[^\s&\"'<>\\)]"
_UUID_START = "[0-9a-fA-F]{8}-"
_TOKEN = rf"token=(?:eyJ|\[REDACTED|{_UUID_START})"
_QUERY = re.compile(r"\?[^\s\"'<>\\)]+")
_IS_SIGNED = re.compile(rf"[?&](?:[\w-]*Signature=|sig=|{_TOKEN})")
_FIELD = (
    r"(?:X-(?:Amz|Goog)-(?:Algorithm|Credential|Date|Expires|Security-Token|Signature|SignedHeaders)"
    r"|AWSAccessKeyId|Expires|GoogleAccessId|Key-Pair-Id|Policy|Signature|x-amz-security-token"
    rf"|s(?:ig|[etv]|k[estv]|k[ot]id))={_IN_URL}*"
    rf"|{_TOKEN}{_IN_URL}*"
)
_SIGNING = re.compile(rf"(?<=[?&])(?:{_FIELD})(?:&(?:{_FIELD}))*")
_SECRET = re.compile(
    r"[?&](?:amp;)?(?i:(?:[\w-]{0,20}(?:signature|security-token)|sig)="
    rf"|token=(?={_UUID_START}))(?!REDACTED|%5BREDACTED)([\w%+/=~.-]{{7,}}[\w=~+/-])",
    re.ASCII,
)
_HINT = re.compile(
    rb"=(?i:(?<=signature=)|(?<=[?&;]sig=)|(?<=security-token=)|(?<=[?&;]token=)(?=\w{8}-))"
)


def may_be_in(data: bytes) -> bool:
    return bool(_HINT.search(data))


def secrets(text: str) -> list[Span]:
    return [match.span(1) for match in _SECRET.finditer(text)] if "=" in text else []


def signings(text: str) -> list[Span]:
    """Return the spans of a URL that are made anew at each signing, secret or not."""
    signed = (query.span() for query in _QUERY.finditer(text) if _IS_SIGNED.search(query[0]))
    return [found.span() for span in signed for found in _SIGNING.finditer(text, *span)]
