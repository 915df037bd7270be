"""Credentials that are known by where they stand: in a header, a URL or a named field."""

import base64
import binascii
import re
from collections.abc import Iterator
from fnmatch import translate
from urllib.parse import unquote, unquote_plus

from tracer.model.exchange import Headers
from tracer.model.jsonio import Json

REDACTED = "REDACTED"

# A secret can stand in a header of any name, so only the values of these are kept.
_HARMLESS_HEADERS = """
    accept accept-* access-control-* age allow amz-sdk-* anthropic-beta anthropic-version
    anthropic-ratelimit-* anthropic-dangerous-* cache-control cf-cache-status cf-ray connection
    content-* date etag expires host if-* keep-alive last-modified link location openai-beta
    openai-model openai-processing-ms openai-version pragma range request-id retry-after
    retry-after-ms sec-websocket-extensions sec-websocket-version server strict-transport-security
    transfer-encoding upgrade user-agent vary x-amz-date x-amzn-bedrock-* x-amzn-errortype
    x-amzn-requestid x-content-type-options x-dashscope-async x-dashscope-sse x-goog-api-client
    x-goog-upload-* x-ratelimit-* x-request-id x-should-retry x-stainless-* x-tracer-*
"""
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription|auth)[-_]?key$|secret|passw(or)?d|credential"
    r"|authorization|bearer|cookie|(^|[-_])(auth|jwt|pwd)$"
    r"|(^|[-_]|auth|access|refresh|session|api|id)token$",
    re.IGNORECASE,
)
_SECRET_IN_QUERY = re.compile(r"(^|[-_])(key|sig|signature|hmac)$", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"(key|token)$", re.IGNORECASE)
_PLAIN = re.compile(r"api|access|auth|secret|private|refresh|session|subscription", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(?=.*[\d-])[!-~]{12,}|[A-Za-z]{20,}")
_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")
_NOT_SECRET = re.compile(r"page|next|continu|cursor|sync|(stop|eos|bos|pad)_", re.IGNORECASE)
_SUBPROTOCOL_SECRET = re.compile(r"key|token|secret|auth|bearer|organi[sz]ation|project", re.I)
_PLAIN_SUBPROTOCOL = re.compile(r"[a-z]+(?:[-.][a-z]+|[-.]v?\d{1,2}){0,4}")
# What the model reads or writes is masked by shape and pattern, never by a field's name.
_CONVERSATION = frozenset(
    {"candidates", "choices", "content", "contents", "input", "message", "messages", "output"}
    | {"inputSchema", "input_schema", "parameters", "properties", "schema"}
)


def harmless_headers(also: list[str]) -> re.Pattern[str]:
    names = [*_HARMLESS_HEADERS.split(), *also]
    return re.compile("|".join(map(translate, names)), re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.match(name)


def _names_a_key(name: str) -> bool:
    """In a query or a header, where a bare `key` or `sig` is a credential too."""
    return is_secret_name(name) or bool(_SECRET_IN_QUERY.search(name))


class Credentials:
    """Removes an exchange's credentials, and remembers them so that an echo can be found."""

    def __init__(self, harmless: re.Pattern[str]) -> None:
        self._harmless = harmless
        self.for_a_provider = True
        self.values: set[str] = set()
        self.fields: set[tuple[str, str]] = set()
        self.doubtful: set[str] = set()
        """Values of unknown headers, which may or may not be secrets."""

    def headers(self, headers: Headers) -> Headers:
        return [(name, self._header(name.lower(), value)) for name, value in headers]

    def _header(self, name: str, value: str) -> str:
        if self._harmless.match(name):
            return self.url(value) if "?" in value or "@" in value else value
        if name == "sec-websocket-protocol":
            return ", ".join(self._subprotocol(item.strip()) for item in value.split(","))
        scheme, _, rest = value.partition(" ")
        if "cookie" in name:
            self.doubtful.update(pair.partition("=")[2].strip() for pair in value.split(";"))
        elif name.endswith("authorization") and rest:
            self.values.update((rest.strip(), *_basic_password(scheme, rest)))
        elif _names_a_key(name):
            self.values.update((value, rest))
        else:
            self.doubtful.update((value, rest))
        return REDACTED

    def _subprotocol(self, name: str) -> str:
        if _PLAIN_SUBPROTOCOL.fullmatch(name) and not _SUBPROTOCOL_SECRET.search(name):
            return name
        self.values.update((name, name.partition(".")[2]))
        return REDACTED

    def url(self, url: str) -> str:
        if user := _USER_INFO.search(url):
            self.values.add(unquote(user[1].rpartition(":")[2]))
            url = url[: user.start()] + url[user.end() :]
        address, mark, query = url.partition("?")
        return address + mark + self.query(query)

    def query(self, query: str) -> str:
        pairs = []
        for pair in query.split("&"):
            name, _, value = map(unquote_plus, pair.partition("="))
            if _names_a_key(name) and self._may_be_one(name, value):
                self.values.add(value)
                pair = f"{pair.partition('=')[0]}={REDACTED}"
            pairs.append(pair)
        return "&".join(pairs)

    def _may_be_one(self, name: str, value: str) -> bool:
        """A token may be a piece of a word, and a tool's `issue_key` is just an argument."""
        ambiguous = name == "token" or (
            not self.for_a_provider and _AMBIGUOUS.search(name) and not _PLAIN.search(name)
        )
        return bool(_CREDENTIAL.fullmatch(value) if ambiguous else value)

    def note_fields(self, body: Json, *, model_call: bool) -> None:
        """Remember the credentials in a JSON body, such as an MCP server's token."""
        for key, value in self._secret_fields(body, _CONVERSATION if model_call else frozenset()):
            if value != REDACTED and self._may_be_one(key, value):
                self.fields.add((key, value))
                self.values.add(value.removeprefix("Bearer "))

    def _secret_fields(
        self, value: Json, skipped: frozenset[str], parent: str = ""
    ) -> Iterator[tuple[str, str]]:
        if isinstance(value, list):
            for child in value:
                yield from self._secret_fields(child, skipped, parent)
        elif isinstance(value, dict):
            for key, child in value.items():
                if not isinstance(child, str):
                    if key not in skipped:
                        yield from self._secret_fields(child, skipped, key)
                elif self._is_secret_field(parent, key, child):
                    yield key, child

    def _is_secret_field(self, parent: str, key: str, text: str) -> bool:
        return (
            is_secret_name(key)
            or (parent.endswith("headers") and not self._harmless.match(key))
            or (key in ("value", "key") and (parent == "authentication" or is_secret_name(parent)))
            or (key.endswith("url") and self.url(text) != text)
        )


def _basic_password(scheme: str, encoded: str) -> list[str]:
    if scheme.lower() != "basic":
        return []
    try:
        return [base64.b64decode(encoded).decode(errors="replace").partition(":")[2]]
    except (binascii.Error, ValueError):
        return []
