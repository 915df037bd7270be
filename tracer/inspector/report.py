"""The HTML export holds what was asked for, with all that a reader needs to follow it."""

from tracer.inspector.templates import standalone_page
from tracer.model.runs import Run
from tracer.store.read import queries
from tracer.store.read.families import or_everything, runs_of_all, with_sub_agents
from tracer.store.read.refs import Ref, resolve
from tracer.store.sqlite.database import Database
from tracer.store.wire import Wire


def _with_sub_agents(db: Database, runs: list[Run], taken: set[str]) -> list[Run]:
    known = {run.id: run for run in runs}
    family = with_sub_agents(db, [resolve(db, name) for name in known])
    new = [ref for ref in family if str(ref) in known or str(ref) not in taken]
    taken.update(map(str, new))
    return [known.get(str(ref)) or queries.runs_of(db, ref)[0] for ref in new]


def _earlier(db: Database, runs: list[Run], taken: set[str]) -> list[Run]:
    """Return the runs that `runs` continue, oldest first, without the thread's other branches."""
    found, waiting = [], list(runs)
    while waiting:
        parent = waiting.pop().steps[0].parent_id
        for run in queries.runs_of(db, resolve(db, parent)) if parent else ():
            if run.id not in taken:
                taken.add(run.id)
                found.append(run)
                waiting.append(run)
    return sorted(found, key=lambda run: int(run.id[1:]))


def report(db: Database, refs: list[Ref]) -> str:
    """Return the HTML page of what `refs` cover, or of everything if there are none."""
    refs = or_everything(db, refs)
    taken: set[str] = set()
    runs = _with_sub_agents(db, runs_of_all(db, refs), taken)
    others = {row["id"]: row for ref in refs for row in queries.other_exchanges(db, ref)}
    shown, wire = {step.id for run in runs for step in run.steps}, Wire(db)
    return standalone_page(
        runs,
        title=", ".join(map(str, refs[:3])),
        earlier=_with_sub_agents(db, _earlier(db, runs, taken), taken),
        in_force={
            run.id: queries.in_force(db, run) for run in runs if run.steps[0].parent_id not in shown
        },
        others=[row | {"wire": wire.read(number)} for number, row in others.items()],
    )
