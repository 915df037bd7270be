"""Calls that overlapped finish in the recorded order, which a program may well depend on."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise

from tracer.matching.entries import Entry

_LONGEST_GAP = 0.025
"""A client gets this many seconds to deal with one answer before it gets the next."""
_ALL_GAPS = 0.25
_PATIENCE = 0.25
"""A call waits this many seconds for one that finished before it, and has not been made yet."""
_MOST_WAITS_IN_VAIN = 2


class Turnstile:
    def __init__(self, entries: list[Entry]) -> None:
        self._before: dict[Entry, tuple[Entry, float]] = {}
        self._sent: defaultdict[Entry, asyncio.Event] = defaultdict(asyncio.Event)
        self._in_vain = 0
        self.sent_at: dict[Entry, float] = {}
        timed = [entry for entry in entries if _takes_turns(entry)]
        timed.sort(key=lambda entry: (entry.source, entry.step.exchange.ended_at))
        for first, second in pairwise(timed):
            earlier, later = first.step.exchange, second.step.exchange
            if first.source == second.source and later.starts_before_end_of(earlier):
                self._before[second] = first, later.ended_at - earlier.ended_at
        self._crowd = Counter(entry.source for entry in self._before)
        self._awaited = {first for first, _ in self._before.values()}

    def turn_of(self, entry: Entry) -> Callable[[], Awaitable[None]] | None:
        """Return what an answer must wait for, if its call overlapped another."""
        is_held = entry in self._before or entry in self._awaited
        return partial(self._pass, entry) if is_held else None

    async def _pass(self, entry: Entry) -> None:
        try:
            first, gap = self._before.get(entry, (None, 0))
            if first and self._in_vain < _MOST_WAITS_IN_VAIN:
                sent = self._sent[first]
                with suppress(TimeoutError):
                    await asyncio.wait_for(sent.wait(), _PATIENCE)
                if not first.requested:
                    self._in_vain += 1  # The program may now make its calls one by one.
                    return
                await sent.wait()
                longest = min(_LONGEST_GAP, _ALL_GAPS / self._crowd[entry.source])
                await asyncio.sleep(self.sent_at[first] + min(gap, longest) + 0.001 - time.time())
        finally:
            self.note_sent(entry)

    def note_sent(self, entry: Entry) -> None:
        self.sent_at[entry] = time.time()
        if entry in self._awaited:
            self._sent[entry].set()


def _takes_turns(entry: Entry) -> bool:
    step, exchange = entry.step, entry.step.exchange
    is_apart = step.is_tool or step.is_socket or step.service or exchange.inside_tool
    return bool(exchange.duration_ms) and not is_apart and step.status != "cancelled"
