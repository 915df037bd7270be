"""This module writes spans as OTLP's JSON, and sends them to a receiver."""

import base64
import os
import ssl
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import httpx
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tracer.errors import TracerError
from tracer.formats.otlp.spans import key_values
from tracer.model import jsonio
from tracer.model.jsonio import Json
from tracer.network import new_context, proxy_for

_BATCH_SPANS = 200
_BATCH_BYTES = 2 * 1024 * 1024
_TIMEOUT_SECONDS = 10.0


class UnavailableError(TracerError):
    """The receiver is unavailable for now, and may take the same spans later."""


def _pairs(text: str) -> dict[str, str]:
    pairs = (item.split("=", 1) for item in text.split(",") if "=" in item)
    return {unquote(key).strip(): unquote(value).strip() for key, value in pairs}


def _setting(name: str) -> str:
    names = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return next(filter(None, map(os.environ.get, names)), "")


def _request(spans: Iterable[Span]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    about = _pairs(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")) | {"service.name": "tracer"}
    of_resource = request.resource_spans.add()
    of_resource.resource.attributes.extend(key_values(about))
    of_scope = of_resource.scope_spans.add()
    of_scope.scope.name = "tracer"
    of_scope.spans.extend(spans)
    return request


def _with_hex_ids(value: Json) -> Json:
    """Spell the ids in hex, which is the only way in which OTLP's JSON differs from protobuf's."""
    if isinstance(value, dict):
        ids = ("traceId", "spanId", "parentSpanId")
        ids_in_hex = {key: base64.b64decode(value[key]).hex() for key in ids if key in value}
        return {key: _with_hex_ids(child) for key, child in value.items()} | ids_in_hex
    return [_with_hex_ids(item) for item in value] if isinstance(value, list) else value


def to_bytes(spans: Iterable[Span]) -> bytes:
    request = MessageToDict(_request(spans), use_integers_for_enums=True)
    return jsonio.dump_bytes(_with_hex_ids(request)) + b"\n"


def batches(spans: Iterable[Span]) -> Iterator[list[Span]]:
    batch: list[Span] = []
    size = 0
    for span in spans:
        if batch and (len(batch) == _BATCH_SPANS or size + span.ByteSize() > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += span.ByteSize()
    if batch:
        yield batch


def _trust() -> ssl.SSLContext:
    roots, own = _setting("CERTIFICATE"), _setting("CLIENT_CERTIFICATE")
    try:
        context = ssl.create_default_context(cafile=roots) if roots else new_context()
        if own:
            context.load_cert_chain(own, _setting("CLIENT_KEY") or None)
    except OSError as error:
        raise TracerError(f"A certificate in OTEL_EXPORTER_OTLP_* is unusable: {error}") from None
    return context


class Receiver:
    """A receiver is an OTLP/HTTP endpoint, reached as the `OTEL_EXPORTER_OTLP_` variables say."""

    def __init__(self, endpoint: str) -> None:
        parts = urlsplit(endpoint)
        parts = parts._replace(path=parts.path if parts.path.strip("/") else "/v1/traces")
        self._url = parts.geturl()
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        """The name is the URL without its login and query, which may be secret."""
        headers = {name.lower(): value for name, value in _pairs(_setting("HEADERS")).items()}
        if not all(text.isascii() and text.isprintable() for text in (*headers, *headers.values())):
            raise TracerError("OTEL_EXPORTER_OTLP_HEADERS holds a character that no header can.")
        timeout = _TIMEOUT_SECONDS
        with suppress(ValueError):
            timeout = min(3600, max(1, float(_setting("TIMEOUT"))))
        self._client = httpx.Client(
            headers=headers | {"content-type": "application/x-protobuf"},
            timeout=timeout,
            proxy=proxy_for(self._url),
            verify=_trust(),
            trust_env=False,
        )

    def send(self, batch: list[Span]) -> None:
        try:
            reply = self._client.post(self._url, content=_request(batch).SerializeToString())
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"{type(error).__name__}: {error}".rstrip(": ")
            raise UnavailableError(f"{self.name} cannot be reached ({cause}).") from None
        if not reply.is_success:
            passing = reply.is_server_error or reply.status_code in (408, 429)
            kind = UnavailableError if passing else TracerError
            raise kind(f"{self.name} answered with status {reply.status_code}.")
        with suppress(DecodeError):
            partly = ExportTraceServiceResponse.FromString(reply.content).partial_success
            if partly.rejected_spans:
                rejected = (
                    f"{partly.rejected_spans} of {len(batch)} spans: {partly.error_message[:200]!r}"
                )
                raise TracerError(f"{self.name} rejected {rejected}.")

    def close(self) -> None:
        self._client.close()
