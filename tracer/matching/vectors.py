"""Embeddings match text by text, since no vector depends on the others in its batch."""

import binascii
import struct
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from tracer.matching.entries import Entry
from tracer.matching.keys import Key
from tracer.matching.matcher import Asked, Matcher
from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.embeddings import Embeddings
from tracer.protocols.embeddings.batches import Vector, inputs_of, joined, vectors_of
from tracer.protocols.steps.step import Step

_PLAIN_ENCODINGS = ('"float"', '"base64"')


def _keys(step: Step, key: Key) -> list[Key]:
    """Return a key for each input, as if it had been sent alone."""

    def counts(item: Item) -> bool:
        is_plain = item.name == "encoding_format" and item.text in _PLAIN_ENCODINGS
        return item.kind not in ("input", "opaque") and not is_plain

    shared = [placed for placed in key.items if counts(placed.item)]
    texts = (each if isinstance(each, str) else jsonio.canonical(each) for each in inputs_of(step))
    return [Key([*shared, Placed(Item("input", text=text))]) for text in texts]


class Vectors:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._library = matcher, matcher.library
        self._left: dict[Entry, set[int]] = {}
        """Each recorded batch has the positions of the inputs that have not been asked for."""

    @cached_property
    def _index(self) -> dict[bytes, list[tuple[Entry, Key, Vector]]]:
        index = defaultdict(list)
        for entry in self._library.entries:
            if entry.request and isinstance(entry.step.codec, Embeddings):
                vectors = vectors_of(entry.step)
                self._left[entry] = {vector.position for vector in vectors}
                for key, vector in zip(_keys(entry.step, entry.key), vectors, strict=False):
                    index[self._library.tolerance.mask(key).digest].append((entry, key, vector))
        return index

    def _find(self, asked: Asked) -> tuple[Entry, Key, Vector] | None:
        def rank(found: tuple[Entry, Key, Vector]) -> tuple[bool, bool]:
            entry, key, vector = found
            is_spent = entry.requested or vector.position not in self._left[entry]
            return key.digest != asked.key.digest, is_spent

        alike = sorted(
            self._index.get(self._library.tolerance.mask(asked.key).digest, []), key=rank
        )
        fitting = (
            each for each in alike if self._matcher.fits(replace(each[0], key=each[1]), asked)
        )
        return next(fitting, None)

    def narrowed(self, miss: Miss, asked: Asked) -> Miss:
        """Return a miss that names only the inputs which have no vector in any batch."""
        if not (miss.places and all(change.place.startswith("input") for change in miss.places)):
            return miss
        keys = _keys(asked.step, asked.key)
        lacking = {
            key.items[-1].item.text for key in keys if not self._find(replace(asked, key=key))
        }
        return miss._replace(
            places=tuple(c for c in miss.places if c.new in lacking) or miss.places
        )

    def _refusal(self, asked: Asked, keys: list[Key]) -> Entry | None:
        """Return the error that these inputs got, since that is the same in each encoding."""
        if self._matcher.passes_over:
            return None
        wanted = [key.digest for key in keys]
        for entry in self._library.entries:
            if entry.step.error and isinstance(entry.step.codec, Embeddings) and not entry.used:
                digests = [key.digest for key in _keys(entry.step, entry.key)]
                if digests == wanted and not self._matcher.other_choices(entry, asked):
                    return entry
        return None

    def gathered(self, asked: Asked) -> Entry | None:
        """Return an entry that answers the request from recorded batches, if they hold it all."""
        if not (asked.request and isinstance(asked.step.codec, Embeddings)):
            return None
        keys = _keys(asked.step, asked.key)
        found = [*filter(None, (self._find(replace(asked, key=key)) for key in keys))]
        if not found or len(found) < len(keys):
            return self._refusal(asked, keys)
        with suppress(KeyError, TypeError, IndexError, binascii.Error, struct.error):
            body, first = joined(asked.step, [vector for *_, vector in found]), found[0][0]
            for entry, _, vector in found:
                self._left[entry].discard(vector.position)
                entry.requested |= not self._left[entry]
            step = with_response_of(asked.step, first.step).replace(response_body=body, chunks=[])
            return replace(first, step=step, request=asked.request, key=asked.key, inner=[])
        return None
