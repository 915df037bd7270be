"""This module redacts whole exchanges."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from urllib.parse import urlsplit

from tracer.model import jsonio
from tracer.model.body import Body
from tracer.model.exchange import Headers, header
from tracer.model.fold import STREAMED_FIELD
from tracer.model.secret_names import secrecy
from tracer.protocols.edits import rewrite
from tracer.protocols.edits.rewrite import Edit
from tracer.protocols.providers import is_api_path, provider_at
from tracer.protocols.steps.step import Step
from tracer.redaction import (
    escapes,
    logins,
    named,
    personal,
    private_keys,
    shapes,
    signed_urls,
    values,
)
from tracer.redaction.credentials import Credentials, harmless_headers
from tracer.redaction.escapes import Span
from tracer.redaction.masks import PLACEHOLDER, Masks, is_mask
from tracer.redaction.patterns import TimedPattern
from tracer.settings import Settings, dotenv

# A dummy key such as "test" is also an ordinary word. An error has no prompt in it to spoil.
_SHORTEST_ECHO = 16
_SHORTEST_ECHO_IN_ERROR = 8
_HELD_FOR_PATTERNS = 64
_KEY_IN_PATH = re.compile(r"(?![0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$)(?=.*\d)[\w=%+-]{24,}")
_ANY_PLACEHOLDER = "[REDACTED:000000000000]"
_MOST_ROUNDS = 4
_MOST_REMEMBERED = 50_000
_SEPARATOR = re.compile(r"([,;:| ]+)")
_FORM_VALUE = re.compile(r"=[^\s&\"]+")
_NEEDED_HEADERS = frozenset({"accept", "accept-encoding", "anthropic-beta", "content-type", "date"})


class Redactor:
    """A redactor's output holds no secret and no match of `redact`, and may be written.

    It knows the secrets of this process's environment and of the nearest .env from the start, and
    learns others from what it is given. Those are masked in all that comes later.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.patterns = [TimedPattern(each, "all of it is masked") for each in settings.redact]
        self.kinds = [personal.KINDS[kind] for kind in settings.redact_kinds]
        self.has_patterns = bool(self.patterns or self.kinds)
        self.masks = Masks()
        self.clean: set[int] = set()
        """These are hashes of texts and body parts with nothing to mask. Agents resend them."""
        self.harmless = harmless_headers(*settings.keep_headers)
        self.note_variables(dotenv(os.getcwd()))
        self.note_variables(os.environ)

    def redact(self, step: Step) -> Step:
        mask = Redaction(self)
        return mask.response(mask.request(step))

    def redact_source(self, step: Step) -> Step:
        """Redact a source's step, but keep a response that held a secret, to serve it exactly."""
        masked = self.redact(step)
        if masked.exchange.response_body != step.exchange.response_body:
            masked.as_read = step.exchange
        return masked

    def text(self, text: str) -> str:
        return Redaction(self).text(text)

    def note_clean(self, digest: int) -> None:
        if len(self.clean) >= _MOST_REMEMBERED:
            self.clean.clear()
        self.clean.add(digest)

    def learn(self, name: str, value: str) -> None:
        """Remember a secret that stood under this name."""
        is_password = secrecy(name) == "password"
        echo = values.is_distinct(value) or (is_password and values.is_rare(value))
        self.masks.remember(value, is_password, echo)

    def note_issued(self, secret: str) -> None:
        self.masks.ambient.add(secret)
        self.masks.remember(secret, echo=True)

    def note_variables(self, variables: Mapping[str, str]) -> None:
        for variable, text in variables.items():
            for name, value in _secrets_of_variable(variable, text):
                self.masks.ambient.add(value)
                self.learn(name, value)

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
        found = Credentials(self.harmless, self.masks)
        found.headers(headers or [])
        for before, word in pairwise(["", *command, url]):
            name, _, value = word.partition("=")
            self.note_variables({before: word, name: value})
            label, _, rest = word.partition(": ")
            if rest:
                found.headers([(label, rest.strip())])
            found.url(word)
        for part in urlsplit(url).path.split("/") if in_path else ():
            if _KEY_IN_PATH.fullmatch(part) and not shapes.reads_as_words(part, 1):
                found.values.add(part)
        for value in found.values:
            self.masks.ambient.add(value)
            self.masks.remember(value, echo=values.is_distinct(value) and not is_mask(value))


@lru_cache(maxsize=1024)
def _secrets_of_variable(name: str, text: str) -> list[tuple[str, str]]:
    whole = named.in_field(name, text)
    found = [whole] if whole else named.find(text) if "://" in text else ()
    return [(each.name, text[each.start : each.end]) for each in found]


class Redaction:
    """A redaction masks one exchange: its request, then its response, as often as that grows."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._masks = redactor, redactor.masks
        self._credentials = Credentials(redactor.harmless, redactor.masks)
        self._in_error = self._is_open = self._has_logprobs = False
        self._shown = Body()
        """While a response is masked, this holds its request as that is stored."""
        self._echoes_in_request = self._masks.echoes
        self._echoes: list[str] = []
        self._entry = ""
        self._key_lines = private_keys.Lines()
        self.originals: dict[str, str] = {}
        """This maps each placeholder to what it stands for, and is never written anywhere."""
        self.issued: set[str] = set()
        """A login's answer gave these secrets."""

    def request(self, step: Step) -> Step:
        exchange, credentials = step.exchange, self._credentials
        provider = provider_at(urlsplit(exchange.url).hostname)
        credentials.for_a_provider = bool(step.codec or provider or is_api_path(step.call.path))
        url, headers = credentials.url(exchange.url), credentials.headers(exchange.request_headers)
        url = url if credentials.for_a_provider else credentials.hook(url)
        body = exchange.request
        if not body.pieces:
            plain = self._without_form_secrets(body.head, header(headers, "content-type"))
            body = Body.of(self._of_a_login(step, plain))
        self._note_fields(body.rest if body.pieces else step.call.body, step.is_tool)
        body = self._until_settled(self._body, body)
        self._echoes_in_request = self._masks.echoes
        return step.replace(
            url=self._url(url),
            request_headers=self._headers(headers),
            request=body,
            code=tuple(map(self.text, exchange.code)),
            test=exchange.test and self.text(exchange.test),
        )

    def _body(self, body: Body) -> Body:
        # The lines of a private key are known by the strings before them.
        parts = [bytes(body)] if body.pieces and b"-BEGIN " in body else body.parts
        known, clean = hash((*self._echoes, *self._credentials.fields)), self._redactor.clean
        changed = False
        for at in [at for at, part in enumerate(parts) if hash(part) ^ known not in clean]:
            # A bracket makes a later part look like JSON, which is all that masking needs.
            part, opening = parts[at], b"[" if at else b""
            if self._suspects(part):
                masked = rewrite.rewrite_payloads([opening + part], self._find)[0]
                parts[at] = masked.removeprefix(opening)
            if parts[at] == part:
                self._redactor.note_clean(hash(part) ^ known)
            changed = changed or parts[at] != part
        return Body.of(b"".join(parts)) if changed else body

    def response(self, step: Step) -> Step:
        """Mask the response of `step`, whose request must be the one that `request` gave."""
        self._shown, self._is_open = step.exchange.request, step.exchange.ending == "open"
        self._has_logprobs = b'"logprob"' in step.exchange.response_body
        step = self._until_settled(self._response, step)
        self._shown, self._is_open, self._in_error = Body(), False, False
        if self._masks.echoes is self._echoes_in_request:
            return step
        # Only the answer may have shown that a word of the prompt is a password.
        self._expect_echoes()
        body = step.exchange.request_body
        for placeholder, value in [*self.originals.items()]:
            if PLACEHOLDER.fullmatch(placeholder) and (parts := self._mask_parts(value)):
                body = body.replace(placeholder.encode(), parts.encode())
        return step.replace(request_body=self._masked(body) if self._holds_an_echo(body) else body)

    def _response(self, step: Step) -> Step:
        exchange, credentials = step.exchange, self._credentials
        headers = credentials.answers_headers(exchange.response_headers)
        if step.is_socket:
            for frame in step.frames:
                self._note_fields(jsonio.loads_or_none(frame.data))
        elif step.codec is None and not step.is_tool:
            body = self._of_a_login(step, exchange.response_body, are_issued=True)
            self._note_fields(jsonio.loads_or_none(body))
            body = self._without_form_secrets(body, exchange.content_type)
            step = step.replace(response_body=body)
        self._in_error = False
        self._expect_echoes()
        note = exchange.note and self.text(exchange.note)
        step = step.replace(response_headers=self._headers(headers), note=note)
        if exchange.ending == "open":
            step = _whole_frames(step)
        if credentials.values or credentials.doubtful:  # Otherwise it need not be decoded yet.
            self._in_error = step.status == "failed"
            self._expect_echoes()
        if exchange.ending == "open" and not step.is_socket:
            is_risky = not step.response or self._may_hide_a_start(step)
            return rewrite.rewrite_response(step, self._find_in_unfinished) if is_risky else step
        if self._suspects(exchange.response_body) or (step.streamed and self._suspects_split(step)):
            return rewrite.rewrite_response(step, self._find)
        return step

    def text(self, text: str) -> str:
        return self._until_settled(lambda text: rewrite.apply(text, self._find("", text)), text)

    def message(self, data: bytes) -> bytes:
        """Mask one message that a client sends over a socket."""
        self._note_fields(jsonio.loads_or_none(data))
        self._expect_echoes()
        return self._masked(data) if self._suspects(data) else data

    def _masked(self, data: bytes) -> bytes:
        return self._until_settled(lambda it: rewrite.rewrite_payloads([it], self._find)[0], data)

    def _until_settled[T](self, mask: Callable[[T], T], given: T) -> T:
        """Mask again if a secret was learnt: one named late may also stand earlier, unnamed."""
        known = self._masks.echoes
        self._expect_echoes()
        masked = mask(given)
        if self._masks.echoes is known:
            return masked
        self._expect_echoes()
        return mask(given)

    def _of_a_login(self, step: Step, body: bytes, are_issued: bool = False) -> bytes:
        def mask(secret: str) -> str:
            is_telling = values.is_distinct(secret) or values.is_rare(secret)
            if are_issued and is_telling:
                self.issued.add(secret)
                self._redactor.note_issued(secret)
            return self._mask(secret)

        if not (step.service and step.is_login):
            return body
        if are_issued and step.exchange.ending != "closed":
            return b""  # Half an answer cannot be read, and may hold a secret.
        return logins.masked(step.service, body, mask)

    def _without_form_secrets(self, body: bytes, content_type: str | None) -> bytes:
        if "x-www-form-urlencoded" not in (content_type or "") or body.lstrip()[:1] in (b"{", b"["):
            return body
        return self._credentials.query(body.decode("latin-1")).encode("latin-1")

    def _note_fields(self, body: jsonio.Json, of_a_tool: bool = False) -> None:
        self._credentials.note_fields(body, of_a_tool)
        for _, text in self._credentials.fields:
            if of_a_tool:
                self._masks.remember(text, echo=True)
            else:
                self._masks.ambient.add(text)

    def _url(self, url: str) -> str:
        origin, slash, rest = url.replace("://", "\0", 1).partition("/")
        return origin.replace("\0", "://") + slash + self.text(rest)

    def _headers(self, headers: Headers) -> Headers:
        return [(name, self._header(name, value)) for name, value in headers]

    def _header(self, name: str, value: str) -> str:
        # A user's pattern must not spoil a header that a replay depends on.
        is_kept = len(value) < _SHORTEST_ECHO or name.lower() in _NEEDED_HEADERS
        return value if is_kept else self.text(value)

    def _expect_echoes(self) -> None:
        known = self._credentials
        own = known.values | known.doubtful if self._in_error else known.values
        shortest = _SHORTEST_ECHO_IN_ERROR if self._in_error else _SHORTEST_ECHO
        own = {value for value in own if len(value) >= shortest and not is_mask(value)}
        self._echoes = [*sorted(own), *self._masks.echoes]

    def _stretches(self) -> list[bytes]:
        return [*map(_longest_stretch, self._echoes)]

    def _holds_an_echo(self, data: bytes) -> bool:
        return any(stretch in data for stretch in self._stretches())

    def _suspects(self, data: bytes) -> bool:
        """Say whether raw bytes may need masking. This quick look spares most a real redaction."""
        if self._redactor.has_patterns or self._credentials.fields or self._holds_an_echo(data):
            return True
        return shapes.may_hold_key(data, self._stretches()) or named.may_be_in(data)

    def _suspects_split(self, step: Step) -> bool:
        return step.response is None or self._suspects(jsonio.to_bytes(" ".join(_texts(step))))

    def _may_hide_a_start(self, step: Step) -> bool:
        """Say whether an open stream holds a secret, or its texts may be about to."""
        frames, texts = step.exchange.response_body, _texts(step)
        if self._suspects(frames + b" " + jsonio.to_bytes(" ".join(texts))):
            return True
        return any(self._unfinished_from(text) < len(text) for text in texts)

    def _unfinished_from(self, text: str) -> int:
        """Return where the text's end may be the start of a secret whose rest has not come yet."""
        held = _HELD_FOR_PATTERNS if self._redactor.has_patterns else 0
        starts = [max(0, len(text) - held), private_keys.unfinished_from(text)]
        starts.append(named.unfinished_from(text))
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
        if key:  # In a map of protobuf's, field 1 names the text that follows it.
            name, self._entry = self._entry, text if key == "1" and " " not in text else ""
            key = name[:100] if name and key in ("2", "3") else key
        is_a_credential = (key, text) in self._credentials.fields
        if is_a_credential and key.endswith("url"):
            yield 0, len(text), self._credentials.url(text)
            return
        is_a_key_line = self._key_lines.is_inside(key, text) and not PLACEHOLDER.fullmatch(text)
        # Among probabilities, a `token` is a piece of a word.
        if not (key == "token" and self._has_logprobs) and (field := named.in_field(key, text)):
            spans = [self._learnt(field, text)]
        elif is_a_credential or is_a_key_line:
            spans = [(0, len(text))]
        elif shapes.is_opaque(key, text):
            return
        else:
            spans = self._settled(text)
        spans = [span for span in spans if not self._is_shown(text[slice(*span)])]
        edits = [(*span, self._mask(text[slice(*span)])) for span in spans]
        # A replay swaps a URL's signing as one value, so it must be able to unmask it as one.
        for start, end in signed_urls.signings(text) if edits else ():
            inside = edits[bisect_left(edits, (start,)) : bisect_left(edits, (end,))]
            moved = [(first - start, last - start, mask) for first, last, mask in inside]
            self.originals[rewrite.apply(text[start:end], moved)] = text[start:end]
        yield from edits

    def _is_shown(self, value: str) -> bool:
        """Say whether a weak password, like `admin`, stays in the prompt, and so in the answer."""
        if not (self._shown and value.isalnum() and value.isascii()) or value in self._echoes:
            return False
        word = rb"\b%b\b" % value.encode()
        return not values.is_distinct(value) and bool(re.search(word, bytes(self._shown)))

    def _learnt(self, found: named.Named, text: str) -> Span:
        value = text[found.start : found.end]
        if not (self._is_open and found.end == len(text)):  # That one may yet grow.
            is_quoted = text[found.start - 1 : found.start] == '"'
            self._redactor.learn(found.name, escapes.unescaped(value) if is_quoted else value)
        return found.start, found.end

    def _mask_parts(self, value: str) -> str | None:
        """Mask each part where one is a secret, since a replay restores it only by its own mask."""
        parts = _SEPARATOR.split(value)
        if len(parts) == 1 or set(self._masks.echoes).isdisjoint(parts):
            return None
        parts[::2] = [part and self._mask(part) for part in parts[::2]]
        return "".join(parts)

    def _mask(self, value: str) -> str:
        if parts := self._mask_parts(value):
            return parts
        # A secret has one placeholder, in however many layers of JSON it stands.
        plain = value
        while not self._masks.knows(plain) and (deeper := escapes.unescaped(plain)) != plain:
            plain = deeper
        value = plain if self._masks.knows(plain) else value
        placeholder = self._masks.mask(value)
        self.originals[placeholder] = value
        return placeholder

    def _settled(self, text: str) -> list[Span]:
        """Return the spans to mask, with those that match only once masks make new word edges."""
        if (seen := hash((text, *self._echoes))) in self._redactor.clean:
            return []
        if not (spans := escapes.merged(self._through_escapes(text))):
            self._redactor.note_clean(seen)
        for _ in range(_MOST_ROUNDS if spans else 0):
            masked = escapes.Replaced(text, [(*span, _ANY_PLACEHOLDER) for span in spans])
            if not (more := self._through_escapes(masked.text)):
                break
            spans = escapes.merged(spans + [masked.back(*span) for span in more])
        return spans

    def _through_escapes(self, text: str) -> list[Span]:
        spans = escapes.find_through(text, self._spans)
        spaces_count = self._redactor.has_patterns or any(" " in each for each in self._echoes)
        if spaces_count and "+" in text:
            as_form = _FORM_VALUE.sub(lambda value: value[0].replace("+", " "), text)
            if as_form != text:
                spans += escapes.find_through(as_form, self._spans)
        return spans

    def _spans(self, text: str) -> list[Span]:
        keys = shapes.KEYS.finditer(text)
        spans = [key.span() for key in keys if not shapes.only_looks_like_a_key(key[0])]
        spans += private_keys.spans(text) + signed_urls.secrets(text)
        spans += [self._learnt(found, text) for found in named.find(text)]
        for value in self._echoes:
            if value in text:
                spans += [match.span() for match in re.finditer(_echo_of(value), text)]
        for kind in self._redactor.kinds:
            spans += kind(text)
        for pattern in self._redactor.patterns:
            found = pattern.spans(text)
            spans += [(0, len(text))] if found is None else found
        masked = [match.span() for match in PLACEHOLDER.finditer(text)] if spans else []
        return [span for span in spans if not escapes.covers(masked, *span)]


@lru_cache(maxsize=1024)
def _longest_stretch(value: str) -> bytes:
    """Return the longest part with no punctuation, which JSON may escape, for a quick look."""
    return max(re.split(r"[^\w-]", value, flags=re.ASCII), key=len).encode()


def _echo_of(value: str) -> str:
    """Return a pattern for a secret. A short one must stand alone, or a longer word may hold it."""
    exact = re.escape(value)
    return exact if len(value) >= _SHORTEST_ECHO else rf"(?<![A-Za-z\d]){exact}(?![A-Za-z\d])"


def _whole_frames(step: Step) -> Step:
    """Keep only whole frames, since half a frame or half a body could end in half a secret."""
    framer = step.framer()
    frames = framer.feed(step.exchange.response_body) if framer else []
    return step.replace(response_body=b"".join(frame.raw for frame in frames))


def _texts(step: Step) -> list[str]:
    choices = step.response.choices if step.response else ()
    parts = (part for choice in choices for part in choice.message.parts)
    return [getattr(part, name) for part in parts if (name := STREAMED_FIELD.get(type(part)))]
