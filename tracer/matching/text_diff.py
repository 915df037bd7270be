"""This module shows how two texts differ, briefly enough to read however long they are."""

import re
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

from tracer.model.prefixes import common_ends

type Piece = tuple[Literal["same", "removed", "added"], str]
type _Block = tuple[int, int, int]
"""A block of equal words has its start in the old text, its start in the new, and its size."""

# A name such as gpt-4.1-mini is one word.
_WORDS = re.compile(r"\w+(?:[-./:@]\w+){0,12}|\s+|.", re.ASCII | re.DOTALL)
_IN_A_WORD = r"(?a)[-\w./:@]{0,80}"
_SENTENCES = re.compile(r"(?<=[\n。])|(?<=[.!?] )")
_FEW_WORDS = 200
_MOST_WORDS = 2000
_MOST_EDITS = 300
_MOST_STEPS = 2_000_000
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


def _around_few_edits(old: list[str], new: list[str]) -> list[_Block] | None:
    """Return the equal blocks of two texts of any length, or None if they differ in much.

    This is Myers' algorithm. For each diagonal it keeps the path that has got furthest.
    """
    paths: dict[int, tuple[int, list[_Block]]] = {1: (0, [])}
    steps = 0
    for edits in range(_MOST_EDITS):
        for diagonal in range(-edits, edits + 1, 2):
            adding, removing = (paths.get(diagonal + side, (-2, [])) for side in (1, -1))
            start, blocks = adding if adding[0] > removing[0] else (removing[0] + 1, removing[1])
            end, last = start, min(len(old), len(new) + diagonal)
            while end < last and old[end] == new[end - diagonal]:
                end += 1
            if end > start:
                blocks = [*blocks, (start, start - diagonal, end - start)]
            if end >= len(old) and end - diagonal >= len(new):
                return [*blocks, (len(old), len(new), 0)]
            if (steps := steps + end - start) > _MOST_STEPS:
                return None
            paths[diagonal] = end, blocks
    return None


def _matched(old: str, new: str) -> tuple[list[str], list[str], list[_Block]]:
    """Split both texts as finely as time allows, and return the equal blocks too."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    if min(len(before), len(after)) >= _FEW_WORDS and (blocks := _around_few_edits(before, after)):
        return before, after, blocks
    # This matching is quadratic, so long texts are matched in larger pieces, or not at all.
    for split in (_WORDS.findall, _SENTENCES.split, lambda text: text.splitlines(keepends=True)):
        before, after = split(old), split(new)
        if max(len(before), len(after)) <= _MOST_WORDS:
            return before, after, [*SequenceMatcher(None, before, after).get_matching_blocks()]
    return [old], [new], [(1, 1, 0)]


def _middle(old: str, new: str) -> list[Piece]:
    before, after, blocks = _matched(old, new)
    pieces: list[Piece] = []
    i = k = 0
    for j, m, size in blocks:
        same = "".join(before[j : j + size])
        # White space alone does not part two changes.
        if same.strip() or not size or (j, m) == (0, 0):
            gone, come = "".join(before[i:j]), "".join(after[k:m])
            pieces += [("removed", gone), ("added", come), ("same", same)]
            i, k = j + size, m + size
    return pieces


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def brief(text: str, width: int) -> str:
    """Return the start of a text as one line."""
    return shorten(" ".join(text.split(maxsplit=width)[:width]), width)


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
