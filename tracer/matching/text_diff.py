"""This module shows how two texts differ, briefly enough to read however long they are."""

import re
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

from tracer.model.prefixes import common_ends

type Piece = tuple[Literal["same", "removed", "added"], str]

# A name such as gpt-4.1-mini is one word.
_WORDS = re.compile(r"\w+(?:[-./:@]\w+){0,12}|\s+|.", re.ASCII | re.DOTALL)
_IN_A_WORD = r"(?a)[-\w./:@]{0,80}"
_MOST_WORDS = 2000
_CONTEXT = 40


def word_diff(old: str, new: str) -> list[Piece]:
    head, tail = common_ends(old, new)
    start = re.search(rf"{_IN_A_WORD}\Z", old[max(0, head - 80) : head])
    end = re.match(_IN_A_WORD, old[len(old) - tail : len(old) - tail + 80])
    head, tail = head - len(start[0] if start else ""), tail - len(end[0] if end else "")
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    pieces: list[Piece] = [("same", old[:head]), *_middle(before, after)]
    pieces.append(("same", old[len(old) - tail :]))
    runs = groupby((piece for piece in pieces if piece[1]), lambda piece: piece[0])
    joined: list[Piece] = [(kind, "".join(text for _, text in run)) for kind, run in runs]
    return joined if old != new else [("same", old)]


def _middle(old: str, new: str) -> list[Piece]:
    # Matching is quadratic, so long texts are matched by line, and very long ones not at all.
    for split in (_WORDS.findall, lambda text: text.splitlines(keepends=True)):
        before, after = split(old), split(new)
        if max(len(before), len(after)) <= _MOST_WORDS:
            break
    else:
        return [("removed", old), ("added", new)]
    pieces: list[Piece] = []
    for tag, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
        gone, come = "".join(before[i:j]), "".join(after[k:m])
        if tag == "equal" and (gone.strip() or not pieces):
            pieces.append(("same", gone))
        elif pieces and pieces[-1][0] == "added":
            added, removed = pieces.pop()[1], pieces.pop()[1]
            pieces += [("removed", removed + gone), ("added", added + come)]
        else:
            pieces += [("removed", gone), ("added", come)]
    return pieces


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def and_more(shown: list[str], left_out: int) -> list[str]:
    return [*shown, f"… and {left_out} more"] if left_out > 0 else shown


def first_few(lines: list[str], most: int) -> list[str]:
    return and_more(lines[:most], len(lines) - most)


def changed_lines(old: str, new: str, most: int = 3, width: int = 160) -> list[str]:
    """Return a `-` and a `+` line for each of the first changes, with a few words around it."""
    hunks: list[tuple[str, str]] = []
    before = after = ""
    changed = False
    pieces = word_diff(old, new)
    for position, (kind, text) in enumerate(pieces):
        if kind != "same":
            before, after = (before + text, after) if kind == "removed" else (before, after + text)
            changed = True
        elif changed and position < len(pieces) - 1 and len(text) < _CONTEXT and "\n" not in text:
            before, after = before + text, after + text
        else:
            if changed:
                trailing = shorten(text.partition("\n")[0], _CONTEXT)
                hunks.append((before + trailing, after + trailing))
            line = text.rpartition("\n")[2]
            before = after = line if len(line) <= _CONTEXT else "…" + line[-_CONTEXT:]
            changed = False
    if changed:
        hunks.append((before, after))
    lines = [
        f"{sign} {shorten(_visible(text), width)}"
        for hunk in hunks[:most]
        for sign, text in zip("-+", hunk, strict=True)
        if text
    ]
    return and_more(lines, len(hunks) - most)


def _visible(text: str) -> str:
    text = text.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")
    return f'"{text}"' if text != text.strip() else text


def in_context(pieces: list[Piece], reach: int = 120, longest: int = 4000) -> list[Piece]:
    """Return the pieces with long ones cut, and unchanged text kept only around each change."""

    def cut(text: str, keep: int) -> str:
        return text if len(text) <= 2 * keep + 20 else f"{text[:keep]} […] {text[-keep:]}"

    return [(kind, cut(text, reach if kind == "same" else longest // 2)) for kind, text in pieces]
