"""This module finds secrets named in settings, a command, a URL, JSON, XML or a sentence."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from tracer.model.secret_names import STEMS, secrecy
from tracer.redaction import assignments, values
from tracer.redaction.escapes import Span


class Named(NamedTuple):
    start: int
    end: int
    name: str


_IN_A_NAME = string.ascii_letters + string.digits + "_.-"
_STEM = rf"(?:{'|'.join(STEMS)})[\w.-]{{0,40}}+"
_NAME = re.compile(_STEM, re.IGNORECASE | re.ASCII)
_WORD_BEFORE = re.compile(r"[A-Za-z]+ \Z")
_ELEMENT = re.compile(r"(?: [^<>]{0,100})?>\s*+([^<>]{0,8192}[^<>\s])\s*</")
_PART_OF_A_FORM = re.compile(r'"\r\n\r\n([^\r]{1,8192})\r\n--')
_AFTER_A_FLAG = re.compile(r"[ \t]+(?!-)|[\"'],\s*(?=[\"'](?!-))")
_IN_HELP = re.compile(r"[A-Z_]+")
_IN_A_SENTENCE = re.compile(r"(?: (?:is|was|to):?)? +")
_ARGUMENT = r"[\"']?([^\s\"'\\]+)"
# These forms hold a secret with no name. Each has a text that it cannot be without.
_FORMS = [
    ("://", "password", r"://(?!user(?:name)?:pass(?:word)?@)[^\s/:@\"'\\]{0,200}:([^\s/\"'\\]{1,400})@(?=[\w\[$%{])"),
    ("://", "token", r"://([\w.~%-]{20,400})@"),
    ("earer ", "token", r"\b[Bb]earer +([\w+/=.~-]{11,8192}[\w=])"),
    ("curl ", "password", rf"curl (?:[^\n]|(?<=\\)\n){{0,400}}?(?<= )(?:-u ?|--user[ =])"
                          rf"[\"']?[^\s:\"']*:{_ARGUMENT}"),
    ("mysql", "password", rf"\bmysql\w* [^\n|;&]{{0,200}}?(?<= )-p{_ARGUMENT}"),
    ("sshpass ", "password", rf"sshpass -p ?{_ARGUMENT}"),
    ("IDENTIFIED ", "password", r"IDENTIFIED (?:WITH \w+ )?BY '([^'\n]+)'"),
]  # fmt: skip
_SIGNS_OF_FORMS = [sign.encode() for sign, _, _ in _FORMS if sign != "://"]
_LOGIN_IN_URL = re.compile(rb":\\*/\\*/[^\s/@\"]{1,600}@")
_CLUES = BytesAhoCorasick([*map(bytes.lower, _SIGNS_OF_FORMS), *map(str.encode, STEMS)])
_REST_OF_A_NAME = re.compile(rb"[\w.-]{0,40}")
_TAG_BEFORE = re.compile(r"(?:<|u003[cC])[A-Za-z:]*\Z")
_BASE64_GOES_ON = re.compile(rb"[\w/]|\+[\w+/]{40}")
_PROSE_GOES_ON = re.compile(rb",? (?!value)[a-z]")
_UNFINISHED = re.compile(
    rf"(?:(?i:{_STEM})[^\w\n]{{1,12}}|{'|'.join(sign for sign, _, _ in _FORMS)})(?=[^\n]*\Z)",
    re.ASCII,
)
_LONGEST_HELD = 200
_AROUND = 81
"""This is room for the rest of a name, and for what `_BASE64_GOES_ON` needs after it."""
_AT_ONCE, _OVERLAP = 1024 * 1024, 1000


def may_be_in(data: bytes) -> bool:
    """Take a quick look at raw bytes, and say no only where `find` would find nothing."""
    # It goes in pieces, since no other thread runs during one call.
    starts = range(0, len(data), _AT_ONCE)
    return any(_may_be_in(data[at : at + _AT_ONCE + _OVERLAP]) for at in starts)


def _may_be_in(data: bytes) -> bool:
    lower = data.lower()
    for _, at, end in _CLUES.find_matches_as_indexes(lower, overlapping=True):
        start = max(0, at - _AROUND)
        if _may_name_one(data[start : end + _AROUND], at - start, end - start):
            return True
    return bool(_LOGIN_IN_URL.search(lower))


@lru_cache(maxsize=1024)
def _may_name_one(data: bytes, at: int, end: int) -> bool:
    """Judge a clue by the bytes around it, which are the same whenever a prompt is resent."""
    if data[at:end] in _SIGNS_OF_FORMS:
        return True
    lower = data.lower()
    end += len(_REST_OF_A_NAME.findall(lower, end, end + 40)[0])
    if _BASE64_GOES_ON.match(lower, end) or not secrecy(f"api_{data[at:end].decode()}"):
        return False  # No value follows, or nothing before it can make it a secret's name.
    before = data[:end].decode("latin-1")
    start, name = _name_at(before, at, end)
    # Only a tag, a flag, a password or a key has its value after a plain space.
    is_a_word = _PROSE_GOES_ON.match(lower, end) and name[0] != "-"
    is_a_word = is_a_word and not (_TAG_BEFORE.search(before, 0, start) or "u003" in name)
    kind = secrecy(name)
    return kind in ("password", "key") or bool(kind and not is_a_word)


def unfinished_from(text: str) -> int:
    """Return where a value may have begun that cannot be judged yet, or else the text's end."""
    found = _UNFINISHED.search(text, max(0, len(text) - _LONGEST_HELD))
    return found.end() if found else len(text)


def find(text: str) -> Iterator[Named]:
    if not may_be_in(text.encode(errors="replace")):
        return
    for match in _NAME.finditer(text):
        start, name = _name_at(text, *match.span())
        span = secrecy(name) and _value_of(name, text, start, match.end())
        if span and (found := _judged(name, text, span)):
            yield found
    for sign, name, form in _FORMS:
        for match in re.finditer(form, text) if sign in text else ():
            if values.is_secret(name, match[1]):
                yield Named(*match.span(1), name)


def in_field(name: str, text: str) -> Named | None:
    """Return the secret, if there is one, in a text that is the whole value of a field."""
    if not secrecy(name):
        return None
    return _judged(name, text, (assignments.past_scheme(text, 0), len(text)))


def _judged(name: str, text: str, span: Span) -> Named | None:
    if secrecy(name) in ("login", "doubtful") and assignments.follows_a_scheme(text, span[0]):
        name = "access_token"
    return Named(*span, name) if values.is_secret(name, text[slice(*span)]) else None


def _name_at(text: str, stem: int, end: int) -> tuple[int, str]:
    """Return the start and the whole text of the name that has a stem at this place."""
    before = text[max(0, stem - 60) : stem]
    start = stem - len(before) + len(before.rstrip(_IN_A_NAME))
    if text[start - 1 : start] == "\\" and text[start] in "nrt":
        start += 1
    # People write `API key` and `page token` as two words.
    is_half = text[start:end].lower() in ("key", "token")
    if is_half and (word := _WORD_BEFORE.search(text, max(0, start - 16), start)):
        whole = text[word.start() : end]
        if secrecy(whole) != "doubtful":
            return word.start(), whole
    return start, text[start:end]


def _value_of(name: str, text: str, start: int, end: int) -> Span | None:
    is_a_tag = text[max(0, start - 12) : start].rstrip(string.ascii_letters + ":").endswith("<")
    if element := (_ELEMENT if is_a_tag else _PART_OF_A_FORM).match(text, end):
        return element.span(1)
    if span := assignments.value_of(name, text, start, end):
        return span
    is_a_flag = name.startswith("--")
    gap = (_AFTER_A_FLAG if is_a_flag else _IN_A_SENTENCE).match(text, end)
    span = gap and (assignments.quoted(text, gap.end()) or assignments.word(text, gap.end()))
    if not span:
        return None
    said = text[slice(*span)]
    if is_a_flag:
        return None if values.is_prose(said) or _IN_HELP.fullmatch(said) else span
    if secrecy(name) not in ("password", "key") or " " in said or name.endswith("."):
        return None
    # In a sentence, only its quotes or its digits tell a secret from the next word.
    is_quoted = text[span[0] - 1] in "\"'" and "pass" in name.lower()
    is_odd = values.is_distinct(said) and any(map(str.isdigit, said))
    return span if is_quoted or is_odd else None
