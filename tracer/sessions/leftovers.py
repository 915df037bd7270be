"""This module decides whether live calls replace the steps of a file that a run did not request.

A command may run only some of the tests whose steps its file holds, and nothing says which. So a
step goes only on evidence that a live call is its new version. In doubt it stays.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from tracer.matching.entries import Entry
from tracer.matching.library import Library
from tracer.matching.routes import host_of
from tracer.protocols.steps.step import Step

_LEAST_LIKENESS = 0.4
_WHERE = ("server", "operation")


@dataclass(eq=False)
class _Group:
    """A group is a conversation with its tools' calls, or a call that belongs to none."""

    kind: str
    said: list[str]
    """This holds what the group's user said, or the body of its one request."""
    length: int = 0
    entries: list[Entry] = field(default_factory=list)

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(re.findall(r"\w+", " ".join(self.said).lower()))

    @property
    def digests(self) -> set[bytes]:
        return {placed.item.digest for entry in self.entries for placed in entry.key.items}

    def likeness(self, other: "_Group") -> float:
        if self.said == other.said:
            return 2
        total = self.words.total() + other.words.total()
        return 2 * (self.words & other.words).total() / (total or 1)

    def shares(self, other: "_Group") -> int:
        """Score shared items, to tell which of two conversations in the same words is nearer."""
        return len(self.digests & other.digests) - len(self.digests - other.digests)


def _groups(library: Library) -> list[_Group]:
    groups: list[_Group] = []
    calling: _Group | None = None
    for entry in library.entries:
        step, request = entry.step, entry.request
        if request and step.codec and step.codec.conversational:
            said, length, group = entry.user_texts, len(request.messages), None
            for each in reversed(groups):
                retried = each.entries[-1].step.status != "complete" and each.length == length
                goes_on = 0 < each.length < length or retried
                if goes_on and said[: len(each.said)] == each.said:
                    group = each
                    break
            if group is None:
                groups.append(group := _Group("conversation", said))
            group.said, group.length = said, length
            calling = group if step.response and step.response.tool_calls else None
        elif calling and not (step.tool and step.tool.is_routine):
            group = calling
        else:
            items = [placed.item for placed in entry.key.items]
            kind = " ".join(i.name or i.text for i in items if i.kind in (*_WHERE, "call"))
            texts = [i.text for i in items if i.kind not in (*_WHERE, "protocol", "model")]
            groups.append(group := _Group(kind or step.call.path, texts))
        group.entries.append(entry)
    return groups


def _replaced(
    new: _Group, candidates: list[_Group], old: list[_Group], whole: bool
) -> _Group | None:
    """Return the group that `new` replaces. `whole` says the run made as many as it left out."""
    ranked = sorted(candidates, key=lambda each: (new.likeness(each), each.shares(new)))
    if not ranked or (likeness := new.likeness(best := ranked[-1])) < _LEAST_LIKENESS:
        return None
    # A new test is about as like the old ones as those are like each other.
    rivals = (each for each in old if each.said != best.said)
    if whole and len(candidates) > 1:
        return best if all(new.likeness(each) < likeness for each in ranked[:-1]) else None
    return best if whole or all(best.likeness(each) < likeness for each in rivals) else None


def staying(played: Library, saved: Library, live: Collection[str]) -> dict[Entry, int]:
    """Return the entries of `played` that must stay, each with how many of `saved` go before it.

    `live` are the uids of the steps that went live.
    """
    old, new = _groups(played), _groups(saved)
    left = [g for g in old if not all(entry.requested for entry in g.entries)]
    come = [g for g in new if any(entry.step.exchange.uid in live for entry in g.entries)]
    whole = Counter(g.kind for g in left) == Counter(g.kind for g in come)
    served = {entry.key.digest for entry in played.entries if entry.requested}
    gone: set[Entry] = set()
    places = {entry.key.digest: entry.order for entry in reversed(played.entries)}
    # Those whose words are unchanged choose first.
    for group in sorted(come, key=lambda g: all(g.said != each.said for each in left)):
        candidates, alike = ([g for g in side if g.kind == group.kind] for side in (left, old))
        if found := _replaced(group, candidates, alike, whole):
            left.remove(found)
            # An equal step that this run was served may be another test's, which needs this one.
            gone |= {entry for entry in found.entries if entry.key.digest not in served}
            places |= {entry.key.digest: found.entries[0].order for entry in group.entries}
    origins, origin = [], len(played.entries)
    for entry in saved.entries:
        origins.append(origin := places.get(entry.key.digest, origin))
    return {
        entry: max((n for n, at in enumerate(origins, 1) if at < entry.order), default=0)
        for entry in played.entries
        if not (entry.requested or entry.live or entry in gone or entry.step.exchange.inside_tool)
    }


def spared(played: Library, saved: list[Step], live: list[Step]) -> dict[Entry, int]:
    """Return the reads that a run did without, as a warm cache allows, in the form of `staying`.

    One goes only if a live call to the same place, or any login of its kind, has replaced it.
    """

    def place(step: Step) -> tuple[str, str, str | bytes]:
        if step.is_login:
            return "", "", played.read(step, played.history)[1].digest
        return step.call.method, re.sub(r":\d+$", "", host_of(step)), step.call.path

    replaced = {place(step) for step in (*live, *(s for s in saved if s.is_login))}
    ends = {place(step): n for n, step in enumerate(saved, 1) if step.is_read}
    after = {step.exchange.uid: n for n, step in enumerate(saved, 1)}
    kept, position = {}, 0
    for entry in played.entries:
        step = entry.step
        position = after.get(step.exchange.uid, position)
        is_spare = step.is_read and not (entry.requested or step.exchange.inside_tool)
        if is_spare and place(step) not in replaced:
            kept[entry] = max(position, ends.get(place(step), 0))
    return kept


def merged(steps: list[Step], kept: dict[Entry, int]) -> list[Step]:
    """Return `steps` with the kept entries' steps put back in their old places."""
    own = [(position, 1, step) for position, step in enumerate(steps)]
    others = [(at, 0, each.step) for entry, at in kept.items() for each in (entry, *entry.inner)]
    return [step for *_, step in sorted([*own, *others], key=lambda each: each[:2])]
