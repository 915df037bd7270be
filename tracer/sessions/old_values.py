"""This module gives a rewritten file its old UUIDs, dates and folders, where these only drifted.

Two branches that both rewrite a file then differ only in what they changed.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tracer.matching.differences import differences
from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.library import Entry, Library, Source
from tracer.matching.matcher import Matcher
from tracer.matching.old_answers import dates_in, overlapping, said_in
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
    """Return `new` with as many old values as still let it replay this very run.

    `tolerated` has the old step that a request was served, by that request's uid.
    """
    here = next((step.exchange.surroundings for step in reversed(new) if step not in old), None)
    was, now = (Library([Source("", steps)], settings, here) for steps in (old, new))
    crowded = overlapping(new)
    crowded = set() if crowded <= tolerated.keys() else crowded
    pairs = dict(_paired(was, now, tolerated))
    names = _names(pairs, was.tolerance, now.held_values)
    renamed, untouched = [], []
    for entry in now.entries:
        step, may_move = entry.step, entry.step.exchange.uid not in crowded
        moved = (
            _moved(pairs[entry], entry, names, was.tolerance, may_move) if entry in pairs else None
        )
        renamed.append(moved or _renamed(step, names, was.tolerance))
        same = tolerated.get(step.exchange.uid) if may_move else None
        untouched.append(
            same.replace(in_teardown=step.exchange.in_teardown) if same else renamed[-1]
        )
    fitting = (
        steps
        for steps in (untouched, renamed)
        if steps == new or _serves(steps, new, settings, here)
    )
    return next(fitting, new)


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
            for was, (start, end, kind) in tolerance.paired(after.item, before.item.text, text):
                if was != text[start:end] and tolerance.may_become(
                    kind, was, text[start:end], clock
                ):
                    yield kind, text[start:end], was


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


def _moved(
    old: Entry, new: Entry, names: dict[str, str], tolerance: Tolerance, may_move: bool
) -> Step | None:
    """Return a step in its old folders, and at its old time if its answer is the same."""
    then, now = (e.step.exchange.surroundings or Surroundings() for e in (old, new))
    if old.step is new.step or new.step.is_socket:
        return None
    roles = {role: folder for role, folder in then.folders.items() if role in now.folders}
    names = names | {now.folders[role]: folder for role, folder in roles.items()}
    around = now.replace(folders=now.folders | roles)
    dates = {value: was for kind, value, was in _drifted(old, new, tolerance) if kind == "clock"}
    step = _renamed(new.step, names | dates, tolerance)
    is_the_same = said_in(step)[0] == said_in(old.step)[0]
    if may_move and is_the_same and dates_in(step, tolerance) == dates_in(old.step, tolerance):
        began = old.step.exchange.started_at
        return step.replace(started_at=began, surroundings=around.replace(zone=then.zone))
    return _renamed(new.step, names, tolerance).replace(surroundings=around)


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
