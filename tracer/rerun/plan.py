"""A plan lists the steps that a rerun will send, and what that will cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tracer.analysis.behaviour import Shift, Turn, behaviour_changes
from tracer.analysis.cost import estimate_of
from tracer.errors import TracerError
from tracer.formats.age_files import existing, or_missing_file
from tracer.formats.files import files_in, unless_stray
from tracer.model.messages import Request
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.rerun.variant import Changes, Variant, variant_of
from tracer.settings import Settings
from tracer.store.read.refs import Ref, exchange_ids, resolve
from tracer.store.sqlite.database import EACH
from tracer.store.upkeep.imports import import_file
from tracer.store.writer import Writer


def shifts_between(original: Step, answer: Step, number: int = 1) -> list[Shift]:
    old, new = ([Turn(number, step, Request())] for step in (original, answer))
    return behaviour_changes(old, new)


@dataclass(eq=False)
class Planned:
    source: str
    number: int
    exchange_id: int
    variant: Variant
    estimate: float | None
    """The call will cost this much if the answer is as long as before."""
    answers: dict[int, Step] = field(default_factory=dict)
    """The new answers are keyed by their ids in the database."""
    errors: list[str] = field(default_factory=list)

    def shifts(self, answer: Step) -> list[Shift]:
        return shifts_between(self.variant.original, answer, self.number)


@dataclass
class Plan:
    steps: list[Planned]
    on_sockets: int
    """This counts the steps on sockets, which cannot be sent by themselves."""


def _stored(writer: Writer, redactor: Redactor, names: Iterable[str]) -> Iterator[tuple[str, Ref]]:
    """Yield each source's name and reference. A file is imported, to store variants beside it."""
    for name in names:
        if not (given := existing(name)):
            with or_missing_file(name):
                ref = resolve(writer.db, name)
            yield name, ref
            continue
        for path in files_in(given):
            with unless_stray(path, given):
                if session_id := import_file(writer, redactor, path)[0]:
                    yield str(path), Ref("session", session_id)


def plan(writer: Writer, sources: Iterable[str], settings: Settings, changes: Changes) -> Plan:
    writer.db.check_writable()
    query = f"""select id, status, socket_id, run_id from exchanges where id in ({EACH})
        and protocol is not null and poll_of is null and relation is not 'variant'
        order by started_at, id"""
    steps: dict[int, Planned] = {}
    on_sockets = 0
    for name, ref in _stored(writer, Redactor(settings), sources):
        for number, row in enumerate(writer.db.rows(query, str(exchange_ids(writer.db, [ref]))), 1):
            if row["socket_id"]:
                on_sockets += 1
            elif row["status"] == "complete" and row["run_id"]:
                variant = variant_of(writer, row["id"], settings, changes)
                estimate = estimate_of(variant.to_send(), variant.original, settings.prices)
                steps[row["id"]] = Planned(name, number, row["id"], variant, estimate)
    if not steps:
        raise TracerError("There is no answered model call over HTTP to send again.")
    for old, _ in changes.replace:
        if not any(old in step.variant.replaced for step in steps.values()):
            raise TracerError(f"--replace: no request holds {old!r}.")
    return Plan([*steps.values()], on_sockets)
