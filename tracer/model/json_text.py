"""This module treats JSON as text, since parsing and rewriting it would turn 19.90 into 19.9."""

import json
import re
from collections.abc import Callable, Iterator

from tracer.model import jsonio

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')
_FRACTION = re.compile(r"[:,\[]-?(?:\d+[.e]|Infinity)")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_FIRST_KEY = re.compile(r'\{("[\w-]+")')


def indented(text: str) -> str:
    """Return a long line of JSON with white space added, and anything else as it is."""
    one_line = len(text) > 100 and "\n" not in text.strip()
    return _laid_out(text, lambda token, margin: token) if one_line and _is_nested(text) else text


def unescaped(text: str) -> str:
    """Return JSON with its strings spelled out, for reading only, and anything else as it is."""
    if "\\" not in text:
        return text
    if _is_nested(text):
        return _laid_out(text, _spelled_out)
    if isinstance(jsonio.loads_or_none(text), str):
        return _spelled_out(text.strip(), "")
    # A result of several blocks may have an object on each line.
    lines = text.split("\n")
    return "\n".join(map(unescaped, lines)) if all(map(_is_nested, lines)) else text


def _is_nested(text: str) -> bool:
    return text.lstrip()[:1] in ("{", "[") and bool(jsonio.loads_or_none(text))


def _laid_out(text: str, spell: Callable[[str, str], str]) -> str:
    pieces, depth = [], 0
    for token in _TOKEN.findall(text):
        if token in ("}", "]"):
            depth -= 1
            pieces += ["\n", "  " * depth, token]
        elif token in ("{", "[", ","):
            depth += token != ","
            pieces += [token, "\n", "  " * depth]
        else:
            pieces.append(": " if token == ":" else spell(token, "  " * depth))
    return "".join(pieces)


def _spelled_out(token: str, margin: str) -> str:
    """Spell a string out. Its quotes stay, since JSON inside a string is often itself the bug."""
    if "\\" not in token:
        return token
    value = json.loads(token)
    if _is_nested(value):
        value = _laid_out(value, _spelled_out)
    value = _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], value)
    if "\n" not in value:
        return f'"{value}"'
    lines = "".join(f"{margin}  {line}\n" for line in value.removesuffix("\n").split("\n"))
    return f'"""\n{lines}{margin}"""'


def with_digits_of(body: Callable[[], bytes], text: str) -> str:
    """Return `text`, which a codec wrote from an object in `body`, with its numbers as sent."""
    if not (text[:1] in ("{", "[") and _FRACTION.search(text)):
        return text
    source, decoder = body().decode(errors="replace"), json.JSONDecoder()
    key = _FIRST_KEY.match(text)
    starts = re.finditer(re.escape(text[0]) + (rf"\s*{key[1]}" if key else ""), source)
    # A request ends with what is new in it.
    for start in reversed([found.start() for found in starts]):
        try:
            value, end = decoder.raw_decode(source, start)
        except (ValueError, RecursionError):
            continue
        if jsonio.dumps(value) == text:
            ours, sent = _TOKEN.findall(text), _TOKEN.findall(source, start, end)
            if len(ours) == len(sent):
                pairs = zip(ours, sent, strict=True)
                return "".join(true if true[0] in "-0123456789" else own for own, true in pairs)
    return text


def nodes(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the dotted path and the span of each value in JSON. A string's leaves out its quotes.

    A list or an object follows what it holds. A text that is no list or object has no nodes.
    """
    if text[:1] not in ("{", "[") or jsonio.loads_or_none(text) is None:
        return
    path: list[int | str | None] = []
    starts = []
    for found in _TOKEN.finditer(text):
        token, (start, end) = found[0], found.span()
        if token in ("{", "["):
            path.append(0 if token == "[" else None)
            starts.append(start)
        elif token == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif token in ("}", "]"):
            path.pop()
            yield ".".join(map(str, path)), starts.pop(), end
        elif path and path[-1] is None:
            path[-1] = token[1:-1]
        elif token != ":":
            quotes = token[0] == '"'
            yield ".".join(map(str, path)), start + quotes, end - quotes
