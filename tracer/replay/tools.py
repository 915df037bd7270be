"""This module finds the recorded answer to a tool's call."""

from collections.abc import Callable
from dataclasses import dataclass

from tracer.matching.entries import Entry
from tracer.matching.explainer import Explainer
from tracer.matching.keys import Key
from tracer.matching.matcher import Asked, Matcher
from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed
from tracer.model.jsonio import Json
from tracer.protocols.steps.step import Step
from tracer.replay.adapter import Adapter
from tracer.replay.served import Served
from tracer.replay.tally import Tally
from tracer.replay.trial import Trial


@dataclass
class ToolPlayer:
    """A tool player shares a player's matcher, so that a name binds alike for model and tools."""

    matcher: Matcher
    adapter: Adapter
    explainer: Explainer
    tally: Tally
    keep: Callable[[Served], None] | None
    trial: Trial | None

    def answer(self, incoming: Step) -> Served | None:
        assert incoming.tool
        asked, hit = self.matcher.match(incoming, by_proxy=True)
        if hit is None and incoming.tool.is_routine:
            passes_over = self.matcher.passes_over or (lambda step: False)
            used = reversed(self.matcher.used_up(asked))
            hit = next((each for each in used if not passes_over(each.entry.step)), None)
        if self.trial and not incoming.tool.is_routine:
            hit = self.trial.served(asked, hit, -1)
        if hit is None:
            return None
        entry, found = hit.entry, self.adapter.adapt(asked, hit)
        entry.used = entry.requested = True
        self.tally.masked += found.is_masked
        for change in found.changes():
            self.tally.note(f"{entry}: {change}")
        self.tally.tools_served += not incoming.tool.is_routine
        served = Served(incoming, found.step, found.step, entry, found.how)
        if self.keep:
            self.keep(served)
        return served

    def explain(self, incoming: Step) -> Miss:
        return self.explainer.explain(self.matcher.read(incoming, by_proxy=True), -1)

    def excuse(self, incoming: Step) -> None:
        """Mark a call's step as asked for, even though a fault kept the call from its answer."""
        if hit := self.matcher.match(incoming, by_proxy=True)[1]:
            hit.entry.requested = True

    def check_reply(
        self, served: Served, method: str, number: int, given: Json, secrets: dict[str, str]
    ) -> Miss | None:
        """Return a miss if a client's masked reply to a server's request is not as recorded."""
        entry = served.entry
        assert entry and entry.step.tool
        replies = (line for line in entry.step.tool.log if "reply" in line)
        recorded = next((line["reply"] for line in replies if line.get("to", 1) == number), None)
        items = (Item("reply", f"to {method}", jsonio.canonical(v)) for v in (recorded, given))
        old, new = (Key([Placed(item)]) for item in items)
        expected = Entry(entry.step, None, old, entry.source, entry.order, None, 0)
        asked = self.matcher.read(served.incoming, by_proxy=True)
        asked = Asked(asked.step, None, new, secrets, asked.address, asked.moment)
        if self.matcher.fits(expected, asked):
            return None
        return self.explainer.contrast(expected, asked)

    def withdraw(self, served: Served) -> None:
        """Take back a served answer, because its call goes live after all."""
        if served.entry and served.incoming.tool:
            self.tally.tools_served -= not served.incoming.tool.is_routine
            served.entry.requested, served.entry = False, None
