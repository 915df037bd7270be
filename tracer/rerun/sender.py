"""A sender makes a rerun's calls side by side, within a budget and the provider's rate limit."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable

from tracer.analysis.cost import cost_of
from tracer.errors import TracerError
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.reply import wait_asked_by
from tracer.rerun.plan import Planned
from tracer.rerun.resend import get_ready, send, store_beside
from tracer.settings import Settings
from tracer.store.live.relay import Relay
from tracer.store.writer import Writer

_BUSY = (429, 503, 529)
_TRIES = 10
_LONGEST_WAIT = 120
_HOPELESS = (401, 403)


class Sender:
    """A sender stores each answer as it comes, so that whatever stops the rest loses none."""

    def __init__(self, writer: Writer, settings: Settings, jobs: int, budget: float | None) -> None:
        self._writer, self._settings, self._jobs, self._budget = writer, settings, jobs, budget
        self._redactor = Redactor(settings)
        self._done: queue.SimpleQueue[tuple[Planned, Step | str]] = queue.SimpleQueue()
        self._not_before = 0.0

    def run(self, calls: list[Planned], advance: Callable[[], None]) -> str | None:
        """Make the calls, and return the reason for stopping early, if there was one."""
        get_ready()
        waiting, spent, stopped = deque(calls), 0.0, None
        running: list[Planned] = []
        while running or (waiting and not stopped):
            while waiting and not stopped and len(running) < self._jobs:
                foreseen = spent + sum(each.estimate or 0 for each in [*running, waiting[0]])
                if self._budget is not None and foreseen > self._budget:
                    break
                running.append(planned := waiting.popleft())
                threading.Thread(target=self._call, args=[planned], daemon=True).start()
            if not running:
                return "the next call would pass --max-cost"
            planned, outcome = self._done.get()
            running.remove(planned)
            if isinstance(outcome, str):
                planned.errors.append(stopped := outcome)
            elif error := outcome.error:
                planned.errors.append(error.message)
                stopped = error.message if _is_hopeless(outcome) else stopped
            else:
                planned.answers[store_beside(self._writer, planned.exchange_id, outcome)] = outcome
                cost = cost_of(outcome, self._settings.prices).dollars
                spent += (planned.estimate or 0) if cost is None else cost
            advance()
        return stopped if waiting else None

    def _call(self, planned: Planned) -> None:
        outcome: Step | str = "The answer could not be read."
        try:
            outcome = self._answer(planned) or outcome
        except TracerError as error:
            outcome = str(error)
        finally:
            self._done.put((planned, outcome))

    def _answer(self, planned: Planned) -> Step | None:
        for attempt in range(_TRIES):
            time.sleep(max(0, self._not_before - time.monotonic()))
            capture = Relay(planned.variant.to_send(), self._redactor, lambda step: None)
            deque(send(capture), maxlen=0)
            step = capture.saved
            if not step or step.exchange.http_status not in _BUSY or _is_hopeless(step):
                break
            wait = wait_asked_by(step.exchange)
            # The limit is the key's, so every job waits.
            until = time.monotonic() + min(2**attempt if wait is None else wait, _LONGEST_WAIT)
            self._not_before = max(self._not_before, until)
        return step


def _is_hopeless(step: Step) -> bool:
    """Say whether a step failed for want of access or quota, so no other would fare better."""
    error = step.error
    no_money = error is not None and "insufficient_quota" in (error.code, error.type)
    return no_money or step.exchange.http_status in _HOPELESS
