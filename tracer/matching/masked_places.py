"""This module masks a live request at the places where a recorded one is masked.

A recorder learns secrets from its environment and from answers. A replay has another environment,
and gets those answers masked. So it may not know that a word of a prompt is a secret, or know it
where the recorder did not.
"""

import re
from dataclasses import replace
from functools import cached_property

from tracer.matching.drift.line_ends import ended_like
from tracer.matching.keys import Key
from tracer.matching.library import Library
from tracer.model.canonical import Item, Placed
from tracer.model.secret_names import secrecy
from tracer.protocols.edits.rewrite import apply, channels
from tracer.redaction.masks import BARE, PLACEHOLDER
from tracer.redaction.redactor import Redactor
from tracer.redaction.values import is_distinct

_ONE_WORD = re.compile(r"[^\s\"]{1,8192}")
_NAMED = re.compile(rf"([\w-]{{1,60}}+)\W{{1,8}}?({PLACEHOLDER.pattern})")


class Masker:
    """A masker masks one live request, whose own placeholders stand for `originals`."""

    def __init__(self, library: Library, redactor: Redactor, originals: dict[str, str]) -> None:
        self._library, self._redactor, self._originals = library, redactor, originals

    def like(self, old: Key, new: Key) -> tuple[Key, dict[str, str]] | None:
        """Return `new` masked as `old` is, and the secrets so masked, if nothing else differs."""
        if len(old.items) != len(new.items):
            return None
        items: list[Placed] = []
        secrets: dict[str, str] = {}
        digest = self._library.tolerance.item
        for was, placed in zip(old.items, new.items, strict=True):
            item = placed.item
            if digest(was.item).digest != digest(item).digest:
                text = self._text(was.item, was.item.text, item.text, secrets)
                detail = self._text(was.item, was.item.detail, item.detail, secrets)
                item = replace(item, text=text, detail=detail)
                if digest(was.item).digest != digest(item).digest:
                    return None
            items.append(placed._replace(item=item))
        return Key(items), secrets

    def _text(self, item: Item, old: str, new: str, secrets: dict[str, str]) -> str:
        if BARE not in old and BARE not in new:
            return new
        new = PLACEHOLDER.sub(lambda mask: self._originals.get(mask[0], mask[0]), new)
        new = apply(new, ended_like(old, new))
        spans = self._library.tolerance.spans(item, old)
        if not spans or not new.startswith(old[: spans[0][0]]):
            return new
        pieces, at = [old[: spans[0][0]]], spans[0][0]
        next_starts = [*(span[0] for span in spans[1:]), None]
        for (start, end, kind), until in zip(spans, next_starts, strict=True):
            after = old[end:until]
            stop = new.rfind(after, at + 1) if until is None else new.find(after, at + 1)
            if stop < 0:
                return new
            value = new[at:stop]
            if kind == "redacted" and (mask := self._mask(old[start:end], value)):
                secrets[mask], value = value, mask
            pieces += value, after
            at = stop + len(after)
        return "".join(pieces) + new[at:]

    def _mask(self, was: str, value: str) -> str | None:
        """Return the placeholder of a value that stands where `was` did, if it may be a secret."""
        masks = self._redactor.masks
        if PLACEHOLDER.search(value):
            return None
        mask = masks.placeholder(value, password=masks.is_password(was))
        if was in (mask, BARE) or mask in self._originals or value in masks.ambient:
            return mask
        if not _ONE_WORD.fullmatch(value):
            return None
        # Had it been personal data, the same pattern would have found it in this run too.
        is_likely = is_distinct(value) and not self._redactor.has_patterns
        is_likely |= any(each in value or value in each for each in self._originals.values())
        return mask if is_likely or was in self._named else None

    @cached_property
    def _named(self) -> set[str]:
        """Return the placeholders that a recorded answer shows under a secret's name."""
        named = set()
        for entry in self._library.entries:
            for channel in channels([frame.data for frame in entry.step.frames]):
                text = f"{channel[0].key}: " + "".join(piece.text for piece in channel)
                found = _NAMED.findall(text) if BARE in text else ()
                named |= {mask for name, mask in found if secrecy(name)}
        return named
