"""Some credentials are known by where they stand: in a header, a URL or a call's own settings."""

import base64
import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from functools import cache, lru_cache
from urllib.parse import unquote, unquote_plus

from tracer.model.exchange import Headers
from tracer.model.jsonio import Json
from tracer.model.secret_names import opens_access, secrecy, words_of
from tracer.protocols.headers import chooses, cookies_in
from tracer.redaction.masks import Masks, is_mask
from tracer.redaction.values import is_secret, looks_random

# A secret can stand in a header of any name, so only the values of these are kept.
_HARMLESS_HEADERS = """
    accept accept-* access-control-* age allow amz-sdk-* anthropic-beta anthropic-version
    anthropic-ratelimit-* anthropic-dangerous-* cache-control cf-cache-status cf-ray connection
    content-* date etag expires host if-* keep-alive last-modified link location
    metadata-flavor www-authenticate openai-beta openai-model openai-processing-ms openai-version
    pragma range request-id retry-after
    retry-after-ms sec-websocket-extensions sec-websocket-version server strict-transport-security
    transfer-encoding upgrade user-agent vary x-amz-date x-amzn-bedrock-* x-amzn-errortype
    x-amzn-requestid x-content-type-options x-dashscope-async x-dashscope-sse x-goog-api-client
    x-goog-upload-* x-ratelimit-* x-request-id x-should-retry x-stainless-* x-tracer-*
"""
_SHORTEST_CODE = 32
_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")
# Whoever knows the URL of a bot or a webhook can post to it.
_KEY_IN_PATH = re.compile(
    r"(?:/bot\d+(?::|%3A)|(?:[/.](?:web)?hooks?\.|/(?:web)?hooks?/).*/)([\w=%+-]{20,})(?=/|$)"
)
_COOKIE = re.compile(r"([^=;]+)=([^;]*)")
_OF_A_COOKIE = re.compile(r"(?i); *(?:(?:path|domain|samesite)=[^;,]*|secure|httponly|max-age=0\b)")
_PLAIN_SUBPROTOCOL = re.compile(r"[a-z]+(?:[-.][a-z]+|[-.]v?\d{1,2}){0,4}")
_OF_AN_ANSWER = re.compile(r"(request|correlation|trace)-?id$|rate-?limit")
_ACCOUNT = re.compile(r"organi[sz]ation|project")
# These hold what the model reads or writes, where `headers` is only a word.
_CONVERSATION = frozenset(
    {"candidates", "choices", "content", "contents", "input", "message", "messages", "output"}
    | {"chat_history", "chat_template_kwargs", "documents", "tool_results"}
    | {"prompt", "promptVariables"}
    | {"$defs", "definitions", "inputSchema", "input_schema", "properties", "schema"}
)


@cache
def harmless_headers(*also: str) -> Callable[[str], bool]:
    """Return a function that tells by a header's name whether its value may be kept."""
    # One expression for all these names would be slow to compile, at every start.
    names = frozenset(_HARMLESS_HEADERS.split())
    starts = tuple(name[:-1] for name in names if name.endswith("*"))
    patterns = [re.compile(translate(each), re.IGNORECASE) for each in also]

    @lru_cache(maxsize=1024)
    def is_harmless(name: str) -> bool:
        listed = name.lower() in names or name.lower().startswith(starts)
        return listed or any(pattern.match(name) for pattern in patterns)

    return is_harmless


class Credentials:
    """This masks an exchange's credentials, and remembers them so that an echo can be found."""

    def __init__(self, harmless: Callable[[str], bool], masks: Masks) -> None:
        self._harmless, self._masks = harmless, masks
        self.for_a_provider = True
        self.values: set[str] = set()
        self.fields: set[tuple[str, str]] = set()
        """These keys and texts are of JSON fields that only their place shows to be credentials."""
        self.doubtful: set[str] = set()
        """These values come from unknown headers, and may or may not be secrets."""

    def _masked(self, value: str) -> str:
        return value if is_mask(value) else self._masks.placeholder(value)

    def headers(self, headers: Headers) -> Headers:
        return [(name, self._header(name.lower(), value)) for name, value in headers]

    def answers_headers(self, headers: Headers) -> Headers:
        """Mask as `headers` does, but keep a header whose name and value both look harmless."""
        return [(name, self._answers_header(name.lower(), value)) for name, value in headers]

    def _answers_header(self, name: str, value: str) -> str:
        if name == "set-cookie" and not self.for_a_provider:
            return ", ".join(map(self._cookie, cookies_in(value)))
        is_random = any(map(looks_random, re.split(r"[\s,;=]+", value)))
        is_plain = _OF_AN_ANSWER.search(name) or not (_is_telling(name) or is_random)
        return self.url(value) if is_plain else self._header(name, value)

    def _cookie(self, cookie: str) -> str:
        """Mask a cookie's value, and drop its expiry, so that a replay can still set it."""
        if not (found := _COOKIE.match(cookie)):
            return self._masked(cookie)
        name, value = found.groups()
        if looks_random(value):  # A program may send it back in a form.
            self._masks.remember(value, echo=True)
        return f"{name}={value and self._masked(value)}{''.join(_OF_A_COOKIE.findall(cookie))}"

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
        elif opens_access(name):
            self.values.update((value, rest))
        else:
            self.doubtful.update((value, rest))
        return self._masked(value)

    def _subprotocol(self, name: str) -> str:
        if _PLAIN_SUBPROTOCOL.fullmatch(name) and not _is_telling(name):
            return name
        self.values.update((name, name.partition(".")[2]))
        return self._masked(name)

    def hook(self, url: str) -> str:
        """Mask the key in the path of a bot's or a webhook's URL."""
        found = _KEY_IN_PATH.search(url.partition("?")[0])
        if not (found and looks_random(found[1])):
            return url
        self.values.add(found[1])
        return url[: found.start(1)] + self._masks.mask(found[1]) + url[found.end(1) :]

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
            if value and not is_mask(value) and self._is_credential(name, value):
                self.values.add(value)
                self._masks.remember(value, password=secrecy(name) == "password")
                pair = f"{pair.partition('=')[0]}={self._masks.mask(value)}"
            pairs.append(pair)
        return "&".join(pairs)

    def _is_credential(self, name: str, value: str) -> bool:
        if name == "code":  # A long one is OAuth's, or the key of an Azure function.
            return len(value) >= _SHORTEST_CODE and looks_random(value)
        if name.lower() in ("appid", "app_id"):
            return looks_random(value)
        if not opens_access(name):
            return False
        # A token may be a piece of a word, and a tool's `key` may be just an argument.
        is_ambiguous = secrecy(name) in (None, "doubtful")
        is_ambiguous = is_ambiguous and name.lower().endswith(("key", "token"))
        if is_ambiguous and (name == "token" or not self.for_a_provider):
            return looks_random(value)
        return True

    def note_fields(self, body: Json, of_a_tool: bool = False) -> None:
        """Remember the credentials among a call's settings, such as an MCP server's headers.

        A tool's arguments are the model's words too, of which only what is clearly a key may go.
        """
        for parent, key, text in _strings(body):
            if of_a_tool and not looks_random(text):
                continue
            if text and not is_mask(text) and self._is_secret_field(parent, key, text):
                self.fields.add((key, text))
                self.values.add(text.removeprefix("Bearer "))

    def _is_secret_field(self, parent: str, key: str, text: str) -> bool:
        if parent == "authentication" and key != "type":
            return key in ("value", "key") or bool(secrecy(key)) or looks_random(text)
        if parent.endswith("headers"):
            return not self._harmless(key)
        if parent == "parameters" and key in ("key", "embeddingKey"):
            return looks_random(text)
        if key.endswith("url"):
            return self.url(text) != text
        if key in ("value", "key"):
            return is_secret(parent, text)
        return secrecy(key) != "password" and is_secret(key, text)


def _is_telling(name: str) -> bool:
    """Say whether any word of a name points to an account or a credential."""
    return bool(_ACCOUNT.search(name)) or any(map(opens_access, words_of(name)))


def _strings(value: Json, parent: str = "", key: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield each text outside the conversation, after the key of its object and its own key."""
    if isinstance(value, str):
        yield parent, key, value
    elif isinstance(value, list):
        for child in value:
            yield from _strings(child, parent, key)
    elif isinstance(value, dict):
        for name, child in value.items():
            if name not in _CONVERSATION:
                yield from _strings(child, key, name)


def _basic_password(scheme: str, encoded: str) -> list[str]:
    if scheme.lower() != "basic":
        return []
    try:
        return [base64.b64decode(encoded).decode(errors="replace").partition(":")[2]]
    except ValueError:
        return []
