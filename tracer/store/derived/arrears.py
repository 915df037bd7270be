"""Arrears are the derived rows that are worked out once for a transaction, and not at each step.

A run's totals take a look at all its steps. The search index writes a segment at each savepoint
that follows a new message, and later has to merge them.
"""

import logging
import time

from tracer.store import search
from tracer.store.derived import run_status
from tracer.store.sqlite.cipher import errors
from tracer.store.sqlite.database import EACH, Database

log = logging.getLogger(__name__)

_TOTAL = f"""
    update runs set
        status = {run_status.STATUS},
        model = (
            select model from exchanges where run_id = ?1 and poll_of is null
            order by id desc limit 1),
        (steps, input_tokens, output_tokens, cost, unpriced_steps, duration_ms) = (
            select count(*), sum(input_tokens * (replayed is null)),
                sum(output_tokens * (replayed is null)), sum(cost),
                count(*) filter (where (cost is null or cost_is_floor) and status != 'failed'),
                nullif(round((max(ended) - min(began)) * 1000, 1), 0)
            from exchanges join link_states on exchange_id = id where run_id = ?1),
        revision = max(?2, (select max(revision) + 1 from runs))
    where id = ?1
    returning revision"""


class Arrears:
    """Only ids are kept, so one whose row was rolled back to a savepoint does no harm."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.unindexed: set[int] = set()
        """These messages have been stored but are not yet in the search index."""
        self._changed: dict[int, list[int]] = {}
        """This maps each run to its steps that have changed, with the latest run last."""

    def note_change(self, run_id: int, *exchange_ids: int | None) -> None:
        changed = self._changed[run_id] = self._changed.pop(run_id, [])
        changed += filter(None, exchange_ids)

    def forget(self) -> None:
        self.unindexed.clear()
        self._changed.clear()

    def settle(self) -> None:
        db = self._db
        for run_id, changed in self._changed.items():
            revision = db.value(_TOTAL, run_id, int(time.time() * 1000))
            query = f"update exchanges set revision = ? where id in ({EACH})"
            db.execute(query, revision, str(changed))
        for message_id in sorted(self.unindexed):
            self._index(message_id)
        self.forget()

    def _index(self, message_id: int) -> None:
        try:
            if message := self._db.row("select * from messages where id = ?", message_id):
                search.index(self._db, message)
        except errors():
            raise
        except Exception as error:
            # A fault in reading one message must not cost the whole transaction.
            log.warning("Message m%d is not indexed: %s.", message_id, type(error).__name__)
