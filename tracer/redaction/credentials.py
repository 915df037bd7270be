"""Credentials that are known by where they stand: in a header, a URL or a named field."""

import base64
import binascii
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from functools import cache, lru_cache
from urllib.parse import unquote, unquote_plus

from tracer.model import jsonio
from tracer.model.exchange import Headers
from tracer.model.jsonio import Json
from tracer.protocols.headers import chooses
from tracer.protocols.writing.rewrite import keyed_strings
from tracer.redaction.shapes import reads_as_words

REDACTED = "REDACTED"

type _Field = tuple[str, str, str]
"""The key of an object, a key in it, and the text under that."""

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
    r"|authorization|bearer|cookie|connection[-_]?string|(^|[-_])(auth|jwt|pwd)$"
    r"|(^|[-_]|auth|access|refresh|session|api|id)token$",
    re.IGNORECASE,
)
# In a body, other such names are often plain data, as `secretary` and `end_token` are.
_SURELY_SECRET_NAME = re.compile(
    r"(key|secret|passw(or)?d(\d|[-_]?confirm\w*)?|pwd|credentials?|authorization|auth|bearer|jwt"
    r"|connection[-_]?string|(access|auth|authorization|refresh|session|api|id|bearer)[-_]?token)$",
    re.IGNORECASE,
)
_SECRET_IN_QUERY = re.compile(r"(^|[-_])(key|sig|signature|hmac)$", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"(key|token)$", re.IGNORECASE)
_KEY_OF_DATA = re.compile(
    r"(^|[-_])(cache|file|foreign|issue|item|object|partition|primary|record|row|sort)[-_]key$",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"api|access|auth|secret|private|refresh|session|subscription", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(?=.*[\d-])[!-~]{12,}|[A-Za-z]{20,}")
_COOKIES = re.compile(r"[\w.-]+=.+")
_SHORTEST_CODE = 32
_FORM_FIELD = re.compile(r'; name="([^"]{1,100})"\r\n\r\n([^\r]{1,4096})\r\n--')
_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")
_NOT_SECRET = re.compile(r"page|next|continu|cursor|sync|(stop|eos|bos|pad)_", re.IGNORECASE)
_SUBPROTOCOL_SECRET = re.compile(r"key|token|secret|auth|bearer|organi[sz]ation|project", re.I)
_PLAIN_SUBPROTOCOL = re.compile(r"[a-z]+(?:[-.][a-z]+|[-.]v?\d{1,2}){0,4}")
# What the model reads or writes is masked by shape and pattern, never by a field's name.
_CONVERSATION = frozenset(
    {"candidates", "choices", "content", "contents", "input", "message", "messages", "output"}
    | {"chat_history", "chat_template_kwargs", "documents", "tool_results"}
    | {"prompt", "promptVariables"}
    | {"$defs", "definitions", "inputSchema", "input_schema", "properties", "schema"}
)


@cache
def harmless_headers(*also: str) -> Callable[[str], bool]:
    """Tells by its name whether a header's value may be kept."""
    # One expression for all these names would be slow to compile, at every start.
    names = frozenset(_HARMLESS_HEADERS.split())
    starts = tuple(name[:-1] for name in names if name.endswith("*"))
    patterns = [re.compile(translate(each), re.IGNORECASE) for each in also]

    @lru_cache(maxsize=1024)
    def is_harmless(name: str) -> bool:
        listed = name.lower() in names or name.lower().startswith(starts)
        return listed or any(pattern.match(name) for pattern in patterns)

    return is_harmless


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.match(name)


def _names_a_key(name: str) -> bool:
    """In a query or a header, where a bare `key` or `sig` is a credential too."""
    return is_secret_name(name) or bool(_SECRET_IN_QUERY.search(name))


class Credentials:
    """Removes an exchange's credentials, and remembers them so that an echo can be found."""

    def __init__(self, harmless: Callable[[str], bool], wary: bool) -> None:
        self._harmless, self._wary = harmless, wary
        self.spared = False
        self.for_a_provider = True
        self.values: set[str] = set()
        self.fields: set[tuple[str, str]] = set()
        self.doubtful: set[str] = set()
        """Values of unknown headers, which may or may not be secrets."""

    def spare(self) -> bool:
        """Whether to keep words that only look like a credential."""
        self.spared = not self._wary
        return self.spared

    def headers(self, headers: Headers) -> Headers:
        return [(name, self._header(name.lower(), value)) for name, value in headers]

    def _header(self, name: str, value: str) -> str:
        if self._harmless(name) or chooses(name):
            return self.url(value)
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
        if not any(mark in url for mark in "?@#"):
            return url
        if user := _USER_INFO.search(url):
            self.values.add(unquote(user[1].rpartition(":")[2]))
            url = url[: user.start()] + url[user.end() :]
        url, hash_mark, fragment = url.partition("#")
        address, mark, query = url.partition("?")
        return address + mark + self.query(query) + hash_mark + self.query(fragment)

    def query(self, query: str) -> str:
        pairs = []
        for pair in query.split("&"):
            name, _, value = map(unquote_plus, pair.partition("="))
            # A long `code` is OAuth's, or the key of an Azure function.
            is_code = name == "code" and len(value) >= _SHORTEST_CODE and self._looks_secret(value)
            if is_code or (_names_a_key(name) and self._may_be_one(name, value)):
                self.values.add(value)
                pair = f"{pair.partition('=')[0]}={REDACTED}"
            pairs.append(pair)
        return "&".join(pairs)

    def _may_be_one(self, name: str, value: str) -> bool:
        """A token may be a piece of a word, and a tool's `issue_key` is just an argument."""
        ambiguous = name == "token" or (
            not self.for_a_provider and _AMBIGUOUS.search(name) and not _PLAIN.search(name)
        )
        found = self._looks_secret(value) if ambiguous else bool(value)
        return found and not (_KEY_OF_DATA.search(name) and self.spare())

    def _looks_secret(self, text: str) -> bool:
        found = _CREDENTIAL.fullmatch(text.removeprefix("Bearer "))
        return bool(found) and not (reads_as_words(text) and self.spare())

    def note_fields(self, body: Json, *, model_call: bool) -> None:
        """Remember the credentials in a JSON body, such as an MCP server's token."""
        self._note(_strings(body, _CONVERSATION if model_call else frozenset()))

    def unknown_body(self, body: bytes, content_type: str) -> bytes:
        """Find the credentials in a body that is no model call's. Those of a form are removed."""
        if (value := jsonio.loads_or_none(body)) is not None:
            self.note_fields(value, model_call=False)
        elif body.lstrip()[:1] in (b"{", b"["):
            self._note(("", key, text) for key, text in keyed_strings(body))
        elif "multipart/form-data" in content_type:
            self._note(("", key, text) for key, text in _FORM_FIELD.findall(body.decode("latin-1")))
        elif "x-www-form-urlencoded" in content_type:
            return self.query(body.decode("latin-1")).encode("latin-1")
        return body

    def _note(self, fields: Iterable[_Field]) -> None:
        for parent, key, text in fields:
            secret = self._is_secret_field(parent, key, text) and self._may_be_one(key, text)
            if secret and text != REDACTED:
                self.fields.add((key, text))
                self.values.add(text.removeprefix("Bearer "))

    def _is_secret_field(self, parent: str, key: str, text: str) -> bool:
        if parent == "authentication" and key != "type" and not is_secret_name(key):
            return key in ("value", "key") or self._looks_secret(text)
        if parent.endswith("headers") and not self._harmless(key):
            return True
        if key in ("value", "key") and is_secret_name(parent):
            key = parent
        if is_secret_name(key):
            surely = _SURELY_SECRET_NAME.search(key) or _COOKIES.fullmatch(text)
            return bool(surely) or self._looks_secret(text)
        if parent == "parameters" and key in ("key", "embeddingKey"):
            return self._looks_secret(text)
        return key.endswith("url") and self.url(text) != text


def _strings(
    value: Json, skipped: frozenset[str], parent: str = "", key: str = ""
) -> Iterator[_Field]:
    if isinstance(value, str):
        yield parent, key, value
    elif isinstance(value, list):
        for child in value:
            yield from _strings(child, skipped, parent, key)
    elif isinstance(value, dict):
        for name, child in value.items():
            if name not in skipped:
                yield from _strings(child, skipped, key, name)


def _basic_password(scheme: str, encoded: str) -> list[str]:
    if scheme.lower() != "basic":
        return []
    try:
        return [base64.b64decode(encoded).decode(errors="replace").partition(":")[2]]
    except (binascii.Error, ValueError):
        return []
