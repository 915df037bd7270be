"""This module reads the cassettes of vcrpy and of Ruby's VCR."""

import base64
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from tracer.errors import FormatError, LimitError
from tracer.formats.mcp import with_tools
from tracer.model import jsonio
from tracer.model.compression import GZIP_MAGIC, decompress
from tracer.model.exchange import Exchange, Headers, header
from tracer.model.jsonio import Json

_LISTS = ("interactions", "http_interactions", "requests")


def is_cassette(document: Json) -> bool:
    return isinstance(document, dict) and any(key in document for key in _LISTS)


def read(document: dict[str, Any], saved_at: float) -> list[Exchange]:
    """Return a cassette's exchanges in its order. If it has no dates, they are dated `saved_at`."""
    listed = next(document[key] for key in _LISTS if key in document) or []
    if not isinstance(listed, list):
        raise FormatError("its interactions are not a list")
    if isinstance(document.get("responses"), list):
        pairs = zip(listed, document["responses"], strict=False)
        listed = [{"request": request, "response": response} for request, response in pairs]
    exchanges: list[Exchange] = []
    for number, interaction in enumerate(listed, 1):
        try:
            exchanges.append(_exchange(interaction))
        except FormatError as error:
            raise type(error)(f"interaction {number}: {error}") from None
        except KeyError as error:
            raise FormatError(f"interaction {number} has no {error}") from None
        except (AttributeError, TypeError, ValueError, OverflowError):
            raise FormatError(f"interaction {number} has a field of the wrong type") from None
    clock = next((exchange.started_at for exchange in exchanges if exchange.started_at), saved_at)
    return with_tools(
        [e.replace(started_at=(clock := max(clock, e.started_at))) for e in exchanges]
    )


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _headers(message: dict[str, Any]) -> Headers:
    return [
        (_text(name), _text(value))
        for name, values in (message.get("headers") or {}).items()
        for value in (values if isinstance(values, list) else [values])
        if _text(value).strip("*<>[]") != "REDACTED"
    ]


def _body(message: dict[str, Any], headers: Headers) -> bytes:
    if "parsed_body" in message:
        return jsonio.dump_bytes(message["parsed_body"])
    body = message.get("body", message.get("content"))
    if isinstance(body, dict):
        is_encoded = "base64_string" in body
        body = base64.b64decode(body["base64_string"]) if is_encoded else body["string"]
    if isinstance(body, list):
        body = b"".join(body)
    if not isinstance(body, bytes):
        return jsonio.to_bytes(body or "")
    unlabelled = "gzip" if body.startswith(GZIP_MAGIC) else None
    try:
        return decompress(body, header(headers, "content-encoding") or unlabelled)
    except LimitError:
        raise
    except FormatError:
        # Some clients hand the recorder a decompressed body, and leave the header as it was.
        return body


def _exchange(interaction: dict[str, Any]) -> Exchange:
    request, response = interaction["request"], interaction["response"]
    request_headers, response_headers = _headers(request), _headers(response)
    status = response.get("status_code") or response["status"]
    date, started_at = interaction.get("recorded_at") or header(response_headers, "date"), 0.0
    with suppress(ValueError):
        started_at = parsedate_to_datetime(str(date)).timestamp()
    return Exchange(
        started_at=started_at,
        method=request["method"].upper(),
        url=request["uri"].partition("#")[0],
        request_headers=request_headers,
        request_body=_body(request, request_headers),
        http_status=status["code"] if isinstance(status, dict) else status,
        response_headers=response_headers,
        response_body=_body(response, response_headers),
        lacks="headers",
    )
