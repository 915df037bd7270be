"""Redacting whole exchanges."""

import hmac
import os
import re
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from urllib.parse import urlsplit

from tracer.model import jsonio
from tracer.model.exchange import Headers, header
from tracer.model.fold import STREAMED_FIELD
from tracer.model.jsonio import Json
from tracer.protocols.decoding.step import Step
from tracer.protocols.providers import is_api_path, provider_at
from tracer.protocols.writing import rewrite
from tracer.protocols.writing.rewrite import Edit
from tracer.redaction import escapes, personal, private_keys, shapes, signed_urls
from tracer.redaction.credentials import REDACTED, Credentials, harmless_headers
from tracer.redaction.escapes import Span
from tracer.redaction.patterns import TimedPattern
from tracer.redaction.shapes import PLACEHOLDER as PLACEHOLDER
from tracer.settings import Settings, private_folder

# A dummy key such as "test" is also an ordinary word. An error has no prompt in it to spoil.
_SHORTEST_ECHO = 16
_SHORTEST_ECHO_IN_ERROR = 8
_HELD_FOR_PATTERNS = 64
_KEY_IN_PATH = re.compile(r"(?![0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$)(?=.*\d)[\w=%+-]{24,}")
_ANY_PLACEHOLDER = "[REDACTED:000000000000]"
_MOST_ROUNDS = 4
_WORTH_REMEMBERING, _MOST_REMEMBERED = 64, 50_000
_FORM_VALUE = re.compile(r"=[^\s&\"]+")
_NEEDED_HEADERS = frozenset({"accept", "accept-encoding", "anthropic-beta", "content-type", "date"})


class Redactor:
    """What it gives back holds no credential and no match of `redact`, and may be written."""

    def __init__(self, settings: Settings) -> None:
        self.patterns = [TimedPattern(each, "all of it is masked") for each in settings.redact]
        self.kinds = [personal.KINDS[kind] for kind in settings.redact_kinds]
        self.has_patterns = bool(self.patterns or self.kinds)
        self.requests = shapes.RequestScanner()
        self.secrets: set[str] = set()
        """Those that a tool gave or was given, which may turn up in any later exchange."""
        self.clean: set[int] = set()
        """Hashes of texts with nothing to mask. An agent sends them again at each step."""
        self.harmless = harmless_headers(*settings.keep_headers)

    @cached_property
    def _key(self) -> bytes:
        """A per-user key, without which a short masked value could be guessed from its mask."""
        path = private_folder() / "masking.key"
        if not path.exists():
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as fresh:
                fresh.write(os.urandom(32))
                with suppress(FileExistsError):
                    os.link(fresh.name, path)
        return path.read_bytes()

    def placeholder(self, value: str) -> str:
        """Equal values get equal placeholders, and different values different ones."""
        return f"[REDACTED:{hmac.digest(self._key, jsonio.to_bytes(value), 'sha256')[:6].hex()}]"

    def redact(self, step: Step) -> Step:
        mask = Redaction(self)
        return mask.response(mask.request(step))

    def text(self, text: str) -> str:
        return Redaction(self).text(text)

    def note_secrets(
        self,
        command: list[str],
        url: str = "",
        headers: Headers | None = None,
        in_path: bool = False,
    ) -> None:
        """Remember what a server is started or called with, so that an echo of it is masked.

        With `in_path`, a long random part of the URL's path is a key, as hosted servers have it.
        """
        found = Credentials(self.harmless, wary=False)
        found.headers(headers or [])
        for before, word in pairwise(["", *command, url]):
            name, _, value = word.partition("=")
            found.note_fields({before.lstrip("-"): word, name.lstrip("-"): value}, model_call=False)
            found.headers(
                [(name, rest.strip()) for name, _, rest in [word.partition(": ")] if rest]
            )
            found.url(word)
        parts = urlsplit(url).path.split("/") if in_path else ()
        self.secrets |= found.values | {
            part
            for part in parts
            if _KEY_IN_PATH.fullmatch(part) and not shapes.reads_as_words(part, 1)
        }


class Redaction:
    """The redaction of one exchange: first its request, then its response, as often as it grows.

    Words that only look like a secret stay, unless it is `wary`.
    """

    def __init__(self, redactor: Redactor, wary: bool = False) -> None:
        self._redactor = redactor
        self._credentials = Credentials(redactor.harmless, wary)
        self._echoes: list[str] = []
        self._key_lines = private_keys.Lines()
        self.originals: dict[str, str] = {}
        """What each placeholder stands for. This is never written anywhere."""

    @property
    def spared(self) -> bool:
        return self._credentials.spared

    def request(self, step: Step) -> Step:
        exchange, credentials = step.exchange, self._credentials
        provider = provider_at(urlsplit(exchange.url).hostname)
        credentials.for_a_provider = bool(step.codec or provider or is_api_path(step.call.path))
        url, headers = credentials.url(exchange.url), credentials.headers(exchange.request_headers)
        body = exchange.request_body
        if step.codec:
            credentials.note_fields(step.call.body, model_call=True)
        else:
            body = credentials.unknown_body(body, header(headers, "content-type") or "")
        self._expect_echoes(in_error=False)
        if self._suspects(body, self._redactor.requests.may_hold_key):
            [body] = rewrite.rewrite_payloads([body], self._find)
        return step.replace(
            url=self._url(url), request_headers=self._headers(headers), request_body=body
        )

    def response(self, step: Step) -> Step:
        exchange, credentials = step.exchange, self._credentials
        headers = credentials.headers(exchange.response_headers)
        if step.is_socket:
            for frame in step.frames:
                credentials.note_fields(jsonio.loads_or_none(frame.data), model_call=True)
        elif step.tool:
            # The model is told the result too, so it must be masked alike in both: as an echo.
            given = Credentials(self._redactor.harmless, wary=False)
            given.note_fields([step.tool.outcome, *_json_in(step.tool.text)], model_call=True)
            self._redactor.secrets |= given.values
        elif step.codec is None:
            body = credentials.unknown_body(exchange.response_body, exchange.content_type)
            step = step.replace(response_body=body)
        note = exchange.note and self.text(exchange.note)
        self._expect_echoes(in_error=False)
        step = step.replace(response_headers=self._headers(headers), note=note)
        if exchange.ending == "open":
            step = _whole_frames(step)
        if credentials.values or credentials.doubtful:  # Otherwise it need not be decoded yet.
            self._expect_echoes(in_error=step.status == "failed")
        if exchange.ending == "open" and not step.is_socket:
            if step.response is None or self.may_hide_a_start(
                step.exchange.response_body, _texts(step)
            ):
                return rewrite.rewrite_response(step, self._find_in_unfinished)
            return step
        if self._suspects(exchange.response_body) or (step.streamed and self._suspects_split(step)):
            return rewrite.rewrite_response(step, self._find)
        return step

    def text(self, text: str) -> str:
        return rewrite.apply(text, self._find("", text))

    def message(self, data: bytes) -> bytes:
        """One message that a client sends over a socket."""
        self._credentials.note_fields(jsonio.loads_or_none(data), model_call=True)
        self._expect_echoes(in_error=False)
        return rewrite.rewrite_payloads([data], self._find)[0] if self._suspects(data) else data

    def _url(self, url: str) -> str:
        origin, slash, rest = url.replace("://", "\0", 1).partition("/")
        return origin.replace("\0", "://") + slash + self.text(rest)

    def _headers(self, headers: Headers) -> Headers:
        return [
            (name, self.text(value) if self._suspects_header(name, value) else value)
            for name, value in headers
        ]

    def _suspects_header(self, name: str, value: str) -> bool:
        # A user's pattern must not spoil a header that a replay depends on.
        return len(value) >= _SHORTEST_ECHO and name.lower() not in _NEEDED_HEADERS

    def _expect_echoes(self, in_error: bool) -> None:
        known = self._credentials
        values = known.values | self._redactor.secrets | (known.doubtful if in_error else set())
        shortest = _SHORTEST_ECHO_IN_ERROR if in_error else _SHORTEST_ECHO
        self._echoes = [value for value in values if len(value) >= shortest and value != REDACTED]

    def _suspects(
        self, data: bytes, scan: Callable[[bytes, list[bytes]], bool] = shapes.may_hold_key
    ) -> bool:
        if self._redactor.has_patterns or self._credentials.fields:
            return True
        # Punctuation may be escaped in JSON, so look for the longest stretch without any.
        stretches = [
            max(re.split(r"[^\w-]", value, flags=re.ASCII), key=len).encode()
            for value in self._echoes
        ]
        return any(stretch in data for stretch in stretches) or scan(data, stretches)

    def _suspects_split(self, step: Step) -> bool:
        return step.response is None or self._suspects(jsonio.to_bytes(" ".join(_texts(step))))

    def may_hide_a_start(self, frames: bytes, texts: list[str]) -> bool:
        """Whether an open stream holds a secret, or its texts may be about to."""
        if self._suspects(frames + b" " + jsonio.to_bytes(" ".join(texts))):
            return True
        return any(self._unfinished_from(text) < len(text) for text in texts)

    def _unfinished_from(self, text: str) -> int:
        """Where the text's end may be the start of a secret whose rest has not come yet."""
        held = _HELD_FOR_PATTERNS if self._redactor.has_patterns else 0
        starts = [max(0, len(text) - held), private_keys.unfinished_from(text)]
        if key := shapes.UNFINISHED_KEY.search(text, max(0, len(text) - 8200)):
            starts.append(key.start())
        for value in self._echoes:
            at = text.rfind(value[:4], max(0, len(text) - len(value)))
            if at >= 0 and value.startswith(text[at:]):
                starts.append(at)
        return min(starts)

    def _find_in_unfinished(self, key: str, text: str) -> Iterator[Edit]:
        held = self._unfinished_from(text) if key in rewrite.STREAMED_KEYS else len(text)
        for edit in self._find(key, text):
            if edit[1] <= held:
                yield edit
            else:
                held = min(held, edit[0])
        if held < len(text):
            yield held, len(text), "…"

    def _find(self, key: str, text: str) -> Iterator[Edit]:
        if (key, text) in self._credentials.fields:
            yield 0, len(text), self._credentials.url(text) if key.endswith("url") else REDACTED
            return
        if self._key_lines.is_inside(key, text) and not PLACEHOLDER.fullmatch(text):
            spans = [(0, len(text))]
        elif shapes.is_opaque(key, text):
            return
        else:
            spans = self._settled(text)
        edits = [(*span, self._mask(text[slice(*span)])) for span in spans]
        # A replay swaps a URL's signing as one value, so it must be able to unmask it as one.
        for start, end in signed_urls.signings(text) if edits else ():
            inside = edits[bisect_left(edits, (start,)) : bisect_left(edits, (end,))]
            moved = [(first - start, last - start, mask) for first, last, mask in inside]
            self.originals[rewrite.apply(text[start:end], moved)] = text[start:end]
        yield from edits

    def _mask(self, value: str) -> str:
        placeholder = self._redactor.placeholder(value)
        self.originals[placeholder] = value
        return placeholder

    def _settled(self, text: str) -> list[Span]:
        """A mask makes new word boundaries. What matches then is masked now, and not next time."""
        seen, clean = hash((text, *self._echoes)), self._redactor.clean
        if seen in clean:
            return []
        spans = escapes.merged(self._through_escapes(text))
        if not (spans or self.spared) and len(text) >= _WORTH_REMEMBERING:
            if len(clean) >= _MOST_REMEMBERED:
                clean.clear()
            clean.add(seen)
        for _ in range(_MOST_ROUNDS if spans else 0):
            masked = escapes.Replaced(text, [(*span, _ANY_PLACEHOLDER) for span in spans])
            if not (more := self._through_escapes(masked.text)):
                break
            spans = escapes.merged(spans + [masked.back(*span) for span in more])
        return spans

    def _through_escapes(self, text: str) -> list[Span]:
        spans = escapes.find_through(text, self._spans, self._credentials.spare)
        spaces_count = self._redactor.has_patterns or any(" " in each for each in self._echoes)
        if spaces_count and "+" in text:
            as_form = _FORM_VALUE.sub(lambda value: value[0].replace("+", " "), text)
            if as_form != text:
                spans += escapes.find_through(as_form, self._spans, self._credentials.spare)
        return spans

    def _spans(self, text: str) -> list[Span]:
        spans = [
            match.span()
            for match in shapes.KEYS.finditer(text)
            if not (shapes.only_looks_like_a_key(match[0]) and self._credentials.spare())
        ]
        spans += private_keys.spans(text) + signed_urls.secrets(text)
        for value in self._echoes:
            if value in text:
                spans += [match.span() for match in re.finditer(re.escape(value), text)]
        for kind in self._redactor.kinds:
            spans += kind(text)
        for pattern in self._redactor.patterns:
            found = pattern.spans(text)
            spans += [(0, len(text))] if found is None else found
        masked = [match.span() for match in PLACEHOLDER.finditer(text)] if spans else []
        return [span for span in spans if not escapes.covers(masked, *span)]


def _json_in(text: str | None) -> list[Json]:
    return [jsonio.loads_or_none(text)] if text and text[0] in "{[" else []


def _whole_frames(step: Step) -> Step:
    """Half a frame, or half a body, could end in half a secret."""
    framer = step.framer()
    frames = framer.feed(step.exchange.response_body) if framer else []
    return step.replace(response_body=b"".join(frame.raw for frame in frames))


def _texts(step: Step) -> list[str]:
    choices = step.response.choices if step.response else ()
    parts = (part for choice in choices for part in choice.message.parts)
    return [
        getattr(part, STREAMED_FIELD[type(part)]) for part in parts if type(part) in STREAMED_FIELD
    ]
