"""This module keeps the full-text index over messages.

It holds no copy of the text, so a message is removed by giving the same words again. A change to
`_words` therefore needs a migration that builds the index anew.
"""

import json
import re
import unicodedata
from collections.abc import Iterator

from tracer.model import jsonio
from tracer.store.sqlite.database import Database, Row

# These scripts put no spaces between words, so each character is indexed as a word.
_UNSPACED = re.compile(
    "[\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)
_TERMS = re.compile(r'"([^"]*)"|“([^”]*)”|(\S+)')
_ESCAPES = {'\\"': '"', "\\n": "\n", "\\t": "\t", "\\r": "\r", "\\b": " ", "\\f": " ", "\\/": "/"}
_CODE_POINTS = re.compile(r"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")
_ACCENTED = re.compile("[\u00c0-\u024f\u1e00-\u1eff]")
_DEEPEST_ESCAPE = 4
_MOST_INDEXED = 1_000_000
_MOST_COMPLETIONS = 24


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def _strings(value: object) -> Iterator[str]:
    """Yield the texts and numbers in a structured result, less what only its provider can read."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not key.startswith("encrypted")]
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif value is not None:
        yield str(value)


def _unescaped(text: str) -> str:
    """Undo one level of JSON's escapes, in a text that need not be JSON."""
    # A backslash that was itself escaped waits as a NUL, so that it starts no other escape.
    text = text.replace("\\\\", "\0")
    for escape, character in _ESCAPES.items():
        text = text.replace(escape, character)
    text = _CODE_POINTS.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return text.replace("\0", "\\")


def _readings(text: str) -> Iterator[str]:
    r"""Yield a text, and then its lines that have escapes, with one more level undone each time.

    Only valid JSON leaves no doubt. Elsewhere `\new` may be a folder, or a line break and "ew".
    """
    if "\\" in text and text[0] in '{["' and jsonio.loads_or_none(text) is not None:
        text = _unescaped(text)
    for _ in range(_DEEPEST_ESCAPE):
        yield (text := text[:_MOST_INDEXED])
        if "\\" not in text:
            return
        escaped = "\n".join(line for line in text.split("\n") if "\\" in line)
        if (text := _unescaped(escaped)) == escaped:
            return


def _texts(message: Row) -> Iterator[str]:
    texts = [message["text"], message["reasoning"]]
    if message["parts"] and (message["role"] == "assistant" or message.get("is_change")):
        for part in jsonio.loads(message["parts"], 2 * jsonio.MAX_DEPTH):
            texts += part.get("name"), part.get("arguments")
            if message.get("is_change"):
                texts.append(part["text"])
            for child in part.get("parts", ()):
                texts += child.get("text"), " ".join(_strings(child.get("value")))
    return (reading for text in texts if text for reading in _readings(text))


def _words(message: Row) -> str:
    return _spaced("\n".join(_texts(message))).replace("\0", " ")


def index(db: Database, message: Row) -> None:
    if message["status"] != "streaming":
        db.insert("search", rowid=message["id"], words=_words(message))


def unindex(db: Database, message: Row) -> None:
    if message["status"] != "streaming":
        removal = "insert into search (search, rowid, words) values ('delete', ?, ?)"
        db.execute(removal, message["id"], _words(message))


def rebuild(db: Database) -> None:
    db.execute("insert into search (search) values ('delete-all')")
    for number in db.column("select id from messages order by id"):
        index(db, db.rows("select * from messages where id = ?", number)[0])


add_provider_results = rebuild
"""Migration 005 calls it by this name."""


def terms(text: str) -> dict[str, bool]:
    """Map each word or quoted phrase of a search to whether it may be only the start of a word."""
    found = _TERMS.findall(text.replace("\0", " "))
    said = {straight + curly + bare: len(bare) > 1 for straight, curly, bare in found}
    return {term: is_start for term, is_start in said.items() if any(map(str.isalnum, term))}


def _completions(db: Database, start: str) -> list[str]:
    """Return the indexed words that begin with `start`, or none if there are many."""
    query = "select term from search_words where term >= ? limit 1"
    words: list[str] = []
    while len(words) <= _MOST_COMPLETIONS:
        word = db.value(query, words[-1] + "\x01" if words else start)
        if not (word and word.startswith(start)):
            return words
        words.append(word)
    return []


def expression(db: Database, text: str) -> str:
    def quoted(term: str) -> str:
        return '"' + _spaced(term).replace('"', '""') + '"'

    def matching(term: str, is_start: bool) -> str:
        # For a star, SQLite first reads every match. For whole words it stops at the newest.
        plain = is_start and term.isascii() and term.isalnum()
        if plain and (words := _completions(db, term.lower())):
            return f"({' OR '.join(map(quoted, words))})"
        return quoted(term) + "*" * (is_start and not _UNSPACED.match(term[-1]))

    return " AND ".join(matching(*term) for term in terms(text).items()) or '""'


def _unaccented(text: str) -> str:
    """Drop accents, as the index does, and leave each letter in its place."""
    return _ACCENTED.sub(lambda found: unicodedata.normalize("NFD", found[0])[0], text)


def _pattern(term: str) -> str:
    """Match a term where the index does: from the start of a word, and across any punctuation."""
    words = re.findall(r"[^\W_]+", _spaced(_unaccented(term)))
    start = r"(?<![a-z0-9])" if term.isascii() else ""
    return start + r"[\W_]*".join(words)


def excerpt(message: Row, text: str, width: int = 120) -> str:
    """Return the words of a message around the first term that was searched for."""
    sources = list(_texts(message))
    places = (
        (source, max(0, found.start() - width // 3))
        for term in terms(text)
        for source in sources
        if (found := re.search(_pattern(term), _unaccented(source), re.IGNORECASE))
    )
    source, start = next(places, ("".join(sources[:1]), 0))
    words = " ".join(source[start : start + width].split())
    # An escape may stand for half a character, which could not be printed.
    words = words.encode("utf-8", "replace").decode()
    return ("…" if start else "") + words + ("…" if start + width < len(source) else "")
