"""The full-text index over messages.

It holds no copy of the text, so a message is removed by giving the same words again. A change to
`_words` therefore needs a migration that builds the index anew.
"""

import re

from tracer.model import jsonio
from tracer.store.database import Database, Row

# These scripts put no spaces between words, so each character is indexed as a word.
_UNSPACED = re.compile(
    "[\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)
_TERMS = re.compile(r'"([^"]*)"|“([^”]*)”|(\S+)')
_MOST_INDEXED = 1_000_000


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def _words(message: Row) -> str:
    texts = [message["text"], message["reasoning"]]
    if message["role"] == "assistant" and message["parts"]:
        for part in jsonio.loads(message["parts"], 2 * jsonio.MAX_DEPTH):
            texts += part.get("name"), part.get("arguments")
    joined = "\n".join(map(_unescaped, filter(None, texts)))
    return _spaced(joined[:_MOST_INDEXED]).replace("\0", " ")


def _unescaped(text: str) -> str:
    """JSON may spell any character as an escape."""
    value = jsonio.loads_or_none(text) if text[0] in "{[" and "\\" in text else None
    return text if value is None else jsonio.dumps(value).replace("\\n", " ")


def index(db: Database, message: Row) -> None:
    if message["status"] != "streaming":
        db.execute(
            "insert into search (rowid, words) values (?, ?)", message["id"], _words(message)
        )


def unindex(db: Database, message: Row) -> None:
    if message["status"] != "streaming":
        removal = "insert into search (search, rowid, words) values ('delete', ?, ?)"
        db.execute(removal, message["id"], _words(message))


def terms(text: str) -> list[str]:
    """Words, and phrases in quotes. Nothing else is syntax."""
    found = ("".join(groups) for groups in _TERMS.findall(text.replace("\0", " ")))
    return [term for term in found if any(character.isalnum() for character in term)]


def expression(text: str) -> str:
    return " ".join('"' + _spaced(term).replace('"', '""') + '"' for term in terms(text)) or '""'


def excerpt(message: Row, text: str, width: int = 160) -> str:
    """The words of a message around the first that was searched for."""
    sources = [
        source for source in (message["text"], message["reasoning"], message["parts"]) if source
    ]
    for source in sources:
        for term in terms(text):
            if (at := source.lower().find(term.lower())) >= 0:
                start = max(0, at - width // 3)
                return ("…" if start else "") + " ".join(source[start : start + width].split())
    return " ".join("".join(sources[:1])[:width].split())
