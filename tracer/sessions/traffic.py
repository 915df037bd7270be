"""Traffic holds the calls of one session, replayed and live, in the order in which they came."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from tracer.matching.entries import Entry
from tracer.model.body import Body
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.served import Served

if TYPE_CHECKING:
    from tracer.sessions.figures import Figures


class Traffic:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._calls: list[str | Served] = []
        """A live call stands here by its uid, since its exchange is still growing."""
        self._live: dict[str, Step] = {}
        self.familiar: set[str] = set()
        """These live logins went as recorded ones did, so they alone change no file."""
        self._teardown_from: int | None = None

    def __bool__(self) -> bool:
        return bool(self.live) or any(isinstance(call, Served) for call in self._calls)

    def arrive(self, call: str | Served) -> None:
        self._calls.append(call)

    def keep(self, step: Step) -> None:
        """Keep a live exchange's latest state, without the decoded forms that take memory."""
        if step.is_tool and step.exchange.uid not in self._live:
            self.arrive(step.exchange.uid)
        self._live[step.exchange.uid] = Step(step.exchange)

    def adopt(self, login: Step) -> None:
        """Take on an earlier test's login, since this test, run alone, will make it itself."""
        if (uid := login.exchange.uid) not in self._live:
            self.arrive(uid)
            self.keep(login)
            self.familiar.add(uid)

    def begin_teardown(self) -> None:
        if self._teardown_from is None:
            self._teardown_from = len(self._calls)

    @property
    def live(self) -> list[Step]:
        return [step for uid, step in list(self._live.items()) if uid not in self.familiar]

    def _so_far(self) -> list[str | Served | None]:
        return [call.so_far() if isinstance(call, Served) else call for call in list(self._calls)]

    def _seen(self) -> Iterator[Step | Served]:
        """Yield what the client saw, which leaves out a live answer that a fault hid from it."""
        served = (call for call in self._calls if isinstance(call, Served))
        hidden = {call.entry.step.exchange.uid for call in served if call.entry}
        for call in filter(None, self._so_far()):
            if isinstance(call, Served):
                yield call
            elif call in self._live and call not in hidden:
                yield self._live[call]

    def exchanges(self) -> list[Step]:
        """Return the calls, less tools' and logins, each with its real request and its answer."""
        redact = self._redactor.redact
        steps = (redact(call.step) if isinstance(call, Served) else call for call in self._seen())
        return [step for step in steps if not (step.is_tool or step.is_login)]

    def as_recorded(self, name: str) -> "Figures":
        from tracer.sessions.figures import figures_of

        steps, origins = [], {}
        for call in self._seen():
            steps.append(
                self._redactor.redact(call.as_instant()) if isinstance(call, Served) else call
            )
            if isinstance(call, Served) and call.entry:
                origins[steps[-1].exchange.uid] = call.entry.step.exchange
        return figures_of(steps, origins, name, self._redactor.settings)

    def tolerated(self) -> dict[str, Step]:
        """Return, by each request's uid, the recorded step that it only drifted from."""
        served = (c for c in self._so_far() if isinstance(c, Served) and c.how == "tolerated")
        steps = ((c.incoming.exchange.uid, c.entry.step) for c in served if c.entry)
        return {uid: step for uid, step in steps if not step.is_socket}

    def _overlapping(self) -> set[str | Served]:
        """Return the calls that ran beside others. This run's times put these in order."""
        spans: list[tuple[float, float, str | Served]] = []
        for call in self._calls:
            if isinstance(call, Served) and call.entry and not call.incoming.is_tool:
                began = call.incoming.exchange.started_at
                spans.append((began, call.sent_at.get(call.entry, began), call))
            elif isinstance(call, str) and (step := self._live.get(call)) and not step.is_tool:
                spans.append((step.exchange.started_at, step.exchange.ended_at, call))
        crowds: list[list[str | Served]] = []
        end = 0.0
        for began, ended, call in sorted(spans, key=lambda span: span[0]):
            crowds += [] if began < end else [[]]
            crowds[-1].append(call)
            end = max(end, ended)

        def is_as_recorded(call: str | Served) -> bool:
            return isinstance(call, Served) and call.how == "exact"

        changed = (crowd for crowd in crowds if crowd[1:] and not all(map(is_as_recorded, crowd)))
        return {call for crowd in changed for call in crowd}

    def to_save(self, superseded: Collection[str]) -> list[Step]:
        """Return each step once, as it was before any fault, however often it was asked for.

        An exact hit stays as it was, so that the diff shows only what changed. Any other takes the
        live request, and keeps its recorded pace by pushing the later steps back.
        """
        live = {uid: step for uid, step in self._live.items() if uid not in superseded}
        steps: list[Step] = []
        taken: set[Entry] = set()
        delay, overlapping = 0.0, self._overlapping()
        for position, call in enumerate(self._so_far()):
            if isinstance(call, Served) and call.how == "scripted":
                continue
            if isinstance(call, str):
                if call not in live:
                    continue
                later = 0 if call in overlapping else delay
                step = live[call].replace(started_at=live[call].exchange.started_at + later)
            elif call is None or call.entry is None or call.entry in taken or call.entry.live:
                continue
            else:
                taken.add(call.entry)
                step = call.entry.step
                if call.how != "exact":
                    step = self._redactor.redact(with_response_of(call.incoming, call.sound))
                    step = step.replace(
                        inside_tool=call.entry.step.exchange.inside_tool,
                        accepted="accepted" in call.how,
                        started_at=step.exchange.started_at + delay,
                    )
                    delay += (step.exchange.duration_ms or 0) / 1000
                if call in overlapping:
                    began = call.incoming.exchange.started_at
                    took = (call.sent_at.get(call.entry, began) - began) * 1000
                    step = step.replace(started_at=began, duration_ms=took + 1, chunks=[])
            late = self._teardown_from is not None and position >= self._teardown_from
            steps.append(step.replace(in_teardown=late))
            if isinstance(call, Served) and call.entry:
                steps += [inner.step for inner in call.entry.inner if not inner.requested]
        return _less_idle_tools(steps)


def _less_idle_tools(steps: list[Step]) -> list[Step]:
    """Drop tool refusals that a login overcame, and routine calls that repeat the same answer."""
    refused = {s for s in steps if s.is_tool and s.exchange.http_status in (401, 403)}
    last = {(s.exchange.url, s.exchange.request): s for s in steps if refused and s.is_tool}
    overcome = {s for s in refused if last[s.exchange.url, s.exchange.request] not in refused}
    steps = [step for step in steps if step not in overcome]
    routines: defaultdict[tuple[str, Body], list[Step]] = defaultdict(list)
    for step in steps:
        if step.tool and step.tool.is_routine:
            routines[step.exchange.url, step.exchange.request].append(step)
    repeats = set()
    for same in routines.values():
        while same[1:] and same[-1].exchange.response_body == same[-2].exchange.response_body:
            repeats.add(same.pop())
    return [step for step in steps if step not in repeats]
