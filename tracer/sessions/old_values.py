"""This module gives a rewritten file its old UUIDs, dates and folders, where these only drifted.

Two branches that both rewrite a file then differ only in what they changed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tracer.matching.differences import differences
from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.entries import Entry
from tracer.matching.library import Library, Source
from tracer.matching.matcher import Matcher
from tracer.matching.old_answers import dates_in, overlapping, steadied
from tracer.model import jsonio
from tracer.model.exchange import Surroundings
from tracer.options import Options
from tracer.protocols.edits.rewrite import rewrite_payloads, rewrite_response, rewrite_text
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.adapter import Adapter
from tracer.settings import Settings


def with_old_values(
    new: list[Step], old: list[Step], tolerated: dict[str, Step], settings: Settings
) -> list[Step]:
    """Return `new` with as many old values and answers as still let it replay this very run.

    `tolerated` has the old step that a request was served, by that request's uid.
    """
    here = next((step.exchange.surroundings for step in reversed(new)), None)
    was, now = (Library([Source("", steps)], settings, here) for steps in (old, new))
    crowded, tolerance = overlapping(new), was.tolerance
    crowded = set() if crowded <= tolerated.keys() else crowded
    pairs = {n: o for n, o in _paired(was, now, tolerated) if not n.step.is_socket}
    names = _names(pairs, tolerance, now.held_values)
    steps = {e: _renamed(e.step, names, tolerance) for e in now.entries}
    steps |= {e: _in_old_folders(steps[e], pairs[e].step, tolerance) for e in pairs}
    free = [entry for entry in pairs if entry.step.exchange.uid not in crowded]
    moved = {e: it for e in free if (it := _at_its_old_time(steps[e], e, pairs[e], tolerance))}
    held = {e: {value[:2] for value in tolerance.mask(e.key).values} for e in now.entries}
    drifted = {e: held[e] - {v[:2] for v in tolerance.mask(pairs[e].key).values} for e in free}

    def together(entries: Iterable[Entry], counts: Callable[[str], bool]) -> set[Entry]:
        """Return those that share no drifted value with one that keeps it, as in a history."""
        left = set(entries)
        while True:
            stuck = {v for e in held.keys() - left for v in held[e] if counts(v[0])}
            if not (behind := {entry for entry in left if drifted[entry] & stuck}):
                return left
            left -= behind

    dated = together(moved, lambda kind: kind == "clock")
    steps |= {entry: moved[entry] for entry in dated}
    served = (entry for entry in dated if entry.step.exchange.uid in tolerated)
    untouched = steps | {
        entry: pairs[entry].step.replace(in_teardown=entry.step.exchange.in_teardown)
        for entry in together(served, lambda kind: kind not in ("clock", "uuid", "folder"))
    }
    tried = ([*each.values()] for each in (untouched, steps))
    fitting = next((it for it in tried if it == new or _serves(it, new, settings, here)), new)
    return steadied(fitting, old, crowded)


def _paired(
    was: Library, now: Library, tolerated: dict[str, Step]
) -> Iterator[tuple[Entry, Entry]]:
    """Yield each new entry with the old one that served it, or else has its place in the order."""

    def kind(entry: Entry) -> object:
        path = entry.address.path
        bare = path[: min((start for start, _, _ in was.tolerance.find(path)), default=None)]
        return (entry.step.tool.method, entry.step.tool.name) if entry.step.tool else bare

    by_uid = {entry.step.exchange.uid: entry for entry in was.entries}
    left = []
    for entry in now.entries:
        uid = tolerated.get(entry.step.exchange.uid, entry.step).exchange.uid
        if uid in by_uid:
            yield entry, by_uid.pop(uid)
        else:
            left.append(entry)
    waiting = defaultdict(list)
    for entry in by_uid.values():
        waiting[kind(entry)].append(entry)
    yield from ((entry, alike.pop(0)) for entry in left if (alike := waiting[kind(entry)]))


def _drifted(old: Entry, new: Entry, tolerance: Tolerance) -> Iterator[tuple[str, str, str]]:
    """Yield each value that has tolerably changed: its kind, what it is, and what it was."""
    clock = tolerance.clock(old.step.exchange.moment, new.step.exchange.moment)
    for before, after in differences(old.key.items, new.key.items):
        if before and after:
            text = after.item.text
            for spelt, (start, end, kind) in tolerance.paired(after.item, before.item.text, text):
                was = tolerance.value_at(spelt, 0, len(spelt), kind)
                value = tolerance.value_at(text, start, end, kind)
                if was != value and tolerance.may_become(kind, was, value, clock):
                    yield kind, value, was


def _names(pairs: dict[Entry, Entry], tolerance: Tolerance, in_use: set[str]) -> dict[str, str]:
    """Map new names to old ones, one to one, for the whole file."""
    names: dict[str, str] = {}
    taken = set(in_use)
    for new, old in pairs.items():
        for kind, value, was in _drifted(old, new, tolerance):
            is_a_name = kind == "uuid" or (
                kind == "folder" and not tolerance.folders.is_named(value)
            )
            if is_a_name and value not in names and was not in taken:
                names[value] = was
                taken.add(was)
    return names


def _renamed(step: Step, names: dict[str, str], tolerance: Tolerance) -> Step:
    if not names or step.is_socket:
        return step
    edits, exchange = partial(tolerance.edits, names.get), step.exchange
    url = rewrite_text(jsonio.to_bytes(exchange.url), edits).decode(errors="surrogateescape")
    [body] = rewrite_payloads([exchange.request_body], edits)
    return rewrite_response(step, edits).replace(url=url, request_body=body)


def _in_old_folders(step: Step, old: Step, tolerance: Tolerance) -> Step:
    then, now = old.exchange.surroundings, step.exchange.surroundings
    if not (then and now):
        return step
    roles = {role: folder for role, folder in then.folders.items() if role in now.folders}
    names = {now.folders[role]: was for role, was in roles.items() if was != now.folders[role]}
    around = now.replace(folders=now.folders | roles)
    return _renamed(step, names, tolerance).replace(surroundings=around) if names else step


def _at_its_old_time(step: Step, new: Entry, old: Entry, tolerance: Tolerance) -> Step | None:
    """Return a step with its old dates, unless it has others, which are read against its time."""
    dates = {value: was for kind, value, was in _drifted(old, new, tolerance) if kind == "clock"}
    step, then = _renamed(step, dates, tolerance), old.step.exchange.moment
    if not set(dates_in(step, tolerance)) <= set(dates_in(old.step, tolerance)):
        return None
    around = step.exchange.surroundings and step.exchange.surroundings.replace(zone=then.zone)
    return step.replace(started_at=then.at, surroundings=around) if dates else step


def _serves(
    steps: list[Step], run: list[Step], settings: Settings, here: Surroundings | None
) -> bool:
    """Say whether a replay of `steps` would give each request of `run` its own step."""
    library = Library([Source("", steps)], settings, here)
    matcher = Matcher(library, Redactor(settings), Options())
    adapter = Adapter(matcher)
    for entry, step in zip(library.entries, run, strict=True):
        asked, hit = matcher.match(step, by_proxy=True)
        if hit is None or hit.entry is not entry:
            return False
        entry.used = True
        matcher.history.add(asked.request, adapter.adapt(asked, hit).step)
    return True
