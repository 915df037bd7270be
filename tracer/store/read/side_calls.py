"""A side call is one that an agent makes for a run without its being a step of that run.

Examples are an embedding, a moderation and a helper model's call. Nothing on the wire ties one to
its run, so it is found by where it stands in the session and by the texts that the two share.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote_plus

from tracer.model.messages import Request
from tracer.protocols.edits.rewrite import channels
from tracer.protocols.steps.step import Step
from tracer.store.read.families import with_sub_agents
from tracer.store.read.refs import Ref
from tracer.store.sqlite.database import Database
from tracer.store.wire import Wire

_REACH = 50
"""Side calls are looked for among this many exchanges before a run, and as many after it."""
_SHORTEST_PHRASE = 12
_OPENING = 40
_IN_ORDER = """select e.id, run_id, thread_id from exchanges e
    where session_id = ? and (origin_id is null or replayed is not null)
        and not exists (select 1 from exchanges where socket_id = e.id)
        and not exists (select 1 from tool_exchanges where exchange_id = e.id and tool_call_id)
    order by started_at, id"""


class _Said(NamedTuple):
    """This holds what a run or a lone call was asked, and what a run answered."""

    asked: list[str]
    answered: list[str]
    agent: object = None
    """Runs of one agent agree in this: they have one model, set of tools and opening."""
    thread: int | None = None


def _holds(wholes: list[str], texts: list[str]) -> bool:
    """Say whether `wholes` quote a text, or a phrase of one that a template has wrapped."""
    phrases = [phrase.strip() for text in texts for phrase in re.split(r"\n|: ", text)]
    long = [phrase for phrase in phrases if len(phrase) >= _SHORTEST_PHRASE]
    return any(
        (whole and whole in phrases) or any(phrase in whole for phrase in long) for whole in wholes
    )


def _are_tied(one: _Said, other: _Said) -> bool:
    if one.thread and (one.thread == other.thread or one.agent == other.agent):
        return False
    pairs = (one.asked, other.asked + other.answered), (other.asked, one.answered)
    return any(_holds(a, b) or _holds(b, a) for a, b in pairs)


def _agent_of(request: Request) -> object:
    opening = [message.text[:_OPENING] for message in request.messages[:1]]
    return request.model, [tool.name for tool in request.tools], opening


class _Session:
    """A session is read as a row of units, each of which is a run or an exchange in no run."""

    def __init__(self, db: Database, number: int) -> None:
        self._wire, self._rows = Wire(db), db.rows(_IN_ORDER, number)
        self._units = [
            Ref("run", row["run_id"]) if row["run_id"] else Ref("exchange", row["id"])
            for row in self._rows
        ]
        self._places: dict[Ref, list[int]] = {}
        for place, unit in enumerate(self._units):
            self._places.setdefault(unit, []).append(place)
        self._said = cache(self._read)

    def _read(self, unit: Ref) -> _Said:
        first, last = (self._rows[self._places[unit][end]] for end in (0, -1))
        step = Step(self._wire.read(first["id"]))
        if unit.kind != "run" or not step.request:
            texts = [each.text.strip() for [each] in channels([step.call.raw]) if each.key]
            return _Said([*texts, unquote_plus(step.exchange.url)], [])
        asked: list[str] = []
        for message in step.request.messages:
            if message.role != "system":
                asked = [*asked, message.text.strip()] if message.role == "user" else []
        response = Step(self._wire.read(last["id"])).response
        answered = [response.text.strip()] if response else []
        return _Said(asked, answered, _agent_of(step.request), first["thread_id"])

    def _is_within(self, unit: Ref, run: Ref) -> bool:
        """Say whether another agent's run began and ended between two steps of `run`."""
        own, theirs = self._places[run], self._places[unit]
        between = own[0] < theirs[0] and theirs[-1] < own[-1]
        whole = not any(theirs[0] < place < theirs[-1] for place in own)
        return between and whole and self._said(unit).agent != self._said(run).agent

    def side_calls(self, run: Ref, family: list[Ref]) -> Iterator[Ref]:
        """Yield the side calls of a run. One that may as well be its neighbour's goes to both."""
        if run not in self._places:
            return
        first, last, said = self._places[run][0], self._places[run][-1], self._said
        near = dict.fromkeys(self._units[max(0, first - _REACH) : last + 1 + _REACH])
        others = [unit for unit in near if unit not in family]
        tied = {unit for unit in others if _are_tied(said(run), said(unit))}
        runs = [unit for unit in others if unit.kind == "run"]
        rivals = [unit for unit in runs if unit not in tied and not self._is_within(unit, run)]
        bounds = [place for rival in rivals for place in self._places[rival]]
        start = max((place for place in bounds if place < first), default=-1)
        end = min((place for place in bounds if place > last), default=len(self._units))
        for unit in (unit for unit in others if unit not in rivals):
            signs = unit in tied, start < self._places[unit][0] < end
            # With only one of the two signs, no rival may have a claim to it.
            claims = (_are_tied(said(rival), said(unit)) for rival in rivals)
            if all(signs) or (any(signs) and not any(claims)):
                yield unit


def with_side_calls(db: Database, refs: list[Ref]) -> list[Ref]:
    """Return `refs`, followed by all else that a replay of their runs will be asked for."""
    family = with_sub_agents(db, refs)
    session = cache(lambda number: _Session(db, number))
    found: list[Ref] = []
    for ref in (ref for ref in refs if ref.kind in ("run", "thread")):
        query = f"select distinct run_id, session_id from exchanges where {ref.column} = ?"
        for run_id, number in db.execute(query, ref.id).fetchall():
            found += session(number).side_calls(Ref("run", run_id), family)
    return with_sub_agents(db, [*family, *found])
