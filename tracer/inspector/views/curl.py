"""A recorded request becomes a curl command for a POSIX shell, which evaluates nothing recorded."""

import base64
import re
from shlex import quote
from urllib.parse import urlsplit

from tracer.model.exchange import Exchange
from tracer.protocols.providers import KEY_HEADERS, provider_at
from tracer.redaction.masks import is_mask

_LEFT_TO_CURL = re.compile(
    r"host|connection|content-(length|encoding)|accept-encoding|transfer-encoding|x-stainless-.*",
    re.I,
)
_UNPASTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def curl_command(exchange: Exchange) -> str:
    # A key's real variable is named only for its own provider, since a file can name any host.
    provider = provider_at(host := urlsplit(exchange.url).hostname or "")
    variable = (provider.key_variable if provider and provider.owns(host) else None) or "API_KEY"
    method, url = (quote(_UNPASTABLE.sub("", text)) for text in (exchange.method, exchange.url))
    lines = [f"curl --no-buffer --globoff -X {method} --url {url}"]
    for name, value in exchange.request_headers:
        is_passed_on = re.fullmatch(r"[\w-]+", name) and not _LEFT_TO_CURL.fullmatch(name)
        if name.lower() in KEY_HEADERS:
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
