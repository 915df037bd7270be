"""Redacting the steps of a source, less the history that an earlier step has shown to be clean."""

from collections.abc import Hashable

from tracer.model.sharing import Piece, SharedBody
from tracer.protocols.decoding.step import Step
from tracer.redaction.credentials import Credentials
from tracer.redaction.redactor import Redactor


class SourceRedactor:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._clean: dict[Hashable, set[Piece]] = {}

    def _secrets(self, step: Step, body: SharedBody) -> Hashable:
        """What is clean depends on these, since an echo of one is masked."""
        found = Credentials(self._redactor.harmless, self._redactor.masks)
        found.url(step.exchange.url)
        found.headers(step.exchange.request_headers)
        found.note_fields(body.rest)
        return frozenset(found.values | found.fields), self._redactor.masks.echoes

    def redact(self, step: Step) -> Step:
        masked = self._masked(step)
        if masked.exchange.response_body != step.exchange.response_body:
            masked.as_read = step.exchange
        return masked

    def _masked(self, step: Step) -> Step:
        body = step.exchange.held_request
        if not isinstance(body, SharedBody):
            return self._redactor.redact(step)
        # The lines of a private key are known by the strings before them.
        if step.codec and b"-BEGIN " not in body:
            clean = self._clean.setdefault(self._secrets(step, body), set())
            fresh = [piece for piece in body.pieces if piece not in clean]
            short = step.replace(request_body=(shortened := body.with_only(fresh)))
            short.codec = step.codec
            masked = self._redactor.redact(short).exchange
            if masked.request_body == shortened:
                clean.update(fresh)
                return step.replace(**dict(masked) | {"request_body": body})
        whole = self._redactor.redact(step.replace(request_body=bytes(body))).exchange
        return Step(whole.with_request(body.pool.share(whole.request_body)))
