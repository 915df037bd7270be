"""A recorded request becomes a curl command for a POSIX shell, which evaluates nothing recorded."""

import base64
import re
from shlex import quote
from urllib.parse import unquote, urlsplit

from tracer.model.exchange import Exchange
from tracer.protocols.providers import KEY_HEADERS, provider_at
from tracer.redaction.masks import is_mask

_LEFT_TO_CURL = re.compile(
    r"host|connection|content-(length|encoding)|accept-encoding|transfer-encoding|x-stainless-.*",
    re.I,
)
_KEY_IN_QUERY = re.compile(r"[?&](?:api[-_]?)?key=([^&#]*)", re.I)
_UNPASTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _key_variable(url: str, is_bearer: bool = False) -> str:
    """Name the key's variable. Only its provider gets a real one, as a file can name any host."""
    parts = urlsplit(url)
    provider = provider_at(host := parts.hostname or "")
    if not (provider and provider.owns(host) and parts.scheme == "https"):
        return "API_KEY"
    # Where a provider speaks OpenAI's protocol, a bearer is its key too.
    is_token = is_bearer and not parts.path.endswith("/chat/completions")
    return (is_token and provider.token_variable) or provider.key_variable or "API_KEY"


def _address(url: str) -> str:
    """Quote a URL for the shell, with a variable in place of a masked key in its query."""
    words: list[str] = []
    done = 0
    for found in _KEY_IN_QUERY.finditer(url):
        if is_mask(unquote(found[1])):
            words += quote(url[done : found.start(1)]), f'"${_key_variable(url)}"'
            done = found.end(1)
    return "".join([*words, quote(url[done:])] if url[done:] or not words else words)


def curl_command(exchange: Exchange) -> str:
    method, url = (_UNPASTABLE.sub("", text) for text in (exchange.method, exchange.url))
    lines = [f"curl --no-buffer --globoff -X {quote(method)} --url {_address(url)}"]
    for name, value in exchange.request_headers:
        is_passed_on = re.fullmatch(r"[\w-]+", name) and not _LEFT_TO_CURL.fullmatch(name)
        if name.lower() in KEY_HEADERS:
            variable = _key_variable(url, name.lower() == "authorization")
            lines.append(f'-H "{name.lower()}: {KEY_HEADERS[name.lower()]}${variable}"')
        elif is_passed_on and not is_mask(value):
            lines.append(f"-H {quote(f'{name}: {" ".join(_UNPASTABLE.sub("", value).split())}')}")
    text = exchange.request_body.decode("utf-8", "surrogateescape")
    if _UNPASTABLE.search(text) or len(exchange.request_body) > 100_000:
        # printf is built into the shell, so the limit on an argument's length does not bind it.
        encoded = base64.b64encode(exchange.request_body).decode()
        lines[0] = f"printf %s {encoded} | base64 -d | {lines[0]}"
        lines.append("--data-binary @-")
    elif text:
        lines.append(f"--data-raw {quote(text)}")
    return " \\\n  ".join(lines)
