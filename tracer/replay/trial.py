"""In a trial run of `tracer learn`, a request that misses gets the nearest step, and is noted."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tracer.matching.differences import label
from tracer.matching.drift.mentions import Renamed
from tracer.matching.drift.places import VALUES, named
from tracer.matching.drift.variations import Variation, variations
from tracer.matching.entries import Entry
from tracer.matching.explainer import Explainer
from tracer.matching.keys import Key
from tracer.matching.learner import Sighting
from tracer.matching.matcher import Asked, Hit, Matcher
from tracer.model.canonical import Placed, digest_of
from tracer.protocols.edits.rewrite import apply

FOLDER = "TRACER_LEARN"
"""This variable makes every session a trial, and names the folder for its notes."""
_NEVER_LEARNT = ("protocol", "model", "header", "media", "server")

type Note = Callable[[Sighting], None]


def note_in(folder: str, test: str, sighting: Sighting) -> None:
    whole = sighting.model_copy(update={"test": test, "file": os.path.abspath(sighting.file)})
    with (Path(folder) / f"{os.getpid()}.jsonl").open("ab") as notes:
        notes.write(whole.model_dump_json().encode() + b"\n")


def sightings_in(folder: Path) -> Iterator[Sighting]:
    for notes in sorted(folder.glob("*.jsonl")):
        yield from map(Sighting.model_validate_json, notes.read_bytes().splitlines())


@dataclass
class Trial:
    matcher: Matcher
    explainer: Explainer
    note: Note

    def served(self, asked: Asked, hit: Hit | None, after: int) -> Hit | None:
        """Return the step to serve, with its values tried as if they were learnt already."""
        entry = hit.entry if hit else self.explainer.nearest(asked, after)
        if not isinstance(entry, Entry):
            self.note(Sighting(file="", test="", step=entry.headline, order=-1))
            return None
        seen = Sighting(file=entry.source, test="", step=str(entry), order=entry.order)
        hit = hit or self._forced(asked, entry, seen)
        self.note(seen)
        return hit

    def _forced(self, asked: Asked, entry: Entry, seen: Sighting) -> Hit:
        renamed: list[Renamed] = []
        for change in self.matcher.other_choices(entry, asked):
            seen.more[change.place] = digest_of(change.new or "").hex()
        for old, new in self.explainer.counting(entry, asked):
            if old and new and (found := _values(old, new)):
                seen.values[(item := named(old)).digest.hex()] = found
                renamed += [Renamed(item, *each[:3]) for each in found if each.form in VALUES]
            else:
                [part, *_] = map(label, filter(None, (old, new)))
                now = new.item.digest.hex() if new else ""
                seen.more[part] = digest_of(seen.more.get(part, ""), now).hex()
        if not (seen.values or seen.more):
            seen.more[self.explainer.contrast(entry, asked).kind] = ""
        key, mask = entry.key, self.matcher.library.tolerance.mask
        if len(key.items) == len(asked.key.items):
            key = Key(
                [
                    self._drifted(*pair, seen)
                    for pair in zip(key.items, asked.key.items, strict=True)
                ]
            )
        key = key if mask(key).digest == mask(entry.key).digest else entry.key
        return Hit(entry, entry.key, key, tuple(renamed))

    def _drifted(self, old: Placed, new: Placed, seen: Sighting) -> Placed:
        """Return the recorded item with this run's UUIDs and the like, for the answer."""
        item = named(old)
        tried = seen.values.get(item.digest.hex(), [])
        edits = (
            (start, end, value)
            for value, (start, end, _) in self.matcher.library.tolerance.paired(
                item, new.item.text, item.text
            )
            if not any(start < each.end and each.start < end for each in tried)
        )
        return old._replace(item=replace(old.item, text=apply(item.text, edits)))


def _values(old: Placed, new: Placed) -> list[Variation] | None:
    is_alike = replace(new.item, text=old.item.text).digest == old.item.digest
    if not is_alike or old.link != new.link or old.item.kind in _NEVER_LEARNT:
        return None
    return variations(old.item.text, new.item.text)
