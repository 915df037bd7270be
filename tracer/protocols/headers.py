"""This module knows which request headers change what a server does, and how others are kept."""

import re
from functools import lru_cache

from tracer.model.exchange import Exchange, Headers, header
from tracer.model.secret_names import opens_access, words_of

BEHAVIOUR_HEADERS = re.compile(
    r"anthropic-beta|openai-beta|x-amzn-bedrock-(guardrail.*|trace|performanceconfig-.*)",
    re.IGNORECASE,
)
"""Every recording holds the headers that match this."""

_CHOOSING = re.compile(
    r"(?!sec-|x-tracer-|.*o11y)"
    r"((.*-)?(v?model|adapter|deployment|engine|provider|route|variant|target|api-version)(-.*)?"
    r"|(anthropic|notion|stripe|x-ms)-version|extra-parameters|soapaction|prefer"
    r"|x-http-method|x-(http-)?method-override|x-vertex-ai-llm-(shared-)?request-type"
    r"|x-amzn-bedrock-service-tier|x-dashscope-(async|sse)|x-goog-fieldmask"
    r"|x-amzn-sagemaker-(inference-component|inputlocation|enable-explanations))"
)
SELECTING = re.compile(
    r"(?!sec-|x-tracer-|x-stainless-|x-amz-(?!meta-)|.*-(request|trace|span|session|client)-)"
    r"(.*-)?(tenant|tenantid|customer|workspace|namespace|config|configuration|profile|environment"
    r"|region|locale|currency|role|group|team|tier|plan|feature|features|flags|experiment|database"
    r"|dataset|schema|collection|index|guardrails?|policy|account|org|prompt|on-behalf-of)(-(id|name|slug))?"
)
"""These say on whose behalf, or under which settings, a call is made. Older files lack them."""
# A codec knows which form of answer its request asks for. Without one, these may say.
_OF_THE_FORM = frozenset({"accept", "accept-language", "range"})
_SAYS_NOTHING = frozenset({"*", "*/*", "application/json", "text/plain", "2023-06-01"})


@lru_cache(maxsize=1024)
def chooses(name: str) -> bool:
    """Say whether a header, by its name, picks the model, the route or the operation."""
    if BEHAVIOUR_HEADERS.fullmatch(name) or any(map(opens_access, words_of(name))):
        return False
    return bool(_CHOOSING.fullmatch(name.lower()) or SELECTING.fullmatch(name.lower()))


def choosing_headers(headers: Headers, decoded: bool) -> dict[str, str]:
    """Return the headers that count where a recording has them, less values any client may send."""
    chosen = {}
    for name in {name.lower() for name, _ in headers}:
        if chooses(name) or (not decoded and name in _OF_THE_FORM):
            parts = (part.strip() for part in (header(headers, name) or "").split(","))
            if said := [part for part in parts if part.partition(";")[0] not in _SAYS_NOTHING]:
                chosen[name] = ", ".join(said)
    return chosen


def size_told(exchange: Exchange) -> dict[str, str]:
    """Return the length that the answer to a HEAD gives, which is not that of its own body."""
    size = header(exchange.response_headers, "content-length") or ""
    return {"content-length": size} if exchange.method == "HEAD" and size.isdecimal() else {}


def cookies_in(value: str) -> list[str]:
    """Return each cookie of a Set-Cookie header, whose repeats a file has joined by commas."""
    return re.split(r", (?=[^\s=;,]+=)", value)


TRAILER = "x-trailer-"
"""A response's trailers are kept among its headers, each with this before its name."""


def is_grpc(headers: Headers) -> bool:
    return bool(re.match(r"application/grpc(\+proto)?(;|$)", header(headers, "content-type") or ""))


def apart(headers: Headers) -> tuple[Headers, Headers]:
    """Return a response's own headers, and its trailers."""
    trailers = [
        (name.removeprefix(TRAILER), value) for name, value in headers if name.startswith(TRAILER)
    ]
    return [pair for pair in headers if not pair[0].startswith(TRAILER)], trailers
