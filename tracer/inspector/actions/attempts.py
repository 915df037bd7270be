"""An attempt is a step that is being sent again. It is paid for, so it outlives its page."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future
from pathlib import Path

from tracer.errors import TracerError
from tracer.model.exchange import STOPPED
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.rerun.line import Line
from tracer.rerun.resend import send, store_beside
from tracer.rerun.variant import Variant
from tracer.settings import Settings
from tracer.store.live.relay import Relay
from tracer.store.store import open_writer

_REMEMBERED_SECONDS = 60
_STORING_SECONDS = 15
_TELLING_SECONDS = 3


class Attempt:
    """An attempt makes its call in a thread, and stores the answer however that ends."""

    def __init__(self, database: Path, number: int, variant: Variant, settings: Settings) -> None:
        self.original_id, self.original = number, variant.original
        self.line = Line()
        self._database, self._settings = database, settings
        self._capture = Relay(variant.to_send(), Redactor(settings), self._keep)
        self.uid = self._capture.step.exchange.uid
        self._latest: Step | None = None
        self.followers: list[asyncio.Task[None]] = []
        """Each of these tasks sends the answer to a page."""
        outcome: Future[int] = Future()
        outcome.set_running_or_notify_cancel()
        self.stored = asyncio.wrap_future(outcome)
        """This gives the id of the new exchange."""
        threading.Thread(target=self._run, args=[outcome], daemon=True).start()

    def look(self) -> Step | None:
        """Return the answer so far, masked as the stored one is, or None once it has ended."""
        self._capture.save_so_far()
        return step if (step := self._latest) and step.status == "streaming" else None

    def _keep(self, step: Step) -> None:
        self._latest = step

    def _run(self, outcome: Future[int]) -> None:
        try:
            outcome.set_result(self._call())
        except Exception as error:
            outcome.set_exception(error)

    def _call(self) -> int:
        try:
            deque(send(self._capture, self.line), maxlen=0)
        except TracerError:
            if not self._capture.saved:  # Otherwise it is a failed variant, which says why.
                raise
        if not self._capture.saved:
            raise TracerError("The answer could not be read.")
        with open_writer(self._database, self._settings) as writer:
            return store_beside(writer, self.original_id, self._capture.saved)


class Attempts:
    """These are the attempts of one server. One that has ended stays a while, for a slow page."""

    def __init__(self) -> None:
        self.by_uid: dict[str, Attempt] = {}

    def add(self, attempt: Attempt) -> None:
        self.by_uid[attempt.uid] = attempt
        later = asyncio.get_running_loop().call_later
        attempt.stored.add_done_callback(
            lambda _: later(_REMEMBERED_SECONDS, self.by_uid.pop, attempt.uid)
        )

    def under_way(self) -> list[Attempt]:
        """Return the attempts that are not stored yet, newest first."""
        return [each for each in reversed(self.by_uid.values()) if not each.stored.done()]

    async def break_off(self) -> None:
        """End every call, and wait until what has come of it is stored and its pages know."""
        if attempts := self.under_way():
            for attempt in attempts:
                attempt.line.cut("broken", STOPPED)
            await asyncio.wait([each.stored for each in attempts], timeout=_STORING_SECONDS)
        if followers := [task for attempt in attempts for task in attempt.followers]:
            await asyncio.wait(followers, timeout=_TELLING_SECONDS)
