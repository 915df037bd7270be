"""This module keeps the full-text index over messages.

It holds no copy of the text, so a message is removed by giving the same words again. A change to
`_words` therefore needs a migration that builds the index anew.
"""

import re
from collections.abc import Iterator

from tracer.model import jsonio
from tracer.store.sqlite.database import Database, Row

# These scripts put no spaces between words, so each character is indexed as a word.
_UNSPACED = re.compile(
    "[\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)
_TERMS = re.compile(r'"([^"]*)"|“([^”]*)”|(\S+)')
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


def _texts(message: Row, results: bool = True) -> Iterator[str]:
    texts = [message["text"], message["reasoning"]]
    if message["role"] == "assistant" and message["parts"]:
        for part in jsonio.loads(message["parts"], 2 * jsonio.MAX_DEPTH):
            texts += part.get("name"), part.get("arguments")
            if results:
                for child in part.get("parts", ()):
                    texts += child.get("text"), " ".join(_strings(child.get("value")))
    return map(_unescaped, filter(None, texts))


def _words(message: Row, results: bool = True) -> str:
    return _spaced("\n".join(_texts(message, results))[:_MOST_INDEXED]).replace("\0", " ")


def _unescaped(text: str) -> str:
    """Return the text with its escapes undone if it is JSON, which may escape any character."""
    value = jsonio.loads_or_none(text) if text[0] in "{[" and "\\" in text else None
    return text if value is None else jsonio.dumps(value).replace("\\n", " ")


def index(db: Database, message: Row) -> None:
    if message["status"] != "streaming":
        db.insert("search", rowid=message["id"], words=_words(message))


def unindex(db: Database, message: Row, results: bool = True) -> None:
    if message["status"] != "streaming":
        removal = "insert into search (search, rowid, words) values ('delete', ?, ?)"
        db.execute(removal, message["id"], _words(message, results))


def add_provider_results(db: Database) -> None:
    """Update an index that was made without the results of the tools that providers run."""
    query = """select id from messages where role = 'assistant' and instr(parts, '"parts":')"""
    for number in db.column(query):
        [message] = db.rows("select * from messages where id = ?", number)
        unindex(db, message, results=False)
        index(db, message)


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


def excerpt(message: Row, text: str, width: int = 160) -> str:
    """Return the words of a message around the first term that was searched for."""
    sources = list(_texts(message))
    for source in sources:
        for term in terms(text):
            if (at := source.lower().find(term.lower())) >= 0:
                start = max(0, at - width // 3)
                return ("…" if start else "") + " ".join(source[start : start + width].split())
    return " ".join("".join(sources[:1])[:width].split())
