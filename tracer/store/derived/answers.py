"""This module lists the answers that `record --reuse` may give again, and finds them."""

import re
from collections.abc import Iterator
from heapq import merge
from itertools import islice
from typing import NamedTuple

from tracer.matching.likeness import Likenesses
from tracer.protocols.steps.step import Step
from tracer.store.sqlite.database import Database, Row

UNLISTED = 0
"""An exchange from before there was this list has this likeness, until it is looked at."""
_MOST_DRIFTED = 200
_PAGE = 16
# Of the paid calls that no codec decodes, these give an answer and leave nothing with the provider.
_ONLY_ANSWERS = re.compile(
    r"(/(images/\w+|audio/\w+|rerank|ocr|completions|classify|\w*embeddings|invoke[\w-]*)"
    r"|:(predict|(streamR|r)awPredict))$"
)
_FIND = """
    select a.age, e.id, paid.uid from answers a
    join exchanges e on e.id = a.exchange_id
    join exchanges paid on paid.id = iif(e.replayed is null, e.id, e.origin_id)
    where likeness = ?1 and (a.age, a.exchange_id) > (?2, ?3) and e.session_id is not ?4
        and paid.replayed is null and paid.started_at >= ?5
    order by a.age, a.exchange_id limit ?6"""


class Found(NamedTuple):
    age: int
    exchange_id: int
    paid_uid: str
    """This exchange brought the answer from a provider. The other may only have replayed it."""


def may_be_reused(step: Step) -> bool:
    """Say whether a request is of a kind whose answer can stand for another."""
    if step.request is None:
        return step.call.method == "POST" and bool(_ONLY_ANSWERS.search(step.call.path))
    return not (step.is_poll or step.request.conversation_id)


def _is_whole(step: Step) -> bool:
    if step.status != "complete" or step.problem or step.is_socket or step.exchange.note:
        return False
    if step.exchange.accepted or step.exchange.replayed in ("fault", "edited"):
        return False
    if not (step.codec and step.codec.conversational):
        return step.exchange.http_status == 200
    choices = step.response.choices if step.response else []
    return bool(choices) and all(each.finish_reason not in (None, "error") for each in choices)


def note(db: Database, likenesses: Likenesses, row: Row, step: Step) -> None:
    db.execute("delete from answers where exchange_id = ?", row["id"])
    if row.get("socket_id") or not (may_be_reused(step) and _is_whole(step)):
        return
    # A later session comes first, but each keeps its own order, on which its later steps rest.
    first = """select cast((2440587.5 - julianday(started_at)) * 86400000 as integer)
        from exchanges where session_id = ? order by id limit 1"""
    age = db.value(first, row["session_id"])
    for likeness in likenesses.of(step):
        db.execute("insert or ignore into answers values (?, ?, ?)", likeness, age, row["id"])


def _under(db: Database, likeness: int, session_id: int | None, since: str) -> Iterator[Found]:
    after = -(2**62), 0
    while rows := db.execute(_FIND, likeness, *after, session_id, since, _PAGE).fetchall():
        yield from (Found(*row) for row in rows)
        after = rows[-1][:2]


def find(
    db: Database, likeness: tuple[int, int], session_id: int | None, since: str, given: set[str]
) -> Iterator[Found]:
    """Yield, newest first, what other sessions have for a request, less the `given` answers."""
    exact, loose = (
        (found for found in _under(db, each, session_id, since) if found.paid_uid not in given)
        for each in likeness
    )
    return merge(exact, islice(loose, _MOST_DRIFTED))
