"""This module compares two sources, and reads their steps as a replay would."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile

from tracer.analysis.behaviour import Shift, Turn, behaviour_changes
from tracer.analysis.compare import Comparison, Side, compare
from tracer.analysis.cost import cost_of
from tracer.analysis.renamings import Renamings
from tracer.analysis.results import result_changes
from tracer.matching.entries import Entry
from tracer.matching.library import Library, Source
from tracer.model.exchange import Surroundings
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.steps.step import Step
from tracer.protocols.steps.turns import turns_of
from tracer.settings import Settings


def _turns(library: Library) -> list[Turn]:
    polls = (entry.step for entry in library.entries if entry.step.is_poll)
    finished = {poll.response.id: poll for poll in polls if poll.response and poll.response.choices}
    turns = []
    for number, entry in enumerate(library.model_calls, 1):
        step, request = entry.step, entry.request
        poll = finished.get(step.response.id) if step.response else None
        assert request
        rest = islice(library.entries, entry.order + 1, None)
        after = [*takewhile(lambda later: not later.number, rest)]
        around = [*library.entries[: entry.order], *after] if number == 1 else after
        outside = [e.step for e in around if e.step.is_outside and not e.step.service]
        tools = [tool for other in around if (tool := other.step.tool) and not tool.is_routine]
        answered = with_response_of(step, poll) if poll else step
        turns.append(Turn(number, answered, request, tools, outside))
    return turns


def _side(library: Library) -> Side:
    turns = _turns(library)

    def is_left_out(entry: Entry) -> bool:
        step = entry.step
        if entry.request or step.is_poll or step.service or (step.tool and step.tool.is_routine):
            return False
        # A program may read more often or less, which counts only where it does nothing else.
        return not (turns and (step.is_outside or step.is_tool or step.is_read))

    return Side(turns, [*filter(is_left_out, library.entries)])


def _with_turns(source: Source) -> Source:
    """Return the source with each socket replaced by its turns, where it has any."""
    return Source(source.name, [turn for step in source.steps for turn in turns_of(step) or [step]])


def _libraries(a: list[Source], b: list[Source], settings: Settings) -> Iterator[Library]:
    around = [step.exchange.surroundings for source in b for step in source.steps]
    there = Surroundings(folders={r: f for each in around if each for r, f in each.folders.items()})
    return (Library([*map(_with_turns, side)], settings, there, matched=False) for side in (a, b))


def compare_sources(a: list[Source], b: list[Source], settings: Settings) -> Comparison:
    old, new = _libraries(a, b, settings)
    renamings, pricing = Renamings(old, new), partial(cost_of, prices=settings.prices)
    found = compare(_side(old), _side(new), renamings, pricing)
    results = result_changes(old, new, renamings, settings.volatile_tools)
    found.behaviour = _by_step(*found.behaviour, *results)
    return found


def shifts_between(a: list[Step], b: list[Step], settings: Settings, spare: bool) -> list[Shift]:
    old, new = _libraries([Source("", a)], [Source("", b)], settings)
    renamings = Renamings(old, new)
    shifts = behaviour_changes(_turns(old), _turns(new), renamings, spare)
    return _by_step(*shifts, *result_changes(old, new, renamings, settings.volatile_tools))


def _by_step(*shifts: Shift) -> list[Shift]:
    return sorted(shifts, key=lambda shift: shift.step)
